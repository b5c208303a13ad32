"""`costs=` mirrors rewards: the same choices, with numbers reported as costs."""

import pickle

import numpy as np
import pytest

import lmcts
from lmcts import Bandit
from lmcts.baselines import LinUCB


@pytest.mark.parametrize(
    ("family", "top", "options"),
    [("gaussian", 0, {}), ("bernoulli", 1, {}), ("gaussian", 0, {"model": LinUCB})],
)
def test_costs_give_the_choices_of_the_mirrored_rewards(family, top, options):
    rng = np.random.default_rng(0)
    spender, earner = (Bandit(["a", "c"], family, seed=1, **options) for _ in range(2))
    for _ in range(80):
        context = {"x": rng.normal()}
        action = spender.choose(context)
        assert earner.choose(context) == action
        cost = float(rng.random() < (0.2 if action == "a" else 0.8))
        spender.update(context, action, costs=cost)
        earner.update(context, action, top - cost)
    batch, costs = [{"x": 1.0}, {"x": 2.0}], np.array([0.25, 1.0])
    spender.update(batch, ["a", "c"], costs=costs, weights=[2, 3])
    earner.update(batch, ["a", "c"], top - costs, [2, 3])
    mirrored = [{name: top - mean for name, mean in row.items()} for row in earner.predict(batch)]
    assert spender.predict(batch) == mirrored
    assert spender.predict(batch[0]) == pytest.approx(mirrored[0])
    assert 0 < spender.predict({"x": 0})["a"] < 0.5 < spender.predict({"x": 0})["c"]


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
@pytest.mark.parametrize(("first", "second"), [("costs", "rewards"), ("rewards", "costs")])
def test_a_bandit_keeps_to_what_it_first_learned_from(family, first, second, tmp_path):
    bandit = Bandit(["a", "b"], family, seed=0)
    with pytest.raises(ValueError, match=f"{second} contains nan"):
        bandit.update({}, "a", **{second: np.nan})
    with pytest.raises(TypeError):
        bandit.update({"x": object()}, "a", **{second: 1})
    bandit.update([], [], **{second: []})
    for _ in range(30):
        bandit.update({}, "a", **{first: 1})
    bandit.save(tmp_path / "bandit.lmcts")
    for agent in (
        bandit,
        lmcts.load(tmp_path / "bandit.lmcts"),
        pickle.loads(pickle.dumps(bandit)),
    ):
        with pytest.raises(ValueError, match=f"{second} were given .* expected {first}="):
            agent.update({}, "a", **{second: 1})
        assert agent.observations == 30
        assert agent.predict({})["a"] == pytest.approx(1, abs=0.1)


def test_an_update_needs_one_of_the_two_and_poisson_takes_no_costs():
    with pytest.raises(TypeError, match="both rewards and costs"):
        Bandit(["a"]).update({}, "a", 1, costs=1)
    with pytest.raises(TypeError, match="neither rewards nor costs"):
        Bandit(["a"]).update({}, "a")
    with pytest.raises(ValueError, match="costs were given, but the family is poisson"):
        Bandit(["a"], "poisson").update({}, "a", costs=1)
    with pytest.raises(ValueError, match=r"costs contains -1; expected values in \[0, 1\]"):
        Bandit(["a"], "bernoulli").update({}, "a", costs=-1)


def test_the_range_and_the_warning_are_about_the_costs():
    clipped = Bandit(["a"], reward_range=(2, 5), seed=0)
    clipped.update([{}] * 50, "a", costs=[900] * 50)
    assert clipped.predict({})["a"] == pytest.approx(5)
    watched = Bandit(["a"], seed=0)
    watched.update([{}] * 30, "a", costs=np.linspace(2, 5, 30))
    with pytest.warns(UserWarning, match="a cost of 900 is far .* learned as 13.3"):
        watched.update({}, "a", costs=900)
