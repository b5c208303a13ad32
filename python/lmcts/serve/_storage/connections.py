"""Connections, migrations, locks and the learner's election, which differ between the databases."""

import fcntl
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from lmcts.serve._storage import disk_space
from lmcts.serve._storage.tables import REVISION

FILE_NAME = "lmcts.db"

_SESSION = {
    "sqlite": [
        "PRAGMA busy_timeout = 5000",
        "PRAGMA synchronous = FULL",
        "PRAGMA secure_delete = ON",
    ],
    "postgresql": [
        "SET default_transaction_isolation = 'read committed'",
        "SET lock_timeout = '7s'",
        # A process that freezes or drops off the network must not keep the others waiting.
        "SET idle_in_transaction_session_timeout = '5s'",
    ],
}
_OPTIONS = {
    "client_encoding": "utf8",
    "connect_timeout": "5",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
}
_MIGRATION_LOCK = int.from_bytes(b"lmcts")
_OLDEST = {"sqlite": (3, 35), "postgresql": (14,)}
_PAGE_BYTES = 4096

SILENCE = 15
"""After so many seconds, a process that holds a lock in PostgreSQL is taken to be frozen."""

# PostgreSQL's advisory locks are named by two numbers. The first tells this schema from others.
_LOCKS = "'loops'::regclass::oid"
_TAKE_TURN = f"SELECT pg_advisory_xact_lock({_LOCKS}::int, 1)"
_STAND = f"SELECT pg_try_advisory_lock({_LOCKS}::int, 0)"
# No timeout of the server's ends a session whose client froze in the middle of a message.
_END_FROZEN = (
    "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) "
    f"WHERE locktype = 'advisory' AND granted AND classid = {_LOCKS} AND objsubid = 2 "
    f"AND datname = current_database() AND state_change < now() - interval '{SILENCE} s'"
)


def address(folder: Path, database: str | None) -> sa.URL:
    if not database:
        return sa.URL.create("sqlite", database=str(folder.resolve() / FILE_NAME))
    expected = "expected postgresql://USER:PASSWORD@HOST:PORT/NAME"
    try:
        url = sa.make_url(database)
    except (sa.exc.ArgumentError, ValueError):
        raise ValueError(f"--database is not a URL; {expected}") from None
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise ValueError(
            f"--database starts with {url.drivername}://; {expected}, or no flag for SQLite in DIR"
        )
    return url.set(drivername="postgresql+psycopg", query={**_OPTIONS, **url.query})


def connect(url: sa.URL) -> sa.Engine:
    # Parameters hold users' data, which must stay out of messages.
    engine = sa.create_engine(url, hide_parameters=True, pool_timeout=5)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for statement in _SESSION[engine.name]:
            connection.execute(statement)
        connection.commit()

    return engine


@contextmanager
def opened(url: sa.URL) -> Iterator[sa.Engine]:
    """An engine for a command, whose failures become the command line's one-line errors."""
    engine = connect(url)
    try:
        yield engine
    except sa.exc.SQLAlchemyError as error:
        raise OSError(f"cannot use the database {name(url)}: {reason(error)}") from None
    finally:
        engine.dispose()


def name(url: sa.URL) -> str:
    """Fit to print: it has no password."""
    if url.drivername == "sqlite":
        return str(url.database)
    return str(sa.URL.create("postgresql", host=url.host, port=url.port, database=url.database))


def reason(error: BaseException) -> str:
    """The driver's own first line."""
    return str(getattr(error, "orig", None) or error).partition("\n")[0] or "it does not answer"


def revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    found: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    return found


def require_supported(engine: sa.Engine) -> None:
    is_sqlite = engine.name == "sqlite"
    with engine.connect() as connection:
        asking = "PRAGMA encoding" if is_sqlite else "SHOW server_encoding"
        encoding = connection.exec_driver_sql(asking).scalar_one()
    version = sqlite3.sqlite_version_info if is_sqlite else engine.dialect.server_version_info or ()
    if version < _OLDEST[engine.name]:
        found, oldest = (".".join(map(str, each)) for each in (version, _OLDEST[engine.name]))
        kind = "this Python has SQLite" if is_sqlite else "the server is PostgreSQL"
        raise ValueError(f"{kind} {found}; expected {oldest} or later")
    if encoding not in ("UTF8", "UTF-8"):
        raise ValueError(
            f"the database {name(engine.url)} has the encoding {encoding}; expected UTF8, since "
            "an id may hold any character"
        )


def migrate(engine: sa.Engine) -> None:
    """Bring the tables to `REVISION` in one transaction, which other starters wait for."""
    with _starting_alone(engine) as connection:
        if (found := revision(connection)) == REVISION:
            return
        from alembic import command, config, util

        if engine.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "lmcts.serve._storage:migrations")
        try:
            command.upgrade(settings, REVISION)
        except util.CommandError:
            raise ValueError(
                f"the database {name(engine.url)} has the schema version {found}; expected at most "
                f"{REVISION}. A newer lmcts, or another program, has written it"
            ) from None


@contextmanager
def _starting_alone(engine: sa.Engine) -> Iterator[sa.Connection]:
    """A transaction, while no other starter has one."""
    if engine.name == "sqlite":
        # Of two connections that turn on the write-ahead log at once, one fails without waiting.
        with open(f"{engine.url.database}-starter", "a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            with engine.begin() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")  # A backup has it off.
                yield connection
        return
    with engine.begin() as connection:
        # Importing Alembic, or a later release's migration, may outlast the usual limits.
        for limit in ("lock_timeout", "idle_in_transaction_session_timeout"):
            connection.exec_driver_sql(f"SET LOCAL {limit} = '10min'")
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        yield connection


@contextmanager
def writing(
    connection: sa.Connection, *, alone: bool = True, reserve: float = 0.25
) -> Iterator[None]:
    """A transaction that takes its turn with the other writers, unless `alone` is false.

    SQLite's writers always take turns. Its file does not grow into this share of the disk's
    reserve, so workers, which leave all of it, are stopped before the learner.
    """
    with connection.begin():
        if connection.engine.name == "sqlite":
            size = disk_space.largest_size(str(connection.engine.url.database), reserve)
            pages = max(size // _PAGE_BYTES, 1)
            pages = min(pages & -(1 << max(pages.bit_length() - 16, 0)), 2**31)  # Seldom changes.
            if connection.info.get("pages") != pages:
                connection.exec_driver_sql(f"PRAGMA max_page_count = {pages}").close()
                connection.info["pages"] = pages
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        elif alone:
            connection.exec_driver_sql(_TAKE_TURN)
        yield


def insert(
    connection: sa.Connection, table: sa.Table, columns: str, rows: Sequence[Sequence[Any]]
) -> None:
    """In one statement of the driver's, since SQLAlchemy's would double the cost of a commit."""
    target = f"{table.name} ({columns})"
    mark = "?" if connection.engine.name == "sqlite" else "%s"
    if mark == "?" or len(rows) == 1:
        statement = _insertion(target, mark, len(rows[0]), len(rows))
        connection.exec_driver_sql(statement, tuple(chain.from_iterable(rows)))
        return
    import psycopg

    cursor: Any = connection.connection.cursor()
    try:
        with cursor, cursor.copy(f"COPY {target} FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(_binary_types(table, columns))
            for row in rows:
                copy.write_row(row)
    except psycopg.Error as error:
        connection.invalidate()
        raise OSError(reason(error)) from None


@lru_cache(maxsize=128)
def _insertion(target: str, mark: str, columns: int, rows: int) -> str:
    return f"INSERT INTO {target} VALUES " + ",".join([f"({','.join([mark] * columns)})"] * rows)


@lru_cache
def _binary_types(table: sa.Table, columns: str) -> list[str]:
    names = {str: "text", float: "float8", int: "int8", bool: "bool", bytes: "bytea"}
    return [names[table.c[column].type.python_type] for column in columns.split(", ")]


def tend_disk(url: sa.URL) -> None:
    if url.drivername == "sqlite":
        disk_space.adjust_ballast(str(url.database))


def empty_write_ahead_log(connection: sa.Connection) -> None:
    """SQLite's holds deleted data until it is written over. A reader may put this off."""
    if connection.engine.name == "sqlite":
        with suppress(sa.exc.OperationalError), connection.begin():
            connection.exec_driver_sql("PRAGMA busy_timeout = 50")  # Writers wait for this.
            try:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()
            finally:
                connection.exec_driver_sql(_SESSION["sqlite"][0])


def leave(url: sa.URL) -> None:
    """Fold the write-ahead log into the file, as SQLite does when its last connection closes."""
    if url.drivername == "sqlite":
        with opened(url) as engine, engine.connect() as connection:
            revision(connection)


@contextmanager
def candidacy(connection: sa.Connection) -> Iterator[bool]:
    """Whether this process is the learner, as it stays until the block ends or it dies.

    PostgreSQL ties the lock to this connection, which a rival ends after `SILENCE`. A learner that
    wakes up after that cannot write, since it has no other connection.
    """
    if connection.engine.name == "sqlite":
        with open(f"{connection.engine.url.database}-learner", "a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                won = True
            except BlockingIOError:
                won = False
            yield won
        return
    with connection.begin():
        connection.exec_driver_sql(_END_FROZEN)
        won = connection.exec_driver_sql(_STAND).scalar_one()
        if won:  # A rival can end only the sessions of its own role.
            connection.exec_driver_sql(f"SET idle_session_timeout = '{SILENCE}s'")
    try:
        yield won
    finally:
        if won:
            connection.invalidate()
