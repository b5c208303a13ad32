"""What the Python benchmarks share: interleaved timing, and a table of ratios."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table


def seconds(
    calls: Mapping[str, Callable[[], object]],
    repeats: int = 7,
    budget: float = 0.05,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, float]:
    """Seconds for one of each call.

    The calls take turns, so that a noisy spell hits them alike. Each turn lasts about `budget`
    seconds, and each call's best turn counts.
    """
    counts = {
        name: max(1, int(budget / _mean_seconds(call, 2, clock))) if budget else 1
        for name, call in calls.items()
    }
    turns = [
        {name: _mean_seconds(call, counts[name], clock) for name, call in calls.items()}
        for _ in range(repeats)
    ]
    return {name: min(turn[name] for turn in turns) for name in calls}


def _mean_seconds(call: Callable[[], object], count: int, clock: Callable[[], float]) -> float:
    started = clock()
    for _ in range(count):
        call()
    return (clock() - started) / count


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, with floats to three significant figures."""
    table = Table(*header, title=title, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*(_cell(value) for value in row))
    Console(width=160, markup=False).print(table)


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
