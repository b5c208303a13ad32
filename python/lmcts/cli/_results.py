"""Results on the terminal and in files."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import typer

from lmcts._core.display import terminal_text
from lmcts.experiments._result import FILE_IN_A_FOLDER, Result, extent, summary_rows
from lmcts.experiments._statistics import standard_error


def say(text: str, *, err: bool = False) -> None:
    """Print lines with their control characters spelled out."""
    typer.echo("\n".join(map(terminal_text, text.split("\n"))), err=err)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(name, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(terminal_text, row))
    say(title)
    Console(markup=False, emoji=False, highlight=False).print(table)


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.1f}"


def setting_text(setting: dict[str, Any]) -> str:
    return ",".join(f"{option}={value}" for option, value in setting.items()) or "defaults"


def print_result(result: Result) -> None:
    rows = [
        [
            row["agent"],
            number(row["regret_mean"]),
            number(row["regret_stderr"]),
            number(row["seconds_per_round"] * 1e6),
        ]
        for row in summary_rows(result)
    ]
    rows += [[agent, "diverged", "-", "-"] for agent in result.diverged]
    header = ["agent", "regret", "standard error", "microseconds a round"]
    print_table(f"{result.problem}: {extent(result)}", header, rows)


def summary(result: Result) -> dict[str, Any]:
    diverged = {"diverged": result.diverged} if result.diverged else {}
    return {"results": summary_rows(result)} | diverged


def as_json(content: dict[str, Any]) -> str:
    return json.dumps(content, indent=2, allow_nan=False, default=repr)


def write(out: Path, result: Result, content: dict[str, Any], dpi: int) -> None:
    """The summary, each agent's mean and standard error by round, every run, and the plot."""
    from lmcts.tables import write_csv

    out.mkdir(parents=True, exist_ok=True)
    about = {"problem": result.problem, "rounds": result.rounds, "seeds": result.seeds}
    about |= {"delay": result.delay, "batch": result.batch}
    (out / "results.json").write_text(as_json(about | content) + "\n", encoding="utf-8")
    header = ["round"]
    columns: list[Sequence[Any]] = [range(1, result.rounds + 1)]
    for agent, regret in result.regret.items():
        error = standard_error(regret)
        header += [f"{agent} mean", f"{agent} stderr"]
        columns += [regret.mean(axis=0).tolist()]
        columns += [[""] * result.rounds if error is None else error.tolist()]
    write_csv(out / "regret.csv", header, zip(*columns, strict=True))
    result.save(out / FILE_IN_A_FOLDER)
    write_figure(result.plot(), out / "regret", dpi)
    say(f"Wrote regret.png, .pdf and .csv, results.json and {FILE_IN_A_FOLDER} in {out}", err=True)


def write_figure(figure: Any, path: Path, dpi: int) -> None:
    from lmcts.experiments import _plot

    for suffix in (".png", ".pdf"):
        _plot.save(figure, path.with_suffix(suffix), dpi)
