"""`lmcts serve` and `lmcts export`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

Folder = Annotated[Path, typer.Argument(help="Holds the service's SQLite database.", metavar="DIR")]
Database = Annotated[
    str | None,
    typer.Option(
        help="postgresql://USER:PASSWORD@HOST/NAME, in place of SQLite in DIR.",
        metavar="URL",
        envvar="LMCTS_DATABASE",
    ),
]


def serve(
    folder: Folder,
    *,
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
    retention_days: Annotated[
        float, typer.Option(help="Older events are deleted. inf keeps all.", metavar="DAYS")
    ] = 30,
    database: Database = None,
    model: Annotated[
        Path | None, typer.Option(help="A Ranker or Bandit to start from.", metavar="FILE")
    ] = None,
    replace_model: Annotated[
        bool, typer.Option("--replace-model", help="Take --model over what was learned.")
    ] = False,
) -> None:
    """Serve decisions over HTTP, in Azure Personalizer's protocol."""
    from lmcts.serve._settings import Settings

    settings = Settings(
        workers=workers,
        reward_wait=reward_wait,
        default_reward=default_reward,
        reward_range=reward_range,
        reward_aggregation=reward_aggregation,
        floor=floor,
        retention_days=retention_days,
        key=os.environ.get("LMCTS_API_KEY", "").strip(),
    )
    if replace_model and model is None:
        raise ValueError("--replace-model was given alone; expected --model FILE with it")
    with _needing_the_extra(), _private_files():
        from lmcts.serve import _supervisor

        _supervisor.serve(folder, database, host, port, model, replace_model, settings)


def export(
    folder: Folder,
    *,
    out: Annotated[Path, typer.Option(help="Where to write the files.", metavar="FOLDER")],
    database: Database = None,
) -> None:
    """Write the service's log and its present model."""
    from lmcts.tables import counted

    with _needing_the_extra(), _private_files():
        from lmcts.serve import _export

        counts = _export.export(folder, database, out)
    typer.echo(f"{out / _export.LOG}: {counted(counts['written'], 'event')}")
    typer.echo(f"{out / _export.MODEL}: the present model")
    if counts["waiting"] or counts["inactive"]:
        waiting, inactive = counts["waiting"], counts["inactive"]
        typer.echo(f"Left out: {waiting:,} still in their wait, and {inactive:,} never activated")


@contextmanager
def _needing_the_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(
            f'the service needs {error.name}, which is not installed: pip install "lmcts[serve]"'
        ) from None


@contextmanager
def _private_files() -> Iterator[None]:
    """Whatever is created, by SQLite too, is its owner's alone."""
    before = os.umask(0o077)
    try:
        yield
    finally:
        os.umask(before)
