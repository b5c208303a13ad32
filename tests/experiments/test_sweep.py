import numpy as np
import pandas as pd
import pytest

from lmcts.baselines import LinTS
from lmcts.experiments import run, sweep

SMALL = {"rounds": 60, "seeds": 2, "search_seeds": 2, "widen": 0}
PROBLEM = "linear:dim=3,arms=5"


class Watch:
    """What the factory below was asked for, and what it should fail on."""

    def __init__(self):
        self.calls, self.failures = [], {}


WATCH = Watch()


@pytest.fixture(autouse=True)
def _forget():
    WATCH.__init__()


def watched(problem, seed, temperature):
    if error := WATCH.failures.get((temperature, seed)):
        raise error
    WATCH.calls.append((temperature, seed))
    return LinTS(problem.dim, temperature=temperature, seed=seed)


def test_the_best_setting_on_the_search_seeds_is_reported_on_fresh_ones():
    found = sweep(PROBLEM, watched, {"temperature": [100, 0.1]}, **SMALL)
    assert found.best == {"temperature": 0.1}
    assert WATCH.calls == [(100, 1000), (100, 1001), (0.1, 1000), (0.1, 1001), (0.1, 0), (0.1, 1)]
    searched = run(PROBLEM, ["lints:temperature=100", "lints"], rounds=60, seeds=[1000, 1001])
    np.testing.assert_allclose(found.table().regret_mean, searched.table().regret_mean)
    fresh = run(PROBLEM, "lints", rounds=60, seeds=2)
    np.testing.assert_array_equal(found.result.regret["watched"], fresh.regret["lints"])


def test_every_combination_is_tried():
    grid = {"temperature": np.array([0.1, 1]), "ridge": (1, 2, 3)}
    table = sweep(PROBLEM, "lints", grid, **SMALL).table()
    assert (
        len(table[["temperature", "ridge"]].drop_duplicates()) == table.regret_mean.nunique() == 6
    )


@pytest.mark.parametrize("seed", [1001, 1])
def test_a_setting_that_diverges_on_any_seed_is_passed_over(seed):
    WATCH.failures[0.1, seed] = FloatingPointError("too hot")
    found = sweep(PROBLEM, watched, {"temperature": [100, 0.1]}, **SMALL)
    assert found.best == {"temperature": 100}
    assert found.table().diverged[1] == f"seed {seed}: too hot"


def test_a_real_divergence_is_survived_unless_every_setting_has_one():
    found = sweep(PROBLEM, "lmcts-plain", {"step_size": [50, 0.5]}, **SMALL)
    assert found.best == {"step_size": 0.5}
    with pytest.raises(FloatingPointError, match="every setting of lmcts-plain diverged"):
        sweep(PROBLEM, "lmcts-plain", {"step_size": [50]}, **SMALL)


def test_an_interrupted_sweep_resumes_with_the_runs_that_it_lacks(tmp_path):
    grid = {"temperature": [7, 100, 0.1]}
    WATCH.failures = {(7, 1000): FloatingPointError("too hot"), (0.1, 1001): KeyboardInterrupt()}
    with pytest.raises(KeyboardInterrupt):
        sweep(PROBLEM, watched, grid, out=tmp_path, **SMALL)
    WATCH.__init__()
    resumed = sweep(PROBLEM, watched, grid, out=tmp_path, **SMALL)
    assert WATCH.calls == [(0.1, 1001), (0.1, 0), (0.1, 1)]
    WATCH.failures = {(7, 1000): FloatingPointError("too hot")}
    unbroken = sweep(PROBLEM, watched, grid, **SMALL)
    pd.testing.assert_frame_equal(resumed.table(), unbroken.table())


def test_a_damaged_run_is_done_again(tmp_path):
    sweep(PROBLEM, watched, {"temperature": [0.1]}, out=tmp_path, **SMALL)
    (kept,) = tmp_path.glob("runs/*-1001.npz")
    kept.write_bytes(kept.read_bytes()[:100])
    WATCH.calls.clear()
    sweep(PROBLEM, watched, {"temperature": [0.1]}, out=tmp_path, **SMALL)
    assert WATCH.calls == [(0.1, 1001)]


def test_one_folder_never_mixes_problems_or_factories(tmp_path):
    def with_ridge(ridge):
        return lambda problem, seed, **setting: LinTS(3, ridge=ridge, seed=seed, **setting)

    cases = [
        (PROBLEM, with_ridge(1)),
        (PROBLEM, with_ridge(9)),
        (f"{PROBLEM},noise=3", with_ridge(1)),
    ]
    cases += [(PROBLEM, "lints:ridge=2"), (PROBLEM, "lints:ridge=4"), (PROBLEM, "glm-tsl:ridge=4")]
    for count, (problem, agent) in enumerate(cases, start=1):
        sweep(problem, agent, {"temperature": [0.1]}, out=tmp_path, **SMALL)
        assert len(list(tmp_path.glob("runs/*"))) == 4 * count


class Dial:
    """Two arms. An agent is given the regret that it is to have, as its number of mistakes."""

    name, dim, family, actions = "dial", 1, "gaussian", None

    def generate(self, rng):
        while True:
            yield np.eye(2), [0, 1], [0, 1]


class Errs:
    def __init__(self, mistakes):
        self.left = round(mistakes)

    def choose(self, arms):
        self.left -= 1
        return int(self.left < 0)

    def update(self, features, reward):
        pass


def bowl(problem, seed, a=1, b=1):
    """Best at a = 1/100 and b = 27."""
    return Errs(5 * (abs(np.log(100 * a)) + abs(np.log(b / 27))))


def widened(agent, grid, **options):
    return sweep(Dial(), agent, grid, rounds=200, seeds=1, search_seeds=1, **options)


@pytest.mark.parametrize(
    ("grid", "tried"),
    [
        ({"a": [10, 100]}, [10, 100, 1, 0.1, 0.01, 0.001]),
        ({"a": [0.001, 0.1, 0.01]}, [0.001, 0.1, 0.01]),
        ({"a": [5]}, [5]),
        ({"b": [1, 3]}, [1, 3, 9, 27, 81]),
    ],
)
def test_a_grid_widens_until_its_best_setting_is_inside(grid, tried):
    found = widened(bowl, grid)
    assert found.table()[next(iter(grid))].tolist() == tried
    assert found.at_edge == ()


def test_every_option_widens_and_whole_numbers_stay_whole():
    found = widened(bowl, {"a": [0.1, 1.0], "b": [1, 3]})
    assert (found.best, type(found.best["b"])) == ({"a": 0.01, "b": 27}, int)


def test_widening_stops_at_its_limit_and_says_so():
    found = widened(bowl, {"a": [10, 100]}, widen=2)
    assert (found.best, found.at_edge) == ({"a": 0.1}, ("a",))
    assert "at the grid's edge in a" in str(found)


def test_widening_stops_at_zero_at_text_and_at_a_value_that_the_agent_refuses():
    def agent(problem, seed, low=0, kind="x", share=0.5):
        assert share <= 1
        return Errs(low + len(kind) + 10 / share)

    found = widened(agent, {"low": [0, 4], "kind": ["x", "yy"], "share": [0.25, 0.5]})
    assert (found.best, found.at_edge) == ({"low": 0, "kind": "x", "share": 1}, ())
    assert len(found.table()) == 9


def test_steps_keep_to_the_grid_since_they_set_the_cost():
    found = widened(lambda problem, seed, steps: Errs(100 / steps), {"steps": [1, 10]})
    assert (found.table().steps.tolist(), found.at_edge) == ([1, 10], ("steps",))


def test_negative_whole_numbers_stay_whole():
    found = widened(lambda problem, seed, at: Errs(abs(at + 9)), {"at": [-3, -1]})
    assert (found.best, type(found.best["at"])) == ({"at": -9}, int)


MISTAKES = None


@pytest.mark.parametrize("kind", [tuple, list, np.array, lambda values: dict(enumerate(values))])
def test_a_folder_notices_a_change_to_the_global_data_of_a_factory(kind, tmp_path, monkeypatch):
    for count in (3, 7):
        monkeypatch.setitem(globals(), "MISTAKES", kind([count]))
        found = widened(lambda problem, seed: Errs(MISTAKES[0]), {}, out=tmp_path)
        assert found.result.regret["<lambda>"][0, -1] == count


def test_a_factory_that_keeps_a_log_still_resumes(tmp_path):
    log = []

    def logged(problem, seed, a):
        log.append(a)
        return bowl(problem, seed, a)

    widened(logged, {"a": [10, 100]}, out=tmp_path)
    log.clear()
    assert (widened(logged, {"a": [10, 100]}, out=tmp_path).best, log) == ({"a": 0.01}, [])


@pytest.mark.parametrize("changed", ["scale", "noise"])
def test_a_folder_notices_other_arms_or_noise_behind_the_same_means(changed, tmp_path):
    class Noisy(Dial):
        dim, scale, noise = 2, 1, 0.1

        def generate(self, rng):
            while True:
                yield self.scale * np.eye(2), [0, 1], rng.normal([0, 1], self.noise)

    sweep(Noisy(), "lints", {}, out=tmp_path, **SMALL)
    setattr(Noisy, changed, 5)
    sweep(Noisy(), "lints", {}, out=tmp_path, **SMALL)
    assert len(list(tmp_path.glob("runs/*"))) == 8


def test_a_folder_never_mixes_delays(tmp_path):
    grid = {"temperature": [0.1]}
    sweep(PROBLEM, "lints", grid, out=tmp_path, **SMALL)
    late = sweep(PROBLEM, "lints", grid, out=tmp_path, delay=9, batch=2, **SMALL).result
    expected = run(PROBLEM, "lints", rounds=60, seeds=2, delay=9, batch=2)
    np.testing.assert_array_equal(late.regret["lints"], expected.regret["lints"])


def test_a_named_agents_own_grid_spares_what_its_name_sets():
    found = sweep(PROBLEM, "sgd-ts:block=10", **SMALL)
    assert list(found.best) == ["temperature"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"grid": {"temperature": 0.1}}, "expected a list of values"),
        ({"grid": {"temperature": []}}, "is empty"),
        ({"grid": {"temperature": [0.1, -1]}}, "temperature is -1"),
        ({"grid": {"heat": [1]}}, "no option 'heat'"),
        ({"widen": -1}, "widen is -1"),
        ({"agent": watched}, "grid is missing"),
        ({"search_seeds": [1, 5]}, r"share \[1\]"),
    ],
)
def test_bad_sweeps_are_refused_before_any_run(arguments, message, tmp_path):
    with pytest.raises((ValueError, TypeError), match=message):
        sweep(**{"problem": PROBLEM, "agent": "lints", "out": tmp_path} | SMALL | arguments)
    assert list(tmp_path.iterdir()) == []
