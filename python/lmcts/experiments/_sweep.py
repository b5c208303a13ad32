"""`sweep`: search a grid on one set of seeds, and report on another."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from lmcts._core import checks
from lmcts._core.workers import Workers
from lmcts.experiments import _agents, _grid, _run
from lmcts.experiments._agents import Factory
from lmcts.experiments._grid import Setting
from lmcts.experiments._play import Feedback, Outcome
from lmcts.experiments._result import Result
from lmcts.experiments._runner import Runner, divergence
from lmcts.experiments._statistics import standard_error

if TYPE_CHECKING:
    import pandas as pd

FIRST_SEARCH_SEED = 1000
WIDEN = 8
"""How many settings a search may add to its grid unless told."""


@dataclass
class Trial:
    """One setting's final regret on each search seed, and the error if it diverged."""

    setting: dict[str, Any]
    regrets: dict[int, float] = field(default_factory=dict)
    diverged: str | None = None

    def summary(self) -> dict[str, Any]:
        regrets = np.array([regret for _, regret in sorted(self.regrets.items())])
        error = None if self.diverged else standard_error(regrets)
        return {
            "regret_mean": None if self.diverged else float(regrets.mean()),
            "regret_stderr": None if error is None else float(error),
            "diverged": self.diverged,
        }

    def row(self) -> dict[str, Any]:
        return {"setting": self.setting} | self.summary()


@dataclass(frozen=True, eq=False)
class Sweep:
    """What a sweep found.

    Attributes:
        best: The setting with the least mean regret on the search seeds.
        result: That setting's runs on the fresh seeds, as `run` gives them.
        search_seeds: The seeds that chose it.
        at_edge: The options in which `best` still lies on an edge.
    """

    best: dict[str, Any]
    result: Result
    search_seeds: tuple[int, ...]
    _trials: list[Trial] = field(repr=False)
    at_edge: tuple[str, ...] = ()

    def table(self) -> pd.DataFrame:
        """Each setting's regret on the search seeds, or why it `diverged`."""
        import pandas as pd

        return pd.DataFrame([trial.setting | trial.summary() for trial in self._trials])

    def __str__(self) -> str:
        edge = f", at the grid's edge in {', '.join(self.at_edge)}" if self.at_edge else ""
        return f"{self.table()}\nbest: {self.best}{edge}\n{self.result}"


def sweep(
    problem: Any,
    agent: str | Factory,
    grid: Mapping[str, Iterable[Any]] | None = None,
    *,
    rounds: int = 10_000,
    seeds: int | Iterable[int] = 5,
    search_seeds: int | Iterable[int] = 3,
    search_rounds: int | None = None,
    widen: int = WIDEN,
    delay: int = 0,
    batch: int = 1,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = 1,
    ray: str | None = None,
    progress: bool = False,
) -> Sweep:
    """Find an agent's best setting on one set of seeds, and measure it on fresh ones.

    A setting that diverges on any seed is marked and passed over. Where the best has the least or
    the greatest of an option's numbers, the search goes on beyond that edge, in the ratio of the
    last two values, until it finds a worse setting or one that the agent refuses. `steps` keeps to
    the grid, since it sets the cost of a run.

    Args:
        problem: A `Problem`, or whatever `lmcts.problems.get` takes.
        agent: A name, or `factory(problem, seed, **setting)`.
        grid: The values of each option; every combination is tried. None is a named agent's own.
        rounds: How many rounds a run has.
        seeds: The seeds to report on, or a number N for 0 to N − 1.
        search_seeds: The seeds to search on, or how many, counted from 1,000.
        search_rounds: Makes the search's runs shorter than `rounds`.
        widen: The most settings that are added beyond the grid's edges. 0 keeps to the grid.
        delay: As for `run`.
        batch: As for `run`.
        out: A folder that keeps each finished run, so that the same call resumes.
        workers: How many local processes; 1 is this one, and None is one for each CPU.
        ray: "auto" or the address of a running Ray cluster, to use in place of local processes.
        progress: Whether to show a bar on standard error.

    Returns:
        An object with the `best` setting, its `result` on the fresh seeds, and the search's
        `table()`.

    Raises:
        FloatingPointError: Every setting diverged.
    """
    rounds, seeds = checks.integer("rounds", rounds), _run.seed_list("seeds", seeds)
    short = rounds if search_rounds is None else checks.integer("search_rounds", search_rounds)
    widen, feedback = checks.integer("widen", widen, lowest=0), Feedback.checked(delay, batch)
    first = max(FIRST_SEARCH_SEED, max(seeds) + 1)
    search_seeds = _run.seed_list("search_seeds", search_seeds, first)
    if shared := set(seeds) & set(search_seeds):
        raise ValueError(f"seeds and search_seeds share {sorted(shared)}; expected none in common")
    factory = _agents.factory(agent)
    problem = _run.as_problem(problem)
    settings = _grid.combinations(_agents.grid(agent, problem) if grid is None else grid)
    _run.require_room(max(short, rounds * len(seeds)))
    for setting in settings:
        _agents.try_out(partial(factory, **setting), problem)
    runner = Runner(problem, feedback, Workers(workers, ray), progress, out)
    name = agent if isinstance(agent, str) else getattr(agent, "__name__", "agent")
    search = Search(runner, name, factory, short, search_seeds)
    search.try_all(settings)
    search.widen(widen)
    best, result = search.confirm(rounds, seeds)
    return Sweep(best, result, search_seeds, search.trials, tuple(search.beyond(best)))


class Search:
    """The settings of one agent that have been tried on the search seeds."""

    def __init__(
        self, runner: Runner, name: str, factory: Factory, rounds: int, seeds: tuple[int, ...]
    ) -> None:
        self._runner, self._name, self._factory = runner, name, factory
        self._rounds, self._seeds = rounds, seeds
        self.trials: list[Trial] = []
        self._refused: list[Setting] = []

    def try_all(self, settings: list[Setting]) -> None:
        factories = [partial(self._factory, **setting) for setting in settings]
        seeds, title = self._seeds, f"{self._name}: search"
        with self._runner.endings(factories, self._rounds, seeds, title, curves=False) as played:
            for setting, endings in zip(settings, played, strict=True):
                pairs = zip(seeds, endings, strict=True)
                regrets = {seed: float(e.regret[-1]) for seed, e in pairs if isinstance(e, Outcome)}
                self.trials.append(Trial(setting, regrets, divergence(seeds, endings)))

    def widen(self, most: int) -> None:
        """While the best setting lies on an edge, try the one beyond it; `most` times at most."""
        for _ in range(most):
            beyond = self.beyond(self._ranked()[0].setting) if self._ranked() else {}
            # More steps seldom do worse, and each wider setting would multiply the time of a run.
            setting = next((beyond[option] for option in beyond if option != "steps"), None)
            if setting is None:
                return
            try:
                self.try_all([setting])
            except Exception:  # The user never listed this value, so it may fail in any way.
                self._refused.append(setting)

    def beyond(self, setting: Setting) -> dict[str, Setting]:
        """For each option in which the setting lies on an edge, the next one."""
        steps = _grid.beyond(setting, [trial.setting for trial in self.trials])
        return {
            option: step
            for option, step in steps
            if not any(step[option] == refused[option] for refused in self._refused)
        }

    def _ranked(self) -> list[Trial]:
        stable = [trial for trial in self.trials if not trial.diverged]
        return sorted(stable, key=lambda trial: math.fsum(trial.regrets.values()))

    def confirm(self, rounds: int, seeds: tuple[int, ...]) -> tuple[Setting, Result]:
        """The best setting that does not diverge on these seeds either, and its runs."""
        for trial in self._ranked():
            factory = partial(self._factory, **trial.setting)
            try:
                return trial.setting, self._runner.result({self._name: factory}, rounds, seeds)
            except FloatingPointError as error:
                trial.diverged = str(error).removeprefix(f"{self._name}, ")
        last = self.trials[-1]
        raise FloatingPointError(
            f"every setting of {self._name} diverged; {last.setting}, {last.diverged}"
        )


def search_rows(found: Sweep) -> list[dict[str, Any]]:
    return [trial.row() for trial in found._trials]
