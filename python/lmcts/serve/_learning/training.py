"""From logged events to a model's updates."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa

from lmcts._agents.adapters import Adapter
from lmcts.serve._protocol.features import Fields, context_of, items_of, without_comments
from lmcts.serve._protocol.messages import RankRequest
from lmcts.serve._storage import event_log
from lmcts.serve._storage.tables import decode_choices

_UPDATE_SLOTS = 100
"""Few enough that an update of the widest events takes only seconds."""


class _PendingUpdate(NamedTuple):
    event_id: str
    context: Fields
    item: Fields
    reward: float
    position: int | None


@dataclass
class TrainingCounts:
    """What became of the events that were trained on."""

    counts: Counter[str] = field(default_factory=Counter)
    rewards: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    """By action."""
    refusals: dict[str, str] = field(default_factory=dict)
    """The reason, by event."""


def train(adapter: Adapter[Any], batch: list[sa.Row[Any]], tally: TrainingCounts) -> Iterator[None]:
    """Learn the active events in their order, and yield after each update."""
    group: list[list[_PendingUpdate]] = []
    slots = 0
    for event in batch:
        if not event.active:
            tally.counts["not_activated"] += 1
            continue
        updates = _pending_updates(event)
        # An update has a position for all of its rows or for none.
        if group and (slots >= _UPDATE_SLOTS or updates[0].position != group[0][0].position):
            _update(adapter, group, tally)
            group, slots = [], 0
            yield
        group.append(updates)
        slots += len(updates)
    if group:
        _update(adapter, group, tally)
        yield


def _update(
    adapter: Adapter[Any], group: list[list[_PendingUpdate]], tally: TrainingCounts
) -> None:
    """Each event is learned whole or refused.

    A request is checked when it comes, but two waiting events may contradict each other, as with
    vectors of two lengths under one new name.
    """
    ids, contexts, items, rewards, positions = map(
        list, zip(*(update for event in group for update in event), strict=True)
    )
    try:
        adapter.update(
            contexts, items, None if positions[0] is None else positions, rewards=rewards
        )
    except (ValueError, TypeError, ArithmeticError) as error:
        if len(group) == 1:
            tally.refusals[ids[0]] = str(error)
            tally.counts["refused"] += 1
        else:
            _update(adapter, group[: len(group) // 2], tally)
            _update(adapter, group[len(group) // 2 :], tally)
        return
    tally.counts.update(learned=len(group), learned_slots=len(rewards))
    for item, reward in zip(items, rewards, strict=True):
        tally.rewards[item["id"]].append(reward)


def _pending_updates(event: sa.Row[Any]) -> list[_PendingUpdate]:
    body, choices = event.request, decode_choices(event.choices)
    request = event_log.request_of(body, choices)
    rewards = event_log.rewards_of(event.rewards, event.default_reward, len(choices))
    items = items_of([request.actions[choice.arm] for choice in choices])
    if isinstance(request, RankRequest):
        context, item = without_comments([context_of(request), items[0]], body)
        return [_PendingUpdate(event.id, context, item, rewards[0], None)]
    contexts = [context_of(request, slot) for slot in request.slots]
    contexts, items = without_comments([contexts, items], body)
    slots = len(choices)
    return list(map(_PendingUpdate, [event.id] * slots, contexts, items, rewards, range(slots)))
