"""Personalizer's routes: rank, reward and activate, for one slot and for several."""

import secrets
import time
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response

from lmcts.serve._http import choosing, openapi
from lmcts.serve._learning.models import ModelReplica, reward_bounds
from lmcts.serve._protocol import messages
from lmcts.serve._protocol.messages import Refusal
from lmcts.serve._settings import Settings
from lmcts.serve._storage import event_log
from lmcts.serve._storage.group_commit import GroupCommit
from lmcts.serve._storage.joining import Activated, Decided, Entry, Outcome, Rewarded
from lmcts.serve._storage.tables import decode_choices


class DecisionRoutes:
    """Bodies are read by msgspec, not by FastAPI, whose parsing would take longer than deciding."""

    def __init__(self, replica: ModelReplica, committer: GroupCommit, settings: Settings) -> None:
        self._replica = replica
        self._committer = committer
        self._settings = settings

    def add_to(self, app: FastAPI) -> None:
        event = "/events/{eventId:path}"
        routes: list[tuple[str, Any, Any, Any]] = [
            ("/rank", self.rank, messages.RankRequest, messages.RankResponse),
            (f"{event}/reward", self.reward, messages.RewardRequest, None),
            (f"{event}/activate", self.activate, None, None),
            (
                "/multislot/rank",
                self.rank_slots,
                messages.MultiSlotRankRequest,
                messages.MultiSlotRankResponse,
            ),
            (f"/multislot{event}/reward", self.reward_slots, messages.MultiSlotRewardRequest, None),
            (f"/multislot{event}/activate", self.activate, None, None),
        ]
        for path, endpoint, takes, answers in routes:
            described = openapi.post(path, takes, answers)
            app.add_api_route(messages.PREFIX + path, endpoint, methods=["POST"], **described)

    async def rank(self, request: Request) -> Response:
        """Choose one action. The event is on disk before it is answered."""
        return await self._rank(await _body(request), messages.RankRequest)

    async def rank_slots(self, request: Request) -> Response:
        """Choose a different action for each slot."""
        return await self._rank(await _body(request), messages.MultiSlotRankRequest)

    async def reward(self, request: Request) -> Response:
        """Report what the chosen action earned."""
        return await self._reward(request, messages.RewardRequest)

    async def reward_slots(self, request: Request) -> Response:
        """Report what some of the slots earned."""
        return await self._reward(request, messages.MultiSlotRewardRequest)

    async def activate(self, request: Request) -> Response:
        """Report that a deferred event was shown, so that it will be learned."""
        event_id = request.path_params["eventId"]
        try:
            messages.require_event_id(event_id)
        except ValueError as error:
            raise Refusal(400, "InvalidEventIdToActivate", str(error)) from None
        await self._commit(Activated(event_id, time.time()))
        return Response(status_code=204)

    async def _rank(self, body: bytes, kind: type[choosing.AnyRequest]) -> Response:
        entry, answer = self._decide(body, kind)
        if isinstance(earlier := await self._commit(entry), dict):
            choices = decode_choices(earlier["choices"])
            first = event_log.request_of(earlier["request"], choices)
            if not choosing.offer_the_same(first, messages.decode_accepted(body, kind)):
                message = (
                    f"eventId {entry.event_id!r} belongs to an event with other actions or slots"
                )
                raise Refusal(409, "InvalidRankRequest", message)
            answer = choosing.answer(first, entry.event_id, choices)
        return Response(answer, 201, None, "application/json")

    def _decide(self, body: bytes, kind: type[choosing.AnyRequest]) -> tuple[Decided, bytes]:
        """The answer is made now, so that only bytes wait for the commit."""
        try:
            asked = messages.decode(body, kind)
            if asked.event_id:
                messages.require_event_id(asked.event_id)
            choices = choosing.choose(self._replica.adapter, asked, body, self._settings.floor)
        except (ValueError, TypeError) as error:
            raise Refusal(400, "InvalidRankRequest", str(error)) from None
        event_id = asked.event_id or _new_id()
        encoded = msgspec.json.encode(choices)
        entry = Decided(event_id, bool(asked.event_id), not asked.defer_activation, body, encoded)
        return entry, choosing.answer(asked, event_id, choices)

    async def _reward(
        self, request: Request, kind: type[messages.RewardRequest | messages.MultiSlotRewardRequest]
    ) -> Response:
        arrived, event_id = time.time(), request.path_params["eventId"]
        body = await _body(request)
        low, high = bounds = reward_bounds(self._replica.adapter, self._settings)
        values: list[tuple[str | None, float]]
        try:
            messages.require_event_id(event_id)
            told = messages.decode(body, kind)
            if isinstance(told, messages.RewardRequest):
                values = [(None, told.value)]
            else:
                values = [(reward.slot_id, reward.value) for reward in told.reward]
            for _, value in values:
                if not low <= value <= high:
                    limit = "--reward-range" if bounds == self._settings.reward_range else "model"
                    raise ValueError(
                        f"value is {value:g}; expected {low:g} to {high:g}, as the service's "
                        f"{limit} allows"
                    )
        except ValueError as error:
            raise Refusal(400, "InvalidRewardRequest", str(error)) from None
        await self._commit(Rewarded(event_id, arrived, values, bounds))
        return Response(status_code=204)

    async def _commit(self, entry: Entry) -> Outcome:
        outcome = await self._committer.submit(entry)
        if isinstance(outcome, Refusal):
            # A group shares one refusal, and raising that would chain all their tracebacks.
            raise Refusal(outcome.status, outcome.code, outcome.message)
        return outcome


async def _body(request: Request) -> bytes:
    """A body that announces too many bytes is refused unread, and any other at the limit."""
    chunks: list[bytes] = []
    size, more = 0, True
    if int(request.headers.get("content-length", 0)) <= messages.MAX_BODY_BYTES:
        while more and size <= messages.MAX_BODY_BYTES:
            message = await request.receive()
            if message["type"] != "http.request":
                raise Refusal(400, "BadRequest", "the connection closed before the body's end")
            chunks.append(message.get("body", b""))
            size, more = size + len(chunks[-1]), message.get("more_body", False)
    if more or size > messages.MAX_BODY_BYTES:
        expected = f"expected at most {messages.MAX_BODY_BYTES:,} bytes"
        raise Refusal(413, "PayloadSizeExceeded", f"the body is too large; {expected}")
    return b"".join(chunks)


def _new_id() -> str:
    """Ids that rise with time are appended to the index, whose size then costs nothing."""
    return f"{time.time_ns() // 1_000_000:012x}{secrets.token_hex(10)}"
