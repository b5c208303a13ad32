"""A user's log, checked and ready to be passed over as often as needed."""

import hashlib
import logging
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from lmcts._core.families import FAMILIES
from lmcts.offline._log.block import Block, joined, regrouped
from lmcts.tables import Spool, terminal_text

ROWS_AT_ONCE = 16_384
ITEM_ROWS_AT_ONCE = 1024
_BLOCKS_IN_A_PILE = 8

LOGGER = logging.getLogger("lmcts.offline")
"""Gets the report on how a table was read, before the long part of the work."""


@dataclass(kw_only=True)
class Roles:
    """What the user has said of the columns that are no context."""

    action: str | int | None = None
    reward: str | int | None = None
    cost: str | int | None = None
    propensity: str | int | None = None
    uniform: bool = False
    available: str | int | None = None
    items: Any = None
    position: str | int | None = None
    slate: str | int | None = None
    blank_reward: str | None = None
    subject: str | int | None = None


@dataclass
class Known:
    """What an agent has learned from: actions, each column's categories, and the items' key."""

    actions: Sequence[Any] = ()
    columns: Mapping[Any, Sequence[str] | None] | None = None
    item_columns: Mapping[Any, Sequence[str] | None] | None = None
    ranks_items: bool = False
    key: str = "id"


@dataclass
class Log:
    """The narrow columns are spooled, and the wide ones are read again when they are needed.

    Attributes:
        outcomes: The log's parts, without their wide fields.
        sources: Gives what each of them was read from.
        completed: Adds the contexts, offers and candidates to a part, from its source.
        block_rows: How many complete rows to take at once.
        actions: Their names.
        has_items: Whether the rows have candidates, for a `Ranker`.
        key: The field that names an item.
        fixed_offer: Whether every action is taken to have been on offer in every row.
        has_propensities: False if it can only be learned from.
        has_costs: Whether its rewards are negated costs.
        learns_costs: Whether an agent that is fitted on it should hold costs.
        design_effect: Above 1 where subjects keep their action: how many rows share one draw of it.
        poolable: Whether its base rate moved, but not the actions' differences.
        categories: The categorical columns, and how many categories each has.
        report: Lines that say how it was read.
        mended: The report's notes on rows and cells that were not taken as they stand.
        cautions: What the user should look into.
        doubts: Signs that the propensities are untrue, so that no verdict is given.
    """

    outcomes: Spool[Block]
    sources: Callable[[], Iterable[Any]]
    completed: Callable[[Any, Block], Block]
    block_rows: int
    rows: int
    actions: list[Any]
    family: str
    has_items: bool = False
    key: str = "id"
    fixed_offer: bool = False
    has_propensities: bool = True
    has_costs: bool = False
    learns_costs: bool = False
    design_effect: float = 1.0
    poolable: bool = False
    categories: dict[str, int] = field(default_factory=dict)
    report: list[str] = field(default_factory=list)
    mended: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and highest reward that the family allows."""
        low, high = FAMILIES[self.family].lowest, FAMILIES[self.family].highest
        return (-high, 0.0 - low) if self.learns_costs else (low, high)

    @property
    def kind(self) -> str:
        """A word for its rewards."""
        return "real-valued" if self.family == "auto" else self.family

    def warn(self, cautions: Iterable[str]) -> None:
        """Tells a public function's caller of these, and of what the reader skipped."""
        for caution in (*self.mended, *cautions):
            warnings.warn(terminal_text(caution), stacklevel=3)

    def blocks(
        self, rows: range | None = None, size: int | None = None, *, complete: bool = True
    ) -> Iterator[Block]:
        """These rows, or all, cut in a way that depends on nothing else."""
        rows = range(self.rows) if rows is None else rows
        return regrouped(self._parts(rows, complete), size or self.block_rows)

    def _parts(self, rows: range, complete: bool) -> Iterator[Block]:
        sources, start = iter(self.sources() if complete else ()), 0
        for part in self.outcomes:
            if start >= rows.stop:
                return
            source = next(sources, None)
            if len(part) and start + len(part) > rows.start:
                whole = self.completed(source, part) if complete else part
                yield whole[max(0, rows.start - start) : rows.stop - start]
            start += len(part)

    def cut_from(self, row: int) -> int:
        """The first row from this one on at which the log can be split."""
        for part in self._parts(range(row, self.rows), complete=False):
            if len(cuts := part.cuts()):
                return row + int(cuts[0])
            row += len(part)
        return row

    def digest(self, rows: int) -> str:
        """Tells the first rows from others, whatever format they were saved in."""
        parts = partial(self._parts, range(rows), complete=False)
        present = np.zeros(len(self.actions), bool)
        for part in parts():
            present[part.played] = True
        names = [str(self.actions[index]) for index in np.flatnonzero(present)]
        digest, ranks = hashlib.sha256(repr(names).encode()), np.cumsum(present) - 1
        for part in parts():
            digest.update(ranks[part.played].astype("<i8").tobytes())
        for part in parts():  # Formats differ in the last digits.
            digest.update(np.arcsinh(part.rewards).astype("<f4").tobytes())
        return digest.hexdigest()

    def shuffled(self, rng: np.random.Generator) -> Self:
        """Its slates in a random order, or its subjects if they keep their action.

        They are dealt into piles by a random key, and each pile is sorted by it.
        """
        count, salt = -(-self.rows // (_BLOCKS_IN_A_PILE * self.block_rows)), rng.integers(2**62)
        by_subject = self.design_effect > 1

        def keys(block: Block) -> Any:
            if by_subject:
                return pd.util.hash_array(block.units() ^ salt)
            return rng.integers(2**62, size=len(block))[block.slates()]

        pieces: Spool[Block] = Spool()
        for block in self.blocks():
            piles = keys(block) % count
            for pile in range(count):
                pieces.append(block[piles == pile])

        def mixed(pile: int) -> Block:
            block = joined([pieces[number] for number in range(pile, len(pieces), count)])
            block = block[np.argsort(keys(block), kind="stable")]
            if by_subject:
                block.tied = np.diff(block.units(), prepend=-1) == 0
            return block

        parts = Spool(regrouped(map(mixed, range(count)), self.block_rows))
        outcomes = Spool(map(Block.outcomes, parts))
        return replace(self, outcomes=outcomes, sources=parts.__iter__, completed=lambda p, _: p)
