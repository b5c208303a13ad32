"""Where a table's cells wait between passes: in blocks of rows, a column at a time."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from lmcts._core.types import Indices
from lmcts.tables._cells import Cells
from lmcts.tables._spool import Spool
from lmcts.tables._typed import common_type

MAX_COLUMNS = 4000
_MOST_MEGABYTES = 400


def require_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise ValueError(f"it has {width:,} columns; expected at most {MAX_COLUMNS:,}")


def require_unpacked_size(size: int) -> None:
    """For the formats that cannot be streamed."""
    if size > _MOST_MEGABYTES * 1e6:
        raise ValueError(
            f"it unpacks to more than {_MOST_MEGABYTES} MB, which is the limit for a workbook and "
            "for Parquet that is gzipped or piped; expected CSV or a plain Parquet file"
        )


class Blocks(Protocol):
    """The rows of one file or frame. `types` has each column's Arrow type."""

    rows: int

    @property
    def types(self) -> list[Any]: ...

    def read(self, columns: Sequence[int]) -> Iterator[list[Cells]]:
        """These columns, for each block of rows in turn."""

    def place(self, row: int) -> str:
        """Where to look for a row, such as "line 7". Empty if its number says all."""


@dataclass
class Grid:
    """A table as its format gives it.

    Attributes:
        names: The header, as written. An unnamed column has "".
        form: What was found out about the format, as phrases for the report.
        declared: Which columns the format itself says are categorical.
        roles: The columns that the format itself says are the action, the cost and so on.
        keyed: Whether a column exists only where a row mentions it, as in JSON.
    """

    names: list[str]
    blocks: Blocks
    form: list[str]
    declared: Collection[int] = ()
    notes: list[str] = field(default_factory=list)
    separator: str | None = None
    roles: dict[str, str] = field(default_factory=dict)
    keyed: bool = False
    source: str = ""


class Spooled:
    """Blocks that were parsed once, and are kept in a spool."""

    def __init__(self, spool: Spool[Any], width: int = 0, unit: str = "line") -> None:
        self.rows = 0
        self._spool, self._unit = spool, unit
        self._types: list[set[Any]] = [set() for _ in range(width)]
        self._starts: list[int] = []
        self._blocks: list[tuple[int, int, dict[int, int]]] = []

    @property
    def types(self) -> list[Any]:
        return [common_type(types) for types in self._types]

    def append(self, lines: Sequence[int] | Indices, columns: Mapping[int, Cells]) -> None:
        """Add rows. The columns that are not given are missing in them."""
        self._types += [set() for _ in range(len(self._types), max(columns, default=-1) + 1)]
        for index, cells in columns.items():
            self._types[index].add(cells.type)
        tickets = {index: self._spool.append(cells) for index, cells in columns.items()}
        self._blocks.append((len(lines), self._spool.append(np.array(lines)), tickets))
        self._starts.append(self.rows)
        self.rows += len(lines)

    def read(self, columns: Sequence[int]) -> Iterator[list[Cells]]:
        for rows, _, tickets in self._blocks:
            yield [self._spool[tickets[c]] if c in tickets else pa.nulls(rows) for c in columns]

    def place(self, row: int) -> str:
        block = bisect_right(self._starts, row) - 1
        line = self._spool[self._blocks[block][1]][row - self._starts[block]]
        return f"{self._unit} {line}" if self._unit else ""
