"""Reading logged events back, and deleting old ones."""

from collections.abc import Iterable, Iterator
from typing import Any

import sqlalchemy as sa

from lmcts.serve._protocol import features, messages
from lmcts.serve._storage.tables import (
    corrections,
    decode_placed,
    decode_rewards,
    events,
    is_pending,
    own,
    pending,
)

GRACE = 0.25
"""Seconds past its wait that an event stays open, for a reward that came in time to be stored."""

BATCH_ROWS = 1000
BATCH_BYTES = 2 * messages.MAX_BODY_BYTES
"""These bound a reader's memory, and how long a transaction keeps other writers waiting."""

_SIZE = sa.func.length(events.c.request)


def leading(sized: Iterable[Any], budget: int) -> list[Any]:
    """The first keys of (key, size) pairs, up to the one that reaches the budget."""
    keys = []
    for key, size in sized:
        keys.append(key)
        if (budget := budget - size) <= 0:
            break
    return keys


def _batch_end(connection: sa.Connection, budget: int, *where: Any) -> float | None:
    """The last `due` of the first events. Those that are due together are never parted."""
    sizes = sa.select(events.c.due, _SIZE).where(own(events), *where)
    dues = leading(connection.execute(sizes.order_by(events.c.due).limit(BATCH_ROWS)).all(), budget)
    return dues[-1] if dues else None


def read_ended(connection: sa.Connection, latest: float) -> Iterator[sa.Row[Any]]:
    """The events that are due by `latest`, or were learned early because a clock was wrong.

    Each batch is read in its own transaction, since a long one would slow the running service.
    """
    due, after = events.c.due, 0.0
    with connection.begin():
        last = connection.scalar(sa.select(sa.func.max(due)).where(own(events))) or 0.0
    ended = (due <= latest) | ~is_pending
    while True:
        with connection.begin():
            if (end := _batch_end(connection, BATCH_BYTES, due > after, due <= last)) is None:
                return
            query = events.select().where(own(events), due > after, due <= end, ended)
            batch = connection.execute(query.order_by(due)).all()
        yield from batch
        after = end


def count_waiting(connection: sa.Connection, latest: float) -> int:
    waiting = sa.select(sa.func.count()).where(own(events), events.c.due > latest, is_pending)
    with connection.begin():
        return connection.execute(waiting).scalar_one()


def latest_requests(
    connection: sa.Connection, count: int, budget: int
) -> list[messages.AnyRequest]:
    """At most so many, within this many bytes."""
    sizes = sa.select(events.c.id, _SIZE).where(own(events)).order_by(events.c.due.desc())
    found = connection.execute(sizes.limit(count)).all()
    ids = leading((row for row in found if row[1] <= budget), budget)
    query = sa.select(events.c.request, events.c.choices).where(events.c.id.in_(ids))
    return [request_of(*row) for row in connection.execute(query)]


def oldest_end(connection: sa.Connection, before: float, budget: int) -> float | None:
    """The last `due` of the next events for `delete`, if any are old enough and learned."""
    waiting = connection.scalar(sa.select(sa.func.min(pending.c.due)).where(own(pending)))
    before = before if waiting is None else min(before, waiting)
    return _batch_end(connection, budget, events.c.due < before)


def delete(connection: sa.Connection, end: float) -> int | None:
    """Delete the events up to this `due` that the journal has, and count their slots in it.

    Returns None if there was no such event.
    """
    corrected = sa.exists().where(own(corrections), corrections.c.event == events.c.id)
    old = events.delete().where(own(events), events.c.due <= end, ~is_pending, ~corrected)
    gone = connection.execute(old.returning(events.c.active, events.c.choices)).all()
    return sum(len(decode_placed(choices)) for active, choices in gone if active) if gone else None


def request_of(body: bytes, choices: bytes) -> messages.AnyRequest:
    request: messages.AnyRequest
    if decode_placed(choices)[0].slot is None:
        request = messages.decode_stored(body, messages.RankRequest)
    else:
        request = messages.decode_stored(body, messages.MultiSlotRankRequest)
    if features.may_have_comments(body):  # Release 2 stored them.
        features.drop_comments(request)
    return request


def rewards_of(stored: bytes | None, default: float, slots: int) -> list[float]:
    if stored is None:
        return [default] * slots
    return [default if reward is None else reward for reward in decode_rewards(stored)]
