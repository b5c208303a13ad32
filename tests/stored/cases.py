"""The agents that earlier releases saved, and the traffic that they met.

`release_1/` was written by commit 6df562c and `release_2/` by a2d72ab. They stand for what users
saved then, so they are never written again, and the traffic here must not change either.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest

import lmcts
from agent_oracles import rewards_for

FOLDER = Path(__file__).parent
ACTIONS = ["mail", 7, 2.5]


@dataclass
class Arms:
    make: object
    family: str = "gaussian"
    rows: int = 45
    network = None

    def features(self, rows, seed):
        return np.random.default_rng(seed).normal(size=(rows, 3)) * [1, 2, 0.5] + [0, 1, 0]

    def teach(self, agent, rows, seed):
        rng = np.random.default_rng(seed)
        for arms in self.features(4 * rows, seed).reshape(rows, 4, 3):
            played = arms[agent.choose(arms)]
            agent.update(played, rewards_for(self.family, played @ [0.4, -0.2, 0.3], rng))

    def means(self, agent):
        return agent.predict(self.features(5, 99))


class FarArms(Arms):
    def features(self, rows, seed):
        return super().features(rows, seed) + np.array([0, 0, 500])


class Dicts(Arms):
    """Missing numbers, a column that comes late, listed categories, and too many of them."""

    def contexts(self, rows, seed):
        rng = np.random.default_rng(seed)
        for row in range(rows):
            context = {"age": rng.uniform(18, 80), "plan": "abcdef"[rng.integers(6)]}
            context |= {"zip": int(rng.integers(3)), 4: rng.normal(), "paid": rng.random() < 0.5}
            if row % 7 == 3:
                context["age"] = None
            if row > 4 and row % 3:
                context["visits"] = float(rng.integers(2, 9))
            yield context

    def teach(self, agent, rows, seed):
        rng = np.random.default_rng(seed)
        for context in self.contexts(rows, seed):
            action = agent.choose(context)
            slope = ACTIONS.index(action) - 0.8
            agent.update(context, action, rewards_for(self.family, slope * context[4], rng))

    def probes(self):
        return [*self.contexts(8, 99), {}, {"plan": "z", "zip": 9, "age": 4000, "other": 1}]

    def means(self, agent):
        return np.array([list(agent.predict(context).values()) for context in self.probes()])


class Arrays(Dicts):
    def contexts(self, rows, seed):
        contexts = np.random.default_rng(seed).normal(size=(rows, 5))
        contexts[:, 0] = np.arange(rows) % 3
        return contexts

    def probes(self):
        return self.contexts(6, 99)


class Retired(Dicts):
    def teach(self, agent, rows, seed):
        super().teach(agent, rows, seed)
        if 7 in agent.actions:
            agent.remove_action(7)


class WideArms(Arms):
    """More features than rows, so that rows wait outside the sums."""

    def features(self, rows, seed):
        return np.random.default_rng(seed).normal(size=(rows, 70))

    def teach(self, agent, rows, seed):
        for arms in self.features(2 * rows, seed).reshape(rows, 2, -1):
            played = arms[agent.choose(arms)]
            agent.update(played, played[0])


class Rich(Dicts):
    """Every kind of value, with outliers and a number that stands for "unknown"."""

    def contexts(self, rows, seed):
        rng = np.random.default_rng(seed)
        for row in range(rows):
            yield {
                4: rng.normal(),
                "income": -999 if row % 9 == 8 else 1e7 if row == 50 else rng.normal(50, 5),
                "note": " ".join(rng.choice(["red", "blue", "shoes", "hat", "sale"], 2)),
                "tags": rng.choice(["new", "vip", "lapsed"], rng.integers(3), False).tolist(),
                "embedding": rng.normal(size=3),
                "device": {"os": ["ios", "android"][rng.integers(2)], "width": rng.uniform(3, 9)},
                "seen": datetime(2024, 1, 1) + timedelta(hours=int(rng.integers(999))),
                "shop_id": int(rng.integers(4)),
            }

    def probes(self):
        return [*self.contexts(10, 99), {}, {"note": "green hat", "income": 1e6}]


class Curved(Arrays):
    """Enough rows of a curved truth for trees and neighbours to correct the means."""

    def contexts(self, rows, seed):
        return np.random.default_rng(seed).normal(size=(rows, 2))

    def teach(self, agent, rows, seed):
        rng = np.random.default_rng(seed + 1)
        for context in self.contexts(rows, seed):
            action = agent.choose(context)
            predictor = 2 * np.sign(context.prod()) * (ACTIONS.index(action) - 1)
            agent.update(context, action, rewards_for(self.family, predictor, rng))


class Costs(Dicts):
    """Weighted costs, in one batch."""

    def teach(self, agent, rows, seed):
        contexts, rng = list(self.contexts(rows, seed)), np.random.default_rng(seed)
        costs = [3 + context[4] + rng.normal() for context in contexts]
        agent.update(contexts, agent.choose(contexts), costs=costs, weights=rng.uniform(1, 2, rows))


class Items(Dicts):
    """A `Ranker`'s traffic."""

    def items(self):
        rng = np.random.default_rng(7)
        return [
            {"id": f"item {i}", "price": 10.0 + 3 * i, "brand": "xyz"[i % 3]}
            | {"title": ["red hat", "blue shoes"][i % 2], "embedding": rng.normal(size=3)}
            for i in range(5)
        ]

    def teach(self, agent, rows, seed):
        rng, items = np.random.default_rng(seed), self.items()
        for context in self.contexts(rows, seed):
            self.play(agent, context, items, rng)

    def play(self, agent, context, items, rng):
        arm = agent.choose(context, items)
        agent.update(context, items[arm], rewards_for(self.family, (arm - 2) * context[4], rng))

    def means(self, agent):
        items = [*self.items(), {"id": "new", "price": 12.0, "brand": "x"}]
        return np.array([agent.predict(context, items) for context in self.probes()])


class RichItems(Rich, Items):
    pass


class Slates(Items):
    def play(self, agent, context, items, rng):
        position = int(rng.integers(3))
        arm = agent.rank(context, items, 3)[position]
        reward = rewards_for(self.family, 0.3 * arm - position, rng)
        agent.update(context, items[arm], reward, position=position)


class ItemCosts(Items):
    def play(self, agent, context, items, rng):
        item = items[agent.choose(context, items)]
        agent.update(context, item, costs=item["price"] + rng.normal(), weights=rng.uniform(1, 2))


class OwnNetwork(Arms):
    @property
    def network(self):
        return own_network()


def own_network():
    torch = pytest.importorskip("torch")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1))


def model_named(name):
    return resolve_name(f"lmcts:{name}" if "LMCTS" in name else f"lmcts.baselines:{name}")


def bandit(family="gaussian", model="LMCTS", **options):
    options = {"categorical": ["zip"], "max_categories": 4, "seed": 0} | options
    return lambda: lmcts.Bandit(ACTIONS, family, model=model_named(model), **options)


def ranker(family="gaussian", **options):
    return partial(lmcts.Ranker, family, **{"categorical": ["zip"], "seed": 0} | options)


def over_arms(model, family="gaussian", **options):
    return Arms(lambda: model_named(model)(3, family, **{"seed": 0} | options), family)


MODELS = {
    "LMCTS": ("gaussian", {}),
    "PlainLMCTS": ("bernoulli", {"steps": 5}),
    "EpsilonGreedy": ("gaussian", {}),
    "GLMTSL": ("poisson", {}),
    "LinTS": ("gaussian", {}),
    "LinUCB": ("gaussian", {}),
    "SGDTS": ("bernoulli", {"block": 4}),
    "UCBGLM": ("bernoulli", {}),
    "NeuralLMCTS": ("bernoulli", {"hidden": (4,)}),
    "NeuralEpsilonGreedy": ("gaussian", {"hidden": (4,)}),
    "NeuralLinUCB": ("gaussian", {"hidden": (4,)}),
    "NeuralTS": ("gaussian", {"hidden": (4,)}),
    "NeuralUCB": ("gaussian", {"hidden": (4,)}),
}

RELEASE_1 = {
    **{name: over_arms(name, family, **options) for name, (family, options) in MODELS.items()},
    **{
        f"Bandit-{name}": Dicts(bandit(family, name, **options), family, 25)
        for name, (family, options) in MODELS.items()
    },
    "LMCTS-bernoulli": over_arms("LMCTS", "bernoulli"),
    "LMCTS-poisson-discount": over_arms("LMCTS", "poisson", discount=0.9),
    "LMCTS-given": over_arms("LMCTS", ridge=2, noise_variance=0.5, intercept=False),
    "LMCTS-unused": Arms(partial(lmcts.LMCTS, 3, seed=0), rows=0),
    "PlainLMCTS-gaussian": over_arms("PlainLMCTS", steps=5),
    "SparseLMCTS": over_arms("SparseLMCTS", "bernoulli", max_rows=20),
    "SparseLMCTS-far": FarArms(partial(lmcts.SparseLMCTS, 3, "gaussian", seed=0)),
    "NeuralLMCTS-own": OwnNetwork(lambda: lmcts.NeuralLMCTS(3, network=own_network(), seed=0)),
    "Bandit-bernoulli": Retired(bandit("bernoulli"), "bernoulli"),
    "Bandit-poisson-discount": Dicts(bandit("poisson", discount=0.98), "poisson"),
    "Bandit-ridge": Dicts(bandit(ridge=3.0, discount=0.99)),
    "Bandit-arrays": Arrays(bandit(categorical=[])),
    "Bandit-arrays-categorical": Arrays(bandit(categorical=[0])),
    "Bandit-unused": Dicts(bandit(), rows=0),
}

RELEASE_2 = RELEASE_1 | {
    "LMCTS-auto": over_arms("LMCTS", discount="auto"),
    "LMCTS-unseeded": over_arms("LMCTS", seed=None),
    "LMCTS-wide": WideArms(partial(lmcts.LMCTS, 70, seed=0), rows=21),
    "SparseLMCTS-unseeded": over_arms("SparseLMCTS", seed=None),
    "SparseLMCTS-unused": Arms(partial(lmcts.SparseLMCTS, 3, "gaussian", seed=0), rows=0),
    "Bandit-auto": Dicts(bandit("bernoulli", discount="auto"), "bernoulli", 80),
    "Bandit-costs": Costs(bandit(reward_range=(0, 6))),
    "Bandit-curves": Curved(bandit(categorical=[]), rows=400),
    "Bandit-curves-bernoulli": Curved(bandit("bernoulli", categorical=[]), "bernoulli", 400),
    "Bandit-linear": Dicts(bandit(features="linear", temperature=0.7)),
    "Bandit-rich": Rich(bandit(categorical=[]), rows=90),
    "Bandit-text": Rich(bandit(text=["note"], categorical=[], features="linear"), rows=40),
    "Bandit-unseeded": Dicts(bandit(seed=None)),
    "Ranker": Items(ranker(), rows=80),
    "Ranker-auto": Items(ranker("bernoulli", discount="auto"), "bernoulli"),
    "Ranker-bernoulli": Items(ranker("bernoulli"), "bernoulli", 80),
    "Ranker-costs": ItemCosts(ranker(reward_range=(0, 21))),
    "Ranker-discount": Items(ranker(discount=0.98, temperature=0.7)),
    "Ranker-positions": Slates(ranker("bernoulli"), "bernoulli", 80),
    "Ranker-rich": RichItems(ranker(text=["note", "title"]), rows=90),
    "Ranker-unseeded": Items(ranker(seed=None)),
    "Ranker-unused": Items(ranker(), rows=0),
}

RELEASES = {"release_1": RELEASE_1, "release_2": RELEASE_2}
