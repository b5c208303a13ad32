"""`sweep`: search a grid on one set of seeds, and report on another."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lmcts._core import checks
from lmcts.experiments import _agents, _run
from lmcts.experiments._agents import Factory
from lmcts.experiments._jobs import Job, Runner
from lmcts.experiments._play import Outcome
from lmcts.experiments._result import Result
from lmcts.experiments._statistics import standard_error
from lmcts.experiments._store import Store
from lmcts.problems import Problem

if TYPE_CHECKING:
    import pandas as pd

FIRST_SEARCH_SEED = 1000
_MAX_SETTINGS = 100_000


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


@dataclass(frozen=True, eq=False)
class Sweep:
    """What a sweep found.

    Attributes:
        best: The setting with the least mean regret on the search seeds.
        result: That setting's runs on the fresh seeds, as `run` gives them.
        search_seeds: The seeds that chose it.
    """

    best: dict[str, Any]
    result: Result
    search_seeds: tuple[int, ...]
    _trials: list[Trial] = field(repr=False)

    def table(self) -> pd.DataFrame:
        """Each setting's regret on the search seeds, or why it `diverged`."""
        import pandas as pd

        return pd.DataFrame([trial.setting | trial.summary() for trial in self._trials])

    def __str__(self) -> str:
        return f"{self.table()}\nbest: {self.best}\n{self.result}"


def sweep(
    problem: Any,
    agent: str | Factory,
    grid: Mapping[str, Iterable[Any]] | None = None,
    *,
    rounds: int = 10_000,
    seeds: int | Iterable[int] = 5,
    search_seeds: int | Iterable[int] = 3,
    search_rounds: int | None = None,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = 1,
    ray: str | None = None,
    progress: bool = False,
) -> Sweep:
    """Find an agent's best setting on one set of seeds, and measure it on fresh ones.

    A setting that diverges on any seed is marked and passed over.

    Args:
        problem: A `Problem`, or whatever `lmcts.problems.get` takes.
        agent: A name, or `factory(problem, seed, **setting)`.
        grid: The values of each option; every combination is tried. None is a named agent's own.
        rounds: How many rounds a run has.
        seeds: The seeds to report on, or a number N for 0 to N − 1.
        search_seeds: The seeds to search on, or how many, counted from 1,000.
        search_rounds: Makes the search's runs shorter than `rounds`.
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
    first = max(FIRST_SEARCH_SEED, max(seeds) + 1)
    search_seeds = _run.seed_list("search_seeds", search_seeds, first)
    if shared := set(seeds) & set(search_seeds):
        raise ValueError(f"seeds and search_seeds share {sorted(shared)}; expected none in common")
    factory = _agents.factory(agent)
    problem = _run.as_problem(problem)
    settings = combinations(_agents.grid(agent, problem) if grid is None else grid)
    _run.require_room(max(short, rounds * len(seeds)))
    for setting in settings:
        _agents.try_out(partial(factory, **setting), problem)
    runner = Runner(workers, ray, progress)
    store = None if out is None else Store(Path(out, "runs"), problem)
    name = agent if isinstance(agent, str) else getattr(agent, "__name__", "agent")
    trials = search(problem, name, factory, settings, short, search_seeds, runner, store)
    best, outcomes = confirm(problem, name, factory, trials, rounds, seeds, runner, store)
    return Sweep(best, Result._of(problem.name, seeds, {name: outcomes}), search_seeds, trials)


def combinations(grid: object) -> list[dict[str, Any]]:
    if not isinstance(grid, Mapping) or not all(isinstance(key, str) for key in grid):
        raise TypeError(f"grid is {grid!r}; expected a dict from options to lists of values")
    axes = []
    for option, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise TypeError(f"grid[{option!r}] is {values!r}; expected a list of values")
        axes.append([v.item() if isinstance(v, np.generic) else v for v in values])
        if not axes[-1]:
            raise ValueError(f"grid[{option!r}] is empty; expected one or more values")
    checks.integer("the number of settings", math.prod(map(len, axes)), highest=_MAX_SETTINGS)
    return [dict(zip(grid, values, strict=True)) for values in product(*axes)]


def search(
    problem: Problem,
    name: str,
    factory: Factory,
    settings: list[dict[str, Any]],
    rounds: int,
    seeds: tuple[int, ...],
    runner: Runner,
    store: Store | None,
) -> list[Trial]:
    trials = [Trial(setting) for setting in settings]
    factories = [partial(factory, **setting) for setting in settings]
    jobs = [Job(bound, rounds, seed) for bound, seed in product(factories, seeds)]
    failures: dict[int, str] = {}
    for index, ending in runner.endings(problem, jobs, f"{problem.name}, {name}: search", store):
        if isinstance(ending, Outcome):
            trials[index // len(seeds)].regrets[jobs[index].seed] = float(ending.regret[-1])
        else:
            failures[index] = f"seed {jobs[index].seed}: {ending}"
    for index in sorted(failures, reverse=True):  # The first seed's, in whatever order they ended.
        trials[index // len(seeds)].diverged = failures[index]
    return trials


def confirm(
    problem: Problem,
    name: str,
    factory: Factory,
    trials: list[Trial],
    rounds: int,
    seeds: tuple[int, ...],
    runner: Runner,
    store: Store | None,
) -> tuple[dict[str, Any], list[Outcome]]:
    """The best setting that does not diverge on these seeds either, and its runs."""
    stable = [trial for trial in trials if not trial.diverged]
    for trial in sorted(stable, key=lambda trial: math.fsum(trial.regrets.values())):
        factories: dict[str, Factory] = {name: partial(factory, **trial.setting)}
        try:
            outcomes = _run.play_all(problem, factories, rounds, seeds, runner, store)
        except FloatingPointError as error:
            trial.diverged = str(error).removeprefix(f"{name}, ")
        else:
            return trial.setting, outcomes[name]
    last = trials[-1]
    raise FloatingPointError(f"every setting of {name} diverged; {last.setting}, {last.diverged}")


def trials(search: Sweep) -> list[Trial]:
    return search._trials
