"""Connections, migrations and the learner's election: all that differs between the databases."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from lmcts.serve._storage.tables import REVISION

FILE_NAME = "lmcts.db"

_SESSION = {
    "sqlite": ["PRAGMA busy_timeout = 5000", "PRAGMA synchronous = FULL"],
    "postgresql": [
        "SET default_transaction_isolation = 'read committed'",
        "SET lock_timeout = '7s'",
        # A process that freezes or drops off the network must not keep the others waiting.
        "SET idle_in_transaction_session_timeout = '5s'",
    ],
}
_NETWORK = {
    "connect_timeout": "5",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
}
_MIGRATION_LOCK = int.from_bytes(b"lmcts")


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
    return url.set(drivername="postgresql+psycopg", query={**_NETWORK, **url.query})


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


def leave(url: sa.URL) -> None:
    """Fold the write-ahead log into the file, as SQLite does when its last connection closes."""
    if url.drivername == "sqlite":
        with opened(url) as engine, engine.connect() as connection:
            revision(connection)


@contextmanager
def candidacy(connection: sa.Connection) -> Iterator[bool]:
    """Whether this process is the learner, as it stays until the block ends or it dies.

    PostgreSQL ties the lock to this connection, and ends it after 15 silent seconds. A learner
    that wakes up after that cannot write, since it has no other connection.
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
        won = connection.scalar(sa.text("SELECT pg_try_advisory_lock('model'::regclass::bigint)"))
        if won:
            connection.exec_driver_sql("SET idle_session_timeout = '15s'")
    try:
        yield won
    finally:
        if won:
            connection.invalidate()
