"""Plays a table of classes as a bandit, by linear Thompson sampling on a continued chain.

    python examples/shuttle.py shuttle.csv.gz

The file is a CSV of numbers with a header, and its last column is the class. Each round shows one
row, and guessing its class earns 1.
"""

import sys

import numpy as np
from numpy.typing import NDArray

from lmcts_native import sample, sample_cholesky


def mistakes(table: NDArray[np.float64], rounds: int, seed: int, exact: bool = False) -> int:
    """The regret over that many random rows. `exact` factorises V each round, as LinTS does."""
    rng = np.random.default_rng(seed)
    classes, labels = np.unique(table[:, -1], return_inverse=True)
    columns = table[:, :-1]
    scaled = (columns - columns.mean(axis=0)) / columns.std(axis=0)
    contexts = np.column_stack([np.ones(len(table)), scaled])

    dim = len(classes) * contexts.shape[1]
    V, b, draw, wrong = np.eye(dim), np.zeros(dim), None, 0
    for row in rng.permutation(len(table))[:rounds]:
        arms = np.kron(np.eye(len(classes)), contexts[row])  # Each class has weights of its own.
        if exact:
            draw = sample_cholesky(V, b, arms, temperature=0.25, seed=rng)
        else:
            draw = sample(V, b, arms, start=draw, temperature=0.25, seed=rng)
        x, reward = arms[draw.arm], int(draw.arm == labels[row])
        V += np.outer(x, x)
        b += reward * x
        wrong += 1 - reward
    return wrong


if __name__ == "__main__":
    rows = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1)
    for name, is_exact in ("Continued chain", False), ("Exact LinTS", True):
        runs = [mistakes(rows, 10_000, seed, is_exact) for seed in range(10)]
        print(f"{name}: {np.mean(runs):.0f} ± {np.std(runs, ddof=1) / len(runs) ** 0.5:.0f}")
