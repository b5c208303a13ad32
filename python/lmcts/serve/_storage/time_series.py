"""What the status page draws: the totals over time, and each action's plays."""

import time

import msgspec

from lmcts.serve._storage import totals
from lmcts.serve._storage.records import Played
from lmcts.serve._storage.store import Store

MAX_HOURS = 7 * 24
TICK_SECONDS = 10

_POINTS = 120
_ACTIONS = 12


class Sample(msgspec.Struct):
    time: float
    decisions: int
    late_rewards: int
    learned_slots: int
    reward_sum: float
    lag_seconds: float
    difference: float | None
    low: float | None
    high: float | None


class Share(msgspec.Struct):
    action: str
    plays: int
    share: float
    mean_reward: float


class History(msgspec.Struct):
    """The totals and the lift at even steps and now, and the actions that were played most."""

    samples: list[Sample]
    actions: list[Share]


_SAMPLE = ", ".join(Sample.__struct_fields__)


def add_plays(store: Store, events: list[Played]) -> None:
    """Add each action's plays, and the sum of their rewards, to the present hour."""
    plays: dict[str, list[float]] = {}
    for event in events:
        for slot, item in enumerate(event.items):
            # PostgreSQL refuses NUL.
            action = (item if type(item) is str else item["id"]).replace("\0", "␀")
            sums = plays.setdefault(action, [0, 0.0])
            sums[0] += event.learned is None
            sums[1] += event.rewards[slot] - (event.learned[slot] if event.learned else 0)
    hour = int(time.time() // 3600)
    store.insert(
        "plays (loop, hour, action, plays, reward_sum)",
        [(store.loop, hour, action, *sums) for action, sums in plays.items()],
        "ON CONFLICT (loop, hour, action) DO UPDATE SET plays = plays.plays + excluded.plays, "
        "reward_sum = plays.reward_sum + excluded.reward_sum",
    )


def record(store: Store) -> None:
    """Note the totals unless this tick has them, and drop what the page no longer shows."""
    sample = _present(store)
    row = (store.loop, int(sample.time // TICK_SECONDS), *msgspec.structs.astuple(sample))
    store.insert(f"history (loop, tick, {_SAMPLE})", [row], "ON CONFLICT DO NOTHING")
    oldest = int(sample.time) - MAX_HOURS * 3600
    store.run("DELETE FROM history WHERE loop = :loop AND tick < :n", n=oldest // TICK_SECONDS)
    store.run("DELETE FROM plays WHERE loop = :loop AND hour < :n", n=oldest // 3600)


def read(store: Store, hours: int) -> History:
    present = _present(store)
    start, last = int(present.time) - hours * 3600, int(present.time // TICK_SECONDS)
    first = store.value(
        "SELECT min(tick) FROM history WHERE loop = :loop AND tick >= :n", n=start // TICK_SECONDS
    )
    ticks = range(first, last + 1, max((last - first) // _POINTS, 1)) if first else ()
    samples = store.rows(
        f"SELECT {_SAMPLE} FROM history WHERE loop = :loop AND tick IN :ticks ORDER BY tick",
        ticks=list(ticks),
    )
    most_played = store.rows(
        "SELECT action, sum(plays), sum(reward_sum), sum(sum(plays)) OVER () FROM plays "
        "WHERE loop = :loop AND hour >= :hour GROUP BY action HAVING sum(plays) > 0 "
        f"ORDER BY 2 DESC, action LIMIT {_ACTIONS}",
        hour=start // 3600,
    )
    shares = [
        Share(action, int(times), int(times) / int(total), earned / int(times))
        for action, times, earned, total in most_played
    ]
    return History([*(Sample(*row) for row in samples), present], shares)


def _present(store: Store) -> Sample:
    now = totals.read(store)
    fields = msgspec.structs.asdict(now) | msgspec.structs.asdict(now.lift)
    return msgspec.convert(fields, Sample)
