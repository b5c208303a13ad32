"""ε-greedy on a linear model."""

import math
from typing import ClassVar

from lmcts._core import checks
from lmcts._core.types import Floats, Seed
from lmcts._saving import Fields
from lmcts.baselines._ridge import RidgeModel


class EpsilonGreedy(RidgeModel):
    """Plays at random with probability exploration/sqrt(t), else ridge regression's best arm.

    Args:
        dim: How many features an arm has, at most 4,096.
        family: Which rewards are allowed. The model is linear for every family.
        exploration: Scales the chance of a random arm in round t.
        ridge: The penalty on the coefficients.
        seed: An integer or a NumPy Generator; None takes one from the system.
    """

    _fields: ClassVar[Fields] = {"exploration": "_exploration"}

    def __init__(
        self,
        dim: int,
        family: str = "gaussian",
        *,
        exploration: float = 1.0,
        ridge: float = 1.0,
        seed: Seed = None,
    ) -> None:
        self._exploration = checks.number("exploration", exploration)
        super().__init__(dim, family, ridge, seed)

    def _scores(self, arms: Floats, draws: int, t: int) -> Floats:
        return self._means(arms)[None].repeat(draws, axis=0)

    def _random_rate(self, t: int) -> float:
        return min(1.0, self._exploration / math.sqrt(t))
