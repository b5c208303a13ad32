"""One or more files as one run of rows, under one set of names and types."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np
import pyarrow as pa

from lmcts._core.types import Indices
from lmcts._features import loose_hash
from lmcts.tables import _cells, _typed
from lmcts.tables._cells import Cells
from lmcts.tables._output import listed, quoted, reading
from lmcts.tables._storage import Grid, require_width


class Columns:
    """The cells of the files, as they were written."""

    def __init__(self, grids: list[Grid]) -> None:
        self.grids = [grid for grid in grids if grid.blocks.rows]
        self._starts = [0, *accumulate(grid.blocks.rows for grid in self.grids)]
        self.rows = self._starts[-1]
        self.declared: set[str] = set()
        self.unnamed: set[str] = set()
        self._indices: list[dict[str, int]] = []
        found: dict[str, set[object]] = {}
        for grid in self.grids:
            with reading(grid.source):
                self._indices.append(self._matched(grid, self._named(grid), list(found)))
                types = grid.blocks.types
                for name, index in self._indices[-1].items():
                    found.setdefault(name, set()).add(types[index])
                    if index in grid.declared or pa.types.is_dictionary(types[index]):
                        self.declared.add(name)
                require_width(len(found))
        common = {name: _typed.common_type(types) for name, types in found.items()}
        self.types = {name: pa.string() if t == pa.null() else t for name, t in common.items()}

    def _named(self, grid: Grid) -> dict[str, int]:
        written = [name.strip() for name in grid.names]
        if repeated := [name for name, count in Counter(written).items() if name and count > 1]:
            raise ValueError(
                f"two columns are named {quoted(repeated[0])}; expected distinct names. "
                "Rename one, or give --no-header if the first row is data"
            )
        indices: dict[str, int] = {}
        for index, name in enumerate(written):
            if not name:
                if all(_blank(cells) for (cells,) in grid.blocks.read([index])):
                    continue  # A margin, or a separator at the end of every line.
                name = str(len(indices) + 1)
                while name in written:
                    name += "_"
                if any(written):
                    self.unnamed.add(name)
            indices[name] = index
        return indices

    def _matched(self, grid: Grid, own: dict[str, int], earlier: list[str]) -> dict[str, int]:
        """A later file's columns, under the names of the first."""
        if not earlier or grid.keyed or own.keys() == set(earlier):
            return own
        spellings = {loose_hash(name): name for name in earlier}
        renamed = {spellings.get(loose_hash(name), name): index for name, index in own.items()}
        if len(renamed) == len(own) and renamed.keys() == set(earlier):
            return renamed
        lacking = [name for name in earlier if name not in renamed]
        extra = [name for name in own if name not in earlier]
        difference = f"lacks {listed(lacking)}" if lacking else f"also has {listed(extra)}"
        raise ValueError(f"it {difference}; expected the columns of {self.grids[0].source}")

    def blocks(self, names: Sequence[str], file: int) -> Iterator[list[Cells]]:
        """These columns of one file, in blocks of any size."""
        grid, indices = self.grids[file], self._indices[file]
        present = [name for name in names if name in indices]
        with reading(grid.source):
            for block in grid.blocks.read([indices[name] for name in present] or [0]):
                held = dict(zip(present, block, strict=False))
                absent = pa.nulls(len(block[0]))
                yield [_typed.conformed(held.get(name, absent), self.types[name]) for name in names]

    def stream(self, names: Sequence[str], rows: int) -> Iterator[dict[str, Cells]]:
        """These columns, so many rows at a time."""
        waiting: list[object] = []
        count = 0
        for file in range(len(self.grids)):
            for block in self.blocks(names, file):
                waiting.append(pa.table(block, names=list(names)))
                count += len(block[0])
                while count >= rows:
                    joined = pa.concat_tables(waiting)
                    yield dict(zip(names, joined[:rows].columns, strict=True))
                    waiting, count = [joined[rows:]] if count > rows else [], count - rows
        if count:
            yield dict(zip(names, pa.concat_tables(waiting).columns, strict=True))

    def take(self, name: str, rows: Indices | range) -> Cells:
        """One column's cells in these rows, which ascend."""
        wanted = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
        found = []
        for file in range(self._file(wanted[0]), self._file(wanted[-1]) + 1):
            start = self._starts[file]
            for (cells,) in self.blocks([name], file):
                low, high = np.searchsorted(wanted, [start, start + len(cells)])
                whole = high - low == len(cells)
                found.append(cells if whole else cells.take(wanted[low:high] - start))
                start += len(cells)
                if high == len(wanted):
                    break
        return pa.chunked_array(found, self.types[name]).combine_chunks()

    def locate(self, row: int) -> tuple[Grid, str]:
        """A row's file, and words for it: its number there, from 1, and where to look for it."""
        file = self._file(row)
        grid, row = self.grids[file], row - self._starts[file]
        place = grid.blocks.place(row)
        return grid, f"row {row + 1} ({place})" if place else f"row {row + 1}"

    def _file(self, row: int) -> int:
        return bisect_right(self._starts, row) - 1


def _blank(cells: Cells) -> bool:
    if _cells.is_text(cells):
        cells = _cells.blanked(cells, [""])
    return bool(cells.null_count == len(cells))
