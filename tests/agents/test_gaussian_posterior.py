import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_oracles import (
    assert_draws_match,
    default_posterior,
    errors,
    linear_rows,
    moments,
    ridge_posterior,
    with_ones,
)
from lmcts import LMCTS


def one_by_one(agent, X, rewards, weights=None):
    for i, row in enumerate(X):
        agent.update(row, rewards[i], None if weights is None else weights[i])
    return agent


@pytest.mark.parametrize("discount", [1.0, 0.99])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("dim", "rows"), [(1, 1), (3, 5), (4, 150), (9, 1000), (70, 90)])
def test_draws_follow_the_closed_form(dim, rows, intercept, discount):
    X, rewards = linear_rows(rows, dim)
    weights = np.random.default_rng(1).uniform(0, 2, rows)
    options = {"ridge": 2.0, "noise_variance": 0.3, "intercept": intercept, "discount": discount}
    agent = one_by_one(LMCTS(dim, seed=0, **options), X, rewards, weights)
    mean, inverse = ridge_posterior(
        with_ones(X) if intercept else X, rewards, weights * discount ** np.arange(rows)[::-1], 2.0
    )
    assert_draws_match(agent.sample(20_000), (mean, 0.3 * inverse))
    assert_draws_match(agent.sample(5_000, temperature=0.1), (mean, 0.03 * inverse))


@pytest.mark.parametrize("dim", [1, 2, 3, 4, 47, 48, 63, 64, 130])
@pytest.mark.parametrize("discount", [1.0, 0.9, 1e-200])
def test_predictions_are_ridge_regression_after_every_row(dim, discount):
    X, rewards = linear_rows(45, dim)
    agent = LMCTS(dim, ridge=0.5, discount=discount, seed=0)
    for seen in range(1, len(X) + 1):
        agent.update(X[seen - 1], rewards[seen - 1])
        weights = discount ** np.arange(seen)[::-1]
        mean, _ = ridge_posterior(with_ones(X[:seen]), rewards[:seen], weights, 0.5)
        np.testing.assert_allclose(agent.predict(X), with_ones(X) @ mean, atol=1e-8)


def scales_of(agent):
    record = agent._state()["model"]
    return record["prior.head_variance"] + record["prior.standout_variance"]


@pytest.mark.parametrize("rows", [8, 400])
def test_the_default_prior_and_noise_are_the_documented_ones(rows):
    X, rewards = linear_rows(rows, 3)
    X[:, 0] = 7 + 3 * (X[:, 0] > 0.3)
    batch = LMCTS(3, seed=0)
    batch.update(X, rewards)
    expected = default_posterior(X, rewards, scales_of(batch))
    np.testing.assert_allclose(batch.predict(X), with_ones(X) @ expected[0], atol=1e-3)
    assert_draws_match(batch.sample(20_000), expected, slack=0.01)
    # Row by row, the prior is up to a tenth of the rows out of date.
    single = one_by_one(LMCTS(3, seed=0), X, rewards)
    expected = default_posterior(X, rewards, scales_of(single))
    assert_draws_match(single.sample(20_000), expected, slack=0.01)


@pytest.mark.parametrize("effect", [0, 0.03, 0.3])
def test_the_priors_scale_follows_the_size_of_the_effects(effect):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 40))
    agent = LMCTS(40, seed=0)
    agent.update(X, X @ (effect * rng.choice([-1, 1], 40)) + rng.normal(size=4000))
    true = (2 * effect) ** 2 / (1 + 40 * effect**2)  # Over the variance of the rewards.
    # Where the rows determine the effects, the prior is widened by up to 17 times on purpose.
    assert 0.7 * true <= np.median(scales_of(agent)) <= 20 * true + 2e-3


def test_a_feature_that_stands_out_gets_a_scale_of_its_own():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 40))
    agent = one_by_one(LMCTS(40, seed=0), X, X[:, 0] + rng.normal(size=2000))
    assert scales_of(agent)[0] > 100 * np.median(scales_of(agent))
    assert agent.sample(1, temperature=0)[0, 0] == pytest.approx(1, abs=0.07)


def test_one_of_many_features_takes_its_scale_when_it_first_varies():
    rng = np.random.default_rng(0)
    X, rewards = np.vstack([np.zeros(260), np.eye(260)]), rng.normal(size=261)
    units = 10 ** rng.uniform(-3, 3, 260)
    plain, scaled = (one_by_one(LMCTS(260, seed=0), X * unit, rewards) for unit in (1, units))
    np.testing.assert_allclose(scaled.predict(X * units), plain.predict(X), atol=1e-3)
    np.testing.assert_allclose(scaled.sample(9)[:, :-1] * units, plain.sample(9)[:, :-1], atol=1e-3)


def test_a_wide_model_is_exact_and_can_be_saved_while_it_renews_its_factor():
    X, rewards = linear_rows(480, 400)
    agent = LMCTS(400, ridge=2.0, discount=0.9995, seed=0)
    for seen, row in enumerate(X, 1):
        agent.update(row, rewards[seen - 1])
        if seen % 67 == 0:  # A renewal takes several rows, and starts every 133.
            twin = pickle.loads(pickle.dumps(agent))
            np.testing.assert_array_equal(twin.sample(2), agent.sample(2))
    mean, _ = ridge_posterior(with_ones(X), rewards, 0.9995 ** np.arange(480)[::-1], 2.0)
    np.testing.assert_allclose(agent.predict(X), with_ones(X) @ mean, atol=1e-7)


def test_a_short_batch_leaves_the_noise_estimate_of_its_rows_one_by_one():
    X, rewards = np.linspace(0, 1, 7)[:, None], np.linspace(0, 100, 7)
    batch = LMCTS(1, ridge=1e-4, seed=0)
    batch.update(X[0], rewards[0])
    batch.update(X[1:], rewards[1:])
    single = one_by_one(LMCTS(1, ridge=1e-4, seed=0), X, rewards)
    np.testing.assert_allclose(batch.sample(99).std(0), single.sample(99).std(0), rtol=1e-3)


def test_a_condition_number_of_ten_billion_costs_no_accuracy():
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(500, 1))
    X = np.hstack([1e3 * shared, 1e3 * shared + 1e-2 * rng.normal(size=(500, 1)), shared**2])
    rewards = rng.normal(size=500)
    agent = one_by_one(LMCTS(3, ridge=1e-3, noise_variance=1, intercept=False, seed=0), X, rewards)
    expected = ridge_posterior(X, rewards, np.ones(500), 1e-3)
    assert np.linalg.cond(expected[1]) > 1e10
    assert_draws_match(agent.sample(20_000), expected)


@pytest.mark.parametrize("discount", [1.0, 0.98])
def test_successive_draws_correlate_below_a_tenth_in_every_direction(discount):
    X, rewards = linear_rows(120, 3)
    agent = LMCTS(3, discount=discount, seed=0)
    for first in range(0, 120, 6):
        one_by_one(agent, X[first : first + 6], rewards[first : first + 6])
        draws = agent.sample(50_000)
        white = np.linalg.solve(np.linalg.cholesky(np.cov(draws.T)), (draws - draws.mean(0)).T)
        assert np.linalg.norm(white[:, 1:] @ white[:, :-1].T / len(draws), 2) < 0.1


def test_draws_get_narrower_with_more_data():
    X, rewards = linear_rows(10_000, 4)
    agent, widths = LMCTS(4, seed=0), []
    for rows in np.split(np.arange(10_000), [100, 1000]):
        agent.update(X[rows], rewards[rows])
        widths.append(agent.sample(1000).std(axis=0))
    assert (np.array(widths[1:]) < 0.45 * np.array(widths[:-1])).all()


def test_zero_temperature_is_greedy():
    X, rewards = linear_rows(200, 4)
    agent = one_by_one(LMCTS(4, temperature=0, seed=0), X, rewards)
    offers = X.reshape(20, 10, 4)
    assert (agent.choose(offers) == agent.predict(offers).argmax(axis=1)).all()


@given(st.integers(1, 9), st.integers(2, 80), st.sampled_from([1.0, 0.9]), st.integers(0, 10**6))
def test_a_batch_gives_the_statistics_of_its_rows_one_by_one(dim, rows, discount, seed):
    X, rewards = linear_rows(rows, dim, seed)
    weights = np.random.default_rng(seed).integers(3, size=rows)
    batch = LMCTS(dim, ridge=1.0, discount=discount, seed=0)
    batch.update(X, rewards, weights)
    single = one_by_one(LMCTS(dim, ridge=1.0, discount=discount, seed=0), X, rewards, weights)
    assert batch.observations == single.observations == rows
    np.testing.assert_allclose(batch.predict(X), single.predict(X), atol=1e-8)
    spread = [agent.sample(500).std(axis=0) for agent in (batch, single)]
    np.testing.assert_allclose(*spread, rtol=0.1)


@pytest.mark.parametrize("effect", [0, 0.1, 1])
@pytest.mark.parametrize(("dim", "rows"), [(2, 60), (5, 400), (30, 2000)])
def test_the_learned_prior_is_nearly_the_same_in_any_order_and_batches(dim, rows, effect):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, dim))
    rewards = effect * X @ rng.normal(size=dim) + rng.normal(size=rows)
    batch = LMCTS(dim, seed=0)
    batch.update(X, rewards)
    for order in (np.arange(rows), np.argsort(X[:, 0]), np.argsort(rewards)):
        single = one_by_one(LMCTS(dim, seed=0), X[order], rewards[order])
        gap = errors(moments(single.sample(4000)), moments(batch.sample(4000)))[0]
        assert gap < 0.4 * np.sqrt(dim)


# A learned prior is refitted as rows arrive, so it depends a little on how they are split.
@pytest.mark.parametrize(("ridge", "tolerance"), [(1.0, 1e-9), (None, 0.01)])
def test_a_weight_of_two_is_a_row_seen_twice_and_zero_is_one_never_seen(ridge, tolerance):
    X, rewards = linear_rows(40, 3)
    counts = np.arange(40) % 3
    weighted, repeated = (LMCTS(3, ridge=ridge, seed=0) for _ in range(2))
    weighted.update(X, rewards, counts)
    repeated.update(np.repeat(X, counts, axis=0), np.repeat(rewards, counts))
    np.testing.assert_allclose(weighted.predict(X), repeated.predict(X), atol=tolerance)
