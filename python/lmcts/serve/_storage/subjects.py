"""Each subject's sums for the lift, and the erasure of a subject's events."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import MAX_PREC, Decimal, localcontext
from typing import Any

import msgspec
import numpy as np

from lmcts.serve import _lift
from lmcts.serve._storage import commands, totals
from lmcts.serve._storage.event_log import BATCH_ROWS, IS_PENDING
from lmcts.serve._storage.records import Played, encode
from lmcts.serve._storage.store import Store

GROUP = "subject, control, share"
"""The columns of `events` that `add_to_lift` needs."""

_REPLACE = (
    "ON CONFLICT (loop, subject) DO UPDATE SET sums = excluded.sums, "
    "due = CASE WHEN excluded.due > subjects.due THEN excluded.due ELSE subjects.due END"
)
_decode_sums = msgspec.json.Decoder(list[Decimal]).decode


def take_from_lift(store: Store, events: list[Played]) -> None:
    """Those that a rollback discards, unless they have been erased."""
    query = f"SELECT id, due, {GROUP} FROM events WHERE id IN :ids"
    groups = {row[:2]: row[2:] for row in store.rows_for(query, [e.event_id for e in events])}
    if kept := [event for event in events if (event.event_id, event.due) in groups]:
        add_to_lift(store, kept, [groups[event.event_id, event.due] for event in kept], sign=-1)


@contextmanager
def _changing_lift(store: Store) -> Iterator[_lift.Sums]:
    """Within a transaction. No sum or product of decimals is rounded in this block."""
    stored = store.value("SELECT lift FROM loops WHERE loop = :loop")
    with localcontext(prec=MAX_PREC):
        yield (sums := msgspec.json.decode(stored, type=_lift.Sums))
    store.run("UPDATE loops SET lift = :sums WHERE loop = :loop", sums=encode(sums))


def add_to_lift(
    store: Store, events: list[Played], groups: Sequence[Sequence[Any]], sign: int = 1
) -> None:
    """Count new events and corrections, each with its values of `GROUP`."""
    # An event with no subject is a unit of its own, and is known here by its place.
    places: dict[str | int, int] = {}
    units: list[int] = []
    changes = []
    before = np.zeros((len(events), 4), object)
    with _changing_lift(store) as sums:
        for event, (subject, control, share) in zip(events, groups, strict=True):
            if share is None:  # It was decided by release 2, which kept no lift.
                continue
            tally, is_new = sums.control if control else sums.treated, event.learned is None
            held, earned = (Decimal(str(sum(r))) for r in (event.learned or (), event.rewards))
            count, reward = sign * is_new, sign * (earned - held)
            tally.events += count
            tally.reward_sum += reward
            if 0 < share < 1:
                tally.compared += count
                weight = Decimal(str(1 / (share if control else 1 - share)))
                units.append(places.setdefault(subject or len(units), len(places)))
                changes.append(_lift.weighted(control, weight, count, reward))
                if not subject and count <= 0:
                    counted = held if sign > 0 else earned
                    before[units[-1]] = _lift.weighted(control, weight, 1, counted)
        if not places:
            return
        names = [name for name in places if isinstance(name, str)]
        query = "SELECT subject, sums FROM subjects WHERE loop = :loop AND subject IN :ids"
        for name, stored in store.rows_for(query, names):
            before[places[name]] = _decode_sums(stored)
        after = before[: len(places)].copy()
        np.add.at(after, units, np.array(changes, object))
        sums.replace(before[: len(places)], after)
        due = max(event.due for event in events)
        rows = [(store.loop, name, due, encode(after[places[name]].tolist())) for name in names]
        store.insert("subjects (loop, subject, due, sums)", rows, _REPLACE)


def erase(store: Store, subject: str) -> None:
    """Delete a subject's events and its part of the lift now. The learner does the rest."""
    deleting = "DELETE FROM subjects WHERE loop = :loop AND subject = :subject RETURNING sums"
    query = (
        f"SELECT id, due, {IS_PENDING} FROM events WHERE loop = :loop AND subject = :subject "
        f"LIMIT {BATCH_ROWS}"
    )
    while True:
        with store.giving_way(alone=True):
            found = store.rows(query, subject=subject)
            ids = [event_id for event_id, _, _ in found]
            if stored := store.value(deleting, subject=subject):
                with _changing_lift(store) as sums:
                    sums.replace(np.array([_decode_sums(stored)]), np.zeros((1, 4), object))
            if not found:
                return
            store.run("DELETE FROM events WHERE id IN :ids", ids=ids)
            store.run("DELETE FROM corrections WHERE loop = :loop AND event IN :ids", ids=ids)
            totals.add(store, erased_events=len(ids), refused=sum(row[2] for row in found))
            commands.give(store, commands.Erase(ids, [due for _, due, _ in found]))
