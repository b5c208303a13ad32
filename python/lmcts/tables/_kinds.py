"""The ways to read a column. Each undoes how files write values, and no more.

The agents then get what a program would send them, and make the features by their own rules.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lmcts.tables import _cells, _labels
from lmcts.tables._output import quoted
from lmcts.tables._table import Table

_MAX_CATEGORIES = 1_000_000
_NOTES_SHOWN = 3
_CLOCK = r"(?P<hour>\d\d?):\d\d(?::\d\d)?(?:\.\d+)? ?(?P<half>[ap]m)?"
_DATE_AND_CLOCK = rf"(?i)^(?P<date>.*?)(?:(?:^|[t ,:]+){_CLOCK}.*)?$"
_DAY_AND_MONTH = r"^(?P<former>\d\d?)(?P<mark>[-/.])(?P<latter>\d\d?)[-/.]\d"


@dataclass
class Feature:
    """How to read a column.

    Attributes:
        kind: "numeric", "categorical", or "whole" for values that go to the agents as objects.
        read: Gives its values in the table, or in a part.
        notes: Cells that were not taken as they stand.
        numbers: How many of a numeric one's cells are numbers.
        strays: The rows of those that are neither numbers nor missing, or a range as long that
            starts at the first.
    """

    column: str
    kind: str
    read: Callable[[Table], Any]
    has_gaps: bool
    notes: Sequence[str] = ()
    numbers: int = 0
    strays: range = range(0)


def numeric(table: Table, column: str, truths: Mapping[str, float]) -> Feature:
    numbers, strays, rows = 0, 0, list[int]()
    for part in table.parts(columns=[column]):
        found = part.parse(column, truths)
        numbers += int(np.count_nonzero(~np.isnan(found.values)))
        strays += len(found.strays)
        rows += list(found.strays[: _NOTES_SHOWN - len(rows)] + part.start)
    feature = Feature(
        column, "numeric", lambda part: part.parse(column, truths).values, numbers < table.rows
    )
    feature.numbers = numbers
    if rows:
        shown = ", ".join(f"{table.cell(column, row)} in {table.where(row)}" for row in rows)
        rest = f" and {strays - len(rows):,} more" if strays > len(rows) else ""
        feature.notes = [f"in numeric column {quoted(column)}, took as missing: {shown}{rest}"]
        feature.strays = range(rows[0], rows[0] + strays)
    return feature


def categorical(table: Table, column: str, known: Sequence[str] | None = None) -> Feature:
    """Categories of text. Those that an agent has `known` are spelled its way."""
    limit, known = _MAX_CATEGORIES if known is None else table.rows, known or ()
    labels = _labels.survey(table, column, limit, known)
    own = {_cells.as_category(text): text for text in known} | {text: text for text in known}
    texts = [_cells.as_text(+v if isinstance(v, bool) else v) for v in labels.values]
    if own:
        texts = [own.get(text) or own.get(_cells.as_category(text), text) for text in texts]
    codes, distinct = pd.factorize(np.array(texts, dtype=object))
    codes, kind = np.append(codes, -1), pd.CategoricalDtype(pd.Index(distinct, dtype=object))
    values, notes = list(dict.fromkeys([*known, *texts])), []
    for group in _labels.spellings(values):
        if group[-1] >= len(known):  # Otherwise the policy has learned each of them.
            shown = (("the policy's " * (at < len(known))) + quoted(values[at]) for at in group[:4])
            notes.append(
                f"in column {quoted(column)}, {' and '.join(shown)} differ only in spelling, "
                "and were kept apart"
            )
    return Feature(
        column,
        "categorical",
        lambda part: pd.Categorical.from_codes(codes[labels.codes(part)], dtype=kind),
        sum(labels.counts) < table.rows,
        labels.notes + notes[:_NOTES_SHOWN],
    )


def _whole(
    sample: Table, column: str, values: Callable[[Table], tuple[Any, Any]], expected: str | None
) -> Feature:
    """`values` gives each row's, and the rows not read. Those are refused if any is `expected`."""

    def read(part: Table) -> Any:
        found, unread = values(part)
        if expected and len(unread):
            raise part.refusal("value", column, unread, f"{expected}, as the policy learned from")
        return pd.Series(np.fromiter(found, object, part.rows), dtype=object)

    return Feature(column, "whole", read, sample.cells(column).null_count > 0)


def identifiers(sample: Table, column: str) -> Feature:
    """Categories that are too many to list."""
    return _whole(sample, column, lambda p: (p.cells(column).cast(pa.string()).tolist(), []), None)


def collections(sample: Table, column: str, *, strict: bool) -> Feature:
    def values(part: Table) -> tuple[Any, Any]:
        cells = part.cells(column)
        is_list = pa.types.is_nested(cells.type) and not pa.types.is_struct(cells.type)
        if is_list and pa.types.is_floating(cells.type.field(0).type):
            return cells.to_numpy(zero_copy_only=False), []  # Embeddings stay arrays.
        found = [_compact(_cells.literal(value)) for value in cells.to_pylist()]
        if texts := [row for row, value in enumerate(found) if isinstance(value, str)]:
            numbers = part.parse(column).values
            for row in np.flatnonzero(~np.isnan(numbers)):
                found[row] = float(numbers[row])
        return found, [row for row in texts if str(found[row])[0] in "[{"]

    return _whole(sample, column, values, "a list or a dict" if strict else None)


def _compact(value: Any) -> Any:
    is_vector = isinstance(value, list) and set(map(type, value)) == {float}
    return np.array(value) if is_vector else value


def day_first(sample: Table, column: str) -> bool | None:
    """Whether 03/04/2025 is in April, or None if the dates show neither order, or both."""
    parts = _texts(sample, column).drop_duplicates().str.extract(_DAY_AND_MONTH).dropna()
    first, second = (parts[group].astype(int).gt(12).any() for group in ("former", "latter"))
    if first or second:
        return None if first and second else bool(first)
    return True if parts.empty or parts.mark.eq(".").any() else None


def times(sample: Table, column: str, day_first: bool, *, strict: bool) -> Feature:
    """Gives text in ISO 8601, to the hour."""

    def values(part: Table) -> tuple[Any, Any]:
        if pa.types.is_duration(part.cells(column).type):
            return part.values(column), []
        texts = _texts(part, column)
        parts = texts.str.extract(_DATE_AND_CLOCK).fillna("")
        codes, distinct = pd.factorize(parts.date + "|" + parts.hour + "|" + parts.half)
        days = {date: _day(date, day_first) for date in parts.date.unique()}
        spelled = [_iso(days[d], h, half) for d, h, half in (t.rsplit("|", 2) for t in distinct)]
        found = np.array(spelled, object)[codes]
        return found, np.flatnonzero(pd.isna(found) & texts.notna().to_numpy(bool))

    return _whole(sample, column, values, "a date or a time" if strict else None)


def _texts(table: Table, column: str) -> "pd.Series[Any]":
    return pd.Series(table.cells(column).cast(pa.string()), dtype=pd.ArrowDtype(pa.string()))


def _day(date: str, day_first: bool) -> str | None:
    """Empty for no date, and None for one that cannot be read."""
    if not date or not _cells.is_moment(date):
        return None if date else ""
    with warnings.catch_warnings(action="ignore"):
        day = pd.to_datetime(date, dayfirst=day_first and not date[:4].isdecimal(), errors="coerce")
    return None if pd.isna(day) else day.date().isoformat()


def _iso(day: str | None, hour: str, half: str) -> str | None:
    if day is None or not hour:
        return day or None
    number = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
    return f"{day} {number:02}:00:00".lstrip() if number < 24 else None
