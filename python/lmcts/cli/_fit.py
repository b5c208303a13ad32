"""`lmcts fit`, and the flags that it shares with `lmcts evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from lmcts.cli._reading import reading_flags, tell

LogFile = Annotated[Path, typer.Argument(help="A table with one row for each decision.")]
ActionColumn = Annotated[str, typer.Option(help="The actions taken.", metavar="COLUMN")]
RewardColumn = Annotated[str, typer.Option(help="Their rewards.", metavar="COLUMN")]
Family = Annotated[
    str | None,
    typer.Option(
        help="gaussian, bernoulli or poisson. By default bernoulli for 0/1 rewards, else gaussian.",
        metavar="NAME",
    ),
]
MaxCategories = Annotated[
    int, typer.Option(help="A column's rarer categories share one feature.", metavar="N")
]
Seed = Annotated[int, typer.Option(help="Fixes the random draws.", metavar="N")]


@reading_flags
def fit(
    log: LogFile,
    *,
    action: ActionColumn,
    reward: RewardColumn,
    out: Annotated[Path, typer.Option(help="Where to save it, for lmcts.load.", metavar="FILE")],
    propensity: Annotated[
        str | None, typer.Option(help="Checked, and kept out of the context.", metavar="COLUMN")
    ] = None,
    uniform: Annotated[
        bool, typer.Option("--uniform", help="As for evaluate. Fitting needs no propensities.")
    ] = False,
    family: Family = None,
    max_categories: MaxCategories = 32,
    seed: Seed = 0,
    reading: dict[str, Any],
) -> None:
    """Warm-start a Bandit from every row of a log, and save it."""
    from lmcts import tables
    from lmcts.offline import _fit, _log

    if out.is_dir() or (out.exists() and log.exists() and out.samefile(log)):
        found = "a folder" if out.is_dir() else "the log itself"
        raise ValueError(f"--out is {found}, {out}; expected the name of a file to write")
    roles = _log.Roles(action, reward, propensity, uniform)
    rows = _log.read_log(log, roles, family, tables.Options(**reading))
    tell(rows.report)
    bandit, cautions = _fit.fit(rows, max_categories, seed)
    out.parent.mkdir(parents=True, exist_ok=True)
    bandit.save(out)
    for caution in rows.cautions + cautions:
        tell([tables.terminal_text(f"Caution: {caution}.")])
    summary = f"Saved a {rows.family} Bandit with {len(rows.actions):,} actions"
    typer.echo(tables.terminal_text(f"{summary}, fitted on {len(rows):,} rows, to {out}"))
