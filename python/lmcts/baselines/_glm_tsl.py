"""GLM-TSL (Kveton, Zaheer, Szepesvári, Li, Ghavamzadeh and Boutilier, 2020)."""

from typing import ClassVar

from lmcts._core import checks
from lmcts._core.types import Floats, Seed
from lmcts._saving import Fields
from lmcts.baselines._glm import GLMModel


class GLMTSL(GLMModel):
    """Plays the best arm under a draw from the Laplace approximation, N(θ̂, temperature·H⁻¹).

    θ̂ is the penalised maximum-likelihood estimate, and H the loss's Hessian there.

    Args:
        dim: How many features an arm has, at most 4,096.
        family: "gaussian", "bernoulli" or "poisson".
        temperature: Scales the draws' covariance. It is a² in the source.
        ridge: The prior's precision.
        seed: An integer or a NumPy Generator; None takes one from the system.
    """

    _fields: ClassVar[Fields] = {"temperature": "_temperature"}

    def __init__(
        self,
        dim: int,
        family: str = "gaussian",
        *,
        temperature: float = 0.3,
        ridge: float = 1.0,
        seed: Seed = None,
    ) -> None:
        self._temperature = checks.number("temperature", temperature)
        super().__init__(dim, family, ridge, seed)

    def _scores(self, arms: Floats, draws: int, t: int) -> Floats:
        return self._fit.draw(draws, self._temperature, self._rng) @ arms.T
