"""Regret on the situations of situations.py, and the share of runs that end stuck.

    python bench/traffic.py [--peers] [--only TEXT] [--share 0.25]

The peers are slow, so they play a
twentieth of the seeds, and skip the longest runs. With LMCTS_DATA_DIR set, prompts are routed too.
"""

import argparse
import os
import sys
import warnings
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

import lmcts
import prompts
import situations as s
from context_players import BayesianBandits, Wabbit
from items_problems import AsItems
from timing import show


@dataclass
class Case:
    situation: object
    seeds: int
    options: dict = field(default_factory=dict)  # Of lmcts's agent.
    timing: dict = field(default_factory=dict)
    arms: bool = False


def blind(situation):
    return lambda rng: situation(rng).without_context()


AUTO, LINEAR = {"discount": "auto"}, {"features": "linear"}
TOPICS_CHANGE, CROSSED = partial(s.topics, change=True), partial(s.curved, shape="crossed")
CLICKS = partial(s.useless_columns, rounds=30_000, columns=3, rates=(0.02, 0.03, 0.04))
CASES = {
    "Rare prize": Case(s.rare_prize, 40),
    "Rare prize, LMCTS": Case(s.rare_prize, 40, arms=True),
    "Rare prize, 4 actions": Case(partial(s.rare_prize, actions=4), 20),
    "Rare large order": Case(s.rare_large_order, 40),
    "Rare large order, LMCTS": Case(s.rare_large_order, 40, arms=True),
    "Rare large order, poisson": Case(partial(s.rare_large_order, family="poisson"), 10),
    "Noisy winner": Case(s.noisy_winner, 100),
    "Noisy winner, LMCTS": Case(s.noisy_winner, 100, arms=True),
    "Noisy winner, rewards 1,000 late": Case(s.noisy_winner, 40, timing={"delay": 1000}),
    "Lognormal orders, 4 offers": Case(s.basket_sizes, 20),
    "One column": Case(s.one_column, 20),
    "One column, once 999": Case(partial(s.one_column, bad_value=999), 20),
    "One column, once 1e9": Case(partial(s.one_column, bad_value=1e9), 20),
    "One column, 1e9 at first": Case(partial(s.one_column, bad_value=1e9, at=0), 10),
    "One column, 5% are -999": Case(partial(s.one_column, bad_value=-999, share=0.05), 10),
    "One reward of 10,000, with a range": Case(
        partial(s.one_column, bad_reward=10_000), 20, {"reward_range": (-10, 10)}
    ),
    "Rare clicks, no context": Case(blind(s.useless_columns), 6),
    "Rare clicks, 30 useless columns": Case(s.useless_columns, 6),
    "Clicks, no context": Case(blind(s.useless_categories), 4),
    "Clicks, 11 useless categories": Case(s.useless_categories, 4),
    "One useful column of 50": Case(s.one_useful_column, 5),
    "Clicks, at once": Case(CLICKS, 5),
    "Clicks, 1,000 late": Case(CLICKS, 5, timing={"delay": 1000}),
    "Clicks, a sorted batch a day": Case(CLICKS, 5, timing={"batch": 2000}),
    "Topics": Case(s.topics, 100),
    "Topics, discount=auto": Case(s.topics, 40, AUTO),
    "Topics change": Case(TOPICS_CHANGE, 20),
    "Topics change, discount=auto": Case(TOPICS_CHANGE, 20, AUTO),
    "Click rates change": Case(s.best_changes, 4),
    "Click rates change, discount=auto": Case(s.best_changes, 4, AUTO),
    "Dense linear": Case(s.dense_linear, 10),
    "Dense linear, features=linear": Case(s.dense_linear, 10, LINEAR),
    "Dense linear, discount=auto": Case(s.dense_linear, 10, AUTO),
    "Bumps": Case(s.curved, 4),
    "Bumps, features=linear": Case(s.curved, 4, LINEAR),
    "Crossed": Case(CROSSED, 4),
    "Crossed, features=linear": Case(CROSSED, 4, LINEAR),
    "Crossed, discount=auto": Case(CROSSED, 4, AUTO),
}
if folder := os.environ.get("LMCTS_DATA_DIR"):
    ROUTING = partial(prompts.routing, path=Path(folder, "items", "llm_pareto.csv.gz"))
    CASES |= {"Prompts, no context": Case(blind(ROUTING), 20), "Prompts": Case(ROUTING, 8)}


def ours(case, traffic, seed):
    options = case.options
    if case.arms:
        agent = lmcts.LMCTS(traffic.actions, traffic.family, seed=seed, **options)
        return s.OneHotArms(agent, traffic.actions)
    return lmcts.Bandit(range(traffic.actions), traffic.family, seed=seed, **options)


def ranker(case, traffic, seed):
    return AsItems(lmcts.Ranker(traffic.family, seed=seed, **case.options), traffic.actions)


PEERS = {
    "Vowpal Wabbit": lambda _, traffic, seed: Wabbit(traffic.actions, seed, "--squarecb"),
    "bayesianbandits": lambda _, traffic, seed: BayesianBandits(
        traffic.actions, traffic.family, seed, traffic.contexts
    ),
}
MOST_ROUNDS = {"Vowpal Wabbit": 50_000, "bayesianbandits": 10_000}


def result(make, case, share):
    regrets, stuck = [], 0
    for seed in range(max(1, round(share * case.seeds))):
        traffic = case.situation(np.random.default_rng(seed))
        try:
            chosen = s.play(make(case, traffic, seed), traffic, **case.timing)
        except (ValueError, np.linalg.LinAlgError):
            return "fails"
        regrets.append(s.regrets(traffic, chosen).sum())
        stuck += s.is_stuck(traffic, chosen)
    return f"{np.mean(regrets):,.0f} ({stuck}/{len(regrets)})"


def row(name, given):
    case = CASES[name]
    cells = [name, result(ours, case, given.share)]
    traffic = case.situation(np.random.default_rng(0))
    ranks = not case.arms and case.options != LINEAR and traffic.family != "poisson"
    cells.append(result(ranker, case, given.share) if ranks else "")
    for peer, make in PEERS.items() if given.peers else ():
        plays = not case.arms and not case.options and len(traffic.contexts) <= MOST_ROUNDS[peer]
        cells.append(result(make, case, given.share / 20) if plays else "")
    print(*cells, sep=" | ", file=sys.stderr, flush=True)
    return cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--only", default="", help="Play the cases whose names hold this text.")
    parser.add_argument("--share", type=float, default=1, help="Of each case's seeds.")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    header = [
        "Situation",
        "Bandit",
        "Ranker",
        *[*PEERS] * given.peers,
    ]
    rows = [row(name, given) for name in CASES if given.only in name]
    show("Mean regret (runs stuck / runs)", header, rows)
