"""What `run` returns."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from lmcts._core.types import Floats
from lmcts.experiments._play import Outcome
from lmcts.experiments._statistics import standard_error

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Result:
    """Every agent's regret on one problem.

    Attributes:
        problem: The problem's name.
        rounds: How many rounds each run had.
        seeds: The seeds, one for each run.
        regret: By agent, the cumulative regret after each round, (seeds, rounds).
        seconds: By agent, the time that each run spent in `choose` and `update`, (seeds,).
    """

    problem: str
    rounds: int
    seeds: tuple[int, ...]
    regret: dict[str, Floats] = field(repr=False)
    seconds: dict[str, Floats] = field(repr=False)

    @classmethod
    def _of(cls, problem: str, seeds: tuple[int, ...], runs: dict[str, list[Outcome]]) -> Result:
        regret = {name: np.array([run.regret for run in own]) for name, own in runs.items()}
        seconds = {name: np.array([run.seconds for run in own]) for name, own in runs.items()}
        return cls(problem, next(iter(regret.values())).shape[1], seeds, regret, seconds)

    def table(self) -> pd.DataFrame:
        """One row for each agent: `regret_mean`, `regret_stderr` and `seconds_per_round`.

        With one seed there is no standard error, and it is None.
        """
        import pandas as pd

        return pd.DataFrame(summary_rows(self)).set_index("agent")

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """Mean regret by round, with a band of one standard error. Saved if given a path."""
        from lmcts.experiments import _plot

        figure = _plot.regret_figure(self.regret, self.problem, extent(self))
        if path is not None:
            _plot.save(figure, path)
        return figure

    def __str__(self) -> str:
        return f"{self.problem}: {extent(self)}\n{self.table()}"


def extent(result: Result) -> str:
    return f"{result.rounds:,} rounds, {len(result.seeds)} seed{'s' * (len(result.seeds) > 1)}"


def summary_rows(result: Result) -> list[dict[str, Any]]:
    return [
        {
            "agent": agent,
            "regret_mean": float(regret[:, -1].mean()),
            "regret_stderr": float(standard_error(regret[:, -1])) if len(regret) > 1 else None,
            "seconds_per_round": float(result.seconds[agent].mean() / result.rounds),
        }
        for agent, regret in result.regret.items()
    ]
