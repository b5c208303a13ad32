"""One transaction that logs decisions, and joins rewards and activations to their events."""

import math
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

import msgspec
import sqlalchemy as sa

from lmcts.serve._protocol.messages import Refusal
from lmcts.serve._settings import Settings
from lmcts.serve._storage.tables import RECEIVED, decode_choices, decode_rewards, events, service

Row = dict[str, Any]


@dataclass(slots=True)
class Decided:
    event_id: str
    may_repeat: bool
    active: bool
    request: bytes
    choices: bytes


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


Entry = Decided | Rewarded | Activated
Outcome = Row | Refusal | None
"""For a decision whose id is taken, the event that has it."""

# This takes the lock on both databases, and reads the mark that the lock protects.
_COUNT = (
    service.update()
    .values({name: service.c[name] + sa.bindparam(f"new_{name}") for name in RECEIVED})
    .returning(service.c.closed)
)
_FIND = events.select().where(events.c.id.in_(sa.bindparam("ids", expanding=True)))
_INSERT = events.insert()
_UPDATE = events.update().where(events.c.id == sa.bindparam("event_id"))


def commit(engine: sa.Engine, entries: list[Entry], settings: Settings) -> list[Outcome]:
    """Store all of the entries, or raise and store none."""
    sought = [e.event_id for e in entries if not isinstance(e, Decided) or e.may_repeat]
    with engine.begin() as connection:
        # Counting ahead what needs no lookup spares most groups a second statement.
        ahead = Counter(decisions=len(entries) - len(sought))
        group = _Group(_count(connection, ahead), settings)
        if sought:
            found = connection.execute(_FIND, {"ids": sought}).mappings()
            group.known.update((row["id"], dict(row)) for row in found)
        outcomes = [group.apply(entry) for entry in entries]
        if group.new:
            connection.execute(_INSERT, group.new)
        if group.changes:
            connection.execute(_UPDATE, list(group.changes.values()))
        if rest := group.counts - ahead:
            _count(connection, rest)
    return outcomes


def _count(connection: sa.Connection, counts: Counter[str]) -> float:
    added = {f"new_{name}": counts[name] for name in RECEIVED}
    return float(connection.execute(_COUNT, added).scalar_one())


class _Group:
    """Works out in memory what the entries change, in the order that they came."""

    def __init__(self, closed: float, settings: Settings) -> None:
        self.known: dict[str, Row] = {}
        self.new: list[Row] = []
        self.changes: dict[str, Row] = {}
        self.counts: Counter[str] = Counter()
        self._closed = closed
        self._settings = settings
        self._now = time.time()
        # However wrong this machine's clock is, no event lands behind the learner.
        self._due = max(self._now + settings.reward_wait, math.nextafter(closed, math.inf))

    def apply(self, entry: Entry) -> Outcome:
        event = self.known.get(entry.event_id)
        if isinstance(entry, Decided):
            if event is None:
                self._log(entry)
            return event
        if isinstance(entry, Rewarded):
            return self._reward(event, entry)
        if event and self._is_open(event, entry.arrived):
            self._change(event, active=True)
        return None

    def _log(self, entry: Decided) -> None:
        event = self.known[entry.event_id] = {
            "id": entry.event_id,
            "time": self._now,
            "due": self._due,
            "active": entry.active,
            "default_reward": self._settings.default_reward,
            "rewards": None,
            "choices": entry.choices,
            "request": entry.request,
        }
        self.new.append(event)
        self.counts["decisions"] += 1

    def _reward(self, event: Row | None, entry: Rewarded) -> Refusal | None:
        if event is None:
            self.counts["unknown_rewards"] += len(entry.values)
            return None
        slots = [choice.slot for choice in decode_choices(event["choices"])]
        for slot, _ in entry.values:
            if slot is not None and slot not in slots:
                message = f"slotId is {slot!r}; expected the id of one of this event's slots"
                return Refusal(400, "InvalidRewardRequest", message)
        if not self._is_open(event, entry.arrived):
            self.counts["late_rewards"] += len(entry.values)
            return None
        rewards: list[float | None] = [None] * len(slots)
        if event["rewards"]:
            rewards = decode_rewards(event["rewards"])
        low, high = entry.bounds
        for slot, value in entry.values:
            position = 0 if slot is None else slots.index(slot)
            earlier = rewards[position]
            self.counts["rewards" if earlier is None else "repeated_rewards"] += 1
            if earlier is None:
                rewards[position] = value
            elif self._settings.reward_aggregation == "sum":
                rewards[position] = min(max(earlier + value, low), high)
        self._change(event, rewards=msgspec.json.encode(rewards))
        return None

    def _is_open(self, event: Row, arrived: float) -> bool:
        return bool(arrived <= event["due"] and event["due"] > self._closed)

    def _change(self, event: Row, **values: object) -> None:
        event.update(values)
        changed = {"event_id": event["id"], "active": event["active"], "rewards": event["rewards"]}
        self.changes[event["id"]] = changed
