"""The agents that earlier releases saved or pickled still work."""

import json
import pickle

import numpy as np
import pytest

import lmcts
from stored.cases import FOLDER, RELEASES

RECORDED = {r: json.loads((FOLDER / r / "recorded.json").read_text()) for r in RELEASES}


@pytest.mark.parametrize("form", ["lmcts", "pickle"])
@pytest.mark.parametrize(("release", "name"), [(r, name) for r in RECORDED for name in RECORDED[r]])
def test_a_saved_agent_predicts_as_recorded_learns_and_saves_again(release, name, form, tmp_path):
    if "Neural" in name:
        pytest.importorskip("torch")
    case, recorded = RELEASES[release][name], RECORDED[release][name]
    path = FOLDER / release / f"{name}.{form}"
    if form == "pickle":
        agent = pickle.loads(path.read_bytes())
    else:
        agent = lmcts.load(path, network=case.network)
    assert agent.observations == recorded["observations"]
    tolerance = 1e-4 if "Neural" in name else 1e-7  # Networks work in float32.
    np.testing.assert_allclose(case.means(agent), recorded["means"], tolerance, tolerance)

    case.teach(agent, 30, 1)
    assert agent.observations == recorded["observations"] + 30
    assert not np.allclose(case.means(agent), recorded["means"], 1e-9, 1e-9)
    agent.save(tmp_path / "again")
    again = lmcts.load(tmp_path / "again", network=case.network)
    np.testing.assert_allclose(case.means(again), case.means(agent), rtol=1e-9)


@pytest.mark.parametrize(
    ("release", "name", "discount"),
    [
        ("release_1", "LMCTS", 1),
        ("release_1", "Bandit-LMCTS", 1),
        ("release_2", "Bandit-auto", "auto"),
        ("release_2", "Bandit-rich", 1),
        ("release_2", "Ranker", 1),
        ("release_2", "Ranker-discount", 0.98),
    ],
)
def test_a_saved_agent_keeps_its_discount(release, name, discount):
    state = lmcts.load(FOLDER / release / f"{name}.lmcts")._state()
    assert state.get("learner", state)["options"]["discount"] == discount
