"""ε-greedy on a network (Riquelme, Tucker and Snoek, 2018)."""

import math
from typing import Any, ClassVar

import numpy as np
import torch

from lmcts._core import checks
from lmcts._core.types import Floats, Indices, Seed
from lmcts._saving import Fields
from lmcts.neural._model import NeuralModel


class NeuralEpsilonGreedy(NeuralModel):
    """Plays at random with probability exploration/sqrt(t), else the network's best arm.

    Args:
        dim: How many features an arm has.
        family: "gaussian", "bernoulli" or "poisson".
        exploration: Scales the chance of a random arm in round t.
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
        exploration: float = 0.3,
        network: torch.nn.Module | None = None,
        seed: Seed = None,
        **options: Any,
    ) -> None:
        self._exploration = checks.number("exploration", exploration)
        super().__init__(dim, family, network, 0.0, options, seed)

    def _values(self, rows: Floats, slots: Indices, draws: int) -> Floats:
        return np.repeat(self._chain.predictors(rows)[None, :, slots], draws, axis=0)

    def _random_rate(self, t: int) -> float:
        return min(1.0, self._exploration / math.sqrt(t))
