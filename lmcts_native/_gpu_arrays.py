"""Arrays of torch, CuPy, JAX and their like, to and from the GPU kernels through DLPack."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

_CUDA, _CUDA_MANAGED = 2, 13
_LEGACY_DEFAULT_STREAM = 1  # The kernels' stream, as DLPack numbers it.


def device_of(array: object) -> int | None:
    """The GPU that holds `array`, or None if it is not on one."""
    locate = getattr(array, "__dlpack_device__", None)
    kind, index = locate() if locate else (None, 0)
    return int(index) if kind in (_CUDA, _CUDA_MANAGED) else None


class Library:
    """The library that made a GPU array."""

    def __init__(self, name: str, array: Any) -> None:
        # A subclass may come from anywhere, so its bases are asked too.
        homes = (sys.modules.get(kind.__module__.partition(".")[0]) for kind in type(array).__mro__)
        home = next((module for module in homes if hasattr(module, "from_dlpack")), None)
        if home is None and hasattr(array, "__array_namespace__"):
            home = array.__array_namespace__()
        if not hasattr(home, "from_dlpack"):
            raise TypeError(
                f"{name} is a {type(array).__name__} on a GPU, whose library has no from_dlpack "
                "for the results; expected an array of torch, CuPy, JAX or the like"
            )
        self._module: Any = home

    def capsule(self, name: str, array: Any, device: int) -> object:
        """Borrow `array`. The library makes the kernels' stream wait for its current one."""
        # torch's own refusal is a BufferError or a RuntimeError, depending on its version.
        if getattr(array, "requires_grad", False):
            raise TypeError(
                f"{name} requires a gradient; expected one that does not, such as {name}.detach()"
            )
        try:
            with self._current(device):
                # torch negates some views lazily, by a flag that DLPack cannot carry.
                if hasattr(array, "resolve_neg"):
                    array = array.resolve_neg()
                return _export(array.__dlpack__)
        except BufferError as error:
            raise TypeError(
                f"{name} cannot be shared ({error}); expected a plain dense array"
            ) from error

    def adopt(self, result: Any) -> Any:
        """One of the extension's arrays as this library's own, without a copy."""
        return self._module.from_dlpack(_Result(result))

    def _current(self, device: int) -> AbstractContextManager[object]:
        """torch and CuPy have a current stream for each GPU, and use the current GPU's."""
        match getattr(self._module, "__name__", None):
            case "torch" if self._module.cuda.current_device() != device:
                selection: AbstractContextManager[object] = self._module.cuda.device(device)
            case "cupy":
                selection = self._module.cuda.Device(device)
            case _:
                selection = nullcontext()
        return selection


def _export(dlpack: Callable[..., object]) -> object:
    try:
        return dlpack(stream=_LEGACY_DEFAULT_STREAM, max_version=(1, 0))
    except TypeError:  # It is older than DLPack 1.0.
        return dlpack(stream=_LEGACY_DEFAULT_STREAM)


class _Result:
    """What `from_dlpack` is given. The kernels have finished, so no stream has to wait."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._array.device

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a result of lmcts can only be shared in place")
        return self._array.capsule(max_version is not None and max_version[0] >= 1)
