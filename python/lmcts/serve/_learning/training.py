"""From the journal's events to a model's updates."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from lmcts._agents.adapters import Adapter
from lmcts.serve._protocol import features
from lmcts.serve._protocol.features import Fields
from lmcts.serve._storage.journal import Played

_UPDATE_ROWS = 256
"""Few enough that an update of the widest events takes only seconds."""

Refusals = list[tuple[Played, Exception]]

_REFUSED = (ValueError, TypeError, ArithmeticError)


def train(adapter: Adapter[Any], events: list[Played], refusals: Refusals) -> Iterator[None]:
    """Learn the events in their order, and yield after each update."""
    # An update has a position for all of its rows or for none.
    for (is_new, _), alike in groupby(events, lambda e: (e.learned is None, e.slots is None)):
        group: list[Played] = []
        rows = 0
        for event in alike:
            group.append(event)
            if (rows := rows + len(event.items)) >= _UPDATE_ROWS:
                _learn(adapter, group, is_new, refusals)
                group, rows = [], 0
                yield
        if group:
            _learn(adapter, group, is_new, refusals)
            yield


def _learn(adapter: Adapter[Any], group: list[Played], is_new: bool, refusals: Refusals) -> None:
    """Each event is learned whole or refused.

    A request is checked when it comes, but the model may have been replaced since.
    """
    contexts: list[Fields] = [event.context for event in group]
    positions = None
    if group[0].slots is not None:
        contexts = [features.in_slot(e.context, slot) for e in group for slot in e.slots or ()]
        positions = [position for event in group for position in range(len(event.items))]
    items = features.keyed([item for event in group for item in event.items], adapter.id_column)
    rewards = [reward for event in group for reward in event.rewards]
    try:
        if is_new:
            adapter.update(contexts, items, positions, rewards=rewards)
        else:
            learned = [reward for event in group for reward in event.learned or ()]
            adapter.correct(contexts, items, positions, learned, rewards)
    except _REFUSED as error:
        if len(group) == 1:
            refusals.append((group[0], error))
        else:
            _learn(adapter, group[: len(group) // 2], is_new, refusals)
            _learn(adapter, group[len(group) // 2 :], is_new, refusals)
