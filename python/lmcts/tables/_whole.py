"""Columns of times, lists, objects and names, which go to the agents as a program would send them.

The agents make the features. What is done here is only to undo how files write such values.
"""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lmcts.tables import _cells
from lmcts.tables._table import Table

_CLOCK = r"(?P<hour>\d\d?):\d\d(?::\d\d)?(?:\.\d+)? ?(?P<half>[ap]m)?"
_DATE_AND_CLOCK = rf"(?i)^(?P<date>.*?)(?:(?:^|[t ,:]+){_CLOCK}.*)?$"
_NO_LITERAL = (ValueError, TypeError, SyntaxError, RecursionError, MemoryError)
_DAY_AND_MONTH = r"^(\d\d?)([-/.])(\d\d?)[-/.]\d"


class Whole:
    """A `strict` one refuses a cell that it cannot read."""

    expected = ""

    def __init__(self, sample: Table, column: str, strict: bool) -> None:
        self.column, self._strict = column, strict
        self.has_gaps = sample.cells(column).null_count > 0

    def read(self, table: Table) -> Any:
        values, unread = self._values(table)
        if self._strict and len(unread):
            expected = f"{self.expected}, as the policy learned from"
            raise table.refusal("value", self.column, unread, expected)
        return pd.Series(np.fromiter(values, object, table.rows), dtype=object)

    def _values(self, table: Table) -> tuple[Any, Any]:
        """Each row's value, and the rows that could not be read."""
        raise NotImplementedError


class Identifiers(Whole):
    """Categories that are too many to list."""

    def _values(self, table: Table) -> tuple[Any, Any]:
        return table.cells(self.column).cast(pa.string()).to_pylist(), []


class Collections(Whole):
    expected = "a list or a dict"

    def _values(self, table: Table) -> tuple[Any, Any]:
        cells = table.cells(self.column)
        is_list = pa.types.is_nested(cells.type) and not pa.types.is_struct(cells.type)
        if is_list and pa.types.is_floating(cells.type.field(0).type):
            return cells.to_numpy(zero_copy_only=False), []  # Embeddings stay arrays.
        pairs = zip(table.values(self.column), _cells.mask(cells.is_valid()), strict=True)
        values = [_compact(parsed(value)) if present else None for value, present in pairs]
        return values, [row for row, value in enumerate(values) if isinstance(value, str)]


def parsed(value: Any) -> Any:
    """Text that spells a list or a dict, as JSON or Python writes it, becomes that."""
    if not (isinstance(value, str) and value.lstrip().startswith(("[", "{"))):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value)
    if re.search(r"""['"]\s+['"]""", value):
        return value  # NumPy prints no commas, and Python would join such strings.
    with suppress(*_NO_LITERAL), warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(value.strip())
    return value


def _compact(value: Any) -> Any:
    is_vector = isinstance(value, list) and set(map(type, value)) == {float}
    return np.array(value) if is_vector else value


class Times(Whole):
    """Gives text in ISO 8601, to the hour.

    Attributes:
        day_first: Whether 03/04/2025 is in April, or None if nothing shows that.
    """

    expected = "a date or a time"

    def __init__(self, sample: Table, column: str, strict: bool) -> None:
        super().__init__(sample, column, strict)
        parts = self._texts(sample).drop_duplicates().str.extract(_DAY_AND_MONTH).dropna()
        first, second = (parts[group].astype(int).gt(12).any() for group in (0, 2))
        self.day_first: bool | None = bool(first or (not second and parts[1].eq(".").any()))
        if len(parts) and not (self.day_first or second):
            self.day_first = None

    def _texts(self, table: Table) -> "pd.Series[Any]":
        texts = table.cells(self.column).cast(pa.string())
        return pd.Series(texts, dtype=pd.ArrowDtype(pa.string()))

    def _values(self, table: Table) -> tuple[Any, Any]:
        if pa.types.is_duration(table.cells(self.column).type):
            return table.values(self.column), []
        texts = self._texts(table)
        parts = texts.str.extract(_DATE_AND_CLOCK).fillna("")
        codes, distinct = pd.factorize(parts.date + "|" + parts.hour + "|" + parts.half)
        days = {date: self._day(date) for date in parts.date.unique()}
        spelled = [_iso(days[d], h, half) for d, h, half in (t.rsplit("|", 2) for t in distinct)]
        values = np.array(spelled, object)[codes]
        return values, np.flatnonzero(pd.isna(values) & texts.notna().to_numpy(bool))

    def _day(self, date: str) -> str | None:
        """Empty for no date, and None for one that cannot be read."""
        if not date or not _cells.is_moment(date):
            return None if date else ""
        day_first = bool(self.day_first) and not date[:4].isdecimal()
        with warnings.catch_warnings(action="ignore"):
            day = pd.to_datetime(date, dayfirst=day_first, errors="coerce")
        return None if pd.isna(day) else day.date().isoformat()


def _iso(day: str | None, hour: str, half: str) -> str | None:
    if day is None or not hour:
        return day or None
    number = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
    return f"{day} {number:02}:00:00".lstrip() if number < 24 else None
