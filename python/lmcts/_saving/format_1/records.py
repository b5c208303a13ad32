"""Builds a native record of format 2, in which fields of one name are laid end to end."""

from typing import Any

import numpy as np

from lmcts._core.types import State


class Record:
    def __init__(self) -> None:
        self._numbers: dict[str, list[Any]] = {}
        self._texts: dict[str, list[Any]] = {}

    def add(self, group: str, **fields: Any) -> None:
        for name, values in fields.items():
            self._numbers.setdefault(f"{group}.{name}".lstrip("."), []).append(np.ravel(values))

    def add_texts(self, name: str, texts: list[Any]) -> None:
        self._texts.setdefault(name, []).extend(texts)

    def fields(self, singles: tuple[str, ...] = ()) -> State:
        """`singles` are the fields that are held as float32."""
        return self._texts | {
            name: np.concatenate(parts, dtype=np.float32 if name in singles else np.float64)
            for name, parts in self._numbers.items()
        }
