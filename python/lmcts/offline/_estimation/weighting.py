"""Weighs each row of the log by what a policy would have done there.

A policy that learns is judged on a few rows and then learns them (progressive validation), in this
process. One that is held still is judged on each block by a fresh copy, with a seed of its own. So
the answer does not depend on which process takes which block.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lmcts._agents.adapters import Adapter, BanditAdapter, RankerAdapter
from lmcts._core.progress import Advance
from lmcts._core.types import Floats
from lmcts._core.workers import Workers
from lmcts.offline._estimation.estimators import Rows, Sample
from lmcts.offline._estimation.intervals import UNSEEN_ROWS
from lmcts.offline._log.block import Block, Flags, Item, regrouped
from lmcts.offline._log.log import Log
from lmcts.offline._policy import fitting, fixed_actions, item_lists
from lmcts.offline._policy.best_action import Rival
from lmcts.offline._policy.choices import Answers, Choices, concatenated
from lmcts.offline._reading.item_tables import name_of
from lmcts.tables import Spool, as_category, listed

_TASKS = 16
_LISTED = 100
_MOST_OFFERS = 16_000_000
_STEP, _LONGEST_STEP, _STEPS = 50, 2000, 100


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
    codes: dict[str, int]
    rival: Rival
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
    learns: bool,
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
    rival = Rival(len(log.actions))
    for block in evidence:
        rival.learn(block)
    codes = {as_category(action): code for code, action in enumerate(log.actions)}
    shared = _Shared(model, own, log.actions, codes, rival, log.key, draws)
    results: Iterator[tuple[int, _Weighted]]
    if learns:
        results = enumerate(map(partial(_weigh_and_learn, shared, log), log.blocks(rows)))
    else:
        tasks = ((number, (*task, seed + number)) for number, task in enumerate(halved(True)))
        results = workers.results(_weigh_still, shared, tasks, -(-len(rows) // size))

    parts: Spool[Rows] = Spool()
    contests: Spool[tuple[Rows, Rows]] = Spool()
    shares, surest, least_likely = {}, 0.0, 1.0
    for number, weighted in results:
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
    sample = partial(Sample, limits=log.limits, design_effect=log.design_effect)
    policy = sample(parts.__iter__, heaviest)
    if not policy.max_weight:
        offered = model.agent.actions if isinstance(model, BanditAdapter) else log.actions
        raise ValueError(
            f"the policy chose the logged action in none of the {len(rows):,} rows judged; "
            f"expected some. The log has the actions {listed(log.actions)}"
            + (f", and the policy has {listed(offered)}" if list(offered) != log.actions else "")
        )
    order = tuple(log.actions[index] for index in rival.order()[:_LISTED])
    if not len(contests):
        return Judgement(policy, None, None, order, cautions)
    single = sample(lambda: (pair[1] for pair in contests), 1 / least_likely)
    against = sample(lambda: (pair[0] for pair in contests), heaviest)
    return Judgement(policy, single, against, order, cautions)


def _task_rows(log: Log, rows: int) -> int:
    """Enough to pay for a copy of the policy, and few enough to keep many workers busy."""
    most = min(4 * log.block_rows, _MOST_OFFERS // len(log.actions))
    return max(log.block_rows // 2, min(most, -(-rows // _TASKS)))


def _weigh_still(shared: _Shared, task: tuple[Block, Flags | None, int]) -> _Weighted:
    block, contested, seed = task
    fresh = replace(shared, model=shared.model.reseeded(seed), own=deepcopy(shared.own))
    return _weighted(block, _answers(fresh, block), contested)


def _weigh_and_learn(shared: _Shared, log: Log, block: Block) -> _Weighted:
    """Where the offer varies, a new action must soon be learned of, and by the rival too."""
    size = (
        int(np.clip(log.rows // (2 * _STEPS), _STEP, _LONGEST_STEP)) if log.fixed_offer else _STEP
    )
    found = []
    for step in regrouped([block], size):
        found.append(_answers(shared, step))
        fitting.learn(shared.model, log, step)
        if not log.fixed_offer:
            shared.rival.learn(step)
    return _weighted(block, concatenated(found), None)


def _answers(shared: _Shared, block: Block) -> Answers:
    model, own = shared.model, shared.own
    if isinstance(model, BanditAdapter):
        order = shared.rival.order()
        return fixed_actions.answers(block, own, model, shared.actions, order, shared.draws)
    assert isinstance(model, RankerAdapter)
    scores = np.append(shared.rival.scores(), -np.inf)

    def score(item: Item) -> float:
        return float(scores[shared.codes.get(name_of(item, shared.key), -1)])

    return item_lists.answers(block, own, model, score, shared.key, shared.draws)


def _weighted(block: Block, found: Answers, contested: Flags | None) -> _Weighted:
    subjects = None if block.subjects is None else block.units()
    assert block.propensities is not None
    follows = block.follows if block.follows.any() else None
    propensities = np.maximum(_along_slates(block.propensities, block.follows), 1e-50)

    def rows(choices: Choices) -> Rows:
        weights = _along_slates(choices.agreement, block.follows) / propensities
        return Rows(
            block.rewards,
            weights,
            found.predicted,
            choices.expected,
            follows,
            block.repeats,
            subjects,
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
    columns = fixed_actions.Columns(model.agent.actions, log.actions)
    for block in log.blocks(rows, complete=False):
        shares[columns.of_log[block.played]] = 0
    if (share := shares.sum() / len(rows)) < 0.005:
        return shares.sum(), []
    names = listed([columns.names[index] for index in np.flatnonzero(shares[:-1]).tolist()])
    return shares.sum(), [
        f"{share:.0%} of the policy's choices are actions that the judged rows never "
        f"show{f' ({names})' if names else ''}, so their rewards are unknown"
    ]
