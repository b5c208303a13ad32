"""Text as numbers, where the decimal mark may be a point or a comma."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lmcts._core.types import Floats
from lmcts.tables import _cells
from lmcts.tables._cells import Cells

_EVIDENCE_ROWS = 1000


def shown_mark(blocks: Iterable[list[Cells]]) -> str | None:
    """The mark that a file's first rows of text show beyond doubt: 0,5 does, and 1,234 does not."""
    samples, left = [], _EVIDENCE_ROWS
    for block in blocks:
        samples += [pc.unique(cells[:left]) for cells in block]
        left -= len(block[0])
        if left <= 0:
            break
    sample = pc.utf8_trim_whitespace(pa.chunked_array(samples, pa.string()))
    sample = sample.filter(pc.match_substring_regex(sample, "[.,]"))
    points, commas = (~np.isnan(_cells.numbers(sample, mark)) for mark in ".,")
    lead = int(points.sum() - commas.sum())
    return "." if lead > 0 else "," if lead < 0 else None


def plain_numbers(cells: Cells, mark: str | None) -> Floats | None:
    """The quick way, for a column of nothing but digits and this decimal mark."""
    if mark != ".":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        if mark == ",":
            cells = pc.replace_substring(cells, ",", ".")
    try:
        _cells.floats(cells[:100])  # Arrow reads on past a cell that is no number, and slowly.
        return _cells.floats(cells)
    except pa.ArrowInvalid:
        return None


def written_numbers(cells: Cells, mark: str, truths: dict[str, float]) -> Floats:
    """NaN where a cell is no number. Each distinct text is read once."""
    distinct = pc.unique(cells)
    values = _cells.numbers(distinct, mark)
    if truths:
        values = np.where(np.isnan(values), _cells.truths(distinct, truths), values)
    found: Floats = values[pc.index_in(cells, distinct).to_numpy()]
    return found


def better_mark(cells: Cells) -> str | None:
    """The mark by which more of these cells are numbers."""
    points, commas = (np.isnan(written_numbers(cells, mark, {})).sum() for mark in ".,")
    return "." if points < commas else "," if commas < points else None
