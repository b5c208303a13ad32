"""A column as categories: its distinct values over all rows, and each row's index into them."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lmcts._core.types import Indices
from lmcts.tables import _cells
from lmcts.tables._cells import Cells
from lmcts.tables._output import quoted
from lmcts.tables._table import MAX_ACTIONS, Table

_SLIP_SHARE = 0.1
_SLIPS_SHOWN = 5


@dataclass
class Labels:
    """The values of one column.

    Attributes:
        known: An agent's own categories, which are never missing and never slips.
        values: Sorted and distinct. They are numbers if all are, and else text.
        counts: How many rows have each.
        firsts: The first row that has each.
        cells: The distinct cells, several of which may stand for one value.
        meanings: Each of those cells' index into `values`.
    """

    column: str
    known: Collection[Any]
    values: list[Any]
    counts: Indices
    firsts: Indices
    cells: Cells
    meanings: Indices

    def codes(self, table: Table) -> Indices:
        """For each row of the table, or of a part, its index into `values`; −1 if it has none."""
        meanings = np.append(self.meanings, -1)
        return np.concatenate(
            [
                meanings[_positions(part.cells(self.column, self.known), self.cells)]
                for part in table.parts(columns=[self.column])
            ]
        )

    def mend_slips(self, table: Table, what: str) -> list[str]:
        """Take each rare spelling of a value as its usual one. Returns notes that say so."""
        meant = np.arange(len(self.values))
        for group in spellings(self.values):
            usual = max(group, key=self.counts.__getitem__)
            for index in group:
                rare = self.counts[index] <= _SLIP_SHARE * self.counts[usual]
                if rare and self.values[index] not in self.known:
                    meant[index] = usual
        slips = np.flatnonzero(meant != np.arange(len(meant)))
        notes = [
            f"took {what} {quoted(self.values[slip])} as {quoted(self.values[meant[slip]])}, "
            f"from {table.where(self.firsts[slip])}"
            for slip in slips[:_SLIPS_SHOWN]
        ]
        if len(slips) > _SLIPS_SHOWN:
            notes[-1] += f", and likewise {len(slips) - _SLIPS_SHOWN:,} more"
        kept, renumbered = np.unique(meant, return_inverse=True)
        self.values, self.firsts = [self.values[index] for index in kept], self.firsts[kept]
        self.counts = np.bincount(renumbered, self.counts).astype(np.int64)
        self.meanings = renumbered[self.meanings]
        return notes


def label_set(
    table: Table, column: str, role: str, known: Collection[Any] = (), limit: int = MAX_ACTIONS
) -> Labels:
    """The actions or classes in a column that has one in every row."""
    found = survey(table, column, limit, f"Is it the {role}?", known, needed=role)
    table.notes += found.mend_slips(table, f"the {role}")
    return found


def labels(table: Table, column: str, role: str) -> tuple[Indices, list[Any]]:
    """Each row's index into the sorted distinct values of `label_set`, and those."""
    found = label_set(table, column, role)
    return found.codes(table), found.values


def survey(
    table: Table,
    column: str,
    limit: int,
    advice: str,
    known: Collection[Any] = (),
    needed: str | None = None,
) -> Labels:
    """One pass over a column. `needed` is its role, if every row must have a value."""
    distinct: Cells = None
    counts = firsts = np.zeros(0, np.int64)
    for part in table.parts(columns=[column]):
        cells = part.cells(column, known)
        if pa.types.is_nested(cells.type):
            raise ValueError(f"column {quoted(column)} holds lists; expected one value a row")
        own = pc.unique(cells).drop_null()
        distinct = own if distinct is None else pc.unique(pa.concat_arrays([distinct, own]))
        if len(distinct) > limit:
            raise ValueError(
                f"column {quoted(column)} has {'at least ' * (part.rows < table.rows)}"
                f"{len(distinct):,} distinct values; expected at most {limit:,}. {advice}"
            )
        positions = _positions(cells, distinct)
        if needed and cells.null_count:
            gaps = np.flatnonzero(positions < 0)
            raise part.refusal(needed, column, gaps, "a value in every row")
        fresh = np.flatnonzero(positions >= len(counts))
        first = fresh[np.unique(positions[fresh], return_index=True)[1]]
        firsts = np.append(firsts, first + part.start)
        counts = np.pad(counts, (0, len(first)))
        counts += np.bincount(positions + 1, minlength=len(counts) + 1)[1:]
    found = _typed(distinct)
    values = sorted(set(found))
    ranks = {value: rank for rank, value in enumerate(values)}
    meanings = np.array([ranks[value] for value in found], dtype=np.int64)
    counts = np.bincount(meanings, counts).astype(np.int64)
    firsts = firsts[np.unique(meanings, return_index=True)[1]]
    return Labels(column, known, values, counts, firsts, distinct, meanings)


def _positions(cells: Cells, distinct: Cells) -> Any:
    return pc.fill_null(pc.index_in(cells, distinct), -1).to_numpy()


def _typed(distinct: Cells) -> list[Any]:
    """3, 3.0 and "3" are one value. Codes such as "007" and "1.10" beside "1.1" stay text."""
    if pa.types.is_float32(distinct.type):
        distinct = distinct.cast(pa.string())  # 0.1, and not 0.10000000149.
    texts = [_cells.as_text(value) for value in distinct.to_pylist()]
    if all(re.fullmatch(r"-?(0|[1-9]\d{0,30})([.,]0{1,2})?", text) for text in texts):
        return [int(re.split("[.,]", text)[0]) for text in texts]
    if all(text.lower() in _cells.TRUE_FALSE for text in texts):
        return [text.lower() == "true" for text in texts]
    if all(re.fullmatch(r"-?(0|[1-9]\d*)([.,]\d+)?", text) for text in texts):
        numbers = [float(text.replace(",", ".")) for text in texts]
        if len(set(numbers)) == len(numbers):
            return numbers
    return list(map(_cells.plain_text, texts))


def spelling_key(value: object) -> str:
    """The same for values that differ only in letter case, letter width or a final point."""
    key = unicodedata.normalize("NFKC", str(value)).casefold().rstrip(".")
    return key if len(key) > 1 else str(value)  # "a" and "A" may well be two classes.


def spellings(values: Sequence[Any]) -> list[list[int]]:
    """Groups of values that have one `spelling_key`."""
    groups: dict[str, list[int]] = {}
    for index, value in enumerate(values):
        groups.setdefault(spelling_key(value), []).append(index)
    return [group for group in groups.values() if len(group) > 1]
