from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

def word_faults_by(function: Callable[[str, str | int, float, float], Exception], /) -> None: ...

class Code:
    def __init__(self, number: int | float, /) -> None: ...

class Clock:
    def __init__(self, hour: int, weekday: int, /) -> None: ...

class Frame:
    def __init__(self, rows: int, columns: dict[Any, Any], /) -> None: ...
    def __len__(self) -> int: ...

class Schema:
    def __init__(
        self,
        categorical: list[str | int],
        max_categories: int,
        robust: bool,
        simplify: Callable[[str | int, Any], Any],
        /,
    ) -> None: ...
    @property
    def dim(self) -> int: ...
    @property
    def observations(self) -> int: ...
    @property
    def array_width(self) -> int: ...
    def columns(self) -> dict[str | int, list[str] | None]: ...
    def encode(self, contexts: object, /) -> NDArray[np.float64]: ...
    def teach(
        self,
        learner: object,
        most_features: int,
        contexts: object,
        slots: object,
        rewards: object,
        weights: NDArray[np.float64] | None,
        /,
    ) -> tuple[str | int, ...]: ...
    def save(self) -> dict[str, Any]: ...
    def restore(self, fields: dict[str, Any], /) -> None: ...
