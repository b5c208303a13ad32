"""Saved models in the database.

One is written and deleted in small parts, each in a transaction of its own, so that requests can
commit in between. It exists from the moment that its row in `snapshots` does.
"""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from lmcts.serve._storage import connections
from lmcts.serve._storage.tables import LOOP, journal, own, parts, snapshots

_PART_BYTES = 2**18


class Snapshot(NamedTuple):
    whole: bool
    version: int
    id: int
    size: int
    cleared_slots: int


_NEWEST = (
    sa.select(*(snapshots.c[name] for name in Snapshot._fields))
    .where(own(snapshots), snapshots.c.whole == sa.bindparam("whole"))
    .order_by(snapshots.c.version.desc())
    .limit(1)
)
_PART = own(parts), parts.c.snapshot == sa.bindparam("id"), parts.c.part == sa.bindparam("number")
_READ_PART = sa.select(parts.c.data).where(*_PART)
_DELETE_PART = parts.delete().where(*_PART)


def newest(connection: sa.Connection, *, whole: bool) -> Snapshot:
    with connection.begin():
        return Snapshot(*connection.execute(_NEWEST, {"whole": whole}).one())


def read(connection: sa.Connection, snapshot: Snapshot) -> bytes | None:
    """None if a newer one has replaced it meanwhile."""
    found: list[bytes] = []
    size = 0
    while size < snapshot.size:
        with connection.begin():
            part = connection.scalar(_READ_PART, {"id": snapshot.id, "number": len(found)})
        if part is None:
            return None
        found.append(part)
        size += len(part)
    return b"".join(found)


@contextmanager
def giving_way(connection: sa.Connection, *, alone: bool = False) -> Iterator[None]:
    """One of many transactions in a row. As long a pause follows, or SQLite would starve others."""
    with connections.writing(connection, alone=alone):
        started = time.monotonic()
        yield
    time.sleep(min(time.monotonic() - started, 0.05))


def write_parts(
    connection: sa.Connection,
    data: bytes,
    transaction: Callable[[], AbstractContextManager[object]] | None = None,
) -> int:
    """Returns the id for `publish`."""
    snapshot = secrets.randbits(62)
    for number, start in enumerate(range(0, len(data), _PART_BYTES)):
        row = (LOOP, snapshot, number, data[start : start + _PART_BYTES])
        with (transaction or partial(giving_way, connection))():
            connections.insert(connection, parts, "loop, snapshot, part, data", [row])
    return snapshot


def publish(connection: sa.Connection, snapshot: Snapshot) -> None:
    """It takes the place of the one of its kind."""
    connection.execute(
        snapshots.delete().where(own(snapshots), snapshots.c.whole == snapshot.whole)
    )
    connection.execute(snapshots.insert().values(loop=LOOP, time=time.time(), **snapshot._asdict()))


def collect_garbage(connection: sa.Connection) -> None:
    """Delete the parts of no snapshot, and the journal's entries that every snapshot has."""
    named = sa.select(snapshots.c.id).where(own(snapshots))
    spare = sa.select(parts.c.snapshot, parts.c.part).where(
        own(parts), parts.c.snapshot.not_in(named)
    )
    oldest = sa.select(sa.func.min(snapshots.c.version)).where(own(snapshots)).scalar_subquery()
    sizes = sa.select(journal.c.version, sa.func.length(journal.c.entry)).order_by(
        journal.c.version
    )
    with connection.begin():
        unused = connection.execute(spare).all()
        entries = connection.execute(sizes.where(own(journal), journal.c.version <= oldest)).all()
    for snapshot, number in unused:
        with giving_way(connection):
            connection.execute(_DELETE_PART, {"id": snapshot, "number": number})
    total = 0
    for version, size in entries:
        if (total := total + size) >= _PART_BYTES or version == entries[-1].version:
            with giving_way(connection):
                connection.execute(
                    journal.delete().where(own(journal), journal.c.version <= version)
                )
            total = 0
