"""What `evaluate` found, in figures, in words and in a picture."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lmcts._core.atomic import replacing
from lmcts.offline._estimation.estimators import Estimate
from lmcts.tables import counted, plot_label, quoted, terminal_text

_TITLES = {
    "logged": "the logged policy",
    "replay": "replay",
    "ips": "inverse propensity",
    "snips": "self-normalised",
    "dr": "doubly robust",
    "single": "the best single action",
}


@dataclass(frozen=True)
class SingleAction:
    """What ignoring the context would have earned. It is chosen and judged on different rows.

    Attributes:
        action: The action with the best mean reward.
        value: The doubly robust estimate of its mean reward.
        low: The lower end of that estimate's 95% interval.
        high: The upper end.
        gain: The policy's value less this one, compared row by row.
        verdict: Whether the policy is "better" or "worse" than this, or "unclear".
        rows_judged: How many rows these figures rest on.
        order: Empty, unless the action is not always on offer or there are several slots. The
            figures are then for taking the actions in one order, of which it lists the first 100.
            Beside a policy that learns from varying offers, that order is learned too.
    """

    action: Any
    value: float
    low: float
    high: float
    gain: Estimate
    verdict: str
    rows_judged: int
    order: tuple[Any, ...]


@dataclass(frozen=True)
class Evaluation:
    """A policy's estimated mean reward. Print it for a summary, or index it: `result["dr"]`.

    Attributes:
        estimates: One `Estimate` for each of "logged", "replay", "ips", "snips" and "dr".
        gain: The doubly robust estimate less the logged value, compared row by row.
        verdict: "better" or "worse" than the logged policy, if the gain's interval excludes 0 and
            nothing in the log belies its propensities. Otherwise "unclear".
        effective_sample_size: How many live rounds the weighted rows are worth.
        rows_fitted: How many of the log's rows were only learned from, and not judged.
        rows_judged: How many rows the estimates rest on.
        cautions: What may make the estimates misleading.
        reading: Lines that say how the log was read.
        best_single_action: A `SingleAction`, or None if the log is too short to judge one.
        from_costs: Whether the log holds costs, so that every reward here is −cost.
        kept_learning: Whether the policy learned each row after it was judged on it.
    """

    estimates: tuple[Estimate, ...]
    gain: Estimate
    verdict: str
    effective_sample_size: float
    rows_fitted: int
    rows_judged: int
    cautions: tuple[str, ...]
    reading: tuple[str, ...]
    best_single_action: SingleAction | None = None
    from_costs: bool = False
    kept_learning: bool = False

    def __getitem__(self, estimator: str) -> Estimate:
        return {estimate.estimator: estimate for estimate in self.estimates}[estimator]

    def __str__(self) -> str:
        return "\n".join([*self._words(), "", *self._table(), "", *self.reading])

    def plot(self, path: str | os.PathLike[str], *, reward: str = "reward") -> None:
        """Draw the estimates with their intervals.

        Args:
            path: The picture to write. Its suffix picks the format.
            reward: What to call the reward on the axis.
        """
        from matplotlib.figure import Figure

        figure = Figure(figsize=(7, 3.2), layout="constrained")
        axes = figure.subplots()
        axes.axvspan(self["logged"].low, self["logged"].high, color="0.9")
        shown = self._shown()
        for row, estimate in enumerate(shown):
            colour = {"logged": "0.35", "single": "C1"}.get(estimate.estimator, "C0")
            axes.hlines(row, estimate.low, estimate.high, color=colour, linewidth=2)
            axes.plot(estimate.value, row, "o", color=colour)
        axes.set_yticks(range(len(shown)), [_TITLES[estimate.estimator] for estimate in shown])
        axes.set_ylim(len(shown) - 0.5, -0.5)
        if self.from_costs:
            reward = f"−{'cost' if reward == 'reward' else reward}"
        axes.set_xlabel(f"mean {plot_label(reward)}, with 95% intervals")
        axes.set_title(self._conclusion().replace(": ", ":\n"), fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
        target = Path(path) if Path(path).suffix else Path(path).with_suffix(".png")
        with replacing(target) as file:
            figure.savefig(file, format=target.suffix[1:].lower(), dpi=150)

    def _shown(self) -> list[Estimate]:
        single = self.best_single_action
        rival = [Estimate("single", single.value, single.low, single.high)] if single else []
        return [*self.estimates, *rival]

    def _figure(self, value: float, sign: str = "") -> str:
        """With enough decimals to show the narrowest interval."""
        width = min(e.high - e.low for e in self.estimates) or abs(self["logged"].value) or 1.0
        decimals = max(0, 1 - math.floor(math.log10(width)))
        return (
            f"{value:{sign}z.{decimals}f}"
            if decimals <= 9 and abs(value) < 1e12
            else f"{value:{sign}.6g}"
        )

    def _table(self) -> list[str]:
        rows = [("Estimator", "Mean reward", "95% interval")] + [
            (
                f"{e.estimator:8}{_TITLES[e.estimator]}",
                self._figure(e.value),
                f"{self._figure(e.low)} to {self._figure(e.high)}",
            )
            for e in self._shown()
        ]
        return [f"{name:30}{value:>13}   {interval}" for name, value, interval in rows]

    def _conclusion(self) -> str:
        gain = self.gain
        value, low, high = (self._figure(end, "+") for end in (gain.value, gain.low, gain.high))
        if self.verdict == "unclear" and not gain.low <= 0 <= gain.high:
            return "This log cannot tell the two policies apart: its propensities are in doubt."
        if self.verdict == "unclear":
            return f"This log cannot tell the two policies apart: the gain is {low} to {high}."
        return (
            f"The policy is {self.verdict} than the logged one: "
            f"the gain is {value} ({low} to {high})."
        )

    def _against_single(self) -> list[str]:
        if (single := self.best_single_action) is None:
            return []
        gain, name = single.gain, quoted(single.action)
        value, low, high = (self._figure(end, "+") for end in (gain.value, gain.low, gain.high))
        rival = (
            f"Ignoring the context, with {name} first," if single.order else f"Always taking {name}"
        )
        meaning = {
            "better": "The context helps",
            "worse": "That beats the policy",
            "unclear": "This log does not show that the context helps",
        }[single.verdict]
        if single.verdict == "unclear" and not gain.low <= 0 <= gain.high:
            meaning = "That is in doubt too"
        earns = f"{rival} earns about {self._figure(single.value)}"
        if single.rows_judged != self.rows_judged:
            own = self._figure(single.value + gain.value)
            earns += f" in the {single.rows_judged:,} rows that did not choose it, "
            earns += f"where the policy earns {own}"
        return [
            terminal_text(f"{earns}."),
            f"{meaning}: the policy's gain over it is {value} ({low} to {high}).",
        ]

    def _words(self) -> list[str]:
        rows = f"Judged on {counted(self.rows_judged, 'row')}"
        if self.rows_fitted:
            rows += f", after fitting on {counted(self.rows_fitted, 'other')}"
        if self.kept_learning:
            rows += ", and learning as it went"
        own, logged = self["dr"], self._figure(self["logged"].value)
        value, low, high = map(self._figure, (own.value, own.low, own.high))
        return [
            self._conclusion(),
            f"It would earn {value} a row ({low} to {high}, doubly robust), "
            f"where the log earned {logged}.",
            *["The log holds costs: every figure is a reward = -cost."] * self.from_costs,
            *self._against_single(),
            f"{rows}. Effective sample size: {self.effective_sample_size:,.0f}.",
            *(terminal_text(f"Caution: {caution}.") for caution in self.cautions),
        ]


def findings(result: Evaluation) -> tuple[list[str], list[str]]:
    """The lines of its table and of its conclusions, which the command line prints apart."""
    return result._table(), result._words()
