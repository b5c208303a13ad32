"""One transaction that logs decisions, and joins rewards and activations to their events."""

import secrets
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from lmcts._core.checks import MAX_MAGNITUDE
from lmcts.serve._protocol.messages import Refusal
from lmcts.serve._settings import Settings
from lmcts.serve._storage import connections
from lmcts.serve._storage.tables import (
    LOOP,
    RECEIVED,
    counts,
    decode_placed,
    decode_rewards,
    events,
    is_pending,
    pending,
)


@dataclass(slots=True)
class Decided:
    event_id: str
    may_repeat: bool
    active: bool
    request: bytes
    choices: bytes
    model_version: int


@dataclass(slots=True)
class Rewarded:
    event_id: str
    arrived: float
    values: list[tuple[str | None, float]]
    """By slot. None means the first."""
    bounds: tuple[float, float]


@dataclass(slots=True)
class Activated:
    event_id: str
    arrived: float


@dataclass(slots=True)
class Refused:
    requests: int


class Earlier(NamedTuple):
    """The event that has a decision's id already."""

    request: bytes
    choices: bytes


Entry = Decided | Rewarded | Activated | Refused
Outcome = Earlier | Refusal | None


@dataclass(slots=True)
class _Event:
    id: str
    due: float
    active: bool
    rewards: bytes | None
    sums: bytes | None
    choices: bytes
    pending: bool


_FIND = sa.select(*(events.c[name] for name in _Event.__slots__[:-1]), is_pending).where(
    events.c.id.in_(sa.bindparam("ids", expanding=True))
)
_REQUEST = sa.select(events.c.request).where(events.c.id == sa.bindparam("id"))
_UPDATE = events.update().where(events.c.id == sa.bindparam("event_id"))
_NEW = "loop, batch, time, due, default_reward, id, active, choices, request, model_version"
_COUNTS = ", ".join(("loop", *RECEIVED))
# An earlier correction that still waits has the rewards that the model holds, so it stands.
_CORRECT = sa.text(
    "INSERT INTO corrections VALUES (:loop, :event, :learned) ON CONFLICT DO NOTHING"
)


def commit(engine: sa.Engine, entries: list[Entry], settings: Settings) -> list[Outcome]:
    """Store all of the entries, or raise and store none."""
    sought = [
        entry.event_id
        for entry in entries
        if not isinstance(entry, Refused) and (not isinstance(entry, Decided) or entry.may_repeat)
    ]
    # Decisions with new ids depend on nothing that is stored, so they need not take turns.
    with (
        engine.connect() as connection,
        connections.writing(connection, alone=bool(sought), reserve=1),
    ):
        group = _Group(connection, settings, sought)
        outcomes = [group.apply(entry) for entry in entries]
        group.store()
    return outcomes


class _Group:
    """Works out in memory what the entries change, in the order that they came."""

    def __init__(self, connection: sa.Connection, settings: Settings, sought: list[str]) -> None:
        self._connection = connection
        self._settings = settings
        found: Iterable[Any] = connection.execute(_FIND, {"ids": sought}) if sought else ()
        self._known = {row.id: _Event(*row) for row in found}
        self._new: dict[str, Decided] = {}
        self._changed: dict[str, _Event] = {}
        self._learned_rewards: dict[str, bytes | None] = {}
        self._counts: Counter[str] = Counter()
        self._now = time.time()
        self._due = self._now + settings.reward_wait

    def apply(self, entry: Entry) -> Outcome:
        if isinstance(entry, Decided):
            return self._log(entry)
        if isinstance(entry, Refused):
            self._counts["refused_requests"] += entry.requests
            return None
        event = self._find(entry.event_id)
        if isinstance(entry, Rewarded):
            return self._reward(event, entry)
        if event and event.pending and entry.arrived <= event.due:
            event.active = True
            self._changed[event.id] = event
        return None

    def store(self) -> None:
        connection, now, due = self._connection, self._now, self._due
        if new := self._new.values():
            batch, default = secrets.randbits(62) + 1, float(self._settings.default_reward)
            shared = (LOOP, batch, now, due, default)
            rows = [
                (*shared, e.event_id, e.active, e.choices, e.request, e.model_version) for e in new
            ]
            connections.insert(connection, events, _NEW, rows)
            size = sum([len(event.request) + len(event.choices) for event in new])
            connections.insert(
                connection, pending, "loop, due, batch, size", [(LOOP, due, batch, size)]
            )
        if self._changed:
            changes = [
                {"event_id": e.id, "active": e.active, "rewards": e.rewards, "sums": e.sums}
                for e in self._changed.values()
            ]
            connection.execute(_UPDATE, changes)
        if learned := self._learned_rewards.items():
            late = [{"loop": LOOP, "event": event, "learned": held} for event, held in learned]
            connection.execute(_CORRECT, late)
        self._counts["decisions"] = len(new)
        if self._counts.total():
            row = (LOOP, *(self._counts[name] for name in RECEIVED))
            connections.insert(connection, counts, _COUNTS, [row])

    def _find(self, event_id: str) -> _Event | None:
        if event_id not in self._known and (new := self._new.get(event_id)):
            event = _Event(event_id, self._due, new.active, None, None, new.choices, pending=True)
            self._known[event_id] = event
        return self._known.get(event_id)

    def _log(self, entry: Decided) -> Earlier | None:
        if new := self._new.get(entry.event_id):
            return Earlier(new.request, new.choices)
        if event := self._known.get(entry.event_id):
            request = self._connection.execute(_REQUEST, {"id": event.id}).scalar_one()
            return Earlier(request, event.choices)
        self._new[entry.event_id] = entry
        return None

    def _reward(self, event: _Event | None, entry: Rewarded) -> Refusal | None:
        if event is None:
            self._counts["unknown_rewards"] += len(entry.values)
            return None
        slots = [choice.slot for choice in decode_placed(event.choices)]
        for slot, _ in entry.values:
            if slot is not None and slot not in slots:
                message = f"slotId is {slot!r}; expected the id of one of this event's slots"
                return Refusal(400, "InvalidRewardRequest", message)
        stored = event.sums or event.rewards
        sums: list[float | None] = decode_rewards(stored) if stored else [None] * len(slots)
        first = "rewards" if event.pending and entry.arrived <= event.due else "late_rewards"
        is_news = False
        for slot, value in entry.values:
            position = 0 if slot is None else slots.index(slot)
            earlier = sums[position]
            self._counts[first if earlier is None else "repeated_rewards"] += 1
            if earlier is None or self._settings.reward_aggregation == "sum":
                total = value + (earlier or 0.0)
                sums[position], is_news = min(max(total, -MAX_MAGNITUDE), MAX_MAGNITUDE), True
        if is_news:
            if event.active and not event.pending:
                self._learned_rewards.setdefault(event.id, event.rewards)
            low, high = entry.bounds
            rewards = [None if total is None else min(max(total, low), high) for total in sums]
            event.rewards = msgspec.json.encode(rewards)
            event.sums = None if rewards == sums else msgspec.json.encode(sums)
            self._changed[event.id] = event
        return None
