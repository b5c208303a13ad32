"""`lmcts run` and `lmcts demo`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from lmcts import experiments
from lmcts.cli import _flags, _results
from lmcts.cli._reading import reading_flags
from lmcts.experiments._result import Result

_DEMO_AGENTS = ("lmcts", "lmcts-plain", "lints", "linucb", "eps-greedy")


@reading_flags
def run(
    source: _flags.Source,
    agent: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help=f"{_flags.AGENT_HELP} Repeat for more. [default: lmcts]"),
    ] = None,
    family: _flags.Family = None,
    label: _flags.Label = None,
    raw: _flags.Raw = False,
    rounds: _flags.Rounds = 10_000,
    seeds: _flags.Seeds = 5,
    out: _flags.Out = None,
    json: _flags.Json = False,
    workers: _flags.Workers = None,
    ray: _flags.Ray = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Compare agents by their regret on a simulation or a table."""
    _flags.require_folder(out)
    problem = _flags.open_problem(source, family, label, raw, reading)
    result = experiments.run(
        problem, agent or None, rounds=rounds, seeds=seeds, workers=workers, ray=ray, progress=True
    )
    _report(result, out, json)


def demo(
    rounds: _flags.Rounds = 2000,
    seeds: _flags.Seeds = 5,
    out: _flags.Out = Path("lmcts-demo"),
    json: _flags.Json = False,
) -> None:
    """Watch LMC-TS learn a linear bandit beside three baselines."""
    _flags.require_folder(out)
    result = experiments.run("linear", _DEMO_AGENTS, rounds=rounds, seeds=seeds, progress=True)
    _report(result, out, json)


def _report(result: Result, out: Path | None, json: bool) -> None:
    if json:
        typer.echo(_results.as_json(_results.summary(result)))
    else:
        _results.print_result(result)
    if out is not None:
        _results.write(out, result, _results.summary(result))
