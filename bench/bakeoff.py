"""Classification tables played as bandits, after the bake-off of Bietti, Agarwal and Langford.

    python bench/bakeoff.py [FOLDER] [--seeds N] [--players NAME,NAME] [--rounds N] [--out FILE]

FOLDER is by default `tables` in LMCTS_DATA_DIR. Each CSV file in it has its class in the column
`label`, and is played for one pass of at most 10,000 shuffled rows, given as dicts. A regret is the
number of mistakes. Ratios are to the column `released_bernoulli` of a file regret.csv if there is
one, and else to our linear model. Every third table was held out while the default was designed.
"""

import argparse
import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import lmcts
from context_players import Wabbit
from timing import show

ROUNDS = 10_000


class Classes:
    """A `Ranker` that is given the classes as items."""

    def __init__(self, actions, seed):
        self.ranker, self.items = lmcts.Ranker(seed=seed), [{"id": k} for k in range(actions)]

    def choose(self, context):
        return self.ranker.choose(context, self.items)

    def update(self, context, action, reward):
        self.ranker.update(context, self.items[action], reward)


def bandit(*family, **options):
    return lambda actions, seed: lmcts.Bandit(range(actions), *family, seed=seed, **options)


def network(actions, seed):
    import torch

    torch.set_num_threads(1)
    return lmcts.Bandit(range(actions), "bernoulli", model=lmcts.NeuralLMCTS, seed=seed)


# Each player, and whether it is given standardised numbers. Our own agents get the raw ones.
PLAYERS = {
    "default": (bandit(), False),
    "Ranker": (Classes, False),
    "bernoulli": (bandit("bernoulli"), False),
    "linear": (bandit("gaussian", features="linear"), False),
    "network": (network, False),
    "LinUCB": (bandit("gaussian", model=lmcts.baselines.LinUCB), True),
    "VW": (lambda actions, seed: Wabbit(actions, seed), False),
    "VW-tuned": (
        lambda actions, seed: Wabbit(
            actions, seed, "--squarecb --gamma_scale 1000 -l 2 --cubic ssa"
        ),
        True,
    ),
}


def contexts(table, standardised):
    if standardised:
        numbers = table.select_dtypes("number")
        table = table.assign(**((numbers - numbers.mean()) / numbers.std().replace(0, 1)))
    return table.astype(object).where(table.notna(), None).to_dict("records")


def play(player, table, seed, rounds):
    """The mistakes, and the processor's microseconds for each round."""
    make, standardised = PLAYERS[player]
    rows = table.sample(min(rounds, len(table)), random_state=seed)
    labels, classes = pd.factorize(rows.label, sort=True)
    dicts, agent = contexts(rows.drop(columns="label"), standardised), make(len(classes), seed)
    mistakes, started = 0, time.process_time()
    for context, label in zip(dicts, labels.tolist(), strict=True):
        action = agent.choose(context)
        agent.update(context, action, float(action == label))
        mistakes += action != label
    return mistakes, 1e6 * (time.process_time() - started) / len(rows)


def summary(regrets, micro, reference):
    ratios = regrets.div(reference, axis=0)
    held_out = np.arange(len(ratios)) % 3 == 2
    first = regrets.iloc[:, 0]

    def geometric(part):
        return np.exp(np.log(part).mean())

    return [
        ["Ratio, all tables", *geometric(ratios)],
        ["Ratio, design tables", *geometric(ratios[~held_out])],
        ["Ratio, held-out tables", *geometric(ratios[held_out])],
        ["Worst ratio", *ratios.max()],
        [
            f"Wins and losses of {first.name}, by over 2%",
            *(
                f"{sum(first < 0.98 * own)}, {sum(own < 0.98 * first)}"
                for _, own in regrets.items()
            ),
        ],
        ["µs a round, geometric mean", *geometric(micro)],
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(os.environ.get("LMCTS_DATA_DIR", "."), "tables")
    parser.add_argument("folder", nargs="?", type=Path, default=default)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--players", default=",".join(PLAYERS))
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--out", type=Path, help="Save every run in this CSV file.")
    given = parser.parse_args()
    players, recorded = given.players.split(","), given.folder / "regret.csv"
    paths = {p.name.split(".")[0]: p for p in sorted(given.folder.glob("*.csv*")) if p != recorded}
    if not paths:
        sys.exit(f"{given.folder} holds no tables")
    regrets, micro = (pd.DataFrame(index=list(paths), columns=players, dtype=float) for _ in "ab")
    every_run = []
    with threadpool_limits(1):
        for name, path in paths.items():
            table = pd.read_csv(path, keep_default_na=False, na_values=[""])
            for player in players:
                runs = [play(player, table, seed, given.rounds) for seed in range(given.seeds)]
                regrets.loc[name, player], micro.loc[name, player] = np.mean(runs, axis=0)
                every_run += [(name, player, seed, *run) for seed, run in enumerate(runs)]
            print(name, *regrets.loc[name], file=sys.stderr, flush=True)
    if given.out:
        columns = ["table", "player", "seed", "mistakes", "microseconds"]
        pd.DataFrame(every_run, columns=columns).to_csv(given.out, index=False)
    if recorded.exists() and given.rounds == ROUNDS:
        reference = pd.read_csv(recorded, index_col=0).released_bernoulli[list(paths)]
    else:
        reference = regrets.get("linear", regrets.iloc[:, 0])
    rows = [[name, *own] for name, own in regrets.iterrows()]
    show("Mistakes", ["Table", *players], rows + summary(regrets, micro, reference))
