"""The estimates of a policy's value, from one weight and one reward for each row."""

from dataclasses import dataclass

import numpy as np

from lmcts._core.types import Floats
from lmcts.offline import _intervals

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
class Sample:
    """The judged rows.

    Attributes:
        rewards: What was logged.
        weights: The policy's chance of the logged action, over the logging policy's.
        predicted: The reward model's mean for the logged action.
        expected: The reward model's mean for the policy's own choice.
        heaviest: The largest weight that the propensities, or actions never logged, allow.
        limits: The lowest and highest reward that the family allows.
    """

    rewards: Floats
    weights: Floats
    predicted: Floats
    expected: Floats
    heaviest: float
    limits: tuple[float, float]

    @property
    def effective_size(self) -> float:
        return float(self.weights.sum() ** 2 / (self.weights**2).sum())

    def doubly_robust(self) -> Floats:
        """Each row's term of that estimate."""
        return self.expected + self.weights * (self.rewards - self.predicted)

    def imbalance(self) -> int:
        """−1 or 1 if the weights average clearly below or above 1, as true ones cannot; else 0."""
        rows, level = len(self.weights), float(self.weights.mean())
        # Had the mean been 1, the weights would have spread at least this much.
        error = np.sqrt(np.mean((self.weights - 1) ** 2) / rows)
        if level < 1:
            error = max(error, np.sqrt((1 - level) * self.weights.max() / rows))
        return int(np.sign(level - 1)) if abs(level - 1) > max(_SURE * error, 0.02) else 0

    def unseen_weight(self) -> float:
        """The weight of the heaviest row that might have been in the sample and is not.

        Weights average 1, so what they fall short by brackets the weight that is missing. Within
        that bracket the propensities decide, unless it is plain that some are too small to be seen.
        """
        weights, rows = self.weights, len(self.weights)
        shortfall = 1 - weights.mean() + np.array([-2, 2]) * weights.std() / np.sqrt(rows)
        least, most = rows * np.minimum(shortfall, 1) / _intervals.UNSEEN_ROWS
        hidden = most if self.imbalance() < 0 else np.clip(self.heaviest, least, most)
        return float(max(hidden, weights.max(), 1))

    def unseen_rewards(self) -> tuple[float, float]:
        """How low and how high the rewards of unseen rows might average.

        Each is a mean of one tail that favours its far end: 1.6 standard deviations out for normal
        rewards, and a large order's size where orders are rare.
        """
        if np.isfinite(self.limits).all():
            return self.limits
        if self.imbalance() < 0 or not np.ptp(self.rewards):
            return float(self.rewards.min()), float(self.rewards.max())
        level, span = self.rewards.mean(), np.ptp(self.rewards)
        gaps = (self.rewards - level) / span
        low, high = (
            float(level + span * np.average(tail, weights=tail**2) if tail.any() else level)
            for tail in (gaps[gaps < 0], gaps[gaps > 0])
        )
        return low, high


def estimates(sample: Sample, rng: np.random.Generator) -> list[Estimate]:
    """logged, replay, ips, snips, dr and gain. Some weight must be above 0."""
    rewards, weights, (low, high) = sample.rewards, sample.weights, sample.unseen_rewards()
    unseen = sample.unseen_weight()
    extremes = (unseen * low, unseen), (unseen * high, unseen)
    # Rejection sampling leaves rows that are distributed as if the policy had been live.
    replayed = weights.max() * (rng.random(len(weights)) * weights.max() < weights)
    robust = sample.doubly_robust()
    level = float(sample.expected.mean())
    under, over = min(low - level, 0.0), max(high - level, 0.0)
    mean, ratio = _intervals.mean, _intervals.ratio
    found = {
        "logged": mean(rewards, low, high),
        "replay": ratio(replayed * rewards, replayed, *extremes),
        "ips": mean(weights * rewards, min(unseen * low, 0), max(unseen * high, 0)),
        "snips": ratio(weights * rewards, weights, *extremes),
        "dr": mean(robust, level + unseen * under, level + unseen * over),
        "gain": mean(robust - rewards, unseen * under, unseen * over),
    }
    lowest, highest = sample.limits
    span = highest - lowest
    return [
        _within(name, interval, (-span, span) if name == "gain" else sample.limits)
        for name, interval in found.items()
    ]


def _within(name: str, found: tuple[float, float, float], limits: tuple[float, float]) -> Estimate:
    """The interval is cut to what is possible. The value is not, which would bias it."""
    value, low, high = found
    return Estimate(name, value, min(value, max(low, limits[0])), max(value, min(high, limits[1])))
