"""`family="auto"`: whether a reward is zero is modelled apart from its size."""

import pickle

import numpy as np
import pytest

from lmcts import Bandit
from lmcts.baselines import LinTS

PROBES = np.array([[-1.0], [0.0], [1.0]])


def chance(x, action):
    return 1 / (1 + np.exp(2 - x * (1 - 2 * action)))


def orders(rows=20_000, seed=0):
    rng = np.random.default_rng(seed)
    X, played = rng.normal(size=(rows, 1)), rng.integers(2, size=rows)
    bought = rng.random(rows) < chance(X[:, 0], played)
    return X, played, bought * (20 + 30 * played) * rng.lognormal(-0.125, 0.5, rows)


def predictions(bandit):
    return np.array([list(each.values()) for each in bandit.predict(PROBES)])


TRUTH = chance(PROBES, np.arange(2)) * [20, 50]


@pytest.mark.parametrize("order", ["as it came", "zeros first", "zeros last", "equal sizes first"])
def test_revenue_is_a_chance_times_a_size_in_any_order(order):
    X, played, rewards = orders()
    rows = np.arange(len(X))
    if order.startswith("zeros"):
        rows = np.argsort((rewards == 0) == (order == "zeros last"), kind="stable")
    elif order == "equal sizes first":
        rewards[:2000] = 20 * (rewards[:2000] > 0)
        played[:2000], X[:2000] = 0, X[:2000] * (1 - 2 * played[:2000, None])
    bandit = Bandit(range(2), seed=0)
    for part in np.array_split(rows, 40):
        bandit.update(X[part], played[part], rewards[part])
    assert predictions(bandit) == pytest.approx(TRUTH, rel=0.15)
    assert bandit.observations == sum(each.rows for each in bandit.summary().values()) == len(X)
    for action, estimate in bandit.summary().items():
        assert estimate.mean == pytest.approx(rewards[played == action].mean(), rel=0.001)


@pytest.mark.parametrize("size", [1, 7.5, -3])
def test_rewards_of_one_size_are_bernoulli_times_that_size(size):
    X, played, rewards = orders(2000)
    auto, bernoulli = (
        Bandit(range(2), f, features="linear", seed=0) for f in ("auto", "bernoulli")
    )
    auto.update(X, played, size * (rewards > 0))
    bernoulli.update(X, played, rewards > 0)
    assert predictions(auto) == pytest.approx(size * predictions(bernoulli), rel=1e-3)
    assert auto.choose(np.array([2.0])) == (size < 0)
    assert auto.explain(np.array([2.0]))[0].interval == pytest.approx(
        sorted(size * np.array(bernoulli.explain(np.array([2.0]))[0].interval)), rel=1e-3
    )


def test_real_numbers_are_gaussian_and_keep_to_the_sign_that_they_have_had():
    X = np.random.default_rng(0).uniform(1, 2, size=(500, 1))
    auto, gaussian = (Bandit(["a"], f, features="linear", seed=0) for f in ("auto", "gaussian"))
    for bandit in (auto, gaussian):
        bandit.update(X, "a", X[:, 0] - 0.9)
    assert auto.predict(X[:5]) == gaussian.predict(X[:5])
    assert gaussian.predict(np.array([0.5]))["a"] < 0 == auto.predict(np.array([0.5]))["a"]


def test_a_bonus_and_sampled_means_are_in_the_revenues_units():
    bandit, context = Bandit(range(2), seed=0), np.array([0.0])
    bandit.update(*orders())
    gap = TRUTH[1, 1] - TRUTH[1, 0]
    assert [bandit.choose(context, bonus=[share * gap, 0]) for share in (0.7, 1.3)] == [1, 0]
    draws = bandit.sample_means(context, 2000)
    assert draws.mean(axis=0) == pytest.approx(TRUTH[1], rel=0.1)
    # The standard error of 1,500 orders' rate and size. The cheaper action has the pooled noise.
    assert (draws.std(axis=0) / TRUTH[1])[1] == pytest.approx(0.033, rel=0.15)


def test_costs_that_are_mostly_zero_are_avoided():
    X, played, costs = orders(5000)
    bandit = Bandit(range(2), seed=0)
    bandit.update(X, played, costs=costs)
    assert predictions(bandit) == pytest.approx(TRUTH, rel=0.3)
    assert bandit.choose(np.array([[-1.0], [2.0]])) == [0, 1]


@pytest.mark.parametrize("rewards", [[0, 0], [1, 1], [0, 1], [1, 2], [0, 1, 2], [1, 2, 0]])
def test_a_copy_goes_on_alike_whichever_parts_run(rewards):
    X, played, later = orders(60)
    bandit = Bandit(range(2), seed=0)
    for x, action, reward in zip(X, played, np.resize(rewards, 60).tolist(), strict=True):
        bandit.update(x, action, reward)
    twin = pickle.loads(pickle.dumps(bandit))
    for each in (bandit, twin):
        each.update(X, played, later)
    assert twin.choose(X) == bandit.choose(X)
    assert twin.predict(X) == bandit.predict(X)


@pytest.mark.parametrize("options", [{"ridge": 1}, {"noise_variance": 1}, {"model": LinTS}])
def test_a_given_prior_noise_or_model_means_gaussian(options):
    assert "gaussian" in repr(Bandit(range(2), **options))


@pytest.mark.parametrize(("rows", "seeds"), [(300, 60), (3000, 30)])
def test_intervals_hold_the_mean_of_rare_lognormal_orders(rows, seeds):
    rates, sizes, held = np.array([0.03, 0.025, 0.02, 0.02]), np.array([20, 20, 25, 60]), []
    for seed in range(seeds):
        rng, bandit = np.random.default_rng(seed), Bandit(range(4), seed=0)
        played = rng.integers(4, size=rows)
        paid = (rng.random(rows) < rates[played]) * sizes[played] * rng.lognormal(-0.5, 1, rows)
        bandit.update([None] * rows, played, paid)
        results = (bandit.explain(), bandit.summary())
        held += [[r[a].low < rates[a] * sizes[a] < r[a].high for r in results] for a in range(4)]
    assert np.mean(held, axis=0).min() >= 0.92
