"""From rows of text to named columns: the titles above a table, its header and its body."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lmcts.tables import _cells, _lines, _typed
from lmcts.tables._body import Body, Row, Shape
from lmcts.tables._cells import Cells
from lmcts.tables._grid import Grid, require_width
from lmcts.tables._options import Options
from lmcts.tables._output import counted, listed, quoted
from lmcts.tables._spool import Spool

HEAD_ROWS = 200


class Stored(str):
    """The text of a spreadsheet's number, for finding the header. `number` is what counts."""

    number: float


def usual_width(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """The commonest number of cells above 1, and how many rows have it."""
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return max(widths.items(), key=lambda item: item[::-1], default=(1, 0))


def from_rows(
    rows: Iterable[Row],
    options: Options,
    wanted: Collection[str],
    spool: Spool[Any],
    typed: bool = False,
) -> Grid:
    """Find where the table starts and whether it has a header, then gather it.

    `wanted` holds names that the user expects, which point to the header where they occur.
    `typed` says that cells may be `Stored`.
    """
    rows, size, header = iter(rows), 0, options.header
    taken: list[Row] = []
    head: list[Row] = []
    for line, cells in rows:
        if text := "".join(cells).strip():
            require_width(len(cells))
            head.append((line, [cell.strip() for cell in cells]))
            taken.append((line, cells))
            if len(head) == HEAD_ROWS or (size := size + len(text)) > 2 * _lines.LONGEST:
                break
        elif taken and taken[-1][1]:
            taken.append((line, []))
    if not head:
        raise ValueError("it is empty; expected a table")
    width, _ = usual_width([cells for _, cells in head])
    if len(wanted) == 1 and 2 * sum(len(cells) == 1 for _, cells in head) > len(head):
        return _one_column(chain(taken, rows), header is not False, spool)
    if width == 1:
        raise ValueError(
            f"it has one column ({quoted(head[0][1][0])}); expected several. Give --separator"
        )
    start = _start([cells for _, cells in head], width, wanted)
    titles, head, above = head[:start], head[start:], head[start][0] - 1
    if header is None:
        header = _is_header(head, width, wanted)
    names, notes = [""] * width, []
    if titles:
        skipped = f"skipped {counted(len(titles), 'line')} above the table"
        notes.append(f"{skipped}, from {quoted(' '.join(titles[0][1]).strip())}")
    if header:
        above, cells = head.pop(0)
        names = _padded(cells, head, width)
        known = [["" if c in options.missing else c for c in cells] for _, cells in head[:50]]
        if known and Shape(known[1:], width).are_units(known[0]):
            above, cells = head.pop(0)
            notes.append(f"skipped line {above} as units: {listed(cells, 5)}")
    grid = Grid(spool, names, ["a header" if header else "no header, so columns are named 1, 2, …"])
    body, grid.notes = Body(names, head, notes), notes
    gather(grid, body.data(chain((row for row in taken if row[0] > above), rows)), typed)
    if body.totals and _occurs(grid, body.totals):
        gather(grid, [body.totals], typed)
    elif body.totals:
        notes.append(f"skipped line {body.totals[0]} as totals")
    return grid


def _one_column(rows: Iterator[Row], header: bool, spool: Spool[Any]) -> Grid:
    """A list of names has no shape by which to tell titles or notes."""
    grid = Grid(spool, [next(rows)[1][0] if header else ""], ["one column"])
    gather(grid, Body(grid.names, [], grid.notes).column(rows))
    return grid


def _names_wanted(cells: Sequence[str], wanted: Collection[str]) -> bool:
    words = {name.strip().casefold() for name in wanted if not _cells.is_number(name)}
    return bool(words) and words <= {cell.casefold() for cell in cells}


def _start(rows: Sequence[list[str]], width: int, wanted: Collection[str]) -> int:
    """How many rows stand above the table. A spreadsheet pads its titles to the full width."""
    filled = [sum(map(bool, cells)) for cells in rows]
    usual = float(np.median(filled[len(filled) // 2 :]))
    for index, cells in enumerate(rows):
        if len(cells) >= width - 1 and filled[index] > 1 and _names_wanted(cells, wanted):
            return index
    for index, cells in enumerate(rows):
        comment = cells[0].startswith("#") and len(cells) != width
        if filled[index] > usual / 2 and len(cells) >= max(2, width - 1) and not comment:
            return index
    return 0


def _is_header(head: Sequence[Row], width: int, wanted: Collection[str]) -> bool:
    line, first = head[0]
    body = [cells for _, cells in head[1:] if len(cells) == width]
    counting = [str(index) for index in range(width)]
    if not body or len(first) != width or _names_wanted(first, wanted):
        return True
    if width > 3 and first[:-1] in (counting[:-1], ["", *counting[:-2]]):
        return True  # The names that pandas gives to an array's columns.
    typed, worded = [], []  # Whether the first cell stands out, for each column that can tell.
    for cell, column in zip(first, zip(*body, strict=True), strict=True):
        values = [value for value in column[:50] if value.lower() not in _cells.ABSENT]
        if cell.lower() in _cells.ABSENT or not values:
            continue
        if sum(map(_cells.is_value, values)) > len(values) / 2:
            typed.append(not _cells.is_value(cell))
        elif len(set(column)) <= len(column) / 2:
            worded.append(cell not in column)
    votes = typed + worded
    if len(typed) > 1 and len(set(typed)) == 1:
        return typed[0]
    if votes and abs(2 * sum(votes) - len(votes)) > len(votes) / 2:
        return 2 * sum(votes) > len(votes)
    raise ValueError(
        f"line {line} could be column names or data ({listed(first, 5)}); "
        "say which with --header or --no-header"
    )


def _padded(names: list[str], body: Sequence[Row], width: int) -> list[str]:
    """A header one short is R's, with row names first, unless the rows end in a separator."""
    while len(names) > width and not names[-1]:
        names = names[:-1]
    if len(names) != width - 1 or not any(cells[-1] for _, cells in body):
        return names
    firsts = [cells[0] for _, cells in body]
    return ["", *names] if len(set(firsts)) == len(firsts) else names


def _occurs(grid: Grid, row: Row) -> bool:
    """Whether another row has this one's first word, in the same column."""
    index, word = next((index, cell) for index, cell in enumerate(row[1]) if cell)
    columns = (_typed.text_of(cells) for (cells,) in grid.read([index]))
    return any(_cells.is_text(c) and pc.any(pc.equal(c, word)).as_py() for c in columns)


def gather(grid: Grid, rows: Iterable[Row], typed: bool = False) -> None:
    """Add rows of the table's width."""
    for are_lists, group in groupby(rows, lambda row: isinstance(row[1], list)):
        if are_lists:
            for batch in _lines.batches(group, lambda row: len("".join(row[1])) + 16 * len(row[1])):
                lines, cells = zip(*batch, strict=True)
                columns = (_column(column, typed) for column in zip(*cells, strict=True))
                grid.append(lines, dict(enumerate(columns)))
        for line, table in group:
            columns = (column.combine_chunks() for column in table.columns)
            grid.append(range(line, line + len(table)), dict(enumerate(columns)))


def _column(cells: Sequence[str], typed: bool) -> Cells:
    if not typed:
        return pa.array(cells, pa.string())
    return _typed.from_values([c.number if type(c) is Stored else c or None for c in cells])
