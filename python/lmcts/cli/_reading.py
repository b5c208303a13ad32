"""The flags that say how to read a table or a log, shared by every command that takes one."""

import functools
import inspect
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

LogFiles = Annotated[
    list[Path],
    typer.Argument(
        help="Tables with one row for each decision, in order; a folder of Parquet files; or "
        "Vowpal Wabbit's text or DSJSON logs, which need no column flags.",
        metavar="LOG",
    ),
]
Available = Annotated[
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


def flag(kind: Any, text: str, *spellings: str, metavar: str | None = None) -> Any:
    option = typer.Option(*spellings, help=text, metavar=metavar, show_default=False)
    return Annotated[kind | None, option]


_LOG_FLAGS = {
    "action": flag(str, "The actions taken.", metavar="COLUMN"),
    "reward": flag(str, "Their rewards.", metavar="COLUMN"),
    "cost": flag(str, "In place of --reward, where lower is better.", metavar="COLUMN"),
    "propensity": flag(str, "Each action's probability. fit needs none.", metavar="COLUMN"),
    "uniform": flag(bool, "No propensities: every action was equally likely.", "--uniform"),
    "available": Available,
    "items": Items,
    "position": flag(str, "Each item's slot. By default a column of that name.", metavar="COLUMN"),
    "slate": flag(
        str,
        "The same in the rows of one slate, whose propensities are each given the slots before it.",
        metavar="COLUMN",
    ),
    "blank_reward": flag(str, "Count it as 0, or leave its row out.", metavar="zero|skip"),
    "family": flag(
        str,
        "auto, gaussian, bernoulli or poisson. By default bernoulli for 0/1 rewards.",
        metavar="NAME",
    ),
    "max_categories": flag(int, "A column's commonest N get features. [default: 32]", metavar="N"),
}
_READING_FLAGS = {
    "exclude": flag(list[str], "Leave a column out. Repeat for more.", metavar="COLUMN"),
    "include": flag(list[str], "Keep a column that would be left out.", metavar="COLUMN"),
    "categorical": flag(list[str], "Take a column's values as categories.", metavar="COLUMN"),
    "missing": flag(list[str], "One more word that means a missing value.", metavar="WORD"),
    "separator": flag(str, "Between fields: one character, tab or space.", metavar="CHAR"),
    "decimal": flag(str, "The decimal mark: a point or a comma.", metavar="CHAR"),
    "encoding": flag(str, "Needed beyond UTF-8, UTF-16 and Windows-1252.", metavar="NAME"),
    "header": flag(bool, "Whether the first row names the columns.", "--header/--no-header"),
    "skip_lines": flag(int, "Ignore this many lines at the top.", metavar="N"),
    "sheet": flag(str, "Which sheet of a workbook.", metavar="NAME"),
}


def expanded(
    keyword: str, flags: dict[str, Any], command: Callable[..., None]
) -> Callable[..., None]:
    """Replace a command's `keyword` by the flags. It receives a dict of those that were given."""

    @functools.wraps(command)
    def with_flags(**arguments: Any) -> None:
        found = {name: arguments.pop(name, None) for name in flags}
        given = {name: value for name, value in found.items() if value not in (None, [])}
        # Arrow's own allocator keeps what the reader frees, so that the agent cannot reuse it.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        command(**arguments, **{keyword: given})

    own = inspect.signature(command, eval_str=True).parameters
    parameters, at = list(own.values()), list(own).index(keyword)
    parameters[at : at + 1] = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in flags.items()
    ]
    vars(with_flags)["__signature__"] = inspect.Signature(parameters)
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags


reading_flags = functools.partial(expanded, "reading", _READING_FLAGS)
log_flags = functools.partial(expanded, "columns", _LOG_FLAGS)


@contextmanager
def reporting() -> Iterator[None]:
    """Prints what `lmcts.offline` logs, in place of its warnings."""
    logger, handler = logging.getLogger("lmcts.offline"), logging.StreamHandler(sys.stderr)
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    finally:
        logger.removeHandler(handler)


def input_at(path: Path, log: list[Path], items: str | None) -> str | None:
    """Which of the command's inputs writing to this path would replace, if any."""
    inputs = [("the log", file) for file in log]
    inputs += [("the table of items", Path(items))] if items else []
    existing = (pair for pair in inputs if pair[1].exists() and path.exists())
    return next((name for name, file in existing if path.samefile(file)), None)


def tell(lines: Iterable[str]) -> None:
    """Print a report on standard error."""
    typer.echo("\n".join(lines), err=True)
