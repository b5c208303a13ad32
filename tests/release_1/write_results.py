"""How `saved/results.pickle` was made, with a build of commit 6df562c. It is never made again."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import lmcts

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"age": rng.integers(18, 70, 600), "action": rng.choice(["a", "b"], 600)})
    log["paid"] = rng.random(600) < np.where(log.action == "a", 0.6, 0.1)
    problem = lmcts.problems.get("linear", dim=3, arms=4)
    results = {
        "problem": problem,
        "run": lmcts.experiments.run(problem, ["lints"], rounds=20, seeds=2),
        "sweep": lmcts.experiments.sweep(problem, "lints", {"ridge": [1, 9]}, rounds=20, seeds=2),
        "evaluation": lmcts.offline.evaluate(log, action="action", reward="paid", uniform=True),
    }
    with (Path(__file__).parent / "saved" / "results.pickle").open("xb") as file:
        pickle.dump(results, file)
