"""Simulated advertising: heavy-tailed categorical fields, hashed into sparse one-hot rows."""

import math
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from lmcts._core import checks
from lmcts._core.types import Floats
from lmcts.problems._protocol import BLOCK, Round

_Words: TypeAlias = NDArray[np.uint64]

_ADS, _CAMPAIGNS, _ADVERTISERS, _CATEGORIES, _FORMATS = 1_000_000, 20_000, 2_000, 100, 10
_USERS, _SEGMENTS, _SITES = 1_000_000, 50, 10_000
_MAX_ARMS = 10_000

_BASE_RATE = 0.02
_EFFECT = 0.3
"""The standard deviation of one value's effect on the log odds of a click."""


def _mix(first: Any, second: Any) -> _Words:
    """A hash of two arrays of words, by the finaliser of SplitMix64."""
    words: _Words = first * np.uint64(0x9E3779B97F4A7C15) + second
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


def _uniform(words: _Words) -> Floats:
    return ((words >> np.uint64(12)).astype(np.float64) + 0.5) / 2.0**52


def _zipf(uniform: Floats, count: int) -> _Words:
    """Values from 1 to `count`, where k has a chance close to proportional to 1/k."""
    return ((count + 1.0) ** uniform).astype(np.uint64)


class SparseClicks:
    """Which ad to show, when few are clicked and most values are rare.

    An arm has ten one-hot fields. An ad fixes its campaign, advertiser, category and format, so
    these five are correlated. The user and the site are shared by a round's arms. The other three
    cross the user's segment with the advertiser and the category, and the site with the format.
    Each value adds its own normal effect to the log odds of a click, which start at those of 2%.
    Hashing to `dim` features changes what the agent sees, and never the click rates.

    Args:
        dim: How many features the values are hashed to.
        arms: How many ads are on offer in a round.
        fixed: Whether every round offers the same ads to the same user on the same site.
    """

    name = "sparse-clicks"
    family = "bernoulli"
    actions: Sequence[Any] | None = None

    def __init__(self, *, dim: int = 2**18, arms: int = 20, fixed: bool = False) -> None:
        self.dim = checks.integer("dim", dim, highest=2**31 - 1)
        self._arms = checks.integer("arms", arms, highest=_MAX_ARMS)
        self._fixed = checks.flag("fixed", fixed)

    def generate(self, rng: np.random.Generator, /) -> Iterator[Round]:
        for indices, means, rewards in self._blocks(rng):
            if self._fixed:
                yield from zip(repeat(self._matrix(indices[0])), repeat(means[0]), rewards)
            else:
                yield from zip(map(self._matrix, indices), means, rewards, strict=True)

    def _blocks(self, rng: np.random.Generator) -> Iterator[tuple[Any, Floats, Floats]]:
        """Feature indices (rounds, arms, fields), and means and rewards (rounds, arms)."""
        world = rng.integers(2**64, size=6, dtype=np.uint64)
        rounds = min(BLOCK, math.ceil(BLOCK * 20 / self._arms))
        fixed = self._requests(world, self._distinct_ads(rng), rng) if self._fixed else None
        while True:
            indices, means = fixed or self._requests(
                world, _zipf(rng.random((rounds, self._arms)), _ADS), rng
            )
            # A round's arms share its luck, since only one is played.
            rewards = (rng.random((rounds, 1)) < means).astype(np.float64)
            yield (
                np.broadcast_to(indices, (rounds, *indices.shape[1:])),
                np.broadcast_to(means, rewards.shape),
                rewards,
            )

    def _distinct_ads(self, rng: np.random.Generator) -> _Words:
        ads: dict[int, None] = {}
        while len(ads) < self._arms:
            ads |= dict.fromkeys(_zipf(rng.random(self._arms), _ADS).tolist())
        return np.array([list(ads)[: self._arms]], dtype=np.uint64)

    def _requests(self, world: _Words, ad: _Words, rng: np.random.Generator) -> tuple[Any, Floats]:
        """The feature indices and click rates of these ads, (rounds, arms), for random users."""

        def parent(child: _Words, relation: int, count: int) -> _Words:
            return _zipf(_uniform(_mix(child, world[relation])), count)

        campaign = parent(ad, 0, _CAMPAIGNS)
        advertiser = parent(campaign, 1, _ADVERTISERS)
        category = parent(advertiser, 2, _CATEGORIES)
        format_ = parent(ad, 3, _FORMATS)
        user = _zipf(rng.random((len(ad), 1)), _USERS)
        site = _zipf(rng.random((len(ad), 1)), _SITES)
        segment = parent(user, 4, _SEGMENTS)
        crosses = _mix(segment, advertiser), _mix(segment, category), _mix(site, format_)
        fields = np.broadcast_arrays(
            ad, campaign, advertiser, category, format_, user, site, *crosses
        )
        values = _mix(np.stack(fields, axis=-1), np.arange(len(fields), dtype=np.uint64))
        effects = _EFFECT * special.ndtri(_uniform(_mix(values, world[5])))
        means = special.expit(special.logit(_BASE_RATE) + effects.sum(axis=-1))
        return np.sort((values % np.uint64(self.dim)).astype(np.int32)), means

    def _matrix(self, indices: Any) -> Any:
        """A matrix and not an array, since only newer SciPy can index one row of an array."""
        offsets = np.arange(0, indices.size + 1, indices.shape[1], dtype=np.int32)
        return sparse.csr_matrix(
            (np.ones(indices.size), indices.flatten(), offsets), shape=(len(indices), self.dim)
        )
