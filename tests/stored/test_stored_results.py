"""What earlier releases pickled, other than agents, still works; and new pickles will."""

import pickle
import subprocess
import sys
from pkgutil import resolve_name

import numpy as np
import pytest

import lmcts
from stored.cases import FOLDER, MODELS, RELEASES, model_named


def unpickled(release, name):
    if (release, name) == ("release_2", "results"):
        pytest.importorskip("pandas", "3")  # Older ones cannot open pandas 3's own objects.
    return pickle.loads((FOLDER / release / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("release", RELEASES)
def test_a_pickled_decision_opens(release):
    decision = unpickled(release, "decision")
    assert isinstance(decision, lmcts.Decision)
    assert (decision.arm, decision.probability, decision.action) == (1, 0.75, "b")


@pytest.mark.parametrize("release", RELEASES)
def test_pickled_results_and_problems_still_print_plot_and_run(release, tmp_path):
    old = unpickled(release, "results")
    again = lmcts.experiments.run(old["problem"], ["lints"], rounds=20, seeds=2)
    np.testing.assert_allclose(old["run"].regret["lints"], again.regret["lints"])
    more = lmcts.experiments.run(old["problem"], ["lints"], rounds=20, seeds=[2])
    assert old["run"].merge(more).regret["lints"].shape == (3, 20)
    assert list(old["sweep"].table()["ridge"]) == [1, 9]
    assert old["evaluation"].verdict == "better"
    assert "better than the logged one" in str(old["evaluation"])
    for name in ("run", "evaluation"):
        old[name].plot(tmp_path / f"{name}.png")
        assert (tmp_path / f"{name}.png").stat().st_size > 0


def test_every_kind_of_pickled_problem_still_runs():
    for problem in unpickled("release_2", "results")["other problems"]:
        agent = "lmcts-sparse" if problem.name == "sparse-clicks" else "lmcts"
        result = lmcts.experiments.run(problem, [agent], rounds=20, seeds=1)
        assert np.max(result.regret[agent]) > 0


def test_pickled_explanations_and_draws_open():
    old = unpickled("release_2", "results")
    assert {action: e.mean for action, e in old["explanation"].items()} == old["explained means"]
    assert sum(estimate.rows for estimate in old["summary"].values()) == 600
    assert "age" in str(old["explanation"])
    assert old["draw"].arm == 1


def test_a_pickled_optimizer_goes_on_stepping():
    torch = pytest.importorskip("torch")
    old = unpickled("release_2", "torch")
    before = old["parameter"].detach().clone()
    old["parameter"].grad = torch.full((3,), 1000.0)
    old["optimizer"].step()
    torch.testing.assert_close(old["parameter"].detach(), before - 100, atol=3, rtol=0)


@pytest.mark.parametrize(
    "path",
    [
        *(f"lmcts:{name}" for name in ("Bandit", "Ranker", "SparseLMCTS", "Decision")),
        *("lmcts:Explanation", "lmcts:Estimate", "lmcts.problems:Problem"),
        *("lmcts.experiments:Result", "lmcts.experiments:Sweep"),
        *("lmcts.offline:Evaluation", "lmcts.offline:SingleAction", "lmcts.offline:Estimate"),
    ],
)
def test_a_class_is_pickled_under_its_public_name(path):
    found = resolve_name(path)
    assert f"{found.__module__}:{found.__qualname__}" == path
    assert pickle.loads(pickle.dumps(found)) is found


@pytest.mark.parametrize("name", MODELS)
def test_an_agents_pickle_names_no_private_module(name):
    if "Neural" in name:
        pytest.importorskip("torch")
    bandit = lmcts.Bandit(["a", "b"], MODELS[name][0], model=model_named(name))
    assert b"lmcts._" not in pickle.dumps(bandit)
    assert model_named(name).__module__ in ("lmcts", "lmcts.baselines")


def test_an_old_pickle_opens_in_a_process_that_has_not_imported_lmcts():
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).observations)"
    pickled = (FOLDER / "release_1" / "LMCTS.pickle").read_bytes()
    assert subprocess.check_output([sys.executable, "-c", script], input=pickled).strip() == b"45"
