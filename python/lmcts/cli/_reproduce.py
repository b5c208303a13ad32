"""`lmcts reproduce`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from lmcts import problems
from lmcts._core import checks
from lmcts._core.workers import Workers
from lmcts.cli import _flags, _results
from lmcts.experiments import _agents, _paper, _reproduce
from lmcts.experiments._play import Feedback
from lmcts.experiments._reproduce import Comparison
from lmcts.experiments._result import DPI, summary_rows
from lmcts.experiments._runner import Runner
from lmcts.problems._names import TABLES

_TIME = "time"
_PARTS = (*_paper.PANELS, _TIME)


def _size(text: str) -> Any:
    return typer.Option(metavar="N", min=1, help=f"{text}, in place of the budget's.")


def reproduce(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="For the figures, and the runs that have finished.")
    ],
    cifar10: Annotated[bool, typer.Option("--cifar10", help="Add Figure 3.")] = False,
    full: Annotated[
        bool, typer.Option("--full", help="The paper's full protocol. It takes days of CPU time.")
    ] = False,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="PART", help=f"{', '.join(_PARTS)}. Repeat for more."),
    ] = None,
    agent: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Add an agent to every panel, such as FILE.py:FUNCTION."),
    ] = None,
    rounds: Annotated[int | None, _size("Rounds of each run")] = None,
    seeds: Annotated[int | None, _size("Seeds of each agent")] = None,
    steps: Annotated[int | None, _size("Steps a round of every network but lmcts-neural")] = None,
    dpi: _flags.Dpi = DPI,
    json: _flags.Json = False,
    workers: _flags.Workers = None,
    ray: _flags.Ray = None,
) -> None:
    """Make the paper's Figures 1 and 2 and its run-time comparison.

    Three further problems follow. The default budget takes a few hours of CPU time. The same
    command resumes.
    """
    _flags.require_folder(out)
    parts = {checks.one_of("--only", part, _PARTS) for part in only or []}
    parts = (parts or set(_PARTS) - {"cifar10"}) | ({"cifar10"} if cifar10 else set())
    panels = {name: panel for name, panel in _paper.PANELS.items() if name in parts}
    timed = (TABLES if full else ["shuttle"]) if _TIME in parts else []

    # Whatever can be missing is looked for before the first run.
    extra = _agents.factories(agent) if agent else {}
    if timed or any("lmcts-neural" in panel.agents for panel in panels.values()):
        _agents.neural()
    opened = {name: problems.get(name) for name in dict.fromkeys([*panels, *timed])}
    for name in panels:
        for factory in extra.values():
            _agents.try_out(factory, opened[name])
    pool = Workers(workers, ray)
    runners = {name: Runner(each, Feedback(), pool, True, out) for name, each in opened.items()}

    from lmcts.experiments import _figures

    comparisons: list[Comparison] = []
    for name, panel in panels.items():
        budget = (panel.full if full else panel.quick).resized(rounds, seeds, steps)
        comparisons.append(_reproduce.compare(runners[name], panel, budget, list(extra)))
        comparisons[-1].result.save(out / f"{name}.npz")
        figure = _figures.regret([c for c in comparisons if c.panel.figure == panel.figure])
        _results.write_figure(figure, out / panel.figure, dpi)
        if not json:
            _print(comparisons[-1])
    content: dict[str, Any] = {"panels": [_summary(each) for each in comparisons]}
    if timed:
        budget = _paper.TIMED.resized(rounds and min(rounds, _paper.TIMED.rounds), 1, steps)
        times = {name: _reproduce.time_networks(runners[name], budget) for name in timed}
        caption = (
            f"Run time: {budget.rounds:,} rounds, 1 seed\n{budget.steps_text(_paper.TIMED_AGENTS)}"
        )
        _results.write_figure(_figures.run_time(times, caption), out / "time", dpi)
        content["time"] = {"rounds": budget.rounds, "steps": budget.steps, "cpu_seconds": times}
        if not json:
            agents = _paper.TIMED_AGENTS
            rows = [[n, *(_results.number(own.get(a)) for a in agents)] for n, own in times.items()]
            _results.print_table(caption, ["processor seconds", *agents], rows)
    (out / "results.json").write_text(_results.as_json(content) + "\n", encoding="utf-8")
    if json:
        typer.echo(_results.as_json(content))
    _results.say(f"Wrote the figures, results.json and each problem's runs in {out}", err=True)


def _summary(comparison: Comparison) -> dict[str, Any]:
    result = comparison.result
    results = [row | {"setting": comparison.settings[row["agent"]]} for row in summary_rows(result)]
    # One seed gives an infinite interval, which JSON cannot hold.
    differences = comparison.differences() if len(result.seeds) > 1 else {}
    return {
        "problem": result.problem,
        "rows": result.options.get("rows"),
        **asdict(comparison.budget),
        "results": results,
        "differences": {agent: asdict(each) for agent, each in differences.items()},
        "verdict": comparison.verdict(),
        "diverged": result.diverged,
        "search": comparison.searches,
    }


def _print(comparison: Comparison) -> None:
    first, differences = comparison.panel.agents[0], comparison.differences()
    rows = [
        [
            row["agent"],
            f"{_results.number(row['regret_mean'])} ± {_results.number(row['regret_stderr'])}",
            str(differences.get(row["agent"], "-")),
            _results.setting_text(comparison.settings[row["agent"]]),
        ]
        for row in sorted(summary_rows(comparison.result), key=lambda row: row["regret_mean"])
    ]
    rows += [[name, "diverged", "-", "-"] for name in comparison.result.diverged]
    header = ["agent", "regret ± standard error", f"{first} less this (95%)", "setting"]
    _results.print_table(comparison.caption(), header, rows)
    typer.echo(f"Is {first} ahead of every baseline? {comparison.verdict().capitalize()}.\n")
