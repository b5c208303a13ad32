"""`features="auto"`: curves and interactions where they help, and nothing where they do not."""

import copy
import pickle
from functools import partial

import numpy as np
import pytest

import lmcts
import situations
from agents.test_traffic import regret
from lmcts import Bandit
from lmcts.baselines import LinTS

FAMILIES = ["gaussian", "bernoulli", "poisson"]
CORNERS = np.array([[0.7, 0.7], [0.7, -0.7], [-0.7, 0.7], [-0.7, -0.7]])


def checkerboard(rows=4000):
    """Action 0 pays 80% where the two signs agree and else 20%, and action 1 the reverse."""
    rng = np.random.default_rng(0)
    X, played = rng.uniform(-1, 1, (rows, 2)), rng.integers(2, size=rows)
    right = (X.prod(axis=1) > 0) != played
    return X, played, 1.0 * (rng.random(rows) < 0.2 + 0.6 * right)


def at_corners(bandit, action=0):
    return [prediction[action] for prediction in bandit.predict(CORNERS)]


BOARD = pytest.approx([0.8, 0.2, 0.2, 0.8], abs=0.13)
FLAT = pytest.approx([0.5] * 4, abs=0.08)


@pytest.mark.parametrize("order", ["as it came", "sorted", "sorted, one by one"])
@pytest.mark.parametrize("family", FAMILIES)
def test_an_interaction_is_learned_in_any_order(family, order):
    X, played, rewards = checkerboard()
    rows = np.arange(len(X)) if order == "as it came" else np.argsort(rewards, kind="stable")
    bandits = [Bandit(range(2), family, seed=seed) for seed in range(3)]
    for bandit in bandits:
        for part in rows if "one by one" in order else np.array_split(rows, 3):
            bandit.update(X[part], played[part], rewards[part])
        assert bandit.rank(CORNERS, 1) == [[0], [1], [1], [0]]
        assert bandit.choose(CORNERS[0], among=[1]) == 1
    assert np.median([at_corners(bandit) for bandit in bandits], axis=0).tolist() == BOARD


@pytest.mark.parametrize("options", [{"features": "linear"}, {"ridge": 1.0}, {"model": LinTS}])
def test_these_settings_mean_one_linear_model_for_each_action(options):
    bandit = Bandit(range(2), seed=0, **options)
    bandit.update(*checkerboard())
    assert at_corners(bandit) == FLAT


def test_weights_count():
    X, played, rewards = checkerboard()
    bandit = Bandit(range(2), seed=0)
    weights = np.repeat([1, 0.01], len(X))
    bandit.update(np.tile(X, (2, 1)), np.tile(played, 2), np.append(rewards, 1 - rewards), weights)
    assert at_corners(bandit) == BOARD


@pytest.mark.parametrize("discount", [0.999, "auto"])
def test_with_a_discount_an_old_pattern_gives_way(discount):
    X, played, rewards = checkerboard(6000)
    bandit = Bandit(range(2), discount=discount, seed=0)
    for paid in (1 - rewards, rewards):
        for rows in np.array_split(np.arange(len(X)), 200):
            bandit.update(X[rows], played[rows], paid[rows])
    assert np.abs(np.subtract(at_corners(bandit), [0.8, 0.2, 0.2, 0.8])).mean() < 0.15


def test_what_was_learned_follows_its_action_as_others_come_and_go():
    X, played, rewards = checkerboard(12_000)
    bandit = Bandit(["first", 0, 1], seed=0)
    bandit.update(X, played, rewards)
    bandit.remove_action("first", forget=True)
    assert at_corners(bandit) == BOARD
    for extra in range(2, 12):
        bandit.add_action(extra)
    assert at_corners(bandit) == BOARD
    bandit.update(X[:20], 5, rewards[:20])
    assert at_corners(bandit) == BOARD


def test_units_do_not_matter():
    X, played, rewards = checkerboard()
    gaps = []
    for seed in range(24):  # Rewards are rounded otherwise in other units, so the trees differ.
        plain, other = (Bandit(range(2), "gaussian", seed=seed) for _ in range(2))
        plain.update(X, played, rewards)
        other.update(X * [1e-4, 1e4] + [0, 1e9], played, 1000 * rewards - 7)
        found = [prediction[0] for prediction in other.predict(CORNERS * [1e-4, 1e4] + [0, 1e9])]
        gaps.append((np.array(found) + 7) / 1000 - at_corners(plain))
    assert np.mean(gaps, axis=0) == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("unit", [1e-45, 1e45])
def test_a_column_beyond_the_range_of_float32_is_learned_as_any_other(unit):
    X, played, rewards = checkerboard(12_000)
    bandit = Bandit(range(2), seed=0)
    bandit.update(X * [unit, 1], played, rewards)
    for agent in (bandit, copy.deepcopy(bandit)):
        assert [means[0] for means in agent.predict(CORNERS * [unit, 1])] == BOARD


@pytest.mark.parametrize("family", FAMILIES)
def test_a_copy_makes_the_same_choices_once_the_curves_count(family):
    traffic = situations.topics(np.random.default_rng(0), 1500, family=family)
    traffic.contexts = [c | {"x": i % 7 * 1.5} for i, c in enumerate(traffic.contexts)]
    bandit = Bandit(range(7), family, seed=0)
    situations.play(bandit, traffic)
    twin = pickle.loads(pickle.dumps(bandit))
    assert bandit._learner.state()["model"]["stacking.trust"] > 0
    np.testing.assert_array_equal(situations.play(twin, traffic), situations.play(bandit, traffic))


@pytest.mark.parametrize("shape", ["bumps", "waves", "crossed"])
def test_a_curved_truth_costs_far_less_than_with_a_linear_model(shape):
    situation = partial(situations.curved, rounds=5000, shape=shape)
    assert regret(situation, 2) < 0.7 * regret(situation, 2, features="linear")


def test_a_linear_truth_costs_little_more():
    situation = partial(situations.dense_linear, rounds=2500)
    assert regret(situation, 6) < 1.15 * regret(situation, 6, features="linear")


def test_the_state_stops_growing():
    rng, bandit, sizes = np.random.default_rng(0), Bandit(range(10), "bernoulli", seed=0), []
    for _ in range(2):
        X = rng.normal(size=(80_000, 20))
        bandit.update(X, rng.integers(10, size=len(X)), X[:, 0] * X[:, 1] > 0)
        sizes.append(len(pickle.dumps(bandit)))
    assert sizes[1] < 1.05 * sizes[0] < 40e6


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", range(3))
def test_values_of_every_allowed_size_leave_results_finite(family, seed, recwarn):
    rng, bandit = np.random.default_rng(seed), Bandit(range(3), family, seed=0)

    def wild(*shape):
        return 10.0 ** rng.choice([-300, -50, -8, 0, 0, 0, 0, 0, 8, 49], shape) * rng.random(shape)

    for _ in range(300):
        context = wild(3) * rng.choice([-1, 1], 3)
        reward = rng.integers(2) if family == "bernoulli" else wild()
        bandit.update(context, bandit.decide(context).action, reward, wild())
        assert np.isfinite(list(bandit.predict(context).values())).all()
    assert pickle.loads(pickle.dumps(bandit)).choose(context) == bandit.choose(context)


@pytest.mark.parametrize(("name", "most"), [("shuttle", 250), ("magic", 1750)])
def test_it_beats_the_linear_model_on_a_real_table(data_dir, name, most):
    problem = lmcts.problems.get(data_dir / f"{name}.csv.gz", raw=True)
    regrets = lmcts.experiments.run(problem, ["lmcts", "lmcts-linear"], seeds=1, workers=1).regret
    assert regrets["lmcts"][0, -1] < most < regrets["lmcts-linear"][0, -1]
