"""Makes a model anew from the journal, for a rollback or an erasure.

A replay begins at a starting model or a restore point. Restore points hold sums and no event's row,
so neither an erasure nor retention has to rewrite them. A replay passes over the latest one for the
one before it, if there is time, so that the model has stored rows again by its end.
"""

import math
import time
from typing import Any

from lmcts._agents.adapters import Adapter
from lmcts._saving import to_bytes
from lmcts.serve._learning import models
from lmcts.serve._storage import commands, journal, records, rollbacks, snapshots, subjects, totals
from lmcts.serve._storage.rollbacks import Rollback
from lmcts.serve._storage.snapshots import Snapshot
from lmcts.serve._storage.store import Store

MOST_RESTORE_POINTS = 12


def rebuild(store: Store, moment: float, seconds: float = math.inf) -> tuple[Adapter[Any], int]:
    """The model of that time, and its position in the journal."""
    oldest, *later = snapshots.listed(store, "start", "restore")
    points = [oldest, *(point for point in later if point.time <= moment)]
    point = points[-1]
    if point.kind == "restore" and replay_seconds(store, points[-2]) <= seconds:
        point = points[-2]
    query = "SELECT number FROM versions WHERE loop = :loop AND time <= :moment ORDER BY 1 DESC"
    position = max(store.value(f"{query} LIMIT 1", moment=moment) or 0, point.position)
    adapter = models.load_snapshot(store, point)
    entries = (
        [event for event in records.decode_entry(entry.data) if event.due > oldest.cleared]
        for entry in journal.read_all(store, point.position, position)
    )
    models.replay(store, adapter, entries)
    return adapter, position


def replay_seconds(store: Store, point: Snapshot) -> float:
    """What it took to learn the entries after this point."""
    query = "SELECT sum(seconds) FROM versions WHERE loop = :loop AND number > :after"
    return float(store.value(query, after=point.position) or 0)


def surplus(points: list[Snapshot]) -> list[Snapshot]:
    """The restore point to drop, if any, so that the gaps grow in proportion to their age."""
    if len(points) <= MOST_RESTORE_POINTS:
        return []

    def gap_for_age(at: int) -> float:
        before = points[at - 1].position
        return (points[at + 1].position - before) / (points[-1].position - before + 1)

    return [points[min(range(1, len(points) - 2), key=gap_for_age)]]


def strike(store: Store, erasures: list[commands.Erase]) -> int | None:
    """Take the erased events out of the journal. Returns the first entry that had any."""
    ids = {event_id for erasure in erasures for event_id in erasure.ids}
    dues = {due for erasure in erasures for due in erasure.dues}
    query = "SELECT number FROM journal_index WHERE loop = :loop AND due IN :ids"
    numbers = {number for (number,) in store.rows_for(query, list(dues))}
    # A client may have used an erased id again.
    journal.strike(store, sorted(numbers), lambda e: e.event_id in ids and e.due in dues)
    return min(numbers, default=None)


def clear_starts(store: Store, first: int) -> None:
    """A starting model from after this entry may have come from an export, with its rows."""
    for start in snapshots.listed(store, "start"):
        if start.position >= first:
            adapter = models.load_snapshot(store, start)
            adapter.forget_rows(0)
            snapshot, size = snapshots.write_parts(store, to_bytes(adapter.agent))
            with store.writing():
                snapshots.withdraw(store, [start])
                snapshots.publish(store, start._replace(id=snapshot, size=size))


def undone(store: Store, position: int, through: int) -> tuple[Any, ...]:
    """What these entries added to the totals, and the span of their events."""
    [sums] = store.rows(
        "SELECT sum(learned), sum(learned_slots), min(first_due), max(last_due) "
        "FROM versions WHERE loop = :loop AND number > :position AND number <= :through",
        position=position,
        through=through,
    )
    return tuple(sums)


def record_rollback(
    store: Store, command: int, target: float, position: int, through: int, sums: tuple[Any, ...]
) -> None:
    """Within the transaction that publishes the earlier model."""
    events, slots, *span = sums
    events, slots = int(events or 0), int(slots or 0)
    totals.add(store, learned=-events, learned_slots=-slots, refused=events, rolled_back=events)
    store.run(  # Subtracting a wild reward would lose the others to rounding.
        "UPDATE loops SET reward_sum = coalesce((SELECT reward_sum_before FROM versions WHERE "
        "loop = :loop AND number > :after ORDER BY number LIMIT 1), reward_sum) WHERE loop = :loop",
        after=position,
    )
    rollbacks.record(store, Rollback(command, time.time(), target, position, through, *span))
    later = snapshots.listed(store, "start", "restore")[1:]
    snapshots.withdraw(store, [point for point in later if point.time > target])


def delete_undone(store: Store, rollback: Rollback) -> None:
    """Their events leave the lift in the same transaction."""
    while entries := journal.read(store, rollback.position, rollback.through):
        events = [event for entry in entries for event in records.decode_entry(entry.data)]
        with store.giving_way(alone=True):
            subjects.take_from_lift(store, events)
            journal.delete(store, [entry.number for entry in entries])
