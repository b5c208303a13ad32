"""`bonus=` and `sample_means`."""

import numpy as np
import pytest
from scipy import stats

from agent_oracles import MEAN, ridge_posterior, with_ones
from lmcts import LMCTS, Bandit, PlainLMCTS
from lmcts.baselines import GLMTSL, EpsilonGreedy, LinUCB

RATES = np.array([0.2, 0.5, 0.3])
PLAYED = np.arange(6000) % 3
CLICKS = 1.0 * (np.random.default_rng(0).random(6000) < RATES[PLAYED])


def taught(family, **options):
    bandit = Bandit(list("abc"), family, seed=0, **options)
    bandit.update([{}] * 6000, np.array(list("abc"))[PLAYED], CLICKS)
    return bandit


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gaussian", {}),
        ("bernoulli", {}),
        ("poisson", {}),
        ("bernoulli", {"model": GLMTSL}),
        ("gaussian", {"model": LinUCB}),
    ],
)
def test_a_bonus_is_in_the_rewards_units_and_is_not_learned(family, options):
    bandit = taught(family, **options)
    before = bandit.predict({})
    assert bandit.rank({}, 3, bonus=[0.2, 0, 0]) == ["b", "a", "c"]
    assert bandit.choose({}, bonus={"a": 0.4}) == "a"
    assert bandit.choose({}, among=["c", "b"], bonus=[0, -0.3]) == "c"
    assert bandit.choose([{}, {}], bonus=[[0.4, 0, 0], [0, 0, 0.4]]) == ["a", "c"]
    assert bandit.decide({}, floor=0, bonus={"b": -0.3}).probabilities["c"] > 0.95
    assert bandit.predict({}) == before


@pytest.mark.parametrize(
    ("model", "family"),
    [(LMCTS, family) for family in MEAN] + [(PlainLMCTS, "bernoulli"), (EpsilonGreedy, "gaussian")],
)
def test_a_bonus_over_arms_is_in_the_rewards_units(model, family):
    options = {"exploration": 1e-6} if model is EpsilonGreedy else {}
    agent, arms = model(3, family, seed=0, **options), np.eye(3) + 5 * (model is LMCTS)
    agent.update(arms[PLAYED], CLICKS)
    assert agent.rank(arms, 3, bonus=[0.2, 0, 0]).tolist() == [1, 0, 2]
    assert agent.choose([arms, arms], bonus=[[0.4, 0, 0], [0, 0, 0.4]]).tolist() == [0, 2]
    assert agent.decide(arms, floor=0, bonus=[0, -0.3, 0]).probabilities[2] > 0.95


def test_with_a_bonus_the_logged_probability_is_the_closed_form():
    bandit = Bandit([0, 1], ridge=1, noise_variance=1, temperature=1, seed=0)
    bandit.update([{}] * 6, [0, 0, 0, 1, 1, 1], [1, 1, 1, 0, 0, 0])
    expected = stats.norm.cdf((0.75 - 0.5) / np.sqrt(2 / 4))
    found = bandit.decide({}, draws=20_000, floor=0, bonus=[0, 0.5]).probabilities[0]
    assert found == pytest.approx(expected, abs=0.01)
    chosen = [bandit.choose({}, bonus=[0, 0.5]) for _ in range(4000)]
    assert chosen.count(0) / 4000 == pytest.approx(expected, abs=0.025)


def test_with_costs_a_bonus_still_favours_its_action():
    bandit = Bandit(["slow", "fast"], seed=0)
    noise = np.random.default_rng(0).normal(size=400)
    bandit.update([{}] * 400, ["slow", "fast"] * 200, costs=[30, 20] * 200 + noise)
    assert (bandit.choose({}), bandit.choose({}, bonus={"fast": -15})) == ("fast", "slow")
    assert bandit.sample_means({}, 100).mean(axis=0) == pytest.approx([30, 20], abs=0.3)


@pytest.mark.parametrize("bad", [[1, 2], [0, np.nan, 0], {"z": 1}, "abc", 1.0, np.zeros((2, 3))])
def test_a_bad_bonus_is_refused_by_name(bad):
    with pytest.raises((ValueError, TypeError), match=r"^bonus .*expected"):
        Bandit(list("abc")).decide({}, bonus=bad)


def test_sampled_means_have_the_closed_forms_mean_and_covariance():
    rng = np.random.default_rng(0)
    X, rewards, probes = rng.normal(size=(30, 2)), rng.normal(size=30), rng.normal(size=(3, 2))
    mean, inverse = ridge_posterior(with_ones(X), rewards, np.ones(30), 2.0)
    means, covariance = with_ones(probes) @ mean, with_ones(probes) @ inverse @ with_ones(probes).T
    agent = LMCTS(2, ridge=2, noise_variance=1, seed=0)
    agent.update(X, rewards)
    draws = agent.sample_means(probes, 20_000)
    assert draws.mean(axis=0) == pytest.approx(means, abs=0.01)
    assert np.cov(draws.T) == pytest.approx(covariance, abs=0.05 * covariance.max())

    bandit = Bandit([0, 1], ridge=2, noise_variance=1, seed=0)
    bandit.update(np.tile(X, (2, 1)), np.repeat([0, 1], 30), np.tile(rewards, 2))
    for i, draws in enumerate(bandit.sample_means(probes, 20_000)):
        assert draws.mean(axis=0) == pytest.approx(means[i], abs=0.01)
        assert np.cov(draws.T) / covariance[i, i] == pytest.approx(np.eye(2), abs=0.05)


@pytest.mark.parametrize("options", [{}, {"model": GLMTSL}])
def test_sampled_click_rates_are_as_wide_as_their_standard_error(options):
    draws = taught("bernoulli", **options).sample_means({}, 4000, among=["b", "a"])
    assert draws.mean(axis=0) == pytest.approx(RATES[[1, 0]], abs=0.03)
    assert draws.std(axis=0) == pytest.approx(np.sqrt(np.array([0.25, 0.16]) / 2000), rel=0.1)
