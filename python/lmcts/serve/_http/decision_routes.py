"""Personalizer's routes: rank, reward and activate, for one slot and for several."""

import os
import time
from functools import partial
from operator import attrgetter

import sqlalchemy as sa

from lmcts.serve import _lift
from lmcts.serve._http import choosing
from lmcts.serve._http.long_decisions import LongDecisions
from lmcts.serve._http.routing import JSON, Call, Response, Route
from lmcts.serve._learning.models import reward_bounds
from lmcts.serve._learning.replica import Model, Replica
from lmcts.serve._protocol import features, messages
from lmcts.serve._protocol.messages import AnyRequest, MultiSlotRankRequest, RankRequest, Refusal
from lmcts.serve._settings import Settings
from lmcts.serve._storage import records
from lmcts.serve._storage.group_commit import GroupCommit
from lmcts.serve._storage.items import Stock
from lmcts.serve._storage.joining import Activated, Decided, Earlier, Entry, Rewarded
from lmcts.serve._storage.outages import ask

_SHORT_BYTES = 2**16
_SHORT_WORK = 8e6
"""A request within both is decided on the event loop, usually in a few milliseconds at most.

Each of a context's values may be crossed with each of the actions', in each slot. So its work is
bounded by slots × the actions' bytes × (the context's bytes + `_DRAWING_BYTES`). The catalogue's
items have been read before, so they count only with their terms, and the context with its values.
"""

_DRAWING_BYTES = 100
_DRAWING_VALUES = 20
_FEATURES = attrgetter("features")


class DecisionRoutes:
    def __init__(
        self,
        engine: sa.Engine,
        replica: Replica,
        committer: GroupCommit,
        long: LongDecisions,
        settings: Settings,
    ) -> None:
        self._ask = partial(ask, engine, replica.loop)
        self._replica = replica
        self._committer = committer
        self._long = long
        self._settings = settings

    def routes(self) -> list[Route]:
        one, many, event = messages.PREFIX, f"{messages.PREFIX}/multislot", "/events/{eventId}"
        slots = MultiSlotRankRequest, messages.MultiSlotRankResponse
        return [
            Route("POST", f"{one}/rank", self.rank, RankRequest, messages.RankResponse),
            Route("POST", f"{one}{event}/reward", self.reward, messages.RewardRequest),
            Route("POST", f"{one}{event}/activate", self.activate),
            Route("POST", f"{many}/rank", self.rank, *slots),
            Route("POST", f"{many}{event}/reward", self.reward, messages.MultiSlotRewardRequest),
            Route("POST", f"{many}{event}/activate", self.activate),
        ]

    async def rank(self, call: Call, may_be_stale: bool = True) -> Response:
        """Choose an action, or a different one for each slot. It is logged before it is answered.

        It sees every change of the catalogue that was answered before it was sent.
        """
        model, made = self._replica.model, None
        arguments = call.body, call.kind, self._replica.loop, self._settings
        try:
            if len(call.body) <= _SHORT_BYTES:
                made = _decide(model, *arguments, _SHORT_WORK)
            made = made or await self._long.run(_decide, *arguments, None)
        except Refusal as refusal:
            if refusal.status == 400 and may_be_stale and await self._is_stale(model.stock):
                return await self.rank(call, may_be_stale=False)
            raise
        assert made
        decided, answer = made
        decided.may_be_stale = may_be_stale and decided.catalogue_version is not None
        if (outcome := await self._committer.submit(decided)) is None:
            return Response(201, answer, JSON)
        if outcome == "stale":
            await self._is_stale(model.stock)
            return await self.rank(call, may_be_stale=False)
        if isinstance(outcome, Refusal):
            raise outcome.copy()
        return Response(201, await self._answer_again(model.stock, decided, outcome), JSON)

    async def _is_stale(self, stock: Stock) -> bool:
        """This also fetches the latest catalogue."""
        return await self._ask(self._replica.fetch_catalogue) != stock.version

    async def _answer_again(self, stock: Stock, decided: Decided, earlier: Earlier) -> bytes:
        if earlier.catalogue_version not in (None, stock.version):
            stock = await self._ask(stock.moved_to, earlier.catalogue_version)
        if len(decided.request) + len(earlier.request) + len(earlier.choices) <= _SHORT_BYTES:
            return _first_answer(None, decided, earlier, stock.ids)
        return await self._long.run(_first_answer, decided, earlier, stock.ids)

    async def reward(self, call: Call) -> Response:
        """Report what the chosen action earned, or what some of the slots did."""
        arrived = time.time()
        low, high = bounds = reward_bounds(self._replica.model.adapter, self._settings)
        with messages.refusing("InvalidRewardRequest"):
            messages.require_key("eventId", call.key)
            if len(call.body) <= _SHORT_BYTES:
                values = _values(None, call.body, call.kind)
            else:
                values = await self._long.run(_values, call.body, call.kind)
            for _, value in values:
                if not low <= value <= high:
                    limit = "--reward-range" if bounds == self._settings.reward_range else "model"
                    raise ValueError(
                        f"value is {value:g}; expected {low:g} to {high:g}, as the service's "
                        f"{limit} allows"
                    )
        return await self._join(Rewarded(call.key, arrived, values, bounds))

    async def activate(self, call: Call) -> Response:
        """Report that a deferred event was shown, so that it will be learned."""
        with messages.refusing("InvalidEventIdToActivate"):
            messages.require_key("eventId", call.key)
        return await self._join(Activated(call.key, time.time()))

    async def _join(self, entry: Entry) -> Response:
        if isinstance(outcome := await self._committer.submit(entry), Refusal):
            raise outcome.copy()
        return Response(204)


def _decide(
    model: Model,
    body: bytes,
    kind: type[AnyRequest],
    loop: str,
    settings: Settings,
    most_work: float | None,
) -> tuple[Decided, bytes] | None:
    """The event and the answer, or None if it would be too much work."""
    with messages.refusing("InvalidRankRequest"):
        request, is_as_sent = messages.decode(body, kind)
        event_id, subject, actions = request.event_id, request.subject_id or None, request.actions
        looks_up = actions is None or not all(map(_FEATURES, actions))
        if most_work and _work(request, len(body), model.stock if looks_up else None) > most_work:
            return None
        for name, key in (("eventId", event_id), ("subjectId", subject)):
            if key:
                messages.require_key(name, key)
        if features.may_have_comments(body):
            features.drop_comments(request)
            is_as_sent = False
        stored = body if is_as_sent else records.encode(request)
        event_id = event_id or _new_id()
        share = settings.control
        control = share > 0 and _lift.is_control(loop, subject or event_id, share)
        ids = choosing.ids_of(request, model.stock)
        choices = choosing.choose(model, request, ids, settings.floor, control)
    decided = Decided(
        event_id,
        bool(request.event_id),
        not request.defer_activation,
        stored,
        records.encode(choices),
        model.version,
        subject,
        control,
        model.stock.version if looks_up else None,
    )
    return decided, choosing.answer(request, ids, event_id, choices)


def _work(request: AnyRequest, size: int, stock: Stock | None) -> float:
    """A bound on it, as `_SHORT_WORK` describes."""
    slots = [slot.features for slot in request.slots] or [None]
    if not stock and (bound := len(slots) * (size + _DRAWING_BYTES) ** 2 / 4) <= _SHORT_WORK:
        return bound
    shared = records.encode(request.context_features)
    contexts = [records.encode(own) + shared for own in slots]
    work = len(records.encode(request.actions)) * sum(len(c) + _DRAWING_BYTES for c in contexts)
    if stock:
        terms = stock.terms
        if actions := request.actions:
            are_read_anew = not choosing.are_all_listed(actions, stock)
            terms = stock.terms_of([action.id for action in actions]) * (16 if are_read_anew else 1)
        work += terms * sum(c.count(b",") + c.count(b" ") + _DRAWING_VALUES for c in contexts)
    return work


def _first_answer(_: object, decided: Decided, earlier: Earlier, listed: list[str]) -> bytes:
    first = records.request_of(earlier.request, earlier.choices)
    if not choosing.offer_the_same(first, records.request_of(decided.request, decided.choices)):
        message = f"eventId {decided.event_id!r} is taken; expected the same actions and slots"
        raise Refusal(409, "InvalidRankRequest", f"{message} as then")
    ids = [action.id for action in first.actions] if first.actions else listed
    return choosing.answer(first, ids, decided.event_id, records.decode_choices(earlier.choices))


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
