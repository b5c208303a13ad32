"""Holds a policy still, and weighs each row of the log by what it would have done there.

Each block is judged by a fresh copy of the policy, with a seed of its own. So the answer does not
depend on which process takes which block.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lmcts._agents.adapters import Adapter, BanditAdapter, RankerAdapter
from lmcts._core.progress import Advance
from lmcts._core.types import Floats, Indices
from lmcts._core.workers import Workers
from lmcts.offline._estimation.estimators import Rows, Sample
from lmcts.offline._estimation.intervals import UNSEEN_ROWS
from lmcts.offline._log.block import Block, Flags
from lmcts.offline._log.log import Log
from lmcts.offline._log.spool import Spool
from lmcts.offline._policy import fixed_actions, item_lists
from lmcts.offline._policy.best_action import best_first
from lmcts.offline._policy.choices import Choices
from lmcts.tables import as_category, listed

_TASKS = 16
_LISTED = 100
_MOST_OFFERS = 16_000_000


@dataclass
class Judgement:
    """`single` is the rival that ignores the context, and `against` the policy on the same rows.

    Those two are None if no row is left to judge the rival on. `order` is its first actions.
    """

    policy: Sample
    single: Sample | None
    against: Sample | None
    order: tuple[Any, ...]
    cautions: list[str]


@dataclass
class _Shared:
    """What every block needs. `own` is a user's policy, or None if the model is judged."""

    model: Adapter[Any]
    own: Any
    actions: list[Any]
    order: Indices
    key: str
    draws: int


@dataclass
class _Weighted:
    """Only the rows in `contested` judge the rival. The arrays have every row."""

    policy: Rows
    single: Rows
    contested: Flags | None
    surest: float
    least_likely: float
    shares: Floats


def judge(
    log: Log,
    rows: range,
    model: Adapter[Any],
    own: Any,
    *,
    choosing: range | None,
    draws: int,
    workers: Workers,
    rng: np.random.Generator,
    advance: Advance,
) -> Judgement:
    """The rival is chosen on the rows `choosing`, or with None on a random half of `rows`."""
    seed, coins = map(int, rng.integers(2**62, size=2))
    size = _task_rows(log, len(rows))

    def halved(complete: bool) -> Iterator[tuple[Block, Flags | None]]:
        tosses = np.random.default_rng(coins)
        for block in log.blocks(rows, size, complete=complete):
            yield block, None if choosing else (tosses.random(len(block)) < 0.5)[block.slates()]

    if choosing:
        evidence = log.blocks(choosing, complete=False)
    else:
        evidence = (block[~half] for block, half in halved(False) if half is not None)
    shared = _Shared(
        model, own, log.actions, best_first(evidence, len(log.actions)), log.key, draws
    )
    tasks = ((number, (*task, seed + number)) for number, task in enumerate(halved(True)))

    parts: Spool[Rows] = Spool()
    contests: Spool[tuple[Rows, Rows]] = Spool()
    shares, surest, least_likely = {}, 0.0, 1.0
    count = -(-len(rows) // size)
    for number, weighted in workers.results(_weigh, shared, tasks, count):
        parts[number], shares[number] = weighted.policy, weighted.shares
        surest, least_likely = (
            max(surest, weighted.surest),
            min(least_likely, weighted.least_likely),
        )
        if weighted.contested is None or weighted.contested.any():
            contests[number] = _only(weighted.policy, weighted), _only(weighted.single, weighted)
        advance(len(weighted.policy.rewards))

    unknown, cautions = _never_shown(log, rows, model, sum(map(shares.get, sorted(shares))))
    heaviest = max(surest / least_likely, unknown / UNSEEN_ROWS)
    policy = Sample(parts.__iter__, heaviest, log.limits)
    if not policy.max_weight:
        offered = model.agent.actions if isinstance(model, BanditAdapter) else log.actions
        raise ValueError(
            f"the policy chose the logged action in none of the {len(rows):,} rows judged; "
            f"expected some. The log has the actions {listed(log.actions)}"
            + (f", and the policy has {listed(offered)}" if list(offered) != log.actions else "")
        )
    order = tuple(log.actions[index] for index in shared.order[:_LISTED])
    if not len(contests):
        return Judgement(policy, None, None, order, cautions)
    single = Sample(lambda: (pair[1] for pair in contests), 1 / least_likely, log.limits)
    against = Sample(lambda: (pair[0] for pair in contests), heaviest, log.limits)
    return Judgement(policy, single, against, order, cautions)


def _task_rows(log: Log, rows: int) -> int:
    """Enough to pay for a copy of the policy, and few enough to keep many workers busy."""
    most = min(4 * log.block_rows, _MOST_OFFERS // len(log.actions))
    return max(log.block_rows // 2, min(most, -(-rows // _TASKS)))


def _weigh(shared: _Shared, task: tuple[Block, Flags | None, int]) -> _Weighted:
    block, contested, seed = task
    model = shared.model.reseeded(seed)
    policy = deepcopy(shared.own)
    if isinstance(model, BanditAdapter):
        found = fixed_actions.answers(
            block, policy, model, shared.actions, shared.order, shared.draws
        )
    else:
        assert isinstance(model, RankerAdapter)
        names = (as_category(shared.actions[index]) for index in shared.order.tolist())
        places = {name: place for place, name in enumerate(names)}
        found = item_lists.answers(block, policy, model, places, shared.key, shared.draws)
    assert block.propensities is not None
    follows = block.follows if block.follows.any() else None
    propensities = np.maximum(_along_slates(block.propensities, block.follows), 1e-50)

    def rows(choices: Choices) -> Rows:
        weights = _along_slates(choices.agreement, block.follows) / propensities
        return Rows(
            block.rewards, weights, found.predicted, choices.expected, follows, block.repeats
        )

    weighted = rows(found.policy), rows(found.single)
    return _Weighted(*weighted, contested, found.policy.surest, propensities.min(), found.shares)


def _along_slates(chances: Floats, follows: Flags) -> Floats:
    """Each slot's chance times those of the slots before it."""
    products = chances.copy()
    for row in np.flatnonzero(follows).tolist():
        products[row] *= products[row - 1]
    return products


def _only(rows: Rows, weighted: _Weighted) -> Rows:
    if weighted.contested is None:
        return rows
    held = {name: values for name, values in vars(rows).items() if values is not None}
    return replace(rows, **{name: values[weighted.contested] for name, values in held.items()})


def _never_shown(
    log: Log, rows: range, model: Adapter[Any], shares: Any
) -> tuple[float, list[str]]:
    """In how many rows the policy takes an action that the judged rows never show."""
    if not isinstance(model, BanditAdapter):
        return 0.0, []
    columns = fixed_actions.Columns(model, log.actions)
    for block in log.blocks(rows, complete=False):
        shares[columns.of_log[block.played]] = 0
    if (share := shares.sum() / len(rows)) < 0.005:
        return shares.sum(), []
    names = listed([columns.names[index] for index in np.flatnonzero(shares[:-1])])
    return shares.sum(), [
        f"{share:.0%} of the policy's choices are actions that the judged rows never "
        f"show{f' ({names})' if names else ''}, so their rewards are unknown"
    ]
