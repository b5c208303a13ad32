"""The rival that ignores the context: the actions in one fixed order, the best on offer first."""

from collections.abc import Iterable

import numpy as np

from lmcts._core.types import Indices
from lmcts.offline._log.block import Block


def best_first(blocks: Iterable[Block], actions: int) -> Indices:
    """The actions by their self-normalised mean reward in these rows; those never seen come last.

    Each mean is drawn towards the overall one, as far as its noise explains the actions'
    differences, so that an action with three lucky rows does not win.
    """
    mass, squares, earned = np.zeros((3, actions))
    rows, total, spread, origin = 0, 0.0, 0.0, None
    for block in filter(len, blocks):
        assert block.propensities is not None
        origin = block.rewards[0] if origin is None else origin
        rewards, weights = block.rewards - origin, 1 / block.propensities
        for sums, terms in ((mass, weights), (squares, weights**2), (earned, weights * rewards)):
            sums += np.bincount(block.played, terms, actions)
        rows, total, spread = rows + len(block), total + rewards.sum(), spread + rewards @ rewards
    seen = mass > 0
    scores = np.full(actions, -np.inf)
    if rows:
        level = total / rows
        noise = max(spread / rows - level**2, np.finfo(float).tiny)
        sizes, gaps = mass[seen] ** 2 / squares[seen], earned[seen] / mass[seen] - level
        between = max(np.average(gaps**2 - noise / sizes, weights=sizes), noise / rows)
        scores[seen] = gaps * sizes / (sizes + noise / between)
    return np.argsort(-scores, kind="stable")
