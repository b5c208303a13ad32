"""Warm-starts a `Bandit` from a log."""

import warnings
from typing import Any

from lmcts._agents.bandit import Bandit
from lmcts._agents.inspection import Inspection
from lmcts._core.types import Seed
from lmcts.offline._log import Log
from lmcts.tables import listed

MAX_CATEGORIES = 32


def fit(log: Log, max_categories: int, seed: Seed) -> tuple[Bandit[Any], list[str]]:
    """A bandit over all of the log's actions, which remembers its rows, and any cautions."""
    sizes = _category_counts(log)
    bandit = Bandit(
        log.actions, log.family, categorical=list(sizes), max_categories=max_categories, seed=seed
    )
    width = log.contexts.shape[1] + sum(min(size, max_categories) for size in sizes.values())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for block in log.blocks(width):
            played = [log.actions[index] for index in block.played.tolist()]
            bandit.update(block.contexts, played, block.rewards)
    Inspection(bandit).note_warm_start(len(log), log.digest())
    # A warning's first sentence is what it found. The rest is advice on the constructor.
    cautions = [str(warning.message).partition(". ")[0] for warning in caught]
    if crowded := [name for name, size in sizes.items() if size > max_categories]:
        cautions.append(
            f"categories past the commonest {max_categories} share one feature in "
            f"{listed(crowded)}; --max-categories raises that"
        )
    return bandit, cautions


def _category_counts(log: Log) -> dict[str, int]:
    return {
        str(name): len(column.cat.categories)
        for name, column in log.contexts.items()
        if column.dtype == "category"
    }
