"""Reading logged events back, for the learner and for exports."""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from lmcts.serve._protocol import messages
from lmcts.serve._storage.tables import Choice, decode_rewards, events

GRACE = 0.25
"""Seconds past its wait that an event stays open, for a reward that came in time to be stored."""

_BATCH_EVENTS = 1000
_BATCH_BYTES = 4 * messages.MAX_BODY_BYTES


def batch_end(connection: sa.Connection, after: float, latest: float) -> float | None:
    """The last `due` of the next batch. Events that are due together are never parted.

    Its bytes are bounded too, which bounds the reader's memory and its transaction's time.
    """
    due = events.c.due
    sizes = sa.select(due, sa.func.length(events.c.request)).where(due > after, due <= latest)
    end, total = None, 0
    for row in connection.execute(sizes.order_by(due).limit(_BATCH_EVENTS)).all():
        end, total = row[0], total + row[1]
        if total >= _BATCH_BYTES:
            break
    return end


def between(connection: sa.Connection, after: float, end: float) -> list[sa.Row[Any]]:
    due = events.c.due
    return list(connection.execute(events.select().where(due > after, due <= end).order_by(due)))


def batches(connection: sa.Connection, after: float, latest: float) -> Iterator[list[sa.Row[Any]]]:
    """Each is read in its own transaction, since a long one would slow the running service."""
    while True:
        with connection.begin():
            if (end := batch_end(connection, after, latest)) is None:
                return
            batch = between(connection, after, end)
        yield batch
        after = end


def request_of(
    body: bytes, choices: list[Choice]
) -> messages.RankRequest | messages.MultiSlotRankRequest:
    if choices[0].slot is None:
        return messages.decode_accepted(body, messages.RankRequest)
    return messages.decode_accepted(body, messages.MultiSlotRankRequest)


def rewards_of(stored: bytes | None, default: float, slots: int) -> list[float]:
    if stored is None:
        return [default] * slots
    return [default if reward is None else reward for reward in decode_rewards(stored)]
