"""How sure a mean over seeds is."""

import math
from typing import Any

from lmcts._core.types import Floats


def standard_error(values: Floats) -> Any:
    """Of the mean over the first axis; None if that has one entry."""
    return values.std(axis=0, ddof=1) / math.sqrt(len(values)) if len(values) > 1 else None
