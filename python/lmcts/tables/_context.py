"""Turns a table's columns into the values that a program would send an agent, and says how.

What those values mean is for the agents' own rules to decide.
"""

import re
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lmcts._core.display import terminal_text
from lmcts._core.types import Floats
from lmcts._features import Schema, names_identifiers
from lmcts.tables import _cells, _labels, _signs
from lmcts.tables._output import counted, listed, quoted
from lmcts.tables._table import SAMPLE_ROWS, Table
from lmcts.tables._whole import Collections, Identifiers, Times, Whole, parsed

_MAX_CATEGORIES = 1_000_000
_STRAY_SHARE = 0.05
_STRAYS_SHOWN = 3
_LEADING_ROWS = 1000


class _Numeric:
    """A column that is read as numbers, with what one pass over it found."""

    def __init__(self, table: Table, column: str, truths: dict[str, float]) -> None:
        self.column, self._truths = column, truths
        self.count = self.strays = 0
        self.first_strays: list[int] = []
        for part in table.parts(columns=[column]):
            found = part.parse(column, truths)
            self.count += int(np.count_nonzero(~np.isnan(found.values)))
            self.strays += len(found.strays)
            self.first_strays += list(found.strays[:_STRAYS_SHOWN] + part.start)
        self.has_gaps = self.count < table.rows

    def read(self, table: Table) -> Floats:
        return table.parse(self.column, self._truths).values

    def notes(self, table: Table) -> list[str]:
        rows = self.first_strays[:_STRAYS_SHOWN]
        shown = ", ".join(f"{table.cell(self.column, row)} in {table.where(row)}" for row in rows)
        rest = f" and {self.strays - len(rows):,} more" if self.strays > len(rows) else ""
        note = f"in numeric column {quoted(self.column)}, took as missing: {shown}{rest}"
        return [note] if rows else []

    def refusal(self, table: Table, expected: str) -> ValueError:
        first = self.first_strays[0]
        return table.refusal("value", self.column, range(first, first + self.strays), expected)


class _Categorical:
    """A column that is read as categories. `texts` has the one for each of the labels' values."""

    def __init__(self, labels: _labels.Labels, texts: list[str], rows: int) -> None:
        merged, distinct = pd.factorize(np.array(texts, dtype=object))
        self.column, self._labels, self._merged = labels.column, labels, np.append(merged, -1)
        self._dtype = pd.CategoricalDtype(pd.Index(distinct, dtype=object))
        self.has_gaps = labels.counts.sum() < rows

    def read(self, table: Table) -> Any:
        return pd.Categorical.from_codes(self._merged[self._labels.codes(table)], dtype=self._dtype)


@dataclass
class Context:
    """The features of a table, each with one meaning in all its rows.

    Attributes:
        left_out: Why each of the other columns is no feature.
        notes: Cells that were not taken as they stand.
        included: The columns that the user asked to keep.
    """

    table: Table
    features: dict[Any, _Numeric | _Categorical | Whole]
    left_out: dict[str, str]
    notes: list[str]
    included: Collection[str] = ()

    @property
    def numeric(self) -> list[str]:
        return [name for name, kind in self.features.items() if isinstance(kind, _Numeric)]

    @property
    def categorical(self) -> list[str]:
        return [name for name, kind in self.features.items() if isinstance(kind, _Categorical)]

    @property
    def columns(self) -> list[str]:
        """The table's columns that `frame_of` reads."""
        return [feature.column for feature in self.features.values()]

    @cached_property
    def frame(self) -> pd.DataFrame:
        """All rows at once."""
        return self.frame_of(self.table)

    def frame_of(self, part: Table) -> pd.DataFrame:
        """Columns of float64 with NaN for missing, of pandas categories of text, or of objects."""
        columns = {name: feature.read(part) for name, feature in self.features.items()}
        return pd.DataFrame(columns, index=pd.RangeIndex(part.rows), copy=False)

    def leave_out(self, name: str, reason: str) -> None:
        del self.features[name]
        if "frame" in vars(self):
            del self.frame[name]
        self.left_out[name] = _kept_by_flag(reason)


def context(table: Table, without: Collection[str]) -> Context:
    """The features among a table's columns, less those that have another role."""
    options = table.options
    excluded = named(table, options.exclude, "--exclude")
    categorical = named(table, options.categorical, "--categorical")
    included = named(table, options.include, "--include") + categorical
    found: dict[str, Any] = {}
    notes: list[str] = []
    for name in (name for name in table.names if name not in without):
        if name in excluded:
            found[name] = "excluded"
        elif name in categorical:
            found[name] = _categories(table, name, notes)
        else:
            found[name] = _feature(table, name, name in included, notes)
    left_out = {name: reason for name, reason in found.items() if isinstance(reason, str)}
    features = {name: feature for name, feature in found.items() if name not in left_out}
    return Context(table, features, left_out, notes, included)


def known_context(
    table: Table, without: Collection[str], known: Mapping[Any, Sequence[str] | None]
) -> Context:
    """The columns that an agent has learned from, under its names and spelled its way.

    `known` has each column's categories, or None if it is numeric.
    """
    excluded = named(table, table.options.exclude, "--exclude")
    offered = [name for name in table.names if name not in without and name not in excluded]
    columns: dict[Any, Any] = {}
    notes: list[str] = []
    for key, categories in known.items():
        # An agent makes such columns as at.hour and "cart.price (sum)" from those that it is sent.
        name = key if table.matches(key) else re.sub(r" \((count|sum|values)\)$", "", str(key))
        while not table.matches(name) and "." in name:
            name = name.rpartition(".")[0]
        found = [column for column in table.matches(name) if column in offered]
        if name in columns:
            continue
        if len(found) == 1 and key in (f"{name}.hour", f"{name}.weekday"):
            columns[name] = Times(table.sample, found[0], strict=True)
        elif len(found) == 1 and _holds_collections(table, found[0]):
            columns[name] = Collections(table.sample, found[0], strict=True)
        elif len(found) != 1 or name != key:
            if name != key and name in known:
                continue
            raise ValueError(
                f"the policy uses a column {quoted(key)}; expected it in the context of "
                f"{table.source}: {listed(offered, 25)}"
            )
        elif categories is None:
            columns[key] = _known_numbers(table, found[0], notes)
        elif _signs.distinct_count(table.sample.cells(found[0])) > SAMPLE_ROWS / 2:
            columns[key] = Identifiers(table.sample, found[0], strict=True)
        else:
            columns[key] = _known_categories(table, found[0], categories, notes)
    used = {*without, *(feature.column for feature in columns.values())}
    left_out = {name: "not used by the policy" for name in table.names if name not in used}
    return Context(table, columns, left_out, notes)


def report(table: Table, features: Context) -> list[str]:
    """Lines that say how a table was read, safe to print."""
    lines = [f"Read {counted(table.rows, 'row')} from {table.source} ({'; '.join(table.form)})"]
    for kind, names in (("numeric", features.numeric), ("categorical", features.categorical)):
        lines.append(
            f"  {counted(len(names), f'{kind} column')}{': ' * bool(names)}{listed(names)}"
        )
    if whole := [name for name, kind in features.features.items() if isinstance(kind, Whole)]:
        lines.append(f"  given to the policy whole: {listed(whole)}")
    reasons: dict[str, list[str]] = {}
    for name, reason in features.left_out.items():
        reasons.setdefault(reason, []).append(name)
    lines += [f"  left out {listed(names)}: {reason}" for reason, names in reasons.items()]
    if gaps := [name for name, feature in features.features.items() if feature.has_gaps]:
        lines.append(f"  values are missing in {listed(gaps)}")
    lines += [f"  {note}" for note in (*table.notes, *features.notes)]
    return [terminal_text(line) for line in lines]


def named(table: Table, names: Iterable[object], argument: str) -> list[str]:
    """Each entry is a column, or several with commas between."""
    parts = (str(name).split(",") if not table.matches(name) else [name] for name in names)
    return list(dict.fromkeys(table.find(name, argument) for part in parts for name in part))


def _feature(table: Table, name: str, included: bool, notes: list[str]) -> Any:
    """How to read a column, or the reason to leave it out."""
    sample = _sample_with_values(table, name)
    cells = sample.cells(name)
    if cells.null_count == len(cells):
        return "empty"
    if _holds_collections(table, name):
        return _collections(sample, name)
    if _signs.holds_moments(cells):
        times = Times(sample, name, strict=False)
        if times.day_first is not None and times.read(sample).notna().any():
            return times
        unclear = _kept_by_flag("dates in no clear order of day and month", "--categorical")
        return _categories(table, name, notes) if included else unclear
    if not (_cells.is_text(cells) or _cells.holds_numbers(cells)):
        return "neither numbers nor text"
    words = _signs.words_of(name)
    if (
        not included
        and _signs.ROW_NAME.fullmatch(words)
        and _signs.distinct_count(cells) > _signs.FEW
    ):
        return _kept_by_flag("row numbers")
    if names_identifiers(name) and not (sample.parse(name, {}).values % 1 > 0).any():
        if included or not _signs.mostly_distinct(cells, fewest=2):
            return _categories(table, name, notes)
        return _kept_by_flag("identifiers that seldom repeat")
    numeric = None if name in table.declared else _as_numbers(table, sample, name)
    if not included:
        if numeric is None:
            reason = _signs.naming_text(cells, words)
        else:
            reason = _signs.counter(
                numeric.read(sample), numeric.count, words, name in table.unnamed
            )
        if reason:
            return _kept_by_flag(reason)
    if numeric is None:
        return _categories(table, name, notes)
    notes += numeric.notes(table)
    return numeric


def _holds_collections(table: Table, name: str) -> bool:
    """By its first value."""
    cells = _sample_with_values(table, name).cells(name)
    first = cells.drop_null()[:1].to_pylist()
    return pa.types.is_nested(cells.type) or any(isinstance(parsed(v), list | dict) for v in first)


def _collections(sample: Table, name: str) -> Collections | str:
    """The column, or why the agents would refuse its first values."""
    column = Collections(sample, name, strict=False)
    first = column.read(next(sample.parts(_LEADING_ROWS, [name])))
    try:
        with warnings.catch_warnings(action="ignore"):
            Schema((), 1).encode([{name: value} for value in first])
    except (TypeError, ValueError) as error:
        return str(error).removeprefix(f"context column {name!r} ").partition(";")[0]
    return column


def _sample_with_values(table: Table, name: str) -> Table:
    """The sample or, if a column is nearly empty there, the rows that do have a value."""
    sample = table.sample
    if sample is table or sample.rows - sample.cells(name).null_count >= _LEADING_ROWS:
        return sample
    rows = np.concatenate(
        [
            np.flatnonzero(_cells.mask(part.cells(name).is_valid())) + part.start
            for part in table.parts(columns=[name])
        ]
    )
    return table.take(rows[:SAMPLE_ROWS]) if len(rows) else sample


def _kept_by_flag(reason: str, flag: str = "--include") -> str:
    return f"{reason} (keep with {flag})"


def _as_numbers(table: Table, sample: Table, name: str) -> _Numeric | None:
    """The column as numbers, or None if it holds categories."""
    cells = sample.cells(name)
    if not _cells.is_text(cells):
        return _Numeric(table, name, {})
    leading = cells.drop_null()[:_LEADING_ROWS].to_pylist()
    if all(map(str.isdecimal, leading)) and any(len(s) > 2 and s[0] == "0" for s in leading):
        return None  # Postcodes and the like.
    if not _cells.is_number(leading[0]):  # A column of words needs no pass over all rows.
        found = sample.parse(name, _cells.TRUE_FALSE)
        if len(found.strays) and np.isnan(found.values).all():
            return None
    numeric = _Numeric(table, name, _cells.TRUE_FALSE)
    if numeric.strays <= max(1, _STRAY_SHARE * numeric.count) and numeric.count > numeric.strays:
        return numeric
    words = _signs.distinct_count(cells.take(sample.parse(name, _cells.TRUE_FALSE).strays))
    if not numeric.strays or _signs.distinct_count(cells) - words <= max(_signs.FEW, words):
        return None  # Such as 1, 2, 3 and "more".
    expected = f"a number, like {numeric.count:,} others"
    raise numeric.refusal(table, f"{expected}. Give --missing WORD, --categorical or --exclude")


def _known_numbers(table: Table, name: str, notes: list[str]) -> _Numeric:
    numeric = _Numeric(table, name, _cells.TRUTHS)
    if numeric.strays > max(1, _STRAY_SHARE * table.rows):
        raise numeric.refusal(table, "a number, as the policy learned from")
    notes += numeric.notes(table)
    return numeric


def _categories(table: Table, name: str, notes: list[str]) -> _Categorical:
    labels = _labels.survey(table, name, _MAX_CATEGORIES, "Leave it out with --exclude")
    notes += labels.mend_slips(table, f"in column {quoted(name)} the value")
    texts = [_cells.as_text(+v if isinstance(v, bool) else v) for v in labels.values]
    notes += _kept_apart(name, texts)
    return _Categorical(labels, texts, table.rows)


def _known_categories(
    table: Table, name: str, known: Sequence[str], notes: list[str]
) -> _Categorical:
    labels = _labels.survey(table, name, table.rows, "", known)
    notes += labels.mend_slips(table, f"in column {quoted(name)} the value")
    own = {_cells.as_category(text): text for text in known} | {text: text for text in known}
    texts = [own.get(v) or own.get(_cells.as_category(v), str(v)) for v in labels.values]
    notes += _kept_apart(name, texts, known)
    return _Categorical(labels, texts, table.rows)


def _kept_apart(name: str, texts: list[str], known: Sequence[str] = ()) -> list[str]:
    """Notes on categories that look alike, unless the policy has learned each of them."""
    values, notes = list(dict.fromkeys([*known, *texts])), []
    for group in _labels.spellings(values):
        if group[-1] >= len(known):
            shown = (("the policy's " * (at < len(known))) + quoted(values[at]) for at in group[:4])
            notes.append(
                f"in column {quoted(name)}, {' and '.join(shown)} differ only in spelling, "
                "and were kept apart"
            )
    return notes[:_STRAYS_SHOWN]
