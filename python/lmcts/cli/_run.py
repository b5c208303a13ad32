"""`lmcts run` and `lmcts demo`."""

import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from lmcts import experiments
from lmcts.cli import _flags, _results
from lmcts.cli._reading import reading_flags
from lmcts.experiments._result import DPI, Result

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
    delay: _flags.Delay = 0,
    batch: _flags.Batch = 1,
    out: _flags.Out = None,
    dpi: _flags.Dpi = DPI,
    json: _flags.Json = False,
    workers: _flags.Workers = None,
    ray: _flags.Ray = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Compare agents by their regret on a simulation or a table."""
    _flags.require_folder(out)
    problem = _flags.open_problem(source, family, label, raw, reading)
    sizes: dict[str, Any] = {"rounds": rounds, "seeds": seeds, "delay": delay, "batch": batch}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "left out, since it diverged")  # The report says so.
        result = experiments.run(
            problem, agent or None, **sizes, workers=workers, ray=ray, progress=True
        )
    _report(result, out, json, dpi)


def demo(
    rounds: _flags.Rounds = 2000,
    seeds: _flags.Seeds = 5,
    out: _flags.Out = Path("lmcts-demo"),
    json: _flags.Json = False,
) -> None:
    """Watch LMC-TS learn a linear bandit beside three baselines."""
    _flags.require_folder(out)
    result = experiments.run("linear", _DEMO_AGENTS, rounds=rounds, seeds=seeds, progress=True)
    _report(result, out, json, DPI)


def _report(result: Result, out: Path | None, json: bool, dpi: int) -> None:
    for agent, error in result.diverged.items():
        _results.say(f"{agent} diverged, {error}", err=True)
    if json:
        typer.echo(_results.as_json(_results.summary(result)))
    else:
        _results.print_result(result)
    if out is not None:
        _results.write(out, result, _results.summary(result), dpi)
