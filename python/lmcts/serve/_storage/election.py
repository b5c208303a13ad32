"""Which process learns for a loop.

It is whoever holds the loop's lock: a file's with SQLite, and an advisory lock in PostgreSQL. There
the lock belongs to a session, so a deposed learner that wakes up has no connection to write with.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from lmcts.serve._storage.store import LOCKS, Store

SILENCE = 15
"""After so many seconds without a statement, a process is taken to be frozen."""

_SILENT = f"datname = current_database() AND state_change < now() - interval '{SILENCE} s'"
# No timeout of the server's ends a session whose client froze in the middle of a message.
_END_FROZEN = (
    "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) "
    f"WHERE locktype = 'advisory' AND granted AND classid = {LOCKS} AND objsubid = 2 AND {_SILENT}"
)
_NAME = f"concat_ws(' ', 'lmcts', {LOCKS}, :number::int, '')"
_CANDIDATES = (
    "SELECT split_part(application_name, ' ', 4) FROM pg_stat_activity WHERE "
    f"starts_with(application_name, {_NAME}) AND datname = current_database() AND NOT ({_SILENT})"
)


def stand(store: Store, machine: str) -> None:
    """Be a candidate for as long as this session lasts. Earlier machines have lower names."""
    if not store.is_sqlite:
        naming = f"SELECT set_config('application_name', {_NAME} || :machine, false)"
        store.rows(naming, number=store.lock_number, machine=machine)


def favourite(store: Store, place: int) -> str | None:
    """The candidate that should learn for the loop at this place, or None if any may.

    The loops are dealt out among the candidates in turn, so that the machines share the work.
    """
    if store.is_sqlite:
        return None
    machines = sorted({machine for (machine,) in store.rows(_CANDIDATES, number=store.lock_number)})
    return machines[place % len(machines)] if machines else None


@contextmanager
def locking(store: Store) -> Iterator[bool]:
    """Whether this process is the learner, as it stays until the block ends or it dies."""
    if store.is_sqlite:
        with open(f"{store.engine.url.database}-learner-{store.lock_number:x}", "a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                won = True
            except BlockingIOError:
                won = False
            yield won
        return
    store.rows(_END_FROZEN)
    if won := store.value(f"SELECT pg_try_advisory_lock({LOCKS}, {store.lock_number})"):
        # A rival can end only the sessions of its own role.
        store.run(f"SET idle_session_timeout = '{SILENCE}s'")
    try:
        yield won
    finally:
        if won:
            store.discard()
