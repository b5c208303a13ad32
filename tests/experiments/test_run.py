import os

import numpy as np
import pandas as pd
import pytest

import lmcts_native
from lmcts import problems
from lmcts.baselines import LinTS
from lmcts.experiments import run


class Steps:
    """Three arms whose means are 0, 1 and a level that the seed picks."""

    name, dim, family, actions = "steps", 3, "gaussian", None

    def generate(self, rng):
        means = [0, 1, 2 + rng.integers(100)]
        while True:
            yield np.eye(3), means, means + rng.normal(size=3)


class Always:
    def __init__(self, choice):
        self.choice, self.seen = choice, []

    def choose(self, offer):
        return self.choice

    def update(self, *lesson):
        self.seen.append(lesson)


def test_regret_sums_the_gaps_between_means():
    agents = {f"arm {arm}": lambda problem, seed, arm=arm: Always(arm) for arm in range(3)}
    result = run(Steps(), agents, rounds=250, seeds=4)
    levels = result.regret["arm 0"][:, :1]
    np.testing.assert_array_equal(result.regret["arm 0"], levels * np.arange(1, 251))
    np.testing.assert_array_equal(result.regret["arm 1"], (levels - 1) * np.arange(1, 251))
    table = result.table()
    assert table.regret_mean["arm 2"] == 0
    assert table.regret_mean["arm 0"] == pytest.approx(250 * levels.mean())
    assert table.regret_stderr["arm 0"] == pytest.approx(250 * levels.std(ddof=1) / 2)


def test_agents_meet_the_same_arms_and_noise_for_a_seed():
    def seen(seed, rounds):
        agent = Always(4)
        run("linear", {"spy": lambda problem, seed: agent}, rounds=rounds, seeds=[seed])
        return np.array([[*features, reward] for features, reward in agent.seen])

    np.testing.assert_array_equal(seen(3, 150), seen(3, 300)[:150])
    assert not np.isin(seen(3, 150), seen(4, 150)).any()


def test_an_agent_that_draws_from_its_seed_does_not_guess_theta():
    def guesser(problem, seed):
        agent, guess = Always(None), np.random.default_rng(seed).standard_normal(problem.dim)
        agent.choose = lambda arms: (arms @ guess).argmax()
        return agent

    assert run("linear", {"guess": guesser}, rounds=100, seeds=3).table().regret_mean.item() > 20


def test_a_context_agent_is_paid_for_the_rows_class():
    frame = pd.DataFrame({"x": [0.0, 1.0, 1.0, 1.0], "kind": ["cat", "dog", "dog", "dog"]})
    agent = Always("cat")
    result = run(frame, {"cat": lambda problem, seed: agent}, rounds=40, seeds=1)
    assert result.regret["cat"][0, -1] == 30
    assert {(x.item(), action, reward) for x, action, reward in agent.seen} == {
        (0, "cat", 1),
        (1, "cat", 0),
    }


class Counting:
    """Writes each round's number into the same array."""

    name, dim, family, actions = "counting", 1, "gaussian", None

    def generate(self, rng):
        arms = np.zeros((1, 1))
        for t in range(1000):
            arms[:] = t
            yield arms, [0], [-t]


@pytest.mark.parametrize(("delay", "batch"), [(0, 1), (3, 1), (0, 4), (5, 3), (120, 7), (999, 1)])
def test_rewards_come_late_in_batches_and_in_order(delay, batch):
    agent, known = Always(0), []
    agent.choose = lambda offer: known.append(len(agent.seen)) or 0
    agent.update = lambda features, reward: agent.seen.append((features.item(), reward))
    run(Counting(), {"spy": lambda *_: agent}, rounds=250, seeds=1, delay=delay, batch=batch)
    assert known == [max(0, t - delay) // batch * batch for t in range(250)]
    assert agent.seen == [(t, -t) for t in range(len(agent.seen))]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_diverging_agent_is_named_and_the_others_keep_their_results(workers):
    def unlucky(problem, seed):
        if seed == 1:
            raise FloatingPointError("too hot")
        return LinTS(problem.dim, seed=seed)

    agents = {"wild": "lmcts-plain:step_size=50", "unlucky": unlucky, "lints": "lints"}
    with pytest.warns(RuntimeWarning, match="wild, seed 0: .*unlucky, seed 1: too hot"):
        result = run("linear", agents, rounds=20, seeds=3, workers=workers)
    assert (list(result.regret), list(result.diverged)) == (["lints"], ["wild", "unlucky"])
    alone = run("linear", "lints", rounds=20, seeds=3)
    np.testing.assert_array_equal(result.regret["lints"], alone.regret["lints"])
    assert "unlucky diverged, seed 1: too hot" in str(result)
    with pytest.raises(ValueError, match="first is 'wild', which diverged"):
        result.compare("wild", "lints")
    with pytest.raises(FloatingPointError, match="wild, seed 0"):
        run("linear", {"wild": agents["wild"]}, rounds=20, seeds=1)


def test_a_baseline_learns_a_rare_large_reward_in_full():
    from lmcts.experiments._agents import factory

    bandit = factory("lints:ridge=1e-6")(problems.get("wheel"), 0)
    for reward in [1.0, 1.02] * 49 + [1.0, 50.0]:
        bandit.update([0.0, 0.0], "safe", reward)
    assert bandit.predict([0.0, 0.0])["safe"] == pytest.approx(1.4998)


def test_options_in_a_name_reach_the_agent():
    from lmcts.baselines import LinTS

    agents = {
        "named": "lints:temperature=0.7,ridge=3",
        "own": lambda problem, seed: LinTS(20, temperature=0.7, ridge=3, seed=seed),
    }
    regret = run("linear", agents, rounds=50, seeds=2).regret
    np.testing.assert_array_equal(regret["named"], regret["own"])


@pytest.mark.parametrize(
    "name",
    [
        *("lmcts", "lmcts-plain", "lmcts-underdamped"),
        *("lints", "linucb", "eps-greedy", "ucb-glm", "glm-tsl", "sgd-ts"),
    ],
)
@pytest.mark.parametrize("raw", [False, True])
def test_named_agents_learn_a_table(name, raw):
    frame = pd.DataFrame({"shape": ["round", "flat"] * 10, "kind": ["ball", "disc"] * 10})
    regret = run(problems.get(frame, raw=raw), name, rounds=300, seeds=1).regret[name][0]
    assert regret[-1] - regret[-101] < 20


def test_sparse_clicks_go_to_the_sparse_agent_alone():
    problem = problems.get("sparse-clicks")
    assert list(run(problem, rounds=5, seeds=1).regret) == ["lmcts-sparse"]
    with pytest.raises(ValueError, match="use lmcts-sparse"):
        run(problem, "lints")


def test_local_processes_give_the_same_numbers_on_one_thread_each(monkeypatch):
    monkeypatch.setenv("LMCTS_NUM_THREADS", "2")
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    here = os.getpid()

    def checked(problem, seed):
        from lmcts.baselines import LinTS

        assert os.getpid() != here
        assert (lmcts_native.build_info()["threads"], os.environ["OMP_NUM_THREADS"]) == (1, "1")
        return LinTS(problem.dim, seed=seed)

    apart = run("linear", {"lints": checked}, rounds=100, seeds=3, workers=2)
    together = run("linear", "lints", rounds=100, seeds=3)
    np.testing.assert_array_equal(apart.regret["lints"], together.regret["lints"])


def test_the_plot_shows_the_mean_and_its_standard_error_under_plain_labels(tmp_path):
    label = r"_$\nonsense$"
    result = run(Steps(), {label: lambda problem, seed: Always(0)}, rounds=10, seeds=3)
    (axes,) = result.plot(tmp_path / "regret.png").axes
    mean, error, _ = result.table().loc[label]
    assert axes.lines[0].get_ydata()[-1] == pytest.approx(mean)
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(mean + error)
    assert "nonsense" in axes.get_legend().texts[0].get_text()
    assert (tmp_path / "regret.png").read_bytes().startswith(b"\x89PNG")


class Short(Steps):
    def generate(self, rng):
        return [(np.eye(3), [0, 1, 2], [0, 1, 2])] * 3


class Given(Steps):
    def __init__(self, *round, actions=None):
        self.round, self.actions = round, actions

    def generate(self, rng):
        return [self.round] * 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"agents": "lint"}, "agent is 'lint'; expected .* lints"),
        ({"agents": "lints:heat=1"}, "lints has no option 'heat'; expected one of family, temp"),
        ({"agents": []}, "agents is empty"),
        ({"agents": [Always]}, "expected names, or a dict"),
        ({"agents": {"a": Always(0)}}, r"expected a name, or a factory\(problem, seed\)"),
        ({"agents": {"a": lambda problem, seed: None}}, "a factory gave None"),
        ({"agents": {"a": lambda problem, seed: Always(-1)}}, "chose -1; expected 0 to 2"),
        ({"rounds": 0}, "rounds is 0"),
        ({"rounds": 10**12}, "expected at most 268,435,456"),
        ({"seeds": 0}, "seeds is 0"),
        ({"seeds": [1, 1]}, "distinct seeds"),
        ({"delay": -1}, "delay is -1"),
        ({"batch": 0}, "batch is 0"),
        ({"workers": 0}, "workers is 0"),
        ({"problem": Short()}, "ended after 3 rounds; expected 5"),
        ({"problem": Given(np.eye(3)[:2], [0, 1, 2], [0, 1, 2])}, "3 rewards; expected 2 of each"),
        ({"problem": Given(np.eye(3), [0, 1, 2], [0, 1])}, "2 rewards; expected 3 of each"),
        ({"problem": Given([1.0], [0], [0], actions=["a", "b"])}, "1 means .* expected 2 of each"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        run(**{"problem": Steps(), "agents": "lints", "rounds": 5, "seeds": 1} | arguments)
