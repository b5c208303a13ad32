"""`Ranker`'s regret on quick seeded situations."""

from functools import partial

import numpy as np
import pytest

import situations
from lmcts import Ranker
from ranker import markets as problems
from situations import is_stuck, play, regrets

pytestmark = pytest.mark.filterwarnings("ignore:a reward of")


def runs(situation, seeds, *, delay=0, batch=1, **options):
    for seed in range(seeds):
        traffic = situation(np.random.default_rng(seed))
        agent = situations.AsItems(Ranker(traffic.family, seed=seed, **options), traffic.actions)
        yield traffic, play(agent, traffic, delay=delay, batch=batch)


def regret(situation, seeds, **options):
    return np.median([regrets(*run).sum() for run in runs(situation, seeds, **options)])


@pytest.mark.parametrize(
    ("situation", "seeds"),
    [
        (partial(situations.rare_prize, rounds=30_000), 2),
        (partial(situations.rare_large_order, rounds=30_000), 2),
        (situations.noisy_winner, 6),
    ],
)
def test_no_item_is_abandoned_for_good(situation, seeds):
    assert not any(is_stuck(*run) for run in runs(situation, seeds))


@pytest.mark.parametrize(
    ("fault", "options"),
    [
        ({"bad_value": 999}, {}),
        ({"bad_value": 1e9, "at": 0}, {}),
        ({"bad_reward": 10_000}, {"reward_range": (-10, 10)}),
    ],
)
def test_one_bad_value_does_bounded_harm(fault, options):
    clean = partial(situations.one_column, rounds=2000)
    assert regret(partial(clean, **fault), 7, **options) < 1.3 * regret(clean, 7) + 10


def test_useless_columns_cost_little():
    useless = partial(situations.useless_columns, rounds=6000, rates=(0.05, 0.05, 0.1))
    assert regret(useless, 3) < 2.5 * regret(lambda rng: useless(rng).without_context(), 3) + 10


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_categories_that_interact_do_not_trap_it(family):
    for run in runs(partial(situations.topics, rounds=3000, family=family), 5):
        assert regrets(*run)[-1000:].mean() < 0.05


@pytest.mark.parametrize("discount", ["auto", 0.998])
@pytest.mark.parametrize(
    "situation",
    [
        partial(situations.topics, change=True),
        partial(situations.best_changes, rounds=6000, levels=(0, 0.5, -0.3), family="gaussian"),
        partial(situations.best_changes, rounds=6000, levels=(0.2, 0.4, 0.1)),
    ],
)
def test_a_discount_follows_a_change(situation, discount):
    for run in runs(situation, 2, discount=discount):
        assert np.mean(regrets(*run)[-1500:] > 0) < 0.15


def test_an_automatic_discount_costs_little_when_nothing_changes():
    steady = partial(situations.dense_linear, rounds=3000)
    assert regret(steady, 3, discount="auto") < 1.1 * regret(steady, 3, discount=1)


@pytest.mark.parametrize("late", [{"delay": 500}, {"batch": 500}])
def test_late_rewards_cost_about_the_rounds_played_blind(late):
    situation = partial(situations.dense_linear, rounds=4000, family="bernoulli")
    traffic = situation(np.random.default_rng(0))
    blind = 500 * (traffic.means.max(axis=1) - traffic.means.mean(axis=1)).mean()
    assert regret(situation, 1, **late) < regret(situation, 1) + 1.3 * blind


def test_it_learns_a_job_board_whose_posts_turn_over():
    own = blind = 0
    for seed in range(3):
        market = problems.job_board(np.random.default_rng(seed), 5000)
        own += problems.play(Ranker("bernoulli", seed=seed), market)[-1500:].sum()
        blind += problems.play(Ranker("bernoulli", seed=seed), market.without_context())[
            -1500:
        ].sum()
    assert own < 0.5 * blind


def test_it_learns_tags_from_an_entrys_words(data_dir):
    market = problems.bibtex(np.random.default_rng(0), data_dir)
    own, blind = (
        problems.play(Ranker("bernoulli", text=market.text, seed=0), each).sum()
        for each in (market, market.without_context())
    )
    assert own < 0.6 * blind


def texts(rng, rates, rounds, keyword=False, as_tags=False):
    """Ten words of 500, and maybe one more that tells which item pays."""
    shares = 1 / np.arange(1, 501)
    words = [
        [f"w{k}" for k in row] for row in rng.choice(500, (rounds, 10), p=shares / sum(shares))
    ]
    means = np.tile(rates, (rounds, 1))
    for row, best in enumerate(rng.integers(len(rates), size=rounds * keyword)):
        words[row].append(f"k{best}x{rng.integers(5)}")
        means[row, best] = 0.5
    contexts = [{"q": row if as_tags else " ".join(row)} for row in words]
    offers = [[{"id": k} for k in range(len(rates))]] * rounds
    clicks = rng.random(means.shape) < means
    return problems.Market(contexts, offers, means, clicks, text=() if as_tags else ("q",))


def regret_on(market, seed=0):
    return problems.play(Ranker("bernoulli", text=market.text, seed=seed), market)


@pytest.mark.parametrize("as_tags", [False, True])
def test_it_finds_the_few_words_that_suit_each_item(as_tags):
    rngs = map(np.random.default_rng, range(3))
    markets = [texts(rng, [0.05] * 8, 5000, True, as_tags) for rng in rngs]
    assert np.mean([regret_on(market)[-1000:] for market in markets]) < 0.25 * 0.45


def test_useless_text_costs_little():
    rates = np.linspace(0.02, 0.1, 10)
    markets = [texts(np.random.default_rng(seed), rates, 5000) for seed in range(3)]
    own = sum(regret_on(market).sum() for market in markets)
    assert own < 2 * sum(regret_on(market.without_context()).sum() for market in markets)
