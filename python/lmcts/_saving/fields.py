"""Ties the format's names to attributes, so that renaming an attribute changes no file."""

from collections.abc import Mapping
from typing import TypeAlias

from lmcts._core.types import State

Fields: TypeAlias = Mapping[str, str]
"""From a name in the format to the attribute that holds it."""


def read_fields(holder: object, fields: Fields) -> State:
    return {name: getattr(holder, attribute) for name, attribute in fields.items()}


def write_fields(holder: object, fields: Fields, state: State) -> None:
    for name, attribute in fields.items():
        setattr(holder, attribute, state[name])
