"""The policy that a user hands over, and what it already knows of the log."""

import os
from copy import deepcopy
from typing import Any

from lmcts._agents.adapters import Adapter
from lmcts._agents.model import Model
from lmcts._saving import load
from lmcts.offline._log.log import Known, Log
from lmcts.tables import listed


def opened(policy: Any) -> Any:
    """A policy that nothing else changes while it is judged."""
    policy = load(policy) if isinstance(policy, str | os.PathLike) else deepcopy(policy)
    if isinstance(policy, Model | type) or not callable(getattr(policy, "choose", None)):
        raise TypeError(
            f"policy is a {type(policy).__name__}; expected a Bandit, a Ranker, the path of a "
            "saved one, or an object whose choose(context) gives an action"
        )
    return policy


def known_to(model: Adapter[Any] | None) -> Known:
    if model is None:
        return Known()
    columns = model.context_columns(), model.item_columns()
    return Known(model.known_actions, *columns, model.ranks_items)


def require_suited(model: Adapter[Any], log: Log) -> None:
    if log.has_items and not model.ranks_items:
        raise ValueError(
            "the policy is a Bandit, but the log has items; expected a Ranker, such as "
            "`lmcts fit` makes from such a log"
        )
    if known := model.item_columns():
        _require_known_items(list(known), log)
    if model.holds_costs and not log.has_costs:
        log.cautions.append(
            "the policy learned from costs, and is judged by a reward, where higher is better. "
            "If that column holds costs, give it as --cost"
        )


def _require_known_items(known: list[Any], log: Log) -> None:
    """A ranker that knows no field of the items would choose among them at random."""
    first = next(log.blocks(range(log.rows)))
    assert first.candidates is not None
    fields = dict.fromkeys(field for items in first.candidates for item in items for field in item)
    roots = {str(field).partition(".")[0] for field in fields}
    if roots.isdisjoint(str(name).partition(".")[0] for name in known):
        raise ValueError(
            f"the policy knows items by {listed(known)}, but the log's have "
            f"{listed(list(fields)) or 'no fields'}; expected the items that it learned from"
        )


def rows_learned(model: Adapter[Any], log: Log) -> int:
    """How many rows at the start of this log the agent was fitted on."""
    origin = model.warm_start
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
