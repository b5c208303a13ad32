"""The write-ahead log of the model: what it is to learn, in order.

One transaction takes events off the queue and appends them as an entry. A later one moves the
loop's `position` past that entry, and counts its events as learned. So each event and each
correction is learned exactly once, whenever a process dies.

Entries are kept for as long as their events, so that any earlier model can be made again.
"""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from lmcts.serve._storage import event_log, records, subjects, time_series, totals
from lmcts.serve._storage.event_log import BATCH_ROWS
from lmcts.serve._storage.records import PLAYED, Played
from lmcts.serve._storage.store import Store

_SPAN = 60.0
"""An entry's events are due within so many seconds, since their rows leave the model together."""


class Entry(NamedTuple):
    number: int
    time: float
    events: int
    corrections: int
    """These two count what it had at first."""
    data: bytes


class Superseded(Exception):
    """The model in hand is no longer the database's."""


_COLUMNS = ", ".join(Entry._fields)
_EVENT = f"{PLAYED}, {subjects.GROUP}"
_VERSIONS = (
    "versions (loop, number, time, seconds, learned, learned_slots, first_due, last_due, "
    "reward_sum_before, rows_before)"
)


def append(store: Store, budget: int) -> tuple[int, list[Played]] | None:
    """Make an entry from about `budget` bytes of what is due. Returns its number and its events."""
    due = store.rows(
        "SELECT due, size FROM pending WHERE loop = :loop AND due <= :latest ORDER BY due "
        f"LIMIT {BATCH_ROWS}",
        latest=time.time() - event_log.GRACE,
    )
    late = store.rows(
        "SELECT event, (SELECT length(request) FROM events WHERE id = event) FROM corrections "
        f"WHERE loop = :loop LIMIT {BATCH_ROWS}"
    )
    dues = [each for each in event_log.leading(due, budget) if each <= due[0][0] + _SPAN]
    ids = event_log.leading(late, budget)
    with store.writing():
        corrected = _take_corrections(store, ids) if ids else []
        ended = _take_due(store, dues[0], dues[-1]) if dues else []
        rows = corrected + [row for row in ended if row[-1]]
        events = list(map(records.played, rows))
        for event, row in zip(events, corrected, strict=False):
            event.learned = records.rewards_of(row[-1], row[6], len(event.items))
        new = len(rows) - len(corrected)
        totals.add(
            store,
            not_activated=len(ended) - new,
            unlearned_corrections=len(corrected),
            last_entry=int(bool(events)),
        )
        if not events:
            return None
        number = store.value("SELECT last_entry FROM loops WHERE loop = :loop")
        dues = list({event.due for event in events})
        entry = Entry(number, time.time(), new, len(corrected), records.encode(events))
        store.insert(f"journal (loop, oldest, {_COLUMNS})", [(store.loop, min(dues), *entry)])
        store.insert("journal_index (loop, due, number)", [(store.loop, d, number) for d in dues])
        subjects.add_to_lift(store, events, [row[9:12] for row in rows])
        time_series.add_plays(store, events)
    return number, events


def _take_due(store: Store, first: float, last: float) -> list[Any]:
    """The events' rows, which end in whether they are active."""
    span, ends = "loop = :loop AND due BETWEEN :first AND :last", {"first": first, "last": last}
    taken = set(store.rows(f"DELETE FROM pending WHERE {span} RETURNING due, batch", **ends))
    rows = store.rows(f"SELECT {_EVENT}, active FROM events WHERE {span} ORDER BY due", **ends)
    return [row for row in rows if (row[2], row[8]) in taken]


def _take_corrections(store: Store, ids: list[str]) -> list[Any]:
    """The events' rows, which end in the rewards that were learned."""
    deleting = "DELETE FROM corrections WHERE loop = :loop AND event IN :ids"
    learned = dict(store.rows(f"{deleting} RETURNING event, learned", ids=ids))
    rows = store.rows(f"SELECT {_EVENT} FROM events WHERE id IN :ids", ids=list(learned))
    return [(*row, learned[row[0]]) for row in rows]


def read(store: Store, after: int, through: int, most: int = 16) -> list[Entry]:
    query = f"SELECT {_COLUMNS} FROM journal WHERE loop = :loop AND number > :after AND number <= "
    rows = store.rows(f"{query}:through ORDER BY number LIMIT {most}", after=after, through=through)
    return list(map(Entry._make, rows))


def read_all(store: Store, after: int, through: int) -> Iterator[Entry]:
    while after < through and (entries := read(store, after, through)):
        yield from entries
        after = entries[-1].number


def events_in(store: Store, number: int) -> list[Played]:
    entries = read(store, number - 1, number)
    return records.decode_entry(entries[0].data) if entries else []


def rewrite(store: Store, number: int, events: list[Played]) -> None:
    update = "UPDATE journal SET data = :data WHERE loop = :loop AND number = :number"
    store.run(update, data=records.encode(events), number=number)


def strike(store: Store, numbers: list[int], is_gone: Callable[[Played], bool]) -> list[int]:
    """Take events out of these entries. Returns the entries that are left empty."""
    emptied, left = [], numbers[::-1]
    while left:
        with store.giving_way():
            deadline = time.monotonic() + 0.02
            while left and time.monotonic() < deadline:
                events = events_in(store, number := left.pop())
                if len(kept := [event for event in events if not is_gone(event)]) < len(events):
                    rewrite(store, number, kept)
                emptied += [number] * (not kept)
    return emptied


def delete(store: Store, numbers: list[int]) -> None:
    for table in ("journal", "versions"):
        store.run(f"DELETE FROM {table} WHERE loop = :loop AND number IN :n", n=numbers)


def advance(store: Store, version: int, steps: int, *, unless_paused: bool = False) -> None:
    """Raise the model's version. Raises `Superseded` unless this is the latest."""
    update = (
        "UPDATE loops SET model_version = :version + :steps, modified = CASE WHEN :steps > 0 THEN "
        ":now ELSE modified END WHERE loop = :loop AND model_version = :version"
    ) + " AND NOT paused" * unless_paused
    if not store.run(update, version=version, steps=steps, now=time.time()).rowcount:
        raise Superseded


class Learned(NamedTuple):
    """What a model took of an entry, having learned `rows_before` rows until then."""

    entry: Entry
    events: list[Played]
    discarded: list[Played]
    """Because of a rollback."""
    rows_before: int
    seconds: float


def mark_learned(store: Store, version: int, steps: list[Learned]) -> None:
    """Make a new version of the model for each of the journal's next entries."""
    with store.writing():
        advance(store, version, len(steps), unless_paused=True)
        for entry, events, discarded, rows_before, seconds in steps:
            if len(events) < entry.events + entry.corrections:
                rewrite(store, entry.number, events)
                subjects.take_from_lift(store, discarded)
            new = [event for event in events if event.learned is None]
            dues = [event.due for event in new]
            gained = [reward for event in events for reward in event.rewards]
            lost = [reward for event in events if event.learned for reward in event.learned]
            slots, earned = len(gained) - len(lost), math.fsum(gained) - math.fsum(lost)
            span = min(dues, default=None), max(dues, default=None)
            before = store.value("SELECT reward_sum FROM loops WHERE loop = :loop"), rows_before
            row = store.loop, entry.number, time.time(), seconds, len(new), slots, *span, *before
            store.insert(_VERSIONS, [row])
            totals.add(
                store,
                learned=len(new),
                learned_slots=slots,
                reward_sum=earned,
                refused=entry.events - len(new),
                rolled_back=sum(event.learned is None for event in discarded),
                unlearned_corrections=-entry.corrections,
            )
        moving = "UPDATE loops SET position = :number WHERE loop = :loop"
        store.run(moving, number=steps[-1].entry.number)
