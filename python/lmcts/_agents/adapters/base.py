"""What both agents can be asked. An action is given as an item: a dict with an `id`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from copy import copy
from typing import Any, ClassVar, Generic, Self, TypeAlias, TypeVar

import numpy as np

from lmcts._agents.bandit import Bandit
from lmcts._agents.ranker import Ranker
from lmcts._core.types import Floats, Seed, State

A = TypeVar("A", bound=Bandit[Any] | Ranker)

Items: TypeAlias = Sequence[Mapping[str, Any]]
Columns: TypeAlias = Mapping[Any, Sequence[str] | None]
"""For each column that an agent has learned from, its categories, or None if it has numbers."""


class Adapter(ABC, Generic[A]):
    ranks_items: ClassVar[bool]
    """Whether it uses the items' features, and not just their ids."""

    def __init__(self, agent: A) -> None:
        self.agent = agent

    @property
    def holds_costs(self) -> bool:
        return self.agent._rewards.costs

    @property
    def warm_start(self) -> State | None:
        """How many `rows` of a log it was fitted on, their `digest`, and the items' `key`."""
        return self.agent._warm_start

    def note_warm_start(self, rows: int, digest: str, key: str) -> None:
        self.agent._warm_start = {"rows": rows, "digest": digest, "key": key}

    def forget_seed(self) -> None:
        """Each load of the agent will take a new random stream."""
        self.agent._forget_seed()

    def draw_seed(self) -> int:
        """From its own random stream, so the same on each load only if it was given a seed."""
        return int(self.agent._rng.integers(2**62))

    def reseed(self) -> None:
        """Take a new random stream from the system."""
        self.agent._reseed(None)

    def at_rest(self) -> AbstractContextManager[object]:
        """While this is held, no other thread is within a call of the agent's."""
        return self.agent._lock

    @property
    def id_column(self) -> str:
        """The name under which it has learned the items' ids."""
        return "id"

    def reseeded(self, seed: Seed) -> Self:
        """A copy. Its chains start where this one's stand, whatever was asked of other copies."""
        fresh = copy(self.agent)  # An agent's pickled state is already a deep copy.
        fresh._reseed(seed)
        return type(self)(fresh)

    @property
    @abstractmethod
    def family(self) -> str: ...

    @property
    @abstractmethod
    def known_actions(self) -> tuple[Any, ...]:
        """The only actions that it can learn of, removed ones included. Empty if it takes any."""

    @abstractmethod
    def context_columns(self) -> Columns | None:
        """None if it has learned from arrays."""

    @abstractmethod
    def item_columns(self) -> Columns | None:
        """None unless it ranks items."""

    @abstractmethod
    def decide(
        self, context: Any, items: Items, floor: float
    ) -> tuple[int, list[float], list[int]]:
        """The chosen item, each item's probability, and all of them by falling predicted reward.

        The arguments are trusted to be a dict, a list of at least one dict, and a probability.
        """

    def shortlist(
        self, context: Any, items: Items, floor: float, listed: int
    ) -> tuple[int, Floats, list[int]]:
        """As `decide` for many items: the chances are an array, and only the best are `listed`."""
        arm, chances, order = self.decide(context, items, floor)
        return arm, np.array(chances), order[:listed]

    @abstractmethod
    def fill_slots(
        self, contexts: Sequence[Any], items: Items, offers: Sequence[set[int]], floor: float
    ) -> list[tuple[int, list[float]]]:
        """For each slot in turn: its item, and each item's probability given the slots before it.

        A slot has a context of its own, and takes one of its `offers` that is still free.
        """

    @abstractmethod
    def update(
        self, contexts: Any, items: Items, positions: Sequence[int] | None, **outcomes: Any
    ) -> None:
        """Learn from a batch: all of it or none. `outcomes` is `rewards=` or `costs=`."""

    def correct(
        self,
        contexts: Sequence[Any],
        items: Items,
        positions: Sequence[int] | None,
        learned: Sequence[float],
        rewards: Sequence[float],
    ) -> None:
        """Replace the rewards that these rows were `learned` with: all of them or none."""
        if not (changed := np.flatnonzero(np.not_equal(learned, rewards)).tolist()):
            return None
        contexts, items = [contexts[at] for at in changed], [items[at] for at in changed]
        positions = None if positions is None else [positions[at] for at in changed]
        learned, rewards = [learned[at] for at in changed], [rewards[at] for at in changed]
        rule = self.agent._rewards
        with self.agent._lock:
            before, after = (rule.check(each, len(items), None) for each in (learned, rewards))
            if after.afresh:  # The earlier rows are to be forgotten, so these are new.
                return self.update(contexts, items, positions, rewards=rewards)
            self._revise(
                contexts, items, positions, np.ravel(before.rewards), np.ravel(after.rewards)
            )
            return rule.accept(after)

    @abstractmethod
    def _revise(
        self, contexts: Any, items: Items, positions: Any, before: Floats, after: Floats
    ) -> None: ...

    @abstractmethod
    def forget_rows(self, keep: int) -> None:
        """Store no row but those of the newest `keep` observations. Sums over the others stay."""

    @abstractmethod
    def for_deciding(self) -> A:
        """An agent that decides alike. It may be far smaller, and then learns less exactly."""
