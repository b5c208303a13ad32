"""What the status page draws: the totals over time, and each action's plays."""

import time
from collections.abc import Mapping, Sequence

import msgspec
import sqlalchemy as sa

from lmcts.serve._storage import connections, service_totals
from lmcts.serve._storage.tables import LOOP, history, own, plays

MAX_HOURS = 7 * 24

_TICK_SECONDS = 10
_POINTS = 120
_ACTIONS = 12

# Both databases take this form, for which SQLAlchemy has only one construct for each.
_ADD_PLAYS = sa.text(
    "INSERT INTO plays VALUES (:loop, :hour, :action, :plays, :reward_sum) "
    "ON CONFLICT (loop, hour, action) DO UPDATE SET plays = plays.plays + excluded.plays, "
    "reward_sum = plays.reward_sum + excluded.reward_sum"
)


class Sample(msgspec.Struct):
    time: float
    decisions: int
    late_rewards: int
    learned_slots: int
    reward_sum: float
    lag_seconds: float


class Share(msgspec.Struct):
    action: str
    plays: int
    share: float
    mean_reward: float


class History(msgspec.Struct):
    """The totals at even steps and now, and the actions that were played most."""

    samples: list[Sample]
    actions: list[Share]


def add_plays(connection: sa.Connection, totals: Mapping[str, Sequence[float]]) -> None:
    """Add each action's plays, and the sum of their rewards, to the present hour."""
    hour = int(time.time() // 3600)
    rows = [
        {
            "loop": LOOP,
            "hour": hour,
            "action": action.replace("\0", "\N{SYMBOL FOR NULL}"),  # PostgreSQL refuses NUL.
            "plays": times,
            "reward_sum": earned,
        }
        for action, (times, earned) in totals.items()
    ]
    if rows:
        connection.execute(_ADD_PLAYS, rows)


def record(connection: sa.Connection) -> None:
    """Note the totals unless this tick has them, and drop what the page no longer shows."""
    now = time.time()
    tick, oldest = int(now // _TICK_SECONDS), now - MAX_HOURS * 3600
    with connection.begin():
        if connection.scalar(sa.select(history.c.tick).where(own(history), history.c.tick == tick)):
            return
        sample = msgspec.structs.asdict(_present(connection))
    with connections.writing(connection, alone=False):
        connection.execute(history.insert().values(loop=LOOP, tick=tick, **sample))
        old_ticks = history.c.tick < int(oldest // _TICK_SECONDS)
        connection.execute(history.delete().where(own(history), old_ticks))
        connection.execute(plays.delete().where(own(plays), plays.c.hour < int(oldest // 3600)))


def read(connection: sa.Connection, hours: int) -> History:
    present = _present(connection)
    start, last = present.time - hours * 3600, int(present.time // _TICK_SECONDS)
    tick = history.c.tick
    recent = tick >= int(start // _TICK_SECONDS)
    first = connection.scalar(sa.select(sa.func.min(tick)).where(own(history), recent))
    ticks = [] if first is None else range(first, last + 1, max((last - first) // _POINTS, 1))
    columns = (history.c[name] for name in Sample.__struct_fields__)
    rows = connection.execute(
        sa.select(*columns).where(own(history), tick.in_(ticks)).order_by(tick)
    )
    samples = [Sample(*row) for row in rows]

    count = sa.func.sum(plays.c.plays)
    most_played = connection.execute(
        sa.select(plays.c.action, count, sa.func.sum(plays.c.reward_sum), sa.func.sum(count).over())
        .where(own(plays), plays.c.hour >= int(start // 3600))
        .group_by(plays.c.action)
        .having(count > 0)
        .order_by(count.desc(), plays.c.action)
        .limit(_ACTIONS)
    )
    shares = [
        Share(action, int(times), int(times) / int(total), earned / int(times))
        for action, times, earned, total in most_played
    ]
    return History([*samples, present], shares)


def _present(connection: sa.Connection) -> Sample:
    return msgspec.convert(service_totals.read(connection), Sample, from_attributes=True)
