"""Where a table's rows get their candidates: from a table of items, or from one of its columns."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from lmcts import tables
from lmcts._core.types import Indices
from lmcts.offline._log.block import Block, Flags, Item, Objects, objects, records
from lmcts.offline._log.log import Known
from lmcts.tables import as_category, counted, listed, quoted

MAX_ITEMS = 100_000

_spelled = lru_cache(maxsize=1 << 14, typed=True)(as_category)


def name_of(item: Item, key: str) -> str:
    """An item is known by its identifier, or else by its features."""
    if (given := item.get(key)) is not None:
        return _spelled(given) if isinstance(given, str | int) else as_category(given)
    return " ".join(
        name if value == 1 else f"{name}={value}"
        for name, value in sorted(tables.flattened(item).items())
    )


class Names:
    """Numbers the items as they come. Those past `MAX_ITEMS` share the last number."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}

    @property
    def values(self) -> list[str]:
        return list(self._codes)

    def codes(self, items: Sequence[Item], key: str) -> Indices:
        return np.array([self._code(name_of(item, key)) for item in items], dtype=np.int64)

    def known(self, items: Sequence[Item], key: str) -> Indices:
        """−1 for an item that has no number."""
        return np.array([self._codes.get(name_of(item, key), -1) for item in items], dtype=np.int64)

    def _code(self, name: str) -> int:
        if name not in self._codes and len(self._codes) >= MAX_ITEMS:
            name = "(other items)"
        return self._codes.setdefault(name, len(self._codes))


@dataclass
class ItemTable:
    """An item for each of the log's actions.

    Attributes:
        key: The field that holds the action.
        categories: The categorical fields, and how many categories each has.
    """

    items: Objects
    key: str
    categories: dict[str, int]
    report: list[str]

    def completed(self, block: Block) -> Block:
        if block.offers is None:
            whole = objects([self.items.tolist()] * len(block))
            return replace(block, candidates=whole, chosen=block.played)
        candidates = objects([self.items[offer].tolist() for offer in block.offers])
        earlier: Flags = np.arange(len(self.items)) < block.played[:, None]
        return replace(block, candidates=candidates, chosen=(block.offers & earlier).sum(axis=1))


def column_of(table: tables.Table, items: Any) -> str | None:
    """The log's column that `items` names, or None if it is a table of its own."""
    if not isinstance(items, str | int):
        return None
    if table.matches(items) or not Path(str(items)).expanduser().exists():
        return table.find(items, "items, which names no file,")
    return None


def bare_catalogue(actions: Sequence[Any], known: Known) -> ItemTable:
    """Items that are only names."""
    columns = known.item_columns or {"id": ()}
    if len(columns) > 1 or None in columns.values():
        raise ValueError(
            f"the policy knows items by {listed(list(columns))}, but the log has only their names; "
            "expected --items, a table of those columns"
        )
    (key,) = columns
    return ItemTable(objects([{key: action} for action in actions]), key, {}, [])


@contextmanager
def without_flags() -> Iterator[None]:
    """The reader's flags are for the log, so its advice to give one needs correcting."""
    try:
        yield
    except ValueError as error:
        if re.search(r" --[a-z]", str(error)):
            error.args = (f"{error}. No flag applies to a table of items: change that file",)
        raise


@without_flags()
def read_catalogue(
    source: Any, column: str, actions: Sequence[Any] | None, known: Known
) -> ItemTable:
    """`column` is the name of the log's column of actions. With no `actions`, it is every item."""
    if not isinstance(source, str | os.PathLike) and not hasattr(source, "columns"):
        raise TypeError(
            f"items is a {type(source).__name__}; expected a path, a data frame or a column's name"
        )
    table = tables.read(source, wanted=[column])
    if (key := key_of(table, column, actions, known)) is None:
        wanted = "each item's name" if actions is None else "the log's actions"
        raise ValueError(
            f"{table.source} has the columns {listed(table.names)}; expected {wanted} in one named "
            f"{quoted(column)} or 'id', or in the first"
        )
    if actions is None:
        actions = tables.label_set(table, key, "item", limit=MAX_ITEMS).values
    row_of: dict[str, int] = {}
    for row, name in enumerate(names_in(table, key, "item")):
        if row_of.setdefault(name, row) != row:
            raise table.refusal("item", key, [row], "each item once, but an earlier row has it too")
    for names in tables.spellings(both := [*row_of, *map(as_category, actions)]):
        if len(rows := {row_of[both[at]] for at in names if both[at] in row_of}) == 1:
            row_of |= dict.fromkeys((both[at] for at in names), *rows)
    if absent := [action for action in actions if as_category(action) not in row_of]:
        raise ValueError(
            f"{table.source} has no {quoted(key)} of {listed(absent, 5)}; expected a row for each "
            "of the log's actions"
        )
    if known.item_columns is None:
        features = tables.context(table, [key])
    else:
        learned = {k: v for k, v in known.item_columns.items() if table.matches(k) != [key]}
        features = tables.known_context(table, [key], learned)
        key = next((name for name in known.item_columns if name not in learned), key)
    fields = records(features.frame)
    items = [{key: action} | fields[row_of[as_category(action)]] for action in actions]
    report = tables.report(table, features)
    if spare := table.rows - len(actions):
        report.append(f"  not offered, since the log never shows them: {counted(spare, 'item')}")
    sizes = {name: features.frame[name].nunique() for name in features.of_kind("categorical")}
    return ItemTable(objects(items), key, {key: len(actions)} | sizes, report)


def key_of(
    table: tables.Table, column: str, actions: Sequence[Any] | None, known: Known
) -> str | None:
    """The column that is named like the log's, else "id", else the first if it has the actions.

    With no log, it is the first that tells the items apart and is not a number to the policy.
    """
    if named := table.matches(column) or table.matches("id"):
        return named[0]
    values = (set(map(as_category, table.values(name))) for name in table.names)
    if actions is not None:
        return table.names[0] if set(map(as_category, actions)) <= next(values) else None
    numbers = (name for name, kinds in (known.item_columns or {}).items() if kinds is None)
    unfit = table.unnamed.union(*map(table.matches, numbers))
    pairs = zip(table.names, values, strict=True)
    return next((n for n, found in pairs if n not in unfit and len(found) == table.rows), None)


def names_in(table: tables.Table, column: str, role: str) -> list[str]:
    """A column of identifiers, of which there may be any number."""
    names = list(map(as_category, table.values(column)))
    if rows := [row for row, name in enumerate(names) if not name]:
        raise table.refusal(role, column, rows, "a value in every row")
    return names


def chosen_among(
    part: tables.Table, column: str, candidates: Sequence[Sequence[Item]], key: str
) -> Indices:
    """Each row's action, as an index. It is an item's identifier, or an index if they have none."""
    actions = names_in(part, column, "action")
    chosen = np.empty(part.rows, np.int64)
    for row, (items, action) in enumerate(zip(candidates, actions, strict=True)):
        if any(item.get(key) is not None for item in items):
            names, kind = [name_of(item, key) for item in items], f"the {quoted(key)} of one"
        else:
            names, kind = list(map(str, range(len(items)))), "the index, from 0, of one"
        if action not in names:
            expected = f"{kind} of the row's {counted(len(items), 'item')}: {listed(names, 5)}"
            raise part.refusal("action", column, [row], expected)
        chosen[row] = names.index(action)
    return chosen
