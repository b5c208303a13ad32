"""The settings that a sweep tries: a grid, and more beyond any edge that the best one lies on."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from lmcts._core import checks

Setting: TypeAlias = dict[str, Any]

_MAX_SETTINGS = 100_000


def combinations(grid: object) -> list[Setting]:
    if not isinstance(grid, Mapping) or not all(isinstance(key, str) for key in grid):
        raise TypeError(f"grid is {grid!r}; expected a dict from options to lists of values")
    axes = []
    for option, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise TypeError(f"grid[{option!r}] is {values!r}; expected a list of values")
        axes.append([v.item() if isinstance(v, np.generic) else v for v in values])
        if not axes[-1]:
            raise ValueError(f"grid[{option!r}] is empty; expected one or more values")
    checks.integer("the number of settings", math.prod(map(len, axes)), highest=_MAX_SETTINGS)
    return [dict(zip(grid, values, strict=True)) for values in product(*axes)]


def beyond(best: Setting, tried: Sequence[Setting]) -> Iterator[tuple[str, Setting]]:
    """Each option in which `best` has the least or greatest number tried, and the next setting."""
    for option, edge in best.items():
        numbers = sorted({s[option] for s in tried if type(s[option]) in (int, float)})
        # One value is no range to widen, and nothing lies beyond zero or infinity.
        if len(numbers) < 2 or type(edge) not in (int, float) or not 0 < abs(edge) < math.inf:
            continue
        if edge in (numbers[0], numbers[-1]):
            neighbour = numbers[1] if edge == numbers[0] else numbers[-2]
            value = _next_value(edge, neighbour)
            if abs(value) >= 1 and all(type(number) is int for number in numbers):
                value = math.ceil(value) if value > edge else math.floor(value)
            yield option, best | {option: value}


def _next_value(edge: float, neighbour: float) -> float:
    """The two values' ratio, applied once more. Where they have none, it is 2."""
    if edge * neighbour <= 0:
        return 2 * edge
    ratio = edge / neighbour if math.isfinite(neighbour) else 0.5
    return float(f"{edge * ratio:.6g}")
