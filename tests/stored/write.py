"""Writes a release's files and pickles into a new folder, with that release's own build.

PYTHONPATH=tests python tests/stored/write.py release_2
"""

import json
import pickle
import sys

import numpy as np
import pandas as pd

import lmcts
import lmcts_native
from stored.cases import FOLDER, RELEASES


def write_agents(folder, cases):
    lines = []
    for name, case in cases.items():
        agent = case.make()
        case.teach(agent, case.rows, 0)
        agent.save(folder / f"{name}.lmcts")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(agent))
        recorded = {"observations": agent.observations, "means": case.means(agent).tolist()}
        lines.append(f"  {json.dumps(name)}: {json.dumps(recorded)}")
    (folder / "recorded.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def results():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"age": rng.integers(18, 70, 600), "action": rng.choice(["a", "b"], 600)})
    log["paid"] = rng.random(600) < np.where(log.action == "a", 0.6, 0.1)
    bandit = lmcts.Bandit(["a", "b"], seed=0)
    bandit.update(log[["age"]], log.action, log.paid)
    problem = lmcts.problems.get("linear", dim=3, arms=4)
    others = [lmcts.problems.get(name, dim=3) for name in ("linear-fixed", "logistic", "quadratic")]
    others += [lmcts.problems.get("sparse-clicks", dim=64, arms=3)]
    others += [lmcts.problems.get(log[["age", "action"]][:40], raw=raw) for raw in (False, True)]
    explanation = bandit.explain({"age": 30})
    return {
        "problem": problem,
        "other problems": others,
        "run": lmcts.experiments.run(problem, ["lints"], rounds=20, seeds=2),
        "sweep": lmcts.experiments.sweep(problem, "lints", {"ridge": [1, 9]}, rounds=20, seeds=2),
        "evaluation": lmcts.offline.evaluate(log, action="action", reward="paid", uniform=True),
        "explanation": explanation,
        "explained means": {action: explanation[action].mean for action in "ab"},
        "summary": bandit.summary(),
        "draw": lmcts_native.sample(np.eye(2), np.array([0.0, 50.0]), np.eye(2), seed=0),
    }


def torch_objects():
    import torch

    from lmcts.neural import Langevin

    parameter = torch.nn.Parameter(torch.zeros(3))
    optimizer = Langevin([parameter], 0.1, seed=0)
    parameter.grad = torch.ones(3)
    optimizer.step()
    return {"optimizer": optimizer, "parameter": parameter}


if __name__ == "__main__":
    (folder := FOLDER / sys.argv[1]).mkdir()
    write_agents(folder, RELEASES[sys.argv[1]])
    decision = lmcts.Decision(1, 0.75, [0.25, 0.75], "b")
    for name, value in {
        "decision": decision,
        "results": results(),
        "torch": torch_objects(),
    }.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value))
