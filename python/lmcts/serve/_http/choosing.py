"""From a request to the choices that are logged, and from those to the answer."""

from typing import Any

import msgspec

from lmcts._agents.adapters import Adapter
from lmcts.serve._protocol import features, messages
from lmcts.serve._protocol.messages import AnyRequest, MultiSlotRankRequest, RankRequest
from lmcts.serve._storage.tables import Choice


def choose(adapter: Adapter[Any], request: AnyRequest, floor: float) -> list[Choice]:
    """One choice for each slot. Raises `ValueError` or `TypeError` for what cannot be learned."""
    ids = [action.id for action in request.actions]
    messages.require_distinct("the action id", ids)
    context = features.context_of(request)
    items = features.keyed(features.items_of(request), adapter.id_column)
    if isinstance(request, MultiSlotRankRequest):
        contexts = [features.in_slot(context, features.slot_fields(s)) for s in request.slots]
        filled = adapter.fill_slots(contexts, items, offers(request, ids), floor)
        return [Choice(*made, slot.id) for made, slot in zip(filled, request.slots, strict=True)]
    if not request.excluded_actions:
        arm, chances, order = adapter.decide(context, items, floor)
        return [Choice(arm, chances, None, order)]
    if not (offer := allowed(ids, request.excluded_actions)):
        raise ValueError("excludedActions holds every action; expected one left to choose")
    arm, chances, order = adapter.decide(context, [items[arm] for arm in offer], floor)
    by_arm = dict(zip(offer, chances, strict=True))
    chances = [by_arm.get(arm, 0.0) for arm in range(len(ids))]
    return [Choice(offer[arm], chances, None, [offer[place] for place in order])]


def allowed(ids: list[str], excluded: list[str] | None) -> list[int]:
    if not excluded:
        return list(range(len(ids)))
    barred = set(excluded)
    return [arm for arm, action in enumerate(ids) if action not in barred]


def offers(request: MultiSlotRankRequest, ids: list[str]) -> list[set[int]]:
    """What each slot may take, if it is still free when its turn comes.

    Where the slots before it could use up all that a slot allows, its baseline is kept for it.
    Baselines are distinct, so every slot is then sure of an action.
    """
    messages.require_distinct("the slot id", [slot.id for slot in request.slots])
    messages.require_distinct("baselineAction", [slot.baseline_action for slot in request.slots])
    kept: set[int] = set()
    backwards = []
    for slots_before, slot in reversed(list(enumerate(request.slots))):
        offer = set(allowed(ids, slot.excluded_actions)) - kept
        baseline = ids.index(slot.baseline_action) if slot.baseline_action in ids else None
        if baseline is None or baseline not in offer:
            raise ValueError(
                f"slot {slot.id!r} has the baselineAction {slot.baseline_action!r}; expected one "
                "of the actions, and one that the slot does not exclude"
            )
        if len(offer) <= slots_before:
            kept.add(baseline)
        backwards.append(offer)
    return backwards[::-1]


def ranking(choice: Choice, offer: list[int]) -> list[int]:
    """The chosen action, and then the others on offer: by predicted reward, if that was logged."""
    order = choice.order or sorted(offer, key=choice.probabilities.__getitem__, reverse=True)
    at = order.index(choice.arm)
    return [choice.arm, *order[:at], *order[at + 1 :]]


def answer(request: AnyRequest, event_id: str, choices: list[Choice]) -> bytes:
    actions = request.actions
    if isinstance(request, RankRequest):
        [choice] = choices
        offer = choice.order or allowed([a.id for a in actions], request.excluded_actions)
        order, chances = ranking(choice, offer), choice.probabilities
        if len(order) < len(actions):  # An excluded action keeps its place.
            on_offer, next_best = set(order), iter(order)
            order = [next(next_best) if arm in on_offer else arm for arm in range(len(actions))]
        ranked = [messages.RankedAction(actions[arm].id, chances[arm]) for arm in order]
        return msgspec.json.encode(messages.RankResponse(ranked, event_id, actions[choice.arm].id))
    slots = [
        messages.SlotResponse(slot.id, actions[choice.arm].id)
        for slot, choice in zip(request.slots, choices, strict=True)
    ]
    return msgspec.json.encode(messages.MultiSlotRankResponse(slots, event_id))


def offer_the_same(first: AnyRequest, second: AnyRequest) -> bool:
    """Whether an answer to one is a valid answer to the other."""
    return _terms(first) == _terms(second)


def _terms(request: AnyRequest) -> object:
    ids = [action.id for action in request.actions]
    if isinstance(request, RankRequest):
        return set(ids), {ids[arm] for arm in allowed(ids, request.excluded_actions)}
    return [
        (slot.id, {ids[arm] for arm in allowed(ids, slot.excluded_actions)})
        for slot in request.slots
    ]
