"""From a request to the choices that are logged, and from those to the answer."""

from collections.abc import Sequence
from statistics import median_low
from typing import Any

import msgspec
import numpy as np

from lmcts._core.types import Floats
from lmcts.serve._learning.replica import Model
from lmcts.serve._protocol import features, messages
from lmcts.serve._protocol.messages import LISTED, AnyRequest, MultiSlotRankRequest, RankRequest
from lmcts.serve._storage.items import Stock
from lmcts.serve._storage.records import Choice


def ids_of(request: AnyRequest, stock: Stock) -> list[str]:
    return stock.ids if request.actions is None else [action.id for action in request.actions]


def choose(
    model: Model, request: AnyRequest, ids: list[str], floor: float, control: bool
) -> list[Choice]:
    """One choice for each slot. Raises `ValueError` or `TypeError` for what cannot be learned.

    The model decides for the control group too, so that both groups' requests are checked alike.
    """
    context, items = features.context_of(request), _items(model, request, ids)
    if isinstance(request, RankRequest):
        made = [_choose_one(model, request, context, items, ids, floor, control)]
    else:
        contexts = [features.in_slot(context, features.slot_fields(s)) for s in request.slots]
        filled = model.adapter.fill_slots(contexts, items, offers(request, ids), floor)
        if control:
            filled = [_certain(ids.index(slot.baseline_action), ids) for slot in request.slots]
        made = [Choice(*each, slot.id) for each, slot in zip(filled, request.slots, strict=True)]
    if request.actions is None:
        for choice in made:
            choice.action = ids[choice.arm]
            choice.probabilities, choice.others = _by_value(np.asarray(choice.probabilities))
    return made


def _items(model: Model, request: AnyRequest, ids: list[str]) -> Any:
    stock, id_column = model.stock, model.adapter.id_column
    if request.actions is None:
        if not ids:
            raise ValueError("the catalogue is empty; expected `actions`, or items PUT to /items")
        return stock.catalogue(id_column)
    messages.require_distinct("the action id", ids)
    if are_all_listed(request.actions, stock):
        return stock.catalogue(id_column)[[stock.arms[name] for name in ids]]
    if not model.adapter.ranks_items:
        return [{"id": name} for name in ids]
    return features.keyed(features.items_of(request, stock.get), id_column)


def are_all_listed(actions: list[messages.Action], stock: Stock) -> bool:
    return not actions[0].features and all(not a.features and a.id in stock.arms for a in actions)


def _choose_one(
    model: Model,
    request: RankRequest,
    context: features.Fields,
    items: Any,
    ids: list[str],
    floor: float,
    control: bool,
) -> Choice:
    offer: Sequence[int] = range(len(ids))
    if request.excluded_actions:
        if not (offer := allowed(ids, request.excluded_actions)):
            raise ValueError("excludedActions holds every action; expected one left to choose")
        items = [items[arm] for arm in offer] if isinstance(items, list) else items[offer]
    baseline = offer[0]
    if request.baseline_action is not None:
        baseline = _baseline("the request", request.baseline_action, ids, offer)
    chances: Any
    if request.actions is None:
        arm, chances, order = model.adapter.shortlist(context, items, floor, LISTED)
    else:
        arm, chances, order = model.adapter.decide(context, items, floor)
    if control:
        listed = offer if request.actions else offer[:LISTED]
        return Choice(*_certain(baseline, ids), None, list(listed))
    if not request.excluded_actions:
        return Choice(arm, chances, None, order)
    by_arm = np.zeros(len(ids))
    by_arm[offer] = chances
    return Choice(offer[arm], by_arm.tolist(), None, [offer[place] for place in order])


def _certain(arm: int, ids: list[str]) -> tuple[int, list[float]]:
    chances = [0.0] * len(ids)
    chances[arm] = 1.0
    return arm, chances


def _by_value(chances: Floats) -> tuple[list[float], list[tuple[float, list[int]]]]:
    """The usual probability, and the others. Most items have only their share of the floor."""
    usual = median_low(chances[:: len(chances) // 32 + 1].tolist())
    arms = np.flatnonzero(chances != usual)
    others: dict[float, list[int]] = {}
    for arm, chance in zip(arms.tolist(), chances[arms].tolist(), strict=True):
        others.setdefault(chance, []).append(arm)
    return [usual], list(others.items())


def _baseline(whose: str, action: str, ids: list[str], offer: Sequence[int] | set[int]) -> int:
    if action not in ids or (arm := ids.index(action)) not in offer:
        raise ValueError(
            f"{whose} has the baselineAction {action!r}; expected one of the actions, and one that "
            "it does not exclude"
        )
    return arm


def allowed(ids: list[str], excluded: list[str] | None) -> list[int]:
    barred = set(excluded or ())
    return [arm for arm, action in enumerate(ids) if action not in barred]


def offers(request: MultiSlotRankRequest, ids: list[str]) -> list[set[int]]:
    """What each slot may take, if it is still free when its turn comes.

    Where the slots before it could use up all that a slot allows, its baseline is kept for it.
    Baselines are distinct, so every slot is then sure of an action.
    """
    messages.require_distinct("the slot id", [slot.id for slot in request.slots])
    messages.require_distinct("baselineAction", [slot.baseline_action for slot in request.slots])
    free = set(allowed(ids, request.excluded_actions))
    backwards = []
    for slots_before, slot in reversed(list(enumerate(request.slots))):
        offer = free.intersection(allowed(ids, slot.excluded_actions))
        baseline = _baseline(f"slot {slot.id!r}", slot.baseline_action, ids, offer)
        if len(offer) <= slots_before:
            free.remove(baseline)
        backwards.append(offer)
    return backwards[::-1]


def ranking(arm: int, order: list[int]) -> list[int]:
    """The chosen action, and then the others."""
    if arm not in order:
        return [arm, *order[:-1]]
    at = order.index(arm)
    return [arm, *order[:at], *order[at + 1 :]]


def by_probability(choice: Choice, offer: list[int]) -> list[int]:
    return sorted(offer, key=choice.by_arm().__getitem__, reverse=True)


def answer(request: AnyRequest, ids: list[str], event_id: str, choices: list[Choice]) -> bytes:
    if isinstance(request, RankRequest):
        [choice] = choices
        # Release 2 logged no order.
        order = choice.order or by_probability(choice, allowed(ids, request.excluded_actions))
        order, chances = ranking(choice.arm, order), choice.by_arm()
        if request.actions and len(order) < len(ids):  # An excluded action keeps its place.
            on_offer, next_best = set(order), iter(order)
            order = [next(next_best) if arm in on_offer else arm for arm in range(len(ids))]
        ranked = [messages.RankedAction(ids[arm], chances[arm]) for arm in order]
        return msgspec.json.encode(messages.RankResponse(ranked, event_id, ids[choice.arm]))
    slots = [
        messages.SlotResponse(slot.id, ids[choice.arm])
        for slot, choice in zip(request.slots, choices, strict=True)
    ]
    return msgspec.json.encode(messages.MultiSlotRankResponse(slots, event_id))


def offer_the_same(first: AnyRequest, second: AnyRequest) -> bool:
    """Whether an answer to one is a valid answer to the other."""
    return _terms(first) == _terms(second)


def _terms(request: AnyRequest) -> object:
    ids = {action.id for action in request.actions or ()}

    def barred(excluded: list[str] | None) -> set[str]:
        return ids.intersection(excluded or ()) if ids else set(excluded or ())

    slots = [(slot.id, barred(slot.excluded_actions)) for slot in request.slots]
    return ids, barred(request.excluded_actions), slots
