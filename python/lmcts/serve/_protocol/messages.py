"""Personalizer's messages, and the limits that a request must keep."""

import codecs
import re
from collections import Counter
from datetime import datetime
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from lmcts.serve._protocol.spelling import respelled

MAX_BODY_BYTES = 2**20
MAX_NESTING = 16
MAX_ACTIONS = 1000
MAX_SLOTS = 50
MAX_ID = 256

PREFIX = "/personalizer/v1.0"
KEY_HEADER = "Ocp-Apim-Subscription-Key"

_OR_NUMBER = {"type": ["string", "integer"]}
Id = Annotated[str, Meta(max_length=MAX_ID, extra_json_schema=_OR_NUMBER)]
SlotId = Annotated[str, Meta(min_length=1, max_length=MAX_ID, extra_json_schema=_OR_NUMBER)]
Ids = list[Annotated[str, Meta(extra_json_schema=_OR_NUMBER)]]
Features = list[dict[str, Any]]

# An event's id must fit in a URL's path, and PostgreSQL's text cannot hold NUL.
EVENT_ID_PATTERN = r"^[^\x00-\x1f]*$"
EventId = Annotated[Id, Meta(extra_json_schema={"pattern": EVENT_ID_PATTERN})]


class Refusal(Exception):
    """Becomes an error response."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(status, code, message)
        self.status, self.code, self.message = status, code, message

    def body(self) -> bytes:
        return msgspec.json.encode(ErrorResponse(Error(self.code, self.message)))


def expectation(message: str) -> str:
    """The part of an error's message that is fit for the log, since it has none of the values."""
    _, found, expected = message.rpartition("; expected ")
    return f"expected {expected}" if found else "it is malformed"


class Message(msgspec.Struct, rename="camel", gc=False, forbid_unknown_fields=True):
    """JSON makes no cycles, so the garbage collector need not track these.

    An unknown field is no error to a client. It sends the body to `respelled`.
    """


class Action(Message):
    id: Id
    features: Features


class Slot(Message):
    id: SlotId
    baseline_action: Id
    features: Features | None = None
    excluded_actions: Ids | None = None


class Request(Message, kw_only=True):
    actions: Annotated[list[Action], Meta(min_length=1, max_length=MAX_ACTIONS)]
    context_features: Features | None = None
    event_id: EventId | None = None
    defer_activation: bool | None = None


class RankRequest(Request, kw_only=True):
    excluded_actions: Ids | None = None


class MultiSlotRankRequest(Request, kw_only=True):
    slots: Annotated[list[Slot], Meta(min_length=1, max_length=MAX_SLOTS)]


AnyRequest = RankRequest | MultiSlotRankRequest


class RankedAction(Message):
    id: str
    probability: Annotated[float, Meta(ge=0, le=1)]


class RankResponse(Message):
    ranking: list[RankedAction]
    event_id: str
    reward_action_id: str


class SlotResponse(Message):
    id: str
    reward_action_id: str


class MultiSlotRankResponse(Message):
    slots: list[SlotResponse]
    event_id: str


class RewardRequest(Message):
    value: float


class SlotReward(Message):
    slot_id: SlotId
    value: float


class MultiSlotRewardRequest(Message):
    reward: Annotated[list[SlotReward], Meta(min_length=1, max_length=MAX_SLOTS)]


AnyReward = RewardRequest | MultiSlotRewardRequest


class ModelProperties(Message):
    creation_time: datetime
    last_modified_time: datetime


class Error(Message):
    code: str
    message: str


class ErrorResponse(Message):
    error: Error


M = TypeVar("M", bound=Message)

_TOO_DEEP = f"the body is nested too deeply; expected at most {MAX_NESTING} levels"


def decode(body: bytes, kind: type[M]) -> tuple[M, bool]:
    """The message, and whether the body has just that. A `ValueError` says what is wrong."""
    try:
        decoded = _decode(body, kind, loosely=True)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"the body is not a valid {kind.__name__}: {error}") from None
    if _is_too_deep(body):
        raise ValueError(_TOO_DEEP)
    return decoded


def decode_stored(body: bytes, kind: type[M]) -> M:
    """Release 2 stored bodies as they came, and ignored what was spelled in another way."""
    return _decode(body, kind, loosely=False)[0]


def _decode(body: bytes, kind: type[M], *, loosely: bool) -> tuple[M, bool]:
    body = body.removeprefix(codecs.BOM_UTF8)
    try:
        return msgspec.json.decode(body, type=kind), True
    except msgspec.ValidationError:
        fields = respelled(msgspec.json.decode(body), kind, loosely=loosely)
        return msgspec.convert(fields, kind), False


_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def _is_too_deep(valid_json: bytes) -> bool:
    """Works on the bytes, since walking the decoded values would take longer than deciding."""
    unescaped = valid_json
    if b"\\" in unescaped:
        unescaped = unescaped.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = unescaped.translate(_AS_BRACKETS, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = b"".join(marks.split(b'"')[::2])
    for _ in range(MAX_NESTING):
        brackets = brackets.replace(b"[]", b"")  # Removes the innermost level.
        if not brackets:
            return False
    return True


_EVENT_ID = re.compile(EVENT_ID_PATTERN)


def require_event_id(event_id: str) -> None:
    if len(event_id) > MAX_ID:
        raise ValueError(f"eventId has {len(event_id):,} characters; expected at most {MAX_ID}")
    if not _EVENT_ID.fullmatch(event_id):
        raise ValueError(f"eventId is {event_id!r}; expected no control characters")


def require_distinct(name: str, ids: list[str]) -> None:
    if len(set(ids)) < len(ids):
        repeated, times = Counter(ids).most_common(1)[0]
        raise ValueError(f"{name} {repeated!r} is given {times} times; expected it once")
