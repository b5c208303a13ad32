"""A rare reward that meets a rare feature by chance is no proof of a huge effect."""

import numpy as np
import pytest

from either_agent import KINDS
from lmcts import Bandit, Ranker

ITEMS = [{"id": k, "price": float(k % 7), "kind": "abcd"[k % 4]} for k in range(20)]
ROWS, FLAGS, RATE = 2500, 60, 0.004


def contexts_of(flags):
    return [{f"flag{j}": float(x) for j, x in enumerate(row)} for row in flags]


def forecasts(kind, family, rewards, batch, rng):
    """For each flag and action, after every 500 rows from 1,500 on. Nothing affects the rewards."""
    contexts, flagged = contexts_of(rng.random((ROWS, FLAGS)) < 0.003), contexts_of(np.eye(FLAGS))
    played = rng.integers(len(ITEMS), size=ROWS).tolist()
    if kind == "Ranker":
        agent, played = Ranker(family, seed=0), [ITEMS[k] for k in played]
    else:
        agent = Bandit(range(len(ITEMS)), family, seed=0)
    for end in range(batch, ROWS + 1, batch):
        agent.update(*(column[end - batch : end] for column in (contexts, played, rewards)))
        if end >= 1500 and end % 500 == 0:
            if kind == "Ranker":
                yield agent.predict(flagged, ITEMS)
            else:
                yield [list(means.values()) for means in agent.predict(flagged)]


@pytest.mark.parametrize("batch", [1, 250])
@pytest.mark.parametrize(
    ("family", "usual"), [("auto", 0), ("bernoulli", 1), ("poisson", 0)], ids=str
)
@pytest.mark.parametrize("kind", KINDS)
def test_forecasts_stay_near_the_usual_reward(kind, family, usual, batch):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        rewards = np.abs(usual - (rng.random(ROWS) < RATE)).astype(float)
        found = np.array(list(forecasts(kind, family, rewards, batch, rng)))
        assert np.abs(found - usual).max() < 0.25
