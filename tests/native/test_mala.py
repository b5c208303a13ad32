"""`sampler="mala"` against quadrature, closed forms and importance sampling."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

from lmcts_native import sample_glm
from native.native_oracles import (
    DTYPES,
    FAMILIES,
    MEANS,
    assert_moments,
    assert_within,
    glm_problem,
    importance_moments,
    quadrature,
    with_intercept,
)

CHAINS = 20_000


def mala(X, rewards, **options):
    return sample_glm(X, rewards, sampler="mala", **{"seed": 0} | options)


INCOMES = np.array([18.0, 23, 31, 35, 42, 47, 58, 64, 90, 140]) * 1000
SKEWED = {
    "one click": (with_intercept(INCOMES), np.arange(10) == 8, "bernoulli", 0.01),
    "no clicks": (with_intercept(INCOMES), np.zeros(10), "bernoulli", 1.0),
    "separable": (with_intercept(INCOMES - 50_000), INCOMES > 50_000, "bernoulli", 1.0),
    "two long tails": ([[900.0], [2500], [-40]], [1, 0, 0], "bernoulli", 1.0),
    "few counts": (with_intercept(INCOMES), [0, 0, 1, 0, 0, 0, 0, 2, 0, 0], "poisson", 0.01),
    "no counts": ([[1e6], [3e6]], [0, 0], "poisson", 1.0),
    "timestamps": (with_intercept(1.7e9 + INCOMES), np.arange(10) % 4 == 0, "poisson", 1e-10),
}


@pytest.mark.parametrize(("X", "rewards", "family", "ridge"), SKEWED.values(), ids=SKEWED)
def test_skewed_posteriors_in_raw_units_match_quadrature(X, rewards, family, ridge):
    draw = mala(X, rewards, family=family, ridge=ridge, chains=CHAINS // 2)
    assert_within(draw.theta, *quadrature(draw.theta, X, rewards, family=family, ridge=ridge), 0.05)
    assert 0.4 < draw.acceptance < 1


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("family", FAMILIES)
def test_weights_ridge_and_temperature_shape_the_target(family, dtype):
    X, rewards = glm_problem(family, 9, 2, dtype, seed=4)
    X[:, 1] = 300 * (X[:, 1] + X[:, 0])
    model = {"family": family, "weights": np.arange(9) / 4, "ridge": 0.3, "temperature": 1.7}
    draw = mala(X, rewards, chains=CHAINS, **model)
    assert draw.theta.dtype == dtype
    assert_within(draw.theta, *quadrature(draw.theta, X, rewards, **model), 0.04)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("rows", "count"), [(1, 1), (3, 2), (200, 3000)])
def test_a_poisson_rate_has_its_gamma_law(rows, count, dtype):
    X, rewards = np.ones((rows, 1), dtype), np.full(rows, count)
    theta = mala(X, rewards, family="poisson", ridge=1e-12, chains=CHAINS).theta[:, 0]
    law = stats.loggamma(rows * count, loc=-np.log(rows))
    assert stats.kstest(theta.astype(float), law.cdf).pvalue > 1e-3


def test_counts_too_large_for_float32_do_not_spoil_the_metropolis_step():
    draw = mala(np.ones((50, 1), np.float32), np.full(50, 1e7), family="poisson", chains=2000)
    assert draw.acceptance > 0.99


@pytest.mark.parametrize("step_size", [0.3, 5.0])
def test_a_given_step_size_changes_the_steps_but_not_the_law(step_size):
    model = {"family": "poisson", "ridge": 1e-12, "chains": CHAINS}
    draw = mala([[1.0]], [3], step_size=step_size, **model)
    assert draw.step_size == step_size
    assert_within(draw.theta, special.digamma(3), [[special.polygamma(1, 3)]], 0.03)


def test_a_gaussian_posterior_is_drawn_exactly_with_no_rejection():
    X, rewards = glm_problem("gaussian", 50, 5)
    X, rewards = X * [1e-3, 1, 1, 1e3, 1e6] + [0, 0, 50, 0, 1e7], rewards + 1e8
    draw = mala(X, rewards, family="gaussian", chains=CHAINS)
    Q, R = np.linalg.qr(np.vstack([X, np.eye(5)]))
    assert_moments(draw.theta @ R.T, rewards @ Q[:50], np.eye(5))
    assert draw.acceptance > 0.9999


def test_equal_columns_of_huge_numbers_leave_their_difference_to_the_prior():
    X = np.repeat(1e9 * (1 + np.arange(30.0) % 3)[:, None], 2, axis=1)
    theta = mala(X, np.arange(30) % 2, ridge=4.0, chains=5000).theta
    assert np.std(theta @ [1, -1]) == pytest.approx(0.5**0.5, rel=0.05)
    single = mala(X[:, :1], np.arange(30) % 2, chains=5000).theta
    assert np.std(theta @ [1, 1]) == pytest.approx(single.std(), rel=0.06)


@pytest.mark.parametrize("family", FAMILIES)
def test_with_no_rows_or_no_weight_the_draws_are_the_priors(family):
    for X, weights in [(np.empty((0, 3)), None), (np.full((2, 3), 1e6), [0, 0])]:
        draw = mala(X, np.ones(len(X)), family=family, weights=weights, ridge=4.0, chains=5000)
        assert_moments(draw.theta, np.zeros(3), np.eye(3) / 4)


@pytest.mark.parametrize(("family", "dim"), [("bernoulli", 21), ("poisson", 8), ("poisson", 66)])
def test_many_columns_match_importance_sampling(family, dim):
    X, rewards = glm_problem(family, 150, dim)
    draws = mala(X, rewards, family=family, chains=4000).theta
    mean, covariance, effective = importance_moments(draws, 40_000, X, rewards, family=family)
    assert effective > 4000
    assert_moments(draws, mean, covariance, slack=2 / np.sqrt(effective))


def test_separable_raw_rows_leave_the_prior_within_their_cone():
    signs = np.array([1, -1] * 4)
    theta = mala(1e4 * np.eye(8), signs > 0, chains=1000).theta
    assert_moments(theta, signs * np.sqrt(2 / np.pi), np.eye(8) * (1 - 2 / np.pi), slack=0.05)


def test_raw_shuttle_is_sampled(data_dir):
    table = pd.read_csv(data_dir / "shuttle.csv.gz").to_numpy(float)
    X, rewards = table[:, :-1], table[:, -1] == 1
    draws = mala(X, rewards, chains=500).theta
    mean, covariance, effective = importance_moments(draws, 1500, X, rewards, family="bernoulli")
    assert effective > 500
    assert_moments(draws, mean, covariance, slack=2 / np.sqrt(effective))


@pytest.mark.parametrize("family", FAMILIES)
def test_at_temperature_zero_every_chain_is_the_mode(family):
    X, rewards = glm_problem(family, 40, 3)
    mode = optimize.root(
        lambda theta: (MEANS[family](X @ theta) - rewards) @ X + theta, np.zeros(3)
    )
    draw = mala(X, rewards, family=family, temperature=0, chains=2)
    np.testing.assert_allclose(draw.theta, [mode.x] * 2, atol=1e-8)


@pytest.mark.parametrize("start", [-1e4, -1.0, 1.8, 4.5, 1e4])
def test_a_chain_comes_in_from_any_start(start):
    model = {"family": "poisson", "ridge": 1e-12, "chains": 4000}
    theta = mala([[1.0]], [25], start=[start], steps=100, **model).theta
    assert_moments(theta, [special.digamma(25)], [[special.polygamma(1, 25)]])


def test_a_short_step_stays_near_its_start_and_the_best_arm_is_chosen():
    X, rewards = glm_problem("bernoulli", 40, 3)
    start = np.array([[0.5, -1, 0.2], [-1, 0.3, 0.4], [9, 90, 9]])
    draw = mala(X, rewards, arms=np.eye(3), start=start, steps=1, step_size=1e-8)
    np.testing.assert_allclose(draw.theta, start, atol=1e-3)
    np.testing.assert_array_equal(draw.arm, [0, 2, 1])


def test_the_acceptance_is_the_share_of_chains_that_moved():
    draw = mala([[1.0]], [1], family="poisson", start=[-2.0], steps=1, step_size=4, chains=999)
    assert 0.1 < draw.acceptance < 0.9
    assert draw.acceptance == pytest.approx(np.mean(np.abs(draw.theta + 2) > 1e-6))
    assert sample_glm([[1.0]], [1], sampler="underdamped").acceptance is None


def test_the_schedule_is_the_posteriors_own_and_can_be_given_back():
    X, rewards, family, ridge = SKEWED["few counts"]
    model = {"family": family, "ridge": ridge, "chains": 5}
    draw, other = mala(X, rewards, **model), mala(X, rewards, **model | {"seed": 1, "chains": 2})
    assert (other.steps, other.step_size) == (draw.steps, draw.step_size)
    for given in {"steps": draw.steps}, {"steps": draw.steps, "step_size": draw.step_size}:
        np.testing.assert_array_equal(mala(X, rewards, **model, **given).theta, draw.theta)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"sampler": "nuts"}, ValueError, "sampler is 'nuts'; expected 'auto', .* or 'mala'"),
        ({"sampler": None}, TypeError, "sampler is None; expected 'auto', .* or 'mala'"),
        ({"batch_size": 1}, ValueError, "batch_size is 1 but sampler is 'mala'"),
        ({"batch_size": 9, "variance_reduction": True}, ValueError, "batch_size is 9 but sampler"),
        ({"device": "cuda"}, ValueError, "sampler is 'mala' but device is 'cuda'"),
        ({"X": np.ones((2, 2049))}, ValueError, "at most 2048 columns with sampler='mala'"),
        ({"X": [[1.0], [np.nan]]}, ValueError, "X holds nan"),
        ({"X": [[1.0], [1e200]]}, ValueError, "curvature overflows float64"),
        ({"rewards": [0, 2]}, ValueError, "rewards holds 2"),
        ({"start": [1e300], "steps": 1}, ValueError, "start, whitened, overflows"),
        ({"temperature": 1e-300}, ValueError, "too large for the Metropolis step"),
        ({"step_size": 1e-9}, ValueError, "over 100,000 steps.*leave step_size to its default"),
    ],
)
def test_what_mala_cannot_do_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        sample_glm(**{"X": [[1.0], [2.0]], "rewards": [0, 1], "sampler": "mala"} | options)
