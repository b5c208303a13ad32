"""`lmcts serve`, and the commands that work on its database."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from lmcts.serve._storage.store import Store

Folder = Annotated[Path, typer.Argument(help="Holds the service's SQLite database.", metavar="DIR")]
Database = Annotated[
    str | None,
    typer.Option(
        help="postgresql://USER:PASSWORD@HOST/NAME, in place of SQLite in DIR.",
        metavar="URL",
        envvar="LMCTS_DATABASE",
    ),
]
Loop = Annotated[str, typer.Option(help="One of those that --config made.", metavar="NAME")]


def serve(
    context: typer.Context,
    folder: Folder,
    *,
    config: Annotated[
        Path | None, typer.Option(help="These flags, and more loops, in TOML.", metavar="FILE")
    ] = None,
    host: Annotated[
        str, typer.Option(help="Any but loopback needs LMCTS_API_KEY.", metavar="ADDRESS")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 takes any free one.", metavar="N")] = 8000,
    workers: Annotated[int, typer.Option(help="Processes that answer.", metavar="N")] = 1,
    reward_wait: Annotated[
        float, typer.Option(help="An event is learned after this long.", metavar="SECONDS")
    ] = 600,
    default_reward: Annotated[
        float, typer.Option(help="For an event that got none.", metavar="NUMBER")
    ] = 0,
    reward_range: Annotated[
        tuple[float, float] | None,
        typer.Option(help="Refuse other rewards. By default any counts.", metavar="LOW HIGH"),
    ] = None,
    reward_aggregation: Annotated[
        str, typer.Option(help="Of an event's rewards: earliest or sum.", metavar="NAME")
    ] = "earliest",
    floor: Annotated[
        float, typer.Option(help="The share of choices made at random.", metavar="SHARE")
    ] = 0.05,
    control: Annotated[
        float, typer.Option(help="The share of subjects who get the baseline.", metavar="SHARE")
    ] = 0,
    retention_days: Annotated[
        float, typer.Option(help="Older events are deleted. inf keeps all.", metavar="DAYS")
    ] = 30,
    database: Database = None,
    model: Annotated[
        str | None, typer.Option(help="A Ranker or Bandit to start from.", metavar="FILE")
    ] = None,
    replace_model: Annotated[
        bool, typer.Option("--replace-model", help="Take --model over what was learned.")
    ] = False,
) -> None:
    """Serve decisions over HTTP, in Azure Personalizer's protocol."""
    names = [name for name in context.params if name not in ("folder", "config")]
    flags = {name.replace("_", "-"): context.params[name] for name in names}
    sources = {name: getattr(context.get_parameter_source(name), "name", "") for name in names}
    given = {name.replace("_", "-") for name in names if sources[name] != "DEFAULT"}
    with _in_the_service():
        from lmcts.serve import _settings

        service = _settings.read(flags, given, config, os.environ.get("LMCTS_API_KEY", "").strip())
        from lmcts.serve import _supervisor

        _supervisor.serve(folder, service)


def pause(folder: Folder, *, database: Database = None, loop: Loop = "default") -> None:
    """Stop the service's learning. It goes on deciding and logging."""
    with _opened(folder, database, loop) as store:
        from lmcts.serve import _operating

        _operating.set_paused(store, True)
    typer.echo("Paused. Events wait until `lmcts resume`, and `lmcts rollback` can discard them")


def resume(folder: Folder, *, database: Database = None, loop: Loop = "default") -> None:
    """Let the service learn again, from the events of the pause too."""
    with _opened(folder, database, loop) as store:
        from lmcts.serve import _operating

        _operating.set_paused(store, False)
    typer.echo("Resumed")


def rollback(
    folder: Folder,
    *,
    to: Annotated[str, typer.Option(help="ISO 8601. Local, without an offset.", metavar="TIME")],
    database: Database = None,
    loop: Loop = "default",
) -> None:
    """Make the service's model what it was at a time. Later events are never learned."""
    from lmcts.tables import counted

    target = _seconds("--to", to)
    with _opened(folder, database, loop) as store:
        from lmcts.serve import _operating

        undone = counted(_operating.roll_back(store, target), "event")
    typer.echo(f"The model is that of {_operating.shown(target)}, without {undone} from since then")


def export(
    folder: Folder,
    *,
    out: Annotated[Path, typer.Option(help="Where to write the files.", metavar="FOLDER")],
    start: Annotated[
        str | None, typer.Option("--from", help="Only events decided from then.", metavar="TIME")
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", help="Only events decided before then.", metavar="TIME")
    ] = None,
    database: Database = None,
    loop: Loop = "default",
) -> None:
    """Write the service's log and its present model."""
    from lmcts.tables import counted

    span = _seconds("--from", start) if start else 0.0, _seconds("--to", end) if end else math.inf
    if span[0] >= span[1]:
        raise ValueError(f"--to is {end}; expected a time after --from")
    with _opened(folder, database, loop) as store:
        from lmcts.serve import _export

        counts = _export.export(store, out, *span)
    typer.echo(f"{out / _export.LOG}: {counted(counts['written'], 'event')}")
    typer.echo(f"{out / _export.MODEL}: the present model")
    if counts["waiting"] or counts["inactive"]:
        waiting, inactive = counts["waiting"], counts["inactive"]
        typer.echo(f"Left out: {waiting:,} still in their wait, and {inactive:,} never activated")


def _seconds(flag: str, text: str) -> float:
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError):
        example = "2026-03-01T14:30:00Z"
        raise ValueError(f"{flag} is {text!r}; expected ISO 8601, such as {example}") from None


@contextmanager
def _opened(folder: Path, database: str | None, loop: str) -> Iterator["Store"]:
    with _in_the_service():
        from lmcts.serve._storage import connections

        with connections.existing_loop(folder, database, loop) as store:
            yield store


@contextmanager
def _in_the_service() -> Iterator[None]:
    """Whatever is created, by SQLite too, is its owner's alone. A missing extra is named."""
    before = os.umask(0o077)
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(
            f"the service needs {error.name}, which is not installed. In the project's folder, run "
            'pip install ".[serve]"'
        ) from None
    finally:
        os.umask(before)
