"""LinUCB (Li, Chu, Langford and Schapire, 2010)."""

import math
from typing import ClassVar

from lmcts._core import checks
from lmcts._core.types import Floats, Seed
from lmcts._saving import Fields
from lmcts.baselines._ridge import RidgeModel


class LinUCB(RidgeModel):
    """Plays the largest x·V⁻¹b + exploration·sqrt(dim·log t)·sqrt(xᵀV⁻¹x) in round t.

    V = ridge·I + Σ xxᵀ and b = Σ rx, kept by rank-one updates.

    Args:
        dim: How many features an arm has, at most 4,096.
        family: Which rewards are allowed. The model is linear for every family.
        exploration: Scales the bonus.
        ridge: The prior's precision.
        seed: An integer or a NumPy Generator; None takes one from the system.
    """

    _fields: ClassVar[Fields] = {"exploration": "_exploration"}

    def __init__(
        self,
        dim: int,
        family: str = "gaussian",
        *,
        exploration: float = 0.05,
        ridge: float = 1.0,
        seed: Seed = None,
    ) -> None:
        self._exploration = checks.number("exploration", exploration)
        super().__init__(dim, family, ridge, seed)

    def _scores(self, arms: Floats, draws: int, t: int) -> Floats:
        radius = self._exploration * math.sqrt(self._dim * math.log(t))
        return (self._means(arms) + radius * self._fit.widths(arms))[None].repeat(draws, axis=0)
