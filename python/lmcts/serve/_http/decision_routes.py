"""Personalizer's routes: rank, reward and activate, for one slot and for several."""

import os
import time
from typing import Any, NamedTuple

import msgspec

from lmcts._agents.adapters import Adapter
from lmcts.serve._http import choosing
from lmcts.serve._http.long_decisions import LongDecisions
from lmcts.serve._http.routing import EVENT_ID, JSON, Call, Response, Route
from lmcts.serve._learning.models import reward_bounds
from lmcts.serve._learning.replica import ModelReplica
from lmcts.serve._protocol import features, messages
from lmcts.serve._protocol.messages import AnyRequest, MultiSlotRankRequest, RankRequest, Refusal
from lmcts.serve._settings import Settings
from lmcts.serve._storage import event_log
from lmcts.serve._storage.group_commit import GroupCommit
from lmcts.serve._storage.joining import Activated, Decided, Earlier, Outcome, Rewarded
from lmcts.serve._storage.tables import decode_choices

_SHORT_BYTES = 2**16
_SHORT_WORK = 8e6
"""A request within both is decided on the event loop, usually in a few milliseconds at most.

Each of a context's values may be crossed with each of the actions', in each slot. So its work is
bounded by slots × the actions' bytes × (the context's bytes + `_DRAWING_BYTES`).
"""

_DRAWING_BYTES = 100


class _Decision(NamedTuple):
    """Only bytes wait for the commit."""

    event_id: str
    may_repeat: bool
    active: bool
    request: bytes
    choices: bytes
    answer: bytes


class DecisionRoutes:
    def __init__(self, replica: ModelReplica, committer: GroupCommit, settings: Settings) -> None:
        self._replica = replica
        self._committer = committer
        self._settings = settings
        self._long = LongDecisions(replica)

    def routes(self) -> list[Route]:
        one, many, event = messages.PREFIX, f"{messages.PREFIX}/multislot", f"/events/{EVENT_ID}"
        return [
            Route("POST", f"{one}/rank", self.rank, RankRequest, messages.RankResponse),
            Route("POST", f"{one}{event}/reward", self.reward, messages.RewardRequest),
            Route("POST", f"{one}{event}/activate", self.activate),
            Route(
                "POST",
                f"{many}/rank",
                self.rank_slots,
                MultiSlotRankRequest,
                messages.MultiSlotRankResponse,
            ),
            Route(
                "POST", f"{many}{event}/reward", self.reward_slots, messages.MultiSlotRewardRequest
            ),
            Route("POST", f"{many}{event}/activate", self.activate),
        ]

    async def rank(self, call: Call, kind: type[AnyRequest] = RankRequest) -> Response:
        """Choose one action. The event is on disk before it is answered."""
        body, floor, replica = call.body, self._settings.floor, self._replica
        version, made = replica.version, None
        if len(body) <= _SHORT_BYTES:
            made = _decide(replica.adapter, body, kind, floor, _SHORT_WORK)
        if made is None:
            made = await self._long.run(_decide, body, kind, floor, None)
        assert made
        outcome = await self._committer.submit(Decided(*made[:5], version))
        if outcome is None:
            return Response(201, made.answer, JSON)
        earlier = _earlier(outcome)
        if len(body) + sum(map(len, earlier)) <= _SHORT_BYTES:
            return Response(201, _answer_again(None, made, earlier), JSON)
        return Response(201, await self._long.run(_answer_again, made, earlier), JSON)

    async def rank_slots(self, call: Call) -> Response:
        """Choose a different action for each slot."""
        return await self.rank(call, MultiSlotRankRequest)

    async def reward(self, call: Call) -> Response:
        """Report what the chosen action earned."""
        return await self._reward(call, messages.RewardRequest)

    async def reward_slots(self, call: Call) -> Response:
        """Report what some of the slots earned."""
        return await self._reward(call, messages.MultiSlotRewardRequest)

    async def activate(self, call: Call) -> Response:
        """Report that a deferred event was shown, so that it will be learned."""
        try:
            messages.require_event_id(call.event_id)
        except ValueError as error:
            raise Refusal(400, "InvalidEventIdToActivate", str(error)) from None
        if outcome := await self._committer.submit(Activated(call.event_id, time.time())):
            _earlier(outcome)
        return Response(204)

    async def _reward(self, call: Call, kind: type[messages.AnyReward]) -> Response:
        arrived = time.time()
        low, high = bounds = reward_bounds(self._replica.adapter, self._settings)
        try:
            messages.require_event_id(call.event_id)
            if len(call.body) <= _SHORT_BYTES:
                values = _values(None, call.body, kind)
            else:
                values = await self._long.run(_values, call.body, kind)
            for _, value in values:
                if not low <= value <= high:
                    limit = "--reward-range" if bounds == self._settings.reward_range else "model"
                    raise ValueError(
                        f"value is {value:g}; expected {low:g} to {high:g}, as the service's "
                        f"{limit} allows"
                    )
        except ValueError as error:
            raise Refusal(400, "InvalidRewardRequest", str(error)) from None
        if outcome := await self._committer.submit(
            Rewarded(call.event_id, arrived, values, bounds)
        ):
            _earlier(outcome)
        return Response(204)


def _earlier(outcome: Outcome) -> Earlier:
    """Raises the outcome, if it is a refusal."""
    if isinstance(outcome, Refusal):
        # A group shares one refusal, and raising that would chain all their tracebacks.
        raise Refusal(outcome.status, outcome.code, outcome.message)
    assert outcome
    return outcome


def _decide(
    adapter: Adapter[Any],
    body: bytes,
    kind: type[AnyRequest],
    floor: float,
    most_work: float | None,
) -> _Decision | None:
    """None if it would be too much work."""
    try:
        request, is_as_sent = messages.decode(body, kind)
        if most_work and _may_exceed(request, len(body), most_work):
            return None
        if request.event_id:
            messages.require_event_id(request.event_id)
        if features.may_have_comments(body):
            features.drop_comments(request)
            is_as_sent = False
        stored = body if is_as_sent else msgspec.json.encode(request)
        choices = choosing.choose(adapter, request, floor)
    except (ValueError, TypeError) as error:
        raise Refusal(400, "InvalidRankRequest", str(error)) from None
    event_id = request.event_id or _new_id()
    return _Decision(
        event_id,
        bool(request.event_id),
        not request.defer_activation,
        stored,
        msgspec.json.encode(choices),
        choosing.answer(request, event_id, choices),
    )


def _may_exceed(request: AnyRequest, size: int, work: float) -> bool:
    slots = request.slots if isinstance(request, MultiSlotRankRequest) else [None]
    if len(slots) * (size + _DRAWING_BYTES) ** 2 / 4 <= work:
        return False
    shared = len(msgspec.json.encode(request.context_features))
    of_slots = [len(msgspec.json.encode(slot and slot.features)) for slot in slots]
    of_actions = len(msgspec.json.encode(request.actions))
    return of_actions * sum(shared + own + _DRAWING_BYTES for own in of_slots) > work


def _answer_again(_: object, made: _Decision, earlier: Earlier) -> bytes:
    first = event_log.request_of(*earlier)
    if not choosing.offer_the_same(first, event_log.request_of(made.request, made.choices)):
        message = f"eventId {made.event_id!r} is taken; expected the same actions and slots as then"
        raise Refusal(409, "InvalidRankRequest", message)
    return choosing.answer(first, made.event_id, decode_choices(earlier.choices))


def _values(
    _: object, body: bytes, kind: type[messages.AnyReward]
) -> list[tuple[str | None, float]]:
    told = messages.decode(body, kind)[0]
    if isinstance(told, messages.RewardRequest):
        return [(None, told.value)]
    return [(reward.slot_id, reward.value) for reward in told.reward]


def _new_id() -> str:
    """Ids that rise with time are appended to the index, whose size then costs nothing."""
    return f"{time.time_ns() // 1_000_000:012x}{os.urandom(10).hex()}"
