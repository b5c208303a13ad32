"""Personalizer's messages, and the limits that a request must keep."""

import codecs
import re
from collections import Counter
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

MAX_BODY_BYTES = 2**20
MAX_NESTING = 16
MAX_ACTIONS = 1000
MAX_SLOTS = 50
MAX_ID = 256

PREFIX = "/personalizer/v1.0"
KEY_HEADER = "Ocp-Apim-Subscription-Key"

Id = Annotated[str, Meta(max_length=MAX_ID)]
Features = list[dict[str, Any]]

# An event's id must fit in a URL's path, and PostgreSQL's text cannot hold NUL.
EVENT_ID_PATTERN = r"^[^\x00-\x1f]*$"
EventId = Annotated[Id, Meta(extra_json_schema={"pattern": EVENT_ID_PATTERN})]


class Refusal(Exception):
    """Becomes an error response."""

    def __init__(self, status: int, code: str, message: str) -> None:
        self.status, self.code, self.message = status, code, message

    def body(self) -> bytes:
        return msgspec.json.encode(ErrorResponse(Error(self.code, self.message)))


class Message(msgspec.Struct, rename="camel", gc=False):
    """JSON makes no cycles, so the garbage collector need not track these."""


class Action(Message):
    id: Id
    features: Features


class Slot(Message):
    id: Annotated[str, Meta(min_length=1, max_length=MAX_ID)]
    baseline_action: Id
    features: Features | None = None
    excluded_actions: list[str] | None = None


class Request(Message, kw_only=True):
    actions: Annotated[list[Action], Meta(min_length=1, max_length=MAX_ACTIONS)]
    context_features: Features | None = None
    event_id: EventId | None = None
    defer_activation: bool | None = None


class RankRequest(Request, kw_only=True):
    excluded_actions: list[str] | None = None


class MultiSlotRankRequest(Request, kw_only=True):
    slots: Annotated[list[Slot], Meta(min_length=1, max_length=MAX_SLOTS)]


class RankedAction(Message):
    id: Id
    probability: Annotated[float, Meta(ge=0, le=1)]


class RankResponse(Message):
    ranking: list[RankedAction]
    event_id: Id
    reward_action_id: Id


class SlotResponse(Message):
    id: Id
    reward_action_id: Id


class MultiSlotRankResponse(Message):
    slots: list[SlotResponse]
    event_id: Id


class RewardRequest(Message):
    value: float


class SlotReward(Message):
    slot_id: Annotated[str, Meta(min_length=1, max_length=MAX_ID)]
    value: float


class MultiSlotRewardRequest(Message):
    reward: Annotated[list[SlotReward], Meta(min_length=1, max_length=MAX_SLOTS)]


class Error(Message):
    code: str
    message: str


class ErrorResponse(Message):
    error: Error


M = TypeVar("M", bound=Message)

_TOO_DEEP = f"the body is nested too deeply; expected at most {MAX_NESTING} levels"


def decode(body: bytes, kind: type[M]) -> M:
    """The message, or a `ValueError` that says what is wrong with it."""
    try:
        message = decode_accepted(body, kind)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"the body is not a valid {kind.__name__}: {error}") from None
    if _is_too_deep(body):
        raise ValueError(_TOO_DEEP)
    return message


def decode_accepted(body: bytes, kind: type[M]) -> M:
    """For a body that `decode` has taken before."""
    return msgspec.json.decode(body.removeprefix(codecs.BOM_UTF8), type=kind)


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
