"""Reads a message whose fields are not spelled as the specification has them.

Personalizer matches names in any letter case and takes numbers as ids, and clients rely on both.
"""

from difflib import get_close_matches
from functools import cache
from typing import Any

from msgspec import inspect

_MOST_UNKNOWN = 32
_LIKENESS = 0.85
_STEM = len("context")


def respelled(value: Any, kind: type, *, loosely: bool) -> Any:
    """Decoded JSON with only the fields of this message, under their proper names.

    Unless `loosely`, a field that is spelled in another way is dropped like an unknown one.
    """
    return _Speller(loosely).spell(value, _described(kind))


@cache
def _described(kind: type) -> inspect.Type:
    return inspect.type_info(kind)


def _loose(name: str) -> str:
    return name.replace("_", "").replace("-", "").lower()


@cache
def _fields(kind: type) -> dict[str, inspect.Field]:
    described = _described(kind)
    assert isinstance(described, inspect.StructType)
    return {_loose(field.encode_name): field for field in described.fields}


class _Speller:
    def __init__(self, loosely: bool) -> None:
        self._loosely = loosely
        self._unknown: set[tuple[type, str]] = set()

    def spell(self, value: Any, kind: inspect.Type) -> Any:
        if isinstance(kind, inspect.Metadata):
            return self.spell(value, kind.type)
        if isinstance(kind, inspect.UnionType):  # With None, which comes last.
            return self.spell(value, kind.types[0])
        if isinstance(kind, inspect.StrType) and type(value) is int:
            return str(value)
        if isinstance(kind, inspect.ListType) and type(value) is list:
            return [self.spell(member, kind.item_type) for member in value]
        if isinstance(kind, inspect.StructType) and type(value) is dict:
            return self._struct(value, kind.cls)
        return value

    def _struct(self, value: dict[str, Any], kind: type) -> dict[str, Any]:
        fields, spelled = _fields(kind), {}
        for name, member in value.items():
            field = fields.get(_loose(name))
            if field and (self._loosely or field.encode_name == name):
                if field.encode_name in spelled:
                    raise ValueError(f"{name} is given twice; expected one {field.encode_name}")
                spelled[field.encode_name] = self.spell(member, field.type)
            elif self._loosely and (kind, name) not in self._unknown:
                self._check_unknown(name, kind)
        return spelled

    def _check_unknown(self, name: str, kind: type) -> None:
        """It is ignored, unless it looks like a known name that was mistyped or cut short."""
        self._unknown.add((kind, name))
        if len(self._unknown) > _MOST_UNKNOWN:
            raise ValueError(f"the body has many unknown fields; expected at most {_MOST_UNKNOWN}")
        fields, loose = _fields(kind), _loose(name[:64])
        shortened = [known for known in fields if len(loose) >= _STEM and known.startswith(loose)]
        for close in get_close_matches(loose, fields, 1, _LIKENESS) + shortened:
            meant = fields[close].encode_name
            raise ValueError(f"the field {name[:64]!r} is unknown; expected {meant}")
        if getattr(kind, "is_strict", False):
            raise ValueError(f"the field {name[:64]!r} is unknown; expected {' or '.join(fields)}")
