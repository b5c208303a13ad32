"""Text whose fields are separated by commas, semicolons, tabs, bars or spaces."""

import csv
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import pyarrow as pa
from pyarrow import csv as arrow_csv

from lmcts.tables import _grid, _lines
from lmcts.tables._body import Row
from lmcts.tables._options import Options
from lmcts.tables._output import quoted
from lmcts.tables._spool import Spool
from lmcts.tables._storage import Grid

# Ties go to the earlier one: a file of semicolons often has a comma in every number.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_LONGEST_FIELD = 10_000_000


def read(
    lines: Iterable[str],
    sample: list[str],
    options: Options,
    wanted: Collection[str],
    spool: Spool[Any],
) -> Grid:
    # The limit is the process's own. It is never lowered, since another thread may be reading.
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_FIELD))
    separator = options.separator or _separator(sample, lone=len(wanted) == 1)
    rows = _split(iter(lines), separator, options.skip_lines + 1)
    grid = _grid.from_rows(rows, options.header, wanted, spool)
    grid.form.insert(0, f"separated by {_SEPARATORS.get(separator, quoted(separator))}")
    grid.separator = separator
    return grid


def _reader(lines: Iterable[str], separator: str, strict: bool) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _separator(sample: list[str], lone: bool) -> str:
    """The separator that gives the most lines one width. A `lone` column may hold spaces."""
    found = {}
    for separator in _SEPARATORS:
        try:
            found[separator] = _grid.usual_width(list(_reader(sample, separator, strict=False)))
        except csv.Error:  # The whole line was taken as one field, and is too long for that.
            found[separator] = 1, 0
    spaced_width, spaced = found.pop(" ")
    best = max(found, key=lambda separator: found[separator][1])
    width, count = found[best]
    one_name = lone and len("".join(sample[:1]).split()) == 1
    if not one_name and spaced > count and (spaced_width > width or spaced > 2 * count):
        return " "
    return best if count else ","


def _split(lines: Iterator[str], separator: str, line: int) -> Iterator[Row]:
    """Arrow takes each chunk that is a plain table, and `csv` the head and any other."""
    head = _grid.SAMPLE_ROWS
    while chunk := list(islice(lines, 1)) if head else _lines.chunk(lines):
        if not head and (table := _plain(chunk, separator)) is not None:
            yield line, table
            line += len(chunk)
            continue
        reader, first = _reader(chain(chunk, lines), separator, strict=True), line
        try:
            while reader.line_num < len(chunk):
                yield line, (cells := next(reader))
                line, head = first + reader.line_num, head and head - bool("".join(cells).strip())
        except csv.Error as error:
            raise ValueError(
                f"line {line} cannot be split ({error}); expected a closing quote for each opening "
                "one. Mend that line, or give --separator or --skip-lines if the table was misread"
            ) from None


def _plain(chunk: list[str], separator: str) -> Any:
    """An Arrow table of text, if each line is a row and all have one width."""
    text = "".join(chunk).encode()
    if separator == " " or not separator.isascii() or b' "' in text or chunk[-1].count('"') % 2:
        return None
    try:
        names = list(map(str, range(len(next(_reader(chunk[:1], separator, strict=False))))))
        table = arrow_csv.read_csv(
            pa.py_buffer(text),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
            arrow_csv.ParseOptions(delimiter=separator),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except (pa.ArrowInvalid, csv.Error):
        return None
    return table if len(table) == len(chunk) else None
