"""One agent on one problem with one seed."""

from collections import deque
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from time import perf_counter, process_time
from typing import Any, TypeAlias

import numpy as np

from lmcts._core import checks
from lmcts._core.progress import Advance
from lmcts._core.protocols import Agent
from lmcts._core.types import Floats
from lmcts.experiments._agents import Factory
from lmcts.problems import Problem

_REPORT_EVERY = 100


@dataclass(frozen=True)
class Feedback:
    """A reward is due `delay` rounds after its choice, and rewards arrive once `batch` are due."""

    delay: int = 0
    batch: int = 1

    @classmethod
    def checked(cls, delay: object, batch: object) -> "Feedback":
        return cls(checks.integer("delay", delay, lowest=0), checks.integer("batch", batch))


@dataclass(frozen=True)
class Job:
    factory: Factory
    rounds: int
    seed: int


@dataclass(frozen=True)
class Outcome:
    """What one run gave.

    Attributes:
        regret: Cumulative regret after each round.
        seconds: The time spent in `choose` and `update`, by the clock.
        cpu_seconds: The processor time of all rounds, which other work on the machine leaves alone.
    """

    regret: Floats
    seconds: float
    cpu_seconds: float


Ending: TypeAlias = Outcome | FloatingPointError


def play(problem: Problem, feedback: Feedback, job: Job, advance: Advance | None = None) -> Outcome:
    """The problem's stream depends on the seed alone, and is independent of `default_rng(seed)`."""
    agent = job.factory(problem, job.seed)
    if not isinstance(agent, Agent):
        raise TypeError(f"a factory gave {agent!r}; expected an agent with choose and update")
    rng = np.random.Generator(np.random.SFC64(np.random.SeedSequence(job.seed, spawn_key=(1,))))
    stream = iter(problem.generate(rng))
    slots = None if problem.actions is None else {a: i for i, a in enumerate(problem.actions)}
    regrets: list[float] = []
    pending: deque[tuple[Any, ...]] = deque()  # The arguments of the updates not yet made.
    most_pending = feedback.delay + feedback.batch
    played: tuple[object, ...]
    seconds, cpu_started = 0.0, process_time()
    for done in range(0, job.rounds, _REPORT_EVERY):
        count = min(_REPORT_EVERY, job.rounds - done)
        for offer, means, rewards in islice(stream, count):
            means, offered = np.asarray(means), slots or offer
            arms = offered.shape[0] if hasattr(offered, "shape") else len(offered)
            if not means.size == len(rewards) == arms:
                found = f"{means.size} means and {len(rewards)} rewards"
                raise ValueError(f"{problem.name} gave {found}; expected {arms} of each")
            started = perf_counter()
            choice = agent.choose(offer)
            seconds += perf_counter() - started
            if slots is None:
                if not (isinstance(choice, int | np.integer) and 0 <= choice < arms):
                    raise ValueError(f"the agent chose {choice!r}; expected 0 to {arms - 1}")
                arm, played = choice, (offer[choice],)
            elif (arm := slots.get(choice, -1)) < 0:
                raise ValueError(f"the agent chose {choice!r}; expected one of {[*slots][:20]}")
            else:
                played = (offer, choice)
            if most_pending > 1:  # A problem may write its next round into the same array.
                played = (deepcopy(played[0]), *played[1:])
            pending.append((*played, float(rewards[arm])))
            if len(pending) == most_pending:
                started = perf_counter()
                for _ in range(feedback.batch):
                    agent.update(*pending.popleft())
                seconds += perf_counter() - started
            regrets.append(means.item(means.argmax()) - means.item(arm))
        if len(regrets) < done + count:
            raise ValueError(
                f"{problem.name} ended after {len(regrets)} rounds; expected {job.rounds}"
            )
        if advance:
            advance(count)
    regret = np.cumsum(regrets, dtype=np.float64)
    if not np.isfinite(regret[-1]):
        raise ValueError(f"the means of {problem.name} hold NaN or infinity; expected finite ones")
    return Outcome(regret, seconds, process_time() - cpu_started)
