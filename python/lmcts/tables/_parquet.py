"""Parquet files, and folders of them whose paths name further columns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from lmcts.tables._cells import Cells
from lmcts.tables._frames import flat
from lmcts.tables._output import reading
from lmcts.tables._storage import Grid, require_width

_CELLS_AT_ONCE = 1_000_000
_MOST_ROWS_AT_ONCE = 65_536
_TABLE_FORMATS = {
    "_delta_log": "Delta Lake",
    ".hoodie": "Apache Hudi",
    "metadata/*.metadata.json": "Apache Iceberg",
}


class _File:
    """Opened again for every pass, so that a folder of many files holds none open."""

    def __init__(self, source: Any, constants: Mapping[str, Any]) -> None:
        self._source = source
        with self._opened() as file:
            self.rows: int = file.metadata.num_rows
            schema = file.schema_arrow
        require_width(len(schema))
        self._leaves = [
            (field.name, leaf)
            for field in schema
            for leaf in flat(pa.table([pa.nulls(0, field.type)], pa.schema([field]))).schema
        ]
        own = [leaf.name for _, leaf in self._leaves]
        self._constants = {name: value for name, value in constants.items() if name not in own}
        self.names = [*own, *self._constants]
        self.types = [leaf.type for _, leaf in self._leaves]
        self.types += [value.type for value in self._constants.values()]
        require_width(len(self.names))

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with ParquetFile(self._source, buffer_size=1 << 16, pre_buffer=False) as file:
                yield file
        except (FileNotFoundError, PermissionError):
            raise
        except OSError as error:
            raise ValueError(f"it is a damaged Parquet file ({error})") from None

    def read(self, columns: Sequence[int]) -> Iterator[list[Cells]]:
        stored = [index for index in columns if index < len(self._leaves)]
        fields = list(dict.fromkeys(self._leaves[index][0] for index in stored))
        names = [self.names[index] for index in columns]
        size = min(_MOST_ROWS_AT_ONCE, _CELLS_AT_ONCE // len(columns))
        with self._opened() as file:
            if file.metadata.num_rows != self.rows:
                raise ValueError("it has changed since it was opened")
            # A reader keeps buffers until it ends, so each row group gets its own.
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(size, [group], fields, use_threads=False):
                    table = flat(pa.table(batch))
                    yield [
                        pa.repeat(self._constants[name], len(batch))
                        if name in self._constants
                        else table[name].chunk(0)
                        for name in names
                    ]

    def place(self, row: int) -> str:
        return ""


def read(source: Any, constants: Mapping[str, Any] | None = None) -> Grid:
    """`source` is a path or an Arrow buffer. `constants` are columns of one Arrow scalar each."""
    file = _File(source, constants or {})
    return Grid(file.names, file, ["Parquet"])


def read_folder(folder: Path, name: str) -> list[Grid]:
    """The files in the order of their paths, with day=2 before day=10."""
    from pyarrow import dataset

    with reading(name):
        for marker, form in _TABLE_FORMATS.items():
            if any(folder.glob(marker)):
                raise ValueError(
                    f"it is a table of {form}, whose folder also keeps rows that were replaced; "
                    "expected plain Parquet files. Export the table, or pass it as a data frame"
                )
        try:
            found = dataset.dataset(folder, format="parquet", partitioning="hive")
        except (pa.ArrowInvalid, OSError) as error:
            raise ValueError(
                f"it is a folder with more than Parquet files ({error}); name the files to read"
            ) from None
        if not found.files:
            raise ValueError("it is a folder without files; expected a file, or Parquet files")
    grids = []
    for fragment in sorted(found.get_fragments(), key=lambda fragment: _natural(fragment.path)):
        keys = dataset.get_partition_keys(fragment.partition_expression)
        fields = [field for field in found.schema if field.name in keys]
        with reading(fragment.path):
            grid = read(fragment.path, {f.name: pa.scalar(keys[f.name], f.type) for f in fields})
        grid.source = fragment.path
        grids.append(grid)
    return grids


def _natural(path: str) -> list[Any]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", path))]
