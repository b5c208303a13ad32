"""Gives a saved policy the vectors, tags, dicts and times that a program taught it from.

The reader makes no features of those by itself.
"""

import ast
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast

from lmcts import tables
from lmcts.offline._log.block import Objects, objects

_ROWS_AT_ONCE = 1000
_UNREADABLE = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


@dataclass
class _AsSent:
    """A column whose values are kept whole. `parse` is for those that are text."""

    column: str
    parse: Callable[[str], Any]
    expected: str
    has_gaps: bool = False

    def read(self, part: tables.Table) -> Objects:
        values = _values(part, self.column)
        for row, value in enumerate(values):
            if isinstance(value, str):
                try:
                    values[row] = self.parse(value.strip())
                except _UNREADABLE:
                    expected = f"{self.expected}, as the policy learned from"
                    raise part.refusal("value", self.column, [row], expected) from None
        return objects(values)


def policy_context(
    table: tables.Table, without: Collection[str], known: Mapping[Any, Sequence[str] | None]
) -> tables.Context:
    """`tables.known_context`, and the columns that it cannot read."""
    barred = {*without, *(name for given in table.options.exclude for name in table.matches(given))}
    whole, plain = {}, {}
    for key, categories in known.items():
        name = str(key)
        while not table.matches(name) and "." in name:
            name = name.rpartition(".")[0]
        columns = [column for column in table.matches(name) if column not in barred]
        if len(columns) == 1 and str(key) in (f"{name}.hour", f"{name}.weekday"):
            whole[name] = _AsSent(columns[0], datetime.fromisoformat, "a time in ISO 8601")
        elif len(columns) == 1 and _holds_collections(table, columns[0]):
            whole[name] = _AsSent(columns[0], _collection, "a list or a dict")
        else:
            plain[key] = categories
    found = tables.known_context(table, [*without, *(f.column for f in whole.values())], plain)
    found.features |= cast(Any, whole)
    return found


def report(features: tables.Context) -> list[str]:
    plain = {*features.numeric, *features.categorical}
    names = tables.listed([name for name in features.features if name not in plain])
    return [tables.terminal_text(f"  given to the policy whole: {names}")] if names else []


def _values(part: tables.Table, column: str) -> list[Any]:
    pairs = zip(part.values(column), part.cells(column).is_valid().to_pylist(), strict=True)
    return [value if present else None for value, present in pairs]


def _collection(text: str) -> Any:
    """As JSON or Python writes it."""
    with suppress(ValueError):
        return json.loads(text)
    return ast.literal_eval(text)


def _holds_collections(table: tables.Table, column: str) -> bool:
    """By its first value."""
    values = (v for part in table.parts(_ROWS_AT_ONCE, [column]) for v in _values(part, column))
    first = next((value for value in values if value is not None), None)
    if isinstance(first, str) and first.lstrip().startswith(("[", "{")):
        with suppress(*_UNREADABLE):
            first = _collection(first.strip())
    return isinstance(first, list | dict)
