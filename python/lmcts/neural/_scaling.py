"""Running estimates that put raw features and rewards on the scale of a network."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lmcts._core.families import FAMILIES
from lmcts._core.types import Floats, Indices, State
from lmcts._saving import read_fields, write_fields

_SMALLEST_SCALE = 1e-150

_REACH = 30.0
"""A value counts toward its column's scale as if it lay within this many scales of the mean."""
_MOMENTS = ("rows", "mean", "squares", "low", "high", "many")
_FIELDS = {
    "family": "_family",
    "enabled": "_enabled",
    "played": "_played",
    "centre": "_centre",
    "scale": "_scale",
    "factor": "_factor",
    "origin": "_origin",
    "unit": "_unit",
    "levels": "levels",
}


class Moments(NamedTuple):
    """Each column's mean and spread over the rows seen."""

    rows: int
    mean: Floats
    squares: Floats
    low: Floats
    high: Floats
    many: NDArray[np.bool_]
    """Whether the column has shown more than two values."""

    @classmethod
    def empty(cls, dim: int) -> Moments:
        zeros = np.zeros(dim)
        return cls(0, zeros, zeros, zeros, zeros, np.zeros(dim, dtype=bool))

    def scale(self) -> Floats:
        """The standard deviation; for one or two values their gap, so a rare flag stays 0/1."""
        return np.where(self.many, np.sqrt(self.squares / max(self.rows, 1)), self.high - self.low)

    def seeing(self, rows: Floats) -> Moments:
        values = np.concatenate(((self.low, self.high), rows)) if self.rows else rows
        low, high = values.min(0), values.max(0)
        many = self.many | ((values != low) & (values != high)).any(0)
        count = self.rows + len(rows)
        gaps = rows - (self.mean if self.rows else rows[0])
        mean = (self.mean if self.rows else rows[0]) + gaps.sum(0) / count
        return Moments(count, mean, self.squares + (gaps * (rows - mean)).sum(0), low, high, many)

    def widened(self, dim: int) -> Moments:
        """With more columns, which were zero in all rows so far."""
        extra = (0, dim - len(self.mean))
        return Moments._make((self.rows, *(np.pad(column, extra) for column in self[1:])))


class Scaling:
    """Maps rows to a network's inputs and its outputs to rewards, as of the last `refresh`.

    An action's linear predictor is its level plus the network's output. The level is the action's
    own mean reward: a network that had to bend its weights to learn that an action seldom pays
    would extrapolate far below that in rare contexts, and never try the action there.

    No array is written in place, so a shallow copy is a snapshot.
    """

    def __init__(self, family: str, enabled: bool) -> None:
        self._family, self._enabled = family, enabled
        self._features, self._rewards = Moments.empty(0), Moments.empty(1)
        self._played: Floats = np.zeros((2, 0))  # Each slot's sum of weights, and of rewards.
        self._centre: Floats = np.zeros(0)
        self._scale: Floats = np.zeros(0)
        self._factor: Floats = np.zeros(0)
        self._origin, self._unit = 0.0, 1.0
        self.levels: Floats = np.zeros(0)

    @property
    def standardises_rewards(self) -> bool:
        return self._enabled and self._family == "gaussian"

    @property
    def plays(self) -> Floats:
        """The weight of each slot's rows."""
        return np.asarray(self._played[0])

    def reward_deviation(self) -> float | None:
        """The rewards' spread; None while all are 0 or 1, as clicks are."""
        seen = self._rewards
        clicks = not seen.many[0] and {seen.low[0], seen.high[0]} <= {0, 1}
        return None if clicks or self._family == "bernoulli" else float(seen.scale()[0])

    def rounded(self, rewards: Floats) -> Floats:
        """Each to 8 bits of its distance from the mean, or of the spread if that is larger.

        Rewards that have never differed give no scale, and stay as they are.
        """
        seen = self._rewards.seeing(rewards[:, None])
        if self._family != "gaussian" or not seen.scale()[0] > _SMALLEST_SCALE:
            return rewards
        _, exponents = np.frexp(np.maximum(np.abs(rewards - seen.mean), seen.scale()))
        steps = np.ldexp(1 / 256, exponents)
        return np.asarray(np.round(rewards / steps) * steps)

    def resize(self, dim: int, outputs: int) -> None:
        self._features = self._features.widened(dim)
        self._centre, self._scale, self._factor = np.pad(
            (self._centre, self._scale, self._factor), ((0, 0), (0, dim - len(self._centre)))
        )
        self._played = np.pad(self._played, ((0, 0), (0, outputs - len(self.levels))))
        self.levels = np.append(self.levels, self._levels()[len(self.levels) :])

    def see(self, rows: Floats) -> None:
        """Count rows toward the features' scales. One wild value cannot flatten a column."""
        if len(rows) <= self._features.rows:
            reach = np.where(self._factor, _REACH * self._scale, np.inf)
            rows = np.minimum(np.maximum(rows, self._centre - reach), self._centre + reach)
        self._features = self._features.seeing(rows)

    def see_rewards(self, slots: Indices, rewards: Floats, weights: Floats) -> None:
        self._rewards = self._rewards.seeing(rewards[:, None])
        count = len(self.levels)
        sums = [np.bincount(slots, values, count) for values in (weights, weights * rewards)]
        self._played = self._played + sums

    def refresh(self) -> None:
        if not self._enabled:
            return
        self._centre, self._scale = self._features.mean, self._features.scale()
        # A column that has never varied gives zeros.
        self._factor = 1 / np.where(self._scale > _SMALLEST_SCALE, self._scale, np.inf)
        if self._family == "gaussian":
            self._origin, self._unit = float(self._rewards.mean[0]), float(self._rewards.scale()[0])
        self.levels = self._levels()

    def _levels(self) -> Floats:
        """Each slot's mean reward as a predictor, with the overall mean as one more row."""
        weights, rewards = self._played
        if not self._enabled:
            return np.zeros(len(weights))
        if self._family == "gaussian":
            return self.targets((rewards + self._origin) / (weights + 1))
        overall = (rewards.sum() + 0.5) / (weights.sum() + 1)
        means = np.maximum((rewards + overall) / (weights + 1), 1e-12)
        odds = means / np.maximum(1 - means, 1e-12) if self._family == "bernoulli" else means
        return np.asarray(np.log(odds))

    def inputs(self, rows: Floats) -> Floats:
        """asinh of the standard score z: about z, with outliers drawn in but in order."""
        if not self._enabled:
            return rows
        inputs = rows - self._centre
        inputs *= self._factor
        np.arcsinh(inputs, out=inputs)
        return inputs

    def targets(self, rewards: Floats) -> Floats:
        """Rewards in the network's units, in which they are all 0 until two differ."""
        return (rewards - self._origin) / self._divisor()

    def _divisor(self) -> float:
        return self._unit if self._unit > _SMALLEST_SCALE else np.inf

    def constants(self) -> State:
        """What the native steps need in order to do as `inputs` and `targets` do."""
        return {
            "standardize": self._enabled,
            "centre": self._centre,
            "factor": self._factor,
            "origin": self._origin,
            "unit": self._divisor(),
            "levels": self.levels,
        }

    def rewards(self, targets: Any) -> Any:
        """The inverse of `targets`, for an array or a tensor."""
        return self._origin + self._unit * targets

    def means(self, predictors: Floats) -> Floats:
        return np.asarray(self.rewards(FAMILIES[self._family].mean(predictors)))

    def forget(self, slot: int) -> None:
        self._played = self._played * (np.arange(len(self.levels)) != slot)
        self.levels = self._levels()

    def state(self) -> State:
        moments = {"features": self._features, "rewards": self._rewards}
        saved = {name: dict(zip(_MOMENTS, each, strict=True)) for name, each in moments.items()}
        return read_fields(self, _FIELDS) | saved

    def restore(self, state: State) -> None:
        write_fields(self, _FIELDS, state)
        self._features, self._rewards = (
            Moments._make(state[name][part] for part in _MOMENTS)
            for name in ("features", "rewards")
        )
