"""From SciPy's sparse formats, dense arrays and lists of either to checked native rows.

SciPy's own conversions trust the indices, and can write out of bounds on a bad one. So compressed
rows go to the extension as they are, which checks them, and other formats are checked on the way.
"""

from typing import Any

import numpy as np
from scipy import sparse

from lmcts._core import checks
from lmcts_native._sparse import Rows

_COMPRESSED_ROWS = (sparse.csr_array, sparse.csr_matrix)


def offers(arms: Any, dim: int) -> tuple[list[Rows], bool]:
    """The sets of arms, and whether they came as a batch."""
    if isinstance(arms, _COMPRESSED_ROWS):
        shape = arms.shape
        if len(shape) == 2 and shape[1] == dim and shape[0]:
            return [Rows("arms", dim, arms.indptr, arms.indices, arms.data)], False
    if _is_list_of_matrices(arms):
        return [_matrices("arms", _one_set(item), dim)[0] for item in arms], True
    if _is_list_with_sparse(arms):
        return [_stacked("arms", arms, dim)], False
    arms = _shaped("arms", arms)
    if arms.ndim not in (2, 3) or arms.shape[-2] == 0:
        raise ValueError(
            f"arms has shape {arms.shape}; expected (n, {dim}) with at least one arm, "
            "or a list of such matrices"
        )
    return _matrices("arms", arms, dim), arms.ndim == 3


def rows(features: Any, dim: int) -> Rows:
    """One row, a matrix of rows, or a list of either."""
    if isinstance(features, _COMPRESSED_ROWS) and features.shape[-1] == dim:
        return Rows("features", dim, features.indptr, features.indices, features.data)
    if checks.is_empty_list(features):
        features = np.empty((0, dim))
    return _stacked("features", features if _is_list_with_sparse(features) else [features], dim)


def _is_list_with_sparse(value: Any) -> bool:
    return isinstance(value, list | tuple) and any(sparse.issparse(item) for item in value)


def _is_list_of_matrices(value: Any) -> bool:
    return isinstance(value, list | tuple) and any(getattr(item, "ndim", 0) > 1 for item in value)


def _shaped(name: str, value: Any) -> Any:
    return value if sparse.issparse(value) else checks.numbers(name, value)


def _one_set(arms: Any) -> Any:
    arms = _shaped("arms", arms)
    if arms.ndim != 2 or arms.shape[0] == 0:
        raise ValueError(
            f"arms holds an item of shape {arms.shape}; expected a matrix with at least one arm"
        )
    return arms


def _stacked(name: str, items: Any, dim: int) -> Rows:
    parts = []
    for item in items:
        part = _shaped(name, item)
        if part.ndim not in (1, 2):
            raise ValueError(f"{name} has shape {part.shape}; expected ({dim},) or (rows, {dim})")
        parts += _matrices(name, part, dim)
    for more in parts[1:]:
        parts[0].extend(more)
    return parts[0]


def _matrices(name: str, array: Any, dim: int) -> list[Rows]:
    """A row or a matrix as one `Rows`, or a 3-D array as one for each of its matrices."""
    if array.shape[-1] != dim:
        raise ValueError(f"{name} has shape {array.shape}; expected {dim} columns")
    if isinstance(array, _COMPRESSED_ROWS):
        return [Rows(name, dim, array.indptr, array.indices, array.data)]
    (*leading, columns), values = _coordinates(name, array)
    if not leading:
        return [Rows(name, dim, np.array([0, len(columns)]), columns, values)]
    try:
        row_of = np.ravel_multi_index(leading, array.shape[:-1]) if len(values) else leading[0]
    except ValueError:
        raise ValueError(
            f"{name} has a row index out of range; expected indices within {array.shape}"
        ) from None
    order = np.argsort(row_of, kind="stable")
    count, height = (1, *array.shape[:-1])[-2:]
    indptr = np.searchsorted(row_of[order], np.arange(count * height + 1))
    columns, values = columns[order].astype(np.int64), values[order]
    return [
        Rows(name, dim, indptr[i * height : (i + 1) * height + 1], columns, values)
        for i in range(count)
    ]


def _coordinates(name: str, array: Any) -> tuple[Any, Any]:
    """The non-zeros' indices along each axis, and their values."""
    if isinstance(array, np.ndarray):
        where = np.nonzero(array)
        return where, array[where]
    try:
        if array.format in ("csc", "bsr"):
            array = array.copy()
            array.check_format(full_check=True)
        array = array.tocoo(copy=False)
        if any(axis.shape != array.data.shape for axis in array.coords):
            raise ValueError("its indices and values differ in length")
    except ValueError as error:
        raise ValueError(
            f"{name} is damaged ({error}); expected indices within {array.shape}"
        ) from None
    return array.coords, array.data
