"""Warm-starts a `Bandit` from a log, or a `Ranker` from a log with items."""

import warnings
from typing import Any

from lmcts._agents import ranker_inspection
from lmcts._agents.bandit import Bandit
from lmcts._agents.inspection import Inspection
from lmcts._agents.ranker import Ranker
from lmcts._core.progress import bar
from lmcts._core.types import Seed
from lmcts.offline._log.block import Block
from lmcts.offline._log.log import Log
from lmcts.offline._policy.loading import Agent
from lmcts.tables import listed

MAX_CATEGORIES = 32
_CELLS_AT_ONCE = 2_000_000


def fit(
    log: Log, rows: int, max_categories: int, seed: Seed, *, progress: bool
) -> tuple[Agent, list[str]]:
    """An agent that has learned from the log's first rows, and any cautions."""
    agent = _new_agent(log, max_categories, seed)
    with (
        bar("Fitting", rows, shown=progress, stays=False) as advance,
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        for block in log.blocks(range(rows)):
            if isinstance(agent, Ranker):
                _teach_ranker(agent, block, log)
            else:
                _teach_bandit(agent, block, log, max_categories)
            advance(len(block))
    # A warning's first sentence is what it found. The rest is advice on the constructor.
    said = (str(warning.message) for warning in caught if warning.category is UserWarning)
    cautions = list(dict.fromkeys(message.partition(". ")[0] for message in said))
    crowded = [name for name, size in log.categories.items() if size > max_categories]
    if crowded and isinstance(agent, Bandit):
        cautions.append(
            f"categories past the commonest {max_categories} share one feature in "
            f"{listed(crowded)}; --max-categories raises that"
        )
    return agent, cautions


def note_origin(agent: Agent, log: Log) -> None:
    """So that the agent is never judged on the rows that it was fitted on."""
    if isinstance(agent, Ranker):
        ranker_inspection.note_warm_start(agent, log.rows, log.digest(log.rows))
    else:
        Inspection(agent).note_warm_start(log.rows, log.digest(log.rows))


def _new_agent(log: Log, max_categories: int, seed: Seed) -> Agent:
    shared: dict[str, Any] = {"categorical": list(log.categories), "seed": seed}
    if log.has_items:
        return Ranker(log.family, text=log.text, **shared)
    return Bandit(log.actions, log.family, max_categories=max_categories, **shared)


def _lesson(block: Block, log: Log) -> dict[str, Any]:
    return {"costs": 0.0 - block.rewards} if log.learns_costs else {"rewards": block.rewards}


def _teach_bandit(bandit: Bandit[Any], block: Block, log: Log, max_categories: int) -> None:
    width = block.contexts.shape[1] + sum(min(n, max_categories) for n in log.categories.values())
    size = max(1, _CELLS_AT_ONCE // max(1, width))
    for part in (block[start : start + size] for start in range(0, len(block), size)):
        played = [log.actions[index] for index in part.played.tolist()]
        bandit.update(part.contexts, played, **_lesson(part, log))


def _teach_ranker(ranker: Ranker, block: Block, log: Log) -> None:
    assert block.candidates is not None
    assert block.chosen is not None
    shown = [items[index] for items, index in zip(block.candidates, block.chosen, strict=True)]
    positions = None if block.positions is None else block.positions.tolist()
    ranker.update(block.context_dicts(), shown, position=positions, **_lesson(block, log))
