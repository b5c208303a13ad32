"""A table that has been opened: its columns by name, whole or a part at a time."""

import copy
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lmcts._core import checks
from lmcts._core.types import Floats, Indices
from lmcts._features import loose_hash
from lmcts.tables import _cells, _numbers, _typed
from lmcts.tables._cells import Cells
from lmcts.tables._columns import Columns
from lmcts.tables._grid import Grid
from lmcts.tables._options import Options
from lmcts.tables._output import listed, quoted

MAX_ACTIONS = 1000
PART_ROWS = 65_536
SAMPLE_ROWS = 100_000
_EVIDENCE_ROWS = 1000


class Parsed(NamedTuple):
    """A column as numbers. `values` is NaN where a cell is missing and in the rows `strays`."""

    values: Floats
    strays: Indices


class Table:
    """Named columns of equal length, which stay in their file until they are asked for.

    A part and the sample are tables too. They read a cell as the whole table would, count their
    rows from 0, and name them in messages by their place in the file.

    Attributes:
        source: The path, for messages.
        names: Distinct names. A column without one is named by its position, from 1.
        rows: How many rows of data there are.
        form: Phrases that say how the source was read.
        notes: What was skipped.
        declared: The columns that the source itself types as categorical.
        separator: Between its fields, if it is delimited text, which does not say what is a number.
        capacity: How many rows of all its columns may be held at once.
        unnamed: The columns that a header left blank.
        roles: The columns that the format itself says are the "action", "cost", "propensity"
            and "available".
    """

    def __init__(self, source: str, grids: list[Grid], options: Options) -> None:
        self.source, self.options = source, options
        self._columns = columns = Columns(grids)
        if not (columns.rows and columns.types):
            raise ValueError(f"cannot read {source}: it has no rows of data; expected at least one")
        self.names, self.rows, self.roles = list(columns.types), columns.rows, grids[0].roles
        self.declared, self.unnamed = columns.declared, columns.unnamed
        self.separator, self.capacity = grids[0].separator, columns.capacity(self.names)
        self.form = list(dict.fromkeys(phrase for grid in grids for phrase in grid.form))
        self.notes = [
            f"{note} of {grid.source}" if len(grids) > 1 else note
            for grid in grids
            for note in grid.notes
        ]
        self._whole: Self | None = None
        self._rows: Indices | range = range(self.rows)
        self._held: dict[str, Cells] = {}
        self._marks: dict[str, str | None] = {}
        self._decimal = options.decimal or self._shown_mark()

    @property
    def start(self) -> int:
        """The first row's index in the whole table."""
        return int(self._rows[0])

    def parts(
        self, rows: int | None = None, columns: Sequence[str] | None = None
    ) -> Iterator["Table"]:
        """Consecutive parts of so many rows. Naming the `columns` saves reading the others."""
        names = list(dict.fromkeys(columns or self.names))
        rows = rows or min(PART_ROWS, self._columns.capacity(names))
        starts = range(0, self.rows, rows)
        if self._long:
            blocks = self._columns.stream(names, rows)
        else:
            blocks = ({name: self.raw(name)[at : at + rows] for name in names} for at in starts)
        for at, held in zip(starts, blocks, strict=True):
            yield self._of(self._rows[at : at + rows], held)

    def take(self, rows: Indices) -> "Table":
        """The table of these rows of the whole, which ascend."""
        return self._of(rows, {})

    @property
    def sample(self) -> "Table":
        """All rows, or of a long table a fixed random choice, in order."""
        return self._of(*self._sampled) if self._long else self

    def drop_sample(self) -> None:
        """Free the sample's cells. They are read again if they are asked for."""
        vars(self).pop("_sampled", None)

    @cached_property
    def _sampled(self) -> tuple[Indices, dict[str, Cells]]:
        size = min(SAMPLE_ROWS, self.capacity)
        edges = np.arange(size + 1) * self.rows // size
        return np.random.default_rng(0).integers(edges[:-1], edges[1:]), {}

    @property
    def _long(self) -> bool:
        return self._whole is None and self.rows > min(SAMPLE_ROWS, self.capacity)

    def _of(self, rows: Indices | range, held: dict[str, Cells]) -> Self:
        part = copy.copy(self)
        vars(part).update(rows=len(rows), _rows=rows, _held=held, _whole=self._whole or self)
        return part

    def raw(self, column: str) -> Cells:
        """A column as its file holds it."""
        if self._long:
            return self._columns.take(column, self._rows)
        if column not in self._held:
            self._held[column] = self._columns.take(column, self._rows)
        return self._held[column]

    def matches(self, name: object) -> list[str]:
        """The column of this name, else those that differ in letter case, spaces or dashes."""
        text = str(name)
        if text in self._columns.types:
            return [text]
        return [column for column in self.names if loose_hash(column) == loose_hash(text)]

    def find(self, name: object, argument: str) -> str:
        """The one column that the user means by a name, or by a position from 1."""
        found, text = self.matches(name), str(name)
        if not found and text.isdecimal() and 1 <= int(text) <= len(self.names):
            return self.names[int(text) - 1]
        if len(found) != 1:
            raise ValueError(
                f"{argument} is {quoted(name)}; expected one column of {self.source}: "
                f"{listed(found or self.names, 25)}"
            )
        return found[0]

    def where(self, row: int) -> str:
        """A row for a message: its number among the data, from 1, and where to look for it."""
        source, place = self._columns.locate(int(self._rows[row]))
        return place if source == self.source else f"{place} of {source}"

    def cell(self, column: str, row: int) -> str:
        """A cell as it was written, for a message."""
        (value,) = _typed.to_values(self._columns.take(column, self._rows[row : row + 1]))
        value = value.strip() if isinstance(value, str) else value
        return "empty" if value in (None, "") else quoted(value)

    def refusal(self, role: str, column: str, rows: Any, expected: str) -> ValueError:
        """An error that names the first of these rows."""
        least = "" if self.rows == self._columns.rows else "at least "
        others = f" ({least}{len(rows):,} rows are like this)" if len(rows) > 1 else ""
        source, place = self._columns.locate(int(self._rows[rows[0]]))
        return ValueError(
            f"{source}, {place}: the {role} in column {quoted(column)} is "
            f"{self.cell(column, rows[0])}{others}; expected {expected}"
        )

    def cells(self, column: str, known: Collection[Any] = ()) -> Cells:
        """A column with its text trimmed, and null for what is missing.

        `known` holds an agent's own categories, where "NA" may be North America.
        """
        return self._cleaned(_typed.text_of(self.raw(column)), _cells.MISSING, known)

    def _cleaned(
        self, cells: Cells, missing: Collection[str], known: Collection[Any] = ()
    ) -> Cells:
        declared = self.options.missing
        codes = [float(word) for word in declared if re.fullmatch(r"-?\d+\.?\d*", word)]
        if _cells.is_text(cells):
            words = set(missing) - {str(value).lower() for value in known}
            return _cells.blanked(cells, (*words, *declared, *map(str, codes)))
        if not _cells.holds_numbers(cells):
            return cells
        values = _cells.floats(cells)
        absent = np.isnan(values) | np.isin(values, codes)
        return _cells.nulled(cells, absent) if absent.any() else cells

    def values(self, column: str) -> list[Any]:
        """A column as Python values, just as they were written."""
        return _typed.to_values(self.raw(column))

    def numbers(
        self,
        column: str,
        role: str,
        expected: str = "a number",
        valid: Callable[[Floats], Any] = np.isfinite,
    ) -> Floats:
        """A column in which every row holds a `valid` number."""
        values = self.parse(column).values
        if len(rows := np.flatnonzero(~valid(values))):
            raise self.refusal(role, column, rows, expected)
        return values

    def parse(self, column: str, truths: Mapping[str, float] | None = None) -> Parsed:
        """A column as numbers, as far as that goes. `truths` are words that count as numbers."""
        if self._long:
            parts = [(p.start, p.parse(column, truths)) for p in self.parts(columns=[column])]
            strays = np.hstack([start + found.strays for start, found in parts])
            return Parsed(np.hstack([found.values for _, found in parts]), strays)
        raw = self.raw(column)
        cells = (
            self._cleaned(_typed.written(raw), ()) if self.options.missing else _typed.written(raw)
        )
        if _cells.is_text(cells):
            values = self._from_text(column, cells, truths or {})
        else:
            values = _cells.floats(cells if _cells.holds_numbers(cells) else pa.nulls(self.rows))
        if raw.type == _typed.MIXED:
            stored = _cells.floats(self._cleaned(pc.struct_field(raw, "number"), ()))
            values = np.where(np.isnan(values), stored, values)
        if len(gaps := np.flatnonzero(~(np.abs(values) <= checks.MAX_MAGNITUDE))):
            values[gaps] = np.nan
            unread = self._cleaned(_typed.text_of(raw).take(gaps), _cells.ABSENT)
            gaps = gaps[_cells.mask(unread.is_valid())]
        return Parsed(values, gaps)

    def _from_text(self, column: str, cells: Cells, truths: Mapping[str, float]) -> Floats:
        """By the decimal mark that suits more of the column's sample, and else by the table's."""
        if column not in self._marks and not self.options.decimal:
            sample = _typed.written((self._whole or self).sample.raw(column))
            self._marks[column] = _numbers.better_mark(sample)
        mark = self._marks.get(column) or self._decimal
        if mark is None and (
            self.separator == ";" or pc.any(pc.match_substring(cells, ",")).as_py()
        ):
            mark = _numbers.better_mark(cells)
            point, comma = (_numbers.parsed(cells, each, truths) for each in ".,")
            if mark is None and len(unsure := np.flatnonzero((point < comma) | (point > comma))):
                expected = "a number with one meaning. Give --decimal . or --decimal ,"
                raise self.refusal("value", column, unsure, expected)
        return _numbers.parsed(cells, mark or ".", truths)

    def _shown_mark(self) -> str | None:
        """The one that the files' first rows show."""
        names = [
            n for n, kind in self._columns.types.items() if kind in (pa.string(), _typed.MIXED)
        ]
        shown: dict[str | None, str] = {}
        for file, grid in enumerate(self._columns.grids if names else ()):
            first = next(self._columns.stream(names, min(_EVIDENCE_ROWS, self.capacity), file))
            cells = pa.concat_arrays([_typed.written(each).unique() for each in first.values()])
            shown.setdefault(_numbers.better_mark(cells), grid.source)
        if "." in shown and "," in shown:
            raise ValueError(
                f"{shown[',']} has decimal commas and {shown['.']} has decimal points; "
                "expected files that write numbers alike"
            )
        if "," in shown:
            self.form.append("decimal commas")
        return next(filter(None, shown), None)
