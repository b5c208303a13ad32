"""What the database holds. A change here needs a migration, and a new `REVISION`.

Times are seconds since 1970. An event is `due` when its wait ends. Two marks move along that axis:
events up to `service.closed` can no longer change, and those up to `model.through` are learned.
"""

import msgspec
import sqlalchemy as sa

REVISION = "1"

metadata = sa.MetaData()


class Choice(msgspec.Struct, gc=False, omit_defaults=True):
    """What one slot was given. `arm` and `probabilities` follow the request's actions."""

    arm: int
    probabilities: list[float]
    slot: str | None = None


decode_choices = msgspec.json.Decoder(list[Choice]).decode
decode_rewards = msgspec.json.Decoder(list[float | None]).decode

events = sa.Table(
    "events",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("due", sa.Double, nullable=False, index=True),
    sa.Column("active", sa.Boolean, nullable=False),
    sa.Column("default_reward", sa.Double, nullable=False),
    # The last three are JSON: a number or null for each slot, a list of `Choice`, and the body.
    sa.Column("rewards", sa.LargeBinary),
    sa.Column("choices", sa.LargeBinary, nullable=False),
    sa.Column("request", sa.LargeBinary, nullable=False),
)

RECEIVED = ("decisions", "rewards", "late_rewards", "repeated_rewards", "unknown_rewards")

# One row. Whoever writes events locks it first, so such transactions take turns.
service = sa.Table(
    "service",
    metadata,
    sa.Column("closed", sa.Double, nullable=False),
    sa.Column("learner", sa.Text),
    *(sa.Column(name, sa.BigInteger, nullable=False) for name in RECEIVED),
)

SETTLED = ("learned", "not_activated", "refused", "learned_slots")

# One row. The totals are stored with the model that they describe.
model = sa.Table(
    "model",
    metadata,
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("origin", sa.Text),  # The SHA-256 of the file that it started from.
    sa.Column("through", sa.Double, nullable=False),
    *(sa.Column(name, sa.BigInteger, nullable=False) for name in SETTLED),
    sa.Column("reward_sum", sa.Double, nullable=False),
    sa.Column("served", sa.LargeBinary, nullable=False),  # Without the rows that learning needs.
)

# One row: the whole model, as of an earlier mark. It changes only together with `model`.
checkpoint = sa.Table(
    "checkpoint",
    metadata,
    sa.Column("through", sa.Double, nullable=False),
    sa.Column("saved", sa.LargeBinary, nullable=False),
)

# The totals at every tick of ten seconds, for the status page.
history = sa.Table(
    "history",
    metadata,
    sa.Column("tick", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("decisions", sa.BigInteger, nullable=False),
    sa.Column("late_rewards", sa.BigInteger, nullable=False),
    sa.Column("learned_slots", sa.BigInteger, nullable=False),
    sa.Column("reward_sum", sa.Double, nullable=False),
    sa.Column("lag_seconds", sa.Double, nullable=False),
)

plays = sa.Table(
    "plays",
    metadata,
    sa.Column("hour", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("action", sa.Text, primary_key=True),
    sa.Column("plays", sa.BigInteger, nullable=False),
    sa.Column("reward_sum", sa.Double, nullable=False),
)
