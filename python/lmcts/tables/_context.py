"""Which of a table's columns are features, how each is read, and a report that says so."""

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
from lmcts._features import Schema, names_identifiers
from lmcts.tables import _cells, _kinds, _signs
from lmcts.tables._kinds import Feature
from lmcts.tables._output import counted, listed, quoted
from lmcts.tables._table import Table

_STRAY_SHARE = 0.05
_LEADING_ROWS = 1000
_KEEP = "{} (keep with --include)"


@dataclass
class Context:
    """The features of a table, each with one meaning in all its rows.

    Attributes:
        left_out: Why each of the other columns is no feature.
        included: The columns that the user asked to keep.
    """

    table: Table
    features: dict[Any, Feature]
    left_out: dict[str, str]
    included: Collection[str] = ()

    def of_kind(self, kind: str) -> list[str]:
        return [name for name, feature in self.features.items() if feature.kind == kind]

    @property
    def notes(self) -> list[str]:
        """Cells that were not taken as they stand."""
        return [note for feature in self.features.values() for note in feature.notes]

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
        self.left_out[name] = _KEEP.format(reason)


def context(table: Table, without: Collection[str]) -> Context:
    """The features among a table's columns, less those that have another role."""
    excluded = named(table, table.options.exclude, "--exclude")
    categorical = named(table, table.options.categorical, "--categorical")
    found = Context(table, {}, {}, named(table, table.options.include, "--include") + categorical)
    for name in (name for name in table.names if name not in without):
        if name in excluded:
            found.left_out[name] = "excluded"
        elif name in categorical:
            found.features[name] = _kinds.categorical(table, name)
        elif isinstance(feature := _feature(table, name, name in found.included), str):
            found.left_out[name] = feature
        else:
            found.features[name] = feature
    return found


def known_context(
    table: Table, without: Collection[str], known: Mapping[Any, Sequence[str] | None]
) -> Context:
    """The columns that an agent has learned from, under its names and spelled its way.

    `known` has each column's categories, or None if it is numeric.
    """
    excluded = named(table, table.options.exclude, "--exclude")
    offered = [name for name in table.names if name not in without and name not in excluded]
    sample, features = table.sample, dict[Any, Feature]()
    for key, categories in known.items():
        name = source_name(table, key)
        found = [column for column in table.matches(name) if column in offered]
        column = found[0] if len(found) == 1 else None
        # With --categorical, the very text of a list is learned as a category.
        whole = not _holds_collections(pa.array(categories or (), pa.string()))
        if name in features:
            continue
        if column and key in (f"{name}.hour", f"{name}.weekday"):
            if (day_first := _kinds.day_first(sample, column)) is None:
                expected = "year-month-day, since the dates show no one order of day and month"
                raise sample.refusal(
                    "date", column, [np.argmax(sample.cells(column).is_valid())], expected
                )
            features[name] = _kinds.times(sample, column, day_first, strict=True)
        elif column and whole and _holds_collections(_with_values(table, column).cells(column)):
            features[name] = _kinds.collections(sample, column, strict=True)
        elif name != key and name in known:
            continue
        elif not column or name != key:
            raise ValueError(
                f"the policy uses a column {quoted(key)}; expected it in the context of "
                f"{table.source}: {listed(offered, 25)}"
            )
        elif categories is None:
            features[key] = _kinds.numeric(table, column, _cells.TRUTHS)
            if len(strays := features[key].strays) > max(1, _STRAY_SHARE * table.rows):
                raise table.refusal("value", column, strays, "a number, as the policy learned from")
        elif sample is not table and _signs.mostly_distinct(sample.cells(column)):
            features[key] = _kinds.identifiers(sample, column)
        else:
            features[key] = _kinds.categorical(table, column, categories)
    used = {*without, *(feature.column for feature in features.values())}
    left_out = {name: "not used by the policy" for name in table.names if name not in used}
    return Context(table, features, left_out)


def source_name(table: Table, key: Any) -> Any:
    """An agent makes such columns as at.hour and "cart.price (sum)" from those that it is sent."""
    name = key if table.matches(key) else re.sub(r" \((count|sum|values)\)$", "", str(key))
    while not table.matches(name) and "." in name:
        name = name.rpartition(".")[0]
    return name


def report(table: Table, features: Context) -> list[str]:
    """Lines that say how a table was read, safe to print."""
    lines = [f"Read {counted(table.rows, 'row')} from {table.source} ({'; '.join(table.form)})"]
    for kind in ("numeric", "categorical"):
        names = features.of_kind(kind)
        lines.append(f"  {counted(len(names), f'{kind} column')}: {listed(names)}".rstrip(": "))
    if whole := features.of_kind("whole"):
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


def _feature(table: Table, name: str, included: bool) -> Feature | str:
    """How to read a column, or the reason to leave it out."""
    sample = _with_values(table, name)
    cells, words = sample.cells(name), _signs.words_of(name)
    if cells.null_count == len(cells):
        return "empty"
    if _holds_collections(cells):
        return _collections(sample, name)
    if _signs.holds_moments(cells):
        if (day_first := _kinds.day_first(sample, name)) is not None:
            times = _kinds.times(sample, name, day_first, strict=False)
            if times.read(sample).notna().any():
                return times
        unclear = "dates in no clear order of day and month (keep with --categorical)"
        return _kinds.categorical(table, name) if included else unclear
    if not (_cells.is_text(cells) or _cells.holds_numbers(cells)):
        return "neither numbers nor text"
    if not included and _signs.numbers_rows(cells, words):
        return _KEEP.format("row numbers")
    if names_identifiers(name) and not (sample.parse(name).values % 1 > 0).any():
        if included or not _signs.mostly_distinct(cells, fewest=2):
            return _kinds.categorical(table, name)
        return _KEEP.format("identifiers that seldom repeat")
    if name in table.declared or not (numeric := _as_numbers(table, sample, name, cells)):
        reason = None if included else _signs.naming_text(cells, words)
        return _KEEP.format(reason) if reason else _kinds.categorical(table, name)
    reason = _signs.counter(numeric.read(sample), numeric.numbers, words, name in table.unnamed)
    return _KEEP.format(reason) if reason and not included else numeric


def _with_values(table: Table, name: str) -> Table:
    """The sample or, if a column is nearly empty there, the rows that do have a value."""
    sample = table.sample
    if sample is table or sample.cells(name).null_count < 0.99 * sample.rows:
        return sample
    parts = table.parts(columns=[name])
    rows = np.hstack([np.flatnonzero(p.cells(name).is_valid()) + p.start for p in parts])
    return table.take(rows[: sample.rows]) if len(rows) else sample


def _holds_collections(cells: _cells.Cells) -> bool:
    leading = [_cells.literal(value) for value in cells.drop_null()[:40].to_pylist()]
    return sum(isinstance(value, list | dict) for value in leading) > _STRAY_SHARE * len(leading)


def _collections(sample: Table, name: str) -> Feature | str:
    """The column, or why the agents would refuse its first values."""
    feature = _kinds.collections(sample, name, strict=False)
    first = feature.read(next(sample.parts(_LEADING_ROWS, [name])))
    try:
        with warnings.catch_warnings(action="ignore"):
            Schema((), 1).encode([{name: value} for value in first])
    except (TypeError, ValueError) as error:
        return str(error).removeprefix(f"context column {name!r} ").partition(";")[0]
    return feature


def _as_numbers(table: Table, sample: Table, name: str, cells: _cells.Cells) -> Feature | None:
    """The column as numbers, or None if it holds categories. `cells` are the sample's."""
    if not pa.types.is_string(cells.type):
        return _kinds.numeric(table, name, {})
    leading = cells.drop_null()[:_LEADING_ROWS].to_pylist()
    if all(map(str.isdecimal, leading)) and any(len(s) > 2 and s[0] == "0" for s in leading):
        return None  # Postcodes and the like.
    found = sample.parse(name, _cells.TRUE_FALSE)
    if len(found.strays) and np.isnan(found.values).all():
        return None  # A column of words needs no pass over all rows.
    feature = _kinds.numeric(table, name, _cells.TRUE_FALSE)
    numbers, strays = feature.numbers, len(feature.strays)
    if strays <= max(1, _STRAY_SHARE * numbers) and numbers > strays:
        return feature
    words = _signs.distinct_count(cells.take(found.strays))
    if not strays or _signs.distinct_count(cells) - words <= max(_signs.FEW, words):
        return None  # Such as 1, 2, 3 and "more".
    expected = f"a number, like {numbers:,} others. Give --missing WORD, --categorical or --exclude"
    raise table.refusal("value", name, feature.strays, expected)
