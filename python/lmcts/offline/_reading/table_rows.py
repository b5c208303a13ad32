"""Turns a table's parts into blocks, and refuses the cells that make no sense."""

from dataclasses import replace
from typing import Any

import numpy as np

from lmcts import tables
from lmcts._core.families import FAMILIES
from lmcts._core.types import Floats, Indices
from lmcts.offline._log import subjects
from lmcts.offline._log.block import Block, Flags, objects
from lmcts.offline._log.log import Known
from lmcts.offline._reading import item_tables

_SMALLEST_PROPENSITY = 1e-50
_MAX_SLOT = 1000


class TableRows:
    """`columns` has the name of each role's column.

    Attributes:
        key: The field that names an item, where a column holds the items.
        blanks: How many rewards have been blank so far.
        catalogue: If it is set, completes the blocks with candidates.
    """

    def __init__(
        self,
        table: tables.Table,
        columns: dict[str, str],
        family: str | None,
        known: Known,
        *,
        has_items: bool,
        learns_costs: bool,
        blank_reward: str | None,
    ) -> None:
        self._blank_reward, self.blanks = blank_reward, 0
        self._columns, self._family, self._learns_costs = columns, family, learns_costs
        self._slate: str | None = None
        self._placed: list[int] = []
        self.catalogue: item_tables.Catalogue | None = None
        self._names = item_tables.Names()
        self._labels = self._offers = None
        self.key = "id"
        self.offers_vary = bool({"available", "items"} & columns.keys())
        if "items" in columns:
            (first,) = tables.items(next(table.parts(1, [columns["items"]])), columns["items"])
            if any(columns["action"] in item for item in first):
                self.key = columns["action"]
        else:
            limit = item_tables.MAX_ITEMS if has_items else tables.MAX_ACTIONS
            self._labels = tables.label_set(
                table, columns["action"], "action", known.actions, limit=limit
            )
            if "available" in columns:
                self._offers = tables.Offers(table, columns["available"], self._labels.values)
        self._first_slot = 0
        if "position" in columns:
            parts = table.parts(columns=[columns["position"]])
            self._first_slot = min(1, *(int(self._slots(part).min()) for part in parts))

    @property
    def actions(self) -> list[Any]:
        """With a column of items, those that have been played so far."""
        return list((self._offers or self._labels or self._names).values)

    def block(self, part: tables.Table) -> Block:
        """With offers and candidates from the table's own columns. No row follows another."""
        columns = self._columns
        candidates = chosen = offers = None
        if self._labels is None:
            lists = tables.items(part, columns["items"])
            chosen = item_tables.chosen_among(part, columns["action"], lists, self.key)
            taken = [items[index] for items, index in zip(lists, chosen, strict=True)]
            candidates, played = objects(lists), self._names.codes(taken, self.key)
        else:
            played = self._labels.codes(part)
        if self._offers is not None:
            offers = self._offers.mask(part)
            if len(rows := np.flatnonzero(~offers[np.arange(part.rows), played])):
                expected = f"one of those on offer: {part.cell(columns['available'], rows[0])}"
                raise part.refusal("action", columns["action"], rows, expected)
        return Block(
            played,
            np.nan_to_num(self._rewards(part)),
            self._propensities(part) if "propensity" in columns else None,
            np.zeros(part.rows, bool),
            self._slots(part) - self._first_slot if "position" in columns else None,
            offers=offers,
            candidates=candidates,
            chosen=chosen,
        )

    def next_outcomes(self, part: tables.Table, subject: str | None, *, uniform: bool) -> Block:
        """For each part of the table in turn, since a slate may run on into the next."""
        block = self.block(part)
        choices = self.choices(block)
        if "slate" in self._columns:
            choices -= self._follow_slates(part, block)
        if uniform and block.propensities is None:
            block.propensities = 1 / choices
        if subject is not None:
            block.subjects = subjects.keys(part.cells(subject).to_pylist(), part.start)
        if self._blank_reward:
            blank = np.isnan(self._rewards(part))
            self.blanks += int(blank.sum())
            if self._blank_reward == "skip":
                block = replace(block, kept=np.arange(part.rows))[~blank]
        return block.outcomes()

    def choices(self, block: Block) -> Indices:
        """How many actions each row had on offer."""
        if block.candidates is not None:
            return np.array([len(items) for items in block.candidates])
        if block.offers is not None:
            return np.asarray(block.offers.sum(axis=1))
        return np.full(len(block), len(self.actions))

    def offered(self, block: Block) -> Indices | None:
        """Each row's actions on offer, end to end; −1 if never played. None if all always are."""
        if block.candidates is not None:
            return self._names.known([i for items in block.candidates for i in items], self.key)
        return None if block.offers is None else np.nonzero(block.offers)[1]

    def _follow_slates(self, part: tables.Table, block: Block) -> Indices:
        """Sets `follows` and `positions`. Returns how many on offer each slate had placed."""
        columns = self._columns
        names = item_tables.names_in(part, columns["slate"], "slate")
        slots, taken = np.zeros((2, len(block)), np.int64)
        offered = self.offered(block)
        offers = None if offered is None else np.split(offered, np.cumsum(self.choices(block)))
        for row, (name, played) in enumerate(zip(names, block.played.tolist(), strict=True)):
            if name != self._slate:
                self._slate, self._placed = name, []
            if played in self._placed:
                expected = "an item that its slate has not shown already"
                raise part.refusal("action", columns["action"], [row], expected)
            slots[row] = len(self._placed)
            if slots[row] > _MAX_SLOT:
                expected = f"a slate of at most {_MAX_SLOT:,} rows"
                raise part.refusal("slate", columns["slate"], [row], expected)
            taken[row] = slots[row] if offers is None else len({*self._placed} & {*offers[row]})
            self._placed.append(played)
        if block.positions is not None and len(rows := np.flatnonzero(block.positions != slots)):
            expected = "each slate's rows together, from its first slot on and with none missing"
            raise part.refusal("position", columns["position"], rows, expected)
        block.follows, block.positions = slots > 0, slots
        return taken

    def completed(self, features: tables.Context, part: tables.Table, outcomes: Block) -> Block:
        kept = slice(None) if outcomes.kept is None else outcomes.kept
        block = replace(outcomes, contexts=features.frame_of(part).iloc[kept])
        if self._offers is not None:
            block.offers = self._offers.mask(part)[kept]
        if "items" in self._columns:
            block.candidates = objects(tables.items(part, self._columns["items"]))[kept]
        return self.catalogue.completed(block) if self.catalogue else block

    def _rewards(self, part: tables.Table) -> Floats:
        """NaN where one is blank, if the user has said what that means."""
        role = "cost" if "cost" in self._columns else "reward"
        parsed, expected = (
            part.parse(self._columns[role], tables.TRUTHS),
            "a number, true/false or yes/no",
        )
        values = parsed.values
        if len(parsed.strays):
            raise part.refusal(role, self._columns[role], parsed.strays, expected)
        if not self._blank_reward and len(rows := np.flatnonzero(np.isnan(values))):
            advice = "Give --blank-reward zero if blanks earned nothing, or --blank-reward skip"
            raise part.refusal(role, self._columns[role], rows, f"{expected}. {advice}")
        rewards = 0.0 - values if role == "cost" else values + 0.0  # −0 becomes 0.
        learned = values if self._learns_costs else rewards
        allowed = FAMILIES[self._family or "gaussian"]
        if len(rows := np.flatnonzero((learned < allowed.lowest) | (learned > allowed.highest))):
            kind = "a reward = -cost of " if role == "cost" and not self._learns_costs else ""
            expected = f"{kind}{allowed.lowest:g} to {allowed.highest:g} for the {self._family}"
            raise part.refusal(role, self._columns[role], rows, f"{expected} family")
        return rewards

    def _propensities(self, part: tables.Table) -> Floats:
        column = self._columns["propensity"]
        values = part.parse(column, {}).values
        if len(rows := np.flatnonzero(~((values > 0) & (values <= 1)))):
            raise part.refusal("propensity", column, rows, "a probability above 0 and at most 1")
        if len(rows := np.flatnonzero(values < _SMALLEST_PROPENSITY)):
            raise part.refusal("propensity", column, rows, f"at least {_SMALLEST_PROPENSITY:g}")
        return values

    def _slots(self, part: tables.Table) -> Indices:
        column = self._columns["position"]
        values = part.parse(column, {}).values
        if len(rows := np.flatnonzero(~are_slots(values))):
            raise part.refusal("position", column, rows, f"a whole number from 0 to {_MAX_SLOT:,}")
        return values.astype(np.int64)


def are_slots(values: Floats) -> Flags:
    return np.isin(values, np.arange(_MAX_SLOT + 1))
