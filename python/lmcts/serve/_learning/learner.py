"""The one process that learns for a loop.

It moves the events whose wait has ended into the journal, and then learns them. A successor starts
from the last checkpoint and replays the journal. Snapshots only save time, so each kind is written
in proportion to the traffic, however large the model is.
"""

import math
import os
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial

import sqlalchemy as sa

from lmcts._saving import to_bytes
from lmcts.serve._learning import models, rebuilding, retention, training
from lmcts.serve._protocol.messages import expectation
from lmcts.serve._settings import Settings
from lmcts.serve._storage import (
    commands,
    connections,
    election,
    event_log,
    items,
    journal,
    records,
    rollbacks,
    snapshots,
    time_series,
    totals,
)
from lmcts.serve._storage.outages import Outage, log
from lmcts.serve._storage.snapshots import Snapshot
from lmcts.serve._storage.store import Store

_POLL_SECONDS = 0.25
_IDLE_POLL_SECONDS = 2.0
"""After a tick with nothing to do."""

_RETRY_SECONDS = 1.0
_ELECTION_SECONDS = 5.0
_FIRST_BATCH_BYTES = 2**15
"""Batches start small and double, so that a nearly full disk takes the first ones."""

_SNAPSHOT_BYTES_PER_EVENT = 8192
"""Workers get a snapshot when it costs no more than this, and four times the events' own bytes."""

_SNAPSHOT_PAUSE = (1.0, 30)
"""Between two of them: at least so many seconds, and so many times the work of packing one."""

REPLAY = (3.0, 12.0)
"""A checkpoint and a restore point follow ten times the work of packing them, within these seconds
of learning."""

_ERASURE_REPLAY = 2.5 * REPLAY[1]
"""Enough to pass over one restore point, unless a rollback has left only old ones, far apart."""

_READ_SECONDS = 2e-4
"""What a replay spends on fetching an entry."""

_ERASURE_PAUSE = 20.0
"""Erasures wait for one another for ten times as long as the last took, up to so many seconds."""

_STATE = """
    SELECT model_version, paused, last_entry, (SELECT min(due) FROM pending WHERE loop = :loop),
        EXISTS (SELECT 1 FROM corrections WHERE loop = :loop),
        EXISTS (SELECT 1 FROM commands WHERE loop = :loop)
    FROM loops WHERE loop = :loop
"""


def run(
    url: sa.URL, loop: str, place: int, machine: str, settings: Settings, stop: Callable[[], bool]
) -> None:
    """Stand for election until told to stop, and learn while elected."""

    def sleep(seconds: float) -> None:
        for _ in range(math.ceil(seconds / _POLL_SECONDS)):
            time.sleep(0 if stop() else _POLL_SECONDS)

    def is_favourite(store: Store) -> bool:
        return not stop() and election.favourite(store, place) in (None, machine)

    def lead(store: Store) -> None:
        learner = Learner(store, settings)
        while is_favourite(store):
            term = time.monotonic() + _ELECTION_SECONDS
            while time.monotonic() < term and not stop():
                sleep(learner.step())
                outage.end()

    engine, outage = connections.connect(url), Outage("cannot learn", loop)
    while not stop():
        try:
            with Store(engine, loop) as store:
                election.stand(store, machine)
                if is_favourite(store):
                    with election.locking(store) as won, suppress(journal.Superseded):
                        if won:
                            lead(store)
                    if won:
                        continue
        except Exception as error:
            outage.report(error)
        sleep(_RETRY_SECONDS)


class Learner:
    """After any exception this must be dropped, since its model may not be the database's."""

    def __init__(self, store: Store, settings: Settings | None = None) -> None:
        """Without `settings` it deletes no old events."""
        self._store, self._settings = store, settings
        self._batch_bytes = _FIRST_BATCH_BYTES
        self._next_tick = self._next_snapshot = self._next_erasure = self._next_expiry = 0.0
        self._busy_until = time.monotonic() + time_series.TICK_SECONDS
        self._expiry: Iterator[None] | None = None
        self._appended: dict[int, list[records.Played]] = {}
        self._thread = ThreadPoolExecutor(1)
        self._has_deleted = True
        self._longest_replay = REPLAY[0]

        self._adapter, self._version, self._position = models.load_latest(store)
        self._served_size, self._snapshot_allowance = snapshots.listed(store, "served")[0].size, 0
        self._resume()

    def _resume(self) -> None:
        """Finish what the last rollback or snapshot has left to delete."""
        store = self._store
        self._rollbacks = rollbacks.read(store)
        for rollback in self._rollbacks:
            rebuilding.delete_undone(store, rollback)
        snapshots.collect_garbage(store)
        latest = snapshots.listed(store, "start", "restore")[-1]
        self._replay_seconds = rebuilding.replay_seconds(store, latest)

    def step(self) -> float:
        """Do what there is to do, and return the seconds to wait.

        What frees space comes first, and what can be put off comes last.
        """
        store = self._store
        [(version, paused, last_entry, due, is_corrected, is_commanded)] = store.rows(_STATE)
        if version != self._version:
            raise journal.Superseded
        self._expire(paused)
        if is_commanded:
            self.obey()
        overdue = time.time() - event_log.GRACE - due if due else -math.inf
        is_behind = overdue > 2 * _POLL_SECONDS or is_corrected
        if (overdue >= 0 or is_corrected) and (paused or self._position == last_entry):
            last_entry = self._append() or last_entry
        if is_learning := self._position < last_entry and not paused:
            self._learn(journal.read(store, self._position, last_entry), is_behind)
        self._maintain()

        if is_learning or is_commanded or overdue > -_IDLE_POLL_SECONDS:
            self._busy_until = time.monotonic() + time_series.TICK_SECONDS
        if is_behind or self._expiry or (is_learning and self._position < last_entry):
            return 0.0
        return _POLL_SECONDS if time.monotonic() < self._busy_until else _IDLE_POLL_SECONDS

    def _append(self) -> int | None:
        if (entry := journal.append(self._store, self._batch_bytes)) is None:
            return None
        self._batch_bytes = min(2 * self._batch_bytes, event_log.BATCH_BYTES)
        self._appended = dict([entry])
        return entry[0]

    def _learn(self, entries: list[journal.Entry], is_behind: bool) -> None:
        """The model learns on a thread, so that the next entry can be made meanwhile."""
        if not entries:
            raise snapshots.Damaged("the database is damaged: an entry of its journal is missing")
        store, jobs = self._store, []
        for entry in entries:
            events = self._appended.pop(entry.number, None) or records.decode_entry(entry.data)
            events, discarded = rollbacks.sift(self._rollbacks, events, entry.time)
            filled = items.with_features(store, events)
            jobs.append(self._thread.submit(self._train, entry, events, discarded, filled))
        if is_behind:
            self._append()
        while wait(jobs, timeout=1).not_done:
            store.heartbeat()
        journal.mark_learned(store, self._version, [job.result() for job in jobs])
        self._version, self._position = self._version + len(jobs), entries[-1].number

    def _train(
        self,
        entry: journal.Entry,
        events: list[records.Played],
        discarded: list[records.Played],
        filled: list[records.Played],
    ) -> journal.Learned:
        started, rows = time.thread_time(), self._adapter.agent.observations
        for group in training.groups(filled):
            for refused, error in training.learn(self._adapter, group):
                events = [event for event in events if event.event_id != refused.event_id]
                log.warning("an event was not learned: %s", expectation(str(error)))
        seconds = time.thread_time() - started + _READ_SECONDS
        self._replay_seconds += seconds
        self._snapshot_allowance += _SNAPSHOT_BYTES_PER_EVENT * len(events) + 4 * len(entry.data)
        return journal.Learned(entry, events, discarded, rows, seconds)

    def _maintain(self) -> None:
        store, now = self._store, time.monotonic()
        if now >= self._next_tick:
            with store.writing(alone=False):
                name = f"{socket.gethostname()}:{os.getpid()}"
                store.run("UPDATE loops SET learner = :name WHERE loop = :loop", name=name)
                totals.gather_counts(store)
                time_series.record(store)
            self._next_tick = now + (-time.time() % time_series.TICK_SECONDS)
        if self._replay_seconds >= self._longest_replay:
            self.write_restore_point()
        elif self._snapshot_allowance >= self._served_size and now >= self._next_snapshot:
            self._publish(self._pack("served"))
        if self._has_deleted and not self._expiry:
            self._has_deleted = not connections.empty_write_ahead_log(store)

    def _expire(self, paused: bool) -> None:
        store, settings, now = self._store, self._settings, time.monotonic()
        if settings and not self._expiry and now >= self._next_expiry:
            self._expiry = retention.expire(store, settings, self._forget)
            is_early = not paused and retention.is_held_back(store, settings)
            self._next_expiry = now + (_POLL_SECONDS if is_early else retention.period(settings))
        for _ in self._expiry or ():
            self._has_deleted = True
            if time.monotonic() > now + _POLL_SECONDS:
                return
        self._expiry = None

    def _forget(self, due: float) -> None:
        """Checkpoint the model without the rows of the events that were due by then."""
        rows = self._store.value(
            "SELECT rows_before FROM versions WHERE loop = :loop AND number > :start AND "
            "first_due > :due ORDER BY number LIMIT 1",
            start=snapshots.listed(self._store, "start")[-1].position,
            due=due,
        )
        observations = self._adapter.agent.observations
        self._adapter.forget_rows(0 if rows is None else max(observations - rows, 0))
        self._publish(self._pack("served", "checkpoint"))

    def obey(self) -> None:
        """Carry out the erasures, if it is time for them, and any rollbacks."""
        store, started = self._store, time.monotonic()
        waiting = commands.waiting(store)
        erasures = {n: each for n, each in waiting.items() if isinstance(each, commands.Erase)}
        if erasures and started >= self._next_erasure:
            self._erase(erasures)
            took = time.monotonic() - started
            self._next_erasure = time.monotonic() + min(10 * took, _ERASURE_PAUSE)
        for number, command in waiting.items():
            if isinstance(command, commands.RollBack):
                self._roll_back(number, command.target)

    def _erase(self, erasures: dict[int, commands.Erase]) -> None:
        store, finish = self._store, partial(commands.finish, self._store, list(erasures))
        self._appended = {}
        first = rebuilding.strike(store, list(erasures.values()))
        if first is None or first > self._position:
            with store.writing():
                finish()
        else:
            rebuilding.clear_starts(store, first)
            self._adapter = rebuilding.rebuild(store, math.inf, _ERASURE_REPLAY)[0]
            self._publish(self._pack("served", "checkpoint"), finish)
        self._has_deleted = True

    def _roll_back(self, number: int, target: float) -> None:
        store = self._store
        self._expiry, self._next_expiry = None, 0.0  # It may have gone past the target.
        target = max(target, snapshots.listed(store, "start")[0].time)
        try:
            self._adapter, position = rebuilding.rebuild(store, target)
        except ValueError as error:  # It would fail again, and hold up all learning.
            log.error("cannot roll back: %s", error)
            commands.finish(store, [number])
            return
        # The late rewards until now are discarded if they are in entries from before the rollback.
        late = store.value("SELECT count(*) FROM corrections WHERE loop = :loop")
        while late > 0 and (entry := self._append()):
            late -= sum(event.learned is not None for event in self._appended[entry])
        sums = rebuilding.undone(store, position, self._position)

        def finish() -> None:
            rebuilding.record_rollback(store, number, target, position, self._position, sums)
            commands.finish(store, [number])

        self._publish(self._pack("served", "checkpoint"), finish)
        self._resume()

    def write_restore_point(self) -> None:
        started = time.process_time()
        packed = self._pack("served", "checkpoint", "restore")
        least, most = REPLAY
        self._longest_replay = min(max(10 * (time.process_time() - started), least), most)
        self._publish(packed)
        self._replay_seconds = 0.0

    def _pack(self, *kinds: snapshots.Kind) -> dict[snapshots.Kind, tuple[int, int]]:
        """Write the parts of the model's snapshots."""
        packed = {}
        for kind in kinds:
            started, adapter = time.process_time(), self._adapter
            if kind == "restore":
                adapter = adapter.reseeded(None)
                adapter.forget_rows(0)
            data = to_bytes(adapter.for_deciding() if kind == "served" else adapter.agent)
            if kind == "served":
                least, factor = _SNAPSHOT_PAUSE
                pause = max(least, factor * (time.process_time() - started))
                self._next_snapshot = time.monotonic() + pause
                self._served_size, self._snapshot_allowance = len(data), 0
            packed[kind] = snapshots.write_parts(self._store, data)
        return packed

    def _publish(
        self,
        packed: dict[snapshots.Kind, tuple[int, int]],
        change: Callable[[], None] | None = None,
    ) -> None:
        """With a `change`, which shares their transaction, they are a new version of the model."""
        store, steps = self._store, int(change is not None)
        with store.writing():
            journal.advance(store, self._version, steps)
            self._version += steps
            if change:
                change()
            for kind, parts in packed.items():
                snapshot = Snapshot(kind, *parts, self._version, self._position, time.time())
                snapshots.publish(store, snapshot)
            if "restore" in packed:
                snapshots.withdraw(store, rebuilding.surplus(snapshots.listed(store, "restore")))
        snapshots.collect_garbage(store)
