"""From scores to choices, with ties broken at random."""

import math
from collections.abc import Callable

import numpy as np

from lmcts._core import checks
from lmcts._core.types import Floats, Indices

DRAWS = 100
"""How many draws `decide` takes unless told."""

_MAX_DRAWS = 10_000_000
_DRAWS_AT_ONCE = 1024


def _require_finite(scores: Floats) -> None:
    if not np.isfinite(scores).all():
        raise FloatingPointError("the model's scores are not finite; scale the features down")


def best_of_one(scores: Floats, rng: np.random.Generator) -> int:
    """The index of the largest score in a single row, where NumPy would be most of a round."""
    row = scores[0].tolist()
    if len(row) <= 256 and math.isfinite(sum(row)) and row.count(highest := max(row)) == 1:
        return int(row.index(highest))
    _require_finite(scores)
    return int(rng.choice(np.flatnonzero(scores[0] == scores.max())))


def top(scores: Floats, k: int, rng: np.random.Generator) -> Indices:
    """The indices of the k largest scores in each row, best first."""
    _require_finite(scores)
    return np.lexsort((rng.random(scores.shape), -scores))[:, :k]


def explored(scores: Floats, rate: float, rng: np.random.Generator) -> Floats:
    """The scores, with each row replaced by random ones with probability `rate`."""
    if rate <= 0:
        return scores
    return np.where(rng.random((len(scores), 1)) < rate, rng.random(scores.shape), scores)


def decision_options(draws: object, floor: object) -> tuple[int, float]:
    if type(floor) is not float or not 0 <= floor <= 1:
        floor = checks.number("floor", floor, 0, 1)
    return checks.integer("draws", draws, 1, _MAX_DRAWS), floor


def draw_by_win_share(
    score: Callable[[int], Floats], draws: int, floor: float, rng: np.random.Generator
) -> tuple[int, Floats]:
    """Each arm's share of wins mixed with a uniform floor, and an arm drawn from that vector.

    `score(count)` gives one row of scores for each of `count` fresh draws.
    """
    wins = np.zeros(1)
    for done in range(0, draws, _DRAWS_AT_ONCE):
        scores = score(min(_DRAWS_AT_ONCE, draws - done))
        _require_finite(scores)
        winners = scores == scores.max(axis=1, keepdims=True)
        wins = wins + (winners / winners.sum(axis=1, keepdims=True)).sum(axis=0)
    probabilities = (1 - floor) * wins / draws + floor / len(wins)
    return int(rng.choice(len(wins), p=probabilities)), probabilities
