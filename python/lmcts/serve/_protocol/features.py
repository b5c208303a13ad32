"""A request's features as the model takes them.

The names are those that `lmcts.tables` reads from a DSJSON log, so that a model fitted on an old
log serves new requests.
"""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from lmcts.serve._protocol.messages import AnyRequest, Features, Request, Slot

Fields = dict[str, Any]


class Part(msgspec.Struct, gc=False):
    """What learning needs of a stored action or slot."""

    id: str
    features: Features | None = None


def context_of(request: Request) -> Fields:
    return merged(request.context_features or [])


def slot_fields(slot: Slot | Part) -> Fields:
    return {"id": slot.id, **merged(slot.features or [])}


def in_slot(context: Fields, slot: Fields) -> Fields:
    return merged([context, {"slot": slot}])


def items_of(request: Request, look_up: Callable[[str], Fields | None]) -> list[Fields]:
    """An action that has no features of its own is looked up in the catalogue.

    This writes each id into the request's own features, which is quicker than copying them.
    """
    items = []
    for action in request.actions or ():
        if groups := action.features:
            item = groups[0] if len(groups) == 1 else merged(groups)
            item["id"] = action.id
        elif listed := look_up(action.id):
            item = listed
        elif groups is None:
            raise ValueError(
                f"the action {action.id!r} is not in the catalogue; expected its `features`, or "
                "that it was PUT to /items"
            )
        else:
            item = {"id": action.id}
        items.append(item)
    return items


def count_terms(item: bytes) -> int:
    """About how many terms an item in JSON has: its texts, their words and its numbers' digests."""
    return 1 + item.count(b'"') // 2 + item.count(b" ") + item.count(b",") // 16


def keyed(items: list[Fields], column: str) -> list[Fields]:
    """With each id under the name that the model knows it by."""
    if column == "id":
        return items
    return [{column: item["id"]} | {k: v for k, v in item.items() if k != "id"} for item in items]


def may_have_comments(body: bytes) -> bool:
    return (b"_" in body and b'"_' in body) or (b"\\" in body and b"\\u005" in body)


def drop_comments(request: AnyRequest) -> None:
    request.context_features = without_comments(request.context_features)
    parts: list[Any] = [*(request.actions or ()), *request.slots]
    for part in parts:
        part.features = without_comments(part.features)


def without_comments(value: Any) -> Any:
    """Drops keys that start with "_", but for "_text"."""
    if isinstance(value, dict):
        return {k: without_comments(v) for k, v in value.items() if k[:1] != "_" or k == "_text"}
    return [without_comments(item) for item in value] if isinstance(value, list) else value


def column_names(fields: Fields, prefix: str = "") -> Iterator[str]:
    """The dotted name of each value that is not missing."""
    for key, value in fields.items():
        for member in value if isinstance(value, list) else [value]:
            if isinstance(member, dict):
                yield from column_names(member, f"{prefix}{key}.")
            elif member is not None:
                yield prefix + key
                break


def merged(groups: Features) -> Fields:
    """Objects under one key are merged in turn. Of other values the last one stands."""
    if len(groups) == 1:
        return groups[0]
    fields: Fields = {}
    repeated: dict[str, Features] = {}
    for group in groups:
        for key, value in group.items():
            if type(value) is dict and type(fields.get(key)) is dict:
                repeated.setdefault(key, [fields[key]]).append(value)
            else:
                fields[key] = value
                repeated.pop(key, None)
    return fields | {key: merged(objects) for key, objects in repeated.items()}
