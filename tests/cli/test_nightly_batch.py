"""`lmcts decide` and `lmcts fit --from`."""

import json
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import lmcts
from lmcts.cli import main
from lmcts.offline import _decide
from offline.logged_traffic import ACTIONS, BEST, COLUMNS, MEANS, PEOPLE, make_log

ROWS = 1500
TONIGHT = PEOPLE[:ROWS].assign(user_id=np.arange(ROWS) + 500)
ITEMS = pd.DataFrame({"id": ACTIONS, "price": [2.0, 0.0, 1.0]})
LOG = make_log(1500, seed=0)


@pytest.fixture(scope="module")
def models():
    kinds = {"bandit": None, "ranker": ITEMS}
    return {name: lmcts.offline.fit(LOG, **COLUMNS, items=i, seed=0) for name, i in kinds.items()}


@pytest.fixture
def command(models, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_decide, "_TASK_ROWS", 400)
    monkeypatch.setattr(_decide, "ITEM_ROWS_AT_ONCE", 400)
    for name, model in models.items():
        model.save(name)
    TONIGHT.to_csv("people.csv", index=False)
    ITEMS.to_csv("items.csv", index=False)

    def command(line, status=0):
        with pytest.raises(SystemExit) as stopped:
            main(line.split())
        printed = capsys.readouterr()
        assert stopped.value.code == status, printed.err
        return printed

    return command


BOTH = ["bandit people.csv", "ranker people.csv --items items.csv"]


@pytest.mark.parametrize("inputs", BOTH)
def test_each_row_gets_a_decision_in_order_and_they_make_a_log(command, inputs):
    for name in ("out.csv", "out.parquet"):
        command(f"decide {inputs} --keep user_id --floor 0.3 --out {name}")
    found = pd.read_parquet("out.parquet")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), found)
    assert list(found.columns) == ["user_id", "action", "probability"]
    assert list(found.user_id) == list(TONIGHT.user_id)
    played = np.searchsorted(ACTIONS, found.action)
    assert np.mean(played == BEST[:ROWS]) > 0.7
    # With true probabilities, each action's weights add up to the number of rows.
    assert np.bincount(played, 1 / found.probability) / ROWS == pytest.approx(1, abs=0.25)
    clicks = np.random.default_rng(0).random(ROWS) < MEANS[np.arange(ROWS), played]
    TONIGHT.merge(found).assign(reward=clicks).to_csv("log.csv", index=False)
    roles = "log.csv --action action --reward reward --propensity probability"
    printed = json.loads(command(f"evaluate {roles} --json").out)
    assert (printed["cautions"], printed["verdict"] != "worse") == ([], True)
    model, _, *items = inputs.split()
    command(f"fit {roles} {' '.join(items)} --from {model} --out {model}")
    assert lmcts.load(model).observations == len(LOG) + ROWS


@pytest.mark.parametrize("inputs", [*BOTH, "ranker people.csv --items offer"])
def test_only_what_is_on_offer_is_chosen(command, inputs):
    offers = [["mail"], ["none", "push"], ["push", "mail"]] * (ROWS // 3)
    TONIGHT.assign(offer=list(map(json.dumps, offers))).to_csv("people.csv", index=False)
    command(f"decide {inputs} --out out.csv" + " --available offer" * ("offer" not in inputs))
    found = pd.read_csv("out.csv")
    assert all(action in offer for action, offer in zip(found.action, offers, strict=True))
    assert set(found.probability[::3]) == {1}


def test_items_with_no_id_are_named_by_the_column_that_tells_them_apart(command):
    items = pd.DataFrame({"price": ITEMS.price, "kind": ["a", "a", "b"], "sku": ACTIONS})
    ranker = lmcts.Ranker(seed=0)
    ranker.update(None, items, [0, 1, 0])
    ranker.save("by_sku")
    items.to_csv("items.csv")
    command("decide by_sku people.csv --items items.csv --out out.csv")
    assert set(pd.read_csv("out.csv").action) == set(ACTIONS)
    items.drop(columns="sku").to_csv("items.csv", index=False)
    refusal = command("decide by_sku people.csv --items items.csv --out out.csv", 2).err
    assert "expected each item's name" in refusal


def test_no_flag_is_advised_for_a_table_of_items_without_saying_that_none_applies(command):
    ITEMS.assign(price="1,250").to_csv("items.csv", index=False)
    refusal = command("decide ranker people.csv --items items.csv --out out.csv", 2).err
    assert "No flag applies to a table of items" in refusal


def test_two_workers_write_the_file_of_one(command, tmp_path):
    for workers in (1, 2):
        command(f"decide bandit people.csv --keep user_id --workers {workers} --out {workers}.csv")
    assert (tmp_path / "1.csv").read_bytes() == (tmp_path / "2.csv").read_bytes()


def test_a_model_without_a_seed_decides_afresh_each_night(command, tmp_path):
    lmcts.offline.fit(LOG, **COLUMNS).save("fresh")
    for night in "ab":
        command(f"decide fresh people.csv --out {night}.csv")
    assert (tmp_path / "a.csv").read_bytes() != (tmp_path / "b.csv").read_bytes()


def test_an_action_that_looks_like_a_formula_comes_back_as_itself(command):
    offers = LOG.replace({"action": {"push": "-10% off"}})
    lmcts.offline.fit(offers, **COLUMNS, seed=0).save("offers")
    command("decide offers people.csv --keep age,plan --out out.csv")
    decided = pd.read_csv("out.csv")
    assert "'-10% off" in set(decided.action)
    log = decided.assign(reward=decided.index % 2).rename(columns={"probability": "propensity"})
    assert lmcts.offline.fit(log, **COLUMNS, model="offers").actions == ("-10% off", "mail", "none")


def test_a_table_of_very_many_identifiers_is_read_without_listing_them(command, monkeypatch):
    log = LOG.assign(user_id=np.where(LOG.plan == "paid", 501, 502))
    lmcts.offline.fit(log, **COLUMNS, exclude=["plan"], seed=0).save("by_id")
    command("decide by_id people.csv --out listed.csv")
    monkeypatch.setattr("lmcts.tables._table.SAMPLE_ROWS", 100)
    assert "whole: 'user_id'" in command("decide by_id people.csv --out streamed.csv").err
    pd.testing.assert_frame_equal(pd.read_csv("streamed.csv"), pd.read_csv("listed.csv"))


def test_kept_text_stays_text(command):
    TONIGHT[:3].assign(note=["=1+1", "-2.5", "x"], zip="02134").to_csv("people.csv", index=False)
    for name in ("out.csv", "out.parquet"):
        command(f"decide bandit people.csv --keep zip,note --out {name}")
    assert list(pd.read_csv("out.csv").note) == ["'=1+1", "-2.5", "x"]
    assert list(pd.read_parquet("out.parquet").iloc[0, :2]) == ["02134", "=1+1"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bandit people.csv --out out.txt", ".csv or .parquet"),
        ("bandit people.csv --out people.csv", "one of the inputs"),
        ("bandit people.csv --out out.csv --keep who", "--keep is 'who'"),
        ("bandit people.csv --out out.csv --items items.csv", "is a Bandit"),
        ("bandit people.csv --out out.csv --floor 2", "floor is 2"),
        ("bandit items.csv --out out.csv", "the policy uses a column"),
        ("ranker people.csv --out out.csv", "expected --items"),
        ("people.csv people.csv --out out.csv", "not a saved lmcts agent"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(command, tmp_path, line, message):
    before = set(tmp_path.iterdir())
    _, err = command(f"decide {line}", status=2)
    assert (message in err, err.count("\n"), set(tmp_path.iterdir())) == (True, 1, before)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failure_far_down_leaves_the_earlier_output_whole(command, tmp_path, monkeypatch, name):
    offers = ["mail;push"] * (ROWS - 1) + ["call"]
    TONIGHT.assign(offer=offers).to_csv("people.csv", index=False)
    command(f"decide bandit people.csv --out {name}")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "row 1500" in command(f"decide bandit people.csv --available offer --out {name}", 2).err
    monkeypatch.setattr("os.fsync", Mock(side_effect=OSError("No space left on device")))
    command(f"decide bandit people.csv --seed 1 --out {name}", 2)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_each_context_of_a_batch_may_have_an_offer_of_its_own(models):
    bandit, people = models["bandit"], PEOPLE[:6]
    offers = [["mail"], ["none", "push"], ["push", "mail"]] * 2
    singly = [
        bandit.predict(c, among=o) for c, o in zip(people.to_dict("records"), offers, strict=True)
    ]
    for found, expected in zip(bandit.predict(people, among=offers), singly, strict=True):
        assert found == pytest.approx(expected)
    assert [list(d.probabilities) for d in bandit.decide(people, among=pd.Series(offers))] == offers
    assert bandit.choose(people, among=offers, bonus={"push": 9}) == ["mail", "push", "push"] * 2
    assert bandit.rank(people, 1, among=offers)[0] == ["mail"]
    with pytest.raises(ValueError, match="among has 5 lists; expected 6"):
        bandit.choose(people, among=offers[:5])
