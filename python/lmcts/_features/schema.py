"""The schema: which features stand for which columns and categories."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from lmcts._core import checks
from lmcts._core.types import State
from lmcts._features.contexts import Contexts
from lmcts._features.faults import worded
from lmcts._features.values import simplify
from lmcts_native import _features

Name: TypeAlias = str | int

Merge: TypeAlias = tuple[int, int, float]
"""In all earlier rows the first feature is added to the second, unless that is −1, and then takes
the value. A schema that is not robust only ever moves one indicator into another."""


_features.word_faults_by(worded)


class Schema(_features.Schema):
    """Numbers are rounded unless it is `exact`, and a `robust` one also winsorises outliers."""

    def __init__(
        self,
        categorical: Iterable[Name],
        max_categories: int,
        *,
        exact: bool = False,
        robust: bool = False,
        text: Iterable[Name] = (),
    ) -> None:
        names = column_names(categorical, text)
        most = min(checks.integer("max_categories", max_categories), checks.MAX_DIM)
        super().__init__(*names, most, exact, robust, simplify)

    @classmethod
    def from_state(cls, state: State) -> Schema:
        schema = cls((), 1)
        schema.restore(state)
        return schema

    def state(self) -> State:
        return self.save()

    def extend(self, contexts: Contexts) -> None:
        """Take on these rows' columns and categories, with no learner."""
        self.teach(_Nobody(), checks.MAX_DIM - 1, contexts, 0, 0.0, None)


def column_names(categorical: object, text: object) -> tuple[list[Name], list[Name]]:
    """The two options that list columns, checked."""
    categories, texts = _names("categorical", categorical), _names("text", text)
    if both := categories & texts:
        raise ValueError(f"{both.pop()!r} is in both categorical and text; expected it in one")
    return list(categories), list(texts)


class _Nobody:
    observations = 0

    def learn(self, *update: Any, **named: Any) -> None:
        return None


def _names(option: str, listed: object) -> set[Name]:
    if isinstance(listed, str) or not isinstance(listed, Iterable):
        raise TypeError(f"{option} is {listed!r}; expected a list of column names")
    return {_name(option, key) for key in listed}


def _name(option: str, key: object) -> Name:
    if isinstance(key, str):
        return str.__str__(key)
    if isinstance(key, int | np.integer):
        return int(key)
    raise TypeError(f"{option} holds {key!r}; expected text or an integer")
