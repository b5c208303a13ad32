"""JSON Lines, or one JSON array: an object for each row."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from lmcts.tables import _lines, _typed
from lmcts.tables._grid import Grid, require_width
from lmcts.tables._spool import Spool

_LEAST_SIZE = 2000  # What a short record counts for, since its absent keys take room too.
_OPENING, _COMMA = re.compile(r"\s*\[\s*"), re.compile(r"\s*,\s*")


def parse(text: str, line: int) -> Any:
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        raise ValueError(
            f"line {line + error.lineno - 1} is not JSON ({error.msg}); expected one object a row"
        ) from None
    except RecursionError:
        raise ValueError(f"line {line} is nested too deeply; expected one object a row") from None
    except ValueError:
        raise ValueError(f"line {line} holds a number of too many digits") from None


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


def read_lines(lines: Iterable[tuple[int, str]], spool: Spool[Any]) -> Grid:
    records = ((line, (parse(text, line), len(text))) for line, text in lines)
    return _filled(Grid(spool, [], ["JSON Lines"]), records, "line")


def read_array(lines: _lines.Lines, spool: Spool[Any]) -> Grid:
    return _filled(Grid(spool, [], ["JSON"], unit=""), enumerate(_members(lines), 1), "row")


def _members(lines: _lines.Lines) -> Iterator[tuple[Any, int]]:
    """An array's members and their lengths, as they come. It may be all on one line."""
    decoder, text, before, line = json.JSONDecoder(), "", _OPENING, lines.count + 1
    while chunk := lines.characters(_lines.CHUNK):
        text, at = text + chunk, 0
        with suppress(ValueError, RecursionError):  # The rest of this member may be yet to come.
            while start := before.match(text, at):
                (member, at), before = decoder.raw_decode(text, start.end()), _COMMA
                yield member, at - start.end()
        line, text = line + text.count("\n", 0, at), text[at:]
        if len(text) > _lines.LONGEST:
            raise ValueError(
                f"the row after line {line} is not JSON, or is too long; expected at most "
                f"{_lines.LONGEST:,} characters"
            )
    parse(text if before is _OPENING else "[{}" + text, line)


def _filled(grid: Grid, records: Iterable[tuple[int, tuple[Any, int]]], unit: str) -> Grid:
    """Keys may come in any order, or be absent."""
    indices: dict[str, int] = {}
    for block in _lines.batches(records, lambda record: max(record[1][1], _LEAST_SIZE)):
        rows = []
        for line, (record, _) in block:
            if not isinstance(record, dict):
                raise ValueError(f"{unit} {line} is no object; expected one object a row")
            rows.append(flattened(record))
        columns = {}
        for key in dict.fromkeys(chain.from_iterable(rows)):
            index = indices.setdefault(key, len(indices))
            require_width(len(indices))
            columns[index] = _typed.from_values([row.get(key) for row in rows])
        grid.append([line for line, _ in block], columns)
    grid.names, grid.keyed = list(indices), True
    return grid
