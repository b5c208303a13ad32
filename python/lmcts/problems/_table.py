"""From a table to a classification problem, with the same features for every agent."""

import inspect
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from lmcts import tables
from lmcts._core import checks
from lmcts._core.types import Floats
from lmcts._features import Schema, as_contexts
from lmcts.problems._classification import Classification
from lmcts.problems._options import require_known
from lmcts.tables import listed, quoted

_MAX_CATEGORIES = 32
_MAX_ENTRIES = 2**29
_FEW_CLASSES = 10


def problem(
    name: str, source: Any, *, label: str | int | None = None, raw: bool = False, **reading: Any
) -> Classification:
    """The problem of predicting one column of a file or DataFrame from the others."""
    require_known(name, reading, ["label", "raw", *inspect.signature(tables.Options).parameters])
    raw = checks.flag("raw", raw)
    table = tables.read(source, tables.Options(**reading), wanted=[label])
    column = table.names[-1] if label is None else table.find(label, "label")
    labels, classes = tables.labels(table, column, "label")
    if not 2 <= len(classes) <= max(_FEW_CLASSES, table.rows // 2):
        raise ValueError(
            f"the label, column {column!r} of {table.source}, has {len(classes):,} distinct "
            f"value{'s' * (len(classes) > 1)} in {table.rows:,} rows; expected two or more "
            "classes that repeat. Name the column that holds them with --label"
        )
    features = tables.context(table, without=[column])
    report = tables.report(table, features)
    if not any(_varies(values) for _, values in features.frame.items()):
        found = "; ".join(line.strip() for line in report)
        raise ValueError(f"no feature varies; expected one beside the label {column!r}. {found}")
    contexts = features.frame if raw else _encoded(name, features.frame)
    result = Classification(name, contexts, labels, classes)
    result.label = column
    result.report = report + _about_label(column, classes, chosen=label is not None)
    return result


def _varies(values: Any) -> bool:
    return bool((values.map(repr) if values.dtype == object else values).nunique(dropna=False) > 1)


def _about_label(column: str, classes: list[Any], chosen: bool) -> list[str]:
    lines = [f"  label {quoted(column)}: {len(classes)} classes, {listed(classes)}"]
    if not chosen:
        lines[0] += " (the last column; name another with --label)"
    spellings: dict[str, list[Any]] = {}
    for value in classes:
        plain = unicodedata.normalize("NFKC", str(value)).casefold().rstrip(".")
        spellings.setdefault(plain, []).append(value)
    alike = [values for values in spellings.values() if len(values) > 1]
    lines += [f"  {listed(values)} look alike, and count as different classes" for values in alike]
    return [tables.terminal_text(line) for line in lines]


def _encoded(name: str, frame: Any) -> Floats:
    most = min(checks.MAX_DIM - 1, _MAX_ENTRIES // len(frame))
    features: list[Any] = []
    for _, values in frame.items():
        found = _columns(values).T
        features += [feature for feature in found if feature.min() < feature.max()]
        if len(features) > most:
            raise ValueError(
                f"{name} encodes to {len(features):,} features or more; expected at most {most:,} "
                f"for {len(frame):,} rows. Leave columns out with --exclude, or give --raw"
            )
    return np.stack(features, axis=1, dtype=np.float64)


def _columns(values: Any) -> Floats:
    """One column's features, as a `Bandit` would make them, with numbers standardised.

    The schema meets the commonest categories first, so that they get the places.
    """
    schema = Schema((), _MAX_CATEGORIES, exact=True)
    frame = taught = (
        _standardised(values) if values.dtype == np.float64 else values.to_frame("value")
    )
    if values.dtype == "category":
        counts = values.value_counts(sort=False).sort_values(ascending=False, kind="stable")
        taught = counts.index.to_frame(name="value")
    schema.extend(as_contexts(taught)[0])
    rows = schema.encode(as_contexts(frame)[0])
    if values.dtype == object:
        for feature, (_, is_category) in enumerate(schema.features()):
            if not is_category:
                rows[:, feature] = _standardised(pd.Series(rows[:, feature]))["value"]
    return rows


def _standardised(values: Any) -> Any:
    """The column with its mean in place of missing values, and a flag for those.

    A column of zeros and ones is one-hot already. Scaled, a rare one would dwarf all others.
    """
    present = values.dropna()
    filled = values.fillna(present.mean())
    if present.nunique() > 1 and not present.isin((0, 1)).all():
        spread = np.ptp(present)  # Dividing by it first keeps the squares from underflowing.
        filled = (filled - present.mean()) / spread / (present / spread).std(ddof=0)
    elif present.nunique() < 2:
        filled = 0 * filled
    return filled.to_frame("value").assign(was_missing=1.0 * values.isna())
