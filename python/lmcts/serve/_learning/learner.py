"""The one process that learns.

It closes the events whose wait has ended, and learns them. Often it publishes what workers need of
the model, in one row with its totals and its mark. Now and then it adds a checkpoint of the whole
model, stored rows included, which can be a hundred times larger. A successor starts from that
checkpoint, replays the log up to the mark, and goes on. So a model holds each event up to its mark
exactly once, whenever a learner dies.
"""

import math
import os
import socket
import time
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from lmcts._saving import to_bytes
from lmcts.serve._learning.models import Restored, restore
from lmcts.serve._learning.training import TrainingCounts, train
from lmcts.serve._settings import Settings
from lmcts.serve._storage import connections, event_log, time_series
from lmcts.serve._storage.outages import Outage, log
from lmcts.serve._storage.tables import SETTLED, checkpoint, events, model, service

_IDLE_SECONDS = 0.1
_RETRY_SECONDS = 0.5
_PUBLISH_SECONDS = (0.25, 4.0)
"""Within these bounds, packing the model gets a hundredth of the learner's time."""

_REPLAY_SECONDS = 3.0
"""A checkpoint follows this much learning, which bounds a successor's replay."""

_CHECKPOINT_SECONDS = 300.0
"""And this much time, since events are kept until a checkpoint has them."""


def run(url: sa.URL, settings: Settings, stopping: Callable[[], bool]) -> None:
    """Stand for election until told to stop, and learn while elected."""
    engine = connections.connect(url)
    outage = Outage("cannot learn")
    while not stopping():
        try:
            with engine.connect() as connection, connections.candidacy(connection) as won:
                if won:
                    learner = Learner(connection, settings)
                    while not stopping():
                        if not learner.step():
                            time.sleep(_IDLE_SECONDS)
                        outage.end()
                    learner.publish(whole=True)
                    return
        except Exception as error:
            outage.report(error)
        time.sleep(_RETRY_SECONDS)


class Learner:
    """After any exception this must be dropped, since its model may be ahead of the database."""

    def __init__(self, connection: sa.Connection, settings: Settings) -> None:
        self._connection = connection
        self._retention = settings.retention_days * 86_400
        name = f"{socket.gethostname()}:{os.getpid()}"
        with connection.begin():
            connection.execute(service.update().values(learner=name))
        self._next_heartbeat = self._next_publication = self._next_maintenance = 0.0
        self._adopt(restore(connection, self._heartbeat))

    def _adopt(self, restored: Restored) -> None:
        self._adapter, self._version, self._through, self._checkpointed_through = restored
        self._published_through = self._through
        self._tally = TrainingCounts()
        self._next_checkpoint = self._seconds_to_replay = 0.0

    def step(self) -> bool:
        """Do what there is to do. Returns whether more is waiting."""
        started = time.process_time()
        if batch := self._close_batch():
            for _ in train(self._adapter, batch, self._tally):
                self._heartbeat()
            self._seconds_to_replay += time.process_time() - started
        if (now := time.monotonic()) >= self._next_publication:
            self.publish(self._seconds_to_replay >= _REPLAY_SECONDS or now >= self._next_checkpoint)
        behind = bool(batch) and self._through < time.time() - event_log.GRACE - _IDLE_SECONDS
        if time.monotonic() >= self._next_maintenance:
            time_series.record(self._connection)
            more_to_delete = self._delete_old()
            self._next_maintenance = 0.0 if more_to_delete else time.monotonic() + 1
        return behind

    def _heartbeat(self) -> None:
        """Sent during a slow batch, or PostgreSQL's session times out and loses its lock."""
        if time.monotonic() >= self._next_heartbeat:
            with self._connection.begin():
                self._connection.exec_driver_sql("SELECT 1")
            self._next_heartbeat = time.monotonic() + 1

    def _close_batch(self) -> list[sa.Row[Any]]:
        connection, after = self._connection, self._through
        with connection.begin():
            end = event_log.batch_end(connection, after, time.time() - event_log.GRACE)
            if end is None:
                return []
            # This waits for any group that is being written. Later groups see the new mark.
            connection.execute(service.update().where(service.c.closed < end).values(closed=end))
        self._through = end
        with connection.begin():
            return event_log.between(connection, after, end)

    def publish(self, whole: bool) -> None:
        """Hand what was learned to the workers, and if `whole`, also write a checkpoint."""
        through, tally = self._through, self._tally
        if through == (self._checkpointed_through if whole else self._published_through):
            return
        started = time.process_time()
        change = model.update().where(model.c.version == self._version)
        change = change.values(
            version=self._version + 1,
            through=through,
            served=to_bytes(self._adapter.for_deciding()),
            reward_sum=model.c.reward_sum + math.fsum(map(sum, tally.rewards.values())),
            **{name: model.c[name] + tally.counts[name] for name in SETTLED},
        )
        shortest, longest = _PUBLISH_SECONDS
        pause = min(max(100 * (time.process_time() - started), shortest), longest)
        saved = to_bytes(self._adapter.agent) if whole else None
        with self._connection.begin():
            if stored := self._connection.execute(change).rowcount:
                time_series.add_plays(self._connection, tally.rewards)
                if whole:
                    self._connection.execute(
                        checkpoint.update().values(through=through, saved=saved)
                    )
        if not stored:
            log.info("the model was replaced; going on from the new one")
            self._adopt(restore(self._connection, self._heartbeat))
            return
        for event_id, reason in tally.refusals.items():
            log.warning("event %r was not learned: %s", event_id, reason)
        self._version += 1
        self._published_through, self._tally = through, TrainingCounts()
        self._next_publication = time.monotonic() + pause
        if whole:
            self._checkpointed_through, self._seconds_to_replay = through, 0.0
            self._next_checkpoint = time.monotonic() + min(_CHECKPOINT_SECONDS, self._retention)

    def _delete_old(self) -> bool:
        """A batch at a time, so that requests get their turn. Returns whether there was one."""
        latest = min(time.time() - self._retention, self._checkpointed_through)
        with self._connection.begin():
            end = event_log.batch_end(self._connection, 0.0, latest)
            if end is not None:
                self._connection.execute(events.delete().where(events.c.due <= end))
        return end is not None
