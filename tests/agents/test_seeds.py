"""An agent made with a seed resumes its random stream, and any other takes a new one."""

import copy
import multiprocessing
import pickle

import numpy as np
import pytest

import lmcts
from lmcts import LMCTS, Bandit, PlainLMCTS, Ranker, SparseLMCTS
from lmcts.baselines import LinTS

ARMS, ITEMS = np.eye(5), [{"id": k} for k in range(5)]
AGENTS = {
    "Bandit": (lambda seed: Bandit(range(5), seed=seed), ({},)),
    "Bandit of a baseline": (lambda seed: Bandit(range(5), model=LinTS, seed=seed), ({},)),
    "Ranker": (lambda seed: Ranker(seed=seed), ({}, ITEMS)),
    "LMCTS": (lambda seed: LMCTS(5, seed=seed), (ARMS,)),
    "PlainLMCTS": (lambda seed: PlainLMCTS(5, seed=seed), (ARMS,)),
    "SparseLMCTS": (lambda seed: SparseLMCTS(5, seed=seed), (ARMS,)),
}


def choices(agent, request):
    """Two streams agree on these less than once in 10²⁰."""
    return [agent.decide(*request, floor=1).arm for _ in range(30)]


def in_a_forked_child(agent, request):
    fork = multiprocessing.get_context("fork")
    results = fork.SimpleQueue()
    child = fork.Process(target=lambda: results.put(choices(agent, request)))
    child.start()
    child.join(60)
    assert child.exitcode == 0
    return results.get()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("seed", [None, 0])
@pytest.mark.parametrize("name", AGENTS)
def test_copies_repeat_each_other_only_with_a_seed(name, seed, tmp_path):
    make, request = AGENTS[name]
    make(seed).save(tmp_path / "first")
    agent = lmcts.load(tmp_path / "first")
    agent.save(tmp_path / "again")
    for run in [
        lambda: choices(lmcts.load(tmp_path / "again"), request),
        lambda: choices(pickle.loads(pickle.dumps(agent)), request),
        lambda: choices(copy.deepcopy(agent), request),
        lambda: in_a_forked_child(agent, request),
    ]:
        assert (run() == run()) == (seed is not None)


def test_a_seed_given_on_loading_is_resumed_from_then_on(tmp_path):
    Bandit(range(5)).save(tmp_path / "a")
    lmcts.load(tmp_path / "a", seed=3).save(tmp_path / "a")
    assert choices(lmcts.load(tmp_path / "a"), [{}]) == choices(lmcts.load(tmp_path / "a"), [{}])


@pytest.mark.parametrize("name", ["Bandit", "Ranker"])
def test_an_agent_loaded_for_each_request_plays_as_often_as_it_logs(name):
    make, request = AGENTS[name]
    agent = make(None)
    agent.update([{}] * 20, list(range(5)) * 4 if name == "Bandit" else ITEMS * 4, [0, 1] * 10)
    saved = pickle.dumps(agent)
    decisions = [pickle.loads(saved).decide(*request).arm for _ in range(300)]
    chosen = [pickle.loads(saved).choose(*request) for _ in range(300)]
    # Each expects 60 plays, with a standard deviation of 7.
    assert np.bincount(decisions, minlength=5).min() > 15
    assert np.bincount(chosen, minlength=5).min() > 15
