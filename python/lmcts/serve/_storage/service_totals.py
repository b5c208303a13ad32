"""The totals of the whole service, which any worker reads from the database."""

import time

import msgspec
import sqlalchemy as sa

from lmcts.serve._storage.event_log import GRACE
from lmcts.serve._storage.tables import RECEIVED, SETTLED, events, model, service


class Status(msgspec.Struct):
    """docs/service.md says what each total counts."""

    decisions: int
    rewards: int
    late_rewards: int
    repeated_rewards: int
    unknown_rewards: int
    learned: int
    not_activated: int
    refused: int
    waiting: int
    learned_slots: int
    reward_sum: float
    lag_seconds: float
    model_version: int
    learner: str | None
    time: float


# One statement, so that all of it is of one moment.
_QUERY = sa.select(
    *(service.c[name] for name in (*RECEIVED, "learner")),
    *(model.c[name] for name in (*SETTLED, "reward_sum")),
    model.c.version.label("model_version"),
    sa.select(sa.func.min(events.c.due))
    .where(events.c.due > model.c.through)
    .scalar_subquery()
    .label("next_due"),
).select_from(service.join(model, sa.true()))


def read(connection: sa.Connection) -> Status:
    row = dict(connection.execute(_QUERY).mappings().one())
    now, next_due = time.time(), row.pop("next_due")
    return Status(
        **row,
        waiting=row["decisions"] - row["learned"] - row["not_activated"] - row["refused"],
        lag_seconds=0.0 if next_due is None else max(now - GRACE - next_due, 0.0),
        time=now,
    )
