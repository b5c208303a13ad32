"""What the database holds. A change here needs a migration, and a new `REVISION`.

Workers add to `events`, and note in `pending` and `corrections` what is to be learned. The learner
moves that into the `journal`, and the model is a snapshot with the journal's later entries. Times
are seconds since 1970, and no position in the log depends on them.

A loop is one model with its log. The service runs only `LOOP`. What is marked as reserved has no
use yet, and is here so that control groups, rollback, erasure and catalogues need no migration.
"""

from typing import Any

import msgspec
import sqlalchemy as sa

REVISION = "2"
LOOP = "default"

metadata = sa.MetaData()


class Choice(msgspec.Struct, gc=False, omit_defaults=True):
    """What one slot was given. `arm` and `probabilities` follow the request's actions.

    `order` has the actions on offer, by falling predicted reward.
    """

    arm: int
    probabilities: list[float]
    slot: str | None = None
    order: list[int] | None = None


class Placed(msgspec.Struct, gc=False):
    """The part of a `Choice` that learning needs, which is quicker to read."""

    arm: int
    slot: str | None = None


decode_choices = msgspec.json.Decoder(list[Choice]).decode
decode_placed = msgspec.json.Decoder(list[Placed]).decode
decode_rewards = msgspec.json.Decoder(list[float | None]).decode


def own(table: sa.Table) -> sa.ColumnElement[bool]:
    """Selects the rows of this service's loop."""
    return table.c.loop == LOOP


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _keyed(name: str, key: dict[str, Any], *columns: sa.Column[Any], **options: Any) -> sa.Table:
    keys = (sa.Column(*part, primary_key=True, autoincrement=False) for part in key.items())
    loop = sa.Column("loop", sa.Text, primary_key=True)
    return sa.Table(name, metadata, loop, *keys, *columns, **options)


# An event is `due` when its wait ends. `batch` names the transaction that logged it.
events = sa.Table(
    "events",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),  # A control character can set a loop's ids apart.
    *_required(sa.Double, "time", "due"),
    *_required(sa.Boolean, "active"),
    *_required(sa.Double, "default_reward"),
    # The next three are JSON: a number or null for each slot, a list of `Choice`, and the request.
    sa.Column("rewards", sa.LargeBinary),
    *_required(sa.LargeBinary, "choices", "request"),
    sa.Column("loop", sa.Text, nullable=False, server_default=LOOP),
    sa.Column("batch", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("sums", sa.LargeBinary),  # `rewards` before they were clipped, if any was.
    sa.Column("model_version", sa.BigInteger),
    sa.Column("subject", sa.Text),  # This and the next two are reserved.
    sa.Column("control", sa.Boolean),
    sa.Column("catalogue_version", sa.BigInteger),
    sa.Index("ix_events_loop_due", "loop", "due"),
    sa.Index(
        "ix_events_subject",
        "loop",
        "subject",
        sqlite_where=sa.text("subject IS NOT NULL"),
        postgresql_where=sa.text("subject IS NOT NULL"),
    ),
)

# The batches of events that are not in the journal yet, with their size in bytes.
pending = _keyed(
    "pending",
    {"due": sa.Double, "batch": sa.BigInteger},
    *_required(sa.BigInteger, "size"),
    sqlite_with_rowid=False,
)

is_pending = sa.exists().where(
    pending.c.loop == events.c.loop,
    pending.c.due == events.c.due,
    pending.c.batch == events.c.batch,
)

# Events whose rewards have changed since they went into the journal, with the `rewards` of then.
corrections = _keyed("corrections", {"event": sa.Text}, sa.Column("learned", sa.LargeBinary))

RECEIVED = (
    *("decisions", "rewards", "late_rewards", "repeated_rewards", "unknown_rewards"),
    "refused_requests",
)
SETTLED = ("learned", "not_activated", "refused", "learned_slots")

# Each transaction of a worker appends a row, and the learner adds those to the totals. In
# PostgreSQL, one row that all of them updated would slow down for as long as a backup runs.
counts = sa.Table(
    "counts", metadata, *_required(sa.Text, "loop"), *_required(sa.BigInteger, *RECEIVED)
)

loops = _keyed(
    "loops",
    {},
    # The journal's last entry, and the last whose refused events were counted.
    *_required(sa.BigInteger, "version", "checked_version"),
    sa.Column("origin", sa.Text),  # The SHA-256 of the file that the model started from.
    sa.Column("learner", sa.Text),
    *_required(sa.Double, "created", "modified", "reward_sum"),
    *_required(sa.BigInteger, *RECEIVED, *SETTLED),
    # The slots of all events that went into the journal, by whether retention has deleted them.
    *_required(sa.BigInteger, "kept_slots", "deleted_slots"),
    sa.Column("paused", sa.Boolean),  # This and the rest are reserved.
    *(sa.Column(name, sa.BigInteger) for name in ("discarded", "erased", "catalogue_version")),
    sa.Column("lift", sa.LargeBinary),
)

# What each version adds to the one before it, as JSON. `oldest` is its events' earliest `due`.
journal = _keyed(
    "journal",
    {"version": sa.BigInteger},
    *_required(sa.Double, "oldest"),
    *_required(sa.LargeBinary, "entry"),
)

# A `whole` snapshot is the learner's checkpoint. The others are for workers, and lack the stored
# rows. It holds no row of the first `cleared_slots` slots that went into the journal.
snapshots = _keyed(
    "snapshots",
    {"whole": sa.Boolean, "version": sa.BigInteger},
    *_required(sa.BigInteger, "id", "size", "cleared_slots"),
    *_required(sa.Double, "time"),
)

parts = _keyed(
    "parts",
    {"snapshot": sa.BigInteger, "part": sa.BigInteger},
    *_required(sa.LargeBinary, "data"),
)

# The totals at every tick of ten seconds, for the status page. `lift` is reserved.
history = _keyed(
    "history",
    {"tick": sa.BigInteger},
    *_required(sa.Double, "time"),
    *_required(sa.BigInteger, "decisions", "late_rewards", "learned_slots"),
    *_required(sa.Double, "reward_sum", "lag_seconds"),
    sa.Column("lift", sa.LargeBinary),
)

plays = _keyed(
    "plays",
    {"hour": sa.BigInteger, "action": sa.Text},
    *_required(sa.BigInteger, "plays"),
    *_required(sa.Double, "reward_sum"),
)

# Reserved: each subject's totals in either group, orders to the learner such as a rollback or an
# erasure, and the catalogue's items, each with the versions in which it had these features.
subjects = _keyed(
    "subjects",
    {"subject": sa.Text, "period": sa.BigInteger},
    *_required(sa.Boolean, "control"),
    *_required(sa.BigInteger, "events"),
    *_required(sa.Double, "reward_sum"),
)
commands = _keyed(
    "commands",
    {"id": sa.BigInteger},
    *_required(sa.Double, "time"),
    *_required(sa.LargeBinary, "command"),
)
items = _keyed(
    "items",
    {"id": sa.Text, "since": sa.BigInteger},
    sa.Column("until", sa.BigInteger),
    *_required(sa.LargeBinary, "features"),
)
