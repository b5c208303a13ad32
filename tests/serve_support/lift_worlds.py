"""Simulated launches whose true lift is known, with a look at the interval after every batch.

Subjects return, some far more often than others, and each has a lasting taste for rewards.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lmcts.serve._lift import Sums, weighted

SUBJECTS, EVENTS_PER_LOOK = 20_000, 500


class World(NamedTuple):
    """`share` and `season` take the part of the run that has passed."""

    rate: float
    gain: float
    """The model multiplies the rate of rewards by one more than this."""
    share: Callable[[float], float] = lambda _: 0.1
    season: Callable[[float], float] = lambda _: 1.0
    sigma: float = 0.0
    """Of the logarithm of a reward's size, whose mean is 1."""
    default: float = 0.0


WORLDS = {
    "no lift": World(0.05, 0.0, lambda _: 0.5),
    "rare clicks": World(0.002, 0.3),
    "a tiny control group": World(0.01, 0.3, lambda _: 0.01),
    "orders": World(0.02, 0.2, sigma=1.5),
    "rare wild orders": World(0.003, 1.0, lambda _: 0.5, sigma=2.0),
    "a default of -1": World(0.005, 0.5, sigma=1.0, default=-1.0),
    "ramp": World(
        0.04,
        0.5,
        lambda done: 1.0 if done < 0.1 else 0.9 if done < 0.3 else 0.5 if done < 0.6 else 0.1,
        lambda done: 2.5 - 2 * done,
    ),
}


class Run(NamedTuple):
    was_wrong: bool
    """Whether any look excluded the truth."""
    found: bool
    """Whether the last look showed a gain."""
    error: float


def run(world: World, seed: int, looks: int) -> Run:
    rng = np.random.default_rng(seed)
    activity = rng.lognormal(0, 1.5, SUBJECTS)
    taste, draw = rng.gamma(2, 1 / 2, SUBJECTS), rng.random(SUBJECTS)
    usual_rate = world.rate * np.average(taste, weights=activity)
    visits = rng.choice(SUBJECTS, (looks, EVENTS_PER_LOOK), p=activity / activity.sum())
    sums, by_subject, gains, was_wrong = Sums(), np.zeros((SUBJECTS, 4)), [], False
    for look, who in enumerate(visits):
        share, season = world.share(look / looks), world.season(look / looks)
        if share == 1:
            continue
        control = draw[who] < share
        rates = world.rate * season * taste[who] * np.where(control, 1, 1 + world.gain)
        sizes = rng.lognormal(-(world.sigma**2) / 2, world.sigma, len(who))
        rewards = world.default + (rng.random(len(who)) < rates) * sizes
        seen = np.unique(who)
        before = by_subject[seen]
        for group, tally in ((True, sums.control), (False, sums.treated)):
            own = control == group
            weight = 1 / (share if group else 1 - share)
            added = np.broadcast_arrays(*weighted(group, weight, 1, rewards[own]))
            np.add.at(by_subject, who[own], np.column_stack(added))
            tally.compared += int(own.sum())
        sums.replace(before, by_subject[seen])
        gains.append(usual_rate * season * world.gain)
        lift, truth = sums.lift(), sum(gains) / len(gains)
        was_wrong |= lift.low is not None and not lift.low <= truth <= lift.high
    return Run(was_wrong, lift.low is not None and lift.low > 0, lift.difference - truth)
