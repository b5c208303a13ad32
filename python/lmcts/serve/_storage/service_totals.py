"""The totals of the whole service, which any worker reads from the database."""

import time

import msgspec
import sqlalchemy as sa

from lmcts.serve._storage.event_log import GRACE
from lmcts.serve._storage.tables import (
    RECEIVED,
    SETTLED,
    corrections,
    counts,
    loops,
    own,
    pending,
)


class Totals(msgspec.Struct):
    """docs/service.md says what each one counts."""

    decisions: int
    rewards: int
    late_rewards: int
    repeated_rewards: int
    unknown_rewards: int
    refused_requests: int
    learned: int
    not_activated: int
    refused: int
    waiting: int
    waiting_corrections: int
    learned_slots: int
    reward_sum: float
    lag_seconds: float
    model_version: int
    learner: str | None
    time: float


_RECENT = (
    sa.select(*(sa.func.coalesce(sa.func.sum(counts.c[name]), 0).label(name) for name in RECEIVED))
    .where(own(counts))
    .subquery()
)

# One statement, so that all of it is of one moment.
_QUERY = (
    sa.select(
        *(sa.cast(loops.c[name] + _RECENT.c[name], sa.BigInteger).label(name) for name in RECEIVED),
        *(loops.c[name] for name in (*SETTLED, "reward_sum", "learner")),
        loops.c.version.label("model_version"),
        sa.select(sa.func.count()).where(own(corrections)).label("waiting_corrections"),
        sa.select(sa.func.min(pending.c.due)).where(own(pending)).label("next_due"),
    )
    .select_from(loops.join(_RECENT, sa.true()))
    .where(own(loops))
)
_TAKE_COUNTS = counts.delete().where(own(counts)).returning(*(counts.c[n] for n in RECEIVED))


def read(connection: sa.Connection) -> Totals:
    row = dict(connection.execute(_QUERY).mappings().one())
    now, next_due = time.time(), row.pop("next_due")
    return Totals(
        **row,
        waiting=row["decisions"] - row["learned"] - row["not_activated"] - row["refused"],
        lag_seconds=0.0 if next_due is None else max(now - GRACE - next_due, 0.0),
        time=now,
    )


def add(connection: sa.Connection, **amounts: float) -> None:
    raised = {name: loops.c[name] + amount for name, amount in amounts.items()}
    connection.execute(loops.update().where(own(loops)).values(raised))


def gather_counts(connection: sa.Connection) -> None:
    """Move what the workers have counted into the totals."""
    if rows := connection.execute(_TAKE_COUNTS).all():
        add(connection, **dict(zip(RECEIVED, map(sum, zip(*rows, strict=True)), strict=True)))
