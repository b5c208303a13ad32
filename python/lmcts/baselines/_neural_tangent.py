"""What NeuralUCB and NeuralTS share: uncertainty from the network's parameter gradients."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lmcts._core.types import Floats, Indices, State
from lmcts.neural import _loss
from lmcts.neural._model import NeuralModel


class TangentModel(NeuralModel):
    """Keeps the diagonal of Z = λI + Σ ggᵀ, g being the gradient of a played row's output.

    λ is the ridge of the training loss, and g is taken once the network has trained on the row.
    """

    def _start(self) -> None:
        self._squares = torch.zeros_like(self._chain.network.theta)

    def _resize(self, dim: int, outputs: int) -> Tensor | None:
        if (kept := super()._resize(dim, outputs)) is not None:
            squares = self._squares
            self._start()
            self._squares[kept] = squares
        return kept

    def _fit(self, features: Floats, slots: Indices, rewards: Floats, weights: Floats) -> None:
        super()._fit(features, slots, rewards, weights)
        chain, squares = self._chain, self._squares
        for piece in _loss.pieces(*features.shape):
            squares = squares + chain.network.squared_gradients(
                chain.inputs(features[piece]),
                _loss.indices(slots[piece], squares),
                _loss.tensor(np.minimum(weights[piece], 1e20), squares),
            )
        self._squares = squares

    def _widths(self, rows: Floats, slots: Indices) -> Floats:
        """(rows, slots) values of sqrt(gᵀZ⁻¹g)."""
        chain, picked = self._chain, _loss.indices(slots, self._squares)
        metric = (self._squares + chain.penalty).reciprocal_()
        norms = chain.through(lambda x: chain.network.gradient_norms(x, picked, metric), rows)
        return np.sqrt(norms)

    def _state(self) -> State:
        return super()._state() | {"squares": self._squares.numpy(force=True)}

    def _restore(self, state: State, network: Any) -> None:
        super()._restore(state, network)
        self._squares = _loss.tensor(state["squares"], self._chain.network.theta)
