"""Turns the features of Vowpal Wabbit's text into fields, alike in every decision of a log.

`|User age:31 city=Oslo new` gives `User.age`, a number, and `User.city`, a category. A bare word
such as `new` is a column of ones and zeros in a table, and one of `User.tags` in an event.
"""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, cast

from lmcts.tables import _typed
from lmcts.tables._events import Event, Events, Fields, Logged, notes_of
from lmcts.tables._options import Options
from lmcts.tables._storage import Grid, Spooled
from lmcts.tables._table import MAX_ACTIONS, Table
from lmcts.tables._vw_text import SINGLE_LINE, Decision, Features

_MOST_DENSE_FIELDS = 1000
_ROWS_AT_ONCE = 2048


def _dotted(namespace: str, name: str) -> str:
    return f"{namespace}.{name}" if namespace else name


class _Naming:
    """What the features of one side, the contexts or the items, turn out to be over a whole log."""

    def __init__(self) -> None:
        self.numbers: dict[str, None] = {}
        self.words: dict[str, None] = {}  # Gathered only while they are few.
        self.categories: dict[str, None] = {}
        self._repeated: set[str] = set()

    def note(self, features: Features) -> None:
        met = set()
        for (namespace, name), value in features.items():
            field, equals, _ = name.partition("=")
            if value != 1:
                self.numbers[_dotted(namespace, name)] = None
            elif equals and field:
                field = _dotted(namespace, field)
                if field in met:
                    self._repeated.add(field)
                met.add(field)
                self.categories[field] = None
            elif len(self.words) <= _MOST_DENSE_FIELDS:
                self.words[_dotted(namespace, name)] = None

    def category(self, namespace: str, name: str) -> tuple[str, str] | None:
        """The field and the value of `field=value`, if that field never has two values."""
        field, _, value = name.partition("=")
        field = _dotted(namespace, field)
        clashes = field in self._repeated or field in self.numbers or field in self.words
        return (field, value) if value and not clashes and field in self.categories else None

    def fields(self, features: Features) -> Fields:
        """An absent number is 0, and is written out unless there are very many."""
        few = len(self.numbers) <= _MOST_DENSE_FIELDS
        fields: Fields = dict.fromkeys(self.numbers, 0.0) if few else {}
        for (namespace, name), value in features.items():
            if (dotted := _dotted(namespace, name)) in self.numbers:
                fields[dotted] = value
            elif category := self.category(namespace, name):
                fields[category[0]] = category[1]
            else:
                tags = _dotted(namespace, "tags")
                while tags in self.numbers or tags in self.categories:
                    tags += "_"
                fields.setdefault(tags, []).append(name)
        return fields

    def row(self, features: Features) -> Fields:
        """As a table holds them, with a column for each word."""
        return dict(
            (_dotted(*key) not in self.numbers and self.category(*key)) or (_dotted(*key), value)
            for key, value in features.items()
        )


def finish(source: str, logs: list[Logged], options: Options) -> Table | Events:
    """A table if the log is single-line and its features fit one, and else events."""
    contexts, items = _Naming(), _Naming()
    numbered = logs[0].form[0] == SINGLE_LINE
    actions: set[Any] = set()
    listed = False
    for decision in chain.from_iterable(logs):
        contexts.note(decision.shared)
        if numbered:
            actions.update(decision.actions)
            listed = listed or len(decision.actions) > 1
        else:
            for features in decision.actions:
                items.note(features)
    if len(actions) > MAX_ACTIONS:
        raise ValueError(
            f"{source} has {len(actions):,} actions; expected at most {MAX_ACTIONS:,} "
            "in the single-line form"
        )
    every = sorted(actions)
    if numbered and (columns := _columns(logs, contexts)) is not None:
        grids = [_grid(log, contexts, columns, every if listed else None) for log in logs]
        table = Table(source, grids, options)
        table.notes += notes_of(logs)
        return table

    def event(decision: Decision) -> Event:
        if numbered:
            offer = _offer(decision, every)
            chosen = offer.index(cast(int, decision.actions[0]))
            fields = [{"id": str(action)} for action in offer]
        else:
            chosen = decision.chosen
            fields = [items.fields(cast(Features, features)) for features in decision.actions]
        where = f"{decision.source}, line {decision.line}"
        context = contexts.fields(decision.shared)
        return Event(context, fields, chosen, decision.cost, decision.probability, where)

    return Events(source, logs, options, event)


def _offer(decision: Decision, every: list[int]) -> list[int]:
    """A label that lists no other action leaves all on offer."""
    return sorted(cast(list[int], decision.actions)) if len(decision.actions) > 1 else every


def _columns(logs: list[Logged], naming: _Naming) -> dict[str, bool] | None:
    """Whether each column is categorical. None if they are too many."""
    columns: dict[str, bool] = {}
    for decision in chain.from_iterable(logs):
        columns |= {name: type(value) is str for name, value in naming.row(decision.shared).items()}
        if len(columns) > _MOST_DENSE_FIELDS:
            return None
    return columns


def _grid(log: Logged, naming: _Naming, columns: dict[str, bool], every: list[int] | None) -> Grid:
    roles = {"action": "action", "cost": "cost", "propensity": "probability"}
    if every:
        roles["available"] = "available"
    for role in roles:
        while roles[role] in columns:
            roles[role] += "_"
    blocks = Spooled(log.spool, len(columns) + len(roles))
    decisions: Iterator[Decision] = iter(log)
    while block := list(islice(decisions, _ROWS_AT_ONCE)):
        rows = [naming.row(decision.shared) for decision in block]
        values: list[list[Any]] = [
            [row.get(name, None if categorical else 0.0) for row in rows]
            for name, categorical in columns.items()
        ]
        values += map(
            list, zip(*((d.actions[0], d.cost, d.probability) for d in block), strict=True)
        )
        if every:
            values.append([_offer(decision, every) for decision in block])
        blocks.append([d.line for d in block], dict(enumerate(map(_typed.from_values, values))))
    declared = {index for index, categorical in enumerate(columns.values()) if categorical}
    names = [*columns, *roles.values()]
    return Grid(names, blocks, log.form, declared, roles=roles, source=log.source)
