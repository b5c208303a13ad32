"""The JSON values that the tables hold. The migrations define the tables themselves."""

import codecs
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import msgspec

from lmcts.serve._protocol import features, messages
from lmcts.serve._protocol.features import Fields
from lmcts.serve._protocol.messages import Features


class Choice(msgspec.Struct, gc=False, omit_defaults=True):
    """What one slot was given. An arm is a place in the request's actions, or in the catalogue."""

    arm: int
    probabilities: list[float]
    slot: str | None = None
    order: list[int] | None = None
    """The actions on offer, or the catalogue's best, by falling predicted reward."""
    action: str | None = None
    """The chosen id, if the request left its actions to the catalogue."""
    others: list[tuple[float, list[int]]] | None = None
    """Then `probabilities` has only the usual one, and this has each other with its arms."""

    def by_arm(self) -> list[float] | Mapping[int, float]:
        if self.others is None:
            return self.probabilities
        unusual = {arm: probability for probability, arms in self.others for arm in arms}
        return defaultdict(lambda: self.probabilities[0], unusual)


class Placed(msgspec.Struct, gc=False):
    """The part of a `Choice` that learning needs, which is quicker to read."""

    arm: int
    slot: str | None = None
    action: str | None = None


class Played(msgspec.Struct, array_like=True, gc=False):
    """One event in the journal, with an item and a reward for each slot."""

    event_id: str
    time: float
    due: float
    context: Fields
    items: list[Any]
    """Each is a dict, or an id in this version of the catalogue."""
    catalogue_version: int | None
    rewards: list[float]
    slots: list[Fields] | None = None
    """What each slot adds to the context, if the request had slots."""
    learned: list[float] | None = None
    """For a correction, the rewards that the model has learned and that these replace."""


class _Request(msgspec.Struct, rename="camel", gc=False):
    """Of the actions, only those that were played need to be parsed."""

    actions: list[msgspec.Raw] | None = None
    context_features: Features | None = None
    slots: msgspec.Raw = msgspec.Raw()


encode = msgspec.json.encode
decode_choices = msgspec.json.Decoder(list[Choice]).decode
decode_placed = msgspec.json.Decoder(list[Placed]).decode
decode_rewards = msgspec.json.Decoder(list[float | None]).decode
decode_entry = msgspec.json.Decoder(list[Played]).decode
_decode_request = msgspec.json.Decoder(_Request).decode
_decode_action = msgspec.json.Decoder(features.Part).decode
_decode_slots = msgspec.json.Decoder(list[features.Part]).decode

PLAYED = "id, time, due, request, choices, rewards, default_reward, catalogue_version, batch"
"""The columns of `events` that `played` starts with."""


def played(row: tuple[Any, ...]) -> Played:
    event_id, time, due, body, choices, rewards, default, catalogue_version, batch = row[:9]
    request, placed = _decode_request(body.removeprefix(codecs.BOM_UTF8)), decode_placed(choices)
    context = features.merged(request.context_features or [])
    items: list[Any] = []
    for each in placed:
        action = _decode_action(request.actions[each.arm]) if request.actions else None
        if action and (action.features or not catalogue_version):
            items.append(features.merged(action.features or []) | {"id": action.id})
        else:
            items.append(action.id if action else each.action)
    slots = None
    if placed[0].slot is not None:
        slots = list(map(features.slot_fields, _decode_slots(request.slots)))
    if batch == 0:  # It is from release 2, which stored comments.
        context, items, slots = features.without_comments([context, items, slots])
    earned = rewards_of(rewards, default, len(placed))
    return Played(event_id, time, due, context, items, catalogue_version, earned, slots)


def request_of(body: bytes, choices: bytes) -> messages.AnyRequest:
    has_slots = decode_placed(choices)[0].slot is not None
    kind: Any = messages.MultiSlotRankRequest if has_slots else messages.RankRequest
    request: messages.AnyRequest = messages.decode_stored(body, kind)
    if features.may_have_comments(body):  # Release 2 stored them.
        features.drop_comments(request)
    return request


def rewards_of(stored: bytes | None, default: float, slots: int) -> list[float]:
    if stored is None:
        return [default] * slots
    return [default if reward is None else reward for reward in decode_rewards(stored)]
