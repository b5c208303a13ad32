"""The reward families, as the Python side needs them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lmcts._core.types import Floats


@dataclass(frozen=True)
class Family:
    """The rewards that a family allows, its mean at a linear predictor, and its variance."""

    lowest: float
    highest: float
    mean: Callable[[Floats], Floats]
    variance: Callable[[Floats], Floats]


def _sigmoid(predictor: Floats) -> Floats:
    return np.exp(-np.logaddexp(0.0, -predictor))


def _exponential(predictor: Floats) -> Floats:
    return np.exp(np.minimum(predictor, 700.0))


FAMILIES = {
    "gaussian": Family(-np.inf, np.inf, lambda predictor: predictor, np.ones_like),
    "bernoulli": Family(0.0, 1.0, _sigmoid, lambda mean: mean * (1.0 - mean)),
    "poisson": Family(0.0, np.inf, _exponential, lambda mean: mean),
}

GLM_FAMILIES = tuple(FAMILIES)
"""Those of a single generalised linear model."""

# The two-part model of `Bandit` and `Ranker` allows any reward, and reports its means as they are.
FAMILIES["auto"] = FAMILIES["gaussian"]
