"""Warm-starts a `Bandit` from a log, or a `Ranker` from a log with items."""

import warnings
from typing import Any

from lmcts._agents.adapters import Adapter, adapt
from lmcts._agents.bandit import Bandit
from lmcts._agents.ranker import Ranker
from lmcts._core.progress import bar
from lmcts._core.types import Seed
from lmcts.offline._log.block import Block
from lmcts.offline._log.log import Log
from lmcts.tables import listed

MAX_CATEGORIES = 32
_CELLS_AT_ONCE = 2_000_000


def fit(
    log: Log, rows: int, max_categories: int, seed: Seed, *, progress: bool
) -> tuple[Adapter[Any], list[str]]:
    """An agent that has learned from the log's first rows, and any cautions."""
    model = adapt(_new_agent(log, max_categories, seed))
    with (
        bar("Fitting", rows, shown=progress, stays=False) as advance,
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        for block in log.blocks(range(rows)):
            _train(model, block, log, max_categories)
            advance(len(block))
    # A warning's first sentence is what it found. The rest is advice on the constructor.
    said = (str(warning.message) for warning in caught if warning.category is UserWarning)
    cautions = list(dict.fromkeys(message.partition(". ")[0] for message in said))
    crowded = [name for name, size in log.categories.items() if size > max_categories]
    if crowded and not model.ranks_items:
        cautions.append(
            f"categories past the commonest {max_categories} share one feature in "
            f"{listed(crowded)}; --max-categories raises that"
        )
    return model, cautions


def _new_agent(log: Log, max_categories: int, seed: Seed) -> Bandit[Any] | Ranker:
    shared: dict[str, Any] = {"categorical": list(log.categories), "seed": seed}
    if log.has_items:
        return Ranker(log.family, text=log.text, **shared)
    return Bandit(log.actions, log.family, max_categories=max_categories, **shared)


def _train(model: Adapter[Any], block: Block, log: Log, max_categories: int) -> None:
    if block.candidates is not None:
        assert block.chosen is not None
        shown = [items[index] for items, index in zip(block.candidates, block.chosen, strict=True)]
        positions = None if block.positions is None else block.positions.tolist()
        model.update(block.context_dicts(), shown, positions, **_outcomes(block, log))
        return
    items = [{"id": action} for action in log.actions]
    width = block.contexts.shape[1] + sum(min(n, max_categories) for n in log.categories.values())
    for part in block.parts(_CELLS_AT_ONCE // max(1, width)):
        shown = [items[index] for index in part.played.tolist()]
        model.update(part.contexts, shown, None, **_outcomes(part, log))


def _outcomes(block: Block, log: Log) -> dict[str, Any]:
    return {"costs": 0.0 - block.rewards} if log.learns_costs else {"rewards": block.rewards}
