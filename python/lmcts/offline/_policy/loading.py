"""The policy that a user hands over, and what it already knows of the log."""

import os
from copy import copy, deepcopy
from typing import Any, TypeAlias

from lmcts._agents import ranker_inspection
from lmcts._agents.bandit import Bandit
from lmcts._agents.inspection import Inspection
from lmcts._agents.model import Model
from lmcts._agents.ranker import Ranker
from lmcts._saving import load
from lmcts.offline._log.log import Known, Log
from lmcts.tables import listed

Agent: TypeAlias = Bandit[Any] | Ranker

_TRUTHS = ("0", "1")
"""A Ranker hashes its categories, so it has no list of them. This is how it spells a bool."""


def opened(policy: Any) -> Any:
    """A policy that nothing else changes while it is judged."""
    policy = load(policy) if isinstance(policy, str | os.PathLike) else deepcopy(policy)
    if isinstance(policy, Model | type) or not callable(getattr(policy, "choose", None)):
        raise TypeError(
            f"policy is a {type(policy).__name__}; expected a Bandit, a Ranker, the path of a "
            "saved one, or an object whose choose(context) gives an action"
        )
    return policy


def is_agent(policy: Any) -> bool:
    return isinstance(policy, Bandit | Ranker)


def reseeded(agent: Agent, seed: int) -> Agent:
    """A copy. Its chains start where the agent's stand, whatever was asked of other copies."""
    fresh = copy(agent)  # An agent's pickled state is already a deep copy.
    if isinstance(fresh, Ranker):
        ranker_inspection.reseed(fresh, seed)
    else:
        Inspection(fresh).reseed(seed)
    return fresh


def known_to(policy: Any) -> Known:
    if isinstance(policy, Ranker):
        sides = ranker_inspection.context_columns(policy), ranker_inspection.item_columns(policy)
        columns = [{k: None if numeric else _TRUTHS for k, numeric in s.items()} for s in sides]
        return Known((), columns[0], columns[1], ranks_items=True)
    if not isinstance(policy, Bandit):
        return Known()
    known = Inspection(policy)
    return Known(known.known_actions, known.columns() if known.array_width is None else None)


def require_suited(agent: Agent, log: Log) -> None:
    if isinstance(agent, Bandit) and log.has_items:
        raise ValueError(
            "the policy is a Bandit, but the log has items; expected a Ranker, such as "
            "`lmcts fit` makes from such a log"
        )
    if isinstance(agent, Ranker):
        _require_known_items(agent, log)
        holds_costs = ranker_inspection.holds_costs(agent)
    else:
        holds_costs = Inspection(agent).holds_costs
    if holds_costs and not log.has_costs:
        log.cautions.append(
            "the policy learned from costs, and is judged by a reward, where higher is better. "
            "If that column holds costs, give it as --cost"
        )


def _require_known_items(ranker: Ranker, log: Log) -> None:
    """A ranker that knows no field of the items would choose among them at random."""
    known, first = ranker_inspection.item_columns(ranker), next(log.blocks(range(log.rows)))
    assert first.candidates is not None
    fields = dict.fromkeys(field for items in first.candidates for item in items for field in item)
    roots = {str(field).partition(".")[0] for field in fields}
    if known and roots.isdisjoint(str(name).partition(".")[0] for name in known):
        raise ValueError(
            f"the policy knows items by {listed(list(known))}, but the log's have "
            f"{listed(list(fields)) or 'no fields'}; expected the items that it learned from"
        )


def rows_learned(agent: Agent, log: Log) -> int:
    """How many rows at the start of this log the agent was fitted on."""
    if isinstance(agent, Ranker):
        origin = ranker_inspection.warm_start(agent)
    else:
        origin = Inspection(agent).warm_start
    if (
        origin is None
        or origin["rows"] > log.rows
        or origin["digest"] != log.digest(origin["rows"])
    ):
        return 0
    if (fitted := log.slate_from(origin["rows"])) == log.rows:
        raise ValueError(
            f"the policy was fitted on these very {log.rows:,} rows, which would flatter it; "
            "expected later ones. Give another log, or leave out --policy to fit on the first "
            "half and judge on the second"
        )
    return fitted
