import copy
import functools
import json
import operator
import pickle
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import lmcts
from agent_oracles import play, serve
from lmcts import LMCTS, Bandit, PlainLMCTS
from lmcts.baselines import LinUCB

SAVED = Path(__file__).parents[1] / "stored" / "release_1" / "agents"
ACTIONS = ["mail", 7, 2.5]

AGENTS = {
    "gaussian": (lambda: LMCTS(4, seed=0), play, "gaussian"),
    "discounted": (lambda: LMCTS(4, discount=0.99, ridge=2, seed=0), play, "gaussian"),
    "bernoulli": (lambda: LMCTS(4, "bernoulli", seed=0), play, "bernoulli"),
    "poisson": (lambda: LMCTS(4, "poisson", discount=0.995, seed=0), play, "poisson"),
    "plain": (lambda: PlainLMCTS(4, steps=5, seed=0), play, "gaussian"),
    "plain-bernoulli": (lambda: PlainLMCTS(4, "bernoulli", steps=5, seed=0), play, "bernoulli"),
    "bandit": (lambda: Bandit(ACTIONS, seed=0), serve, "gaussian"),
    "bandit-bernoulli": (lambda: Bandit(ACTIONS, "bernoulli", seed=0), serve, "bernoulli"),
    "bandit-linucb": (lambda: Bandit(ACTIONS, model=LinUCB, seed=0), serve, "gaussian"),
}


def python(code, *arguments):
    code = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})\n{code}"
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True
    )


@pytest.fixture
def saved(tmp_path):
    agent = LMCTS(4, "bernoulli", seed=0)
    play(agent, 50, 0, "bernoulli")
    agent.save(tmp_path / "agent.lmcts")
    return tmp_path / "agent.lmcts"


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["lmcts.json"])
    change(manifest)
    with zipfile.ZipFile(path.with_suffix(".new"), "w") as archive:
        for name, content in (members | {"lmcts.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)
    return path.with_suffix(".new")


def test_loaded_in_a_new_process_it_makes_the_choices_of_an_unbroken_run(tmp_path):
    unbroken, jobs = [], []
    for name, (make, run, family) in AGENTS.items():
        agent = make()
        run(agent, 500, 0, family)
        agent.save(tmp_path / name)
        unbroken.append(run(agent, 500, 1, family))
        jobs.append([str(tmp_path / name), run.__name__, family])
    resumed = python(
        "import json, agent_oracles, lmcts\n"
        "print(json.dumps([getattr(agent_oracles, run)(lmcts.load(path), 500, 1, family)"
        " for path, run, family in json.loads(sys.argv[1])]))",
        json.dumps(jobs),
    )
    assert json.loads(resumed.stdout) == unbroken


@pytest.mark.parametrize("rounds", [0, 1, 45])
@pytest.mark.parametrize("name", AGENTS)
def test_a_pickle_or_a_copy_carries_on_as_the_original(name, rounds):
    make, run, family = AGENTS[name]
    agent = make()
    run(agent, rounds, 0, family)
    twins = [pickle.loads(pickle.dumps(agent)), copy.deepcopy(agent)]
    expected = run(agent, 40, 1, family)
    for twin in twins:
        assert twin.observations == rounds
        assert run(twin, 40, 1, family) == expected


@pytest.mark.parametrize("name", AGENTS)
def test_a_given_seed_replaces_the_stream(tmp_path, name):
    make, run, family = AGENTS[name]
    make().save(tmp_path / "agent")
    runs = [run(lmcts.load(tmp_path / "agent", seed=seed), 80, 0, family) for seed in (1, 1, 2, 3)]
    assert runs[0] == runs[1]
    assert not runs[0] == runs[2] == runs[3]


@pytest.mark.parametrize("name", AGENTS)
def test_files_of_format_version_1_still_open(name):
    _, run, family = AGENTS[name]
    expected = json.loads((SAVED / "version-1.json").read_text())[name]
    agent = lmcts.load(SAVED / f"version-1-{name}.lmcts")
    assert agent.observations == 40
    means = agent.predict(np.eye(4)) if run is play else agent.predict({"plan": "b"}).values()
    np.testing.assert_allclose(list(means), expected["means"], rtol=1e-6)
    assert len(run(agent, 30, 1, family)) == agent.observations - 40


def test_a_kill_during_a_save_leaves_the_old_file_whole(saved):
    before = saved.read_bytes()
    killed = python(
        "import os, signal, numpy, lmcts\n"
        "write, calls = numpy.save, iter(range(3, -1, -1))\n"
        "numpy.save = lambda *a, **k: write(*a, **k) if next(calls)"
        " else os.kill(os.getpid(), signal.SIGKILL)\n"
        "lmcts.LMCTS(300).save(sys.argv[1])",
        saved,
    )
    assert killed.returncode == -signal.SIGKILL
    assert saved.read_bytes() == before


def test_a_damaged_file_is_an_error_or_opens_unharmed(saved):
    content, expected = saved.read_bytes(), play(lmcts.load(saved), 5, 1, "bernoulli")
    rng, refused = np.random.default_rng(0), 0
    for place in rng.integers(len(content), size=60):
        flipped = content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :]
        for damaged in (content[:place], flipped):
            saved.write_bytes(damaged)
            try:
                agent = lmcts.load(saved)
            except ValueError:
                refused += 1
            else:
                assert play(agent, 5, 1, "bernoulli") == expected
    assert refused > 90


def test_arrays_that_do_not_fit_together_are_refused(saved):
    with zipfile.ZipFile(saved) as archive:
        names = json.loads(archive.read("lmcts.json"))["state"]["model"]
    assert len(names) > 30
    # Without the first the cache is dropped, and rows from format 2 have no numbers.
    for name in set(names) - {"cache.version", "history.number"}:
        broken = rewritten(saved, lambda m, n=name: m["state"]["model"].pop(n))
        with pytest.raises(ValueError, match="cannot be restored"):
            lmcts.load(broken)
    with pytest.raises(ValueError, match="disagree"):
        lmcts.load(rewritten(saved, lambda manifest: manifest["state"].update(dim=9)))


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(2, len(value))):
            yield from places(value[key], (*path, key))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["poisson", "plain", "bandit", "bandit-linucb"])
def test_a_file_with_edited_json_is_a_value_error_or_works(name, version, tmp_path):
    make, run, family = AGENTS[name]
    path = tmp_path / "agent.lmcts"
    if version == 1:
        path.write_bytes((SAVED / f"version-1-{name}.lmcts").read_bytes())
    else:
        run(agent := make(), 40, 0, family)
        agent.save(path)
    with zipfile.ZipFile(path) as archive:
        paths = [place for place in places(json.loads(archive.read("lmcts.json"))) if place]
    rng, refused = np.random.default_rng(0), 0
    for index in rng.permutation(len(paths))[:60]:
        *parents, last = paths[index]
        value = [None, "text", -1, 2.5, 7, [], {}, {"$array": 0}, True][rng.integers(9)]

        def edit(manifest, parents=parents, last=last, value=value):
            functools.reduce(operator.getitem, parents, manifest)[last] = value

        try:
            agent = lmcts.load(rewritten(path, edit))
        except ValueError:
            refused += 1
        else:
            if last != "step_size":  # Any is valid, and a long one diverges.
                assert len(run(agent, 3, 1, family)) == 3, (parents, last, value)
    assert refused > 10


def test_a_draft_is_never_readable_by_more_than_the_file(saved, monkeypatch):
    saved.chmod(0o600)
    modes, write = set(), np.save

    def spying(*arguments, **options):
        modes.update(path.stat().st_mode & 0o777 for path in saved.parent.iterdir())
        write(*arguments, **options)

    monkeypatch.setattr(np, "save", spying)
    LMCTS(2).save(saved)
    assert modes == {0o600} == {saved.stat().st_mode & 0o777}


def test_saving_to_a_folder_names_it(tmp_path):
    with pytest.raises(IsADirectoryError, match="it is a folder"):
        LMCTS(2).save(tmp_path)


def test_a_newer_file_says_to_upgrade(saved):
    with pytest.raises(ValueError, match=r"format version 4.*Upgrade"):
        lmcts.load(rewritten(saved, lambda manifest: manifest.update(format_version=4)))


def test_loading_runs_no_code(saved):
    with pytest.raises(ValueError, match="not one of lmcts's own"):
        lmcts.load(rewritten(saved, lambda manifest: manifest.update({"class": "load"})))
    saved.write_bytes(pickle.dumps(LMCTS(2)))
    with pytest.raises(ValueError, match="not a saved lmcts agent"):
        lmcts.load(saved)


class Mine(LinUCB):
    pass


def test_a_users_own_model_can_be_copied_and_leaves_no_file_when_saved(tmp_path):
    bandit = Bandit(ACTIONS, model=Mine, seed=0)
    assert serve(copy.deepcopy(bandit), 20, 0) == serve(bandit, 20, 0)
    with pytest.raises(TypeError, match=r"Mine .* can only be pickled"):
        bandit.save(tmp_path / "bandit")
    assert not list(tmp_path.iterdir())
