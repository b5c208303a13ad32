"""A journal and snapshots in place of one stored model, and a queue in place of marks in time.

The events stay where they are, since copying them could take as much disk again.
"""

import time
from typing import Any

import sqlalchemy as sa
from alembic import op

from lmcts.serve._storage.journal import encode, played

revision = "2"
down_revision = "1"

_OLD_COUNTS = ("decisions", "rewards", "late_rewards", "repeated_rewards", "unknown_rewards")
_SETTLED = ("learned", "not_activated", "refused", "learned_slots")
_SAMPLE = "tick, time, decisions, late_rewards, learned_slots, reward_sum, lag_seconds"
_PLAYS = "hour, action, plays, reward_sum"


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def _keyed(name: str, key: dict[str, Any], *columns: sa.Column[Any], **options: Any) -> sa.Table:
    keys = [sa.Column(*part, autoincrement=False) for part in ({"loop": sa.Text} | key).items()]
    primary = sa.PrimaryKeyConstraint("loop", *key, name=f"{name}_key")
    return op.create_table(name, *keys, *columns, primary, **options)


def upgrade() -> None:
    for name in ("history", "plays"):
        op.rename_table(name, f"old_{name}")
    _change_events()
    _create_tables()
    op.execute(
        f"INSERT INTO history (loop, {_SAMPLE}) SELECT 'default', {_SAMPLE} FROM old_history"
    )
    op.execute(f"INSERT INTO plays (loop, {_PLAYS}) SELECT 'default', {_PLAYS} FROM old_plays")
    if op.get_bind().scalar(sa.text("SELECT count(*) FROM model")):
        _move_totals()
        _move_model()
    for name in ("old_history", "old_plays", "service", "model", "checkpoint"):
        op.drop_table(name)


def _change_events() -> None:
    columns: list[sa.Column[Any]] = [
        sa.Column("loop", sa.Text, nullable=False, server_default="default"),
        sa.Column("batch", sa.BigInteger, nullable=False, server_default="0"),
        *_optional(sa.LargeBinary, "sums"),
        *_optional(sa.BigInteger, "model_version"),
        *_optional(sa.Text, "subject"),
        *_optional(sa.Boolean, "control"),
        *_optional(sa.BigInteger, "catalogue_version"),
    ]
    for column in columns:
        op.add_column("events", column)
    op.drop_index("ix_events_due")
    op.create_index("ix_events_loop_due", "events", ["loop", "due"])
    known = sa.text("subject IS NOT NULL")
    op.create_index(
        "ix_events_subject",
        "events",
        ["loop", "subject"],
        sqlite_where=known,
        postgresql_where=known,
    )


def _create_tables() -> None:
    whole, real, blob = sa.BigInteger, sa.Double, sa.LargeBinary
    received = (*_OLD_COUNTS, "refused_requests")
    _keyed(
        "pending", {"due": real, "batch": whole}, *_required(whole, "size"), sqlite_with_rowid=False
    )
    _keyed("corrections", {"event": sa.Text}, *_optional(blob, "learned"))
    op.create_table("counts", *_required(sa.Text, "loop"), *_required(whole, *received))
    _keyed(
        "loops",
        {},
        *_required(whole, "version", "checked_version"),
        *_optional(sa.Text, "origin", "learner"),
        *_required(real, "created", "modified", "reward_sum"),
        *_required(whole, *received, *_SETTLED, "kept_slots", "deleted_slots"),
        *_optional(sa.Boolean, "paused"),
        *_optional(whole, "discarded", "erased", "catalogue_version"),
        *_optional(blob, "lift"),
    )
    _keyed("journal", {"version": whole}, *_required(real, "oldest"), *_required(blob, "entry"))
    _keyed(
        "snapshots",
        {"whole": sa.Boolean, "version": whole},
        *_required(whole, "id", "size", "cleared_slots"),
        *_required(real, "time"),
    )
    _keyed("parts", {"snapshot": whole, "part": whole}, *_required(blob, "data"))
    _keyed(
        "history",
        {"tick": whole},
        *_required(real, "time"),
        *_required(whole, "decisions", "late_rewards", "learned_slots"),
        *_required(real, "reward_sum", "lag_seconds"),
        *_optional(blob, "lift"),
    )
    _keyed(
        "plays",
        {"hour": whole, "action": sa.Text},
        *_required(whole, "plays"),
        *_required(real, "reward_sum"),
    )
    _keyed(
        "subjects",
        {"subject": sa.Text, "period": whole},
        *_required(sa.Boolean, "control"),
        *_required(whole, "events"),
        *_required(real, "reward_sum"),
    )
    _keyed("commands", {"id": whole}, *_required(real, "time"), *_required(blob, "command"))
    _keyed(
        "items",
        {"id": sa.Text, "since": whole},
        *_optional(whole, "until"),
        *_required(blob, "features"),
    )
    if op.get_context().dialect.name == "postgresql":
        # Compressing would cost more than the rest of storing them.
        op.execute("ALTER TABLE journal ALTER entry SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE parts ALTER data SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE events SET (toast_tuple_target = 8160)")


def _move_totals() -> None:
    # Each slot's choice has one key "arm". Within a slot's id, its quotes would be escaped.
    is_sqlite = op.get_context().dialect.name == "sqlite"
    text = "CAST(choices AS TEXT)" if is_sqlite else "convert_from(choices, 'UTF8')"
    slots = f"""(length({text}) - length(replace({text}, '"arm":', ''))) / 6"""
    learned = "active AND due <= (SELECT through FROM model)"
    connection = op.get_bind()
    kept = connection.exec_driver_sql(f"SELECT sum({slots}) FROM events WHERE {learned}").scalar()
    same = ", ".join(("version", "origin", "reward_sum", *_OLD_COUNTS, *_SETTLED))
    connection.execute(
        sa.text(
            "INSERT INTO loops (loop, checked_version, created, modified, refused_requests, "
            f"kept_slots, deleted_slots, {same}) SELECT 'default', version, :now, :now, 0, :kept, "
            f"CASE WHEN learned_slots > :kept THEN learned_slots - :kept ELSE 0 END, {same} "
            "FROM model, service"
        ),
        {"now": time.time(), "kept": int(kept or 0)},
    )
    op.execute(
        "INSERT INTO pending SELECT 'default', due, 0, sum(length(request)) FROM events "
        "WHERE loop = 'default' AND due > (SELECT through FROM model) GROUP BY due"
    )


def _move_model() -> None:
    """The events that the model had and its checkpoint lacked become the journal's one entry."""
    connection = op.get_bind()
    marks = "SELECT version, checkpoint.through, model.through FROM model, checkpoint"
    version, after, through = connection.exec_driver_sql(marks).one()
    behind = sa.text(
        "SELECT id, request, choices, rewards, default_reward FROM events "
        "WHERE loop = 'default' AND active AND due > :after AND due <= :through ORDER BY due"
    )
    entry = [
        played(*row) for row in connection.execute(behind, {"after": after, "through": through})
    ]
    connection.execute(
        sa.text("INSERT INTO journal VALUES ('default', :version, :oldest, :entry)"),
        {"version": version, "oldest": through, "entry": encode(entry)},
    )
    for number, whole, at, column, table in (
        (1, "TRUE", version - 1, "saved", "checkpoint"),
        (2, "FALSE", version, "served", "model"),
    ):
        op.execute(f"INSERT INTO parts SELECT 'default', {number}, 0, {column} FROM {table}")
        op.execute(
            f"INSERT INTO snapshots SELECT 'default', {whole}, {at}, {number}, length({column}), "
            f"0, {time.time()} FROM {table}"
        )
