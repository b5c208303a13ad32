"""A reward that comes late gives the model that it would have given in time. Old rows can go."""

import pickle

import numpy as np
import pytest

import lmcts
from lmcts._agents.adapters import adapt
from lmcts.baselines import GLMTSL, UCBGLM, LinTS

IDS = ["a", "b", "c"]
ROWS = 3000


def new(kind, family):
    options = {"family": family, "discount": 1.0, "seed": 0}
    return adapt(lmcts.Ranker(**options) if kind == "Ranker" else lmcts.Bandit(IDS, **options))


def world(rewards, rows=ROWS, seed=0):
    rng = np.random.default_rng(seed)
    ages, paid, arms = rng.normal(40, 10, rows), rng.random(rows) < 0.5, rng.integers(3, size=rows)
    logits = -1.5 + (arms - 1) * ((ages - 40) / 15 + 0.8 * paid)
    earned = (rng.random(rows) < 1 / (1 + np.exp(-logits))).astype(float)
    if rewards == "orders":
        earned *= rng.gamma(8, 5 + arms)
    contexts = [
        {"age": a, "plan": "paid" if p else "free"} for a, p in zip(ages, paid, strict=True)
    ]
    return contexts, [{"id": IDS[arm]} for arm in arms], earned


def means(model):
    contexts = world("clicks", 200, seed=1)[0]
    if model.ranks_items:
        return model.agent.predict(contexts, [{"id": name} for name in IDS])
    return np.array([list(each.values()) for each in model.agent.predict(contexts)])


def pieces(rows, size):
    return [slice(start, start + size) for start in range(0, rows, size)]


def gap(model, other):
    """As a share of the spread of the other's predictions."""
    return np.sqrt(np.mean((means(model) - means(other)) ** 2)) / means(other).std()


@pytest.mark.parametrize("kind", ["Ranker", "Bandit"])
@pytest.mark.parametrize(
    ("family", "rewards", "default"),
    [
        ("auto", "clicks", 0),
        ("auto", "orders", 0),
        ("bernoulli", "clicks", 0),
        ("poisson", "clicks", 0),
        ("gaussian", "orders", -1),
    ],
)
@pytest.mark.parametrize("delay", [100, ROWS])
def test_late_rewards_give_the_model_of_timely_ones(kind, family, rewards, default, delay):
    contexts, items, earned = world(rewards)
    timely, late = new(kind, family), new(kind, family)
    for piece in pieces(ROWS, delay):
        timely.update(contexts[piece], items[piece], None, rewards=earned[piece])
        late.update(contexts[piece], items[piece], None, rewards=[default] * delay)
        changed = [row for row in range(ROWS)[piece] if earned[row] != default]
        for rows in (changed[part] for part in pieces(len(changed), 50)):
            told = [contexts[row] for row in rows], [items[row] for row in rows]
            late.correct(*told, None, [default] * len(rows), earned[rows])
    assert late.agent.observations == ROWS
    assert gap(late, timely) < 0.25
    assert means(late).mean() == pytest.approx(means(timely).mean(), rel=0.04)
    assert gap(adapt(pickle.loads(pickle.dumps(late.agent))), late) < 1e-3


@pytest.mark.parametrize("model", [LinTS, GLMTSL, UCBGLM, lmcts.PlainLMCTS])
def test_other_gaussian_models_replace_the_default_too(model):
    contexts, items, earned = world("orders", 600)
    timely, late = (adapt(lmcts.Bandit(IDS, model=model, seed=0)) for _ in range(2))
    timely.update(contexts, items, None, rewards=earned)
    late.update(contexts, items, None, rewards=np.zeros(600))
    late.correct(contexts, items, None, np.zeros(600), earned)
    assert late.agent.observations == 600
    assert gap(adapt(pickle.loads(pickle.dumps(late.agent))), timely) < 0.02


@pytest.mark.parametrize(
    "agent", [lmcts.Ranker(seed=0), lmcts.Bandit(IDS, "bernoulli", model=GLMTSL, seed=0)], ids=repr
)
def test_a_late_reward_that_equals_the_default_changes_nothing(agent):
    contexts, items, earned = world("clicks", 200)
    model = adapt(agent)
    model.update(contexts, items, None, rewards=earned)
    model.forget_rows(0)
    before = means(model)
    model.correct(contexts, items, None, earned, earned)
    assert agent.observations == 200
    np.testing.assert_array_equal(means(model), before)


@pytest.mark.parametrize("kind", ["Ranker", "Bandit"])
def test_a_sum_that_grows_late_moves_the_size_alone(kind):
    contexts, items, earned = world("orders")
    timely, late = new(kind, "auto"), new(kind, "auto")
    timely.update(contexts, items, None, rewards=2 * earned)
    late.update(contexts, items, None, rewards=earned)
    late.correct(contexts, items, None, earned, 2 * earned)
    assert gap(late, timely) < 0.25


@pytest.mark.parametrize("kind", ["Ranker", "Bandit"])
def test_a_refused_correction_changes_nothing(kind):
    contexts, items, earned = world("clicks", 200)
    model = new(kind, "bernoulli")
    model.update(contexts, items, None, rewards=earned)
    before = means(model)
    for told, rewards in [(contexts[:2], [1, 59]), ([contexts[0], {"age": 1e300}], [1, 1])]:
        with pytest.raises(ValueError, match="expected"):
            model.correct(told, items[:2], None, [0, 0], rewards)
    np.testing.assert_array_equal(means(model), before)


def stored_numbers(state):
    """Of each stored row that has any weight."""
    for name, value in state.items():
        if isinstance(value, dict):
            yield from stored_numbers(value)
        elif name in ("rows.number", "sample.number", "history.number"):
            yield from value[state[name.replace("number", "weight")] > 0]


@pytest.mark.parametrize("kind", ["Ranker", "Bandit"])
@pytest.mark.parametrize("rewards", ["clicks", "orders"])
def test_old_rows_go_and_what_they_taught_stays(kind, rewards):
    contexts, items, earned = world(rewards)
    model, whole = new(kind, "auto"), new(kind, "auto")
    for each in (model, whole):
        each.update(contexts[:2000], items[:2000], None, rewards=earned[:2000])
    for keep in (500, 0):
        model.forget_rows(keep)
        numbers = set(stored_numbers(model.agent._state()))
        assert numbers <= set(range(2000 - keep, 2000))
        assert len(numbers) >= 0.9 * keep
        model = adapt(pickle.loads(pickle.dumps(model.agent)))
        assert gap(model, whole) < 0.25
    for each in (model, whole):
        for piece in pieces(ROWS, 50)[40:]:
            each.update(contexts[piece], items[piece], None, rewards=earned[piece])
    assert model.agent.observations == ROWS
    assert gap(model, whole) < 0.35


def corrected(model, reward, arm=0, learned=0.0):
    context, item = [{"age": 40.0}], [{"id": IDS[arm]}]
    model.update(context, item, None, rewards=[learned])
    model.correct(context, item, None, [learned], [reward])


@pytest.mark.filterwarnings("ignore:a reward near")
@pytest.mark.parametrize("kind", ["Bandit", "Ranker"])
def test_a_wild_first_reward_that_comes_late_is_forgotten(kind):
    model, rng = new(kind, "auto"), np.random.default_rng(0)
    corrected(model, 1e9)
    for row in range(600):
        corrected(model, rng.normal(5 + row % 3), row % 3)
    assert means(model).mean(axis=0) == pytest.approx([5, 6, 7], abs=0.5)


@pytest.mark.parametrize("kind", ["Bandit", "Ranker"])
def test_rewards_from_before_a_rise_are_corrected_at_their_own_level(kind):
    model = adapt(lmcts.Ranker(seed=0) if kind == "Ranker" else lmcts.Bandit(IDS, seed=0))
    contexts, items, _ = world("clicks", 3300)
    rewards = np.random.default_rng(1).normal(5, size=3300) + 20 * (np.arange(3300) >= 3000)
    for rows in np.split(np.arange(3300), 110):
        model.update(
            [contexts[k] for k in rows], [items[k] for k in rows], None, rewards=rewards[rows]
        )
    own = [k for k in range(3000) if items[k]["id"] == "b"]
    model.correct(
        [contexts[k] for k in own], [items[k] for k in own], None, rewards[own], rewards[own] + 2
    )
    assert means(model).mean(axis=0) == pytest.approx([25, 27, 25], abs=0.7)


def test_a_part_that_has_no_rows_can_be_saved():
    model = adapt(lmcts.Bandit(IDS, seed=0))
    corrected(model, 5.0)
    model.forget_rows(0)
    model.correct([{"age": 40.0}], [{"id": "a"}], None, [5.0], [7.0])
    assert means(adapt(pickle.loads(pickle.dumps(model.agent)))) == pytest.approx(means(model))
