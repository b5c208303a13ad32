"""Traffic that a shop, a mailing or a model router meets, and a loop that plays it.

A situation takes a NumPy Generator and gives a `Traffic`.
"""

from collections import deque
from dataclasses import dataclass, field, replace

import numpy as np

import lmcts


@dataclass
class Traffic:
    """`means` and `rewards` are (rounds, actions). `recorded` replaces some rounds' rewards."""

    contexts: list
    means: np.ndarray
    rewards: np.ndarray
    family: str = "gaussian"
    recorded: dict = field(default_factory=dict)

    @property
    def actions(self):
        return self.means.shape[1]

    def without_context(self):
        return replace(self, contexts=[{}] * len(self.contexts))


def play(agent, traffic, *, delay=0, batch=1):
    """The actions chosen. Rewards come `delay` rounds late, or in batches with the zeros first."""
    chosen, waiting = [], deque()
    for t, (context, rewards) in enumerate(
        zip(traffic.contexts, traffic.rewards.tolist(), strict=True)
    ):
        action = agent.choose(context)
        chosen.append(action)
        waiting.append((context, action, traffic.recorded.get(t, rewards[action])))
        if batch == 1 and len(waiting) > delay:
            agent.update(*waiting.popleft())
        elif batch > 1 and len(waiting) == batch:
            for paid in (False, True):
                if rows := [row for row in waiting if (row[2] != 0) == paid]:
                    agent.update(*map(list, zip(*rows, strict=True)))
            waiting.clear()
    return np.array(chosen)


def regrets(traffic, chosen):
    return traffic.means.max(axis=1) - traffic.means[np.arange(len(chosen)), chosen]


def is_stuck(traffic, chosen):
    """Whether worse actions got most of the last tenth of the rounds."""
    return np.mean(regrets(traffic, chosen)[-len(chosen) // 10 :] > 0) > 0.5


def _dicts(columns):
    names = [f"x{j}" for j in range(columns.shape[1])]
    return [dict(zip(names, row, strict=True)) for row in columns.tolist()]


def _paid(rng, contexts, means, family, noise=1.0):
    draws = {
        "gaussian": lambda: means + noise * rng.normal(size=means.shape),
        "bernoulli": lambda: 1.0 * (rng.random(means.shape) < means),
        "poisson": lambda: 1.0 * rng.poisson(means),
    }
    return Traffic(contexts, means, draws[family](), family)


def rare_prize(rng, rounds=50_000, *, cost=0.05, prize=10, rate=0.02, actions=2):
    """The last action has a cost and a rare prize. The others pay nothing."""
    means, rewards = np.zeros((2, rounds, actions))
    means[:, -1] = rate * prize - cost
    rewards[:, -1] = prize * (rng.random(rounds) < rate) - cost
    return Traffic([{}] * rounds, means, rewards)


def rare_large_order(rng, rounds=50_000, *, family="gaussian"):
    """One action pays 1 half the time, and the other 100 in 2% of plays."""
    rewards = (rng.random((rounds, 2)) < [0.5, 0.02]) * [1.0, 100.0]
    return Traffic([{}] * rounds, np.tile([0.5, 2.0], (rounds, 1)), rewards, family)


def noisy_winner(rng, rounds=5000, *, noise=5, actions=2):
    """The last action pays 1 more than the others, with more noise."""
    means = np.tile(np.eye(actions)[-1], (rounds, 1))
    return _paid(rng, [{}] * rounds, means, "gaussian", 1 + (noise - 1) * means)


def basket_sizes(rng, rounds=30_000):
    """Four offers with 2% to 3% of buyers, whose orders are lognormal."""
    rates, sizes = np.array([0.03, 0.025, 0.02, 0.02]), np.array([20, 20, 25, 60])
    orders = sizes * rng.lognormal(-0.5, 1, (rounds, 4)) * (rng.random((rounds, 4)) < rates)
    return Traffic([{}] * rounds, np.tile(rates * sizes, (rounds, 1)), orders)


def one_column(rng, rounds=10_000, *, bad_value=None, bad_reward=None, at=500, share=0.0):
    """Three actions pay x, 0.2 and −x. In one round, and a share of others, the record is wrong."""
    x = rng.normal(size=rounds)
    traffic = _paid(rng, _dicts(x[:, None]), np.column_stack([x, 0.2 + 0 * x, -x]), "gaussian")
    for t in [at, *np.flatnonzero(rng.random(rounds) < share)] if bad_value else []:
        traffic.contexts[t] = {"x0": bad_value}
        traffic.means[t] = 0, 0.2, 0  # No agent can know the true value.
    traffic.recorded = {at: bad_reward} if bad_reward else {}
    return traffic


def useless_columns(
    rng, rounds=100_000, *, columns=30, rates=(0.01, 0.01, 0.02), family="bernoulli"
):
    contexts = _dicts(rng.normal(size=(min(rounds, 20_011), columns)))
    means = np.tile(rates, (rounds, 1))
    return _paid(rng, [contexts[t % len(contexts)] for t in range(rounds)], means, family)


def useless_categories(rng, rounds=30_000):
    """Ten columns of eight values and an identifier, none of which tells anything."""
    codes = rng.integers(8, size=(rounds, 10)).tolist()
    contexts = [{f"c{j}": "abcdefgh"[c] for j, c in enumerate(row)} for row in codes]
    contexts = [context | {"visit": f"v{t}"} for t, context in enumerate(contexts)]
    return _paid(rng, contexts, np.tile([0.05, 0.05, 0.07], (rounds, 1)), "bernoulli")


def one_useful_column(rng, rounds=10_000, *, columns=50):
    x = rng.normal(size=(rounds, columns))
    means = np.column_stack([x[:, 0], 0.2 + 0 * x[:, 0], -x[:, 0]]) / 2
    return _paid(rng, _dicts(x), means, "gaussian")


def topics(rng, rounds=5000, *, change=False, family="gaussian", rates=(0.0, 1.0)):
    """Two users, morning and evening: in each of the four cells, one of seven topics pays."""
    cells = rng.integers(4, size=rounds)
    contexts = [{"user": "ab"[c // 2], "time": ("morning", "evening")[c % 2]} for c in cells]
    paying = np.array([0, 1, 2, 0])[cells]
    if change:
        paying[rounds // 2 :] = np.array([2, 2, 3, 0])[cells[rounds // 2 :]]
    means = np.array(rates)[np.eye(7, dtype=int)[paying]]
    return replace(_paid(rng, contexts, means, "bernoulli"), family=family)


def best_changes(rng, rounds=40_000, *, levels=(0.05, 0.08, 0.03), family="bernoulli", change=True):
    """Halfway, the actions' rates move round by one."""
    means = np.tile(levels, (rounds, 1)).astype(float)
    if change:
        means[rounds // 2 :] = np.roll(levels, 1)
    return _paid(rng, _dicts(rng.normal(size=(rounds, 2))), means, family)


def dense_linear(rng, rounds=10_000, *, columns=10, actions=5, family="gaussian", noise=1.0):
    x = rng.normal(size=(rounds, columns))
    z = x @ rng.normal(size=(columns, actions)) / np.sqrt(columns)
    means = {"gaussian": z, "bernoulli": 1 / (1 + np.exp(1 - z)), "poisson": np.exp(z / 2)}[family]
    return _paid(rng, _dicts(x), means, family, noise)


def curved(rng, rounds=10_000, *, shape="bumps", columns=6, actions=4, family="gaussian"):
    """Each action is linear in all columns, plus a bump in one or the product of two."""
    x = rng.normal(size=(rounds, columns))
    first, second = (x[:, np.resize(rng.permutation(3), actions) + k] for k in (0, 1))
    bends = {
        "bumps": 2 * np.exp(-2 * (first - rng.uniform(-1, 1, actions)) ** 2),
        "waves": np.sin(2 * first + rng.uniform(0, 6, actions)),
        "crossed": first * second * rng.choice([-1, 1], actions),
    }
    z = bends[shape] + x @ rng.normal(size=(columns, actions)) / (2 * np.sqrt(columns))
    means = np.exp(np.clip(z, -4, 4) / 2) if family == "poisson" else z
    return _paid(rng, _dicts(x), means, family, 0.5)


class OneHotArms:
    """`LMCTS` with one indicator for each action, for traffic that has no context."""

    def __init__(self, agent, actions):
        self.agent, self.arms = agent, np.eye(actions)

    def choose(self, context):
        return self.agent.choose(self.arms)

    def update(self, context, actions, rewards):
        self.agent.update(self.arms[actions], rewards)


class AsItems:
    """A `Ranker` behind `Bandit`'s `choose` and `update`."""

    def __init__(self, ranker, actions):
        self.ranker, self.items = ranker, [{"id": action} for action in range(actions)]

    def choose(self, context):
        return self.ranker.choose(context, self.items)

    def update(self, contexts, actions, rewards):
        played = [self.items[a] for a in actions] if type(actions) is list else self.items[actions]
        self.ranker.update(contexts, played, rewards)


def named_agent(kind, traffic, seed, **options):
    """A `Bandit`, a `Ranker` or, for traffic with no context, `LMCTS`."""
    actions, family = traffic.actions, traffic.family
    if kind == "Bandit":
        return lmcts.Bandit(range(actions), family, seed=seed, **options)
    if kind == "Ranker":
        return AsItems(lmcts.Ranker(family, seed=seed, **options), actions)
    return OneHotArms(lmcts.LMCTS(actions, family, seed=seed, **options), actions)
