"""NeuralUCB (Zhou, Li and Gu, 2020)."""

from typing import Any, ClassVar

import numpy as np
import torch

from lmcts._core import checks
from lmcts._core.types import Floats, Indices, Seed
from lmcts._saving import Fields
from lmcts.baselines._neural_tangent import TangentModel


class NeuralUCB(TangentModel):
    """Plays the largest f(x) + exploration·sqrt(gᵀZ⁻¹g), g being the parameter gradient of f(x).

    Z is the diagonal of λI + Σ ggᵀ over the rows played, as in the paper's experiments.

    Args:
        dim: How many features an arm has.
        family: "gaussian", "bernoulli" or "poisson".
        exploration: Scales the bonus.
        network: Your own module, as for `NeuralLMCTS`.
        seed: An integer or a NumPy Generator; None takes one from the system.
        **options: The network's and its training's, as for `NeuralLMCTS`, such as `steps`.
    """

    _fields: ClassVar[Fields] = {"exploration": "_exploration"}

    def __init__(
        self,
        dim: int,
        family: str = "gaussian",
        *,
        exploration: float = 0.1,
        network: torch.nn.Module | None = None,
        seed: Seed = None,
        **options: Any,
    ) -> None:
        self._exploration = checks.number("exploration", exploration)
        super().__init__(dim, family, network, 0.0, options, seed)

    def _values(self, rows: Floats, slots: Indices, draws: int) -> Floats:
        bonus = self._exploration * self._widths(rows, slots)
        return np.repeat((self._chain.predictors(rows)[:, slots] + bonus)[None], draws, axis=0)
