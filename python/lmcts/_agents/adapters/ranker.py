"""A `Ranker`, which takes the items as they are."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np

from lmcts._agents import ranker_input
from lmcts._agents.adapters.base import Adapter, Columns, Items
from lmcts._agents.ranker import Ranker
from lmcts._agents.selection import DRAWS
from lmcts._core import checks
from lmcts._core.types import Floats, Indices
from lmcts._features import RARE_COLUMN
from lmcts._saving import Stored


class RankerAdapter(Adapter[Ranker]):
    ranks_items = True

    @property
    def family(self) -> str:
        return self.agent.family

    @property
    def known_actions(self) -> tuple[Any, ...]:
        return ()

    @cached_property
    def id_column(self) -> str:
        """That of the table of items that it was fitted on.

        An older file does not say, but where it has one column of categories, that is the one.
        """
        if self.warm_start and "key" in self.warm_start:
            return str(self.warm_start["key"])
        columns = self.item_columns() if self.warm_start else {}
        named = [name for name, categories in columns.items() if categories is not None]
        return str(named[0]) if len(named) == 1 else "id"

    def context_columns(self) -> Columns:
        return self._columns(of_items=False)

    def item_columns(self) -> Columns:
        return self._columns(of_items=True)

    def _columns(self, *, of_items: bool) -> Columns:
        """A Ranker hashes its categories, so it has no list of them."""
        with self.agent._lock:
            columns = self.agent._native.columns(of_items)
        return {
            name: None if numbers else ()
            for name, _, _, numbers, combined in columns
            if not combined and name != RARE_COLUMN
        }

    def decide(
        self, context: Any, items: Items, floor: float
    ) -> tuple[int, list[float], list[int]]:
        arm, chances, order = self.shortlist(context, items, floor, len(items))
        return arm, chances.tolist(), order

    def shortlist(
        self, context: Any, items: Items, floor: float, listed: int
    ) -> tuple[int, Floats, list[int]]:
        """As `decide` for many items: the chances are an array, and only the best are `listed`."""
        with self.agent._lock:
            return self.agent._native.decide_in_order(context, items, DRAWS, floor, listed)

    def fill_slots(
        self, contexts: Sequence[Any], items: Items, offers: Sequence[set[int]], floor: float
    ) -> list[tuple[int, list[float]]]:
        """One call reads the items, and ranks them under many draws in each slot's context.

        Each draw then votes for the best item that its slot may still take.
        """
        asked, _, offered, count = ranker_input.request(contexts, items)
        barred = max(count - len(offer) + before for before, offer in enumerate(offers))
        with self.agent._lock:
            rankings = self.agent._native.rank(asked, offered, min(barred + 1, count), DRAWS, None)
            uniforms = self.agent._rng.random(len(offers))
        filled: list[tuple[int, list[float]]] = []
        for ranked, offer, uniform in zip(rankings, offers, uniforms, strict=True):
            is_open = np.zeros(count, bool)
            is_open[list(offer.difference(arm for arm, _ in filled))] = True
            votes = np.bincount(ranked[range(DRAWS), is_open[ranked].argmax(1)], minlength=count)
            chances = np.minimum((1 - floor) * votes / DRAWS + floor * is_open / is_open.sum(), 1)
            ends = chances.cumsum()
            filled.append((int(ends.searchsorted(uniform * ends[-1], "right")), chances.tolist()))
        return filled

    def update(
        self, contexts: Any, items: Items, positions: Sequence[int] | None, **outcomes: Any
    ) -> None:
        self.agent.update(contexts, items, position=positions, **outcomes)

    def _revise(
        self, contexts: Any, items: Items, positions: Any, before: Floats, after: Floats
    ) -> None:
        contexts, played, count = ranker_input.rows(contexts, items, after)
        placed = None if positions is None else ranker_input.positions(positions, count)
        self.agent._native.learn(contexts, played, count, after, None, placed, before)

    def forget_rows(self, keep: int) -> None:
        with self.agent._lock:
            self.agent._native.forget_rows(keep)

    def for_deciding(self) -> Ranker:
        """Without the stored rows."""
        ranker, light = self.agent, Ranker.__new__(Ranker)
        with ranker._lock:
            Stored.__init__(light, deepcopy(ranker._rng))
            light._options, light._warm_start = ranker._options, ranker._warm_start
            light._rewards, light._native = deepcopy(ranker._rewards), ranker._native.without_rows()
        return light

    def rankings(self, context: Any, items: Any, k: int, draws: int) -> Indices:
        """(draws, k): what `rank` gives, so many times over."""
        context, items, count = ranker_input.one_request(context, items)
        k, draws = checks.integer("k", k, highest=count), checks.integer("draws", draws)
        with self.agent._lock:
            places: Indices = self.agent._native.rank(context, items, k, draws, None)[0]
        return places
