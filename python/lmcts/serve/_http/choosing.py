"""From a request to the choices that are logged, and from those to the answer."""

from itertools import groupby
from typing import Any

import msgspec

from lmcts._agents.adapters import Adapter
from lmcts._core.protocols import Decision
from lmcts.serve._protocol import messages
from lmcts.serve._protocol.features import context_of, items_of, without_comments
from lmcts.serve._protocol.messages import MultiSlotRankRequest, RankRequest
from lmcts.serve._storage.tables import Choice

AnyRequest = RankRequest | MultiSlotRankRequest


def choose(adapter: Adapter[Any], request: AnyRequest, body: bytes, floor: float) -> list[Choice]:
    """One choice for each slot. Raises `ValueError` or `TypeError` for what cannot be learned."""
    ids = [action.id for action in request.actions]
    messages.require_distinct("the action id", ids)
    items = items_of(request.actions)
    if isinstance(request, RankRequest):
        offer = allowed(ids, request.excluded_actions)
        if not offer:
            raise ValueError("excludedActions holds every action; expected one left to choose")
        context, items = without_comments([context_of(request), items], body)
        on_offer = items if len(offer) == len(ids) else [items[arm] for arm in offer]
        [decision] = adapter.decide(context, on_offer, 1, floor)
        return [_choice(decision, offer, len(ids), None)]

    contexts = [context_of(request, slot) for slot in request.slots]
    contexts, items = without_comments([contexts, items], body)
    choices: list[Choice] = []
    # Neighbouring slots that differ only in position are filled by one call.
    for (context, arms), run in groupby(zip(contexts, offers(request, ids), strict=True)):
        offer = sorted(arms - {choice.arm for choice in choices})
        on_offer = [items[arm] for arm in offer]
        for decision in adapter.decide(context, on_offer, len(list(run)), floor):
            choices.append(_choice(decision, offer, len(ids), request.slots[len(choices)].id))
    return choices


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


def _choice(decision: Decision, offer: list[int], actions: int, slot: str | None) -> Choice:
    probabilities = decision.probabilities.tolist()
    if len(offer) < actions:
        by_arm = dict(zip(offer, probabilities, strict=True))
        probabilities = [by_arm.get(arm, 0.0) for arm in range(actions)]
    return Choice(offer[decision.arm], probabilities, slot)


def ranking(choice: Choice) -> list[int]:
    """The chosen action, and then the others by falling probability."""
    chances = choice.probabilities
    order = sorted(range(len(chances)), key=chances.__getitem__, reverse=True)
    order.remove(choice.arm)
    return [choice.arm, *order]


def answer(request: AnyRequest, event_id: str, choices: list[Choice]) -> bytes:
    actions = request.actions
    if isinstance(request, RankRequest):
        [choice] = choices
        chances = choice.probabilities
        ranked = [messages.RankedAction(actions[arm].id, chances[arm]) for arm in ranking(choice)]
        return msgspec.json.encode(messages.RankResponse(ranked, event_id, ranked[0].id))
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
