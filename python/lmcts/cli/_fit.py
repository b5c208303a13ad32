"""`lmcts fit`, and the flags that it shares with `lmcts evaluate`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from lmcts.cli import _flags
from lmcts.cli._reading import reading_flags, tell

LogFiles = Annotated[
    list[Path],
    typer.Argument(
        help="Tables with one row for each decision, in order; a folder of Parquet files; or "
        "Vowpal Wabbit's text or DSJSON logs, which need no column flags.",
        metavar="LOG",
    ),
]
ActionColumn = Annotated[str | None, typer.Option(help="The actions taken.", metavar="COLUMN")]
RewardColumn = Annotated[str | None, typer.Option(help="Their rewards.", metavar="COLUMN")]
CostColumn = Annotated[
    str | None, typer.Option(help="In place of --reward, where lower is better.", metavar="COLUMN")
]
AvailableColumn = Annotated[
    str | None, typer.Option(help="Lists the actions on offer in each row.", metavar="COLUMN")
]
Items = Annotated[
    str | None,
    typer.Option(
        help="For a Ranker: a table of the items' features, keyed by action, or the column that "
        "holds each row's candidates.",
        metavar="FILE_OR_COLUMN",
    ),
]
PositionColumn = Annotated[
    str | None,
    typer.Option(
        help="The slot that each item had. With items, a column named position by default.",
        metavar="COLUMN",
    ),
]
SlateColumn = Annotated[
    str | None,
    typer.Option(
        help="The same in the rows of one slate, whose propensities are each given the slots "
        "before it.",
        metavar="COLUMN",
    ),
]
Family = Annotated[
    str | None,
    typer.Option(
        help="auto, gaussian, bernoulli or poisson. By default bernoulli for 0/1 rewards.",
        metavar="NAME",
    ),
]
BlankReward = Annotated[
    str | None,
    typer.Option(help="Count a blank reward as 0, or leave its row out.", metavar="zero|skip"),
]
MaxCategories = Annotated[
    int, typer.Option(help="A column's rarer categories share one feature.", metavar="N")
]


@reading_flags
def fit(
    log: LogFiles,
    *,
    action: ActionColumn = None,
    reward: RewardColumn = None,
    cost: CostColumn = None,
    out: Annotated[Path, typer.Option(help="Where to save it, for lmcts.load.", metavar="FILE")],
    start: Annotated[
        Path | None,
        typer.Option("--from", help="A saved agent that goes on learning.", metavar="MODEL"),
    ] = None,
    blank_reward: BlankReward = None,
    propensity: Annotated[
        str | None, typer.Option(help="Checked, and kept out of the context.", metavar="COLUMN")
    ] = None,
    uniform: Annotated[
        bool, typer.Option("--uniform", help="As for evaluate. Fitting needs no propensities.")
    ] = False,
    available: AvailableColumn = None,
    items: Items = None,
    position: PositionColumn = None,
    slate: SlateColumn = None,
    family: Family = None,
    max_categories: MaxCategories = 32,
    seed: Annotated[
        int | None,
        typer.Option(metavar="N", help="Makes every load of the model choose alike."),
    ] = None,
    reading: dict[str, Any],
) -> None:
    """Fit a Bandit, or with items a Ranker, on a log, and save it."""
    from lmcts import tables
    from lmcts.offline._fit import fitted
    from lmcts.offline._log.log import Roles

    if out.is_dir():
        raise ValueError(f"--out is a folder, {out}; expected the name of a file to write")
    if found := input_at(out, log, items):
        raise ValueError(f"--out is {found} itself, {out}; expected the name of a file to write")
    _flags.require_folder(out.parent)
    roles = Roles(action, reward, cost, propensity, uniform, available, items, position, slate)
    model, rows, count = fitted(
        source(log),
        replace(roles, blank_reward=blank_reward),
        tables.Options(**reading),
        start=start,
        family=family,
        max_categories=max_categories,
        seed=seed,
        progress=sys.stderr.isatty(),
        on_read=lambda rows: tell(rows.report),
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    model.agent.save(out)
    for caution in rows.cautions:
        tell([tables.terminal_text(f"Caution: {caution}.")])
    kind = "Ranker" if rows.has_items else f"Bandit with {len(model.agent.actions):,} actions"
    learned = (
        tables.counted(count, "more row" if start else "row") + " of costs" * rows.learns_costs
    )
    typer.echo(tables.terminal_text(f"Saved a {rows.kind} {kind}, fitted on {learned}, to {out}"))


def source(log: list[Path]) -> Path | list[Path]:
    return log[0] if len(log) == 1 else log


def input_at(path: Path, log: list[Path], items: str | None) -> str | None:
    """Which of the command's inputs writing to this path would replace, if any."""
    inputs = [("the log", file) for file in log]
    inputs += [("the table of items", Path(items))] if items else []
    same = (
        name for name, file in inputs if file.exists() and path.exists() and path.samefile(file)
    )
    return next(same, None)
