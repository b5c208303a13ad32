"""`Bandit` and `Ranker` read values by the same rules, and no row spoils the later ones."""

import datetime
import enum
import warnings

import numpy as np
import pytest

from either_agent import KINDS, Either
from lmcts import Bandit

pytestmark = [
    pytest.mark.parametrize("kind", KINDS),
    pytest.mark.filterwarnings("ignore:a reward of", "ignore:context column .* holds both"),
]

Level = enum.IntEnum("Level", "LOW HIGH")


@pytest.mark.parametrize(
    "name", ["shop_id", "id", "shopId", "SKUId", "Shop ID", "shop.id", "userid"]
)
def test_whole_numbers_under_an_identifiers_name_are_categories(kind, name):
    shops = np.arange(1000, 1010).tolist()
    contexts = [{name: shop} for shop in shops]
    agent = Either(kind, **{"features": "linear"} if kind == "Bandit" else {})
    agent.teach(contexts * 40, np.tile(np.arange(10) % 2, 40))
    assert agent.means(contexts) == pytest.approx(np.arange(10) % 2, abs=0.1)


@pytest.mark.parametrize("name", ["Id", "paid", "grid"])
def test_fractions_and_other_names_stay_numbers(kind, name):
    x = np.random.default_rng(0).uniform(0, 900, 300)
    x = x if name == "Id" else x.round()
    agent = Either(kind).teach([{name: value} for value in x[:250]], x[:250] / 900)
    assert agent.error([{name: value} for value in x[250:]], x[250:] / 900) < 0.15


def test_a_time_means_the_same_as_text(kind):
    times = [datetime.datetime(2026, 3, 1) + datetime.timedelta(hours=5 * n) for n in range(700)]
    evening = np.array([time.hour >= 18 for time in times])
    agent = Either(kind).teach([{"at": time.isoformat()} for time in times[:600]], evening[:600])
    assert agent.error([{"at": time} for time in times[600:]], evening[600:]) < 0.3


def test_dates_in_a_categorical_column_stay_apart(kind):
    contexts = [{"day": "2026-03-02"}, {"day": "2026-03-09"}]
    agent = Either(kind, categorical=["day"]).teach(contexts * 60, [0, 1] * 60)
    assert agent.means(contexts) == pytest.approx([0, 1], abs=0.1)


def ordinary_rows(count, seed=0):
    rng = np.random.default_rng(seed)
    age, emb = rng.integers(18, 80, count), rng.normal(size=(count, 6))
    plan, at = rng.choice(["free", "paid"], count), 1.7e9 + rng.uniform(0, 1000, count)
    contexts = [
        {"age": a, "emb": e, "plan": p, "at": t}
        for a, e, p, t in zip(age.tolist(), emb.tolist(), plan.tolist(), at.tolist(), strict=True)
    ]
    return contexts, age / 30 + emb[:, 0] - emb[:, 5] + (plan == "paid") + (at - 1.7e9) / 400


STRAYS = {
    "list for a number": {"age": [31, 32]},
    "long list for a number": {"age": list(range(1000))},
    "bag for a number": {"age": [{"x": 1}], "user": [{"age": 3}, {"age": 4}]},
    "number for a vector": {"emb": 0},
    "shorter vector": {"emb": [1.0, 2.0, 3.0]},
    "longer vector": {"emb": [0.5] * 768},
    "text for all": {"age": "31", "emb": "none", "at": "2026-01-05"},
    "enum for a number": {"age": Level.LOW},
    "set for a number": {"age": {1, 2}},
    "numbers for text": {"plan": 3, "age": True},
    "far numbers": {"age": 1e40, "emb": [-1e30] * 6, "at": 0},
    "7 keys": {"viewed": {f"sku{k}": 1 for k in range(7)}},
    "30 keys": {"viewed": {f"sku{k}": 1 for k in range(30)}},
    "300 keys": {"viewed": {f"sku{k}": 1 for k in range(300)}},
    "4,100 keys": {"viewed": {f"sku{k}": k for k in range(4100)}},
    "4,100 texts": {f"k{k}": "x" for k in range(4100)},
    "4,100 tags": {"plan": [f"t{k}" for k in range(4100)]},
    "many tagged keys": {f"k{k}": [f"t{j}" for j in range(40)] for k in range(25)},
    "many vectors": {f"k{k}": [0.5] * 40 for k in range(25)},
    "other spellings": {"AGE": 3, "Age": 4, "E_M_B": [1, 2]},
    "nothing": {},
}


def cost(agent):
    """What a round's time follows: a ranker's columns, or a bandit's features."""
    return len(agent.agent._native.columns(False)) if agent.is_ranker else agent.agent._schema.dim


@pytest.mark.parametrize("place", [0, 1, 100])
@pytest.mark.parametrize("stray", STRAYS)
def test_one_stray_row_costs_the_later_ones_little(kind, stray, place):
    (contexts, rewards), probes = ordinary_rows(400), ordinary_rows(100, 1)
    rewards += np.random.default_rng(2).normal(0, 0.3, 400)
    clean = Either(kind).teach(contexts, rewards)
    contexts[place] = STRAYS[stray]
    agent = Either(kind).teach(contexts, rewards)
    assert agent.error(*probes) < clean.error(*probes) + 0.1
    assert cost(agent) <= cost(clean) + 20


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize(("before", "after"), [(4, 6), (6, 4), (1, 8), (40, 48)])
def test_an_embedding_may_change_its_size(kind, before, after, batch):
    rng, agent = np.random.default_rng(0), Either(kind)
    for size in (before, after):
        vectors = rng.normal(size=(700, size))
        contexts, truths = [{"emb": each} for each in vectors], vectors[:, 0] - vectors[:, -1] / 2
        agent.teach(contexts[:600], truths[:600], batch)
        assert agent.error(contexts[600:], truths[600:]) < 0.35


@pytest.mark.parametrize("placeholder", [0, [0], [0.0, 0.0]])
def test_a_placeholder_among_embeddings_leaves_them_vectors(kind, placeholder):
    vectors = np.random.default_rng(0).normal(size=(600, 8))
    vectors[::3] = 0
    contexts = [{"emb": each if each.any() else placeholder} for each in vectors]
    agent = Either(kind).teach(contexts[:500], vectors[:500, 2])
    assert agent.error(contexts[500:], vectors[500:, 2]) < 0.25


BAG_TRUTHS = {"mean": np.mean, "sum": sum, "count": len, "member": lambda bag: 450 in bag}


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("as_dicts", [False, True])
@pytest.mark.parametrize("truth", BAG_TRUTHS)
def test_lists_of_varying_length_are_bags_of_values(kind, truth, as_dicts, batch):
    rng = np.random.default_rng(0)
    sizes = [150, 300, 400, 450, 800, 1000] if truth == "member" else range(100, 900)
    bags = [rng.choice(sizes, rng.integers(1, 6)).tolist() for _ in range(800)]
    contexts = [{"cart": [{"grams": g} for g in bag] if as_dicts else bag} for bag in bags]
    truths = np.array([BAG_TRUTHS[truth](bag) for bag in bags], float)
    agent = Either(kind).teach(contexts[:700], truths[:700], batch)
    assert agent.reloaded().error(contexts[700:], truths[700:]) < 0.35


@pytest.mark.parametrize("batch", [False, True])
def test_a_wide_table_is_learned_with_one_feature_for_each_column(kind, batch):
    X = np.random.default_rng(0).normal(50, 3, size=(900, 100))
    contexts = [{f"x{j}": value for j, value in enumerate(row)} for row in X.tolist()]
    agent = Either(kind).teach(contexts[:800], X[:800, 99] - 50, batch)
    assert agent.error(contexts[800:], X[800:, 99] - 50) < 0.3
    assert cost(agent) == 100


def test_keys_that_never_come_again_take_no_room_from_those_that_do(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=700)
    contexts = [{"viewed": {f"sku{row}.{k}": 1 for k in range(40)}} for row in range(700)]
    for context, value in zip(contexts[200:], x[200:], strict=True):
        context["x"] = value
    agent = Either(kind).teach(contexts[:600], x[:600])
    assert agent.error(contexts[600:], x[600:]) < 0.3
    assert cost(agent) <= 2


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("offset", [0, 300, 2020, -1e6, 3e9 + 0.5])
@pytest.mark.parametrize("discrete", [False, True])
def test_rounding_keeps_a_narrow_range_far_from_zero(kind, discrete, offset, batch):
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=500) if discrete else rng.normal(size=500)
    contexts = [{"x": offset + value} for value in x.tolist()]
    assert Either(kind).teach(contexts[:400], x[:400], batch).error(contexts[400:], x[400:]) < 0.15


@pytest.mark.parametrize("first", [[0, -1, 999], [str(1_700_000_000 + k) for k in range(30)]])
def test_several_stray_first_values_do_not_settle_a_column(kind, first):
    x = np.random.default_rng(0).integers(-100, 100, 600)
    contexts = [{"at": value} for value in [*first, *(1_700_000_000 + x[len(first) :]).tolist()]]
    agent = Either(kind).teach(contexts[:500], x[:500] / 50)
    assert agent.error(contexts[500:], x[500:] / 50) < 0.2


def test_years_in_order_are_told_apart(kind):
    years = np.repeat([2020, 2021, 2022], 200)
    agent = Either(kind).teach([{"year": year} for year in years.tolist()], years - 2020)
    found = agent.means([{"year": year} for year in (2020, 2021, 2022)])
    assert found == pytest.approx([0, 1, 2], abs=0.2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("taught", "asked"), [("PLAN", "plan"), ("Plan Type", "plan_type")])
def test_a_name_matches_in_any_case_and_spacing(kind, taught, asked):
    agent = Either(kind, text=["NOTE"])
    agent.teach(
        [{taught: "free", "note": "a b"}, {taught: "paid", "note": "a c"}] * 50, [0, 1] * 50
    )
    found = agent.reloaded().means(
        [{asked: "paid", "Note": "c a"}, {taught: "paid", "note": "a c"}]
    )
    assert found[0] == found[1] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("names", [("t", "T"), ("pixel_1_11", "pixel_11_1")])
def test_names_that_are_nearly_alike_stay_apart_in_one_row(kind, names):
    X = np.random.default_rng(0).normal(size=(400, 2))
    contexts = [{names[0]: 0.0}] + [dict(zip(names, row, strict=True)) for row in X.tolist()]
    agent = Either(kind).teach(contexts[:301], [0, *(X[:300] @ [1, -1])])
    assert agent.error(contexts[301:], X[300:] @ [1, -1]) < 0.2


@pytest.mark.parametrize(
    ("asked", "warning"), [({"tariff": "paid"}, "none of the columns"), ({"emb": [1, 2]}, "length")]
)
def test_a_request_that_the_agent_cannot_use_gets_one_warning(kind, asked, warning):
    agent = Either(kind).teach(*ordinary_rows(30))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        agent.means([{}, {"age": 3, "new": 1}])
        assert not caught
        agent.means([asked] * 3)
    assert [warning in str(each.message) for each in caught] == [True]


@pytest.mark.filterwarnings("error")
def test_an_embedding_that_waits_for_its_place_gets_no_warning(kind):
    agent = Either(kind)
    for vector in np.random.default_rng(0).normal(size=(12, 300)):
        agent.teach([{"emb": vector}], [vector[0] > 0]).means([{"emb": vector}])
    assert cost(agent) == (2 if agent.is_ranker else 300)


@pytest.mark.parametrize("first", [np.ones(5), {"age": 3}, None])
def test_a_first_row_of_another_shape_does_not_settle_an_arrays_width(kind, first):
    X = np.random.default_rng(0).normal(size=(300, 3))
    agent = Either(kind).teach([first, *X[:250]], [0, *X[:250, 0]])
    assert agent.error(X[250:], X[250:, 0]) < 0.2
    if isinstance(agent.agent, Bandit):
        with pytest.raises(ValueError, match="has 5 values; expected 3"):
            agent.means([np.ones(5)])


def random_value(rng, depth=0):
    def several(kind):
        return [kind() for _ in range(rng.integers(1, 5))]

    kinds = [
        lambda: None,
        lambda: bool(rng.integers(2)),
        lambda: int(rng.integers(-3, 100)),
        lambda: rng.normal() * 10.0 ** rng.integers(-30, 30),
        lambda: str(rng.choice(["", "7", "x", "2026-01-05", "2026-13-45T99:00"])),
        lambda: Level.HIGH,
        lambda: datetime.date(2026, 1, 5),
        lambda: rng.normal(size=rng.choice([1, 2, 6, 40, 500])),
        lambda: set(several(lambda: int(rng.integers(9)))),
        lambda: {f"k{k}": 1 for k in range(rng.choice([3, 30, 300]))},
        lambda: several(lambda: {"age": random_value(rng, depth + 1)}),
    ]
    return kinds[rng.integers(len(kinds) - depth)]()


@pytest.mark.parametrize("seed", range(12))
def test_a_few_random_rows_anywhere_cost_the_others_little(kind, seed):
    (contexts, rewards), probes = ordinary_rows(500, seed), ordinary_rows(100, 99)
    rng = np.random.default_rng(seed)
    rewards += rng.normal(0, 0.3, 500)
    clean = Either(kind).teach(contexts, rewards)
    for place in [0, rng.integers(1, 6), rng.integers(6, 300)]:
        names = rng.choice(["age", "emb", "plan", "at", "AGE", "other"], 3).tolist()
        contexts[place] = {name: random_value(rng) for name in names}
    agent = Either(kind).teach(contexts[:250], rewards[:250]).reloaded()
    agent.teach(contexts[250:], rewards[250:])
    assert agent.error(*probes) < clean.error(*probes) + 0.15
    assert cost(agent) <= cost(clean) + 20
