"""The cost of a neural round as history grows, against the paper's protocol and the baselines."""

import pickle
import time
from itertools import islice

import numpy as np
import torch

from lmcts import problems
from lmcts.experiments._neural import make
from timing import show

PROBLEM = problems.get("quadratic")

# A label, its agent and options, the rows of history, and the rounds in a turn.
CASES = [
    ("lmcts-neural", "lmcts-neural", {}, 5000, 100),
    ("lmcts-neural", "lmcts-neural", {}, 500, 100),
    ("lmcts-neural", "lmcts-neural", {}, 50_000, 100),
    ("lmcts-neural-plain", "lmcts-neural-plain", {}, 5000, 1),
    ("lmcts-neural-plain, minibatches of 64", "lmcts-neural-plain", {"batch_size": 64}, 5000, 3),
    ("neural-ucb", "neural-ucb", {}, 5000, 100),
    ("neural-ts", "neural-ts", {}, 5000, 100),
    ("neural-linucb", "neural-linucb", {}, 5000, 100),
    ("neural-eps-greedy", "neural-eps-greedy", {}, 5000, 100),
]


def seconds_a_round(pickled: bytes, rounds: list) -> float:
    """Each turn starts from a copy, so that the history stays at its stated size."""
    agent = pickle.loads(pickled)
    started = time.perf_counter()
    for arms, _, rewards in rounds:
        arm = agent.choose(arms)
        agent.update(arms[arm], rewards[arm])
    return (time.perf_counter() - started) / len(rounds)


def main() -> None:
    torch.set_num_threads(1)
    stream = PROBLEM.generate(np.random.default_rng(0))
    rounds, log = list(islice(stream, 100)), list(islice(stream, 1000))
    features, rewards = (np.concatenate([entry[part] for entry in log]) for part in (0, 2))
    agents = []
    for _, name, options, rows, _ in CASES:
        agent = make(name, PROBLEM, 0, **options)
        agent.update(features[:rows], rewards[:rows])
        agents.append(pickle.dumps(agent))
    turns = [
        [seconds_a_round(a, rounds[: case[-1]]) for a, case in zip(agents, CASES, strict=True)]
        for _ in range(7)
    ]
    best = np.min(turns, axis=0).tolist()
    show(
        "One round of choose and update on quadratic, best of 7 turns",
        ["agent", "rows of history", "ms", "ratio to the first"],
        [(c[0], f"{c[3]:,}", 1e3 * s, s / best[0]) for c, s in zip(CASES, best, strict=True)],
    )


if __name__ == "__main__":
    main()
