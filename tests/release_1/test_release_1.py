"""What was written against release 1, or saved by it, still works."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import lmcts
from release_1.cases import CASES, interface

HERE = Path(__file__).parent
RECORDED = json.loads((HERE / "saved" / "recorded.json").read_text())


def test_every_name_parameter_and_flag_is_still_there():
    present = interface()
    for name, released in json.loads((HERE / "interface.json").read_text()).items():
        assert name in present
        now = {parameter[0]: parameter for parameter in present[name]}
        for place, (parameter, kind, default) in enumerate(released):
            assert parameter in now, name
            assert default is None or now[parameter][2] == default, (name, parameter)
            if kind.startswith("POSITIONAL"):
                assert present[name][place][:2] == [parameter, kind], name
        added = now.keys() - {parameter[0] for parameter in released}
        assert all(now[p][2] is not None or now[p][1].startswith("VAR") for p in added), name


@pytest.mark.parametrize("form", ["lmcts", "pickle"])
@pytest.mark.parametrize("name", RECORDED)
def test_a_saved_agent_predicts_as_recorded_learns_and_saves_again(name, form, tmp_path):
    case, path = CASES[name], HERE / "saved" / f"{name}.{form}"
    if form == "pickle":
        agent = pickle.loads(path.read_bytes())
    else:
        agent = lmcts.load(path, network=case.network)
    assert agent.observations == RECORDED[name]["observations"]
    tolerance = 1e-4 if "Neural" in name else 1e-7  # Networks work in float32.
    np.testing.assert_allclose(case.means(agent), RECORDED[name]["means"], tolerance, tolerance)

    case.teach(agent, 30, 1)
    assert agent.observations == RECORDED[name]["observations"] + 30
    assert not np.allclose(case.means(agent), RECORDED[name]["means"], 1e-9, 1e-9)
    agent.save(tmp_path / "again")
    again = lmcts.load(tmp_path / "again", network=case.network)
    np.testing.assert_allclose(case.means(again), case.means(agent), rtol=1e-9)


def test_a_pickled_decision_opens():
    decision = pickle.loads((HERE / "saved" / "decision.pickle").read_bytes())
    assert isinstance(decision, lmcts.Decision)
    assert (decision.arm, decision.probability, decision.action) == (1, 0.75, "b")


def test_pickled_results_and_problems_still_print_plot_and_run(tmp_path):
    old = pickle.loads((HERE / "saved" / "results.pickle").read_bytes())
    again = lmcts.experiments.run(old["problem"], ["lints"], rounds=20, seeds=2)
    np.testing.assert_allclose(old["run"].regret["lints"], again.regret["lints"])
    assert list(old["sweep"].table()["ridge"]) == [1, 9]
    assert old["evaluation"].verdict == "better"
    assert "better than the logged one" in str(old["evaluation"])
    for name in ("run", "evaluation"):
        old[name].plot(tmp_path / f"{name}.png")
        assert (tmp_path / f"{name}.png").stat().st_size > 0
