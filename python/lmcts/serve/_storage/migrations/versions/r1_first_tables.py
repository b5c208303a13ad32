"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    op.create_table(
        "events",
        sa.Column("id", sa.Text, primary_key=True),
        *_required(sa.Double, "time", "due"),
        *_required(sa.Boolean, "active"),
        *_required(sa.Double, "default_reward"),
        sa.Column("rewards", sa.LargeBinary),
        *_required(sa.LargeBinary, "choices", "request"),
    )
    op.create_index("ix_events_due", "events", ["due"])
    totals = ("decisions", "rewards", "late_rewards", "repeated_rewards", "unknown_rewards")
    service = op.create_table(
        "service",
        *_required(sa.Double, "closed"),
        sa.Column("learner", sa.Text),
        *_required(sa.BigInteger, *totals),
    )
    op.bulk_insert(service, [dict.fromkeys(("closed", *totals), 0)])
    op.create_table(
        "model",
        *_required(sa.BigInteger, "version"),
        sa.Column("origin", sa.Text),
        *_required(sa.Double, "through"),
        *_required(sa.BigInteger, "learned", "not_activated", "refused", "learned_slots"),
        *_required(sa.Double, "reward_sum"),
        *_required(sa.LargeBinary, "served"),
    )
    op.create_table(
        "checkpoint", *_required(sa.Double, "through"), *_required(sa.LargeBinary, "saved")
    )
    op.create_table(
        "history",
        sa.Column("tick", sa.BigInteger, primary_key=True, autoincrement=False),
        *_required(sa.Double, "time"),
        *_required(sa.BigInteger, "decisions", "late_rewards", "learned_slots"),
        *_required(sa.Double, "reward_sum", "lag_seconds"),
    )
    op.create_table(
        "plays",
        sa.Column("hour", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("action", sa.Text, primary_key=True),
        *_required(sa.BigInteger, "plays"),
        *_required(sa.Double, "reward_sum"),
    )
    if op.get_context().dialect.name == "postgresql":
        # Compressing each request and model would cost more than the rest of storing them.
        op.execute("ALTER TABLE events ALTER request SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE model ALTER served SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE checkpoint ALTER saved SET STORAGE EXTERNAL")
