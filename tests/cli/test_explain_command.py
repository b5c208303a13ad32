"""`lmcts explain`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import lmcts
from lmcts.cli import main

ITEMS = [{"id": "hat", "price": 12.5}, {"id": "shoe", "price": 59.0}, {"id": "bag", "price": 30.0}]


@pytest.fixture
def explain(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    contexts = [{"age": age} for age in rng.uniform(20, 60, 300).tolist()]
    played = rng.integers(3, size=300)
    rewards = played * [context["age"] / 40 for context in contexts] + rng.normal(size=300)
    bandit, ranker = lmcts.Bandit(["mail", "=1+1", "$x^$"], seed=0), lmcts.Ranker(seed=0)
    bandit.update(contexts, np.array(bandit.actions)[played], rewards)
    ranker.update(contexts, [ITEMS[i] for i in played], rewards)
    bandit.save("bandit")
    ranker.save("ranker")
    lmcts.LMCTS(2).save("arms")

    def explain(*arguments, status=0):
        with pytest.raises(SystemExit) as stopped:
            main(["explain", *arguments])
        printed = capsys.readouterr()
        assert stopped.value.code == status, printed.err
        return printed.err if status else printed.out

    return explain


@pytest.mark.parametrize("model", ["bandit", "ranker"])
def test_without_a_context_it_prints_the_summary(explain, model):
    assert explain(model) == f"{lmcts.load(model).summary()}\n"


def test_a_context_is_json_or_a_file_as_windows_saves_it(explain):
    expected = lmcts.load("bandit").explain({"age": 31}).to_dict()
    Path("visit.json").write_text('{"age": 31}\r\n', encoding="utf-16")
    for context in ('{"age": 31}', "visit.json"):
        assert json.loads(explain("bandit", "--context", context, "--json")) == expected


def test_a_rankers_items_are_json_or_a_table(explain):
    expected = lmcts.load("ranker").explain({"age": 31}, ITEMS).to_dict()
    Path("items.json").write_text(json.dumps(ITEMS))
    pd.DataFrame(ITEMS).to_csv("items.csv", index=False, sep=";", decimal=",")
    for items in (json.dumps(ITEMS), "items.json", "items.csv"):
        printed = explain("ranker", "--context", '{"age": 31}', "--items", items, "--json")
        assert json.loads(printed) == expected


def test_out_holds_the_figures_and_a_plot_and_names_stay_text(explain):
    explain("bandit", "--out", "a/b")
    summary = lmcts.load("bandit").summary()
    assert json.loads(Path("a/b/explanation.json").read_text()) == summary.to_dict()
    table = pd.read_csv("a/b/explanation.csv")
    assert list(table["mean"]) == pytest.approx([each.mean for each in summary.values()])
    assert not table["action"][1].startswith("=")
    assert imread("a/b/explanation.png").std() > 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["arms"], "holds a LMCTS"),
        (["bandit", "--context", "{age: 31}"], "not valid JSON"),
        (["bandit", "--context", "absent.json"], "absent.json"),
        (["bandit", "--context", "age=31"], "no such file; expected JSON"),
        (["bandit", "--context", '[{"age": 31}]'], "not one context"),
        (["bandit", "--items", "[{}]"], "holds a Bandit"),
        (["bandit", "--out", "ranker"], "ranker is a file; expected a folder"),
        (["ranker", "--context", "{}"], "expected --items"),
        (["ranker", "--items", "[]"], "items is empty"),
        (["ranker", "--items", "absent.csv"], "absent.csv"),
    ],
)
def test_bad_input_gets_one_line(explain, arguments, cause):
    error = explain(*arguments, status=2)
    assert cause in error
    assert error.count("\n") == 1


def test_a_table_of_items_with_no_id_names_them_by_its_key(explain):
    items = pd.DataFrame({"kind": ["a", "a"], "offer": ["hat", "shoe"], "price": [12.5, 59.0]})
    ranker = lmcts.Ranker(seed=0)
    ranker.update(None, items, [0, 1])
    ranker.save("ranker")
    items.to_csv("items.csv", index=False)
    printed = json.loads(explain("ranker", "--items", "items.csv", "--json"))["actions"]
    assert [each["action"] for each in printed] == ["hat", "shoe"]
    assert [each["mean"] for each in printed] == pytest.approx(ranker.predict(None, items))


@pytest.mark.parametrize("name", ["items.csv", "items.json"])
def test_a_file_of_items_gives_what_a_program_would_send(explain, name):
    items = [
        {"id": "café", "price": 5.0, "new": True, "since": "2025-03-01 09:00", "tags": ["a"]},
        {"id": "shoe", "price": 9.0, "new": False, "since": "2025-03-04 18:00", "tags": ["b"]},
    ]
    ranker = lmcts.Ranker(seed=0, categorical=["new"])
    ranker.update(None, items * 50, [0, 1] * 50)
    ranker.save("ranker")
    frame = pd.DataFrame(items).assign(id=["cafe\u0301", " shoe"], price=["5", "9"])
    frame.to_csv("items.csv", index=False)
    frame.to_json("items.json", orient="records")
    printed = json.loads(explain("ranker", "--items", name, "--json"))["actions"]
    assert [each["action"] for each in printed] == ["café", "shoe"]
    assert [each["mean"] for each in printed] == pytest.approx(ranker.predict(None, items))


def test_a_row_of_units_is_no_item(explain):
    Path("items.csv").write_text("id,price\n,EUR\nhat,12.5\nshoe,59\n")
    printed = json.loads(explain("ranker", "--items", "items.csv", "--json"))["actions"]
    assert [each["action"] for each in printed] == ["hat", "shoe"]
