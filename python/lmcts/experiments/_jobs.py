"""Carries out runs, here or through joblib, with a progress bar and a store of finished ones."""

import sys
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import lmcts_native
from lmcts._core import checks
from lmcts.experiments._agents import Factory
from lmcts.experiments._play import Outcome, play
from lmcts.experiments._store import Store
from lmcts.problems import Problem

Ending: TypeAlias = Outcome | FloatingPointError
Advance: TypeAlias = Callable[[int], object]


@dataclass(frozen=True)
class Job:
    factory: Factory
    rounds: int
    seed: int


def _attempt(problem: Problem, job: Job, advance: Advance | None = None) -> Ending:
    try:
        return play(problem, job.factory, job.rounds, job.seed, advance)
    except FloatingPointError as error:
        return error


def _in_worker(index: int, problem: Problem, job: Job) -> tuple[int, Ending]:
    # loky and Ray hold OpenMP and BLAS to one thread, but LMCTS_NUM_THREADS would override that.
    lmcts_native.set_num_threads(1)
    return index, _attempt(problem, job)


class Runner:
    """Where runs happen, and whether they are shown."""

    def __init__(self, workers: int | None, ray: str | None, progress: bool) -> None:
        self._workers = None if workers is None else checks.integer("workers", workers)
        self._progress = checks.flag("progress", progress)
        self._cluster: Any = None
        if ray is not None:
            from lmcts.experiments._ray import connect

            self._cluster = connect(ray)

    def endings(
        self, problem: Problem, jobs: Sequence[Job], title: str, store: Store | None = None
    ) -> Generator[tuple[int, Ending], None, None]:
        """Each job's index and how it ended, as they finish."""
        waiting = {}
        for index, job in enumerate(jobs):
            kept = store.load(job.factory, job.rounds, job.seed) if store else None
            if kept is None:
                waiting[index] = job
            else:
                yield index, kept
        if not waiting:
            return
        with self._bar(title, sum(job.rounds for job in waiting.values())) as advance:
            for index, ending in self._carry_out(problem, waiting, advance):
                if store:
                    store.save(jobs[index].factory, jobs[index].rounds, jobs[index].seed, ending)
                yield index, ending

    def _carry_out(
        self, problem: Problem, jobs: dict[int, Job], advance: Advance | None
    ) -> Iterator[tuple[int, Ending]]:
        if self._cluster is None and (workers := self._local_workers(len(jobs))) == 1:
            for index, job in jobs.items():
                yield index, _attempt(problem, job, advance)
            return
        import joblib

        if self._cluster is None:
            where = joblib.parallel_config("loky", n_jobs=workers, inner_max_num_threads=1)
        else:
            where = joblib.parallel_config(self._cluster, n_jobs=-1)
        with where:
            parallel = joblib.Parallel(
                return_as="generator_unordered", batch_size=1, max_nbytes=None
            )
        calls = (joblib.delayed(_in_worker)(index, problem, job) for index, job in jobs.items())
        finished = parallel(calls)
        try:
            for index, ending in finished:
                if advance:
                    advance(jobs[index].rounds)
                yield index, ending
        finally:
            with warnings.catch_warnings(action="ignore"):  # joblib's, of runs that it cancels.
                finished.close()

    def _local_workers(self, jobs: int) -> int:
        if self._workers is not None:
            return min(self._workers, jobs)
        import joblib

        return min(int(joblib.cpu_count()), jobs)

    @contextmanager
    def _bar(self, title: str, rounds: int) -> Iterator[Advance | None]:
        if not self._progress:
            yield None
            return
        from rich import progress
        from rich.console import Console

        from lmcts.tables import terminal_text

        bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
            console=Console(file=sys.stderr, emoji=False),
            refresh_per_second=4,
            redirect_stdout=False,
        )
        task = bar.add_task(terminal_text(title), total=rounds)
        bar.start()
        try:
            yield lambda count: bar.advance(task, count)
            bar.update(task, completed=rounds)
        except BaseException:
            bar.live.transient = True  # Leaves the error alone on the screen.
            raise
        finally:
            bar.live.stop()
            if not (bar.live.transient or bar.console.is_interactive):
                bar.console.line()
