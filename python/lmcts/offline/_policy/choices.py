"""What a policy would have done in one block of a log."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lmcts._core.types import Floats


@dataclass
class Choices:
    """Each array has an entry for each row.

    Attributes:
        agreement: The chance of the logged action. In a slate, given the logged slots before it.
        expected: The reward model's mean for the policy's own choice.
        surest: The largest chance that any action had in any row.
    """

    agreement: Floats
    expected: Floats
    surest: float


@dataclass
class Answers:
    """The policy's choices, and those of the rival that ignores the context.

    Attributes:
        predicted: The reward model's mean for each row's logged action.
        shares: The policy's total chance of each action, where the actions are a fixed set.
    """

    policy: Choices
    single: Choices
    predicted: Floats
    shares: Floats


def concatenated(steps: Sequence[Answers]) -> Answers:
    def choices(parts: list[Choices]) -> Choices:
        agreement, expected = np.hstack([(part.agreement, part.expected) for part in parts])
        return Choices(agreement, expected, max(part.surest for part in parts))

    return Answers(
        choices([step.policy for step in steps]),
        choices([step.single for step in steps]),
        np.concatenate([step.predicted for step in steps]),
        np.sum([step.shares for step in steps], axis=0),
    )
