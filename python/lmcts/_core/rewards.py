"""What an agent does to rewards before it learns them: checks, `reward_range` and its warning."""

import math
import warnings
from typing import Any

import numpy as np

from lmcts._core import checks
from lmcts._core.families import FAMILIES
from lmcts._core.types import Floats, State

_BUILT_IN = (float, int)
_SCALARS = (*_BUILT_IN, np.floating, np.integer, np.bool_)

_KEPT = 4
"""How many distinct rewards are remembered at each end."""

_FAR = 10
"""A reward is far outside the others at this many times their whole range."""

_ENOUGH_ROWS = 20


class Rewards:
    """`check` changes nothing. `watch` follows once the rewards have been learned."""

    def __init__(self, family: str, reward_range: object) -> None:
        self._family = family
        self._range = _checked_range(reward_range, family)
        lowest, highest = self._range or (FAMILIES[family].lowest, FAMILIES[family].highest)
        self._lowest = max(lowest, -checks.MAX_MAGNITUDE)
        self._highest = min(highest, checks.MAX_MAGNITUDE)
        self._rows = 0
        self._ends: list[float] = []
        self._warned: list[float] = []
        self._set_usual()

    def _set_usual(self) -> None:
        self._watching = not self._range and math.isinf(FAMILIES[self._family].highest)
        seasoned = self._rows >= _ENOUGH_ROWS
        self._usual_values = frozenset(self._ends if seasoned else ())
        if not self._watching:
            self._usual_low, self._usual_high = self._lowest, self._highest
        elif seasoned and len(self._ends) == 2 * _KEPT:
            self._usual_low, self._usual_high = self._ends[_KEPT - 1 : _KEPT + 1]
        else:
            self._usual_low, self._usual_high = math.inf, -math.inf

    def is_usual(self, value: Any) -> bool:
        """Whether it is one built-in number that needs neither `check` nor `watch`."""
        return isinstance(value, _BUILT_IN) and (
            self._usual_low <= value <= self._usual_high or value in self._usual_values
        )

    def check(self, value: Any, rows: int) -> float | Floats:
        """The rewards to learn. One number stays one number, since NumPy would cost a round."""
        if rows == 1 and isinstance(value, _SCALARS) and self._lowest <= value <= self._highest:
            return float(value)
        if self._range:
            value = checks.numbers("rewards", value).clip(*self._range)
        return checks.rewards(value, rows, self._family)

    def watch(self, rewards: Any, weights: Floats | None) -> None:
        if not self._watching or self.is_usual(rewards):
            return
        if isinstance(rewards, float) and weights is None:
            rows, values = 1, [rewards]
        else:
            counted = np.atleast_1d(rewards)[slice(None) if weights is None else weights > 0]
            rows, values = len(counted), _outermost(np.unique(counted).tolist())
        self._rows += rows
        self._ends = _outermost(sorted({*self._ends, *values}))
        self._set_usual()
        far = _far_out(self._ends) if self._rows >= _ENOUGH_ROWS else None
        if far and far[0] not in self._warned:
            self._warned = [*self._warned[-_KEPT:], far[0]]
            warnings.warn(
                f"a reward of {far[0]:g} is far outside the others, which run from {far[1]:g} to "
                f"{far[2]:g}. It was learned as it is. If such a reward is a mistake, give "
                "reward_range=(low, high) to clip it",
                stacklevel=3,
            )

    def state(self) -> State:
        return {
            "range": self._range,
            "rows": self._rows,
            "ends": self._ends,
            "warned": self._warned,
        }

    @classmethod
    def from_state(cls, family: str, state: State) -> "Rewards":
        rewards = cls(family, state["range"])
        rewards._rows = checks.integer("rows", state["rows"], lowest=0)
        rewards._ends, rewards._warned = (
            [checks.number(name, value, -math.inf) for value in state[name]]
            for name in ("ends", "warned")
        )
        rewards._set_usual()
        return rewards


def _checked_range(value: object, family: str) -> tuple[float, float] | None:
    if value is None:
        return None
    if not isinstance(value, list | tuple | np.ndarray) or len(value) != 2:
        raise TypeError(f"reward_range is {value!r}; expected (low, high)")
    low, high = (
        end if end in (-math.inf, math.inf) else checks.number("reward_range", end, -math.inf)
        for end in value
    )
    allowed = FAMILIES[family]
    if not max(low, allowed.lowest) < min(high, allowed.highest):
        raise ValueError(
            f"reward_range is {value!r}; expected low below high, and {family} rewards between them"
        )
    return float(max(low, allowed.lowest)), float(min(high, allowed.highest))


def _outermost(rising: list[float]) -> list[float]:
    return rising if len(rising) <= 2 * _KEPT else rising[:_KEPT] + rising[-_KEPT:]


def _far_out(ends: list[float]) -> tuple[float, float, float] | None:
    """The furthest reward, if a few lie far outside the rest, and the range of that rest."""
    spare = min(_KEPT - 1, max(0, len(ends) - 2), max(1, len(ends) // 2 - 1))
    for outside in range(1, spare + 1):
        for below in range(outside + 1):
            first, last = below, len(ends) - 1 - (outside - below)
            gaps = [ends[first] - ends[first - 1]] if below else []
            gaps += [ends[last + 1] - ends[last]] if below < outside else []
            if min(gaps) > _FAR * (ends[last] - ends[first]):
                furthest = max(ends[0], ends[-1], key=lambda end: abs(end - ends[first]))
                return furthest, ends[first], ends[last]
    return None
