"""Carries out runs, here or on workers, with a progress bar and a store of finished ones."""

import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from lmcts._core import checks
from lmcts._core.display import terminal_text
from lmcts._core.progress import Advance, bar
from lmcts._core.workers import Workers
from lmcts.experiments._agents import Factory
from lmcts.experiments._play import Ending, Feedback, Job, Outcome, play
from lmcts.experiments._result import Result
from lmcts.experiments._store import Store
from lmcts.problems import Problem


def _attempt(shared: tuple[Problem, Feedback], job: Job, advance: Advance | None = None) -> Ending:
    try:
        return play(*shared, job, advance)
    except FloatingPointError as error:
        return error


def divergence(seeds: Sequence[int], endings: Sequence[Ending]) -> str | None:
    """The error of the first seed that had one."""
    pairs = zip(seeds, endings, strict=True)
    return next((f"seed {seed}: {e}" for seed, e in pairs if not isinstance(e, Outcome)), None)


def failures(diverged: Mapping[str, str]) -> str:
    return "; ".join(f"{agent}, {error}" for agent, error in diverged.items())


class Runner:
    """The runs of one problem. With a folder `out`, each is kept and never played again."""

    def __init__(
        self,
        problem: Problem,
        feedback: Feedback,
        workers: Workers,
        progress: bool,
        out: str | os.PathLike[str] | None = None,
    ) -> None:
        self.problem, self._feedback, self._workers = problem, feedback, workers
        self._progress = checks.flag("progress", progress)
        self._store = None if out is None else Store(Path(out, "runs"), problem, feedback)
        attributes = getattr(problem, "__dict__", {}) | {"dim": problem.dim}
        self._options = {
            name.lstrip("_"): value.item() if isinstance(value, np.generic) else value
            for name, value in (attributes | {"family": problem.family}).items()
            if isinstance(value, int | float | str | np.integer | np.floating) and name != "name"
        }

    def result(self, factories: Mapping[str, Factory], rounds: int, seeds: Sequence[int]) -> Result:
        """An agent that diverges on any seed has no regret. If all do, that is an error."""
        title = "" if len(factories) > 1 else next(iter(factories))
        regret, seconds, diverged = {}, {}, {}
        with self.endings(list(factories.values()), rounds, seeds, title) as played:
            for name, endings in zip(factories, played, strict=True):
                if error := divergence(seeds, endings):
                    diverged[name] = error
                    continue
                outcomes = [ending for ending in endings if isinstance(ending, Outcome)]
                regret[name] = np.array([outcome.regret for outcome in outcomes])
                seconds[name] = np.array([outcome.seconds for outcome in outcomes])
            if not regret:
                raise FloatingPointError(failures(diverged))
        about = self.problem.name, rounds, tuple(seeds)
        delay, batch = self._feedback.delay, self._feedback.batch
        return Result(*about, regret, seconds, diverged, delay, batch, self._options)

    @contextmanager
    def endings(
        self,
        factories: Sequence[Factory],
        rounds: int,
        seeds: Sequence[int],
        title: str,
        *,
        curves: bool = True,
    ) -> Iterator[list[list[Ending]]]:
        """How each factory's run on each seed ended. Without `curves`, only the final regret.

        An error within the block takes the progress bar off the screen.
        """
        jobs = [Job(factory, rounds, seed) for factory in factories for seed in seeds]
        ended: dict[int, Ending] = {}

        def note(index: int, ending: Ending) -> None:
            if isinstance(ending, Outcome) and not curves:
                ending = replace(ending, regret=ending.regret[-1:].copy())
            ended[index] = ending

        for index, job in enumerate(jobs):
            if self._store and (kept := self._store.load(job)):
                note(index, kept)
        waiting = {index: job for index, job in enumerate(jobs) if index not in ended}
        title = terminal_text(f"{self.problem.name}, {title}" if title else self.problem.name)
        with bar(title, rounds * len(waiting), shown=self._progress and bool(waiting)) as advance:
            with closing(self._played(waiting, advance)) as played:
                for index, ending in played:
                    if self._store:
                        self._store.save(jobs[index], ending)
                    note(index, ending)
            starts = range(0, len(jobs), len(seeds))
            yield [[ended[start + i] for i in range(len(seeds))] for start in starts]

    def _played(
        self, jobs: dict[int, Job], advance: Advance
    ) -> Generator[tuple[int, Ending], None, None]:
        shared = self.problem, self._feedback
        if self._workers.stays_here(len(jobs)):
            for index, job in jobs.items():
                yield index, _attempt(shared, job, advance)
            return
        for index, ending in self._workers.results(_attempt, shared, jobs.items(), len(jobs)):
            advance(jobs[index].rounds)
            yield index, ending
