"""A 95% interval for a ratio of sums, that holds when a few rows carry most of the weight.

A normal interval fails there twice: the sum is skewed, and the rows that matter most may not be in
the sample at all. So each end is a quantile of the Bayesian bootstrap, which keeps the skew, after
adding half a row that is as extreme in that direction as a row could be. For a share of 0/1
values this is close to Jeffreys' interval.
"""

import math
from typing import TypeAlias

import numpy as np
from scipy.optimize import brentq
from scipy.special import gammaincinv, ndtri

from lmcts._core.types import Floats

TAIL = 0.025
_UNSEEN = 0.5
UNSEEN_ROWS = float(gammaincinv(_UNSEEN, 1 - TAIL))
"""How many rows the added half row stands for at the interval's end: about 2.5."""

Row: TypeAlias = tuple[float, float]
"""What one row adds to the numerator and to the denominator."""


def ratio(above: Floats, below: Floats, lowest: Row, highest: Row) -> tuple[float, float, float]:
    """Σ above / Σ below and its interval, given the most extreme rows that might be unseen."""
    value = float(above.sum() / below.sum())
    centred = above - value * below
    down = _reach(-centred, below, (value * lowest[1] - lowest[0], lowest[1]))
    up = _reach(centred, below, (highest[0] - value * highest[1], highest[1]))
    return value, value - down, value + up


def mean(terms: Floats, lowest: float, highest: float) -> tuple[float, float, float]:
    return ratio(terms, np.ones(len(terms)), (lowest, 1.0), (highest, 1.0))


def _reach(above: Floats, below: Floats, unseen: Row) -> float:
    """The upper quantile of Σ g·above / Σ g·below, where each row's g is a gamma variable.

    The ratio is under t when Σ g·(above − t·below) is under 0. That sum's cumulants are
    polynomials in t, so the rows are passed over once.
    """
    above, below = np.append(above, unseen[0]), np.append(below, unseen[1])
    counted = below > 0
    furthest = float((above[counted] / below[counted]).max())
    if furthest <= 0:
        return 0.0
    unit_above, unit_below = np.abs(above).max(), below.max()
    a, b = above / unit_above, below / unit_below
    shapes = np.append(np.ones(len(a) - 1), _UNSEEN)
    sums = {(i, k - i): shapes @ (a**i * b ** (k - i)) for k in (1, 2, 3) for i in range(k + 1)}

    def quantile(t: float) -> float:
        first, second, third = (
            sum(math.comb(k, j) * (-t) ** j * sums[k - j, j] for j in range(k + 1))
            for k in (1, 2, 3)
        )
        return _upper_quantile(first, max(second, 0.0), 2 * third)

    limit = furthest * unit_below / unit_above
    if quantile(0.0) <= 0:
        return 0.0
    if quantile(limit) >= 0:
        return furthest
    return float(brentq(quantile, 0.0, limit, xtol=1e-12 * limit) * unit_above / unit_below)


def _upper_quantile(centre: float, variance: float, third: float) -> float:
    """Of the shifted gamma distribution that has these three cumulants."""
    if abs(third) <= 1e-6 * variance**1.5 or not variance:
        return centre + math.sqrt(variance) * float(ndtri(1 - TAIL))
    scale = third / (2 * variance)
    shape = variance / scale**2
    return centre + scale * (float(gammaincinv(shape, 1 - TAIL if scale > 0 else TAIL)) - shape)
