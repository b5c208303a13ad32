"""Text whose fields are separated by commas, semicolons, tabs, bars or spaces."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import Any

import pyarrow as pa
from pyarrow import csv as arrow_csv

from lmcts.tables import _header, _lines
from lmcts.tables._body import Row
from lmcts.tables._cells import is_number
from lmcts.tables._grid import Grid, require_width
from lmcts.tables._options import Options
from lmcts.tables._output import quoted
from lmcts.tables._spool import Spool

# Ties go to the earlier one: a file of semicolons often has a comma in every number.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_LONGEST_FIELD = 10_000_000
_BLOCK = 1 << 19  # Arrow parses a third faster where a block fits the processor's cache.


def read(
    lines: _lines.Lines,
    sample: list[str],
    options: Options,
    wanted: Collection[str],
    spool: Spool[Any],
) -> Grid:
    # The limit is the process's own. It is never lowered, since another thread may be reading.
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_FIELD))
    separator = options.separator or _separator(sample, wanted)
    grid = _header.from_rows(_split(lines, separator), options, wanted, spool)
    grid.form.insert(0, f"separated by {_SEPARATORS.get(separator, quoted(separator))}")
    grid.separator = separator
    return grid


def _reader(lines: Iterable[str], separator: str, strict: bool) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _separator(sample: list[str], wanted: Collection[str]) -> str:
    """The separator that gives the most lines one width."""
    found = {}
    for separator in _SEPARATORS:
        try:
            found[separator] = _header.usual_width(list(_reader(sample, separator, strict=False)))
        except csv.Error:  # The whole line was taken as one field, and is too long for that.
            found[separator] = 1, 0
    spaced_width, spaced = found.pop(" ")
    best = max(found, key=lambda separator: found[separator][1])
    width, count = found[best]
    looks_spaced = spaced > count and (spaced_width > width or spaced > 2 * count)
    if looks_spaced and not (len(wanted) == 1 and _are_names(sample, *wanted)):
        return " "
    return best if count else ","


def _are_names(sample: list[str], wanted: str) -> bool:
    """Whether these lines are one column whose values may hold spaces."""
    first, words = sample[0].lower().split(), " ".join(sample).split()
    return len(first) == 1 or not (wanted.lower() in first or any(map(is_number, [wanted, *words])))


def _split(lines: _lines.Lines, separator: str) -> Iterator[Row]:
    """Arrow takes each chunk that is a plain table, and `csv` the head and any other."""
    head, line = _header.HEAD_ROWS, lines.count + 1
    while chunk := lines.read(0 if head else _lines.CHUNK):
        count = lines.count + 1 - line
        if not head and (table := _plain(chunk, separator)) is not None and len(table) == count:
            yield line, table
            line += count
            continue
        reader, first = _reader(chain(io.StringIO(chunk), lines), separator, strict=True), line
        try:
            while reader.line_num < count:
                yield line, (cells := next(reader))
                line, head = first + reader.line_num, head and head - bool("".join(cells).strip())
        except csv.Error as error:
            raise ValueError(
                f"line {line} cannot be split ({error}); expected a closing quote for each opening "
                "one. Mend that line, or give --separator or --skip-lines if the table was misread"
            ) from None


def _plain(chunk: str, separator: str) -> Any:
    """An Arrow table of text, if all rows have one width and Arrow reads quotes as `csv` would."""
    first, last = chunk[: chunk.find("\n")], chunk[chunk.rfind("\n", 0, -1) :]
    if separator == " " or not separator.isascii() or ' "' in chunk or last.count('"') % 2:
        return None
    try:
        require_width(width := len(next(_reader([first], separator, strict=False))))
        text, names = chunk.encode(), list(map(str, range(width)))
        return arrow_csv.read_csv(
            pa.py_buffer(text),
            arrow_csv.ReadOptions(use_threads=False, block_size=_BLOCK, column_names=names),
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            arrow_csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.string())
            ),
        )
    except (ValueError, csv.Error):
        return None
