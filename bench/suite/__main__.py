"""Plays the default agents and textbook references on many families of problem.

    python bench/suite --out before.json
    python bench/suite --players Bandit --families uplift,change --against before.json
    python bench/suite --show after.json --against before.json

It prints each family's regret over that of its best reference, the geometric mean and the worst.
docs/benchmarks.md describes the families and the method.
"""

import argparse
import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np

from agents import agent
from families import FAMILIES
from references import references
from report import table
from traffic import play

FIRST_FINAL_SEED = 1000


def chosen_families(words, final):
    """A word names a family, or all those of one file under families/."""
    allowed = [f for f in FAMILIES.values() if final or not f.set_aside]
    for word in words:
        if not any(word in (family.name, family.group) for family in allowed):
            sys.exit(f"{word!r} is no family or group, or it is set aside for --final; see --list")
    return [family for family in allowed if not words or {family.name, family.group} & {*words}]


def players(names, traffic, seed):
    for name in names:
        if name != "references":
            yield name, agent(name, traffic, seed)
            continue
        for reference, make in references(traffic).items():
            yield reference, make(traffic, np.random.default_rng(seed))


def run(given):
    results, first = {}, FIRST_FINAL_SEED * given.final
    for family in chosen_families(given.families, given.final):
        runs = results[family.name] = {}
        for seed in range(first, first + given.seeds):
            traffic = family.draw(seed, given.scale)
            for name, player in players(given.players, traffic, seed):
                started = time.process_time()
                regret = play(player, traffic)
                micro = 1e6 * (time.process_time() - started) / traffic.rounds
                runs.setdefault(name, {})[str(seed)] = [regret, traffic.guessing, round(micro, 1)]
        if given.out:
            given.out.write_text(json.dumps(results))
    return results


def read(paths):
    """Where files have the same run, the last counts."""
    results = {}
    for path in paths:
        for family, found in json.loads(path.read_text()).items():
            for name, runs in found.items():
                results.setdefault(family, {}).setdefault(name, {}).update(runs)
    return results


def arguments():
    def words(text):
        return text.split(",")

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add(
        "--players",
        type=words,
        default="Bandit,Ranker,references",
        help="An agent may carry options, as in Ranker:discount=1:temperature=0.5.",
    )
    add("--families", type=words, default=[], help="Names or groups. By default, all.")
    add("--seeds", type=int, default=3, help="How many, for each family.")
    add("--scale", type=float, default=1, help="Multiplies the number of rounds.")
    add("--final", action="store_true", help="Other seeds, and the families set aside too.")
    add("--out", type=Path, help="Save the results in this JSON file.")
    add("--against", type=Path, nargs="+", default=[], help="Saved references and earlier runs.")
    add("--show", type=Path, nargs="+", help="Print these saved results, and play nothing.")
    add("--list", action="store_true", help="Describe the families, and play nothing.")
    return parser.parse_args()


if __name__ == "__main__":
    given = arguments()
    set_aside = {name for name, family in FAMILIES.items() if family.set_aside}
    if given.list:
        for family in FAMILIES.values():
            print(f"{family.group}/{family.name}: {family.make.__doc__}")
    else:
        warnings.filterwarnings("ignore", category=UserWarning)  # The agents' advice on bad data.
        earlier = read(given.against)
        print(table(read(given.show) if given.show else run(given), earlier, set_aside))
