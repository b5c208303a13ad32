"""A `Ranker`, which takes the items as they are."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from lmcts._agents import ranker_input
from lmcts._agents.adapters.base import Adapter, Columns, Items
from lmcts._agents.ranker import Ranker
from lmcts._core import checks
from lmcts._core.protocols import Decision
from lmcts._core.types import Indices
from lmcts._features import RARE_COLUMN
from lmcts._saving import Stored

_BOOLEANS = ("0", "1")
"""A Ranker hashes its categories, so it has no list of them. This is how it spells a bool."""


class RankerAdapter(Adapter[Ranker]):
    ranks_items = True

    @property
    def family(self) -> str:
        return self.agent.family

    @property
    def known_actions(self) -> tuple[Any, ...]:
        return ()

    def context_columns(self) -> Columns:
        return self._columns(of_items=False)

    def item_columns(self) -> Columns:
        return self._columns(of_items=True)

    def _columns(self, *, of_items: bool) -> Columns:
        with self.agent._lock:
            columns = self.agent._native.columns(of_items)
        return {
            name: None if numbers else _BOOLEANS
            for name, _, _, numbers, combined in columns
            if not combined and name != RARE_COLUMN
        }

    def decide(self, context: Any, items: Items, slots: int, floor: float) -> list[Decision]:
        return self.agent.decide_slate(context, items, slots, floor=floor)

    def update(
        self, contexts: Any, items: Items, positions: Sequence[int] | None, **outcomes: Any
    ) -> None:
        self.agent.update(contexts, items, position=positions, **outcomes)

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
