"""`lmcts explain`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lmcts.cli import _report
from lmcts.cli._reading import tell

if TYPE_CHECKING:
    from lmcts._agents.explanation import Explanation

_FILES = ("explanation.csv", "explanation.png", "explanation.json")


def explain(
    model: Annotated[Path, typer.Argument(help="A saved Bandit or Ranker.")],
    *,
    context: Annotated[
        str | None,
        typer.Option(
            help="One context, or a file that holds it. By default, all rows are summarised.",
            metavar="JSON",
        ),
    ] = None,
    items: Annotated[
        str | None,
        typer.Option(
            help="A Ranker's items: a JSON list of objects, or a table.", metavar="JSON_OR_FILE"
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Write the figures and a plot here.", metavar="DIR")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Show what a saved model has learned."""
    import lmcts

    inputs = [model, *(Path(text) for text in (context, items) if text and _names_file(text))]
    _report.require(out, _FILES, inputs, None)
    agent = lmcts.load(model)
    kind = type(agent).__name__
    if kind not in ("Bandit", "Ranker"):
        raise ValueError(f"{model} holds a {kind}; expected a Bandit or a Ranker")
    if kind == "Bandit" and items is not None:
        raise ValueError(f"--items was given, but {model} holds a Bandit; expected a Ranker")
    if kind == "Ranker" and items is None and context is not None:
        raise ValueError(f"{model} holds a Ranker; expected --items beside --context")

    if items is None:
        result = agent.summary() if context is None else agent.explain(_context(context))
    elif _names_file(items):
        result = _of_table(agent, _context(context or "{}"), items)
    else:
        result = agent.explain(_context(context or "{}"), _parsed("--items", items))
    if out is not None:
        _write(result, out)
    typer.echo(result.to_json() if as_json else repr(result))


def _names_file(given: str) -> bool:
    return not given.lstrip().startswith(("{", "[", "'{", "'["))


def _parsed(flag: str, text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{flag} is not valid JSON ({error}); expected names and text in double quotes, as in "
            '{"plan": "free"}. If your shell drops the quotes, give the name of a file'
        ) from None


def _context(given: str) -> Any:
    from lmcts._features import as_contexts

    is_file = _names_file(given) and given != "null"
    if is_file and not Path(given).exists():
        raise ValueError(
            f"--context is {given!r}, and there is no such file; expected JSON, as in "
            '{"plan": "free"}, or a file that holds it'
        )
    context = _parsed("--context", Path(given).read_bytes() if is_file else given)
    if not isinstance(context, dict | list | None) or as_contexts(context)[1] is not None:
        raise ValueError("--context is not one context; expected an object or a list of numbers")
    return context


def _of_table(ranker: Any, context: Any, path: str) -> "Explanation":
    """The table may lack some of the ranker's columns. Its items are named as by `decide`."""
    from lmcts import tables
    from lmcts._agents.adapters import RankerAdapter
    from lmcts.offline._policy.loading import known_to
    from lmcts.offline._reading.item_tables import key_of, without_flags

    learned = known_to(RankerAdapter(ranker))
    columns = learned.item_columns or {}
    with without_flags():
        table = tables.read(path, wanted=columns)
        known = {k: v for k, v in columns.items() if table.matches(tables.source_name(table, k))}
        if not known:
            raise ValueError(
                f"{table.source} has the columns {tables.listed(table.names)}; expected some of "
                f"those that the ranker has learned from: {tables.listed(list(columns))}"
            )
        features = tables.known_context(table, [], known)
        result: Explanation = ranker.explain(context, features.frame)
    tell(tables.report(table, features))
    if lacking := [name for name in columns if name not in known]:
        tell([tables.terminal_text(f"  lacks {tables.listed(lacking)}, which the ranker uses")])
    if (key := key_of(table, learned.key, None, learned)) is None:
        return result
    names = map(tables.as_category, table.values(key))
    estimates = {at: replace(result[at], action=name) for at, name in enumerate(names)}
    return type(result)(estimates, result.measure, result.notes)


def _write(result: "Explanation", folder: Path) -> None:
    from lmcts.tables import write_csv

    frame = result.to_frame().astype(object)
    with _report.writing(folder, _FILES) as (figures, picture, everything):
        write_csv(
            figures, list(frame.columns), frame.where(frame.notna(), None).to_numpy().tolist()
        )
        result.plot(picture)
        everything.write_text(f"{result.to_json()}\n")
