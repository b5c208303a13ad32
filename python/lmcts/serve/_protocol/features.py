"""A request's features as the model takes them.

The names are those that `lmcts.tables` reads from a DSJSON log, so that a model fitted on an old
log serves new requests.
"""

from typing import Any

from lmcts.serve._protocol.messages import Action, Features, Request, Slot

Fields = dict[str, Any]


def context_groups(request: Request, slot: Slot | None) -> Features:
    groups = request.context_features or []
    return [*groups, {"slot": _merged(slot.features)}] if slot and slot.features else groups


def context_of(request: Request, slot: Slot | None = None) -> Fields:
    return _merged(context_groups(request, slot))


def items_of(actions: list[Action]) -> list[Fields]:
    return [{**_merged(action.features), "id": action.id} for action in actions]


def without_comments(value: Any, body: bytes) -> Any:
    """Drops keys that start with "_", but for "_text", from what was decoded from `body`."""
    return _stripped(value) if b'"_' in body or b"\\u005" in body else value


def _stripped(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: _stripped(v) for k, v in value.items() if k[:1] != "_" or k == "_text"}
    return [_stripped(item) for item in value] if isinstance(value, list) else value


def _merged(groups: Features) -> Fields:
    """Objects under one key are merged in turn. Of other values the last one stands."""
    if len(groups) == 1:
        return groups[0]
    merged: Fields = {}
    for group in groups:
        for key, value in group.items():
            earlier = merged.get(key)
            both = type(earlier) is dict and type(value) is dict
            merged[key] = _merged([merged[key], value]) if both else value
    return merged
