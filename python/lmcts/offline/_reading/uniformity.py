"""Tests the claim that the actions on offer were equally likely in every row.

The rows are grouped by each column, and by pairs of columns. Pearson's test then compares each
group's actions with those that even chances would give it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import chdtrc

from lmcts import tables
from lmcts._core.types import Floats, Indices
from lmcts.offline._log.block import Block, joined
from lmcts.offline._log.log import ITEM_ROWS_AT_ONCE
from lmcts.offline._log.soundness import sorted_by
from lmcts.offline._reading.table_rows import TableRows
from lmcts.tables import listed, quoted

_FALSE_ALARMS = 1e-6
_FEWEST_EXPECTED = 5
_MOST_GROUPS = 64
_QUANTILES = 8
_PAIRED_COLUMNS = 12
_MOST_OFFERS = 4_000_000


@dataclass
class Sample:
    """Rows from all over the log.

    Attributes:
        choices: How many actions each had on offer.
        chances: (rows, actions) even chances. None if every action was always on offer.
        step: `chances` has only every so many of the rows.
        design_effect: How many rows share one draw of the action.
    """

    rows: Block
    choices: Indices
    chances: Any
    step: int
    design_effect: float

    def looks_uniform(self) -> bool:
        given = self.rows.propensities
        return given is not None and np.allclose(given * self.choices, 1, atol=0.011)

    def counts(self, groups: Indices) -> tuple[Floats, Floats]:
        """(groups, actions): the draws that were seen, and those that even chances would give."""
        groups, played = groups[:: self.step], self.rows.played[:: self.step]
        size = int(groups.max()) + 1
        actions = int(self.choices[0]) if self.chances is None else self.chances.shape[1]
        rows = np.bincount(groups * actions + played, minlength=size * actions).reshape(size, -1)
        seen = rows / self.design_effect
        if self.chances is None:
            return seen, np.outer(seen.sum(axis=1), np.full(actions, 1 / actions))
        members = sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
        return seen, (members @ self.chances).toarray() / self.design_effect


def sampled(table: tables.Table, rows: TableRows, design_effect: float) -> Sample:
    blocks, choices, chances = [], [], []
    actions, step, start, columns = len(rows.actions), 0, 0, list(rows.columns.values())
    for part in table.parts(ITEM_ROWS_AT_ONCE if rows.offers_vary else table.rows, columns):
        block = rows.block(part)
        blocks.append(block.outcomes())
        choices.append(rows.choices(block))
        if rows.offers_vary:
            step = step or 1 + int(table.rows * choices[0].mean() / _MOST_OFFERS)
            chances.append(_even_chances(rows, block[-start % step :: step], actions))
        start += part.rows
    stacked = sparse.vstack(chances) if chances else None
    return Sample(joined(blocks), np.concatenate(choices), stacked, step or 1, design_effect)


def _even_chances(rows: TableRows, block: Block, actions: int) -> Any:
    choices, offered = rows.choices(block), rows.offered(block)
    assert offered is not None
    row = np.repeat(np.arange(len(block)), choices)[offered >= 0]
    entries = 1 / choices[row], (row, offered[offered >= 0])
    return sparse.csr_array(entries, shape=(len(block), actions))


def doubts_of_declared(sample: Sample, fixed: Sequence[str], actions: int) -> list[str]:
    """Further doubts, where only the user's word stands for the propensities.

    `fixed` columns follow the action.
    """
    if fixed:
        return [
            f"the action can be told from {listed(fixed, 3)}. If it was chosen by that, the log is "
            "not uniform and every estimate is biased; if that only describes it, --exclude it"
        ]
    rows = len(sample.rows)
    periods = np.arange(rows) * _group_count(rows / sample.design_effect, actions) // rows
    if sorted_by(sample.rows) or _p_value(sample, periods) >= _FALSE_ALARMS:
        return []
    return [
        "the log does not look uniform: the actions' shares change from one stretch of rows to "
        "the next. If they were not all on offer throughout, give --available"
    ]


def uneven(sample: Sample, actions: Sequence[Any]) -> list[str]:
    seen, expected = sample.counts(np.zeros(len(sample.rows), np.int64))
    if _pearson(seen, expected) >= _FALSE_ALARMS:
        return []
    worst = int(np.argmax((seen - expected) ** 2 / (expected + _FEWEST_EXPECTED)))
    advice = "; if some were not always on offer, give --available" * (sample.chances is None)
    return [
        f"the log does not look uniform: {quoted(actions[worst])} has "
        f"{seen[0, worst] / seen.sum():.1%} of the rows, where even chances would give it "
        f"{expected[0, worst] / seen.sum():.1%}. If it is not, every estimate is biased{advice}"
    ]


def foreseen(sample: Sample, frame: pd.DataFrame, actions: int) -> list[str]:
    """A doubt if the sample's contexts, in `frame`, predict its actions."""
    most = _group_count(len(frame) / sample.design_effect, actions)
    tested = {names: _p_value(sample, groups) for names, groups in _groupings(frame, most)}
    telling = [names for names, chance in tested.items() if chance * len(tested) < _FALSE_ALARMS]
    if not telling:
        return []
    names = [names[0] for names in telling if len(names) == 1] or telling[0]
    return [
        f"the context predicts the action ({listed(names, 3)}), so the log is not uniform and "
        "every estimate is biased. Give the true propensities; or --available, if the actions on "
        "offer varied; or --exclude a column that was recorded after the action"
    ]


def _group_count(rows: float, actions: int) -> int:
    return int(np.clip(rows // (2 * _FEWEST_EXPECTED * actions), 2, _MOST_GROUPS))


def _groupings(frame: pd.DataFrame, most: int) -> Iterator[tuple[tuple[Any, ...], Indices]]:
    coarse: dict[Any, Indices] = {}
    side = min(4, max(2, int(most**0.5)))
    for name, column in frame.items():
        if column.dtype == np.float64 or column.dtype == "category":
            yield (name,), _groups(column, most)
            if len(coarse) < _PAIRED_COLUMNS:
                coarse[name] = _groups(column, side)
    for first, second in combinations(coarse, 2):
        yield (first, second), coarse[first] * (side + 1) + coarse[second]


def _groups(column: "pd.Series[Any]", most: int) -> Indices:
    """From 1 to `most`, or 0 where it is missing."""
    if column.dtype == np.float64 and (column[:1000].nunique() > most or column.nunique() > most):
        shares = np.linspace(0, 1, min(most, _QUANTILES) + 1)[1:-1]
        groups = np.searchsorted(np.nanquantile(column, shares), column)
    else:
        groups = pd.factorize(column)[0] % most
    return np.where(column.isna(), 0, groups + 1)


def _p_value(sample: Sample, groups: Indices) -> float:
    """Each action's total is taken as given, since `uneven` tests those."""
    seen, expected = sample.counts(groups)
    return _pearson(seen, expected * seen.sum(axis=0) / np.maximum(expected.sum(axis=0), 1e-300))


def _pearson(seen: Floats, expected: Floats) -> float:
    counted = expected >= _FEWEST_EXPECTED
    shares = expected / np.maximum(expected.sum(axis=1, keepdims=True), 1)
    statistic = ((seen - expected)[counted] ** 2 / expected[counted]).sum()
    return float(chdtrc(max(1.0, (1 - shares[counted]).sum()), statistic))
