"""The base class of the GLM baselines."""

from typing import Any, ClassVar

import numpy as np

from lmcts._agents.learner import merged
from lmcts._agents.model import Model
from lmcts._agents.regression import TRUSTED_MOVE, Quadratic, as_history, maximum_likelihood
from lmcts._core import checks
from lmcts._core.families import FAMILIES
from lmcts._core.types import Floats, Seed, State
from lmcts._saving import Fields

_REFIT_GROWTH = 1.05


class GLMModel(Model):
    """Follows the estimate at a flat average cost.

    A new row takes one Newton step, by a rank-one update. The estimate is solved afresh from all
    rows when they have grown by 5%, or when that step would move a new row's predictor by over 0.5.
    """

    _fields: ClassVar[Fields] = {"ridge": "_ridge", "solved_at": "_solved_at"}

    def __init__(self, dim: int, family: str, ridge: float, seed: Seed) -> None:
        super().__init__(dim, family, seed)
        self._ridge = checks.positive("ridge", ridge)
        self._fit = Quadratic.prior(self._dim, self._ridge)
        self._history: list[Floats] = [np.empty((0, self._dim + 2))]
        self._solved_at = 0

    def _means(self, arms: Floats) -> Floats:
        return FAMILIES[self._family].mean(arms @ self._fit.theta)

    def _learn(self, features: Floats, rewards: Floats, weights: Floats) -> None:
        means = self._means(features)
        curvatures = weights * FAMILIES[self._family].variance(means)
        residuals = weights * (rewards - means)
        if self._family == "gaussian":  # The step is exact, so no rows need keeping.
            self._fit.add(features, curvatures, residuals)
            return
        new = as_history(features, rewards, weights)
        count = self._observations + len(new)
        # By Cauchy-Schwarz, this bounds how far the step moves a new row's predictor.
        widths = self._fit.widths(features)
        move = widths.max() * (widths @ np.abs(residuals))
        if count < _REFIT_GROWTH * self._solved_at and move <= TRUSTED_MOVE:
            self._fit.add(features, curvatures, residuals)
            self._history.append(new)
            return
        history = _pooled(np.concatenate([*self._history, new]))
        # An old estimate can put a new count's mean astronomically high, far from any minimum.
        astray = self._family == "poisson" and (means > 1e6 * (1 + rewards)).any()
        start = np.zeros(self._dim) if astray else self._fit.theta
        self._fit = maximum_likelihood(history, self._family, self._ridge, start)
        self._history, self._solved_at = [history], count

    def _widen(self, dim: int) -> None:
        self._fit.widen(dim, self._ridge)
        self._history = [np.pad(np.concatenate(self._history), ((0, 0), (0, dim - self._dim)))]
        self._dim = dim

    def _merge(self, source: int, target: int) -> None:
        self._fit.merge(source, target, self._ridge)
        self._history = [merged(np.concatenate(self._history), source + 2, target + 2)]

    def _state(self) -> State:
        return super()._state() | {
            "fit": self._fit.state(),
            "history": np.concatenate(self._history),
        }

    def _restore(self, state: State, network: Any) -> None:
        super()._restore(state, network)
        self._fit = Quadratic.from_state(state["fit"])
        self._history = [state["history"]]


def _pooled(history: Floats) -> Floats:
    """Each distinct row once, with its mean reward and total weight, which give the same loss."""
    history = history[history[:, 1] > 0]
    rows = np.ascontiguousarray(history[:, 2:])
    keys = rows.view(f"V{rows.itemsize * rows.shape[1]}")[:, 0]
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    totals = np.bincount(group, history[:, 1]).astype(np.float64)
    return as_history(rows[first], np.bincount(group, history[:, :2].prod(axis=1)) / totals, totals)
