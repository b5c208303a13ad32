"""The table of families, and the parts that they are made from."""

import zlib
from dataclasses import dataclass, replace

import numpy as np

from traffic import Traffic

FAMILIES = {}


@dataclass
class Family:
    make: object
    rounds: int

    def __post_init__(self):
        self.name = self.make.__name__.replace("_", "-")
        self.group = self.make.__module__.rpartition(".")[2].replace("_", "-")
        self.set_aside = self.group == "set-aside"

    def draw(self, seed, scale=1):
        """Its traffic, with the actions in random order."""
        rng = np.random.default_rng([zlib.crc32(self.name.encode()), seed])
        traffic = self.make(rng, round(self.rounds * scale * between(rng, 0.75, 1.33)))
        order = rng.permutation(traffic.actions)
        tables = {
            name: getattr(traffic, name)[:, order] for name in ("means", "rewards", "offered")
        }
        items, logged = [traffic.items[k] for k in order], order.argsort()[traffic.logged]
        return replace(traffic, **tables, items=items, logged=logged)


def family(rounds):
    """Registers a function from a generator and a number of rounds to a `Traffic`."""

    def register(make):
        found = Family(make, rounds)
        FAMILIES[found.name] = found
        return make

    return register


def between(rng, low, high, size=None):
    """Uniform in the logarithm."""
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def count(rng, low, high):
    return int(between(rng, low, high + 1))


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def rates(base, effects):
    """Effects are in log odds."""
    return sigmoid(np.log(base / (1 - base)) + effects)


def normals(rng, rounds, low, high):
    """Between `low` and `high` independent columns."""
    return rng.normal(size=(rounds, count(rng, low, high)))


def linear(rng, x, actions):
    """For each action, a random linear function of x with a variance of about 1."""
    return x @ rng.normal(size=(x.shape[1], actions)) / np.sqrt(x.shape[1])


def numbers(rng, x):
    """The columns of x, each in units and at an offset of its own."""
    x = (x + rng.uniform(-3, 3, x.shape[1])) * between(rng, 0.01, 1000, x.shape[1])
    return {f"x{j}": column for j, column in enumerate(x.T)}


def names(codes, prefix="v"):
    return np.char.add(prefix, codes.astype(str))


def zipf(rng, levels, size, head=1.0):
    """Codes whose frequencies fall as 1/(rank + head)."""
    shares = 1 / (np.arange(levels) + head)
    return rng.choice(levels, size, p=shares / shares.sum())


def objects(values):
    """A column of lists."""
    return np.fromiter(values, object)


def walk(rng, rounds, actions, memory):
    """Ornstein–Uhlenbeck paths of unit variance. `memory` is a share of the run."""
    keep, path = np.exp(-1 / (200 * memory)), [rng.normal(size=actions)]
    for _ in range(199):
        path.append(keep * path[-1] + np.sqrt(1 - keep**2) * rng.normal(size=actions))
    return np.array(path)[np.arange(rounds) * 200 // rounds]


def turnover(rounds, on_offer, actions):
    """The oldest item gives way to a new one at even steps. Also each one's age, from 0 to 1."""
    oldest = np.arange(rounds)[:, None] * (actions - on_offer + 1) / rounds
    place = np.arange(actions) - np.floor(oldest)
    age = (oldest - np.arange(actions) + on_offer - 1) / on_offer
    return (place >= 0) & (place < on_offer), age.clip(0, 1)


def every_round(rounds, means):
    return np.tile(np.asarray(means, float), (rounds, 1))


def clicks(rng, columns, means, **details):
    return Traffic(columns, means, 1.0 * (rng.random(means.shape) < means), **details)


def gaussian(rng, columns, means, noise, **details):
    """The rewards get a unit of their own."""
    unit = between(rng, 0.01, 100)
    rewards = means + noise * rng.normal(size=means.shape)
    return Traffic(columns, unit * means, unit * rewards, **details)


def counts(rng, columns, means, **details):
    return Traffic(columns, means, 1.0 * rng.poisson(means), **details)


def orders(rng, columns, chances, amounts, sigma, **details):
    """Purchases of lognormal size, whose means are `amounts`."""
    sizes = amounts * rng.lognormal(-(sigma**2) / 2, sigma, chances.shape)
    return Traffic(
        columns, chances * amounts, sizes * (rng.random(sizes.shape) < chances), **details
    )
