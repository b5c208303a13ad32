"""The regret of `lmcts` at its defaults after 10,000 rounds, and with the data in other units."""

import itertools

import numpy as np

import lmcts
from timing import show

SIMULATIONS = {"linear": 100, "linear-fixed": 200, "logistic": 100}
TABLES = ["shuttle", "magic", "mushroom", "covertype"]


class InOtherUnits:
    """Shows `LMCTS` rescaled features, the first of them offset, and rescaled gaussian rewards."""

    def __init__(self, problem, seed):
        self.agent = lmcts.LMCTS(problem.dim, problem.family, seed=seed)
        self.scales = 10 ** np.random.default_rng(seed).uniform(-3, 3, problem.dim)
        self.offsets = 100_000 * np.eye(problem.dim)[0]
        self.reward_scale = 1000.0 ** (-1) ** seed if problem.family == "gaussian" else 1

    def choose(self, arms):
        return self.agent.choose(arms * self.scales + self.offsets)

    def update(self, features, reward):
        self.agent.update(features * self.scales + self.offsets, reward * self.reward_scale)


def regret(problem, agent, seeds):
    result = lmcts.experiments.run(problem, {"agent": agent}, seeds=seeds, workers=1)
    final = result.regret["agent"][:, -1]
    return f"{final.mean():,.0f} ± {final.std(ddof=1) / np.sqrt(seeds):.0f}"


if __name__ == "__main__":
    rows = [
        [name, seeds, regret(name, "lmcts", seeds), regret(name, InOtherUnits, seeds)]
        for name, seeds in SIMULATIONS.items()
    ]
    show("Simulations", ["Problem", "Seeds", "As it is", "In other units"], rows)
    columns = list(itertools.product(["lmcts", "lmcts-linear"], ["gaussian", "bernoulli"]))
    rows = [
        [name, *(regret(lmcts.problems.get(name, family=f, raw=True), a, 5) for a, f in columns)]
        for name in TABLES
    ]
    show("Raw tables, 5 seeds", ["Problem", *map(", ".join, columns)], rows)
