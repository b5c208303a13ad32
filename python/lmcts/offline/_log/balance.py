"""Weights for learning from a log whose split changed while its base rate moved.

An action that got its traffic in good times looks better than it is. Overlap weights give every
period the same split. A period counts less, the further its own split is from that one.
"""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from lmcts._core.types import Floats, Indices
from lmcts.offline._log.block import Block
from lmcts.offline._log.log import Log
from lmcts.tables import Spool

_ROWS_AN_ACTION = 100
_MOST_PERIODS = 1024
_FALSE_ALARMS = 1e-4
_SWEEPS = 50
_LEAST_OVERLAP = 0.05
_SORTED = 0.5
"""Periods that explain more of the rewards' variance than this come from sorting."""


def balance(log: Log) -> None:
    """Gives the rows their weights, if the actions are confounded with time."""
    actions = len(log.actions)
    periods = min(log.rows // (_ROWS_AN_ACTION * actions), _MOST_PERIODS)
    if periods < 2 or actions < 2:
        return
    starts = np.cumsum([0, *map(len, log.outcomes)])

    def cells(part: Block, start: int) -> Indices:
        return (start + np.arange(len(part))) * periods // log.rows * actions + part.played

    moments, origin = np.zeros((3, periods * actions)), next(log.blocks(complete=False)).rewards[0]
    for part, start in zip(log.outcomes, starts, strict=False):
        for power, total in enumerate(moments):
            total += np.bincount(cells(part, start), (part.rewards - origin) ** power, len(total))
    counts, sums, squares = moments.reshape(3, periods, actions)
    if not (_split_changed(counts) and _rate_moved(counts, sums, squares)):
        return
    shares, own = counts.sum(axis=0) / log.rows, (counts + 0.5) / counts.sum(axis=1)[:, None]
    overlap = 1 / (shares**2 / own).sum(axis=1, keepdims=True)
    found = "the actions' shares changed while the base rate moved"
    if overlap.mean() >= _LEAST_OVERLAP:
        weights = (overlap * shares / own).ravel()
        pairs = zip(log.outcomes, starts, strict=False)
        log.outcomes = Spool(replace(part, weights=weights[cells(part, at)]) for part, at in pairs)
        log.poolable = not _effects_changed(counts, sums, squares)
        log.report.append(f"  {found}, so rows are learned with weights that even out the shares")
    elif log.fixed_offer:
        log.cautions.append(f"{found}, and they overlap too little to tell the two effects apart")


def _split_changed(counts: Floats) -> bool:
    """Pearson's test."""
    seen = counts[:, counts.any(axis=0)]
    expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / seen.sum()
    freedom = (len(seen) - 1) * (seen.shape[1] - 1)
    return bool(chdtrc(freedom, ((seen - expected) ** 2 / expected).sum()) < _FALSE_ALARMS)


def _effects_changed(counts: Floats, sums: Floats, squares: Floats) -> bool:
    """An analysis of variance, of what a level for each period and each action leaves over."""
    left = sums / np.maximum(counts, 1)
    within = (squares - sums * left).sum() / counts.sum()
    for axis in (0, 1) * _SWEEPS:
        totals = np.maximum(counts.sum(axis, keepdims=True), 1)
        left -= (counts * left).sum(axis, keepdims=True) / totals
    freedom = max(1, np.count_nonzero(counts) - sum(counts.shape) + 1)
    return bool(not within or chdtrc(freedom, (counts * left**2).sum() / within) < _FALSE_ALARMS)


def _rate_moved(counts: Floats, sums: Floats, squares: Floats) -> bool:
    """An analysis of variance by period, of the rewards less their action's mean."""
    means = sums.sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    total = (squares.sum(axis=0) - means * sums.sum(axis=0)).sum()
    between = ((sums - counts * means).sum(axis=1) ** 2 / counts.sum(axis=1)).sum()
    if not 0 < between < _SORTED * total:
        return False
    return bool(chdtrc(len(counts) - 1, counts.sum() * between / total) < _FALSE_ALARMS)
