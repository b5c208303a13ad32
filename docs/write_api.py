"""Prints the API reference from the docstrings. `make api` keeps it in api.md."""

import inspect
from collections.abc import Iterator
from dataclasses import is_dataclass
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

import docstring_parser

from lmcts import LMCTS

MODULES = [
    "lmcts",
    "lmcts.baselines",
    "lmcts.neural",
    "lmcts.problems",
    "lmcts.experiments",
    "lmcts.offline",
    "lmcts_native",
]

# Beside each module's `__all__`: a class that needs torch, and the classes of results, whose
# attributes are public though their modules are not.
UNLISTED = {
    "lmcts": ["NeuralLMCTS"],
    "lmcts.experiments": ["_result.Result", "_sweep.Sweep"],
    "lmcts.offline": ["_result.Evaluation", "_estimators.Estimate"],
}


def call(name: str, thing: Any) -> str:
    if isinstance(thing, property) or is_dataclass(thing) or getattr(thing, "_is_protocol", False):
        return name
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(thing).parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}".replace(repr(LMCTS), "LMCTS")


def entry(name: str, thing: Any, level: int) -> Iterator[str]:
    parsed = docstring_parser.parse(inspect.getdoc(thing), docstring_parser.Style.GOOGLE)
    yield f"{'#' * level} {name}"
    if call(name, thing) != name:
        yield f"`{call(name, thing)}`"
    yield from filter(None, [parsed.short_description, parsed.long_description])
    items = [(f"`{item.arg_name}`", item.description) for item in parsed.params]
    items += [("Returns", item.description) for item in parsed.many_returns]
    items += [(f"Raises `{item.type_name}`", item.description) for item in parsed.raises]
    if items:
        yield "\n".join(f"- {label}: {' '.join(text.split())}" for label, text in items)


def members(name: str, cls: type, described: set[str]) -> Iterator[str]:
    """The class's public members, each described where it first appears."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("lmcts")]
    repeated = []
    for member in dict.fromkeys(key for base in reversed(ours) for key in vars(base)):
        thing = getattr(cls, member, None)
        if member.startswith("_") or not (inspect.isroutine(thing) or isinstance(thing, property)):
            continue
        text = f"{call(member, thing)} {inspect.getdoc(thing)}"
        if text in described:
            repeated.append(f"`{member}`")
        else:
            described.add(text)
            yield from entry(f"{name}.{member}", thing, 4)
    if repeated:
        yield f"`{name}` also has {', '.join(repeated)}, as above."


def paragraphs() -> Iterator[str]:
    yield "# API reference"
    yield "Whatever is not listed here is private. `make api` writes this page from the docstrings."
    described: set[str] = set()
    for module in map(import_module, MODULES):
        yield f"## {module.__name__}"
        for path in [*module.__all__, *UNLISTED.get(module.__name__, [])]:
            thing = resolve_name(f"{module.__name__}.{path}")
            name = path.rpartition(".")[2]
            yield from entry(name, thing, 3)
            if inspect.isclass(thing):
                yield from members(name, thing, described)


if __name__ == "__main__":
    print(*paragraphs(), sep="\n\n")
