"""Linear Thompson sampling (Agrawal and Goyal, 2013)."""

from typing import ClassVar

from lmcts._core import checks
from lmcts._core.types import Floats, Seed
from lmcts._saving import Fields
from lmcts.baselines._ridge import RidgeModel


class LinTS(RidgeModel):
    """Plays the best arm under an exact draw from N(V⁻¹b, temperature·V⁻¹).

    V = ridge·I + Σ xxᵀ and b = Σ rx. A round costs O(dim²), by rank-one updates.

    Args:
        dim: How many features an arm has, at most 4,096.
        family: Which rewards are allowed. The model is linear for every family.
        temperature: Scales the draws' covariance, as in `PlainLMCTS`.
        ridge: The prior's precision.
        seed: An integer or a NumPy Generator; None takes one from the system.
    """

    _fields: ClassVar[Fields] = {"temperature": "_temperature"}

    def __init__(
        self,
        dim: int,
        family: str = "gaussian",
        *,
        temperature: float = 0.1,
        ridge: float = 1.0,
        seed: Seed = None,
    ) -> None:
        self._temperature = checks.number("temperature", temperature)
        super().__init__(dim, family, ridge, seed)

    def _scores(self, arms: Floats, draws: int, t: int) -> Floats:
        return self._fit.draw(draws, self._temperature, self._rng) @ arms.T
