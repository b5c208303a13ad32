"""Contexts as programs send them."""

import datetime
import enum
import json
import pickle
import uuid
import warnings
from collections import OrderedDict
from decimal import Decimal
from itertools import repeat
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import lmcts
from lmcts import LMCTS, Bandit, PlainLMCTS, Ranker
from lmcts._features import Schema, as_contexts
from lmcts.baselines import GLMTSL, SGDTS, UCBGLM, LinTS
from lmcts.cli import main


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Size(enum.IntEnum):
    SMALL = 1
    MEDIUM = 2
    LARGE = 3


class Channel(enum.StrEnum):
    MAIL = "mail"
    PUSH = "push"


def features(contexts, categorical=()):
    schema = Schema(categorical, 32, exact=True)
    schema.extend(as_contexts(contexts)[0])
    return schema.encode(as_contexts(contexts)[0]).tolist()


def means(bandit, contexts):
    return [prediction["a"] for prediction in bandit.predict(contexts)]


MONDAY = datetime.datetime(2026, 1, 5, 9, 30)
BINS = list(pd.cut([1, 5, 9], 3))

# Three values of each kind, which pay 0, 1 and 0: no line through them fits that.
KINDS = {
    "nested": [{"plan": {"name": name}} for name in "abc"],
    "tags": [["x", "y"], ("y", "z"), {"x", "w"}],
    "vector": [np.eye(3)[0], [0, 1, 0], (0.0, 0.0, 1.0)],
    "dicts": [[{"a": "x"}, {"b": 1}], [{"a": "y"}, {"b": 1}], [{"a": "z"}]],
    "enum": [Colour.RED, Colour.BLUE, Channel.MAIL],
    "integer enum": list(Size),
    "bool": [True, False, None],
    "interval": BINS,
    "hour": [MONDAY.replace(hour=hour) for hour in (3, 12, 21)],
    "weekday": [datetime.date(2026, 1, day) for day in (5, 6, 7)],
    "time": [datetime.time(hour) for hour in (3, 12, 21)],
    "numpy time": [np.datetime64(f"2026-01-05T{hour}:00", "ns") for hour in (10, 11, 12)],
    "timestamp": [pd.Timestamp(f"2026-01-05 {hour}:00+02:00") for hour in (10, 11, 12)],
    "time as text": [f"2026-01-05T{hour}:30:00Z" for hour in ("03", "12", "21")],
    "date as text": ["2026-01-05", "2026-01-06", "2026-01-07"],
    "set of numbers": [{1, 2}, {2, 3}, frozenset({4})],
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_value_is_learned_from(kind, tmp_path):
    contexts = [{"value": value} for value in KINDS[kind]]
    bandit = Bandit(["a"], features="linear", seed=0)
    for _ in range(60):
        for context, reward in zip(contexts, [0, 1, 0], strict=True):
            bandit.update(context, "a", reward)
    assert means(bandit, contexts) == pytest.approx([0, 1, 0], abs=0.03)
    bandit.save(tmp_path / "bandit")
    assert means(lmcts.load(tmp_path / "bandit"), contexts) == means(bandit, contexts)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (None, {}),
        ({"user": {"age": 3, "home": {"town": "x"}}}, {"user.age": 3, "user.home.town": "x"}),
        ({"f": [{"a": 1.5}, {"b": "x"}]}, {"f": {"b": "x", "a": 1.5}}),
        ({"t": ["a", "b", "a"]}, {"t": {"b", "a"}}),
        ({"t": np.array(["a", "b"])}, {"t": ["a", "b"]}),
        ({"t": [], "u": {}}, {}),
        ({"e": pd.Series([1.0, 2.0])}, {"e": [1, np.float32(2)]}),
        ({"c": Colour.RED}, {"c": "red"}),
        ({"x": Decimal("1.5"), "y": np.uint8(3)}, {"x": 1.5, "y": 3}),
        ({"x": datetime.timedelta(minutes=2)}, {"x": np.timedelta64(120, "s")}),
        ({"at": MONDAY}, {"at": MONDAY + datetime.timedelta(weeks=9, minutes=5)}),
        ({"at": MONDAY}, {"at": "2026-01-05 09:30"}),
        ({"at": datetime.time(9, 30)}, {"at": "09:30:00"}),
        ({"Click Rate": 2, "GRÖSSE": "x", 3: 1}, {"click_rate": 2, "größe": "x", "3": 1}),
        ({"c": [{"e": [1, 2]}, {"e": [3, 6]}]}, {"c.e": [2, 4]}),
        ({"at": pd.NaT, "x": pd.NA}, {"at": np.datetime64("NaT")}),
        (OrderedDict(x=OrderedDict(y=1)), {"x.y": 1}),
    ],
)
def test_two_spellings_of_a_context_give_the_same_features(first, second):
    one, other = features([{"z": 1}, first, second])[1:]
    assert one == other


def test_frames_give_the_features_of_their_rows():
    rows = [
        {"at": MONDAY + datetime.timedelta(hours=7 * i), "tags": ["a", f"t{i % 2}"]}
        | {"e": [1.0 * i, 2.0], "user": {"age": 20 + i}, "paid": i > 1, "x": i or None}
        for i in range(4)
    ]
    assert features(pd.DataFrame(rows)) == features(pl.DataFrame(rows)) == features(rows)
    assert features(pd.DataFrame({"bin": pd.cut([1, 5, 9], 3)})) == features(
        [{"bin": b} for b in BINS]
    )


def test_in_a_categorical_column_a_list_of_numbers_is_tags_and_long_integers_stay_apart():
    assert features([{"seen": [3, 4]}, {"seen": [4]}], ["seen"]) == [[1, 1], [0, 1]]
    assert features([{"id": 2**70}, {"id": 2**70 + 1}], ["id"]) == [[1, 0], [0, 1]]


@pytest.mark.parametrize("actions", [Channel, Colour, Size])
def test_enums_serve_as_actions(actions, tmp_path):
    bandit, best = Bandit(actions, seed=0), list(actions)[1]
    for _ in range(40):
        action = bandit.choose(None)
        bandit.update(None, action, action is best)
    bandit.update([None, None], [best.value, best], [1, 1])
    assert pickle.loads(pickle.dumps(bandit)).choose(None, among={best}) is best
    assert bandit.decide(None, floor=0).probabilities[best] > 0.9
    bandit.save(tmp_path / "bandit")
    loaded = lmcts.load(tmp_path / "bandit")
    loaded.update(None, best, 1)
    assert loaded.rank(None, 1) == [best.value]


def test_a_bandit_fitted_on_json_lines_takes_the_files_own_objects(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        {"user": {"age": int(age), "paid": bool(age % 2), "home": {"town": "abb"[age % 3]}}}
        | {"action": "a", "reward": age / 80 + age % 2}
        for age in rng.integers(18, 80, 300)
    ]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = f"--action action --reward reward --out {tmp_path / 'bandit'}".split()
    with pytest.raises(SystemExit, match="0"):
        main(["fit", str(tmp_path / "log.jsonl"), *flags])
    bandit, row = lmcts.load(tmp_path / "bandit"), rows[0]
    assert bandit.predict(row) == bandit.predict(pd.json_normalize(row).iloc[0])
    assert bandit.predict(row)["a"] == pytest.approx(row["reward"], abs=0.05)


@pytest.mark.parametrize("place", [0, 1000])
@pytest.mark.parametrize("text", ["", "unknown"])
def test_text_among_numbers_gets_one_warning_and_both_are_learned(text, place):
    ages = np.random.default_rng(0).integers(18, 81, 2000).tolist()
    ages[place : place + 1] = [text]
    bandit = Bandit(["a"], seed=0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for age in ages + [text] * 20:
            bandit.update({"age": age}, "a", 0.5 if age == text else age / 80)
    assert [str(warning.message)[:20] for warning in caught] == ["context column 'age'"]
    probes = [{"age": 20}, {"age": 80}, {"age": text}]
    assert means(bandit, probes) == pytest.approx([0.25, 1, 0.5], abs=0.02)


@pytest.mark.parametrize("batch", [True, False])
@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_common_categories_take_the_places_of_rare_ones_that_came_first(family, batch):
    contexts = [{"country": f"c{i}"} for i in range(40)] + [
        {"country": c} for c in ["US", "DE"] * 1000
    ]
    rewards = [0.5] * 40 + [0, 1] * 1000
    bandit = Bandit(["a"], family, features="linear", seed=0)
    for rows in [slice(None)] if batch else range(len(contexts)):
        bandit.update(contexts[rows], "a", rewards[rows])
    assert means(bandit, contexts[-2:]) == pytest.approx([0, 1], abs=0.02)


@pytest.mark.parametrize("model", [LMCTS, LinTS, PlainLMCTS, GLMTSL, UCBGLM])
def test_a_category_that_loses_its_place_is_as_if_it_had_always_shared_the_spare(model):
    rows = [("old", 9.0)] * 3 + [("kept", 2.0)] * 60 + [("rare", 5.0)] + [("new", -4.0)] * 90
    bandit = Bandit(["a"], model=model, max_categories=2, ridge=0.5, seed=0)
    for category, reward in rows:
        bandit.update({"c": category}, "a", reward)
    assert set(bandit._schema.columns()["c"]) == {"kept", "new"}
    # Until it had its place, the new category shared the spare feature too.
    waited = 17
    places = [0] * 3 + [1] * 60 + [0] * (1 + waited) + [2] * (90 - waited)
    X = np.column_stack([np.eye(3)[places], np.ones(len(rows))])
    theta = np.linalg.solve(X.T @ X + 0.5 * np.eye(4), X.T @ [reward for _, reward in rows])
    found = means(bandit, [{"c": "old"}, {"c": "kept"}, {"c": "new"}])
    assert found == pytest.approx(theta[:3] + theta[3], abs=1e-6)


@pytest.mark.parametrize("model", ["SGDTS", "NeuralLMCTS"])
def test_models_without_a_closed_form_go_on_learning_when_a_place_changes_hands(model):
    if model == "NeuralLMCTS":
        pytest.importorskip("torch")
    model = SGDTS if model == "SGDTS" else lmcts.NeuralLMCTS
    bandit = Bandit(["a"], "bernoulli", model=model, max_categories=2, seed=0)
    for category in ["old", "kept", "rare", *["kept", "new"] * 200]:
        bandit.update({"c": category}, "a", category == "new")
    low, high = means(bandit, [{"c": "kept"}, {"c": "new"}])
    assert high > low + 0.3


def test_memory_stays_bounded_under_a_million_distinct_values():
    bandit, sizes = Bandit(["a"], "gaussian", features="linear", seed=0), []
    for first in range(0, 1_000_000, 100_000):
        ids = [
            "often" if i % 100 == 0 and first else f"u{i}" for i in range(first, first + 100_000)
        ]
        bandit.update(pd.DataFrame({"id": ids}), "a", np.equal(ids, "often"))
        sizes.append(len(pickle.dumps(bandit)))
    assert max(sizes) < 60_000
    assert means(bandit, [{"id": "often"}, {"id": "u5"}]) == pytest.approx([1, 0], abs=0.02)


def test_at_its_limit_a_bandit_shares_the_spare_feature_and_goes_on_learning():
    bandit, numbers = Bandit(range(10_000), seed=0), dict.fromkeys(range(111), 1.0)
    for category, reward in [("a", 0)] * 5 + [
        ("b", 0),
        ("c", 0),
        ("d", 5),
        ("e", 5),
        ("a", 0),
    ] * 20:
        bandit.update(numbers | {"plan": category}, 0, reward)
    with pytest.warns(match="'price' is not learned") as caught:
        bandit.update([numbers | {"plan": "d", "price": 3.5}] * 9, 0, [5] * 9)
    assert len(caught) == 1
    assert bandit._schema.dim == 115
    assert bandit.predict(numbers | {"plan": "f"}, among=[0])[0] == pytest.approx(5, abs=0.5)


def test_many_categories_leave_room_for_a_later_column_and_vectors_share_theirs():
    bandit = Bandit(range(1000), seed=0)
    bandit.update([{f"c{j}": f"v{i}" for j in range(12)} for i in range(33)], 0, np.ones(33))
    bandit.update([{"c0": "v1", "price": 3.0}] * 2, 0, [1, 1])
    assert "price" in bandit._schema.columns()
    bandit = Bandit(range(1000), seed=0)
    bandit.update([{name: np.ones(360) for name in "abcde"}] * 60, 0, np.ones(60))
    assert list(bandit._schema.columns()) == list("abcde")


def test_an_explanation_knows_a_column_under_any_spelling():
    bandit = Bandit(["a"], seed=0)
    bandit.update([{"User": {"Plan Type": k % 3}} for k in range(9)], "a", np.arange(9))
    notes = bandit.explain({"user": {"plan_type": 1, "tariff": 2}}).notes
    assert "It has learned nothing of 'user.tariff'." in notes


def test_a_series_of_dicts_is_a_batch():
    assert features(pd.Series([{"x": 1}, {"x": 2}])) == [[1], [2]]


def test_a_long_embedding_is_folded_and_learned_from():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(2, 3072))
    contexts = [{"e": centres[i % 2] + rng.normal(size=3072)} for i in range(62)]
    bandit = Bandit(["a", *range(2000)], seed=0)
    bandit.update(contexts[:60], "a", np.arange(60) % 2)
    assert bandit._schema.dim <= 258
    found = [bandit.predict(context, among=["a"])["a"] for context in contexts[60:]]
    assert found == pytest.approx([0, 1], abs=0.25)


def test_a_row_of_no_weight_leaves_no_trace():
    plain, shown = Bandit(["a"], seed=0), Bandit(["a"], seed=0)
    shown.update({"x": 1e9, "c": "ghost"}, "a", 1e9, 0)
    for bandit in (plain, shown):
        bandit.update([{"x": i % 10} for i in range(200)], "a", np.arange(200) % 10)
    assert shown.predict({}) == plain.predict({}) == pytest.approx({"a": 4.5}, abs=0.1)


def nested(depth, width=1):
    context = {"x": 1}
    for _ in range(depth):
        context = dict.fromkeys("abcd"[:width], context)
    return context


def endless():
    context = {}
    context["self"] = [context]
    return context


@pytest.mark.parametrize(
    ("context", "cause"),
    [
        (lambda: nested(100_000), "nested too deeply"),
        (endless, "nested too deeply"),
        (lambda: nested(30, 4), "too many keys"),
        (lambda: dict.fromkeys(map(str, range(70_000)), "x"), "too many keys"),
        (lambda: {"t": ["x"] * 60_000, "u": ["x"] * 60_000}, "too many tags"),
        (lambda: {"t": ["x" * 100_000] * 1000}, "too much text"),
        (lambda: {"k" * 600: {"k" * 600: 1}}, "too long a name"),
        (lambda: {"k" * 2**20: 1}, "too long a name"),
        (lambda: {"é" * 2**20: 1}, "too long a name"),
        (lambda: {"e": np.zeros(70_000)}, "70,000 values"),
        (lambda: dict.fromkeys(range(100), np.zeros(60_000)), "too many numbers"),
        (lambda: {"e": [1, None, 2]}, "vector with nan"),
        (lambda: {"e": np.array([1, np.inf, 2])}, "vector with inf"),
        (lambda: {"e": np.ones((3, 3))}, r"shape \(3, 3\)"),
        (lambda: {"e": [[1, 2], [3, 4]]}, "list of lists"),
        (lambda: {"x": b"bytes"}, "holds a bytes"),
        (lambda: {"x": 1j}, "holds a complex"),
        (lambda: {1.5: 1}, "named 1.5"),
    ],
)
def test_a_context_past_a_limit_or_of_no_known_kind_is_refused_and_changes_nothing(context, cause):
    bandit = Bandit(["a", "b"], seed=0)
    bandit.update({"e": [1, 2, 3]}, "a", 1)
    before, context = pickle.dumps(bandit), context()
    with pytest.raises((ValueError, TypeError), match=f"^context .*({cause})"):
        bandit.update(context, "a", np.ones(len(context)) if isinstance(context, list) else 1)
    assert pickle.dumps(bandit) == before


@pytest.mark.parametrize(
    "context",
    ["free", '{"age": 31}', (31, "free"), [[31, "free"]], SimpleNamespace(age=31), iter([{}])],
)
def test_a_context_with_no_column_names_is_shown_a_dict(context):
    with pytest.raises(TypeError, match=r"^context is .*; expected a dict such as"):
        Bandit(["a"]).choose(context)


def test_a_uuid_is_the_category_that_its_text_is():
    keys = [uuid.UUID(int=n) for n in (1, 2)]
    bandit, ranker = Bandit(["a"], seed=0), Ranker(seed=0)
    bandit.update(pd.DataFrame({"shop": keys * 50}), "a", [0, 1] * 50)
    ranker.update(None, [{"id": key} for key in keys] * 50, [0, 1] * 50)
    means = [bandit.predict({"shop": str(key)})["a"] for key in keys]
    assert means == pytest.approx([0, 1], abs=0.05)
    means = ranker.predict(None, [{"id": str(key)} for key in keys])
    assert means == pytest.approx([0, 1], abs=0.05)
    assert ranker.explain(None, [{"id": keys[0]}])[0].action == str(keys[0])


def test_a_sparse_matrix_is_sent_to_the_sparse_agent():
    for call in (LMCTS(3).choose, Bandit(["a"]).choose, lambda x: LMCTS(3).update(x, [1, 1, 1])):
        with pytest.raises(TypeError, match="SparseLMCTS"):
            call(sparse.eye_array(3, format="csr"))


NUMBERS = st.sampled_from([0, 1.5, -3, 1e9, True, None, np.nan, np.float32(2), np.int64(7)])
TEXTS = st.sampled_from(["a", "b", "c", "d", "", "7", "\ud800", None, Size.SMALL, MONDAY])
VALUES = st.one_of(NUMBERS, TEXTS, st.lists(st.sampled_from("abcde"), max_size=3))
VECTORS = st.one_of(st.none(), st.lists(st.floats(-9, 9), min_size=1, max_size=3))
CONTEXTS = st.fixed_dictionaries(
    {}, optional={"x": NUMBERS, "t": TEXTS, "c": VALUES, 3: VALUES, "e": VECTORS}
)


@pytest.mark.filterwarnings("ignore:context")
@given(st.lists(st.tuples(CONTEXTS, st.integers(1, 25)), min_size=1, max_size=12))
def test_a_batch_and_its_rows_one_by_one_encode_alike(runs):
    contexts = [context for context, count in runs for _ in range(count)]
    batch, single = (Schema(["c"], 2, robust=True) for _ in "ab")
    batch.extend(contexts)
    for context in contexts:
        single.extend(dict(reversed(context.items())))
    np.testing.assert_equal(batch.state(), single.state())
    rows = np.concatenate([single.encode(context) for context in contexts])
    np.testing.assert_array_equal(batch.encode(contexts), rows)


@pytest.mark.parametrize(
    "call",
    [
        lambda many: Bandit(many),
        lambda many: Bandit([0]).choose(None, among=many),
        lambda many: Bandit([0]).update([None] * 3, many, [1, 1, 1]),
    ],
)
@pytest.mark.parametrize("many", [range(10**12), repeat(0), np.broadcast_to(0, 10**10)])
def test_too_many_actions_are_refused_before_they_are_listed(call, many):
    with pytest.raises(ValueError, match=r"^(actions|among) .*expected"):
        call(many)


@pytest.mark.parametrize("base", [LMCTS, LinTS])
@pytest.mark.parametrize("method", ["choose", "update"])
def test_a_model_whose_own_methods_would_not_be_called_is_refused(base, method):
    overriding = type("Mine", (base,), {method: lambda self, *arguments: 0})
    with pytest.raises(TypeError, match=f"model is Heir.*{method}"):
        Bandit(["a"], model=type("Heir", (overriding,), {}))
    assert Bandit(["a"], model=type("Mine", (base,), {})).choose(None) == "a"
