"""Decodes a file of text, and tells its format from the first lines."""

import io
import re
from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain, filterfalse, islice
from typing import IO, Any

import chardet

from lmcts.tables import _arff, _delimited, _grid, _json, _lines, _vw_json, _vw_text
from lmcts.tables._events import Logged
from lmcts.tables._options import Options
from lmcts.tables._spool import Spool
from lmcts.tables._storage import Grid

DSJSON = "DSJSON"

_ENCODINGS = [
    "ascii",
    "utf-8",
    "cp1252",
    *(f"utf-{n}{order}" for n in (16, 32) for order in ("", "-le", "-be")),
]
_MOST_BLANK_LINES = 100_000
_BLOCK = 1 << 16
_NOT_TEXT = (
    "it is not text in UTF-8, UTF-16, UTF-32 or Windows-1252; expected CSV, TSV, JSON Lines, ARFF, "
    "a Vowpal Wabbit log, Parquet or Excel. If it is text, give --encoding"
)


def read(
    source: str, file: IO[bytes], options: Options, wanted: Collection[str], spool: Spool[Any]
) -> Grid | Logged:
    encoding = options.encoding or _encoding(file)
    file.seek(0)
    try:
        with io.TextIOWrapper(file, encoding) as text:
            pieces = iter(partial(text.readline, _lines.LONGEST + 1), "")
            lines = chain([next(pieces, "").removeprefix("\ufeff")], pieces)
            found = _parsed(source, lines, options, wanted, spool)
    except UnicodeDecodeError as error:
        raise ValueError(f"it is not {encoding} text ({error}); give --encoding") from None
    found.form.append(encoding)
    return found


def _encoding(file: IO[bytes]) -> str:
    start = file.read(_BLOCK)
    blocks = chain([start], iter(partial(file.read, _BLOCK), b""))
    excerpt = next(filterfalse(bytes.isascii, blocks), start) + file.read(4)
    found = chardet.detect(excerpt, include_encodings=_ENCODINGS, no_match_encoding=None)
    return (found["encoding"] or "ascii").lower().replace("ascii", "utf-8")


def _parsed(
    source: str, file: Iterator[str], options: Options, wanted: Collection[str], spool: Spool[Any]
) -> Grid | Logged:
    rest = islice(file, options.skip_lines, None)
    head: list[str] = []
    sample: list[str] = []
    size = 0
    for line in islice(rest, _MOST_BLANK_LINES):
        head.append(line)
        size += len(line)
        if "\0" in line and not sample:
            raise ValueError(_NOT_TEXT)
        if line.strip() and not line.startswith("%"):
            sample.append(line)
        if len(sample) == _grid.SAMPLE_ROWS or size > _lines.LONGEST:
            break
    first = options.skip_lines + 1
    lines = _lines.bounded(chain(head, rest), first)
    opening = sample[0].lstrip().lower() if sample else ""
    if opening.startswith("@relation"):
        return _arff.read(enumerate(lines, first), spool)
    if _vw_json.recognises(sample):
        log = Logged(source, [DSJSON], spool)
        _vw_json.read(enumerate(lines, first), log)
        return log
    if re.match(r"\[\s*(\{|$)", opening):
        return _json.read(
            enumerate(_json.parse_array(chain(head, rest), first), 1), "JSON", "", spool
        )
    if any(re.match(r'\s*\{\s*("|$)', line) for line in sample[:3]):
        return _json.read(_json.parse_lines(enumerate(lines, first)), "JSON Lines", "line", spool)
    if options.separator is None and _vw_text.recognises(sample):
        log = Logged(source, [_vw_text.form_of(head)], spool)
        _vw_text.read(enumerate(lines, first), log)
        return log
    return _delimited.read(lines, sample, options, wanted, spool)
