"""Data frames of pandas and Polars, and Arrow's tables."""

from typing import Any

import pandas as pd
import pyarrow as pa

from lmcts.tables import _typed
from lmcts.tables._cells import Cells
from lmcts.tables._grid import Grid

SOURCE = "the data frame"

_VIEWS = (pa.string_view(), pa.binary_view())  # Before version 24, PyArrow cannot measure these.


def read(frame: Any) -> Grid:
    """Its blocks are views of the frame's own memory, where Arrow can share that."""
    form = "Arrow"
    if type(frame).__module__.startswith("polars") and hasattr(frame, "collect_schema"):
        frame, form = frame.lazy().collect(), "Polars"
        wide = [name for name, kind in frame.schema.items() if str(kind).endswith("Int128")]
        frame = frame.cast(dict.fromkeys(wide, str)).to_arrow()  # Arrow has no such integers.
    if isinstance(frame, pd.DataFrame):
        grid, index = Grid([], list(map(str, frame.columns)), ["pandas"], "index"), frame.index
        table = pa.table([_series(series) for _, series in frame.items()], names=grid.names)
    elif isinstance(frame, pa.Table):
        table, index = flat(frame), pd.RangeIndex(len(frame))
        grid = Grid([], table.column_names, [form], unit="")
    else:
        raise TypeError(
            f"the table is a {type(frame).__name__}; expected a path, a list of paths, "
            "or a pandas or Polars data frame"
        )
    grid.source = SOURCE
    for batch in table.to_batches(65_536):
        columns = [c.cast(pa.large_binary()) if c.type in _VIEWS else c for c in batch.columns]
        grid.append(index[grid.rows : grid.rows + len(batch)], dict(enumerate(columns)))
    return grid


def flat(table: Any) -> Any:
    """An Arrow table with the leaves of its structs as columns, under dotted names."""
    while any(pa.types.is_struct(column.type) for column in table.schema):
        table = table.flatten()
    return table


def _series(series: "pd.Series[Any]") -> Cells:
    if series.dtype == "category" and series.cat.categories.dtype == "interval":
        series = series.cat.rename_categories(str)
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.astype(str).mask(series.isna())
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):  # Mixed types, such as a stray word.
        pairs = zip(series, series.isna(), strict=True)
        return _typed.from_values([None if absent else value for value, absent in pairs])
