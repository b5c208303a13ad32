"""A log whose every decision lists its own items, as Vowpal Wabbit and Personalizer write it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, TypeAlias

from lmcts._core.display import terminal_text
from lmcts._features import loose_hash
from lmcts.tables._options import Options
from lmcts.tables._output import counted, listed, quoted
from lmcts.tables._spool import Spool

Fields: TypeAlias = dict[str, Any]

_EVENTS_AT_ONCE = 256
_EVENTS_DESCRIBED = 200


@dataclass(slots=True)
class Event:
    """One decision and what it cost.

    Attributes:
        chosen: An index into `items`.
        probability: Of that choice, given the slots before it.
        where: The file and the line, for messages.
        weight: How many events this one stands for, if the logger dropped some at random.
        position: The slot, from 0, if the request had several.
        placed: The items that the request's earlier slots took.
    """

    context: Fields
    items: list[Fields]
    chosen: int
    cost: float
    probability: float
    where: str
    weight: float = 1.0
    position: int | None = None
    placed: tuple[int, ...] = ()


@dataclass
class Logged:
    """What one file holds, parsed once and kept in a spool.

    Attributes:
        skipped: How many events were passed over, for each reason.
        text: The fields that hold free text.
    """

    source: str
    form: list[str]
    spool: Spool[Any]
    rows: int = 0
    slots: bool = False
    skipped: Counter[str] = field(default_factory=Counter)
    text: set[str] = field(default_factory=set)
    tickets: list[int] = field(default_factory=list)

    def keep(self, records: Iterator[Any]) -> None:
        while block := list(islice(records, _EVENTS_AT_ONCE)):
            self.rows += len(block)
            self.tickets.append(self.spool.append(block))

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(map(self.spool.__getitem__, self.tickets))


def notes_of(logs: Iterable[Logged]) -> list[str]:
    skipped = sum((log.skipped for log in logs), Counter[str]())
    return [f"skipped {counted(count, 'event')} {reason}" for reason, count in skipped.items()]


class Events:
    """The labelled events of one or more files, which can be gone through again and again.

    Attributes:
        source: The path, for messages.
        rows: How many events there are. Each slot of a request is one.
        form: Phrases that say how the source was read.
        notes: What was skipped.
        slots: Whether any event has a position.
        text: The fields that hold free text.
    """

    def __init__(
        self,
        source: str,
        logs: list[Logged],
        options: Options,
        finish: Callable[[Any], Event] = lambda event: event,
    ) -> None:
        self.source, self.options, self._logs, self._finish = source, options, logs, finish
        self.rows, self.slots = sum(log.rows for log in logs), any(log.slots for log in logs)
        self.form = list(dict.fromkeys(phrase for log in logs for phrase in log.form))
        self.notes = notes_of(logs)
        self._excluded: set[str] = set()
        self._excluded = self._fields_named(options.exclude)
        self.text = sorted({name for log in logs for name in log.text} - self._excluded)

    def __iter__(self) -> Iterator[Event]:
        for event in map(self._finish, chain.from_iterable(self._logs)):
            if self._excluded:
                event.context = _without(event.context, self._excluded, "")
                event.items = [_without(item, self._excluded, "") for item in event.items]
            yield event

    def parts(self, rows: int = 4096) -> Iterator[list[Event]]:
        events = iter(self)
        while part := list(islice(events, rows)):
            yield part

    def report(self) -> list[str]:
        """Lines that say how the log was read, safe to print."""
        first = list(islice(self, _EVENTS_DESCRIBED))
        sides = {
            "context": [event.context for event in first],
            "item": [item for event in first for item in event.items],
        }
        lines = [f"Read {counted(self.rows, 'event')} from {self.source} ({'; '.join(self.form)})"]
        for side, records in sides.items():
            names = list(dict.fromkeys(name for record in records for name in field_names(record)))
            lines.append(f"  {side} fields: {listed(names) or 'none'}")
        if self._excluded:
            lines.append(f"  left out {listed(sorted(self._excluded))}: excluded")
        return [terminal_text(line) for line in (*lines, *(f"  {note}" for note in self.notes))]

    def _fields_named(self, given: Collection[object]) -> set[str]:
        """The fields that `--exclude` means. Each entry is one, or several with commas between."""
        asked = {loose_hash(part): part for entry in given for part in str(entry).split(",")}
        seen: set[str] = set()
        for event in self if asked else ():
            fresh = set(chain(*map(field_names, (event.context, *event.items)))) - seen
            seen |= fresh
            if fresh and asked.keys() <= set(map(loose_hash, seen)):
                break
        if unknown := sorted(asked.keys() - set(map(loose_hash, seen))):
            raise ValueError(
                f"--exclude is {quoted(asked[unknown[0]])}; expected a field of {self.source}: "
                f"{listed(sorted(seen), 25)}"
            )
        return {name for name in seen if loose_hash(name) in asked}


def _groups(value: Any) -> list[Fields]:
    """The objects that a value groups features in. Empty if it is a feature itself."""
    groups = value if isinstance(value, list) else [value]
    return groups if all(isinstance(group, dict) for group in groups) else []


def field_names(fields: Fields, prefix: str = "") -> Iterator[str]:
    """The dotted names that an agent gives these features."""
    for key, value in fields.items():
        if groups := _groups(value):
            for group in groups:
                yield from field_names(group, f"{prefix}{key}.")
        else:
            yield prefix + key


def _without(fields: Fields, names: Collection[str], prefix: str) -> Fields:
    kept = {}
    for key, value in fields.items():
        if groups := [_without(group, names, f"{prefix}{key}.") for group in _groups(value)]:
            kept[key] = groups if isinstance(value, list) else groups[0]
        elif prefix + key not in names:
            kept[key] = value
    return kept
