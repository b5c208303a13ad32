"""The loss over a history, as its gradient."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lmcts._core.types import Floats, Indices
from lmcts.neural._history import History
from lmcts.neural._network import Network
from lmcts.neural._scaling import Scaling

_MEANS: dict[str, Callable[[Tensor], Tensor]] = {
    "gaussian": lambda predictors: predictors,
    "bernoulli": torch.sigmoid_,
    "poisson": lambda predictors: predictors.clamp_max_(35.0).exp_(),
}

_DTYPES = {torch.float32: np.float32, torch.float64: np.float64}


def tensor(array: Floats, like: Tensor) -> Tensor:
    """A copy with another tensor's type and device."""
    result = torch.from_numpy(array.astype(_DTYPES[like.dtype], order="C"))
    return result if like.is_cpu else result.to(like.device)


def indices(array: Indices, like: Tensor) -> Tensor:
    return torch.tensor(array, device=like.device)


def pieces(rows: int, dim: int) -> Iterator[slice]:
    """Cuts rows into pieces that bound both the memory and the time of one pass."""
    size = min(1024, max(128, 2**18 // max(dim, 1)))
    return (slice(start, start + size) for start in range(0, rows, size))


class Batch(NamedTuple):
    """Rows made ready for a network. The last three have a column for each output.

    A row's share of the loss stands in its own slot's column, and zeros in the others.
    """

    inputs: Tensor
    levels: Tensor
    targets: Tensor
    shares: Tensor

    @classmethod
    def of(
        cls, history: History, which: Indices | slice, scaling: Scaling, share: float, like: Tensor
    ) -> "Batch":
        features, slots, rewards, weights = history.take(which)
        shares = np.zeros((len(slots), len(scaling.levels)))
        shares[np.arange(len(slots)), slots] = weights * share
        arrays = scaling.inputs(features), scaling.levels, scaling.targets(rewards)[:, None], shares
        return cls._make(tensor(array, like) for array in arrays)


def gradient(network: Network, family: str, batches: list[Batch]) -> tuple[Tensor, float]:
    """The gradient of Σ share·loss, and Σ share·(mean − target)².

    Each family's loss has the derivative mean − target by its linear predictor.
    """
    squares: list[Tensor] = []

    def of(batch: Batch) -> Tensor:
        def slope(outputs: Tensor) -> Tensor:
            errors = _MEANS[family](outputs + batch.levels).sub_(batch.targets)
            slopes = errors * batch.shares
            squares.append(errors.mul_(slopes).sum())
            return slopes

        return network.gradient(batch.inputs, slope)

    total = of(batches[0])
    for batch in batches[1:]:
        total += of(batch)
    return total, sum(map(float, squares))


def largest_curvature(network: Network, at: Tensor, family: str, batches: list[Batch]) -> float:
    """The size of the Hessian's largest eigenvalue, by power iteration on gradient differences."""
    theta, present = network.theta, network.theta.clone()
    direction = tensor(np.random.default_rng(0).standard_normal(len(theta)), theta)
    reach, curvature = 0.01 * (1 + float(at.abs().max())), 0.0
    theta.copy_(at)
    here, _ = gradient(network, family, batches)
    for _ in range(20):
        torch.add(at, direction, alpha=reach / float(direction.norm()), out=theta)
        direction = gradient(network, family, batches)[0] - here
        if not 0 < (curvature := float(direction.norm()) / reach) < math.inf:
            break
    theta.copy_(present)
    return curvature
