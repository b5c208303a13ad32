"""What `run` returns, and its file."""

from __future__ import annotations

import json
import os
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lmcts._core.atomic import replacing
from lmcts._core.types import Floats
from lmcts.experiments._statistics import Difference, paired_difference, standard_error

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

DPI = 150
FILE_IN_A_FOLDER = "result.npz"

_FILE_VERSION = 1


@dataclass(frozen=True, eq=False)
class Result:
    """Every agent's regret on one problem.

    Attributes:
        problem: The problem's name.
        rounds: How many rounds each run had.
        seeds: The seeds, one for each run.
        regret: By agent, the cumulative regret after each round, (seeds, rounds).
        seconds: By agent, the time that each run spent in `choose` and `update`, (seeds,).
        diverged: The agents that diverged on some seed, each with its error. They have no regret,
            since the mean of their other runs would flatter them.
        delay: How many rounds late the rewards came.
        batch: How many came at a time.
        options: The problem's attributes that are numbers or text, such as `dim`.
    """

    problem: str
    rounds: int
    seeds: tuple[int, ...]
    regret: dict[str, Floats] = field(repr=False)
    seconds: dict[str, Floats] = field(repr=False)
    diverged: dict[str, str] = field(default_factory=dict)
    delay: int = 0
    batch: int = 1
    options: dict[str, Any] = field(default_factory=dict)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"diverged": {}, "options": {}} | state)  # Release 2's pickles lack them.

    def table(self) -> pd.DataFrame:
        """One row for each agent: `regret_mean`, `regret_stderr` and `seconds_per_round`.

        With one seed there is no standard error, and it is None.
        """
        import pandas as pd

        columns = ["agent", "regret_mean", "regret_stderr", "seconds_per_round"]
        return pd.DataFrame(summary_rows(self), columns=columns).set_index("agent")

    def compare(self, first: str, second: str) -> Difference:
        """The first agent's final regret less the second's, paired by seed, with a 95% interval."""
        for argument, agent in (("first", first), ("second", second)):
            if agent not in self.regret:
                why = ", which diverged" * (agent in self.diverged)
                known = ", ".join(map(repr, self.regret))
                raise ValueError(f"{argument} is {agent!r}{why}; expected one of {known}")
        return paired_difference(self.regret[first][:, -1], self.regret[second][:, -1])

    def plot(
        self, path: str | os.PathLike[str] | None = None, *, ax: Axes | None = None, dpi: int = DPI
    ) -> Figure:
        """Mean regret by round, with a band of one standard error.

        Args:
            path: Where to save the figure, in the format of its suffix. A PDF gets TrueType fonts.
            ax: Your own axes to draw in. Their title is left to you.
            dpi: The resolution of a saved picture.

        Returns:
            The figure that holds the axes.
        """
        from lmcts.experiments import _plot

        return _plot.regret_figure(self.regret, self.problem, extent(self), path, ax, dpi)

    def merge(self, *others: Result) -> Result:
        """These results as one: more agents, more seeds, or both. A shared run must be the same.

        Raises:
            ValueError: They differ in the problem, its options, rounds, delay or batch, or an agent
                would lack one of the seeds.
        """
        runs: dict[str, dict[int, tuple[Floats, float]]] = {}
        diverged: dict[str, str] = {}
        options = self.options
        for result in (self, *others):
            self._require_like(result)
            options = result.options | options  # Those of release 2 are not known.
            if (found := options | result.options) != options:
                raise ValueError(f"a result has options {found}; expected {options}, as the others")
            diverged |= result.diverged
            for agent, curves in result.regret.items():
                for seed, *run in zip(result.seeds, curves, result.seconds[agent], strict=True):
                    curve, _ = runs.setdefault(agent, {}).setdefault(seed, (run[0], run[1]))
                    if not np.array_equal(curve, run[0]):
                        raise ValueError(
                            f"{agent!r} has two different runs for seed {seed}; expected "
                            "different agents to have different labels"
                        )
        seeds = tuple(dict.fromkeys(seed for result in (self, *others) for seed in result.seeds))
        regret, seconds = {}, {}
        for agent in (agent for agent in runs if agent not in diverged):
            if missing := [seed for seed in seeds if seed not in runs[agent]]:
                raise ValueError(
                    f"{agent!r} lacks the seeds {missing[:10]}; expected every agent on every seed"
                )
            regret[agent] = np.array([runs[agent][seed][0] for seed in seeds])
            seconds[agent] = np.array([runs[agent][seed][1] for seed in seeds])
        about = self.problem, self.rounds, seeds
        return Result(*about, regret, seconds, diverged, self.delay, self.batch, options)

    def _require_like(self, other: object) -> None:
        if not isinstance(other, Result):
            raise TypeError(f"merge is given a {type(other).__name__}; expected results")
        for name in ("problem", "rounds", "delay", "batch"):
            if (found := getattr(other, name)) != (own := getattr(self, name)):
                raise ValueError(f"a result has {name} {found!r}; expected {own!r}, as the first")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write every run to one NumPy archive, for `lmcts.experiments.load`."""
        about = {k: v for k, v in vars(self).items() if k not in ("regret", "seconds")}
        about |= {"agents": list(self.regret), "version": _FILE_VERSION}
        shape = len(self.regret), len(self.seeds)
        regret = np.reshape(list(self.regret.values()), (*shape, self.rounds))
        seconds = np.reshape([self.seconds[agent] for agent in self.regret], shape)
        with replacing(Path(path)) as file:
            np.savez_compressed(file, about=json.dumps(about), regret=regret, seconds=seconds)

    def __str__(self) -> str:
        diverged = [f"{agent} diverged, {error}" for agent, error in self.diverged.items()]
        return "\n".join([f"{self.problem}: {extent(self)}", str(self.table()), *diverged])


def load(path: str | os.PathLike[str]) -> Result:
    """Open what `Result.save` wrote, or the `--out` folder of `run` or `sweep`. It runs no code.

    Raises:
        ValueError: The file is damaged, is not a result, or comes from a newer lmcts.
    """
    path = Path(path, FILE_IN_A_FOLDER) if Path(path).is_dir() else Path(path)
    damage = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, AttributeError)
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as arrays:
                about = json.loads(str(arrays["about"]))
                if (version := about.pop("version")) != _FILE_VERSION:
                    raise ValueError(f"its version is {version!r}, from a newer lmcts")
                regret, seconds = arrays["regret"], arrays["seconds"]
            agents, seeds = about.pop("agents"), tuple(about.pop("seeds"))
            shape = (len(agents), len(seeds), about["rounds"])
            if (regret.shape, seconds.shape) != (shape, shape[:2]) or not np.isfinite(regret).all():
                raise ValueError("its arrays do not fit its agents, seeds and rounds")
            return Result(
                seeds=seeds,
                regret=dict(zip(agents, regret, strict=True)),
                seconds=dict(zip(agents, seconds, strict=True)),
                **about,
            )
        except (*damage, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged or is not a saved result: {error}") from error


def extent(result: Result) -> str:
    seeds = f"{len(result.seeds)} seed{'s' * (len(result.seeds) > 1)}"
    late = f", delay {result.delay:,}" * (result.delay > 0)
    batched = f", batch {result.batch:,}" * (result.batch > 1)
    return f"{result.rounds:,} rounds, {seeds}{late}{batched}"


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
