"""SGD-TS (Ding, Hsieh and Sharpnack, 2021)."""

import math
from typing import ClassVar

import numpy as np

from lmcts._agents.learner import merged
from lmcts._agents.model import Model
from lmcts._agents.regression import as_history, maximum_likelihood, require_finite
from lmcts._core import checks
from lmcts._core.families import FAMILIES
from lmcts._core.types import Floats, Seed
from lmcts._saving import Fields


class SGDTS(Model):
    """Takes one projected gradient step for each block of rows, and draws around the average.

    The first block is played at random, and its penalised maximum-likelihood estimate is the start
    and the centre of the ball that the iterates stay in. Block j takes a step of step_size/j down
    its summed loss. Draws come from N(mean iterate, temperature·step_size/j·I), afresh for every
    choice, where the source draws once a block. A round costs O(dim).

    Args:
        dim: How many features an arm has, at most 4,096.
        family: "gaussian", "bernoulli" or "poisson".
        temperature: Scales the draws' covariance.
        step_size: None is one over the mean eigenvalue of the first block's Hessian at zero.
        block: How many rows make a block.
        radius: The radius of the ball.
        ridge: The prior's precision, which only the first block's estimate uses.
        seed: An integer or a NumPy Generator; None takes one from the system.
    """

    _fields: ClassVar[Fields] = {
        "temperature": "_temperature",
        "step_size": "_step_size",
        "block": "_block",
        "radius": "_radius",
        "ridge": "_ridge",
        "blocks": "_blocks",
        "points": "_points",
        "waiting": "_waiting",
    }

    def __init__(
        self,
        dim: int,
        family: str = "gaussian",
        *,
        temperature: float = 0.1,
        step_size: float | None = None,
        block: int = 20,
        radius: float = 2.0,
        ridge: float = 1.0,
        seed: Seed = None,
    ) -> None:
        self._temperature = checks.number("temperature", temperature)
        self._step_size = None if step_size is None else checks.positive("step_size", step_size)
        self._block = checks.integer("block", block)
        self._radius = checks.positive("radius", radius)
        self._ridge = checks.positive("ridge", ridge)
        super().__init__(dim, family, seed)
        self._blocks = 0
        self._points = np.zeros((3, self._dim))  # The ball's centre, the iterate, its average.
        self._waiting: Floats = np.empty((0, self._dim + 2))

    def _scores(self, arms: Floats, draws: int, t: int) -> Floats:
        variance = (self._step_size or 0) / self._blocks if self._blocks else 1 / self._ridge
        noise = self._rng.normal(0.0, math.sqrt(self._temperature * variance), (draws, self._dim))
        return np.asarray((self._points[2] + noise) @ arms.T)

    def _means(self, arms: Floats) -> Floats:
        return FAMILIES[self._family].mean(arms @ self._points[2])

    def _random_rate(self, t: int) -> float:
        return float(t <= self._block)

    def _learn(self, features: Floats, rewards: Floats, weights: Floats) -> None:
        waiting = np.concatenate([self._waiting, as_history(features, rewards, weights)])
        points, blocks, step_size = self._points, self._blocks, self._step_size
        while len(waiting) >= self._block:
            block, waiting = waiting[: self._block], waiting[self._block :]
            if not blocks:
                start = maximum_likelihood(block, self._family, self._ridge, points[0]).theta
                points = np.tile(start, (3, 1))
            step_size = step_size or 1 / self._mean_curvature(block)
            blocks += 1
            points = self._step(points, block, step_size / blocks, blocks)
        self._points, self._blocks, self._step_size = points, blocks, step_size
        self._waiting = waiting.copy()

    def _mean_curvature(self, block: Floats) -> float:
        link = FAMILIES[self._family]
        variance = link.variance(link.mean(np.zeros(1)))[0]
        return float(variance * block[:, 1] @ np.square(block[:, 2:]).mean(axis=1)) or self._ridge

    def _step(self, points: Floats, block: Floats, step_size: float, j: int) -> Floats:
        centre, theta, average = points
        rewards, weights, rows = block[:, 0], block[:, 1], block[:, 2:]
        with np.errstate(over="ignore", invalid="ignore"):
            gradient = (weights * (FAMILIES[self._family].mean(rows @ theta) - rewards)) @ rows
            offset = theta - step_size * gradient - centre
        require_finite(offset)
        theta = centre + offset * self._radius / max(self._radius, math.hypot(*offset))
        return np.array([centre, theta, average + (theta - average) / j])

    def _widen(self, dim: int) -> None:
        extra = ((0, 0), (0, dim - self._dim))
        self._points, self._waiting = np.pad(self._points, extra), np.pad(self._waiting, extra)
        self._dim = dim

    def _merge(self, source: int, target: int) -> None:
        self._points = self._points * (np.arange(self._dim) != source)
        self._waiting = merged(self._waiting, source + 2, target + 2)
