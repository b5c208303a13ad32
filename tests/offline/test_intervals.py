"""The intervals, against exact ones and against the bootstrap that they approximate."""

import numpy as np
import pytest
from scipy import stats

from lmcts.offline._estimation import intervals
from lmcts.offline._estimation.estimators import Rows, Sample, estimates


def mean(terms, lowest, highest):
    return intervals.ratio(terms, np.ones(len(terms)), (lowest, 1), (highest, 1))


@pytest.mark.parametrize(("hits", "rows"), [(0, 50), (3, 1000), (40, 10_000), (20, 40), (99, 100)])
def test_a_share_gets_the_beta_quantiles(hits, rows):
    _, low, high = mean((np.arange(rows) < hits) * 1.0, 0, 1)
    exact_low = stats.beta.ppf(0.025, hits, rows - hits + 0.5) if hits else 0
    exact_high = stats.beta.ppf(0.975, hits + 0.5, rows - hits)
    assert (low, high) == pytest.approx((exact_low, exact_high), abs=0.02 * (high - low))


def test_a_heavily_weighted_ratio_is_near_a_simulated_bootstrap():
    """Three cumulants are least exact here, where single rows pull both ways."""
    rng = np.random.default_rng(0)
    weights, rewards = rng.pareto(1.5, 100), rng.random(100)
    _, low, high = intervals.ratio(weights * rewards, weights, (0, 20), (20, 20))
    rows, unseen = rng.exponential(size=(20_000, 100)), 20 * rng.gamma(0.5, size=20_000)
    earned, total = rows @ (weights * rewards), rows @ weights + unseen
    simulated = np.quantile(earned / total, 0.025), np.quantile((earned + unseen) / total, 0.975)
    assert (low, high) == pytest.approx(simulated, abs=0.1 * (high - low))


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-30, 0), (1e40, 0), (1, 1e9)])
def test_many_even_rows_get_the_normal_interval_in_any_units(scale, offset):
    terms = np.random.default_rng(1).normal(size=20_000)
    found = mean(terms * scale + offset, offset - 2 * scale, offset + 2 * scale)
    expected = terms.mean() + np.array([0, -1.96, 1.96]) * stats.sem(terms)
    np.testing.assert_allclose((np.array(found) - offset) / scale, expected, atol=3e-4)


def test_equal_rows_get_no_width():
    assert mean(np.full(5, 2.0), 2, 2) == (2, 2, 2)


def rare_clicks(rng):
    return np.full(2000, 0.05), np.full(2000, 0.008)


def rare_actions_that_pay(rng):
    rare = rng.random(1000) < 0.3
    return np.where(rare, 0.004, 0.9), np.where(rare, 0.9, 0.2)


def actions_never_logged(rng):
    rare = rng.random(1000) < 0.3
    return np.where(rare, 0.0, 0.9), np.where(rare, 0.9, 0.2)


@pytest.mark.parametrize(
    ("world", "truth"),
    [(rare_clicks, 0.008), (rare_actions_that_pay, 0.41), (actions_never_logged, 0.41)],
)
def test_intervals_hold_where_normal_ones_fail(world, truth):
    """A world gives, for each row, the logged chance and mean reward of the policy's action."""
    covered, normal = [], []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        chances, means = world(rng)
        agreed = rng.random(len(means)) < chances
        weights = agreed / np.where(agreed, chances, 1)
        rewards = 1.0 * (rng.random(len(means)) < means)
        model = np.full(len(means), rewards[agreed].mean())
        parts = [Rows(rewards, weights, model, model)]
        found = estimates(Sample(parts.__iter__, weights.max(), (0, 1)), 1000 + seed)
        covered.append([e.low <= truth <= e.high for e in found[1:5]])
        terms = weights * rewards
        normal.append(abs(terms.mean() - truth) <= 1.96 * stats.sem(terms))
    assert np.mean(normal) < 0.8
    assert np.mean(covered, axis=0).min() >= 0.9


@pytest.mark.parametrize(("rate", "wild"), [(0.01, 1.0), (0.99, 0.0)])
def test_dr_holds_where_a_few_wild_forecasts_may_go_unchecked(rate, wild):
    """The log takes the policy's action in one row of 80, so it often misses all 50 of them."""
    covered, model = [], np.where(np.arange(5000) % 100, rate, wild)
    for seed in range(60):
        rng = np.random.default_rng(seed)
        weights, rewards = 80.0 * (rng.random(5000) < 1 / 80), 1.0 * (rng.random(5000) < rate)
        parts = [Rows(rewards, weights, model, model)]
        robust = estimates(Sample(parts.__iter__, 80, (0, 1)), 0)[4]
        covered.append(robust.low <= rate <= robust.high)
    assert np.mean(covered) >= 0.93


def test_more_rows_than_groups_get_the_interval_of_the_rows():
    rewards = np.random.default_rng(2).lognormal(size=200_000)
    parts = [Rows(part, *np.ones((3, len(part)))) for part in np.array_split(rewards, 7)]
    logged = estimates(Sample(parts.__iter__, 1, (0, np.inf)), 0)[0]
    assert logged.value == pytest.approx(rewards.mean())
    assert logged.high - logged.low == pytest.approx(3.92 * stats.sem(rewards), rel=0.03)
