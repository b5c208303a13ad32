"""The estimates of a policy's value, from one weight and one reward for each row."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.special import ndtri, stdtrit

from lmcts._core.types import Floats, Indices
from lmcts.offline._estimation import intervals
from lmcts.offline._log.block import ByRow, Flags
from lmcts.offline._log.subjects import effective_count

_BUCKETS = 1 << 16
"""Subjects, or else slates, are dealt into so many groups, which are independent of each other."""

_SURE = 3.5
"""How many standard errors from 1 a mean weight must be before it is taken as no accident."""


@dataclass(frozen=True)
class Estimate:
    """A mean reward for each row, with its 95% interval.

    Attributes:
        estimator: "logged", "replay", "ips", "snips" or "dr", or "gain" for dr less logged.
        value: The estimate.
        low: The interval's lower end.
        high: The interval's upper end.
    """

    estimator: str
    value: float
    low: float
    high: float


@dataclass
class Rows(ByRow):
    """Some of the judged rows.

    Attributes:
        rewards: What was logged.
        weights: The policy's chance of the logged action, over the logging policy's.
        predicted: The reward model's mean for the logged action.
        expected: The reward model's mean for the policy's own choice.
        follows: Whether a row is a later slot of the previous row's slate. None if none is.
        repeats: How many decisions each row stands for. None is one.
        subjects: A number for whom each row is about. None if all rows are about different ones.
    """

    weights: Floats
    predicted: Floats
    expected: Floats
    follows: Flags | None = None
    repeats: Floats | None = None
    subjects: Indices | None = None

    def doubly_robust(self) -> Floats:
        """Each row's term of that estimate."""
        return self.expected + self.weights * (self.rewards - self.predicted)


Interval: TypeAlias = tuple[float, float, float]


class Sample:
    """All the judged rows, which may be too many to hold at once.

    Args:
        parts: Gives them, none of the parts empty.
        heaviest: The largest weight that the propensities, or actions never logged, allow.
        limits: The lowest and highest reward that the family allows.
        design_effect: How many rows share one draw of the action.

    Attributes:
        sizes: How many decisions each group has.
        subjects: How many subjects of one size the rows are worth, or None if they name none.
    """

    def __init__(
        self,
        parts: Callable[[], Iterable[Rows]],
        heaviest: float,
        limits: tuple[float, float],
        design_effect: float = 1.0,
    ) -> None:
        self.parts, self.heaviest, self.limits = parts, heaviest, limits
        totals, ends, named = np.zeros(7), [], False
        for part in parts():
            weights, rewards, named = part.weights, part.rewards, part.subjects is not None
            slates = len(part) - (0 if part.follows is None else int(part.follows.sum()))
            totals += (
                *(len(part), slates, int(np.count_nonzero(rewards * weights))),
                *(weights.sum(), (weights**2).sum(), rewards.sum(), part.expected.sum()),
            )
            ends.append((weights.max(), rewards.min(), rewards.max()))
        self.rows, self.slates, self.paid = map(int, totals[:3])
        (self.sizes,) = self.sums(lambda part: [np.ones(len(part))])
        self.subjects = effective_count(self.sizes) if named else None
        self._draws = self.slates / design_effect
        self.mean_weight, self._mean_square, self.mean_reward, self.mean_expected = map(
            float, totals[3:] / self.rows
        )
        self.max_weight, _, self._highest = map(float, np.max(ends, axis=0))
        self._lowest = float(np.min(ends, axis=0)[1])

    @property
    def effective_size(self) -> float:
        return self.rows * self.mean_weight**2 / self._mean_square

    def imbalance(self) -> int:
        """−1 or 1 if the weights average clearly below or above 1, as true ones cannot; else 0."""
        level = self.mean_weight
        # Had the mean been 1, the weights would have spread at least this much.
        spread = max(self._mean_square - 2 * level + 1, (1 - level) * self.max_weight, 0)
        error = math.sqrt(spread / self._draws)
        return int(np.sign(level - 1)) if abs(level - 1) > max(_SURE * error, 0.02) else 0

    def unseen_weight(self) -> float:
        """The weight of the heaviest row that might have been in the sample and is not.

        Weights average 1, so what they fall short by brackets the weight that is missing. Within
        that bracket the propensities decide, unless it is plain that some are too small to be seen.
        """
        error = math.sqrt(max(self._mean_square - self.mean_weight**2, 0) / self._draws)
        shortfall = 1 - self.mean_weight + np.array([-2, 2]) * error
        least, most = self.rows * np.minimum(shortfall, 1) / intervals.UNSEEN_ROWS
        hidden = most if self.imbalance() < 0 else np.clip(self.heaviest, least, most)
        return float(max(hidden, self.max_weight, 1))

    def unseen_rewards(self) -> tuple[float, float]:
        """How low and how high the rewards of unseen rows might average.

        Each is a mean of one tail that favours its far end: 1.6 standard deviations out for normal
        rewards, and a large order's size where orders are rare.
        """
        if np.isfinite(self.limits).all():
            return self.limits
        level, span = self.mean_reward, self._highest - self._lowest
        if self.imbalance() < 0 or not span:
            return self._lowest, self._highest
        sums = np.zeros((2, 2))
        for part in self.parts():
            gaps = (part.rewards - level) / span
            tails = gaps[gaps < 0], gaps[gaps > 0]
            sums += [((tail * tail * tail).sum(), (tail * tail).sum()) for tail in tails]
        low, high = (float(level + span * cubes / (squares or 1)) for cubes, squares in sums)
        return low, high

    def sums(self, terms: Callable[[Rows], Sequence[Floats]]) -> Floats:
        """(terms, groups): each group's sums of some terms that every row has."""
        found, seen, slates = np.zeros(()), np.zeros(_BUCKETS, bool), 0
        for part in self.parts():
            starts = np.ones(len(part), int) if part.follows is None else 1 - part.follows
            own = slates + np.cumsum(starts) if part.subjects is None else part.subjects
            groups, repeats = own % _BUCKETS, 1 if part.repeats is None else part.repeats
            sums = np.array([np.bincount(groups, term * repeats, _BUCKETS) for term in terms(part)])
            found, slates = found + sums, slates + int(starts.sum())
            seen[groups] = True
        return found[:, seen]

    def ratio(self, above: Floats, below: Floats, *unseen: intervals.Row) -> Interval:
        """Of two of the `sums`, by a cluster bootstrap.

        Few subjects show their spread poorly, and their skew worse. So the interval widens as
        Student's does, and holds Student's own.
        """
        value, low, high = intervals.ratio(above, below, *unseen)
        if self.subjects is None:
            return value, low, high
        count, level = max(self.subjects, 2), 1 - intervals.TAIL
        wider = float(stdtrit(count - 1, level) / ndtri(level)) * math.sqrt(count / (count - 1))
        least = float(ndtri(level) * np.linalg.norm(above - value * below) / below.sum())
        return (
            value,
            value - wider * max(value - low, least),
            value + wider * max(high - value, least),
        )

    def mean(self, sums: Floats, usual: float, under: float, over: float) -> Interval:
        """Of a term for each row. An unseen row's might be so far under or over the usual one."""
        size, repeats = self.sizes.sum() / self.slates, self.sizes.sum() / self.rows
        unseen = ((size * usual + repeats * gap, size) for gap in (under, over))
        return self.ratio(sums, self.sizes, *unseen)

    def surprises(self) -> tuple[float, float]:
        """How far an unseen row could take its doubly robust term below and above the usual.

        Where the reward model's means are skewed, it may be one of the few that lie far out.
        """
        unseen, (low, high) = self.unseen_weight(), self.unseen_rewards()
        level, sums = self.mean_expected, np.zeros(2)
        for part in self.parts():
            squares = (gaps := part.expected - level) * gaps
            sums += squares @ gaps, squares.sum()
        least, most = sorted([level, level + float(sums[0] / (sums[1] or 1))])
        return unseen * min(low - most, 0.0), unseen * max(high - least, 0.0)


def estimates(sample: Sample, seed: int) -> list[Estimate]:
    """logged, replay, ips, snips, dr and gain. Some weight must be above 0."""
    unseen, (low, high) = sample.unseen_weight(), sample.unseen_rewards()
    extremes = (unseen * low, unseen), (unseen * high, unseen)
    rng, most = np.random.default_rng(seed), sample.max_weight

    def terms(part: Rows) -> list[Floats]:
        # Rejection sampling leaves rows that are distributed as if the policy had been live.
        rewards, weights = part.rewards, part.weights
        kept = np.where(rng.random(len(part)) * most < weights, most, 0.0)
        return [rewards, kept * rewards, kept, weights * rewards, weights, part.doubly_robust()]

    rewards, replayed, kept, weighted, weights, robust = sample.sums(terms)
    middle, reach = (low + high) / 2, (min(unseen * low, 0), max(unseen * high, 0))
    surprises = sample.surprises()
    found = {
        "logged": sample.mean(rewards, middle, low - middle, high - middle),
        "replay": sample.ratio(replayed, kept, *extremes),
        "ips": sample.mean(weighted, 0, *reach),
        "snips": sample.ratio(weighted, weights, *extremes),
        "dr": sample.mean(robust, sample.mean_expected, *surprises),
        "gain": sample.mean(robust - rewards, 0, *surprises),
    }
    return [_within(name, interval, sample.limits) for name, interval in found.items()]


def rivalry(policy: Sample, rival: Sample) -> tuple[Estimate, Estimate]:
    """The rival's doubly robust value, and the policy's gain over it. They have the same rows."""
    (own,), (other,) = (each.sums(lambda part: [part.doubly_robust()]) for each in (policy, rival))
    (under, over), (rival_under, rival_over) = policy.surprises(), rival.surprises()
    value = rival.mean(other, rival.mean_expected, rival_under, rival_over)
    gain = policy.mean(own - other, 0, min(under, -rival_over), max(over, -rival_under))
    return _within("dr", value, rival.limits), _within("gain", gain, rival.limits)


def _within(name: str, found: Interval, rewards: tuple[float, float]) -> Estimate:
    """The interval is cut to what is possible. The value is not, which would bias it."""
    value, low, high = found
    span = rewards[1] - rewards[0]
    least, most = (-span, span) if name == "gain" else rewards
    return Estimate(name, value, min(value, max(low, least)), max(value, min(high, most)))
