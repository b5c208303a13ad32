"""Tells a table's rows of data from the comments among them, and from what stands below."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import pyarrow.compute as pc

from lmcts.tables import _cells
from lmcts.tables._output import counted, listed, quoted

Row: TypeAlias = tuple[int, Any]
"""A line number, from 1, and a list of that line's cells or an Arrow table of lines from it."""

_LAST_ROWS, _LONGEST_FOOTER = 50, 10_000
_TOTALS = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)


class Body:
    """What follows the header.

    Attributes:
        totals: The last row, once `data` has ended, if it starts with a word such as Total.
    """

    def __init__(self, names: list[str], head: Sequence[Row], notes: list[str]) -> None:
        self.totals: Row | None = None
        self._names, self._head, self._notes = names, head, notes
        self._first_gap: int | None = None

    def data(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Rows of the header's width. What is skipped is added to the notes."""
        width = len(self._names)
        last: deque[Row] = deque()
        for row in self._uncommented(self._unpacked(rows)):
            last.append(row)
            held = _LAST_ROWS if isinstance(row[1], list) else 0
            if held and len(last[0][1]) == len(row[1]) == 1 and len(row[1][0]) < _LONGEST_FOOTER:
                held = _LONGEST_FOOTER  # A footer of lone cells may have many lines, if short ones.
            while len(last) > held:
                if isinstance((first := last.popleft())[1], list) and len(first[1]) != width:
                    raise _ragged(first, width)
                yield first
        kept = list(last)
        if footer := kept[self._footer_start(kept) :]:
            del kept[-len(footer) :]
            lines, (line, cells) = counted(len(footer), "line"), footer[0]
            shown = quoted(" ".join(filter(None, cells)))
            self._notes.append(f"skipped {lines} below the table, from line {line}: {shown}")
        if ragged := [row for row in kept if len(row[1]) != width]:
            raise _ragged(ragged[0], width)
        if kept and _TOTALS.fullmatch(next(filter(None, kept[-1][1])).strip()):
            self.totals = kept.pop()
        self._note_gap(kept[-1][0] if kept else 0)
        yield from kept

    def column(self, rows: Iterable[Row]) -> Iterator[Row]:
        """In place of `data`, for a table of one column."""
        last = 0
        for line, cells in self._unpacked(rows):
            if "".join(cells[1:]).strip():
                raise _ragged((line, cells), 1)
            if "".join(cells).strip():
                yield (last := line), cells[:1]
            else:
                self._first_gap = self._first_gap or line
        self._note_gap(last)

    def _note_gap(self, last_line: int) -> None:
        """An empty row among the data may have been one whose every value is missing."""
        if self._first_gap and self._first_gap < last_line:
            self._notes.append(f"skipped empty rows among the data, from line {self._first_gap}")

    def _unpacked(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Tables stay whole as far as they surely hold data. Their last rows may be a footer."""
        for line, cells in rows:
            if isinstance(cells, list):
                yield line, cells
                continue
            if whole := max(0, len(cells) - _LAST_ROWS) if self._is_all_data(cells) else 0:
                yield line, cells[:whole]
            rest = zip(*(column.to_pylist() for column in cells[whole:].columns), strict=True)
            yield from enumerate(map(list, rest), line + whole)

    def _is_all_data(self, table: Any) -> bool:
        if not 1 < table.num_columns == len(self._names):
            return False

        def holds(index: int, text: str) -> Any:
            return pc.equal(pc.utf8_trim_whitespace(table.column(index)), text)

        odd = pc.and_(holds(1, ""), holds(len(self._names) - 1, ""))
        for index, name in [pair for pair in enumerate(self._names) if pair[1]][-1:]:
            odd = pc.or_(odd, holds(index, name))
        return not pc.any(odd).as_py()

    def _uncommented(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Without empty rows, comments and repeats of the header."""
        width, last_name = len(self._names), self._names[-1]
        first_line = self._head[0][0] if self._head else 0
        skipped = first_skipped = 0
        for row in rows:
            line, cells = row
            if not isinstance(cells, list) or (
                len(cells) == width and (end := cells[-1].strip()) and end != last_name
            ):
                yield row
                continue
            if not "".join(cells).strip():
                if self._first_gap is None and line > first_line:
                    self._first_gap = line
                continue
            if len(cells) > width and not "".join(cells[width:]).strip():
                del cells[width:]
            odd = len(cells) != width or self._is_lone_phrase(cells)
            if (odd and cells[0].lstrip().startswith("#")) or self._is_header(cells):
                skipped, first_skipped = skipped + 1, first_skipped or line
            else:
                yield row
        if skipped:
            lines = f"{counted(skipped, 'line')} of comments or repeated headers"
            self._notes.append(f"skipped {lines}, from line {first_skipped}")

    def _is_header(self, cells: list[str]) -> bool:
        return [cell.strip() for cell in cells] == self._names and not all(
            not name or _cells.is_value(name) for name in self._names
        )

    def _is_lone_phrase(self, cells: list[str]) -> bool:
        """A spreadsheet pads a line of prose to the table's width."""
        return len(self._names) > 2 and not any(cells[1:]) and _is_phrase(cells[0])

    def _footer_start(self, last: list[Row]) -> int:
        """Where the notes begin among the last rows."""
        start, gap = len(last), self._first_gap
        if gap is not None and last and last[0][0] < gap:
            shape = Shape([cells for line, cells in self._head if line < gap], len(self._names))
            below = [cells for line, cells in last if line > gap]
            if all(len(cells) == 1 or shape.differs(cells) for cells in below):
                start -= len(below)
        upper = [cells for _, cells in self._head[: (len(self._head) + 1) // 2]]
        shape = Shape(upper, len(self._names))
        while start:
            cells = last[start - 1][1]
            if not (len(cells) == 1 or self._is_lone_phrase(cells) or shape.is_prose(cells)):
                break
            start -= 1
        return start


class Shape:
    """What a table's first rows have in common."""

    def __init__(self, rows: Sequence[list[str]], width: int) -> None:
        columns = list(zip(*(cells for cells in rows if len(cells) == width), strict=True))
        present = [[cell for cell in c if cell.lower() not in _cells.ABSENT] for c in columns]
        self._full = [all(column) for column in columns]
        self._numeric = [bool(cells) and all(map(_cells.is_value, cells)) for cells in present]
        self._seen = [set(cells) for cells in present]
        self._closed = [0 < len(set(cells)) <= len(cells) / 3 for cells in present]

    def _tally(self, cells: list[str]) -> tuple[int, int]:
        """How many of a row's cells fit their columns, and how many do not.

        A row of data may well bring several new categories, so together they count as one.
        """
        fits = misfits = new = 0
        for index, seen in enumerate(self._seen):
            cell = cells[index].strip() if index < len(cells) else ""
            if cell.lower() in _cells.ABSENT:
                misfits += self._full[index] and not cell
            elif cell in seen or (self._numeric[index] and _cells.is_value(cell)):
                fits += 1
            elif self._numeric[index]:
                misfits += 1
            else:
                new |= self._closed[index]
        return fits, misfits + new

    def differs(self, cells: list[str]) -> bool:
        fits, misfits = self._tally(cells)
        return misfits >= max(2, fits)

    def are_units(self, cells: list[str]) -> bool:
        """Whether a row has words where the others have numbers, and nothing that fits the table.

        A row of data may have one stray word, or dashes for missing numbers, beside other cells.
        """
        if any(map(_cells.is_value, cells)) or self._tally(cells)[0]:
            return False
        pairs = [(cell.lower(), number) for cell, number in zip(cells, self._numeric, strict=False)]
        marks = [cell for cell, number in pairs if number and cell not in _cells.MISSING]
        words = sum(cell not in _cells.ABSENT for cell in marks)
        alone = all(cell in _cells.ABSENT for cell, number in pairs if not number)
        return words > 1 or (alone and (words > 0 or len(marks) > 1))

    def is_prose(self, cells: list[str]) -> bool:
        """Whether a row holds a phrase or a caption, and nothing that fits the table."""
        worded = any(_is_phrase(cell) or cell.rstrip().endswith(":") for cell in cells)
        return worded and self.differs(cells) and not self._tally(cells)[0]


def _is_phrase(cell: str) -> bool:
    return " " in cell.strip() and not _cells.is_value(cell)


def _ragged(row: Row, width: int) -> ValueError:
    line, cells = row
    return ValueError(
        f"line {line} has {counted(len(cells), 'field')} ({listed(cells, 3)}); expected {width}. "
        "Mend that line, or give --separator or --skip-lines if the table was misread"
    )
