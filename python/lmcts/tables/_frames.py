"""Data frames of pandas and Polars, and Arrow's tables."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from lmcts.tables import _typed
from lmcts.tables._cells import Cells
from lmcts.tables._storage import Grid, require_width


class _InMemory:
    def __init__(self, columns: list[Cells], index: Any = None) -> None:
        self._columns, self._index = columns, index
        self.rows = len(columns[0]) if columns else 0
        self.types = [cells.type for cells in columns]

    def read(self, columns: Sequence[int]) -> Iterator[list[Cells]]:
        table = pa.table([self._columns[index] for index in columns], names=[""] * len(columns))
        return (batch.columns for batch in table.to_batches(65_536))

    def place(self, row: int) -> str:
        return "" if self._index is None else f"index {self._index[row]}"


def read(frame: Any) -> Grid:
    if isinstance(frame, pd.DataFrame):
        require_width(frame.shape[1])
        columns = [_series(series) for _, series in frame.items()]
        return Grid(list(map(str, frame.columns)), _InMemory(columns, frame.index), ["pandas"])
    form = "Arrow"
    if type(frame).__module__.startswith("polars") and hasattr(frame, "collect_schema"):
        frame, form = frame.lazy().collect(), "Polars"
        wide = [name for name, kind in frame.schema.items() if str(kind).endswith("Int128")]
        frame = frame.cast(dict.fromkeys(wide, str)).to_arrow()  # Arrow has no such integers.
    if isinstance(frame, pa.Table):
        table = flat(frame)
        require_width(table.num_columns)
        return Grid(table.column_names, _InMemory(table.columns), [form])
    raise TypeError(
        f"the table is a {type(frame).__name__}; expected a path, a list of paths, "
        "or a pandas or Polars data frame"
    )


def flat(table: Any) -> Any:
    """An Arrow table with the leaves of its structs as columns, under dotted names."""
    while any(pa.types.is_struct(column.type) for column in table.schema):
        table = table.flatten()
    return table


def _series(series: "pd.Series[Any]") -> Cells:
    if (
        isinstance(series.dtype, pd.CategoricalDtype)
        and series.dtype.categories.dtype == "interval"
    ):
        series = series.cat.rename_categories(str)
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.astype(str)
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):  # Mixed types, such as a stray word.
        pairs = zip(series, series.isna(), strict=True)
        return _typed.from_values([None if absent else value for value, absent in pairs])
