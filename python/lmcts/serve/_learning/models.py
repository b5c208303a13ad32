"""The model in the database: its first version, and the whole of the latest."""

import hashlib
import math
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from lmcts._agents.adapters import Adapter, adapt, is_adaptable
from lmcts._agents.ranker import Ranker
from lmcts._core.families import FAMILIES
from lmcts._saving import from_bytes, load, to_bytes
from lmcts.serve._protocol import features
from lmcts.serve._settings import Settings
from lmcts.serve._storage import connections, journal, snapshots
from lmcts.serve._storage.snapshots import Snapshot
from lmcts.serve._storage.tables import LOOP, RECEIVED, SETTLED, loops, own

_ZEROS = (*RECEIVED, *SETTLED, "checked_version", "reward_sum", "kept_slots", "deleted_slots")


def reward_bounds(adapter: Adapter[Any], settings: Settings) -> tuple[float, float]:
    """The rewards that both the operator and the model's family allow."""
    low, high = settings.reward_range or (-math.inf, math.inf)
    family = FAMILIES[adapter.family]
    return max(low, family.lowest), min(high, family.highest)


def read_start(path: Path) -> tuple[Adapter[Any], str]:
    """The model that `--model` names, and the file's digest."""
    if not is_adaptable(agent := load(path)):
        raise TypeError(
            f"--model holds a {type(agent).__name__}; expected a Ranker or a Bandit, such as "
            "`lmcts fit` makes"
        )
    adapter = adapt(agent)
    items = features.keyed([{"id": next(iter(adapter.known_actions), "")}], adapter.id_column)
    try:
        adapter.reseeded(0).update([{}], items, None, rewards=[0.0])
    except (ValueError, TypeError) as error:
        raise ValueError(f"--model cannot learn from the service's events: {error}") from None
    return adapter, hashlib.sha256(path.read_bytes()).hexdigest()


def install(
    engine: sa.Engine, start: tuple[Adapter[Any], str] | None, replace: bool, settings: Settings
) -> None:
    """Give the database its model. A restart keeps what was learned, unless told to `replace`."""
    # The two parts of "auto" take a reward of 0 to mean that nothing happened.
    family = "auto" if settings.default_reward == 0 else "gaussian"
    adapter, origin = start or (adapt(Ranker(family)), None)
    with engine.connect() as connection:
        with connection.begin():
            held = connection.execute(loops.select().where(own(loops))).first()
        keep = held is not None and not replace and origin in (None, held.origin)
        if keep:
            adapter = load_newest(connection, whole=False)[0]
        elif held is not None and held.learned and not replace:
            raise ValueError(
                f"the service has learned {held.learned:,} events, starting from another model "
                "than --model. Drop the flag to go on, or add --replace-model to discard what it "
                "learned"
            )
        low, high = reward_bounds(adapter, settings)
        if not low <= settings.default_reward <= high:
            raise ValueError(
                f"--default-reward is {settings.default_reward:g}; expected {low:g} to {high:g}, "
                f"since the model is {adapter.family}"
            )
        if not keep:
            _start_from(connection, adapter, origin)


def _start_from(connection: sa.Connection, adapter: Adapter[Any], origin: str | None) -> None:
    saved = {True: to_bytes(adapter.agent), False: to_bytes(adapter.for_deciding())}
    with connections.writing(connection):
        held = connection.execute(loops.select().where(own(loops))).first()
        if held is not None and origin is None:
            return  # Another machine started at the same moment.
        version, slots = (
            (held.version + 1, held.kept_slots + held.deleted_slots) if held else (1, 0)
        )
        row = {
            "version": version,
            "origin": origin,
            "created": time.time(),
            "modified": time.time(),
        }
        if held is None:
            connection.execute(loops.insert().values(loop=LOOP, **dict.fromkeys(_ZEROS, 0), **row))
        else:
            connection.execute(loops.update().where(own(loops)).values(row))
        for whole, data in saved.items():
            parts = snapshots.write_parts(connection, data, nullcontext)
            snapshots.publish(connection, Snapshot(whole, version, parts, len(data), slots))


def load_newest(connection: sa.Connection, *, whole: bool) -> tuple[Adapter[Any], Snapshot]:
    tried = None
    while (snapshot := snapshots.newest(connection, whole=whole)) != tried:
        if (data := snapshots.read(connection, snapshot)) is not None:
            return adapt(from_bytes(data)), snapshot
        tried = snapshot
    raise ValueError("the database is damaged: a part of its model is missing")


def load_latest(connection: sa.Connection) -> tuple[Adapter[Any], Snapshot, list[journal.Entry]]:
    """The checkpoint, and the entries that bring it up to the latest version."""
    tried = None
    while True:
        adapter, checkpoint = load_newest(connection, whole=True)
        if checkpoint == tried:
            raise ValueError("the database is damaged: an entry of its journal is missing")
        with connection.begin():
            latest = connection.execute(sa.select(loops.c.version).where(own(loops))).scalar_one()
        versions = range(checkpoint.version + 1, latest + 1)
        entries = [entry for version in versions if (entry := journal.read(connection, version))]
        if len(entries) == len(versions):
            return adapter, checkpoint, entries
        tried = checkpoint
