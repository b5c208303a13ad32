"""The columns of `Bandit` and `Ranker`, as format 2 held them.

It counted few of the rows that format 3's rules go by, so each column is given the counts that keep
its meaning.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from lmcts._core.types import Floats, State

_IDENTIFIERS, _CATEGORICAL = 1, 2
_EXACT, _WINSORISED = 0, 2
_SETTLED_ROWS = 5
_TIME = re.compile(r"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d")


def bandit(state: State) -> State:
    record = dict(state["schema"])
    rows, has_numbers = _take(record, "rows"), _field(record, "numbers.width") > 0
    counts = _field(record, "categories.count")
    texts = record.get("categories.text", [])
    own = [texts[part] for part in _slices(counts)]
    has_categories = (counts > 0) | (_field(record, "categories.spare") >= 0)
    # Dates were categories like any other text, and so were the numbers that a text spelled.
    dates = np.array([any(map(_TIME.match, each)) for each in own], bool) & ~has_numbers
    codes = np.array([any(t.lstrip("-").isdecimal() for t in each) for each in own], bool)
    length = np.zeros(len(counts))
    length[has_numbers] = _field(record, "numbers.length")
    _columns(record, rows, np.full(len(counts), rows[0]), length, has_categories, dates)
    coded = _IDENTIFIERS * (codes & ~has_numbers)
    record["columns.coding"] = np.maximum(record["columns.coding"], coded)
    late, robust = _take(record, "numbers.late"), _take(record, "robust")
    _take(record, "numbers.has_outliers")
    named = len(counts) > 0
    record |= {
        "treatment": np.where(robust, _WINSORISED, _EXACT).astype(float),
        "rows_of_shape": np.maximum(rows, _SETTLED_ROWS) * named,
        "text.marked": np.zeros(1),
        "numbers.shifted": late,
        "numbers.flag_marks_presence": late,
        "categories.rows": np.floor(np.minimum(_field(record, "categories.weight"), rows)),
        "categories.spelled": np.ones(len(texts)),
    }
    return state | {"schema": record}


def ranker(state: State) -> State:
    """Its record has the contexts' columns and then the items'."""
    record = dict(state["model"])
    rows = _field(record, "schema.rows")
    each_rows = np.repeat(rows, _field(record, "columns.count").astype(int))
    length, has_categories = (_take(record, f"columns.{n}") for n in ("length", "has_categories"))
    record |= {
        "text.marked": np.ones(2),
        "columns.observed_rows": _take(record, "columns.rows"),
        "columns.has_group": np.ones(len(length)),
        "score.width": np.minimum(length, 1024),
    }
    # Its categories are hashed, so any column of nothing else may have held dates.
    _columns(record, rows, each_rows, length, has_categories, (has_categories > 0) & (length == 0))
    return state | {"model": record}


def _columns(
    record: State, rows: Floats, each_rows: Floats, length: Floats, has_categories: Any, coded: Any
) -> None:
    """The fields that both agents have."""
    zeros = np.zeros(len(length))
    for name in ("last_length", "length_before", "recent_rows", "length_changes", "are_bags"):
        record[f"lists.{name}"] = zeros
    sizes = _field(record, "tails.sample_size")
    needs_restart = np.zeros(len(sizes))
    needs_restart[sizes > 1] = _take(record, "tails.let_through")
    record |= {
        "columns.rows_in_all": rows,
        "waiting.count": np.zeros(len(rows)),
        "columns.text": record.pop("columns.name", []),
        "columns.spelled": zeros + 1,
        "columns.coding": _CATEGORICAL * np.maximum(_take(record, "columns.coded"), coded),
        "columns.rows": each_rows,
        "columns.number_rows": each_rows * (length > 0),
        "columns.code_rows": zeros,
        "columns.has_categories": has_categories.astype(float),
        "columns.length": length,
        "columns.for_vectors": zeros,
        "quantiser.rows": np.zeros(len(sizes)),
        "tails.needs_restart": needs_restart,
        "tails.low_fence": _take(record, "tails.low_knee"),
        "tails.high_fence": _take(record, "tails.high_knee"),
    }


def _field(record: State, name: str) -> Floats:
    return np.asarray(record.get(name, ()), np.float64)


def _take(record: State, name: str) -> Floats:
    return np.asarray(record.pop(name, ()), np.float64)


def _slices(counts: Floats) -> Iterator[slice]:
    ends = np.cumsum(counts, dtype=np.int64)
    return map(slice, ends - counts.astype(np.int64), ends)
