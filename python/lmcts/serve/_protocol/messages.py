"""Personalizer's messages, and the limits that a request must keep."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated, Any, ClassVar, TypeVar

import msgspec
from msgspec import Meta

from lmcts.serve._protocol.spelling import respelled

MAX_BODY_BYTES = 2**20
MAX_NESTING = 16
MAX_ACTIONS = 1000
MAX_SLOTS = 50
MAX_ID = 256

MAX_ITEMS = 100_000
MAX_ITEM_BYTES = 2**16
MAX_CATALOGUE_BYTES = 2**26
MAX_ITEMS_BODY_BYTES = 2**24
LISTED = 100
"""So many of the catalogue's items are in a ranking."""

PREFIX = "/personalizer/v1.0"
KEY_HEADER = "Ocp-Apim-Subscription-Key"

_OR_NUMBER = {"type": ["string", "integer"]}
Id = Annotated[str, Meta(max_length=MAX_ID, extra_json_schema=_OR_NUMBER)]
SlotId = Annotated[str, Meta(min_length=1, max_length=MAX_ID, extra_json_schema=_OR_NUMBER)]
Ids = list[Annotated[str, Meta(extra_json_schema=_OR_NUMBER)]]
Features = list[dict[str, Any]]

# The id of an event, a subject or an item must fit in a path, and PostgreSQL's text has no NUL.
_KEY = re.compile(r"^[^\x00-\x1f]*$")
Key = Annotated[Id, Meta(extra_json_schema={"pattern": _KEY.pattern})]


class Refusal(Exception):
    """Becomes an error response."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(status, code, message)
        self.status, self.code, self.message = status, code, message

    def copy(self) -> "Refusal":
        """For one that many requests share, since raising it would chain all their tracebacks."""
        return Refusal(self.status, self.code, self.message)

    def body(self) -> bytes:
        return msgspec.json.encode(ErrorResponse(Error(self.code, self.message)))


@contextmanager
def refusing(code: str) -> Iterator[None]:
    """Turns bad input into a 400."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise Refusal(400, code, str(error)) from None


def expectation(message: str) -> str:
    """The part of an error's message that is fit for the log, since it has none of the values."""
    _, found, expected = message.rpartition("; expected ")
    return f"expected {expected}" if found else "it is malformed"


class Message(
    msgspec.Struct, rename="camel", gc=False, forbid_unknown_fields=True, omit_defaults=True
):
    """JSON makes no cycles, so the garbage collector need not track these.

    An unknown field is no error to a client. It sends the body to `respelled`.
    """


class Action(Message):
    id: Id
    features: Features | None = None


class Slot(Message):
    id: SlotId
    baseline_action: Id
    features: Features | None = None
    excluded_actions: Ids | None = None


class Request(Message, kw_only=True):
    actions: Annotated[list[Action], Meta(min_length=1, max_length=MAX_ACTIONS)] | None = None
    context_features: Features | None = None
    excluded_actions: Ids | None = None
    event_id: Key | None = None
    subject_id: Key | None = None
    defer_activation: bool | None = None


class RankRequest(Request, kw_only=True):
    baseline_action: Id | None = None
    slots: ClassVar[tuple[Slot, ...]] = ()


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


class Item(Message):
    id: Annotated[Key, Meta(min_length=1)]
    features: Features | dict[str, Any] | None = None
    is_strict: ClassVar[bool] = True  # A feature that is put beside the id would be lost unseen.


class ItemsRequest(Message):
    items: Annotated[list[Item], Meta(max_length=MAX_ITEMS)]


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


def require_key(name: str, key: str) -> None:
    if len(key) > MAX_ID:
        raise ValueError(f"{name} has {len(key):,} characters; expected at most {MAX_ID}")
    if not _KEY.fullmatch(key):
        raise ValueError(f"{name} is {key!r}; expected no control characters")


def require_distinct(name: str, ids: list[str]) -> None:
    if len(set(ids)) < len(ids):
        repeated, times = Counter(ids).most_common(1)[0]
        raise ValueError(f"{name} {repeated!r} is given {times} times; expected it once")
