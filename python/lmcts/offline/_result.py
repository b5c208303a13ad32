"""What `evaluate` found, in figures, in words and in a picture."""

import math
import os
from dataclasses import dataclass

from lmcts.offline._estimators import Estimate
from lmcts.tables import plot_label, terminal_text

_TITLES = {
    "logged": "the logged policy",
    "replay": "replay",
    "ips": "inverse propensity",
    "snips": "self-normalised",
    "dr": "doubly robust",
}


@dataclass(frozen=True)
class Evaluation:
    """A policy's estimated mean reward. Print it for a summary, or index it: `result["dr"]`.

    Attributes:
        estimates: One `Estimate` for each of "logged", "replay", "ips", "snips" and "dr".
        gain: The doubly robust estimate less the logged value, compared row by row.
        verdict: "better" or "worse" than the logged policy, if the gain's interval excludes 0 and
            the weights give no reason to doubt it. Otherwise "unclear".
        effective_sample_size: How many live rounds the weighted rows are worth.
        rows_fitted: How many of the log's rows were learned from, and so not judged.
        rows_judged: How many rows the estimates rest on.
        cautions: What may make the estimates misleading.
        reading: Lines that say how the log was read.
    """

    estimates: tuple[Estimate, ...]
    gain: Estimate
    verdict: str
    effective_sample_size: float
    rows_fitted: int
    rows_judged: int
    cautions: tuple[str, ...]
    reading: tuple[str, ...]

    def __getitem__(self, estimator: str) -> Estimate:
        return {estimate.estimator: estimate for estimate in self.estimates}[estimator]

    def __str__(self) -> str:
        return "\n".join([*self.reading, "", *self._table(), "", *self._words()])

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
        for row, estimate in enumerate(self.estimates):
            colour = "0.35" if estimate.estimator == "logged" else "C0"
            axes.hlines(row, estimate.low, estimate.high, color=colour, linewidth=2)
            axes.plot(estimate.value, row, "o", color=colour)
        axes.set_yticks(range(len(_TITLES)), list(_TITLES.values()))
        axes.set_ylim(len(_TITLES) - 0.5, -0.5)
        axes.set_xlabel(f"mean {plot_label(reward)}, with 95% intervals")
        axes.set_title(self._conclusion().replace(": ", ":\n"), fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(path, dpi=150)

    def _figure(self, value: float, sign: str = "") -> str:
        """With enough decimals to show the narrowest interval."""
        width = min(e.high - e.low for e in self.estimates) or abs(self["logged"].value) or 1.0
        decimals = max(0, 1 - math.floor(math.log10(width)))
        return (
            f"{value:{sign}.{decimals}f}"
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
            for e in self.estimates
        ]
        return [f"{name:26}{value:>13}   {interval}" for name, value, interval in rows]

    def _conclusion(self) -> str:
        gain = self.gain
        value, low, high = (self._figure(end, "+") for end in (gain.value, gain.low, gain.high))
        if self.verdict == "unclear" and not gain.low <= 0 <= gain.high:
            return "This log cannot tell the two policies apart: its weights are not sound."
        if self.verdict == "unclear":
            return f"This log cannot tell the two policies apart: the gain is {low} to {high}."
        return (
            f"The policy is {self.verdict} than the logged one: "
            f"the gain is {value} ({low} to {high})."
        )

    def _words(self) -> list[str]:
        rows = f"Judged on {self.rows_judged:,} rows"
        if self.rows_fitted:
            rows += f", after fitting on {self.rows_fitted:,} others"
        return [
            f"{rows}. Effective sample size: {self.effective_sample_size:,.0f}.",
            self._conclusion(),
            *(terminal_text(f"Caution: {caution}.") for caution in self.cautions),
        ]


def findings(result: Evaluation) -> tuple[list[str], list[str]]:
    """The lines of its table and of its conclusions, which the command line prints apart."""
    return result._table(), result._words()
