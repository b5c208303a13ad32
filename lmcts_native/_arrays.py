"""Brings array arguments into the form that the kernels read. Arrays already in it skip this."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def numbers(name: str, value: object) -> NDArray[Any]:
    """`value` as an array of real numbers, with no copy if it is one."""
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O" and not any(
            item is None or isinstance(item, str | bytes) for item in array.flat
        ):
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise TypeError(
            f"{name} is a {type(value).__name__} that is no array of numbers ({error}); "
            "expected real numbers in rows of equal length"
        ) from None
    if array.dtype.kind not in "biuf":
        found = "is None" if value is None else f"has dtype {array.dtype}"
        raise TypeError(f"{name} {found}; expected an array of real numbers")
    return array


def dense(array: NDArray[Any], dtype: DTypeLike, item_axes: int) -> NDArray[Any]:
    """`array` in `dtype`, aligned and in C order. Leading axes that were broadcast stay so."""
    leading = array.strides[: array.ndim - item_axes]
    distinct = array[tuple(slice(None) if stride else slice(1) for stride in leading)]
    # A number too large for `dtype` becomes infinite, which the kernels refuse.
    with np.errstate(over="ignore"):
        return np.broadcast_to(np.require(distinct, dtype, ["C", "A"]), array.shape)


def is_scalar(value: object) -> bool:
    """Whether an argument that may be a number or an array is not an array."""
    if isinstance(value, float | int | str) or getattr(value, "ndim", None) == 0:
        return True
    return not (hasattr(value, "__len__") or hasattr(value, "__dlpack__"))


def step_sizes(value: object, shape: list[int]) -> list[float]:
    """One for each V, in C order. `shape` is that of V's leading axes."""
    sizes = numbers("step_size", value)
    try:
        listed: list[float] = np.broadcast_to(sizes, shape).ravel().tolist()
    except ValueError:
        raise ValueError(
            f"step_size has shape {sizes.shape}; expected a number, or {tuple(shape)} for one "
            "with each V"
        ) from None
    return listed
