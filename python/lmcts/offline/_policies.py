"""A policy held still, and asked what it would have done in the log's contexts."""

import os
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from lmcts._agents.bandit import Bandit
from lmcts._agents.inspection import Inspection
from lmcts._agents.model import Model
from lmcts._core.families import FAMILIES
from lmcts._core.types import Floats, Seed
from lmcts._saving import load
from lmcts.offline._estimators import Sample
from lmcts.offline._intervals import UNSEEN_ROWS
from lmcts.offline._log import Known, Log
from lmcts.tables import as_category, listed


def private_copy(policy: Any, seed: Seed) -> Any:
    """The policy to judge. Asking it to choose leaves the user's own as it was."""
    policy = load(policy) if isinstance(policy, str | os.PathLike) else deepcopy(policy)
    if isinstance(policy, Model | type) or not callable(getattr(policy, "choose", None)):
        raise TypeError(
            f"policy is a {type(policy).__name__}; expected a Bandit, the path of a saved one, "
            "or an object whose choose(context) gives an action"
        )
    if isinstance(policy, Bandit):
        Inspection(policy).reseed(seed)
    return policy


def known_to(policy: Any) -> Known:
    if not isinstance(policy, Bandit):
        return Known()
    known = Inspection(policy)
    return Known(known.known_actions, known.columns() if known.array_width is None else None)


def judged(log: Log, policy: Any, model: Bandit[Any], draws: int) -> tuple[Sample, list[str]]:
    """Each row's weight under the policy and prediction by the model, and any cautions."""
    assert log.propensities is not None
    offered = model.actions
    positions = {as_category(action): index for index, action in enumerate(offered)}
    exact = {action: index for index, action in enumerate(offered)}

    def column(action: Any) -> int:
        """A last column stands for the actions that the model does not offer."""
        return exact.get(action, positions.get(as_category(action), len(offered)))

    columns = np.array([column(action) for action in log.actions])
    shares = np.zeros(len(offered) + 1)
    parts, surest, inspection = [], 0.0, Inspection(model)
    for block in log.blocks(inspection.features + 4 * len(offered)):
        contexts = _as_learned(block.contexts, inspection.array_width)
        means, chances = inspection.means_and_chances(contexts, draws if policy is model else None)
        means = np.pad(means, ((0, 0), (0, 1)), mode="mean")
        if chances is None:
            chances = _own_chances(policy, block.contexts, column, len(shares), draws)
        else:
            chances = np.pad(chances, ((0, 0), (0, 1)))
        taken = np.arange(len(block)), columns[block.played]
        parts.append((chances[taken], means[taken], (chances * means).sum(axis=1)))
        shares += chances.sum(axis=0) / len(log)
        surest = max(surest, float(chances.max()))
    agreement, predicted, expected = map(np.concatenate, zip(*parts, strict=True))
    if not agreement.any():
        raise ValueError(
            f"the policy chose the logged action in none of the {len(log):,} rows judged; expected "
            f"some. The log has the actions {listed(log.actions)}"
            + (f", and the policy has {listed(offered)}" if list(offered) != log.actions else "")
        )
    family = FAMILIES[log.family]
    weights, limits = agreement / log.propensities, (family.lowest, family.highest)
    shares[columns[np.unique(log.played)]] = 0
    heaviest = max(surest / log.propensities.min(), shares.sum() * len(log) / UNSEEN_ROWS)
    cautions = []
    if shares.sum() >= 0.005:
        names = listed([offered[index] for index in np.flatnonzero(shares[:-1])])
        cautions.append(
            f"{shares.sum():.0%} of the policy's choices are actions that the judged rows never "
            f"show{f' ({names})' if names else ''}, so their rewards are unknown"
        )
    return Sample(log.rewards, weights, predicted, expected, heaviest, limits), cautions


def _as_learned(contexts: pd.DataFrame, width: int | None) -> Any:
    if width is None:
        return contexts
    if contexts.shape[1] != width:
        raise ValueError(
            f"the log's context is {listed(list(contexts.columns))}; expected {width} columns, "
            "like the arrays that the policy learned from. Use --exclude or --include"
        )
    return contexts.to_numpy(dtype=np.float64)


def _own_chances(
    policy: Any, contexts: pd.DataFrame, column: Callable[[Any], int], width: int, draws: int
) -> Floats:
    wins = np.zeros((len(contexts), width))
    plain = contexts.astype(object).where(contexts.notna(), None)
    for row, values in zip(wins, plain.to_numpy().tolist(), strict=True):
        for _ in range(draws):
            action = policy.choose(dict(zip(plain.columns, values, strict=True)))
            row[column(action)] += 1
    return wins / draws
