"""Lets the pickles of releases 1 and 2 find their classes, which they name by private modules."""

import sys
from collections.abc import Sequence
from functools import partial
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType

# From a module that a pickle may name to one that has its classes now.
_MOVED = {
    "lmcts._bandit": "lmcts",
    "lmcts._lmcts": "lmcts",
    "lmcts._plain": "lmcts",
    "lmcts._protocols": "lmcts",
    "lmcts._sparse": "lmcts",
    "lmcts._storage": "lmcts",
    "lmcts._agents.bandit": "lmcts",
    "lmcts._agents.dense": "lmcts",
    "lmcts._agents.explanation": "lmcts",
    "lmcts._agents.plain": "lmcts",
    "lmcts._agents.ranker": "lmcts",
    "lmcts._agents.sparse": "lmcts",
    "lmcts._core.protocols": "lmcts",
    "lmcts._saving.stored": "lmcts",
    "lmcts.neural._presets": "lmcts.neural.convnet",
    "lmcts.offline._estimators": "lmcts.offline",
    "lmcts.offline._result": "lmcts.offline",
}


class _StandIns(MetaPathFinder, Loader):
    """The last finder that `import` asks, so it answers only for modules that are gone."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_find, module.__name__)


def _find(old: str, name: str) -> object:
    if name.startswith("_"):
        raise AttributeError(f"module {old!r} has no attribute {name!r}")
    return resolve_name(f"{_MOVED[old]}:{name}")


def register() -> None:
    """Importing an old module imports `lmcts` first, which calls this."""
    sys.meta_path.append(_StandIns())
