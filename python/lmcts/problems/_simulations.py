"""The paper's four simulations."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from lmcts._core import checks
from lmcts._core.families import FAMILIES
from lmcts._core.types import Floats
from lmcts.problems._protocol import BLOCK, Round

MAX_FEATURES = 2**24
"""The most that arms × dim may be."""

_BLOCK_FEATURES = 2**16


def _unit_vectors(rng: np.random.Generator, *shape: int) -> Floats:
    vectors = rng.standard_normal(shape)
    vectors *= np.einsum("...i,...i", vectors, vectors)[..., None] ** -0.5
    vectors.flags.writeable = False  # An agent must not change the arms of later rounds.
    return vectors


class Simulation(ABC):
    """θ* and every arm are standard normal vectors scaled to unit length."""

    name: str
    family = "gaussian"
    actions: Sequence[Any] | None = None
    _fixed: bool

    def __init__(self, dim: int, arms: int) -> None:
        self.dim = checks.integer("dim", dim, highest=checks.MAX_DIM)
        self._arms = checks.integer("arms", arms, highest=MAX_FEATURES // self.dim)

    def generate(self, rng: np.random.Generator, /) -> Iterator[Round]:
        theta = _unit_vectors(rng, self.dim)
        if self._fixed:
            arms = _unit_vectors(rng, self._arms, self.dim)
            means = self._mean(arms @ theta)
            while True:
                yield from zip(repeat(arms), repeat(means), self._pay(means, BLOCK, rng))
        rounds = min(BLOCK, max(1, _BLOCK_FEATURES // (self._arms * self.dim)))
        while True:
            arms = _unit_vectors(rng, rounds, self._arms, self.dim)
            means = self._mean(arms @ theta)
            yield from zip(arms, means, self._pay(means, rounds, rng), strict=True)

    def _mean(self, predictors: Floats) -> Floats:
        return predictors

    @abstractmethod
    def _pay(self, means: Floats, rounds: int, rng: np.random.Generator) -> Floats:
        """Rewards, (rounds, arms). A round's arms share its luck, since only one is played."""


class Linear(Simulation):
    name = "linear"
    _fixed = False

    def __init__(self, *, dim: int = 20, arms: int = 50, noise: float = 0.5) -> None:
        super().__init__(dim, arms)
        self._noise = checks.number("noise", noise, highest=1e30)

    def _pay(self, means: Floats, rounds: int, rng: np.random.Generator) -> Floats:
        return means + rng.normal(0.0, self._noise, (rounds, 1))


class LinearFixed(Linear):
    name = "linear-fixed"
    _fixed = True


class Quadratic(Linear):
    name = "quadratic"

    def __init__(self, *, dim: int = 20, arms: int = 50, noise: float = 1.0) -> None:
        super().__init__(dim=dim, arms=arms, noise=noise)

    def _mean(self, predictors: Floats) -> Floats:
        return 10 * predictors**2


class Logistic(Simulation):
    name = "logistic"
    family = "bernoulli"
    _fixed = True

    def __init__(self, *, dim: int = 20, arms: int = 50) -> None:
        super().__init__(dim, arms)

    def _mean(self, predictors: Floats) -> Floats:
        return FAMILIES["bernoulli"].mean(predictors)

    def _pay(self, means: Floats, rounds: int, rng: np.random.Generator) -> Floats:
        return (rng.random((rounds, 1)) < means).astype(np.float64)
