"""What the experiment runner asks of an agent, and what `decide` answers."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable


@runtime_checkable
class Agent(Protocol):
    """Chooses among arms that each have their own features."""

    def choose(self, arms: Any, /) -> Any:
        """The index of the row of `arms` to play."""

    def update(self, features: Any, rewards: Any, /) -> None:
        """Learn that the arm with these features earned this reward."""


@runtime_checkable
class ContextAgent(Protocol):
    """Chooses among named actions, given one context."""

    def choose(self, context: Any, /) -> Any:
        """The action to play."""

    def update(self, context: Any, actions: Any, rewards: Any, /) -> None:
        """Learn that this action, in this context, earned this reward."""


@dataclass(frozen=True, eq=False)
class Decision:
    """A choice with the exact probability that it had, to log for offline evaluation.

    Attributes:
        arm: The index of the choice among those on offer.
        probability: The chance that it had.
        probabilities: Every arm's chance: an array, or from a `Bandit` a dict by action.
        action: From a `Bandit`, the action chosen.
    """

    arm: int
    probability: float
    probabilities: Any
    action: Any = None
