"""The one process that learns.

It moves the events whose wait has ended into the journal, and then learns them. A successor starts
from the last checkpoint and replays the journal. Snapshots only save time, so each kind is written
in proportion to the traffic, however large the model is.
"""

import math
import os
import socket
import time
import warnings
from collections.abc import Callable

import sqlalchemy as sa

from lmcts._saving import to_bytes
from lmcts.serve._learning import models
from lmcts.serve._learning.training import Refusals, train
from lmcts.serve._protocol.messages import expectation
from lmcts.serve._settings import Settings
from lmcts.serve._storage import (
    connections,
    event_log,
    journal,
    service_totals,
    snapshots,
    time_series,
)
from lmcts.serve._storage.outages import Outage, log
from lmcts.serve._storage.snapshots import Snapshot
from lmcts.serve._storage.tables import counts, loops, own

_IDLE_SECONDS = 0.25
_RETRY_SECONDS = 0.5
_FIRST_BATCH_BYTES = 2**15
"""Batches start small and double, so that a nearly full disk takes the first ones."""

_SNAPSHOT_BYTES_PER_EVENT = 8192
"""Workers get a snapshot when it costs no more than this, and four times the events' own bytes."""

_SNAPSHOT_PAUSE = (1.0, 30)
"""Between two of them: at least so many seconds, and so many times the work of packing one."""

_REPLAY = (3.0, 10)
"""A checkpoint follows so many seconds of learning, and so many times the work of packing one."""

_READ_SECONDS = 2e-4
"""What a replay spends on fetching an entry."""

_CLEARED_AHEAD = 0.1
"""The oldest rows leave the model this share of the log before their events are deleted. Otherwise
each deletion would call for a checkpoint."""


def run(url: sa.URL, settings: Settings, stopping: Callable[[], bool]) -> None:
    """Stand for election until told to stop, and learn while elected."""
    engine = connections.connect(url)
    outage = Outage("cannot learn")
    while not stopping():
        try:
            connections.tend_disk(url)
            with engine.connect() as connection, connections.candidacy(connection) as won:
                if won:
                    connections.empty_write_ahead_log(connection)
                    learner = Learner(connection, settings)
                    while not stopping():
                        if not learner.step():
                            time.sleep(_IDLE_SECONDS)
                        outage.end()
                    return
        except journal.Superseded:
            log.info("the model was replaced; going on from the new one")
            continue
        except Exception as error:
            outage.report(error)
        time.sleep(_RETRY_SECONDS)


class Learner:
    """After any exception this must be dropped, since its model may not be the database's."""

    def __init__(self, connection: sa.Connection, settings: Settings) -> None:
        self._connection = connection
        self._retention = settings.retention_days * 86_400
        self._batch_bytes = _FIRST_BATCH_BYTES
        self._next_heartbeat = self._next_maintenance = self._next_snapshot = 0.0
        self._has_announced = False

        self._adapter, self._checkpoint, entries = models.load_latest(connection)
        self._served = snapshots.newest(connection, whole=False)
        self._version = self._checkpoint.version
        self._snapshot_allowance = 0
        self._replay_seconds, self._longest_replay = 0.0, _REPLAY[0]
        self._oldest_in_journal = math.inf
        with warnings.catch_warnings(action="ignore"):  # They were given when the events were new.
            for entry in entries:
                self._learn(entry, journal.decode(entry.data))

    def step(self) -> bool:
        """Do what there is to do. Returns whether more is waiting.

        What frees space comes first, and what can be put off comes last.
        """
        maintaining = time.monotonic() >= self._next_maintenance
        more_to_delete = maintaining and self._delete_old()
        if appended := journal.append(self._connection, self._version, self._batch_bytes):
            self._batch_bytes = min(2 * self._batch_bytes, event_log.BATCH_BYTES)
            self._learn(*appended)
        if maintaining:
            self._maintain()
            self._next_maintenance = 0.0 if more_to_delete else time.monotonic() + 1
        if self._replay_seconds >= self._longest_replay:
            self.write_checkpoint()
        elif (
            self._snapshot_allowance >= self._served.size
            and time.monotonic() >= self._next_snapshot
        ):
            self._write_snapshot()
            snapshots.collect_garbage(self._connection)
        behind = appended is not None and journal.is_behind(self._connection, _IDLE_SECONDS)
        return behind or more_to_delete

    def _learn(self, entry: journal.Entry, events: list[journal.Played]) -> None:
        started = time.process_time()
        refusals: Refusals = []
        for _ in train(self._adapter, events, refusals):
            self._heartbeat()
        self._version = entry.version
        self._replay_seconds += time.process_time() - started + _READ_SECONDS
        self._oldest_in_journal = min(self._oldest_in_journal, entry.oldest)
        if entry.version > self._served.version:
            self._snapshot_allowance += _SNAPSHOT_BYTES_PER_EVENT * len(events) + 4 * len(
                entry.data
            )
        refused = [event for event, _ in refusals]
        if refused and journal.count_refused(self._connection, entry.version, refused):
            for event, error in refusals:
                log.warning("event %r was not learned: %s", event.event_id, expectation(str(error)))

    def _heartbeat(self) -> None:
        """Sent during a slow batch, or PostgreSQL's session times out and loses its lock."""
        if time.monotonic() >= self._next_heartbeat:
            with self._connection.begin():
                self._connection.exec_driver_sql("SELECT 1")
            self._next_heartbeat = time.monotonic() + 1

    def _delete_old(self) -> bool:
        """For up to a second. Returns whether there may be more."""
        connection, deadline = self._connection, time.monotonic() + 1
        while time.monotonic() < deadline:
            with connection.begin():
                before = time.time() - self._retention
                end = event_log.oldest_end(connection, before, self._batch_bytes // 4)
            if end is None:
                return False
            with snapshots.giving_way(connection, alone=True):
                if (slots := event_log.delete(connection, end)) is None:
                    return False
                service_totals.add(connection, kept_slots=-slots, deleted_slots=slots)
            self._batch_bytes = min(2 * self._batch_bytes, event_log.BATCH_BYTES)
        return True

    def _maintain(self) -> None:
        connection = self._connection
        connections.tend_disk(connection.engine.url)
        if not self._has_announced:
            snapshots.collect_garbage(connection)
        with connection.begin():
            state = connection.execute(loops.select().where(own(loops))).one()
            has_counts = connection.scalar(sa.select(sa.exists().where(own(counts))))
        if state.version != self._version:
            raise journal.Superseded
        outlived = self._oldest_in_journal < time.time() - self._retention
        if outlived or state.deleted_slots > self._checkpoint.cleared_slots:
            self.write_checkpoint()
            connections.empty_write_ahead_log(connection)
        if has_counts or not self._has_announced:
            with connections.writing(connection, alone=False):
                name = f"{socket.gethostname()}:{os.getpid()}"
                connection.execute(loops.update().where(own(loops)).values(learner=name))
                service_totals.gather_counts(connection)
            self._has_announced = True
        time_series.record(connection)

    def write_checkpoint(self) -> None:
        """Without the rows of the events that retention has deleted, or soon will."""
        connection, cleared = self._connection, self._checkpoint.cleared_slots
        with connection.begin():
            slots = sa.select(loops.c.kept_slots, loops.c.deleted_slots).where(own(loops))
            kept, deleted = connection.execute(slots).one()
        if deleted > cleared:
            rows = max(int((1 - _CLEARED_AHEAD) * kept), 0)
            self._adapter.forget_rows(rows)
            cleared = deleted + max(kept, 0) - rows
        self._write_snapshot()
        started = time.process_time()
        data = to_bytes(self._adapter.agent)
        self._longest_replay = max(_REPLAY[0], _REPLAY[1] * (time.process_time() - started))
        self._checkpoint = self._store(data, whole=True, cleared_slots=cleared)
        self._replay_seconds, self._oldest_in_journal = 0.0, math.inf
        snapshots.collect_garbage(connection)

    def _write_snapshot(self) -> None:
        started = time.process_time()
        data = to_bytes(self._adapter.for_deciding())
        pause = max(_SNAPSHOT_PAUSE[0], _SNAPSHOT_PAUSE[1] * (time.process_time() - started))
        self._served = self._store(data, whole=False, cleared_slots=0)
        self._snapshot_allowance, self._next_snapshot = 0, time.monotonic() + pause

    def _store(self, data: bytes, *, whole: bool, cleared_slots: int) -> Snapshot:
        parts = snapshots.write_parts(self._connection, data)
        snapshot = Snapshot(whole, self._version, parts, len(data), cleared_slots)
        with connections.writing(self._connection):
            journal.advance(self._connection, self._version, steps=0)
            snapshots.publish(self._connection, snapshot)
        return snapshot
