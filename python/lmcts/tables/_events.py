"""A log whose every decision lists its own items, as Vowpal Wabbit and Personalizer write it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Self, TypeAlias

from lmcts._core.display import terminal_text
from lmcts._features import loose_hash
from lmcts.tables._options import Options
from lmcts.tables._output import counted, listed, quoted
from lmcts.tables._spool import RowSize, Spool, rows_that_fit

Fields: TypeAlias = dict[Any, Any]

_EVENTS_DESCRIBED = 200
_GROWTH = 4  # Python's objects take at least so many times the room that they take in the spool.


@dataclass(slots=True)
class Event:
    """One decision and what it cost.

    Attributes:
        chosen: An index into `items`.
        probability: Of that choice, given the slots before it.
        weight: How many events this one stands for, if the logger dropped some at random.
        position: The slot, from 0, if the request had several.
        subject: Whom it was for, if the log says so apart from the context.
        control: Whether it is of a control group, which always gets the baseline.
    """

    source: str
    line: int
    context: Fields
    items: list[Any]
    chosen: int
    cost: float
    probability: float
    weight: float = 1.0
    position: int | None = None
    subject: Any = None
    control: bool = False

    @property
    def where(self) -> str:
        return f"{self.source}, line {self.line}"


class Events:
    """The labelled events of one or more files, which can be gone through again and again.

    Attributes:
        source: The path, for messages.
        spool: The events as they were parsed. Each slot of a request is one.
        form: Phrases that say how the source was read.
        skipped: How many events were passed over, for each reason.
        slots: Whether any event has a position.
        subjects: Whether any has a subject.
    """

    def __init__(self, source: str, options: Options) -> None:
        self.source, self.options, self.spool = source, options, Spool[Event]()
        self.form, self.skipped = list[str](), Counter[str]()
        self.slots = self.subjects = False
        self._excluded, self._size = set[str](), RowSize()
        self._named: Callable[[Event], Event] = lambda event: event

    def add(self, event: Event) -> None:
        self._size.add(self.spool.append(event), 1)
        self.slots |= event.position is not None
        self.subjects |= event.subject is not None

    def finished(self, named: Callable[[Event], Event] | None = None) -> Self:
        """Once all files are read. `named` turns an event's features into fields."""
        self._named = named or self._named
        self._excluded = self._fields_named(self.options.exclude)
        return self

    @property
    def rows(self) -> int:
        return len(self.spool)

    @property
    def notes(self) -> list[str]:
        return [f"skipped {counted(n, 'event')} {reason}" for reason, n in self.skipped.items()]

    @property
    def capacity(self) -> int:
        """How many events may be held at once."""
        return rows_that_fit(_GROWTH * self._size.most)

    def __iter__(self) -> Iterator[Event]:
        for event in map(self._named, self.spool):
            if self._excluded:
                event.context = _without(event.context, self._excluded, "")
                event.items = [_without(item, self._excluded, "") for item in event.items]
            yield event

    def report(self) -> list[str]:
        """Lines that say how the log was read, safe to print."""
        sides: dict[str, dict[str, None]] = {"context": {}, "item": {}}
        for event in islice(self, _EVENTS_DESCRIBED):
            sides["context"] |= dict.fromkeys(_field_names(event.context))
            sides["item"] |= dict.fromkeys(chain(*map(_field_names, event.items)))
        lines = [f"Read {counted(self.rows, 'event')} from {self.source} ({'; '.join(self.form)})"]
        lines += [f"  {side} fields: {listed([*names]) or 'none'}" for side, names in sides.items()]
        if self._excluded:
            lines.append(f"  left out {listed(sorted(self._excluded))}: excluded")
        return [terminal_text(line) for line in (*lines, *(f"  {note}" for note in self.notes))]

    def _fields_named(self, given: Collection[object]) -> set[str]:
        """The fields that `--exclude` means. Each entry is one, or several with commas between."""
        asked = {loose_hash(part): part for entry in given for part in str(entry).split(",")}
        seen: set[str] = set()
        for event in self if asked else ():
            fresh = set(chain(*map(_field_names, (event.context, *event.items)))) - seen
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


def _field_names(fields: Fields, prefix: str = "") -> Iterator[str]:
    """The dotted names that an agent gives these features."""
    for key, value in fields.items():
        if groups := _groups(value):
            for group in groups:
                yield from _field_names(group, f"{prefix}{key}.")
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
