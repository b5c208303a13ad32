"""NeuralTS (Zhang, Zhou, Li and Gu, 2021)."""

import math
from typing import Any, ClassVar

import numpy as np
import torch

from lmcts._core import checks
from lmcts._core.types import Floats, Indices, Seed
from lmcts._saving import Fields
from lmcts.baselines._neural_tangent import TangentModel


class NeuralTS(TangentModel):
    """Draws each arm's reward on its own from N(f(x), exploration²·λ·gᵀZ⁻¹g), and plays the best.

    g is the parameter gradient of f(x), and Z the diagonal of λI + Σ ggᵀ over the rows played.

    Args:
        dim: How many features an arm has.
        family: "gaussian", "bernoulli" or "poisson".
        exploration: Scales the draws' standard deviation.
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
        exploration: float = 0.03,
        network: torch.nn.Module | None = None,
        seed: Seed = None,
        **options: Any,
    ) -> None:
        self._exploration = checks.number("exploration", exploration)
        super().__init__(dim, family, network, 0.0, options, seed)

    def _values(self, rows: Floats, slots: Indices, draws: int) -> Floats:
        spread = self._exploration * math.sqrt(self._chain.penalty) * self._widths(rows, slots)
        noise = self._rng.standard_normal((draws, *spread.shape))
        return np.asarray(self._chain.predictors(rows)[:, slots] + spread * noise)
