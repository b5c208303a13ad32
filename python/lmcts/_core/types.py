"""Type aliases that the package shares."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Seed: TypeAlias = int | np.random.Generator | None

# What is saved: nested dicts and lists of None, bool, int, float, str and numeric arrays.
State: TypeAlias = dict[str, Any]
