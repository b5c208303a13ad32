"""How the files in `saved/` and `interface.json` were made, with a build of commit 6df562c.

They stand for what users saved and wrote then, so they are never made again.
"""

import json
import pickle
from pathlib import Path

import lmcts
from release_1.cases import CASES, interface

HERE = Path(__file__).parent

if __name__ == "__main__":
    saved = HERE / "saved"
    saved.mkdir()
    recorded = {}
    for name, case in CASES.items():
        agent = case.make()
        case.teach(agent, case.rows, 0)
        agent.save(saved / f"{name}.lmcts")
        (saved / f"{name}.pickle").write_bytes(pickle.dumps(agent))
        recorded[name] = {"observations": agent.observations, "means": case.means(agent).tolist()}
    (saved / "decision.pickle").write_bytes(
        pickle.dumps(lmcts.Decision(1, 0.75, [0.25, 0.75], "b"))
    )
    lines = [f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in recorded.items()]
    (saved / "recorded.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    lines = [f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in interface().items()]
    (HERE / "interface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
