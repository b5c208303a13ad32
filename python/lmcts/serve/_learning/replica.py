"""A worker's copy of the model.

It starts from the newest snapshot, and learns the journal's later entries itself, a few rows
between two requests. That keeps it current while snapshots of a large model are rare. It spends a
fixed share of its time on this, so under heavy traffic it waits for the next snapshot instead.
"""

import threading
import time
import warnings
from collections import deque
from typing import Any

import msgspec
import sqlalchemy as sa

from lmcts._agents.adapters import Adapter
from lmcts.serve._learning import models
from lmcts.serve._learning.training import train
from lmcts.serve._storage import journal, snapshots
from lmcts.serve._storage.outages import Outage, unavailable

_POLL_SECONDS = 0.2
_LEARNING_SECONDS = 0.004
"""Of processor time in each poll."""

_EVENTS_AT_ONCE = 4
_LARGEST_EVENT = 4096
"""In bytes. Learning a larger one could hold requests up, so it comes with the next snapshot."""


class ModelReplica:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._adapter: Adapter[Any] | None = None
        self._snapshot: snapshots.Snapshot | None = None
        self._unlearned: deque[msgspec.Raw] = deque()
        self._outage = Outage("cannot fetch the model")
        self.version = 0

    @property
    def adapter(self) -> Adapter[Any]:
        if self._adapter is None:
            raise unavailable()
        return self._adapter

    def start(self) -> None:
        # The learner gives the warnings about what is learned.
        warnings.filterwarnings("ignore", module="lmcts.serve._learning|lmcts._agents.adapters")
        self.refresh(learning_seconds=1.0)
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            self.refresh(_LEARNING_SECONDS)

    def refresh(self, learning_seconds: float) -> None:
        try:
            with self._engine.connect() as connection:
                if snapshots.newest(connection, whole=False) != self._snapshot:
                    adapter, self._snapshot = models.load_newest(connection, whole=False)
                    adapter.reseed()  # With the saved stream, every worker would draw alike.
                    self._adapter, self.version = adapter, self._snapshot.version
                    self._unlearned.clear()
                deadline = time.thread_time() + learning_seconds
                while time.thread_time() < deadline and self._learn_some(connection):
                    pass
        except Exception as error:
            self._outage.report(error)
        else:
            self._outage.end()

    def _learn_some(self, connection: sa.Connection) -> bool:
        """Returns whether there may be more."""
        if not self._unlearned:
            if (entry := journal.read(connection, self.version + 1)) is None:
                return False
            self.version = entry.version
            self._unlearned.extend(e for e in journal.split(entry.data) if len(e) <= _LARGEST_EVENT)
        count = min(len(self._unlearned), _EVENTS_AT_ONCE)
        events = [journal.decode_one(self._unlearned.popleft()) for _ in range(count)]
        for _ in train(self.adapter, events, []):
            pass
        return True
