import pickle
import signal
from importlib.util import find_spec

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lmcts
from agent_oracles import ridge_posterior, serve, with_ones
from lmcts import LMCTS, Bandit, PlainLMCTS
from lmcts.baselines import LinTS

MODELS = [LMCTS, LinTS, *([lmcts.NeuralLMCTS] if find_spec("torch") else [])]

ACTIONS = ["mail", "push", "none"]
FAMILIES = ["gaussian", "bernoulli", "poisson"]


def log(rows=200):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": np.where(rng.random(rows) < 0.1, np.nan, rng.uniform(18, 80, rows)),
            "plan": rng.choice(["free", "paid", None], rows),
            "visits": rng.integers(9, size=rows),
        }
    )
    return frame, rng.choice(ACTIONS, rows), rng.integers(2, size=rows)


def table(predictions):
    return pd.DataFrame(predictions).to_numpy()


@pytest.mark.parametrize("discount", [1.0, 0.97])
def test_each_action_is_a_ridge_regression_that_every_observation_discounts(discount):
    rng = np.random.default_rng(0)
    X, played, rewards = rng.normal(size=(90, 3)), rng.integers(3, size=90), rng.normal(size=90)
    bandit = Bandit(range(3), ridge=2, discount=discount, seed=0)
    for row in zip(X, played, rewards, strict=True):
        bandit.update(*row)
    for action in range(3):
        weights = (played == action) * discount ** np.arange(90)[::-1]
        mean, _ = ridge_posterior(with_ones(X), rewards, weights, 2)
        np.testing.assert_allclose(
            table(bandit.predict(X))[:, action], with_ones(X) @ mean, atol=1e-9
        )


@pytest.mark.parametrize("model", [LMCTS, PlainLMCTS, LinTS])
@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
@pytest.mark.parametrize("context", [{}, np.empty(0)])
def test_an_empty_context_splits_evenly_and_then_learns_what_pays(model, family, context):
    bandit = Bandit(ACTIONS, family, model=model, seed=0)
    assert pd.Series(bandit.choose([context] * 600)).value_counts().min() > 150
    chosen = []
    for _ in range(150):
        chosen.append(bandit.choose(context))
        bandit.update(context, chosen[-1], chosen[-1] == "push")
    assert chosen[100:].count("push") >= 45


@pytest.mark.parametrize("family", FAMILIES)
def test_equal_requests_in_one_batch_are_spread_over_equally_good_actions(family):
    bandit = Bandit(ACTIONS, family, seed=0)
    bandit.update([{"x": 1}] * 60, ACTIONS * 20, np.repeat(np.arange(20) % 2, 3))
    assert pd.Series(bandit.choose([{"x": 1}] * 600)).value_counts().min() > 150


def test_it_learns_from_text_and_from_a_value_being_missing():
    bandit, rng = Bandit(ACTIONS, "bernoulli", seed=0), np.random.default_rng(0)
    best = {"mail": {"plan": "free", "age": 30}, "push": {"plan": "paid", "age": 30}}
    best["none"] = {"plan": "free", "age": None}
    for wanted in rng.choice(ACTIONS, 600):
        action = bandit.choose(best[wanted])
        bandit.update(best[wanted], action, action == wanted)
    for wanted, context in best.items():
        assert bandit.predict(context)[wanted] > 0.9
    assert bandit.choose({"plan": "never seen", "other": 1.0}) in ACTIONS


def test_every_form_of_one_table_gives_the_same_choices():
    frame, actions, rewards = log()
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    sparse = [{k: v for k, v in row.items() if v is not None} for row in records]
    forms = [frame, frame[["visits", "plan", "age"]], frame.convert_dtypes(), records, sparse]
    results = []
    for form in [*forms, pl.DataFrame(records)]:
        bandit = Bandit(ACTIONS, seed=0)
        bandit.update(form, actions, rewards)
        results.append(bandit.choose(form))
    assert all(result == results[0] for result in results)
    assert set(results[0]) == set(ACTIONS)


NUMBERS = st.sampled_from([0, 1.5, -3, True, None, float("nan"), np.float32(2), np.int64(7)])
TEXTS = st.sampled_from(["a", "b", "c", "d", "", None, float("nan")])
CODES = st.sampled_from([1, 2, 2.0, "2", 3, np.int64(3), True, None])
CONTEXTS = st.fixed_dictionaries({}, optional={"x": NUMBERS, "y": NUMBERS, "t": TEXTS, "c": CODES})


@given(st.lists(CONTEXTS, min_size=1, max_size=40))
def test_a_batch_of_dicts_gives_the_statistics_of_its_rows_one_by_one(contexts):
    rng = np.random.default_rng(0)
    actions, rewards = rng.choice(ACTIONS, len(contexts)).tolist(), rng.normal(size=len(contexts))
    options = {"categorical": ["c"], "max_categories": 3, "ridge": 1.0, "seed": 0}
    batch, single = (Bandit(ACTIONS, **options) for _ in "ab")
    batch.update(contexts, actions, rewards)
    for row in zip(contexts, actions, rewards, strict=True):
        single.update(*row)
    one_at_a_time = table([single.predict(context) for context in contexts])
    np.testing.assert_allclose(table(batch.predict(contexts)), one_at_a_time, atol=1e-8)


def test_listed_columns_are_categories_and_those_past_the_limit_share_a_feature():
    bandit = Bandit(["a"], categorical=["zip"], max_categories=3, seed=0)
    bandit.update([{"zip": code} for code in range(5)] * 50, ["a"] * 250, [0, 9, 0, 4, 6] * 50)
    means = table(bandit.predict([{"zip": code} for code in (0, 1, 2, 3, 4, 99)]))[:, 0]
    np.testing.assert_allclose(means, [0, 9, 0, 5, 5, 5], atol=0.15)


def test_a_category_column_of_numbers_is_categorical():
    frame = pd.DataFrame({"zip": pd.Categorical([10115, 20095, 80331, None] * 50)})
    bandit = Bandit(["a"], seed=0)
    bandit.update(frame, "a", [0, 9, 0, 3] * 50)
    assert bandit.predict({"zip": 20095})["a"] == pytest.approx(9, abs=0.3)


def test_a_categorical_name_that_an_array_cannot_have_is_refused():
    with pytest.raises(ValueError, match="categorical holds 'zip'"):
        Bandit(ACTIONS, categorical=["zip"]).update(np.ones(3), "mail", 1)


@pytest.mark.parametrize("model", [LMCTS, LinTS])
def test_a_value_missing_for_the_first_time_is_taken_as_its_columns_mean(model):
    bandit, ages = Bandit(["a"], model=model, seed=0), [90, 20, 30, 40, 50, 70]
    for age in ages[:3]:
        bandit.update({"age": age}, "a", age / 10)
    bandit.update([{"age": age} for age in ages[3:]], "a", np.array(ages[3:]) / 10)
    assert bandit.predict({"age": None}) == pytest.approx(bandit.predict({"age": 50}))


def test_one_action_or_weight_serves_a_whole_batch_and_a_batch_may_be_empty():
    short, spelled = Bandit(ACTIONS, seed=0), Bandit(ACTIONS, seed=0)
    contexts = [{"x": 1}, {"x": 2}]
    short.update([], [], [])
    short.update(contexts, "mail", [0, 1], 2)
    short.update([], [], [])
    short.update(contexts[0], ["push"], [1])
    spelled.update(contexts, ["mail", "mail"], [0, 1], [2, 2])
    spelled.update(contexts[0], "push", 1)
    assert short.choose([]) == []
    assert short.predict(contexts) == spelled.predict(contexts)


@pytest.mark.parametrize("learned", [False, True])
@pytest.mark.parametrize("model", MODELS)
def test_ctrl_c_beside_an_update_that_brings_new_columns_leaves_all_or_none(model, learned):
    bandit = Bandit(ACTIONS, model=model, seed=0)
    serve(bandit, 20, 0)
    expected, learn = pickle.loads(pickle.dumps(bandit)), bandit._learner.learn

    def interrupted(*lesson):
        if learned:
            learn(*lesson)
            expected.update(NOVEL, "mail", 1)
        raise KeyboardInterrupt

    bandit._learner.learn = interrupted
    with pytest.raises(KeyboardInterrupt):
        bandit.update(NOVEL, "mail", 1)
    assert bandit.observations == 20 + learned
    for part in ("schema", "learner"):
        np.testing.assert_equal(bandit._state()[part], expected._state()[part])


def test_ctrl_c_within_a_long_update_that_brings_new_columns_leaves_none_of_it():
    bandit = Bandit(ACTIONS, "bernoulli", seed=0)
    serve(bandit, 20, 0, "bernoulli")
    before, vectors = pickle.dumps(bandit), np.random.default_rng(0).normal(size=(9000, 300))
    handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.4)
    try:
        with pytest.raises(KeyboardInterrupt):
            bandit.update([{"e": vector} for vector in vectors], "mail", vectors[:, 0] > 0)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
    assert pickle.dumps(bandit) == before


@pytest.mark.parametrize(
    ("model", "family"), [(LMCTS, "gaussian"), (LMCTS, "bernoulli"), (LinTS, "gaussian")]
)
def test_rotating_through_actions_and_forgetting_them_keeps_the_state_flat(model, family):
    bandit, sizes = Bandit(range(10), family, model=model, seed=0), []
    for step in range(10_500 if model is LMCTS else 500):
        bandit.add_action(step + 10)
        bandit.remove_action(step, forget=True)
        bandit.update({"x": step % 5}, step + 1 + step % 10, step % 2)
        if step % 100 == 99:
            sizes.append(len(pickle.dumps(bandit)))
    assert bandit.actions == tuple(range(step + 1, step + 11))
    assert sizes[-1] < 1.2 * sizes[0]


@pytest.mark.parametrize("model", MODELS)
def test_a_forgotten_action_is_gone_and_the_others_keep_what_they_learned(model):
    bandit = Bandit(ACTIONS, model=model, seed=0)
    bandit.update([{"x": i % 2} for i in range(300)], ACTIONS * 100, [9, 0, 3] * 100)
    bandit.remove_action("mail")
    bandit.remove_action("mail", forget=True)
    assert bandit.predict({"x": 1}) == pytest.approx({"push": 0, "none": 3}, abs=0.3)
    with pytest.raises(ValueError, match="actions holds 'mail'"):
        bandit.update({"x": 1}, "mail", 9)
    bandit.add_action("mail")
    assert bandit.predict({"x": 1})["mail"] < 6


def test_at_the_limit_of_actions_the_refusal_says_how_to_free_a_place():
    bandit = Bandit(range(10_000))
    bandit.remove_action(0)
    with pytest.raises(ValueError, match="forget=True"):
        bandit.add_action("new")


@pytest.mark.parametrize("agent", [Bandit(ACTIONS), LMCTS(2), LinTS(2)])
def test_a_setting_cannot_be_assigned(agent):
    with pytest.raises(AttributeError, match=r"constructor.*temperature=0"):
        agent.temperature = 0
    agent.label = "mine"
    assert agent.label == "mine"


def rounds_of(bandit, means, rounds, rng):
    chosen = []
    for noise in rng.normal(size=rounds):
        chosen.append(bandit.choose({}))
        bandit.update({}, chosen[-1], means[chosen[-1]] + noise)
    return np.array(chosen)


def test_with_a_discount_exploration_follows_a_drifting_level():
    bandit, rng = Bandit(range(2), discount=0.99, seed=0), np.random.default_rng(0)
    for level in np.linspace(10, 30, 20):
        rounds_of(bandit, [level, level - 2], 200, rng)
    assert rounds_of(bandit, [30, 40], 2000, rng)[1000:].mean() > 0.9


def test_with_a_discount_one_wild_reward_is_forgotten():
    bandit, rng = Bandit(range(2), discount=0.99, seed=0), np.random.default_rng(0)
    bandit.update({}, 0, 1e5)
    assert rounds_of(bandit, [0, 1], 5000, rng)[4000:].mean() > 0.85


def test_with_a_discount_and_rare_clicks_a_faded_action_is_not_taken_for_the_best():
    bandit, rng = Bandit(range(2), "bernoulli", discount=0.999, seed=0), np.random.default_rng(0)
    bandit.update(np.empty((3000, 0)), 0, rng.random(3000) < 0.02)
    assert bandit.predict(np.empty(0))[1] == pytest.approx(0.02, abs=0.015)


def test_an_action_added_to_a_long_log_can_overtake_a_best_far_above_the_mean():
    bandit, rng = Bandit(range(2), seed=0), np.random.default_rng(0)
    played = np.arange(50_000) % 2
    bandit.update([{}] * 50_000, played, 100 * played + rng.normal(size=50_000))
    bandit.add_action(2)
    assert (rounds_of(bandit, [0, 100, 103], 1000, rng)[500:] == 2).mean() > 0.9


def test_among_limits_one_request():
    bandit = Bandit(ACTIONS, seed=0)
    bandit.update([{"x": 1}] * 30, ACTIONS * 10, [1, 0, 0] * 10)
    rest = ["none", "push"]
    assert {bandit.choose({"x": 1}, among=rest) for _ in range(50)} == set(rest)
    assert sorted(bandit.rank({"x": 1}, 2, among=rest)) == rest
    assert list(bandit.decide({"x": 1}, among=rest).probabilities) == rest
    assert bandit.choose({"x": 1}) == "mail"


@pytest.mark.parametrize("family", FAMILIES)
def test_actions_come_and_go_and_a_late_reward_is_kept(family):
    bandit = Bandit(ACTIONS, family, seed=0)
    serve(bandit, 100, 0, family)
    context = {"age": 30, "plan": "a"}
    before = bandit.predict(context)["push"]
    bandit.remove_action("push")
    bandit.add_action("call")
    assert bandit.actions == ("mail", "none", "call")
    chosen = {bandit.choose(context) for _ in range(300)}
    assert "call" in chosen
    assert "push" not in chosen
    late = float(before < 0.5)
    bandit.update(context, "push", late, 50)
    bandit.add_action("push")
    assert abs(bandit.predict(context)["push"] - late) < abs(before - late) / 2


@pytest.mark.parametrize("family", FAMILIES)
def test_with_a_discount_an_abandoned_action_is_tried_again(family):
    def late_share(discount):
        bandit, rng = (
            Bandit(["a", "b"], family, discount=discount, seed=0),
            np.random.default_rng(0),
        )
        bandit.update([{}] * 400, ["a", "b"] * 200, rng.random(400) < [0.6, 0.1] * 200)
        chosen = []
        for _ in range(2000):
            chosen.append(bandit.choose({}))
            bandit.update({}, chosen[-1], rng.random() < {"a": 0.6, "b": 0.95}[chosen[-1]])
        return chosen[1000:].count("b") / 1000

    assert late_share(1.0) < 0.05
    assert late_share(0.99) > 0.7


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("updates", [0, 1, 2])
def test_probabilities_are_sound_with_few_rows_and_a_constant_column(family, updates):
    bandit = Bandit(ACTIONS, family, seed=0)
    for row in range(updates):
        bandit.update({"constant": 5, "x": row}, ACTIONS[row], row)
    context = {"constant": 5, "x": 3}
    assert np.isfinite(list(bandit.predict(context).values())).all()
    decisions = bandit.decide([context] * 1000, draws=4)
    chances = table([decision.probabilities for decision in decisions])
    assert chances.min() > 0
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert all(d.probability == d.probabilities[d.action] for d in decisions)
    played = np.mean([[d.action == action for action in ACTIONS] for d in decisions], axis=0)
    np.testing.assert_allclose(played, chances.mean(axis=0), atol=0.06)


KNOWN = {"age": 30, "plan": "a"}
NOVEL = {"age": 30, "plan": "z", "city": "Oslo"}


@pytest.mark.parametrize("model", [LMCTS, LinTS])
@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("rewards", lambda b: b.update(KNOWN, "mail", np.nan)),
        ("rewards", lambda b: b.update(NOVEL, "mail", 2)),
        ("rewards", lambda b: b.update([KNOWN, NOVEL], ["mail", "push"], [1, np.nan])),
        ("weights", lambda b: b.update(KNOWN, "mail", 1, -1)),
        ("actions", lambda b: b.update(NOVEL, "fax", 1)),
        ("actions", lambda b: b.update(KNOWN, ["mail", "push"], 1)),
        ("actions", lambda b: b.update([KNOWN, NOVEL], ["mail"], [1, 1])),
        ("context column 'age'", lambda b: b.update(NOVEL | {"age": [1, None]}, "mail", 1)),
        ("context column 'age'", lambda b: b.update(KNOWN | {"age": np.inf}, "mail", 1)),
        ("context column 'age'", lambda b: b.choose(KNOWN | {"age": 10**400})),
        ("context column 'plan'", lambda b: b.choose(KNOWN | {"plan": [["a"]]})),
        ("context", lambda b: b.choose(np.ones(4))),
        ("context", lambda b: b.choose("age=30")),
        ("among", lambda b: b.choose(KNOWN, among=[])),
        ("among", lambda b: b.choose(KNOWN, among=["fax"])),
        ("k", lambda b: b.rank(KNOWN, 4)),
        ("action", lambda b: b.add_action("mail")),
        ("action", lambda b: b.remove_action("fax")),
    ],
)
def test_a_refused_call_names_its_argument_and_changes_nothing(model, name, call):
    bandit = Bandit(ACTIONS, "bernoulli", model=model, seed=0)
    serve(bandit, 20, 0, "bernoulli")
    before = pickle.dumps(bandit)
    with pytest.raises((ValueError, TypeError), match=f"^{name} .*expected"):
        call(bandit)
    assert pickle.dumps(bandit) == before


def test_a_context_too_wide_is_refused_before_it_is_allocated():
    bandit = Bandit(range(5000), seed=0)
    with pytest.raises(ValueError, match="1,000 features; expected at most 163"):
        bandit.update(np.ones(1000), 0, 1.0)
    bandit.update(np.ones(2), 0, 1.0)
    assert bandit.observations == 1


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("actions", {"actions": []}),
        ("actions", {"actions": "abc"}),
        ("actions", {"actions": ["a", "a"]}),
        ("model", {"model": LMCTS(2)}),
        ("categorical", {"categorical": "plan"}),
        ("discount", {"discount": 2}),
        ("discount", {"discount": "often"}),
        ("features", {"features": "curved"}),
        ("temprature", {"temprature": 1}),
    ],
)
def test_a_bad_setting_is_refused_by_name(name, arguments):
    with pytest.raises((ValueError, TypeError), match=name):
        Bandit(**{"actions": ACTIONS} | arguments)


def test_a_forgotten_actions_rewards_no_longer_widen_the_others_draws(recwarn):
    bandit, rng = Bandit(["a", "b", "wild"], seed=0), np.random.default_rng(0)
    bandit.update([None] * 1000, ["a", "b"] * 500, rng.normal([1, 0] * 500, 0.1))
    bandit.update(None, "wild", 1e6)
    bandit.remove_action("wild", forget=True)
    assert bandit.predict(None) == pytest.approx({"a": 1, "b": 0}, abs=0.02)
    assert bandit.decide(None, floor=0).probabilities["a"] > 0.95
