"""Runs SQL for one loop, on either database.

Statements go straight to the driver, since SQLAlchemy's would double the cost of a commit.
"""

import re
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache
from itertools import chain
from typing import Any, Self

import psycopg
import sqlalchemy as sa

from lmcts.serve._settings import DEFAULT_LOOP
from lmcts.serve._storage import disk_space

FAILURES = (sa.exc.SQLAlchemyError, sqlite3.Error, psycopg.Error, OSError)
"""What a database that is away or full raises. A timeout is an `OSError`."""

LOCKS = "'loops'::regclass::oid::int"
"""PostgreSQL's advisory locks are named by two numbers. This one tells the schema from others."""

_PARAMETER = re.compile(r"(?<!:):(\w+)")
_MOST_PARAMETERS = 30_000
_PAGE_BYTES = 4096
_SQLITE_TURN = threading.Lock()
"""Threads queue here, since a writer that SQLite turns away sleeps before it tries again."""


class Store:
    """A connection. In a statement `:loop` is its loop, and `IN :name` takes a list."""

    def __init__(self, engine: sa.Engine, loop: str = DEFAULT_LOOP) -> None:
        self.engine, self.loop = engine, loop
        self.is_sqlite = engine.name == "sqlite"
        self.lock_number = zlib.crc32(loop.encode()) >> 2 << 1
        """That of the loop's election. The next is that of its writers' turn."""
        self._pooled = engine.raw_connection()
        self._driver: Any = self._pooled.driver_connection
        self._next_heartbeat = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, FAILURES):
            self.discard()
            self.engine.dispose()  # Its idle connections may be broken too.
        self._pooled.close()

    def discard(self) -> None:
        """End the session, and with it its locks."""
        if self._pooled.is_valid:
            self._pooled.invalidate()

    def key(self, event_id: str) -> str:
        """An event's id in the table that all loops share. No id has a control character."""
        return event_id if self.loop == DEFAULT_LOOP else f"{self.loop}\x1f{event_id}"

    def run(self, statement: str, /, **values: Any) -> Any:
        """The driver's cursor."""
        texts, names = _split(statement)
        values["loop"] = self.loop
        parts, bound = [texts[0]], []
        for name, text in zip(names, texts[1:], strict=True):
            value = values[name]
            if self.is_sqlite and type(value) is list:
                parts += f"({','.join('?' * len(value))})", text
                bound += value
                continue
            if type(value) is list:
                parts[-1], text = parts[-1].removesuffix("IN ") + "= ANY(", f"){text}"
            parts += "?" if self.is_sqlite else "%s", text
            bound.append(value)
        if self.is_sqlite:
            return self._driver.execute("".join(parts), bound)
        return self._driver.execute("".join(parts), bound, binary=True)

    def rows(self, statement: str, /, **values: Any) -> list[Any]:
        return list(self.run(statement, **values).fetchall())

    def rows_for(self, statement: str, ids: list[Any], **values: Any) -> list[Any]:
        """For a statement with `IN :ids`, whose list may be too long for one."""
        step = _MOST_PARAMETERS
        parts = (ids[start : start + step] for start in range(0, len(ids), step))
        return [row for part in parts for row in self.rows(statement, ids=part, **values)]

    def value(self, statement: str, /, **values: Any) -> Any:
        """The first row's first column, or None."""
        rows = self.rows(statement, **values)
        return rows[0][0] if rows else None

    def run_many(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        """Once for each row, whose values take the places of the question marks."""
        if rows:
            marked = statement if self.is_sqlite else statement.replace("?", "%s")
            self._driver.cursor().executemany(marked, rows)

    def insert(self, target: str, rows: Sequence[Sequence[Any]], conflict: str = "") -> None:
        """`target` is a table with its columns, and `conflict` an ON CONFLICT clause."""
        if not rows:
            return
        if not self.is_sqlite and len(rows) > 1 and not conflict:
            self._copy(target, rows)
            return
        mark, step = "?" if self.is_sqlite else "%s", _MOST_PARAMETERS // len(rows[0])
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            statement = _insertion(target, mark, len(rows[0]), len(some), conflict)
            self._driver.execute(statement, list(chain.from_iterable(some)))

    def _copy(self, target: str, rows: Sequence[Sequence[Any]]) -> None:
        if (types := self._pooled.info.get(target)) is None:
            table, columns = target.removesuffix(")").split(" (")
            described = self.run(f"SELECT {columns} FROM {table} LIMIT 0").description
            types = self._pooled.info[target] = [column.type_code for column in described]
        with self._driver.cursor().copy(f"COPY {target} FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(types)
            for row in rows:
                copy.write_row(row)

    @contextmanager
    def writing(self, *, alone: bool = True, reserve: float = 0.25) -> Iterator[None]:
        """A transaction that takes its turn with the loop's other writers, unless not `alone`.

        SQLite's writers always take turns. Its file does not grow into this share of the disk's
        reserve, so workers, which leave all of it, are stopped before the learner.
        """
        with _SQLITE_TURN if self.is_sqlite else nullcontext():
            try:
                if self.is_sqlite:
                    self._limit_size(reserve)
                    self._driver.execute("BEGIN IMMEDIATE")
                else:
                    turn = f"; SELECT pg_advisory_xact_lock({LOCKS}, {self.lock_number + 1})"
                    self._driver.execute("BEGIN" + turn * alone)
                yield
                self._driver.commit()
            except BaseException:
                with suppress(*FAILURES):
                    self._driver.rollback()
                raise

    @contextmanager
    def giving_way(self, *, alone: bool = False) -> Iterator[None]:
        """One of many transactions in a row. A pause follows, or SQLite would starve others."""
        with self.writing(alone=alone):
            started = time.monotonic()
            yield
        time.sleep(min(time.monotonic() - started, 0.05))

    def _limit_size(self, reserve: float) -> None:
        """Ten times a second at most, since it costs as much as a small commit."""
        if self._pooled.info.get("limited") != (now := (reserve, time.monotonic() // 0.1)):
            size = disk_space.largest_size(str(self.engine.url.database), reserve)
            self.rows(f"PRAGMA max_page_count = {min(max(size // _PAGE_BYTES, 1), 2**31)}")
            self._pooled.info["limited"] = now

    def heartbeat(self) -> None:
        """Call this during slow work, or PostgreSQL's session times out and loses its lock."""
        if time.monotonic() >= self._next_heartbeat:
            self.rows("SELECT 1")
            self._next_heartbeat = time.monotonic() + 1


@lru_cache(maxsize=512)
def _split(statement: str) -> tuple[list[str], list[str]]:
    """The texts around its parameters, and their names."""
    parts = _PARAMETER.split(statement)
    return parts[::2], parts[1::2]


@lru_cache(maxsize=256)
def _insertion(target: str, mark: str, columns: int, rows: int, conflict: str) -> str:
    values = ",".join([f"({','.join([mark] * columns)})"] * rows)
    return f"INSERT INTO {target} VALUES {values} {conflict}"
