"""What both agents can be asked. An action is given as an item: a dict with an `id`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, ClassVar, Generic, Self, TypeAlias, TypeVar

from lmcts._agents.bandit import Bandit
from lmcts._agents.ranker import Ranker
from lmcts._core.protocols import Decision
from lmcts._core.types import Seed, State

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
        """The number of `rows` of the log that it was fitted on, and their `digest`."""
        return self.agent._warm_start

    def note_warm_start(self, rows: int, digest: str) -> None:
        self.agent._warm_start = {"rows": rows, "digest": digest}

    def forget_seed(self) -> None:
        """Each load of the agent will take a new random stream."""
        self.agent._forget_seed()

    def draw_seed(self) -> int:
        """From its own random stream, so the same on each load only if it was given a seed."""
        return int(self.agent._rng.integers(2**62))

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
    def decide(self, context: Any, items: Items, slots: int, floor: float) -> list[Decision]:
        """As `Ranker.decide_slate`."""

    @abstractmethod
    def update(
        self, contexts: Any, items: Items, positions: Sequence[int] | None, **outcomes: Any
    ) -> None:
        """Learn from a batch: all of it or none. `outcomes` is `rewards=` or `costs=`."""

    @abstractmethod
    def for_deciding(self) -> A:
        """An agent that decides alike. It may be far smaller, and unfit to learn."""
