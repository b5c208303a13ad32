"""UCB-GLM (Li, Lu and Zhou, 2017)."""

from typing import Any, ClassVar

import numpy as np

from lmcts._agents.regression import Quadratic
from lmcts._core import checks
from lmcts._core.types import Floats, Seed, State
from lmcts._saving import Fields
from lmcts.baselines._glm import GLMModel


class UCBGLM(GLMModel):
    """After a random warm-up, plays the largest x·θ̂ + exploration·sqrt(xᵀV⁻¹x).

    θ̂ is the penalised maximum-likelihood estimate, and V = ridge·I + Σ xxᵀ.

    Args:
        dim: How many features an arm has, at most 4,096.
        family: "gaussian", "bernoulli" or "poisson".
        exploration: Scales the bonus.
        warmup: How many of the first rounds are played at random.
        ridge: The prior's precision.
        seed: An integer or a NumPy Generator; None takes one from the system.
    """

    _fields: ClassVar[Fields] = {"exploration": "_exploration", "warmup": "_warmup"}

    def __init__(
        self,
        dim: int,
        family: str = "gaussian",
        *,
        exploration: float = 2.0,
        warmup: int = 20,
        ridge: float = 1.0,
        seed: Seed = None,
    ) -> None:
        self._exploration = checks.number("exploration", exploration)
        self._warmup = checks.integer("warmup", warmup, lowest=0)
        super().__init__(dim, family, ridge, seed)
        self._design = Quadratic.prior(self._dim, self._ridge)

    def _scores(self, arms: Floats, draws: int, t: int) -> Floats:
        bounds = arms @ self._fit.theta + self._exploration * self._design.widths(arms)
        return bounds[None].repeat(draws, axis=0)

    def _random_rate(self, t: int) -> float:
        return float(t <= self._warmup)

    def _learn(self, features: Floats, rewards: Floats, weights: Floats) -> None:
        design = Quadratic(self._design.theta, self._design.root.copy(order="F"))
        design.add(features, weights, np.zeros(len(features)))
        super()._learn(features, rewards, weights)
        self._design = design

    def _widen(self, dim: int) -> None:
        super()._widen(dim)
        self._design.widen(dim, self._ridge)

    def _merge(self, source: int, target: int) -> None:
        super()._merge(source, target)
        self._design.merge(source, target, self._ridge)

    def _state(self) -> State:
        return super()._state() | {"design": self._design.state()}

    def _restore(self, state: State, network: Any) -> None:
        super()._restore(state, network)
        self._design = Quadratic.from_state(state["design"])
