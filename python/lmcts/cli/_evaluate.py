"""`lmcts evaluate`."""

import json
from dataclasses import asdict, astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lmcts.cli._fit import ActionColumn, Family, LogFile, MaxCategories, RewardColumn, Seed
from lmcts.cli._reading import reading_flags, tell

if TYPE_CHECKING:
    from lmcts.offline._result import Evaluation

_FILES = ("estimates.csv", "estimates.png", "evaluation.json")


@reading_flags
def evaluate(
    log: LogFile,
    *,
    action: ActionColumn,
    reward: RewardColumn,
    propensity: Annotated[
        str | None, typer.Option(help="The probability that each action had.", metavar="COLUMN")
    ] = None,
    uniform: Annotated[
        bool, typer.Option("--uniform", help="No propensities: every action was equally likely.")
    ] = False,
    policy: Annotated[
        Path | None,
        typer.Option(
            help="A saved Bandit. By default one is fitted on the first half.", metavar="FILE"
        ),
    ] = None,
    shuffle: Annotated[bool, typer.Option("--shuffle", help="Split the rows at random.")] = False,
    draws: Annotated[int, typer.Option(help="The policy's choices a row.", metavar="N")] = 10,
    family: Family = None,
    max_categories: MaxCategories = 32,
    seed: Seed = 0,
    out: Annotated[
        Path | None, typer.Option(help="Write the figures and a plot here.", metavar="DIR")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the estimates as JSON.")] = False,
    reading: dict[str, Any],
) -> None:
    """Estimate what a policy would have earned on a log."""
    from lmcts import tables
    from lmcts.offline._evaluate import evaluation
    from lmcts.offline._log import Roles
    from lmcts.offline._result import findings

    if out is not None and out.exists():
        if not out.is_dir():
            raise ValueError(f"--out is a file, {out}; expected a folder")
        if log.resolve() in [(out / name).resolve() for name in _FILES]:
            raise ValueError(f"--out is {out}, where the log would be replaced; expected another")
    result = evaluation(
        log,
        Roles(action, reward, propensity, uniform),
        tables.Options(**reading),
        policy=policy,
        family=family,
        shuffle=shuffle,
        draws=draws,
        max_categories=max_categories,
        seed=seed,
        on_read=lambda rows: tell(rows.report),
    )
    if out is not None:
        _write(result, out, "reward" if reward.isdecimal() else reward)
    table, words = findings(result)
    if as_json:
        tell(words)
        typer.echo(json.dumps({"estimates": [asdict(estimate) for estimate in result.estimates]}))
    else:
        typer.echo("\n".join([*table, "", *words]))


def _write(result: "Evaluation", folder: Path, reward: str) -> None:
    from lmcts.tables import terminal_text, write_csv

    folder.mkdir(parents=True, exist_ok=True)
    table, picture, everything = (folder / name for name in _FILES)
    write_csv(table, ("estimator", "value", "low", "high"), map(astuple, result.estimates))
    result.plot(picture, reward=reward)
    everything.write_text(json.dumps(asdict(result), indent=2) + "\n")
    tell([terminal_text(f"Wrote {', '.join(_FILES)} to {folder}")])
