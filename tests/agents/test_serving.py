import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_oracles import linear_rows, play
from lmcts import LMCTS, Agent, Bandit, ContextAgent, PlainLMCTS, Ranker

FAMILIES = ["gaussian", "bernoulli", "poisson"]


def assert_even(choices, arms):
    expected = len(choices) / arms
    assert np.abs(np.bincount(choices, minlength=arms) - expected).max() < 4.5 * np.sqrt(expected)


@pytest.fixture
def trained():
    agent = LMCTS(4, seed=0)
    agent.update(*linear_rows(30, 4))
    return agent


def test_an_agent_prints_as_its_class_family_and_sizes():
    bandit = Bandit(["a", "b"], "bernoulli")
    bandit.update(None, "a", 1)
    assert repr(bandit) == "<Bandit bernoulli actions=2 rows=1>"
    assert repr(PlainLMCTS(3)) == "<PlainLMCTS gaussian features=3 rows=0>"
    assert repr(Ranker()) == "<Ranker auto rows=0>"


def test_agents_meet_the_protocols():
    assert isinstance(LMCTS(2), Agent)
    assert isinstance(Bandit(["a"]), ContextAgent)


@pytest.mark.parametrize("family", FAMILIES)
def test_equal_requests_in_one_batch_are_spread_over_equally_good_arms(family):
    agent = LMCTS(3, family, seed=0)
    agent.update(np.tile(np.eye(3), (20, 1)), np.repeat(np.arange(20) % 2, 3))
    assert_even(agent.choose(np.tile(np.eye(3), (600, 1, 1))), 3)
    assert_even([agent.choose(np.eye(3)) for _ in range(600)], 3)


@pytest.mark.parametrize("kind", [LMCTS, PlainLMCTS])
@pytest.mark.parametrize("dim", [1, 7, 10])
def test_identical_arms_tie_evenly(kind, dim):
    agent = kind(dim, seed=0)
    agent.update(*linear_rows(30, dim))
    arms = np.tile(np.random.default_rng(0).normal(size=dim), (7, 1))
    assert_even([agent.choose(arms) for _ in range(700)], 7)
    assert_even([agent.rank(arms, 2)[0] for _ in range(700)], 7)


def test_results_have_the_documented_types_and_shapes(trained):
    arms = np.random.default_rng(0).normal(size=(5, 6, 4))
    assert type(trained.choose(arms[0])) is int
    assert trained.choose(arms).shape == (5,)
    assert trained.choose(arms[:0]).shape == (0,)
    assert trained.rank(arms[0], 3).shape == (3,)
    assert trained.rank(arms, 3).shape == (5, 3)
    assert trained.predict(arms).shape == (5, 6)
    assert len(trained.decide(arms)) == 5
    assert trained.sample(3).shape == (3, 5)
    assert LMCTS(4, intercept=False).sample(3).shape == (3, 4)


def test_an_empty_list_is_a_batch_of_no_rows(trained):
    trained.update([], [])
    assert trained.observations == 30


def test_rank_orders_arms_under_one_draw(trained):
    line = np.linspace(-1, 1, 9)[:, None] * [1e-3, 0, 0, 0]
    orders = {tuple(trained.rank(line, 9)) for _ in range(100)}
    assert orders <= {tuple(range(9)), tuple(range(8, -1, -1))}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("updates", [0, 1, 2])
def test_logged_probabilities_match_how_often_each_arm_is_played(family, updates):
    agent, arms = LMCTS(2, family, seed=0), np.array([[1.0, 0], [0, 1], [0.4, 0.4]])
    for arm in range(updates):
        agent.update(arms[arm], 1 - arm)
    decisions = agent.decide(np.tile(arms, (1500, 1, 1)), draws=3, floor=0.15)
    chances = np.array([decision.probabilities for decision in decisions])
    played = np.eye(3)[[decision.arm for decision in decisions]]
    assert chances.min() >= 0.05 - 1e-12
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert [decision.probability for decision in decisions] == list(chances[played == 1])
    # Only exact probabilities make every arm's inverse-probability weights average 1.
    weights = played / chances
    assert (np.abs(weights.mean(axis=0) - 1) < 4 * weights.std(axis=0) / np.sqrt(1500)).all()


def test_many_draws_give_the_chances_of_choose(trained):
    arms = 0.1 * np.eye(4) * [1, -1, 1, 1] + 0.3
    shares = np.bincount(trained.choose(np.tile(arms, (5000, 1, 1))), minlength=4) / 5000
    found = trained.decide(arms, draws=5000, floor=0).probabilities
    np.testing.assert_allclose(found, shares, atol=0.04)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_seed_fixes_the_run_and_zero_is_an_ordinary_seed(family):
    runs = [play(LMCTS(4, family, seed=seed), 60, 0, family) for seed in (0, 0, 1, None, None)]
    assert runs[0] == runs[1]
    assert len({tuple(run) for run in runs}) == 4


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda a: a.astype(np.float32),
        lambda a: a.astype(">f8"),
        lambda a: a.astype(np.int16),
        lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    ],
)
def test_the_form_of_an_array_changes_nothing(form):
    offers = np.random.default_rng(0).integers(-9, 9, size=(40, 5, 3)).astype(float)

    def choices(form):
        agent, chosen = LMCTS(3, seed=0), []
        for arms in offers:
            chosen.append(agent.choose(form(arms)))
            agent.update(form(arms[chosen[-1]]), arms[chosen[-1], 0])
        return chosen

    assert choices(form) == choices(np.array)


def test_predict_changes_no_later_choice():
    asked, left = LMCTS(4, "bernoulli", seed=0), LMCTS(4, "bernoulli", seed=0)
    for seed in range(5):
        assert play(asked, 20, seed, "bernoulli") == play(left, 20, seed, "bernoulli")
        asked.predict(np.eye(4))


GOOD = np.ones((3, 4))
BAD_CALLS = [
    ("arms", lambda a: a.choose(GOOD * [1, np.nan, 1, 1])),
    ("arms", lambda a: a.choose(GOOD * 1e60)),
    ("arms", lambda a: a.choose(GOOD[:0])),
    ("arms", lambda a: a.choose(GOOD[:, :3])),
    ("arms", lambda a: a.choose(GOOD[0])),
    ("arms", lambda a: a.choose(GOOD * 1j)),
    ("arms", lambda a: a.choose([["1"] * 4])),
    ("arms", lambda a: a.predict(None)),
    ("features", lambda a: a.update(GOOD * [[1], [1], [np.inf]], [0, 1, 1])),
    ("features", lambda a: a.update(np.array([1, 2, np.nan, 4]), 1)),
    ("features", lambda a: a.update(np.ones(5), 1)),
    ("rewards", lambda a: a.update(GOOD, [0, 1, np.nan])),
    ("rewards", lambda a: a.update(GOOD, [0, 1])),
    ("rewards", lambda a: a.update(GOOD[0], np.nan)),
    ("rewards", lambda a: a.update(GOOD[0], None)),
    ("rewards", lambda a: a.update(GOOD[0], "1")),
    ("rewards", lambda a: a.update(GOOD[0], 10**400)),
    ("weights", lambda a: a.update(GOOD, [0, 1, 1], [1, 1, -1])),
    ("weights", lambda a: a.update(GOOD[0], 1, -0.5)),
    ("weights", lambda a: a.update(GOOD[0], 1, np.inf)),
    ("k", lambda a: a.rank(GOOD, 4)),
    ("draws", lambda a: a.decide(GOOD, draws=0)),
    ("floor", lambda a: a.decide(GOOD, floor=1.5)),
]


@pytest.mark.parametrize("kind", [LMCTS, PlainLMCTS])
@given(st.sampled_from(FAMILIES), st.integers(0, 12))
def test_a_refused_call_names_its_argument_and_changes_nothing(kind, family, rounds):
    agent, twin = kind(4, family, seed=0), kind(4, family, seed=0)
    assert play(agent, rounds, 0, family) == play(twin, rounds, 0, family)
    for name, call in BAD_CALLS:
        with pytest.raises((ValueError, TypeError), match=f"^{name} .*expected"):
            call(agent)
    assert agent.observations == rounds
    assert play(agent, 10, 1, family) == play(twin, 10, 1, family)


@pytest.mark.parametrize(
    ("family", "reward"), [("bernoulli", 1.5), ("bernoulli", -1), ("poisson", -1)]
)
def test_a_reward_outside_the_familys_range_is_refused(family, reward):
    with pytest.raises(ValueError, match="rewards contains"):
        LMCTS(4, family).update(GOOD[0], reward)


@pytest.mark.parametrize(
    "options",
    [
        {"dim": 0},
        {"dim": 10**9},
        {"dim": 2.5},
        {"family": "normal"},
        {"temperature": -1},
        {"ridge": 0},
        {"noise_variance": float("nan")},
        {"noise_variance": 2, "family": "poisson"},
        {"intercept": "yes"},
        {"discount": 0},
        {"discount": 1.01},
        {"seed": -1},
    ],
)
def test_a_bad_setting_is_refused_by_name(options):
    with pytest.raises((ValueError, TypeError), match=f"^{next(iter(options))} .*expected"):
        LMCTS(**{"dim": 2} | options)
