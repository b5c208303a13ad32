"""`lmcts evaluate`."""

import json
import sys
from dataclasses import asdict, astuple
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from lmcts.cli import _flags, _report
from lmcts.cli._reading import LogFiles, expanded, flag, log_flags, reading_flags, reporting, tell

_FILES = ("estimates.csv", "estimates.png", "evaluation.json")
_HEADER = ("estimator", "value", "low", "high")
_PRINTED = ("estimates", "gain", "verdict", "cautions", "best_single_action", "from_costs")
_JUDGING_FLAGS = {
    "subject": flag(
        str, "Whom a row is about, or none. By default an id such as user_id.", metavar="COLUMN"
    ),
    "policy": flag(
        Path, "A saved Bandit or Ranker, held still. By default a new one learns.", metavar="FILE"
    ),
    "shuffle": flag(bool, "Split the rows at random.", "--shuffle"),
    "draws": flag(int, "The policy's choices a row. [default: 10]", metavar="N"),
    "seed": flag(int, "Fixes the random draws. [default: 0]", metavar="N"),
    "workers": flag(int, "How many processes judge a saved policy. [default: 1]", metavar="N"),
    "ray": _flags.Ray,
}


@reading_flags
@log_flags
@partial(expanded, "judging", _JUDGING_FLAGS)
def evaluate(
    log: LogFiles,
    *,
    columns: dict[str, Any],
    judging: dict[str, Any],
    out: Annotated[
        Path | None, typer.Option(help="Write the figures and a plot here.", metavar="DIR")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the estimates as JSON.")] = False,
    reading: dict[str, Any],
) -> None:
    """Estimate what a policy would have earned on a log."""
    from lmcts import offline
    from lmcts.offline._result import findings
    from lmcts.tables import write_csv

    _report.require(out, _FILES, log, columns.get("items"))
    with reporting():
        result = offline.evaluate(
            log, **columns, **judging, **reading, progress=sys.stderr.isatty()
        )
    if out is not None:
        measure = columns.get("reward") or columns.get("cost") or "reward"
        with _report.writing(out, _FILES) as (figures, picture, everything):
            write_csv(figures, _HEADER, map(astuple, result.estimates))
            result.plot(picture, reward="reward" if measure.isdecimal() else measure)
            everything.write_text(json.dumps(asdict(result), indent=2) + "\n")
    table, words = findings(result)
    if as_json:
        tell(words)
        typer.echo(json.dumps({k: v for k, v in asdict(result).items() if k in _PRINTED}))
    else:
        typer.echo("\n".join([*words, "", *table]))
