"""Lets release 1's pickles find their classes, whose modules have since moved."""

import sys
from functools import partial
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

_MOVED = {
    "lmcts._bandit": {"Bandit": "lmcts"},
    "lmcts._lmcts": {"LMCTS": "lmcts"},
    "lmcts._plain": {"PlainLMCTS": "lmcts"},
    "lmcts._protocols": {"Agent": "lmcts", "ContextAgent": "lmcts", "Decision": "lmcts"},
    "lmcts._sparse": {"SparseLMCTS": "lmcts"},
    "lmcts._storage": {"load": "lmcts"},
    "lmcts.neural._presets": {"ConvNet": "lmcts.neural.convnet"},
}


def _find(old: str, name: str) -> Any:
    if name not in _MOVED[old]:
        raise AttributeError(f"module {old!r} has no attribute {name!r}")
    return resolve_name(f"{_MOVED[old][name]}:{name}")


def register() -> None:
    """Importing an old module imports `lmcts` first, and then finds these stand-ins."""
    for old in _MOVED:
        vars(sys.modules.setdefault(old, ModuleType(old)))["__getattr__"] = partial(_find, old)
