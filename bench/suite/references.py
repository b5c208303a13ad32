"""Textbook Thompson samplers. They have hindsight for their scales, and see no faulty record."""

from collections import Counter
from functools import partial

import numpy as np

MAX_LEVELS = 32


def design_matrix(traffic):
    """An intercept, then standardised numbers and indicators of common categories and words."""
    parts = []
    for name, values in traffic.columns.items():
        if values.dtype.kind == "f":
            parts.append(values.reshape(len(values), -1))
        elif name in traffic.text or values.dtype == object:
            bags = [v.split() if name in traffic.text else v for v in values.tolist()]
            common = Counter(word for bag in bags for word in bag).most_common(MAX_LEVELS)
            parts.append(np.array([[word in bag for word, _ in common] for bag in bags], float))
        elif len(levels := np.unique(values)) <= MAX_LEVELS:
            parts.append(1.0 * (values[:, None] == levels))
    X = np.hstack([np.empty((traffic.rounds, 0)), *parts])
    X = X[:, np.nanstd(X, axis=0) > 0]
    X = np.nan_to_num((X - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0))
    return np.column_stack([np.ones(traffic.rounds), X])


class Sampler:
    """Plays each action twice, and then the best under `draw(start, stop, offer)`."""

    def __init__(self, traffic, rng):
        self.rng = rng
        self.owed = np.maximum(2 - np.bincount(traffic.logged, minlength=traffic.actions), 0)

    def choose(self, start, stop, offer):
        chosen = offer[self.draw(start, stop, offer).argmax(axis=1)]
        if self.owed.any():
            first = np.repeat(offer, self.owed[offer])[: len(chosen)]
            chosen[: len(first)] = first
            np.subtract.at(self.owed, first, 1)
        return chosen


class Linear(Sampler):
    """A Bayesian linear regression for each action, with a unit normal prior and its own noise."""

    def __init__(self, traffic, rng, temperature, discount=1.0, rewards=None):
        super().__init__(traffic, rng)
        rewards = traffic.rewards if rewards is None else rewards
        self.centre, self.unit = rewards.mean(), rewards.std()
        self.X, self.y = design_matrix(traffic), (rewards - self.centre) / self.unit
        self.temperature, self.discount = temperature, discount
        actions, dim = traffic.actions, self.X.shape[1]
        self.sums = np.zeros((actions, dim + 1, dim + 1))  # Of the outer products of (x, y).
        self.identity, self.noise = np.eye(dim), np.ones(actions)
        self.theta, self.covariance = (
            np.zeros((actions, dim)),
            np.tile(np.eye(dim), (actions, 1, 1)),
        )

    def draw(self, start, stop, offer):
        X = self.X[start:stop]
        variance = ((X @ self.covariance[offer]) * X).sum(axis=2).T
        noise = np.sqrt(self.temperature * variance) * self.rng.standard_normal(variance.shape)
        return self.centre + self.unit * (X @ self.theta[offer].T + noise)

    def learn(self, rounds, actions):
        rows = np.column_stack([self.X[rounds], self.y[rounds, actions]])
        self.sums *= self.discount ** len(rounds)
        for action in (played := set(actions.tolist())):
            self.sums[action] += (own := rows[actions == action]).T @ own
        for action in played if self.discount == 1 else range(len(self.sums)):
            self._solve(action)

    def _solve(self, action):
        sums, noise = self.sums[action], self.noise[action]
        V, b = sums[:-1, :-1], sums[:-1, -1]
        self.covariance[action] = covariance = np.linalg.inv(self.identity + V / noise)
        self.theta[action] = theta = covariance @ b / noise
        squares = sums[-1, -1] - 2 * theta @ b + theta @ V @ theta
        freedom = V[0, 0] - (len(b) - covariance.trace())
        self.noise[action] = (1 + squares) / (1 + max(freedom, 0))


class Beta(Sampler):
    """Counts for each segment and action. The prior is the widest Beta at the overall rate."""

    def __init__(self, traffic, rng, discount=1.0, rewards=None):
        super().__init__(traffic, rng)
        self.clicks = (traffic.rewards if rewards is None else rewards).astype(int)
        self.segment, self.discount, rate = traffic.segment, discount, self.clicks.mean()
        self.prior = np.array([1 - rate, rate]) / min(rate, 1 - rate)
        self.counts = np.zeros((self.segment.max() + 1, traffic.actions, 2))

    def draw(self, start, stop, offer):
        counts = self.counts[self.segment[start:stop, None], offer] + self.prior
        return self.rng.beta(counts[..., 1], counts[..., 0])

    def learn(self, rounds, actions):
        self.counts *= self.discount ** len(rounds)
        np.add.at(self.counts, (self.segment[rounds], actions, self.clicks[rounds, actions]), 1)


class PurchaseTimesAmount(Sampler):
    """A sampler of whether there is a purchase, times a normal draw of its mean amount."""

    def __init__(self, traffic, rng, purchases):
        super().__init__(traffic, rng)
        self.rewards, amounts = traffic.rewards, traffic.rewards[traffic.rewards > 0]
        self.purchases = purchases(traffic, rng, rewards=1.0 * (traffic.rewards > 0))
        # The prior counts as one order of the usual size.
        self.orders, self.total = np.ones(traffic.actions), np.full(traffic.actions, amounts.mean())
        self.spread = amounts.std()

    def draw(self, start, stop, offer):
        chance, orders = self.purchases.draw(start, stop, offer), self.orders[offer]
        noise = self.spread / np.sqrt(orders) * self.rng.standard_normal(chance.shape)
        return np.maximum(chance, 1e-9) * (self.total[offer] / orders + noise)

    def learn(self, rounds, actions):
        self.purchases.learn(rounds, actions)
        np.add.at(self.orders, actions, (rewards := self.rewards[rounds, actions]) > 0)
        np.add.at(self.total, actions, rewards)


def references(traffic):
    """Those that suit this traffic, by name. Each is made from the traffic and a generator."""
    found = {f"linear {t:g}": partial(Linear, temperature=t) for t in (0.25, 1)}
    if traffic.binary:
        found["Beta"] = Beta
    elif traffic.rewards.min() == 0 and np.mean(traffic.rewards == 0) > 0.2:
        found["Beta × amount"] = partial(PurchaseTimesAmount, purchases=Beta)
        found["linear × amount"] = partial(PurchaseTimesAmount, purchases=found["linear 0.25"])
    for parts in (4, 16) if traffic.changes else ():  # Memories, as parts of the run.
        discount = 1 - parts / traffic.rounds
        if traffic.binary:
            found[f"Beta, memory 1/{parts}"] = partial(Beta, discount=discount)
        if not traffic.binary or (traffic.columns and not traffic.segment.any()):
            found[f"linear, memory 1/{parts}"] = partial(
                Linear, temperature=0.25, discount=discount
            )
    return found
