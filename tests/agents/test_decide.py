"""`decide` and batches do not run the chain for each vote, and must still agree with `choose`."""

import numpy as np
import pytest

from agent_oracles import rewards_for
from agents.test_curves import checkerboard
from lmcts import LMCTS, Bandit

FAMILIES = ["gaussian", "bernoulli", "poisson"]
ROUNDS = 6000


def assert_agree(chosen, decisions, slack=0.0):
    shares = np.bincount(chosen, minlength=len(decisions[0])) / len(chosen)
    assert shares.max() < 0.95, "the case is too easy to show anything"
    np.testing.assert_allclose(np.mean(decisions, axis=0), shares, atol=0.025 + slack)


@pytest.mark.parametrize("discount", [1, 0.995])
@pytest.mark.parametrize("rows", [0, 9, 60, 600])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_bandits_probabilities_match_how_often_choose_plays(family, rows, discount):
    rng = np.random.default_rng(rows)
    bandit = Bandit(range(3), family, temperature=0.4, discount=discount, seed=0)
    for row, x in enumerate(rng.normal(size=(rows, 3))):
        bandit.update(x, row % 3, rewards_for(family, x[0] - 1, rng))
    context = np.array([0.5, -1, 1])
    decisions = [list(bandit.decide(context, floor=0).probabilities.values()) for _ in range(200)]
    # A normal law stands in for a skewed one, and a batch shares one estimate of its mean.
    slack = 0.025 * (family != "gaussian")
    assert_agree([bandit.choose(context) for _ in range(ROUNDS)], decisions, slack)
    assert_agree(bandit.choose(np.tile(context, (ROUNDS, 1))), decisions, slack)


@pytest.mark.parametrize("family", [*FAMILIES, "auto"])
def test_they_match_at_the_automatic_temperature_with_forced_plays(family):
    rng, played = np.random.default_rng(0), np.repeat([0, 1, 2], [300, 12, 4])
    X, rewards = rng.normal(size=(316, 2)), np.resize([0, 1, 0, 0.5], 316)
    bandit, context = Bandit(range(3), family, seed=0), np.array([0.5, -1])
    bandit.update(X, played, rewards)
    decisions = [list(bandit.decide(context, floor=0).probabilities.values()) for _ in range(200)]
    assert_agree([bandit.choose(context) for _ in range(ROUNDS)], decisions, 0.025)
    if family != "auto":
        agent = LMCTS(3, family, seed=0)
        agent.update(np.eye(3)[played], rewards)
        decisions = [agent.decide(np.eye(3), floor=0).probabilities for _ in range(200)]
        assert_agree(agent.choose(np.tile(np.eye(3), (ROUNDS, 1, 1))), decisions, 0.025)


def test_an_unlikely_action_keeps_its_chance_beside_hopeless_ones():
    bandit = Bandit(range(4), ridge=1e-6, noise_variance=1, temperature=1, seed=0)
    for action, (mean, rows) in enumerate([(1, 10_000), (-1, 1), (-9, 100), (0.9, 10_000)]):
        bandit.update(None, action, mean, weights=rows)
    plays = np.bincount([bandit.choose(None) for _ in range(20_000)], minlength=4)
    assert plays[1] / 20_000 == pytest.approx(0.02275, abs=0.004)  # Φ(−2)
    assert plays[2] == plays[3] == 0


@pytest.mark.parametrize("family", FAMILIES)
def test_they_match_where_the_curves_count(family):
    bandit = Bandit(range(2), family, temperature=8, seed=0)
    bandit.update(*checkerboard())
    contexts = np.column_stack([np.linspace(-0.1, 0.1, 200), np.full(200, 0.5)])
    chances = np.array([list(d.probabilities.values()) for d in bandit.decide(contexts, floor=0)])
    context = contexts[np.abs(chances[:, 0] - 0.5).argmin()]
    decision = bandit.decide(context, draws=20_000, floor=0)
    chosen = [bandit.choose(context) for _ in range(ROUNDS)]
    assert_agree(chosen, [list(decision.probabilities.values())])


@pytest.mark.parametrize("options", [{}, {"discount": 0.995}, {"ridge": 2.0, "intercept": False}])
@pytest.mark.parametrize(("dim", "rows"), [(3, 0), (3, 45), (13, 205), (110, 150)])
@pytest.mark.parametrize("family", FAMILIES)
def test_an_agents_probabilities_match_how_often_choose_plays(family, dim, rows, options):
    rng = np.random.default_rng(rows)
    agent = LMCTS(dim, family, temperature=0.4, seed=0, **options)
    for x in rng.normal(size=(rows, dim)):
        agent.update(x, rewards_for(family, x[0] - 0.5, rng))
    arms = rng.normal(size=(6, dim))
    arms[:, 0] /= 10
    decisions = [agent.decide(arms, floor=0).probabilities for _ in range(200)]
    chosen = agent.choose(np.tile(arms, (ROUNDS // 2, 1, 1)))
    assert_agree(chosen, decisions, 0.01 + 0.025 * (family != "gaussian"))


@pytest.mark.parametrize("draws", [1, 3, 100, 129, 1001])
def test_any_number_of_draws_gives_probabilities_that_sum_to_one(draws):
    arms = np.eye(7)[[0, 0, 1, 2, 3, 4, 5]]
    chances = LMCTS(7, seed=0).decide(arms, draws=draws, floor=0).probabilities
    assert chances.sum() == pytest.approx(1)
    assert chances[0] == chances[1]
    assert sum(Bandit(range(5)).decide(None, draws=draws).probabilities.values()) == pytest.approx(
        1
    )


def test_plays_that_are_owed_over_arms_are_in_the_probabilities():
    agent, arms = LMCTS(2, seed=0), np.eye(2)
    agent.update(arms[[0] * 20_000 + [1] * 10], [1] * 20_000 + [0] * 10)
    share = agent.choose(np.tile(arms, (20_000, 1, 1))).mean()
    assert share > 0.01
    assert agent.decide(arms, floor=0).probabilities[1] == pytest.approx(share, abs=0.005)


def test_rank_among_many_arms_gives_the_best_in_order():
    rng = np.random.default_rng(0)
    agent, arms = LMCTS(5, temperature=0, seed=0), rng.normal(size=(10_000, 5))
    agent.update(arms[:200], arms[:200, 0] + arms[:200, 1])
    np.testing.assert_array_equal(agent.rank(arms, 10), np.argsort(-agent.predict(arms))[:10])
