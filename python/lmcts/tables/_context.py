"""Decides which columns are features, and of which kind, and says so."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lmcts._core.types import Floats, Indices
from lmcts.tables import _cells
from lmcts.tables._output import counted, listed, quoted, terminal_text
from lmcts.tables._table import Parsed, Table, holds_numbers

MAX_CATEGORIES = 1000

_FEW = 20  # As many distinct values as could well be codes.
_STRAY_SHARE = 0.05
_SAMPLE = 1000
_ROW_NAME = re.compile(r"unnamed \d+|index|idx|index level \d+|row( ?(id|no|num|number|nr))?")
_ID_NAME = re.compile(r"(.* )?(id|uid|uuid|guid)|id .*|(user|session|request|event|customer)id")
_TIME_NAME = re.compile(r"(.* )?(timestamp|datetime|date|ts)( (utc|s|ms|us|ns))?|.*ed at")


@dataclass
class Context:
    """The features of a table.

    Attributes:
        frame: Columns of float64, with NaN for missing, and of pandas categories of text.
        left_out: Why each of the other columns is no feature.
        notes: Cells that were not taken as they stand.
        included: The columns that the user asked to keep.
    """

    frame: pd.DataFrame
    left_out: dict[str, str]
    notes: list[str]
    included: Collection[str] = ()

    @property
    def numeric(self) -> list[str]:
        return list(self.frame.columns[self.frame.dtypes == np.float64])

    @property
    def categorical(self) -> list[str]:
        return list(self.frame.columns[self.frame.dtypes != np.float64])

    def leave_out(self, name: str, reason: str) -> None:
        del self.frame[name]
        self.left_out[name] = _kept_by_flag(reason)


def context(table: Table, without: Collection[str]) -> Context:
    """The features among a table's columns, less those that have another role."""
    options = table.options
    excluded = _named(table, options.exclude, "--exclude")
    categorical = _named(table, options.categorical, "--categorical")
    included = _named(table, options.include, "--include") | categorical
    found: dict[str, Any] = {}
    notes: list[str] = []
    for name in (name for name in table.names if name not in without):
        if name in excluded:
            found[name] = "excluded"
        elif name in categorical:
            found[name] = _categories(table, name)
        else:
            found[name] = _feature(table, name, name in included, notes)
    left_out = {name: reason for name, reason in found.items() if isinstance(reason, str)}
    columns = {name: values for name, values in found.items() if name not in left_out}
    return Context(_frame(table, columns), left_out, notes, included)


def known_context(
    table: Table, without: Collection[str], known: Mapping[Any, Sequence[str] | None]
) -> Context:
    """The columns that an agent has learned from, under its names and spelled its way.

    `known` has each column's categories, or None if it is numeric.
    """
    excluded = _named(table, table.options.exclude, "--exclude")
    left_out = {name: "not used by the policy" for name in table.names if name not in without}
    columns: dict[Any, Any] = {}
    notes: list[str] = []
    for key, categories in known.items():
        found = [name for name in table.matches(key) if name in left_out and name not in excluded]
        if len(found) != 1:
            raise ValueError(
                f"the policy uses a column {quoted(key)}; expected it in the context of "
                f"{table.source}: {listed([name for name in left_out if name not in excluded], 25)}"
            )
        del left_out[found[0]]
        if categories is None:
            columns[key] = _known_numbers(table, found[0], notes)
        else:
            columns[key] = _known_categories(table, found[0], categories)
    return Context(_frame(table, columns), left_out, notes)


def _frame(table: Table, columns: dict[Any, Any]) -> pd.DataFrame:
    return pd.DataFrame(columns, index=pd.RangeIndex(table.rows), copy=False)


def report(table: Table, features: Context) -> list[str]:
    """Lines that say how a table was read, safe to print."""
    lines = [f"Read {counted(table.rows, 'row')} from {table.source} ({'; '.join(table.form)})"]
    for kind, names in (("numeric", features.numeric), ("categorical", features.categorical)):
        lines.append(
            f"  {counted(len(names), f'{kind} column')}{': ' * bool(names)}{listed(names)}"
        )
    reasons: dict[str, list[str]] = {}
    for name, reason in features.left_out.items():
        reasons.setdefault(reason, []).append(name)
    lines += [f"  left out {listed(names)}: {reason}" for reason, names in reasons.items()]
    if gaps := [name for name, column in features.frame.items() if column.hasnans]:
        lines.append(f"  values are missing in {listed(gaps)}")
    lines += [f"  {note}" for note in (*table.notes, *features.notes)]
    return [terminal_text(line) for line in lines]


def _named(table: Table, names: Iterable[object], argument: str) -> set[str]:
    """Each entry is a column, or several with commas between."""
    parts = (str(name).split(",") if not table.matches(name) else [name] for name in names)
    return {table.find(name, argument) for part in parts for name in part}


def _feature(table: Table, name: str, included: bool, notes: list[str]) -> Any:
    """Numbers, categories, or the reason to leave the column out."""
    cells = table.cells(name)
    if pa.types.is_nested(cells.type):
        return "lists"
    if cells.null_count == len(cells):
        return "empty"
    words = _words(name)
    if pa.types.is_temporal(cells.type) or _mostly_moments(cells):
        return _categories(table, name) if included else _kept_by_flag("dates or times")
    if not (_cells.is_text(cells) or holds_numbers(cells)):
        return "neither numbers nor text"
    if not included and _ROW_NAME.fullmatch(words) and _distinct(cells) > _FEW:
        return _kept_by_flag("row numbers")
    if not included and _ID_NAME.fullmatch(words):
        return _kept_by_flag("identifiers, by the name", "--categorical")
    parsed = None if name in table.declared else _as_numbers(table, name, cells)
    if not included:
        if parsed is None:
            reason = _naming_text(cells, words)
        else:
            reason = _counter(parsed.values, words, name in table.unnamed)
        if reason:
            return _kept_by_flag(reason)
    if parsed is None:
        return _categories(table, name)
    _note_strays(table, name, parsed, notes)
    return parsed.values


def _kept_by_flag(reason: str, flag: str = "--include") -> str:
    return f"{reason} (keep with {flag})"


def _words(name: str) -> str:
    """A name in lower case with spaces between its words, whether userId or USER_ID."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.sub(r"[\W_]+", " ", spaced).strip().lower()


def _distinct(cells: _cells.Cells) -> int:
    return len(pc.unique(cells).drop_null())


def _naming_text(cells: _cells.Cells, words: str) -> str | None:
    """What this text is, if it names things or tells the time."""
    present, distinct = len(cells) - cells.null_count, _distinct(cells)
    if _TIME_NAME.fullmatch(words) and distinct > 2:
        return "dates or times"
    unique = distinct > max(_FEW, present / 2) or distinct == present >= _FEW / 2
    return "identifiers or free text" if unique else None


def _mostly_moments(cells: _cells.Cells) -> bool:
    if not _cells.is_text(cells):
        return False
    sample = cells.drop_null()[:100].to_pylist()
    return sum(map(_cells.is_moment, sample)) > 0.8 * len(sample)


def _as_numbers(table: Table, name: str, cells: _cells.Cells) -> Parsed | None:
    """The column as numbers, or None if it holds categories."""
    if _cells.is_text(cells):
        sample = cells.drop_null()[:_SAMPLE].to_pylist()
        if all(map(str.isdecimal, sample)) and any(len(s) > 2 and s[0] == "0" for s in sample):
            return None  # Postcodes and the like.
    parsed = table.parse(name, _cells.TRUE_FALSE)
    numbers, strays = np.count_nonzero(~np.isnan(parsed.values)), len(parsed.strays)
    if not _cells.is_text(cells) or (strays <= max(1, _STRAY_SHARE * numbers) and numbers > strays):
        return parsed
    words = _distinct(cells.take(parsed.strays))
    if _distinct(cells) - words <= max(_FEW, words):
        return None  # Such as 1, 2, 3 and "more".
    expected = f"a number, like {numbers:,} others. Give --missing WORD, --categorical or --exclude"
    raise table.refusal("value", name, parsed.strays, expected)


def _counter(values: Floats, words: str, unnamed: bool) -> str | None:
    """What these numbers are, if they count rows, name things or tell the time."""
    values = values[~np.isnan(values)]
    if not len(values):
        return "no finite numbers"
    steps = np.diff(values)
    ordered = bool((steps >= 0).all() or (steps <= 0).all())
    low, high = values.min(), values.max()
    epoch = any(0.9e9 * unit < low < high < 2.5e9 * unit for unit in (1, 1e3, 1e6, 1e9))
    if _TIME_NAME.fullmatch(words) and low > 10_000:
        return "dates or times"
    if epoch and (ordered or "time" in words or high - low < 0.05 * low):
        return "dates or times"
    if 19_000_101 <= low <= high <= 21_001_231 and _calendar(values):
        return "dates or times"
    if (values != np.rint(values)).any() or len(np.unique(values)) < len(values):
        return None
    if unnamed or _ROW_NAME.fullmatch(words):
        return "row numbers"
    if len(values) >= _FEW / 2 and (ordered or high - low < 1.1 * len(values)):
        return "row numbers"
    # Amounts differ in length and repeat; serial numbers do neither.
    serial = len(values) > _FEW and low >= 1e7 and len(f"{low:.0f}") == len(f"{high:.0f}")
    return "identifiers" if serial else None


def _calendar(values: Floats) -> bool:
    """Whether all could be dates written like 20240131."""
    months, days = np.divmod(values % 10_000, 100)
    return bool(((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)).all())


def _known_numbers(table: Table, name: str, notes: list[str]) -> Floats:
    parsed = table.parse(name, _cells.TRUTHS)
    if len(parsed.strays) > max(1, _STRAY_SHARE * table.rows):
        raise table.refusal("value", name, parsed.strays, "a number, as the policy learned from")
    _note_strays(table, name, parsed, notes)
    return parsed.values


def _note_strays(table: Table, name: str, parsed: Parsed, notes: list[str]) -> None:
    if len(parsed.strays):
        shown = [f"{table.cell(name, row)} in {table.where(row)}" for row in parsed.strays[:3]]
        rest = f" and {len(parsed.strays) - 3:,} more" if len(parsed.strays) > 3 else ""
        notes.append(f"in numeric column {quoted(name)}, took as missing: {', '.join(shown)}{rest}")


def _categories(table: Table, name: str) -> Any:
    codes, values = table.categories(name, MAX_CATEGORIES, "Leave it out with --exclude")
    return _categorical(codes, [_cells.as_text(+v if isinstance(v, bool) else v) for v in values])


def _known_categories(table: Table, name: str, known: Sequence[str]) -> Any:
    codes, values = table.categories(name, table.rows, "", known)
    spellings = {_cells.as_category(text): text for text in known} | {text: text for text in known}
    texts = [spellings.get(v) or spellings.get(_cells.as_category(v), str(v)) for v in values]
    return _categorical(codes, texts)


def _categorical(codes: Indices, texts: list[str]) -> Any:
    merged, distinct = pd.factorize(np.array(texts, dtype=object))
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], pd.Index(distinct, dtype=object))
