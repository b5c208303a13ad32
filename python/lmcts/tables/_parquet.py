"""Parquet files, and folders of them whose paths name further columns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from lmcts.tables._cells import Cells
from lmcts.tables._frames import flat
from lmcts.tables._grid import Grid
from lmcts.tables._output import reading
from lmcts.tables._spool import rows_that_fit

_FEWEST_MEASURED, _MOST_MEASURED, _MOST_ROWS_AT_ONCE = 32, 1024, 32_768
_TABLE_FORMATS = {
    "_delta_log": "Delta Lake",
    ".hoodie": "Apache Hudi",
    "metadata/*.metadata.json": "Apache Iceberg",
}


class File(Grid):
    """It needs no spool. It is opened for every pass, so that a folder of many holds none open.

    `constants` are further columns, of one Arrow scalar each.
    """

    def __init__(self, file: Any, constants: Mapping[str, Any]) -> None:
        self._file = file
        with self._opened() as opened:
            own = flat(opened.schema_arrow.empty_table()).schema
            self._constants = {name: v for name, v in constants.items() if name not in own.names}
            super().__init__([], [*own.names, *self._constants], ["Parquet"], unit="")
            self.rows, self.source = opened.metadata.num_rows, str(file)
            paths = [leaf.path for leaf in opened.schema]
            for index, field in enumerate([*own, *self._constants.values()]):
                self.types[index] = {field.type}
                if index < len(own) and not pa.types.is_primitive(field.type):
                    for size, rows in _measured(opened, paths, field):
                        self.sizes[index].add(size, rows)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with ParquetFile(self._file, buffer_size=1 << 16, pre_buffer=False) as file:
                yield file
        except (FileNotFoundError, PermissionError):
            raise
        except OSError as error:
            raise ValueError(f"it is a damaged Parquet file ({error})") from None

    def read(self, columns: Sequence[int]) -> Iterator[list[Cells]]:
        names = [self.names[index] if index >= 0 else None for index in columns]
        stored = [name for name in names if name is not None and name not in self._constants]
        fitting = rows_that_fit(sum(self.sizes[index].most + 8 for index in columns))
        size = min(fitting, _MOST_ROWS_AT_ONCE)
        with self._opened() as file:
            if file.metadata.num_rows != self.rows:
                raise ValueError("it has changed since it was opened")
            # A reader keeps buffers until it ends, so each row group gets its own.
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(size, [group], stored, use_threads=False):
                    table = flat(pa.table(batch))
                    cells = dict(zip(table.column_names, table.columns, strict=True))
                    yield [
                        cells[name].chunk(0)
                        if name in cells
                        else pa.repeat(self._constants.get(str(name)), len(batch))
                        for name in names
                    ]


def _measured(file: Any, paths: list[str], field: Any) -> Iterator[tuple[int, int]]:
    """The decoded bytes and the rows of each piece of a column whose cells vary in size.

    A row group's uncompressed size counts a repeated value once. So it only bounds the size of one
    value, and with that how many rows are safe to decode. A categorical column stays coded.
    """
    coded = pa.types.is_dictionary(field.type)
    leaves = [at for at, path in enumerate(paths) if path.startswith(field.name) and not coded]
    for group in range(file.num_row_groups):
        stored = file.metadata.row_group(group)
        bound = sum(
            chunk.total_uncompressed_size + 8 * chunk.num_values / max(stored.num_rows, 1)
            for chunk in map(stored.column, leaves)
        )
        rows = min(max(rows_that_fit(bound), _FEWEST_MEASURED), _MOST_MEASURED)
        for batch in file.iter_batches(rows, [group], [field.name], use_threads=False):
            size = batch.get_total_buffer_size()
            if coded:
                cells = flat(pa.table(batch))[field.name].chunk(0)
                size = pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0
            yield size, len(batch)


def read_folder(folder: Path) -> list[Grid]:
    """The files in the order of their paths, with day=2 before day=10."""
    from pyarrow import dataset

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
    grids: list[Grid] = []
    for fragment in sorted(found.get_fragments(), key=lambda fragment: _natural(fragment.path)):
        keys = dataset.get_partition_keys(fragment.partition_expression)
        constants = {
            f.name: pa.scalar(keys[f.name], f.type) for f in found.schema if f.name in keys
        }
        with reading(fragment.path):
            grids.append(File(fragment.path, constants))
    return grids


def _natural(path: str) -> list[Any]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", path))]
