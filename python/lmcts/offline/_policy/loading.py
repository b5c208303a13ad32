"""The policy that a user hands over, and what it already knows of the log."""

import os
import warnings
from copy import deepcopy
from typing import Any

import numpy as np

from lmcts._agents.adapters import Adapter, adapt, is_adaptable
from lmcts._agents.model import Model
from lmcts._saving import load
from lmcts.offline._log.log import Known, Log
from lmcts.offline._policy.fixed_actions import Columns
from lmcts.tables import listed

_NEW_SHARE = 0.02
_ITEMS_AT_ONCE = 1000


def _copied(policy: Any) -> Any:
    """One that nothing else changes meanwhile."""
    return load(policy) if isinstance(policy, str | os.PathLike) else deepcopy(policy)


def opened(policy: Any) -> Any:
    policy = _copied(policy)
    if isinstance(policy, Model | type) or not callable(getattr(policy, "choose", None)):
        raise TypeError(
            f"policy is a {type(policy).__name__}; expected a Bandit, a Ranker, the path of a "
            "saved one, or an object whose choose(context) gives an action"
        )
    return policy


def agent(model: Any) -> Adapter[Any]:
    """Like `opened`, where only a `Bandit` or a `Ranker` will do."""
    if not is_adaptable(found := _copied(model)):
        raise TypeError(f"the model is a {type(found).__name__}; expected a Bandit or a Ranker")
    return adapt(found)


def known_to(model: Adapter[Any] | None) -> Known:
    if model is None:
        return Known()
    columns = model.context_columns(), model.item_columns()
    return Known(model.known_actions, *columns, model.ranks_items, model.id_column)


def require_suited(model: Adapter[Any], log: Log) -> None:
    if log.has_items and not model.ranks_items:
        raise ValueError(
            "the policy is a Bandit, but the log has items; expected a Ranker, such as "
            "`lmcts fit` makes from such a log"
        )
    if model.ranks_items:
        require_known_items(model, next(log.blocks()).candidates)


def require_known_items(model: Adapter[Any], candidates: Any) -> None:
    """A ranker that knows no field of the items would choose among them at random."""
    known = list(model.item_columns() or ())
    fields = dict.fromkeys(field for items in candidates for item in items for field in item)
    roots = {str(field).partition(".")[0] for field in fields}
    if known and roots.isdisjoint(str(name).partition(".")[0] for name in known):
        raise ValueError(
            f"the policy knows items by {listed(known)}, but the log's have "
            f"{listed(list(fields)) or 'no fields'}; expected the items that it learned from"
        )


def rows_learned(model: Adapter[Any], log: Log, objection: str) -> int:
    """How many rows at the start of this log the agent was fitted on. They must not be all."""
    origin = model.warm_start
    if (
        origin is None
        or origin["rows"] > log.rows
        or origin["digest"] != log.digest(origin["rows"])
    ):
        return 0
    if (fitted := log.cut_from(origin["rows"])) == log.rows:
        raise ValueError(f"the policy was fitted on these very {log.rows:,} rows, {objection}")
    return fitted


def strangers(model: Adapter[Any], log: Log, rows: range) -> list[str]:
    """A caution if many of these rows have actions of which the agent has learned nothing."""
    counts = sum(
        np.bincount(block.played, minlength=len(log.actions))
        for block in log.blocks(rows, complete=False)
    ) * _unknown(model, log)
    if (share := counts.sum() / len(rows)) < _NEW_SHARE:
        return []
    names = listed([log.actions[index] for index in np.flatnonzero(counts)], 3)
    return [
        f"the log has moved on from what the policy knows: {share:.0%} of the judged rows have "
        f"actions that are new to it ({names}). A saved policy learns nothing here, as it would "
        "live; leave out --policy to judge one that does"
    ]


def _unknown(model: Adapter[Any], log: Log) -> Any:
    """For each of the log's actions. A `Ranker` lists no names, but scores all new ones alike."""
    if not model.ranks_items:
        return Columns(model.known_actions, log.actions).of_log == len(model.known_actions)
    if (model.item_columns() or {}).get(log.key) is None:
        return np.zeros(len(log.actions), bool)
    found = []
    for start in range(0, len(log.actions), _ITEMS_AT_ONCE):
        names = [*log.actions[start : start + _ITEMS_AT_ONCE], "an item that no log has"]
        with warnings.catch_warnings(action="ignore"):
            means = model.agent.predict(None, [{log.key: name} for name in names])
        found.append(means[:-1] == means[-1])
    return np.concatenate(found)
