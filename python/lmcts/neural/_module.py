"""A user's own `torch.nn.Module`, as a `Network`."""

from collections.abc import Callable, Iterator
from copy import deepcopy

import torch
from torch import Tensor, nn

from lmcts._core.types import State


class UserNetwork:
    """A copy of the module, whose trainable parameters are views of one vector.

    It stays in evaluation mode: the chain needs a loss that depends on the parameters alone, and
    dropout would draw from torch's global random state.
    """

    def __init__(self, module: object) -> None:
        if not isinstance(module, nn.Module):
            raise TypeError(f"network is {module!r}; expected a torch.nn.Module")
        if any(isinstance(p, nn.parameter.UninitializedParameter) for p in module.parameters()):
            raise ValueError("network has lazy parameters; expected it to have been called once")
        self.module = deepcopy(module).eval()
        trainable = {name: p for name, p in self.module.named_parameters() if p.requires_grad}
        kinds = {(p.dtype, p.device) for p in trainable.values()}
        if len(kinds) != 1 or next(iter(kinds))[0] not in (torch.float32, torch.float64):
            raise ValueError(
                f"network has trainable parameters of {sorted(map(str, kinds)) or 'no kind'}; "
                "expected some, all float32 or all float64, on one device"
            )
        self._shapes = [[name, list(p.shape)] for name, p in trainable.items()]
        self._parameters = list(trainable.values())
        self.theta = torch.cat([p.detach().reshape(-1) for p in self._parameters])
        if not self.theta.isfinite().all():
            raise ValueError(
                "network has a parameter that is NaN or infinite; expected finite ones"
            )
        parts = self.theta.split_with_sizes([p.numel() for p in self._parameters])
        for parameter, part in zip(self._parameters, parts, strict=True):
            parameter.data, parameter.grad = part.view(parameter.shape), None
        self._padding = self._outputs = 0

    def size(self) -> int:
        return self.theta.numel()

    def resize(self, dim: int, outputs: int) -> None:
        """The module cannot grow, but it may have inputs and outputs to spare."""
        first = next(self._linear_layers(), None)
        spare = 0 if first is None else first.in_features - dim
        try:
            found, padding = self._try(dim), 0
        except ValueError:
            if spare <= 0:
                raise
            found, padding = self._try(dim + spare), spare
        if found < outputs:
            raise ValueError(
                f"network gives {found} outputs; expected at least {outputs}, one for each action"
            )
        self._padding, self._outputs = padding, outputs

    def require_one_output(self, dim: int) -> None:
        if (found := self._try(dim)) != 1:
            raise ValueError(f"network gives {found} outputs for each arm; expected 1")

    def _try(self, dim: int) -> int:
        """How many outputs the module gives for a row of `dim` features."""
        try:
            with torch.no_grad():
                result = self.module(self.theta.new_zeros(3, dim))
        except (RuntimeError, IndexError, ValueError, AssertionError) as error:
            raise ValueError(
                f"network fails on rows of {dim} features ({error}); "
                f"expected a module that takes (rows, {dim})"
            ) from error
        if not isinstance(result, Tensor) or result.ndim not in (1, 2) or len(result) != 3:
            found = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
            raise ValueError(f"network returns {found} for 3 rows; expected (3,) or (3, outputs)")
        return result.numel() // 3

    def _linear_layers(self) -> Iterator[nn.Linear]:
        return (layer for layer in self.module.modules() if isinstance(layer, nn.Linear))

    def _run(self, inputs: Tensor) -> Tensor:
        if self._padding:
            inputs = nn.functional.pad(inputs, (0, self._padding))
        result: Tensor = self.module(inputs).reshape(len(inputs), -1)
        return result if result.shape[1] == self._outputs else result[:, : self._outputs]

    def outputs(self, inputs: Tensor) -> Tensor:
        with torch.no_grad():
            return self._run(inputs)

    def last_hidden(self, inputs: Tensor) -> Tensor:
        seen: list[Tensor] = []
        hooks = [
            layer.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0]))
            for layer in self._linear_layers()
        ]
        try:
            self.outputs(inputs)
        finally:
            for hook in hooks:
                hook.remove()
        if not seen:
            raise ValueError("network calls no torch.nn.Linear; expected one as its last layer")
        return seen[-1].reshape(len(inputs), -1)

    def _pull_back(
        self, outputs: Tensor, delta: Tensor | None = None, again: bool = False
    ) -> Tensor:
        pieces = torch.autograd.grad(
            outputs, self._parameters, delta, retain_graph=again, materialize_grads=True
        )
        # Older torch gives an unused parameter zeros that require a gradient.
        return torch.cat([piece.detach().to_dense().reshape(-1) for piece in pieces])

    @torch.enable_grad()
    def gradient(self, inputs: Tensor, slope: Callable[[Tensor], Tensor]) -> Tensor:
        outputs = self._run(inputs)
        return self._pull_back(outputs, slope(outputs.detach()))

    @torch.enable_grad()
    def gradient_norms(self, inputs: Tensor, slots: Tensor, metric: Tensor) -> Tensor:
        norms = [
            self._pull_back(output, again=True).square_() @ metric
            for row in inputs
            for output in self._run(row[None])[0, slots]
        ]
        return torch.stack(norms).view(len(inputs), len(slots))

    @torch.enable_grad()
    def squared_gradients(self, inputs: Tensor, slots: Tensor, weights: Tensor) -> Tensor:
        total = torch.zeros_like(self.theta)
        for row, slot, weight in zip(inputs, slots, weights, strict=True):
            total.addcmul_(self._pull_back(self._run(row[None])[0, slot]).square_(), weight)
        return total

    def _fixed(self) -> dict[str, Tensor]:
        """The buffers and frozen parameters."""
        frozen = {n: p for n, p in self.module.named_parameters() if not p.requires_grad}
        return dict(self.module.named_buffers()) | frozen

    def state(self) -> State:
        fixed = [
            [name, (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)]
            for name, tensor in self._fixed().items()
        ]
        return {
            "shapes": self._shapes,
            "fixed": fixed,
            "padding": self._padding,
            "outputs": self._outputs,
        }

    @classmethod
    def from_state(cls, state: State, module: object) -> "UserNetwork":
        if module is None:
            raise ValueError(
                "it was built on your own module, whose code is not in the file; "
                "pass one of the same shape, as in lmcts.load(path, network=module)"
            )
        network = cls(module)
        fixed = network._fixed()
        found = network._shapes + [[name, list(tensor.shape)] for name, tensor in fixed.items()]
        saved = state["shapes"] + [[name, list(array.shape)] for name, array in state["fixed"]]
        if found != saved or network._shapes != state["shapes"]:
            raise ValueError(f"network has the tensors {found}; expected {saved}, as were saved")
        for name, array in state["fixed"]:
            fixed[name].copy_(torch.from_numpy(array))
        network._padding, network._outputs = state["padding"], state["outputs"]
        return network
