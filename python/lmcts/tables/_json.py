"""JSON Lines, or one JSON array: an object for each row."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from lmcts.tables import _lines, _typed
from lmcts.tables._spool import Spool
from lmcts.tables._storage import Grid, Spooled, require_width

_RECORDS_AT_ONCE = 2048
_OPENING, _COMMA = re.compile(r"\s*\[\s*"), re.compile(r"\s*,\s*")


def parse(text: str, line: int) -> Any:
    try:
        return json.loads(text.lstrip("\ufeff"))
    except json.JSONDecodeError as error:
        raise ValueError(
            f"line {line + error.lineno - 1} is not JSON ({error.msg}); expected one object a row"
        ) from None
    except RecursionError:
        raise ValueError(f"line {line} is nested too deeply; expected one object a row") from None
    except ValueError:
        raise ValueError(f"line {line} holds a number of too many digits") from None


def parse_lines(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, Any]]:
    return ((line, parse(text.strip(), line)) for line, text in lines if text.strip())


def parse_array(pieces: Iterator[str], line: int) -> Iterator[Any]:
    """An array's members, as they come. The text may be cut anywhere."""
    decoder, text, before = json.JSONDecoder(), "", _OPENING
    while chunk := _lines.chunk(pieces):
        text, at = text + "".join(chunk), 0
        with suppress(ValueError, RecursionError):  # The rest of this member may be yet to come.
            while start := before.match(text, at):
                (member, at), before = decoder.raw_decode(text, start.end()), _COMMA
                yield member
        line, text = line + text.count("\n", 0, at), text[at:]
        if len(text) > _lines.LONGEST:
            raise ValueError(
                f"the row after line {line} is not JSON, or is too long; expected at most "
                f"{_lines.LONGEST:,} characters"
            )
    parse(text if before is _OPENING else "[{}" + text, line)


def flattened(record: dict[str, Any]) -> dict[str, Any]:
    """The leaves of nested objects, under dotted names."""
    if dict not in map(type, record.values()):
        return record
    leaves: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            leaves |= {f"{key}.{name}": leaf for name, leaf in flattened(value).items()}
        else:
            leaves[key] = value
    return leaves


def read(records: Iterator[tuple[int, Any]], form: str, unit: str, spool: Spool[Any]) -> Grid:
    """Objects whose keys may come in any order, or be absent. `unit` is what their numbers are."""
    blocks = Spooled(spool, unit=unit)
    indices: dict[str, int] = {}
    while block := list(islice(records, _RECORDS_AT_ONCE)):
        rows = []
        for line, record in block:
            if not isinstance(record, dict):
                raise ValueError(f"{unit or 'row'} {line} is no object; expected one object a row")
            rows.append(flattened(record))
        columns = {}
        for key in dict.fromkeys(chain.from_iterable(rows)):
            index = indices.setdefault(key, len(indices))
            require_width(len(indices))
            columns[index] = _typed.from_values([row.get(key) for row in rows])
        blocks.append([line for line, _ in block], columns)
    return Grid(list(indices), blocks, [form], keyed=True)
