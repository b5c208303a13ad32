"""The model in the database: its first version, the whole of the latest, and a worker's copy."""

import hashlib
import secrets
import threading
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from lmcts._agents.adapters import Adapter, adapt, is_adaptable
from lmcts._agents.ranker import Ranker
from lmcts._core.families import FAMILIES
from lmcts._saving import from_bytes, load, to_bytes
from lmcts.serve._learning.training import TrainingCounts, train
from lmcts.serve._settings import Settings
from lmcts.serve._storage import event_log
from lmcts.serve._storage.outages import Outage, unavailable
from lmcts.serve._storage.tables import SETTLED, checkpoint, model, service

_POLL_SECONDS = 0.2


def reward_bounds(adapter: Adapter[Any], settings: Settings) -> tuple[float, float]:
    """The rewards that both the operator and the model's family allow."""
    low, high = settings.reward_range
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
    item = {"id": next(iter(adapter.known_actions), "")}
    try:
        adapter.reseeded(0).update([{}], [item], None, rewards=[0.0])
    except (ValueError, TypeError) as error:
        raise ValueError(f"--model cannot learn from the service's events: {error}") from None
    return adapter, hashlib.sha256(path.read_bytes()).hexdigest()


def install(
    engine: sa.Engine, start: tuple[Adapter[Any], str] | None, replace: bool, settings: Settings
) -> None:
    """Give the database its model. A restart with the same flags keeps what was learned."""
    adapter, origin = start or (adapt(Ranker()), None)
    with engine.connect() as connection:
        held = connection.execute(model.select()).first()
    keep = held is not None and origin in (None, held.origin)
    if held is not None and keep:
        adapter = adapt(from_bytes(held.served))
    elif held is not None and held.learned and not replace:
        raise ValueError(
            f"the service has learned {held.learned:,} events, starting from another model than "
            "--model. Drop the flag to go on, or add --replace-model to discard what it learned"
        )
    low, high = reward_bounds(adapter, settings)
    if not low <= settings.default_reward <= high:
        raise ValueError(
            f"--default-reward is {settings.default_reward:g}; expected {low:g} to {high:g}, "
            f"since the model is {adapter.family}"
        )
    if keep:
        return
    row, saved = (
        {"origin": origin, "served": to_bytes(adapter.for_deciding())},
        to_bytes(adapter.agent),
    )
    with engine.begin() as connection:
        connection.execute(service.update().values(closed=service.c.closed))  # Takes the lock.
        if connection.scalar(sa.select(model.c.version)) is None:
            zeros = dict.fromkeys(("through", "reward_sum", *SETTLED), 0)
            connection.execute(model.insert().values(version=1, **zeros, **row))
            connection.execute(checkpoint.insert().values(through=0, saved=saved))
        elif origin is not None:
            change = model.update().values(version=model.c.version + 1, **row)
            through = connection.scalar(change.returning(model.c.through))
            connection.execute(checkpoint.update().values(through=through, saved=saved))


class Restored(NamedTuple):
    adapter: Adapter[Any]
    version: int
    through: float
    checkpointed_through: float


def restore(connection: sa.Connection, between_updates: Callable[[], None]) -> Restored:
    """The whole of the published model: the checkpoint, and the events learned since."""
    marks = sa.select(model.c.version, model.c.through, checkpoint.c.through, checkpoint.c.saved)
    with connection.begin():
        found = connection.execute(marks.select_from(model.join(checkpoint, sa.true())))
        version, through, checkpointed_through, saved = found.one()
    adapter = adapt(from_bytes(saved))
    with warnings.catch_warnings(action="ignore"):  # They were given when the events were new.
        for batch in event_log.batches(connection, checkpointed_through, through):
            for _ in train(adapter, batch, TrainingCounts()):
                between_updates()
    return Restored(adapter, version, through, checkpointed_through)


class ModelReplica:
    """Keeps a worker's model up with the learner's."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._adapter: Adapter[Any] | None = None
        self._outage = Outage("cannot fetch the model")
        self.version = 0

    @property
    def adapter(self) -> Adapter[Any]:
        if self._adapter is None:
            raise unavailable()
        return self._adapter

    def start(self) -> None:
        self._refresh()
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            self._refresh()

    def _refresh(self) -> None:
        newer = sa.select(model.c.version, model.c.served).where(model.c.version != self.version)
        try:
            with self._engine.connect() as connection:
                row = connection.execute(newer).first()
            if row is not None:
                # With the saved stream, every worker and every version would draw alike.
                self._adapter = adapt(from_bytes(row.served, seed=secrets.randbits(63)))
                self.version = row.version
        except Exception as error:
            self._outage.report(error)
        else:
            self._outage.end()
