"""The samplers on a GPU. Nothing of CUDA's is loaded until one of these is called."""

from functools import cache
from importlib import import_module
from typing import Any

from lmcts_native._arrays import numbers
from lmcts_native._draw import Draw
from lmcts_native._gpu_arrays import Library, device_of

_REQUIRED = ("V", "b", "X", "rewards")
_MOST_DEVICES = 2**31 - 1


@cache
def _extension() -> Any:
    try:
        return import_module("lmcts_native._cuda")
    except ModuleNotFoundError:
        return None


def built() -> bool:
    """Whether this build has the CUDA kernels."""
    return _extension() is not None


def device_count() -> int:
    """How many GPUs can be used: 0 without the kernels, a driver or a card."""
    return int(_extension().device_count()) if built() else 0


def draw(sampler: str, device: str | None, arrays: dict[str, Any], *options: object) -> Draw:
    """Call the extension's function of that name, whose arrays come before its options."""
    extension = _extension()
    if extension is None:
        raise RuntimeError(
            "cannot use the GPU: this build of lmcts has no CUDA kernels, as nvcc was not found or "
            "LMCTS_CUDA was OFF; put nvcc on the PATH and install it again with LMCTS_CUDA=ON"
        )
    places = {name: at for name, array in arrays.items() if (at := device_of(array)) is not None}
    index = _choose_device(device, places)
    libraries = {name: Library(name, arrays[name]) for name in places}
    for name, array in arrays.items():
        if name in places:
            arrays[name] = libraries[name].capsule(name, array, index)
        elif array is not None or name in _REQUIRED:
            arrays[name] = numbers(name, array)

    fields = getattr(extension, sampler)(index, not places, *arrays.values(), *options)
    # The first GPU array decides the library of the results.
    library = next(iter(libraries.values()), None)
    return Draw(
        *(
            library.adopt(field) if library and isinstance(field, extension.Array) else field
            for field in fields
        )
    )


def _choose_device(device: str | None, places: dict[str, int]) -> int:
    """The one GPU that `device` and the arrays name, or else the thread's current one."""
    claims = {f"{name} is on cuda:{index}": index for name, index in places.items()}
    if device is not None and ":" in device:
        claims[f"device is {device!r}"] = min(int(device.partition(":")[2]), _MOST_DEVICES)
    if len(set(claims.values())) > 1:
        raise ValueError(f"{' and '.join(claims)}; expected the same GPU for all")
    return next(iter(claims.values())) if claims else int(_extension().current_device())
