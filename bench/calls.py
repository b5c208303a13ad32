"""The time of the calls that a service makes, beside an earlier release if one is given.

    python bench/calls.py [--released PYTHON]

PYTHON is an interpreter that has the earlier release installed. Each build runs in a process of its
own, and they take turns, so that a noisy spell hits them alike.
"""

import argparse
import inspect
import itertools
import json
import subprocess
import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

import lmcts
from situations import customers
from timing import show

HAS_CURVES = "features" in inspect.signature(lmcts.Bandit).parameters
LINEAR = {"features": "linear"} if HAS_CURVES else {}


def arm_rounds(family="gaussian", dim=20):
    rng, agent = np.random.default_rng(0), lmcts.LMCTS(dim, family, seed=0)
    offers = rng.normal(size=(200, 50, dim)) / np.sqrt(dim)

    def round_(arms, luck):
        played = arms[agent.choose(arms)]
        reward = played[0] + luck
        agent.update(played, reward if family == "gaussian" else reward > 0)

    for t in itertools.count():
        yield round_, offers[t % 200], rng.normal()
        assert t != 4000 or agent.predict(np.eye(dim)).argmax() < max(1, dim - 100)


def dict_rounds(change=None, options=LINEAR, actions=7):
    bandit = lmcts.Bandit(range(actions), seed=0, **options)

    def round_(context, rewards):
        action = bandit.choose(context)
        bandit.update(context, action, rewards[action])

    for t, (context, _, rewards) in enumerate(customers(actions)):
        yield round_, change(context, t) if change and t > 100 else context, rewards.tolist()


def dict_calls(verb, change=None, options=LINEAR):
    bandit, rows = lmcts.Bandit(range(7), seed=0, **options), customers(7)
    for t, (context, _, rewards) in enumerate(itertools.islice(rows, 2000)):
        bandit.update(context, t % 7, rewards[t % 7])
    for t, (context, _, _) in enumerate(rows):
        yield getattr(bandit, verb), change(context, t) if change else context


def arm_calls(verb, arms, *arguments):
    rng, agent = np.random.default_rng(0), lmcts.LMCTS(20, seed=0)
    for row in rng.normal(size=(1010, 20)):
        agent.update(row, row[0] + rng.normal())
    return itertools.repeat((getattr(agent, verb), rng.normal(size=(arms, 20)), *arguments))


def wide_batches():
    rng, bandit = np.random.default_rng(0), lmcts.Bandit(range(100), seed=0, **LINEAR)
    X = rng.normal(size=(6000, 384))
    bandit.update(X[:5000], np.arange(5000) % 100, X[:5000, 0] + rng.normal(size=5000))
    return itertools.repeat((bandit.choose, X[5000:]))


def array_rounds(actions, dim, options):
    """The truth is curved, so that the default has work to do."""
    rng, bandit = np.random.default_rng(0), lmcts.Bandit(range(actions), seed=0, **options)

    def round_(context, luck):
        action = bandit.choose(context)
        bandit.update(context, action, context[0] * context[1 + action % 2] + luck)

    while True:
        yield round_, rng.normal(size=dim), rng.normal()


def new_category(context, t):
    return context | {"plan": f"plan {t}"}


def missing_key(context, t):
    return {key: value for key, value in context.items() if key != "x0"}


def unknown_key(context, t):
    return context | {"referrer": "mail"}


# How to make each work's calls, how many turns it takes, and how many calls make a turn.
WORKS = {
    "LMCTS round, gaussian": (arm_rounds, 100, 100),
    "LMCTS round, bernoulli": (lambda: arm_rounds("bernoulli"), 100, 100),
    "Bandit round, linear": (dict_rounds, 100, 100),
    "Bandit round, default": (lambda: dict_rounds(options={}), 100, 100),
    "choose, a plain dict": (lambda: dict_calls("choose"), 30, 100),
    "choose, an unknown key": (lambda: dict_calls("choose", unknown_key), 30, 100),
    "choose, a missing key": (lambda: dict_calls("choose", missing_key), 30, 100),
    "choose, a new category": (lambda: dict_calls("choose", new_category), 30, 100),
    "predict, a plain dict": (lambda: dict_calls("predict"), 30, 100),
    "LMCTS.decide, 50 arms": (lambda: arm_calls("decide", 50), 30, 50),
    "LMCTS.rank, 10 of 10,000": (lambda: arm_calls("rank", 10_000, 10), 30, 10),
    "1,000 contexts, 100 actions, 384 features": (wide_batches, 2, 1),
    "LMCTS round, 1,024 features": (lambda: arm_rounds(dim=1024), 20, 100),
    "Round, 100 actions, 256 features": (lambda: array_rounds(100, 256, LINEAR), 15, 100),
    "Round, 1,000 actions, linear": (lambda: array_rounds(1000, 10, LINEAR), 20, 200),
    "Round, 1,000 actions, default": (lambda: array_rounds(1000, 10, {}), 20, 200),
    "Round, 768 features, linear": (lambda: array_rounds(3, 768, LINEAR), 10, 150),
    "Round, 768 features, default": (lambda: array_rounds(3, 768, {}), 10, 150),
}


def serve():
    """For each name that it reads, one turn of that work: the processor time of each call."""
    name, calls = None, None
    for line in sys.stdin:
        if line.strip() != name:
            name, calls = line.strip(), WORKS[line.strip()][0]()
        seconds = []
        for call, *arguments in itertools.islice(calls, WORKS[name][2]):
            started = time.thread_time()
            call(*arguments)
            seconds.append(time.thread_time() - started)
        print(json.dumps(seconds), flush=True)


def measure(pythons, names):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    workers = [subprocess.Popen([python, __file__, "--serve"], **pipes) for python in pythons]
    for name in names:
        micro = [[] for _ in workers]
        for _, (worker, own) in itertools.product(
            range(WORKS[name][1]), zip(workers, micro, strict=True)
        ):
            worker.stdin.write(f"{name}\n")
            own += [1e6 * seconds for seconds in json.loads(worker.stdout.readline())]
        figures = [figure for own in micro for figure in (np.mean(own), np.max(own))]
        yield [
            name,
            *figures,
            *(then / now for now, then in zip(figures, figures[2:], strict=False)),
        ]
    for worker in workers:
        worker.communicate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--released")
    parser.add_argument("--only", default="", help="Run the works whose names hold this text.")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.serve:
        with threadpool_limits(1):
            serve()
    else:
        header = ["Work", "Mean µs", "Worst"]
        header += ["Released mean", "Released worst", "Mean, times as fast", "Worst"] * bool(
            given.released
        )
        names = [name for name in WORKS if given.only in name]
        show("Calls", header, measure([sys.executable, *filter(None, [given.released])], names))
