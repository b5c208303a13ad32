"""A journal and snapshots in place of one stored model, and tables for several loops.

The events stay where they are, since copying them could take as much disk again. Times are seconds
since 1970, and an event is `due` when its wait ends.
"""

import time
from typing import Any

import sqlalchemy as sa
from alembic import op

from lmcts.serve._storage.records import PLAYED, encode, played

revision = "2"
down_revision = "1"

_WHOLE, _REAL, _BLOB = sa.BigInteger, sa.Double, sa.LargeBinary
_RECEIVED = ("decisions", "rewards", "late_rewards", "repeated_rewards", "unknown_rewards")
_SETTLED = ("learned", "not_activated", "refused", "learned_slots")


def _required(kind: Any, *names: str, default: Any = None) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False, server_default=default) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def _keyed(name: str, key: dict[str, Any], *columns: sa.Column[Any]) -> None:
    keys = [sa.Column(*part, autoincrement=False) for part in ({"loop": sa.Text} | key).items()]
    primary = sa.PrimaryKeyConstraint("loop", *key, name=f"{name}_key")
    # SQLite keeps small rows best in the key's own tree.
    is_large = any(isinstance(column.type, _BLOB) for column in columns)
    op.create_table(name, *keys, *columns, primary, sqlite_with_rowid=is_large)


def upgrade() -> None:
    for name in ("history", "plays"):
        op.rename_table(name, f"old_{name}")
    _change_events()
    _create_queues()
    _create_model_tables()
    _create_totals()
    for name, columns in {
        "history": "tick, time, decisions, late_rewards, learned_slots, reward_sum, lag_seconds",
        "plays": "hour, action, plays, reward_sum",
    }.items():
        op.execute(
            f"INSERT INTO {name} (loop, {columns}) SELECT 'default', {columns} FROM old_{name}"
        )
    if op.get_bind().scalar(sa.text("SELECT count(*) FROM model")):
        _move_model()
    for name in ("old_history", "old_plays", "service", "model", "checkpoint"):
        op.drop_table(name)
    if op.get_context().dialect.name == "postgresql":
        # Compressing would cost more than the rest of storing them.
        op.execute("ALTER TABLE journal ALTER data SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE parts ALTER data SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE events SET (toast_tuple_target = 8160)")


def _change_events() -> None:
    for column in (
        *_required(sa.Text, "loop", default="default"),
        *_required(_WHOLE, "batch", default="0"),  # Names the transaction that logged it.
        *_optional(_BLOB, "sums"),  # Its `rewards` before they were clipped, if any was.
        *_optional(_WHOLE, "model_version", "catalogue_version"),
        *_optional(sa.Text, "subject"),
        *_optional(sa.Boolean, "control"),
        *_optional(_REAL, "share"),  # The control group's, at the time.
    ):
        op.add_column("events", column)
    op.drop_index("ix_events_due")
    op.create_index("ix_events_loop_due", "events", ["loop", "due"])
    op.execute("CREATE INDEX ix_events_subject ON events (loop, subject) WHERE subject IS NOT NULL")
    _keyed(
        "items",
        {"id": sa.Text, "since": _WHOLE},
        *_optional(_WHOLE, "until"),
        *_optional(_REAL, "ended"),
        *_required(_WHOLE, "place"),
        *_required(_BLOB, "features"),
    )


def _create_queues() -> None:
    """What workers and commands leave for the learner."""
    # The batches of events that are not in the journal yet, with their size in bytes.
    _keyed("pending", {"due": _REAL, "batch": _WHOLE}, *_required(_WHOLE, "size"))
    # Events whose rewards have changed since they went into the journal, with the rewards of then.
    _keyed("corrections", {"event": sa.Text}, *_optional(_BLOB, "learned"))
    counts = _required(_WHOLE, *_RECEIVED, "refused_requests")
    op.create_table("counts", *_required(sa.Text, "loop"), *counts)
    _keyed("commands", {"id": _WHOLE}, *_required(_BLOB, "command"))


def _create_model_tables() -> None:
    _keyed(
        "journal",
        {"number": _WHOLE},
        *_required(_REAL, "time", "oldest"),  # The earliest `due` in it.
        *_required(_WHOLE, "events", "corrections"),
        *_required(_BLOB, "data"),
    )
    # The entries that hold the events with each `due`, or their corrections.
    _keyed("journal_index", {"due": _REAL, "number": _WHOLE})
    # When each entry was learned, what that took, and how it changed the totals.
    _keyed(
        "versions",
        {"number": _WHOLE},
        *_required(_REAL, "time", "seconds", "reward_sum_before"),
        *_optional(_REAL, "first_due", "last_due"),
        *_required(_WHOLE, "rows_before", "learned", "learned_slots"),
    )
    _keyed(
        "snapshots",
        {"kind": sa.Text, "id": _WHOLE},
        *_required(_WHOLE, "size", "version", "position"),
        *_required(_REAL, "time", "cleared"),
    )
    _keyed("parts", {"snapshot": _WHOLE, "part": _WHOLE}, *_required(_BLOB, "data"))
    _keyed(
        "rollbacks",
        {"command": _WHOLE},
        *_required(_REAL, "time", "target"),
        *_required(_WHOLE, "position", "through"),
        *_optional(_REAL, "first_due", "last_due"),
    )


def _create_totals() -> None:
    _keyed(
        "loops",
        {},
        # The journal's last entry, and the last that the model has learned.
        *_required(_WHOLE, "last_entry", "position", "model_version", default="0"),
        *_optional(sa.Text, "origin", "learner"),  # The SHA-256 of `--model`; a host and process.
        *_required(_REAL, "created", "modified", "reward_sum", default="0"),
        *_required(sa.Boolean, "paused", default=sa.false()),
        *_required(_WHOLE, *_RECEIVED, "refused_requests", *_SETTLED, default="0"),
        *_required(_WHOLE, "rolled_back", "erased_events", "unlearned_corrections", default="0"),
        *_required(_WHOLE, "catalogue_version", "items", "item_bytes", default="0"),
        *_required(_BLOB, "lift"),
    )
    _keyed(
        "subjects",
        {"subject": sa.Text},
        *_required(_REAL, "due"),  # About that of its latest event.
        *_required(_BLOB, "sums"),
    )
    _keyed(
        "history",
        {"tick": _WHOLE},
        *_required(_WHOLE, "decisions", "late_rewards", "learned_slots"),
        *_required(_REAL, "time", "reward_sum", "lag_seconds"),
        *_optional(_REAL, "difference", "low", "high"),
    )
    _keyed(
        "plays",
        {"hour": _WHOLE, "action": sa.Text},
        *_required(_WHOLE, "plays"),
        *_required(_REAL, "reward_sum"),
    )


def _move_model() -> None:
    """The events that the model had and its checkpoint lacked become the journal's first entry."""

    def run(statement: str, **values: Any) -> Any:
        return op.get_bind().execute(sa.text(statement), values)

    now, same = time.time(), ", ".join(("origin", "reward_sum", *_RECEIVED, *_SETTLED))
    run(
        "INSERT INTO loops (loop, last_entry, position, model_version, created, modified, lift, "
        f"{same}) SELECT 'default', 1, 1, version, :now, :now, :lift, {same} FROM model, service",
        now=now,
        lift=b"{}",
    )
    op.execute(
        "INSERT INTO pending SELECT 'default', due, 0, sum(length(request)) FROM events "
        "WHERE loop = 'default' AND due > (SELECT through FROM model) GROUP BY due"
    )
    behind = (
        "FROM events WHERE loop = 'default' AND active AND due > (SELECT through FROM checkpoint) "
        "AND due <= (SELECT through FROM model)"
    )
    events = [played(tuple(row)) for row in run(f"SELECT {PLAYED} {behind} ORDER BY due")]
    run(
        "INSERT INTO journal VALUES ('default', 1, :now, 0, :count, 0, :data)",
        now=now,
        count=len(events),
        data=encode(events),
    )
    op.execute("INSERT INTO versions VALUES ('default', 1, 0, 0, 0, NULL, NULL, 0, 0, 0)")
    # With the oldest event in the index, the checkpoint's rows leave when that event is deleted.
    op.execute(
        f"INSERT INTO journal_index SELECT 'default', due, 1 {behind} UNION SELECT 'default', "
        "due, 1 FROM events WHERE due = (SELECT min(due) FROM events WHERE loop = 'default')"
    )
    op.execute("INSERT INTO parts SELECT 'default', 1, 0, served FROM model")
    op.execute("INSERT INTO parts SELECT 'default', 2, 0, saved FROM checkpoint")
    for kind, snapshot, position in (("served", 1, 1), ("checkpoint", 2, 0), ("start", 2, 0)):
        op.execute(
            f"INSERT INTO snapshots SELECT 'default', '{kind}', snapshot, length(data), version + "
            f"{position} - 1, {position}, {now}, 0 FROM parts, model WHERE snapshot = {snapshot}"
        )
