"""The base class of the linear baselines."""

from typing import Any, ClassVar

from lmcts._agents.model import Model
from lmcts._agents.regression import Quadratic
from lmcts._core import checks
from lmcts._core.types import Floats, Seed, State
from lmcts._saving import Fields


class RidgeModel(Model):
    """A linear model of the mean reward. The family only says which rewards are allowed."""

    _fields: ClassVar[Fields] = {"ridge": "_ridge"}

    def __init__(self, dim: int, family: str, ridge: float, seed: Seed) -> None:
        super().__init__(dim, family, seed)
        self._ridge = checks.positive("ridge", ridge)
        self._fit = Quadratic.prior(self._dim, self._ridge)

    def _means(self, arms: Floats) -> Floats:
        return arms @ self._fit.theta

    def _in_rewards(self, scores: Floats) -> Floats:
        return scores

    def _learn(self, features: Floats, rewards: Floats, weights: Floats) -> None:
        self._fit.add(features, weights, weights * (rewards - features @ self._fit.theta))

    def _widen(self, dim: int) -> None:
        self._fit.widen(dim, self._ridge)
        self._dim = dim

    def _merge(self, source: int, target: int) -> None:
        self._fit.merge(source, target, self._ridge)

    def _state(self) -> State:
        return super()._state() | {"fit": self._fit.state()}

    def _restore(self, state: State, network: Any) -> None:
        super()._restore(state, network)
        self._fit = Quadratic.from_state(state["fit"])
