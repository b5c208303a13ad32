"""Intervals for the actions' true means, and draws of them for their chances of being best.

Each action's draws are evenly spaced quantiles in a random order, so they add almost no noise.
NaN stands for what the rows cannot tell.
"""

from typing import NamedTuple

import numpy as np

from lmcts._agents.explanation import TAILS
from lmcts._core.families import FAMILIES
from lmcts._core.types import Floats, Indices

_MOST_DRAWS, _FEWEST_DRAWS, _MOST_NUMBERS = 4000, 200, 400_000

_SHARED_ROWS = 2
"""An action's variance starts from that of all actions, with the weight of so many rows."""


class Tallies(NamedTuple):
    """Of each action's rewards. All but `rows` are discounted, and `squares` are about the mean."""

    rows: Floats
    weight: Floats
    mean: Floats
    squares: Floats


class Beliefs(NamedTuple):
    """In one context: each action's linear predictor, and the curves' change to its mean."""

    predictor: Floats
    predictor_sd: Floats
    change: Floats
    change_sd: Floats


def of_tallies(family: str, tallies: Tallies, slots: Indices) -> tuple[Floats, Floats, Floats]:
    """These actions' means, the (2, n) ends of their intervals, and (draws, n) draws."""
    from scipy import special

    freedom = np.maximum(tallies.weight - 1, 0)
    shared = tallies.squares.sum() / freedom.sum() if tallies.squares.any() else np.nan
    _, weight, mean, squares = (np.where(tallies.weight > 0, t, np.nan)[slots] for t in tallies)
    freedom = freedom[slots] + _SHARED_ROWS
    levels = np.concatenate([TAILS, _levels(len(slots))])[:, None]
    if family == "bernoulli":  # Jeffreys' interval, here and for counts.
        mean = mean.clip(0, 1)
        values = special.betaincinv(weight * mean + 0.5, weight * (1 - mean) + 0.5, levels)
    elif family == "poisson":
        spread = np.divide(squares, mean, out=np.zeros(len(slots)), where=mean > 0)
        exposure = weight / np.maximum(1, (spread + _SHARED_ROWS) / freedom)
        values = special.gammaincinv(exposure * mean + 0.5, levels) / exposure
    else:
        variance = (squares + _SHARED_ROWS * shared) / freedom
        values = mean + np.sqrt(variance / weight) * special.stdtrit(freedom, levels)
    return mean, values[:2], np.random.default_rng(0).permuted(values[2:], axis=0)


def have_unit(family: str, tallies: Tallies) -> bool:
    """Gaussian rewards that are all equal give no unit for the noise."""
    means = tallies.mean[tallies.weight > 0]
    return family != "gaussian" or bool(tallies.squares.any()) or len(np.unique(means)) > 1


def of_beliefs(family: str, beliefs: Beliefs, tallies: Tallies) -> Floats:
    """The (2, n) ends. On each side, the margins of the two parts add in quadrature."""
    from scipy import special

    freedom = tallies.weight.sum() + 1 if family == "gaussian" else np.inf
    link, quantiles = FAMILIES[family], special.stdtrit(freedom, np.array(TAILS)[:, None])
    linear = link.mean(beliefs.predictor)
    margins = link.mean(beliefs.predictor + quantiles * beliefs.predictor_sd) - linear
    margins = np.sign(quantiles) * np.hypot(margins, quantiles * beliefs.change_sd)
    return np.clip(linear + beliefs.change + margins, link.lowest, link.highest)


def independent_draws(family: str, beliefs: Beliefs) -> Floats:
    """(draws, n) draws."""
    from scipy import special

    count, link = len(beliefs.predictor), FAMILIES[family]
    normals = np.tile(special.ndtri(_levels(count))[:, None], (2, 1, count))
    linear, curved = np.random.default_rng(0).permuted(normals, axis=1)
    draws = link.mean(beliefs.predictor + beliefs.predictor_sd * linear)
    return np.clip(draws + beliefs.change + beliefs.change_sd * curved, link.lowest, link.highest)


def _levels(actions: int) -> Floats:
    draws = np.clip(_MOST_NUMBERS // actions, _FEWEST_DRAWS, _MOST_DRAWS)
    return (np.arange(int(draws)) + 0.5) / int(draws)
