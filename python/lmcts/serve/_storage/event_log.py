"""Reading logged events back, and deleting old ones."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from lmcts.serve._protocol import messages
from lmcts.serve._storage.records import request_of
from lmcts.serve._storage.store import Store

GRACE = 0.25
"""Seconds past its wait that an event stays open, for a reward that came in time to be stored."""

BATCH_ROWS = 1000
BATCH_BYTES = 2 * messages.MAX_BODY_BYTES
"""These bound a reader's memory, and how long a transaction keeps other writers waiting."""

IS_PENDING = (
    "EXISTS (SELECT 1 FROM pending p WHERE p.loop = events.loop AND p.due = events.due "
    "AND p.batch = events.batch)"
)


class Event(NamedTuple):
    id: str
    time: float
    due: float
    active: bool
    request: bytes
    choices: bytes
    rewards: bytes | None
    default_reward: float
    model_version: int | None
    catalogue_version: int | None
    subject: str | None
    control: bool | None
    pending: bool


def leading(sized: Iterable[Any], budget: int) -> list[Any]:
    """The first keys of (key, size) pairs, up to the one that reaches the budget."""
    keys = []
    for key, size in sized:
        keys.append(key)
        if (budget := budget - size) <= 0:
            break
    return keys


def _batch_end(store: Store, after: float, last: float, budget: int) -> float | None:
    """The last `due` of the first events. Those that are due together are never parted."""
    sizes = store.rows(
        "SELECT due, length(request) FROM events WHERE loop = :loop AND due > :after "
        f"AND due <= :last ORDER BY due LIMIT {BATCH_ROWS}",
        after=after,
        last=last,
    )
    return leading(sizes, budget)[-1] if sizes else None


def read(store: Store, start: float, end: float) -> Iterator[Event]:
    """The events that were decided in this time, a batch to a statement.

    One long statement would slow the running service.
    """
    last = store.value("SELECT max(due) FROM events WHERE loop = :loop") or 0.0
    query = (
        f"SELECT {', '.join(Event._fields[:-1])}, {IS_PENDING} FROM events WHERE loop = :loop AND "
        "due > :after AND due <= :through AND time >= :start AND time < :end ORDER BY due"
    )
    after = start
    while (through := _batch_end(store, after, last, BATCH_BYTES)) is not None:
        rows = store.rows(query, after=after, through=through, start=start, end=end)
        yield from map(Event._make, rows)
        after = through


def latest_requests(store: Store, count: int, budget: int) -> list[messages.AnyRequest]:
    """At most so many, within this many bytes."""
    sizes = store.rows(
        "SELECT id, length(request) FROM events WHERE loop = :loop ORDER BY due DESC LIMIT :count",
        count=count,
    )
    ids = leading((row for row in sizes if row[1] <= budget), budget)
    rows = store.rows("SELECT request, choices FROM events WHERE id IN :ids", ids=ids)
    return [request_of(*row) for row in rows]


def delete_oldest(store: Store, last: float, budget: int) -> bool:
    """Delete a batch of those that are due by `last` and are in the journal, if there are any."""
    if (end := _batch_end(store, 0.0, last, budget)) is None:
        return False
    with store.giving_way(alone=True):
        deleting = store.run(
            f"DELETE FROM events WHERE loop = :loop AND due <= :end AND NOT {IS_PENDING} AND NOT "
            "EXISTS (SELECT 1 FROM corrections c WHERE c.loop = :loop AND c.event = events.id)",
            end=end,
        )
    return bool(deleting.rowcount)
