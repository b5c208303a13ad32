"""A round of `LMCTS` and `Bandit` from Python, beside other libraries. Needs the extra `bench`.

The players meet the same arms and noise, and take turns of 100 rounds, so that a noisy spell hits
them alike. Each must have learned before its time is reported.
"""

import itertools
import pickle
import time

import numpy as np
from threadpoolctl import threadpool_limits

import lmcts
from customers import customers
from online_players import BayesianBandits, NumpyLinTS, OurBandit, Ours, Wabbit
from timing import show

ROUNDS = 10_000
TURN = 100
HEADER = ["Player", "Mean µs", "99th percentile", "Worst", "× lmcts", "Regret"]


def play(players, rounds, count):
    """Each player's seconds and regret in each round, and the regret of playing at random."""
    seconds = {name: np.empty(count) for name in players}
    regret = {name: np.empty(count) for name in players}
    at_random = np.empty(count)
    for first in range(0, count, TURN):
        turn = [(offer.copy(), *rest) for offer, *rest in itertools.islice(rounds, TURN)]
        at_random[first : first + TURN] = [max(means) - np.mean(means) for _, means, _ in turn]
        for name, player in players.items():
            for t, (offer, means, rewards) in enumerate(turn, first):
                request = player.present(offer)
                started = time.perf_counter()
                arm = player.choose(*request)
                choosing = time.perf_counter() - started
                lesson = player.label(offer, arm, float(rewards[arm]))
                started = time.perf_counter()
                player.update(*lesson)
                seconds[name][t] = choosing + time.perf_counter() - started
                regret[name][t] = max(means) - means[arm]
    return seconds, regret, at_random


def compare(title, players, rounds, *, count=ROUNDS, timed_from=0):
    seconds, regret, at_random = play(players, rounds, count)
    ours = seconds["lmcts"][timed_from:].mean()
    table = []
    for name in players:
        assert regret[name].sum() < 0.9 * at_random.sum(), f"{name} has not learned"
        micro = 1e6 * seconds[name][timed_from:]
        timings = [micro.mean(), np.percentile(micro, 99), micro.max(), micro.mean() / 1e6 / ours]
        table.append([name, *timings, regret[name][:ROUNDS].sum()])
    show(title, HEADER, table)


def simulation(name):
    return lmcts.problems.get(name).generate(np.random.default_rng(0))


def peers(family):
    return {
        "lmcts": Ours(20, family, seed=0),
        "bayesianbandits": BayesianBandits(20, 50, family, seed=0),
        "Vowpal Wabbit, text": Wabbit(seed=0, parsed=False),
        "Vowpal Wabbit, parsed": Wabbit(seed=0, parsed=True),
    }


def long_run(rounds=1_000_000, parts=10):
    """The default `Bandit` on a crossed truth, with 20 columns and 10 actions."""
    rng, bandit, table = np.random.default_rng(0), lmcts.Bandit(range(10), seed=0), []
    for part in range(parts):
        seconds, earned = [], 0
        for context in rng.normal(size=(rounds // parts, 20)):
            started = time.thread_time()
            action = bandit.choose(context)
            reward = float(context[action] * context[0])
            bandit.update(context, action, reward)
            seconds.append(time.thread_time() - started)
            earned += reward
        # Action 0 alone earns 1, with a standard error of 0.005.
        assert earned > 1.05 * len(seconds), "it has not learned"
        megabytes = len(pickle.dumps(bandit)) / 1e6
        worst = max(seconds) / np.mean(seconds)
        rows = f"{(part + 1) * len(seconds):,}"
        table.append([rows, 1e6 * np.mean(seconds), worst, megabytes, earned / len(seconds)])
    show("A long run", ["Rows", "Mean µs", "Worst, in mean rounds", "State, MB", "Earned"], table)


def history():
    """Two agents take turns, one with ten times the rows of the other."""
    table = []
    for name, family in [("linear", "gaussian"), ("logistic", "bernoulli")]:
        players = {rows: Ours(20, family, seed=0) for rows in (10_000, 100_000, 1_000_000)}
        rounds = simulation(name)
        offers = list(itertools.islice(rounds, 1000))
        arms = np.concatenate([offer for offer, _, _ in offers])
        rewards = np.concatenate([rewards for _, _, rewards in offers])
        for rows, player in players.items():
            chosen = np.random.default_rng(0).integers(len(arms), size=rows)
            player.update(arms[chosen], rewards[chosen])
        seconds, _, _ = play(players, rounds, 3000)
        means = [1e6 * seconds[rows].mean() for rows in players]
        table.append([family, *means, means[1] / means[0], means[2] / means[1]])
    header = ["Family", "µs at 10,000 rows", "100,000", "1,000,000", "Ratio", "Next ratio"]
    show("A round with ten times the history", header, table)


if __name__ == "__main__":
    with threadpool_limits(1):
        gaussian = peers("gaussian") | {"LinTS in NumPy, rank-one": NumpyLinTS(20, seed=0)}
        compare("Gaussian rounds of `linear`", gaussian, simulation("linear"))
        compare(
            "Bernoulli rounds of `logistic`, timed from 10,000 rows in",
            peers("bernoulli"),
            simulation("logistic"),
            count=ROUNDS + 2000,
            timed_from=ROUNDS,
        )
        for family, actions in itertools.product(["gaussian", "bernoulli"], [7, 40]):
            bandits = {
                "lmcts": OurBandit(actions, family, seed=0),
                "lmcts, linear": OurBandit(actions, family, seed=0, features="linear"),
                "Vowpal Wabbit, text": Wabbit(seed=0, parsed=False, actions=actions),
                "Vowpal Wabbit, parsed": Wabbit(seed=0, parsed=True, actions=actions),
            }
            title = f"A logged round of `Bandit`: a dict of 10 values, {actions} actions, {family}"
            compare(title, bandits, customers(actions, family))
        history()
        long_run()
