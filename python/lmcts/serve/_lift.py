"""The control group, and the model's lift over it.

An event that was decided when the control group's share was p has the weight 1/p in that group, and
1/(1 − p) in the other. So both groups' weighted means cover the same times, however p has changed.
Events with p = 0 or 1 have nothing to be compared with, and get no weight.

The independent units are subjects. Each has four weighted sums: its events N and their rewards R,
as a control and as treated. A group's mean is μ = ΣR/ΣN, with the variance Σ(R − μN)²/(ΣN)² by the
delta method. The interval is the difference ± z(t) standard errors, where

    z(t)² = 2(1 + 1/(tρ²)) · log(√(1 + tρ²)/α).

That is the asymptotic confidence sequence of Waudby-Smith, Arbour, Sinha, Kennedy and Ramdas,
"Time-uniform central limit theory and asymptotic confidence sequences", arXiv:2103.06476. Two
choices widen it while rare or heavy-tailed rewards leave the variance poorly known. No group's
spread is taken to be less than that of both together. And t is the effective number of subjects
with a reward, which is (Σ|R|)²/ΣR² in each group.
"""

import hashlib
import math
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lmcts._core.types import Floats

_ALPHA = 0.05
_RHO_SQUARED = 0.008
"""This makes z least, at 3.04, near t = 1,000. It is 9 at t = 10, and under 4 from 100 to 10⁶."""

_LEAST_REWARDED = 20
"""Subjects with a reward, before there is an interval. The first few orders may all be small."""


def is_control(loop: str, unit: str, share: float) -> bool:
    """Each loop draws its own group, so that one loop's lift does not show in another's."""
    digest = hashlib.blake2b(f"{loop}\0{unit}".encode(), digest_size=6).digest()
    return int.from_bytes(digest) < share * 2**48


def weighted(control: bool, weight: Any, events: int, reward: Any) -> tuple[Any, ...]:
    """What these add to their subject's four sums."""
    own = weight * events, weight * reward
    return (*own, 0, 0) if control else (0, 0, *own)


class Group(msgspec.Struct):
    events: int
    compared: int
    mean: float | None


class Lift(msgspec.Struct):
    """docs/service.md says what each field means."""

    control: Group
    treated: Group
    difference: float | None = None
    low: float | None = None
    high: float | None = None


class Tally(msgspec.Struct):
    """One group's unweighted totals."""

    events: int = 0
    compared: int = 0
    reward_sum: Decimal | int = 0

    def group(self) -> Group:
        mean = float(self.reward_sum) / self.events if self.events else None
        return Group(self.events, self.compared, mean)


class Sums(msgspec.Struct):
    """All that the lift needs, in constant space.

    The sums are exact decimals. In floats, taking a wild reward back would take the others with it.
    """

    control: Tally = msgspec.field(default_factory=Tally)
    treated: Tally = msgspec.field(default_factory=Tally)
    rewarded: int = 0
    magnitudes: tuple[Decimal | int, ...] = (0,) * 2
    totals: tuple[Decimal | int, ...] = (0,) * 4
    products: tuple[Decimal | int, ...] = (0,) * 16

    def replace(self, before: NDArray[Any], after: NDArray[Any]) -> None:
        """Note that some subjects' four sums have changed. A new subject's were zeros."""
        change = (after.T @ after - before.T @ before).ravel()
        self.products = tuple(change + self.products)
        self.totals = tuple((after - before).sum(axis=0) + self.totals)
        self.magnitudes = tuple((abs(after) - abs(before))[:, 1::2].sum(axis=0) + self.magnitudes)
        self.rewarded += int(after[:, 1::2].any(axis=1).sum() - before[:, 1::2].any(axis=1).sum())

    def lift(self) -> Lift:
        control, treated = self.control.group(), self.treated.group()
        events, rewards = np.array(self.totals, float).reshape(2, 2).T
        if not events.all():
            return Lift(control, treated)
        control.mean, treated.mean = (rewards / events).tolist()
        difference = float(rewards[1] / events[1] - rewards[0] / events[0])
        products = np.array(self.products, float).reshape(4, 4)
        variance, squares = _variance(events, rewards, products), products.diagonal()[1::2]
        t = (np.array(self.magnitudes, float) ** 2 / np.where(squares, squares, np.inf)).sum()
        if not (variance > 0 and t > 0 and self.rewarded >= _LEAST_REWARDED):
            return Lift(control, treated, difference)
        tuned = t * _RHO_SQUARED
        z = math.sqrt(2 * (1 + 1 / tuned) * math.log(math.sqrt(1 + tuned) / _ALPHA))
        margin = z * math.sqrt(variance)
        return Lift(control, treated, difference, difference - margin, difference + margin)


def _variance(events: Floats, rewards: Floats, products: Floats) -> float:
    """Of the difference of the two means, or 0 while all rewards are alike."""
    control, treated = rewards / events
    contrasts = np.array([[-control, 1, 0, 0], [0, 0, -treated, 1]])
    residuals = contrasts @ products @ contrasts.T  # Σ(R − μN)(R − μN)ᵀ over the subjects.
    squared_events, squared_rewards = products.diagonal().reshape(2, 2).T
    subjects = events**2 / squared_events  # Kish's effective number.
    spreads = residuals.diagonal() / squared_events
    pooled = np.average(spreads, weights=subjects)
    rounding = 1e-13 * (squared_rewards / squared_events).max()
    if pooled <= rounding:  # Neither group's rewards vary, so only their gap gives a scale.
        pooled = (treated - control) ** 2 / 4
    if pooled <= rounding:
        return 0.0
    variances = np.maximum(spreads, pooled) / subjects
    return float(variances.sum() - 2 * residuals[0, 1] / events.prod())
