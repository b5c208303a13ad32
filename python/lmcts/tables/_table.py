"""A table that has been read: its columns by name, and each as numbers or as categories."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lmcts._core import checks
from lmcts._core.types import Floats, Indices
from lmcts.tables import _cells
from lmcts.tables._cells import Cells
from lmcts.tables._grid import Grid
from lmcts.tables._options import Options
from lmcts.tables._output import listed, quoted

MAX_ACTIONS = 1000
_SAMPLE = 1000
_SLIP_SHARE = 0.1


@dataclass
class Parsed:
    """A column as numbers. `values` is NaN where a cell is missing and in the rows `strays`."""

    values: Floats
    strays: Indices


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def _plain(cells: Cells) -> Cells:
    """Without the Arrow types that only change how values are stored."""
    if pa.types.is_dictionary(cells.type):
        kind = cells.type.value_type
        cells = cells.cast(pa.string() if pa.types.is_string_view(kind) else kind)
    if pa.types.is_null(cells.type) or pa.types.is_string_view(cells.type):
        cells = cells.cast(pa.string())
    return cells


def _typed(distinct: Cells) -> list[Any]:
    """3, 3.0 and "3" are one value. Codes such as "007" and "1.10" beside "1.1" stay text."""
    if pa.types.is_float32(distinct.type):
        distinct = distinct.cast(pa.string())  # 0.1, and not 0.10000000149.
    texts = [_cells.as_text(value) for value in distinct.to_pylist()]
    if all(re.fullmatch(r"-?(0|[1-9]\d{0,30})([.,]0{1,2})?", text) for text in texts):
        return [int(re.split("[.,]", text)[0]) for text in texts]
    if all(text.lower() in _cells.TRUE_FALSE for text in texts):
        return [text.lower() == "true" for text in texts]
    if all(re.fullmatch(r"-?(0|[1-9]\d*)([.,]\d+)?", text) for text in texts):
        numbers = [float(text.replace(",", ".")) for text in texts]
        if len(set(numbers)) == len(numbers):
            return numbers
    return [unicodedata.normalize("NFC", text).strip("\0") for text in texts]


def spellings(values: Sequence[Any]) -> list[list[int]]:
    """Groups of values that differ only in letter case, letter width or a final point."""
    groups: dict[str, list[int]] = {}
    for index, value in enumerate(values):
        key = unicodedata.normalize("NFKC", str(value)).casefold().rstrip(".")
        if len(key) > 1:  # "a" and "A" may well be two classes.
            groups.setdefault(key, []).append(index)
    return [group for group in groups.values() if len(group) > 1]


def _slips(values: list[Any], counts: Any, known: Collection[Any]) -> Iterator[tuple[int, int]]:
    """Each rare spelling of a value, with its usual one."""
    for group in spellings(values):
        usual = max(group, key=counts.__getitem__)
        for index in group:
            if counts[index] <= _SLIP_SHARE * counts[usual] and values[index] not in known:
                yield index, usual


class Table:
    """Named columns of equal length.

    Attributes:
        source: The path, for messages.
        names: Distinct names. A column without one is named by its position, from 1.
        rows: How many rows of data there are.
        form: Phrases that say how the source was read.
        notes: What was skipped.
        declared: The columns that the source itself types as categorical.
        unnamed: The columns that a header left blank.
    """

    def __init__(self, source: str, grid: Grid, options: Options) -> None:
        self.source, self.options, self.form, self.notes = source, options, grid.form, grid.notes
        self._place, self._places, self._separator = grid.place, grid.places, grid.separator
        self._columns: dict[str, Cells] = {}
        self.declared: set[str] = set()
        self.unnamed: set[str] = set()
        self.rows = len(grid.columns[0]) if grid.columns else 0
        if not self.rows:
            raise ValueError("it has no rows of data; expected at least one")
        written = [name.strip() for name in grid.names]
        if repeated := [name for name, count in Counter(written).items() if name and count > 1]:
            raise ValueError(
                f"two columns are named {quoted(repeated[0])}; expected distinct names. "
                "Rename one, or give --no-header if the first row is data"
            )
        for index, (name, cells) in enumerate(zip(written, grid.columns, strict=True)):
            if not name:
                if _cells.is_text(cells) and _cells.blanked(cells, [""]).null_count == self.rows:
                    continue  # A margin, or a separator at the end of every line.
                name = str(len(self._columns) + 1)
                while name in written:
                    name += "_"
                if any(written):
                    self.unnamed.add(name)
            if index in grid.declared or pa.types.is_dictionary(cells.type):
                self.declared.add(name)
            self._columns[name] = _plain(cells)
        self.names = list(self._columns)

    def matches(self, name: object) -> list[str]:
        """The column of this name, else those that differ in letter case, spaces or dashes."""
        text = str(name)
        if text in self._columns:
            return [text]
        return [column for column in self.names if _loosely(column) == _loosely(text)]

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
        place = f" ({self._place} {self._places[row]})" if self._place else ""
        return f"row {row + 1}{place}"

    def cell(self, column: str, row: int) -> str:
        """A cell as it was written, for a message."""
        value = self._columns[column][int(row)].as_py()
        value = value.strip() if isinstance(value, str) else value
        return "empty" if value in (None, "") else quoted(value)

    def refusal(self, role: str, column: str, rows: Any, expected: str) -> ValueError:
        """An error that names the first of these rows."""
        others = f" ({len(rows):,} rows are like this)" if len(rows) > 1 else ""
        return ValueError(
            f"{self.source}, {self.where(rows[0])}: the {role} in column {quoted(column)} is "
            f"{self.cell(column, rows[0])}{others}; expected {expected}"
        )

    def cells(self, column: str, known: Collection[Any] = ()) -> Cells:
        """A column with its text trimmed, and null for what is missing.

        `known` holds an agent's own categories, where "NA" may be North America.
        """
        cells = self._columns[column]
        declared = self.options.missing
        codes = [float(word) for word in declared if re.fullmatch(r"-?\d+\.?\d*", word)]
        if _cells.is_text(cells):
            words = set(_cells.MISSING) - {str(value).lower() for value in known}
            return _cells.blanked(cells, (*words, *declared, *map(str, codes)))
        if not holds_numbers(cells):
            return cells
        values = _cells.floats(cells)
        absent = np.isnan(values) | np.isin(values, codes)
        return pc.if_else(absent, None, cells) if absent.any() else cells

    def numbers(self, column: str, role: str, *, truths: bool = False) -> Floats:
        """A column in which every row holds a number or, with `truths`, true/false or yes/no."""
        values = self.parse(column, _cells.TRUTHS if truths else {}).values
        if len(rows := np.flatnonzero(np.isnan(values))):
            expected = "a number, true/false or yes/no" if truths else "a number"
            raise self.refusal(role, column, rows, expected)
        return values

    def labels(
        self, column: str, role: str, known: Collection[Any] = ()
    ) -> tuple[Indices, list[Any]]:
        """Actions or classes: each row's index into the sorted distinct values, and those."""
        codes, values = self.categories(column, MAX_ACTIONS, f"Is it the {role}?", known)
        if len(rows := np.flatnonzero(codes < 0)):
            raise self.refusal(role, column, rows, "a value in every row")
        meant = np.arange(len(values))
        for slip, usual in _slips(values, np.bincount(codes), known):
            meant[slip] = usual
            self.notes.append(
                f"took the {role} {quoted(values[slip])} as {quoted(values[usual])}, "
                f"from {self.where(int((codes == slip).argmax()))}"
            )
        kept, renumbered = np.unique(meant, return_inverse=True)
        return renumbered[codes], [values[index] for index in kept]

    def categories(
        self, column: str, limit: int, advice: str, known: Collection[Any] = ()
    ) -> tuple[Indices, list[Any]]:
        """Like `labels`, with −1 for missing. Values are numbers if all are, and else text."""
        cells = self.cells(column, known)
        if pa.types.is_nested(cells.type):
            raise ValueError(f"column {quoted(column)} holds lists; expected one value a row")
        distinct = pc.unique(cells).drop_null()
        if len(distinct) > limit:
            raise ValueError(
                f"column {quoted(column)} has {len(distinct):,} distinct values; "
                f"expected at most {limit:,}. {advice}"
            )
        found = _typed(distinct)
        values = sorted(set(found))
        ranks = {value: rank for rank, value in enumerate(values)}
        order = np.array([*(ranks[value] for value in found), -1], dtype=np.int64)
        return order[pc.fill_null(pc.index_in(cells, distinct), -1).to_numpy()], values

    def parse(self, column: str, truths: dict[str, float]) -> Parsed:
        """A column as numbers, as far as that goes."""
        cells = self.cells(column)
        if _cells.is_text(cells):
            values = self._plain_numbers(cells)
            if values is None:
                cells = _cells.blanked(cells, _cells.NO_NUMBER)
                values = self._written_numbers(column, cells, truths)
        else:
            values = _cells.floats(cells) if holds_numbers(cells) else np.full(self.rows, np.nan)
        wrong = ~(np.abs(values) <= checks.MAX_MAGNITUDE)
        values[wrong] = np.nan
        return Parsed(values, np.flatnonzero(wrong & _cells.mask(cells.is_valid())))

    def _plain_numbers(self, cells: Cells) -> Floats | None:
        """The quick way, for a column of nothing but digits and the table's decimal mark."""
        if self._decimal != ".":
            if pc.any(pc.match_substring(cells, ".")).as_py():
                return None
            if self._decimal == ",":
                cells = pc.replace_substring(cells, ",", ".")
        try:
            return _cells.floats(cells)
        except pa.ArrowInvalid:
            return None

    def _written_numbers(self, column: str, cells: Cells, truths: dict[str, float]) -> Floats:
        """Each distinct text is read once, by the decimal mark that suits more of the rows."""
        distinct = pc.unique(cells)
        rows = pc.index_in(cells, distinct).to_numpy()
        marks = self.options.decimal or ".,"
        readings = {mark: _cells.numbers(distinct, mark)[rows] for mark in marks}
        counts = {mark: np.count_nonzero(~np.isnan(values)) for mark, values in readings.items()}
        best = max(marks, key=lambda mark: (counts[mark], mark == self._decimal))
        values: Floats = readings[best]
        if self._decimal is None and counts["."] == counts[","]:
            unsure = np.flatnonzero(
                (readings["."] < readings[","]) | (readings["."] > readings[","])
            )
            usual = self._separator != ";" and not pc.any(pc.match_substring(distinct, ",")).as_py()
            if len(unsure) and not usual:
                expected = "a number with one meaning. Give --decimal . or --decimal ,"
                raise self.refusal("value", column, unsure, expected)
        if truths:
            values = np.where(np.isnan(values), _cells.truths(distinct, truths)[rows], values)
        return values

    @cached_property
    def _decimal(self) -> str | None:
        """The mark that the first rows show beyond doubt: 0,5 does, and 1,234 does not."""
        if self.options.decimal:
            return self.options.decimal
        samples = [
            cells[:_SAMPLE]
            for cells in self._columns.values()
            if _cells.is_text(cells) or pa.types.is_float64(cells.type)
        ]
        if not samples:
            return None
        sample = pa.chunked_array([pc.unique(cells).cast(pa.string()) for cells in samples])
        sample = pc.utf8_trim_whitespace(sample)
        points, commas = (~np.isnan(_cells.numbers(sample, mark)) for mark in ".,")
        lead = int(points.sum() - commas.sum())
        if lead < 0:
            self.form.append("decimal commas")
        return "." if lead > 0 else "," if lead < 0 else None


def holds_numbers(cells: Cells) -> bool:
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(cells.type) for test in kinds)
