"""What a chain asks of a network, and the default one: a multilayer perceptron."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from lmcts._core.types import State

MAX_PARAMETERS = 50_000_000

ACTIVATIONS = {"mixed": (0.0, -1.0), "relu": (0.0,), "leaky_relu": (0.01,), "abs": (-1.0,)}
"""The slopes below zero that a layer's units take in turn. Above zero the slope is 1."""


class Network(Protocol):
    """A function from (rows, dim) inputs to (rows, outputs), with its parameters in one vector."""

    theta: Tensor
    """Writing into it changes the function."""

    def size(self) -> int:
        """How many parameters bear on one output."""

    def resize(self, dim: int, outputs: int) -> Tensor | None:
        """Take more inputs or give more outputs.

        If `theta` is replaced by a longer one, this returns where the old entries lie in it.
        """

    def outputs(self, inputs: Tensor) -> Tensor: ...

    def last_hidden(self, inputs: Tensor) -> Tensor:
        """What the output layer sees, (rows, width)."""

    def gradient(self, inputs: Tensor, slope: Callable[[Tensor], Tensor]) -> Tensor:
        """The gradient of a loss, whose derivative by the outputs is `slope(outputs)`."""

    def gradient_norms(self, inputs: Tensor, slots: Tensor, metric: Tensor) -> Tensor:
        """Σ metric·g² for each row and slot, where g is the gradient of that one output."""

    def squared_gradients(self, inputs: Tensor, slots: Tensor, weights: Tensor) -> Tensor:
        """Σ weight·g² over the rows, where g is the gradient of the row's own slot."""

    def state(self) -> State: ...


class Perceptron:
    """The default network. It backpropagates by hand: at this size autograd is most of a step.

    `theta` holds each layer's (inputs, outputs) weights and then its biases.
    """

    def __init__(self, sizes: Sequence[int], activation: str, seed: int) -> None:
        count = sum((before + 1) * after for before, after in pairwise(sizes))
        if count > MAX_PARAMETERS:
            raise ValueError(
                f"layers of {list(sizes)} units have {count:,} parameters; "
                f"expected at most {MAX_PARAMETERS:,}. Lower hidden or the number of features"
            )
        self._sizes, self._activation, self._seed = list(sizes), activation, seed
        start = np.random.default_rng(seed).random(count, dtype=np.float32)
        self.theta = torch.from_numpy(2 * start - 1)
        self._layers = self._split(self.theta)
        # A quiet start: the outputs are zero, so an action's first scores owe nothing to chance.
        gains = [0.4, *[math.sqrt(6)] * (len(sizes) - 3), 0.0]
        for (weights, biases), gain in zip(self._layers, gains, strict=True):
            bound = 1 / math.sqrt(max(len(weights), 1))
            weights.mul_(gain * bound)
            biases.mul_(min(gain, 0.4) * bound)
        leaks = np.array(ACTIVATIONS[activation], dtype=np.float32)
        self._leaks = [torch.from_numpy(np.resize(leaks, width)) for width in sizes[1:-1]]

    def size(self) -> int:
        return self.theta.numel() - (self._sizes[-1] - 1) * (self._sizes[-2] + 1)

    def _split(self, flat: Tensor) -> list[tuple[Tensor, Tensor]]:
        shapes = [(before + 1, after) for before, after in pairwise(self._sizes)]
        parts = flat.split_with_sizes([rows * columns for rows, columns in shapes])
        layers = [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]
        return [(layer[:-1], layer[-1]) for layer in layers]

    def resize(self, dim: int, outputs: int) -> Tensor | None:
        sizes = [dim, *self._sizes[1:-1], outputs]
        if sizes == self._sizes:
            return None
        grown = Perceptron(sizes, self._activation, self._seed + 1)
        places = grown._split(torch.arange(len(grown.theta), device="cpu"))
        pieces = []
        for (weights, biases), (before, after) in zip(places, pairwise(self._sizes), strict=True):
            pieces += [weights[:before, :after].flatten(), biases[:after]]
        kept = torch.cat(pieces)
        grown.theta[kept] = self.theta
        vars(self).update(vars(grown))
        return kept

    def _forward(self, inputs: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        """The outputs, what each layer saw, and the slopes of the hidden layers' activations."""
        seen, slopes = [inputs], []
        for (weights, biases), leaks in zip(self._layers, self._leaks, strict=False):
            sums = torch.addmm(biases, seen[-1], weights)
            slopes.append(sums.sign().clamp_min_(leaks))
            seen.append(sums.mul_(slopes[-1]))
        weights, biases = self._layers[-1]
        return torch.addmm(biases, seen[-1], weights), seen, slopes

    def _backward(self, delta: Tensor, slopes: list[Tensor]) -> Iterator[tuple[int, Tensor]]:
        """Each layer's index and the derivative by its sums, from the last layer down."""
        for layer in range(len(slopes), 0, -1):
            yield layer, delta
            delta = (delta @ self._layers[layer][0].T).mul_(slopes[layer - 1])
        yield 0, delta

    def outputs(self, inputs: Tensor) -> Tensor:
        return self._forward(inputs)[0]

    def last_hidden(self, inputs: Tensor) -> Tensor:
        return self._forward(inputs)[1][-1]

    def gradient(self, inputs: Tensor, slope: Callable[[Tensor], Tensor]) -> Tensor:
        outputs, seen, slopes = self._forward(inputs)
        pieces: list[Tensor] = []
        for layer, delta in self._backward(slope(outputs), slopes):
            pieces[:0] = (seen[layer].T @ delta).view(-1), delta.sum(0)
        return torch.cat(pieces)

    # A weight's gradient is its input times its sum's derivative, so the squares factor.

    def gradient_norms(self, inputs: Tensor, slots: Tensor, metric: Tensor) -> Tensor:
        _, seen, slopes = self._forward(inputs)
        metrics = self._split(metric)
        norms = inputs.new_zeros(len(slots), len(inputs))
        picks = self._picking(slots)[:, None].expand(-1, len(inputs), -1)
        for layer, delta in self._backward(picks, slopes):
            weights, biases = metrics[layer]
            norms += (delta.square() * torch.addmm(biases, seen[layer].square(), weights)).sum(2)
        return norms.T

    def squared_gradients(self, inputs: Tensor, slots: Tensor, weights: Tensor) -> Tensor:
        _, seen, slopes = self._forward(inputs)
        pieces: list[Tensor] = []
        for layer, delta in self._backward(self._picking(slots), slopes):
            squares = delta.square() * weights[:, None]
            pieces[:0] = (seen[layer].square().T @ squares).view(-1), squares.sum(0)
        return torch.cat(pieces)

    def _picking(self, slots: Tensor) -> Tensor:
        return torch.nn.functional.one_hot(slots, self._sizes[-1]).to(self.theta.dtype)

    def state(self) -> State:
        return {"sizes": self._sizes, "activation": self._activation, "seed": self._seed}
