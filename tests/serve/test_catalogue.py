"""Items that are sent once, and offered by their ids or all together."""

import json

import numpy as np
import pytest

import lmcts


def chosen(line):
    return line["c"]["_multi"][line["_labelIndex"]]


def test_events_keep_the_features_that_their_items_had(site, end_waits):
    lmcts.Ranker(seed=0).save(site.folder / "start.lmcts")
    service = site.serve("--model", site.folder / "start.lmcts")
    kinds = ["first-kind", "second-kind"]
    for kind, reward in zip(kinds, (1, 0), strict=True):
        assert service.put(hat={"kind": kind, "_cost": "secret"}).status == 204
        for actions in [[{"id": "hat"}], service.actions(["hat"]), None] * 10:
            service.reward(service.rank(actions=actions).body["eventId"], reward)
    service.rank(actions=[{"id": "hat", "features": [{"kind": "own"}]}])
    assert service.delete("items", "hat").status == service.delete("items", "hat").status == 204
    assert "'hat' is not in the catalogue" in service.rank(actions=[{"id": "hat"}]).message
    assert "catalogue is empty" in service.rank(actions=None).message
    service.rank(["hat"])

    assert end_waits(site, service).status()["learned"] == 62
    lines, model = site.export()
    expected = [[{"kind": kind}] for kind in kinds for _ in range(30)] + [[{"kind": "own"}], []]
    assert [chosen(line)["j"] for line in lines] == expected
    means = model.predict({}, [{"id": "hat", "kind": kind} for kind in kinds])
    assert means == pytest.approx([1, 0], abs=0.15)
    stored = site.sql("SELECT request FROM events UNION ALL SELECT data FROM journal")
    assert not any(b"-kind" in data for (data,) in stored)
    assert b"secret" not in site.stored_bytes()


def test_every_worker_sees_a_change_as_soon_as_it_is_answered(site):
    first, second = site.serve(), site.serve()
    for number in range(10):
        first.put(**{f"item-{number}": {}})
        assert second.rank(actions=[{"id": f"item-{number}"}]).status == 201
        first.delete("items", f"item-{number - 1}")
        ranking = second.rank(actions=None).body["ranking"]
        assert ranking == [{"id": f"item-{number}", "probability": 1}]
    assert second.status().items() >= {"decisions": 20, "refused_requests": 0}.items()


def test_a_whole_catalogue_is_offered_listed_in_part_and_logged_exactly(site, end_waits):
    rng, ranker = np.random.default_rng(0), lmcts.Ranker(seed=0)
    items = {f"i{n}": {"size": float(size)} for n, size in enumerate(rng.permutation(1500))}
    sizes = rng.uniform(0, 1500, 2000)
    ranker.update({}, [{"size": size} for size in sizes], rng.normal(sizes / 1500, 0.1))
    ranker.save(site.folder / "start.lmcts")
    service = site.serve("--model", site.folder / "start.lmcts", "--floor", 0.5)
    service.put(**items)
    barred = list(items)[::3]
    answers = [
        service.rank(actions=None, eventId=f"e{n}", excludedActions=barred * (n % 2)).body
        for n in range(6)
    ]
    slots = [{"id": f"s{n}", "baselineAction": f"i{n}"} for n in range(2)]
    placed = [
        slot["rewardActionId"] for slot in service.rank(actions=None, slots=slots).body["slots"]
    ]
    service.delete("items", answers[0]["rewardActionId"])
    assert service.rank(actions=None, eventId="e0").body == answers[0]
    assert service.rank(actions=None, eventId="e1").status == 409
    assert site.sql("SELECT max(length(request) + length(choices)) FROM events WHERE id = 'e0'") < [
        (2500,)
    ]

    assert end_waits(site, service).status()["learned_slots"] == 8
    lines = site.export()[0]
    for number, (answer, line) in enumerate(zip(answers, lines, strict=False)):
        offered = [action["_tag"] for action in line["c"]["_multi"]]
        assert offered == [name for name in items if number % 2 == 0 or name not in barred]
        logged = [
            {"id": offered[a - 1], "probability": p}
            for a, p in zip(line["a"], line["p"], strict=True)
        ]
        assert logged[:100] == answer["ranking"]
        assert (len(logged), sum(line["p"])) == (len(offered), pytest.approx(1))
        assert min(line["p"]) == pytest.approx(0.5 / len(offered))
        assert min(items[each["id"]]["size"] for each in answer["ranking"][1:]) > 1100
    assert [chosen(line)["_tag"] for line in lines[6:]] == placed
    assert len(set(placed)) == 2


def test_the_baseline_is_the_item_that_came_first_and_a_bandit_takes_ids(sqlite):
    lmcts.Bandit(["z", "a", "m"]).save(sqlite.folder / "start.lmcts")
    service = sqlite.serve("--model", sqlite.folder / "start.lmcts", "--control", 1)
    for items in ({"z": {}, "a": {}}, {"m": {}}, {"z": {"price": 2}}):
        assert service.put(**items).status == 204
    assert [each["id"] for each in service.rank(actions=None).body["ranking"]] == ["z", "a", "m"]
    assert service.rank(actions=None, baselineAction="m").body["rewardActionId"] == "m"
    assert "'new'" in service.put(new={}).message


def test_items_names_stay_text_and_old_features_leave_with_their_events(site, until):
    names = ["a/b?c=%", "'); DROP TABLE items; --", "<b>é</b>", "reward"]
    service = site.serve(wait=0.1)
    service.put(**{name: {"note": "outdated"} for name in names})
    assert {each["id"] for each in service.rank(actions=None).body["ranking"]} == set(names)
    service.settled()
    assert {service.delete("items", name).status for name in names} == {204}
    assert service.status()["items"] == 0
    assert [action["_tag"] for action in site.export()[0][0]["c"]["_multi"]] == names
    service.stop()
    site.sql("UPDATE items SET ended = ended - 7200")
    site.serve("--retention-days", 1e-6)
    until(lambda: b"outdated" not in site.stored_bytes())


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"id": "good"}, "'good' is given 2 times"),
        ({"id": ""}, "$.items[1].id"),
        ({"id": "a\0"}, "control characters"),
        ({"id": "b", "features": [{"x": [[1]]}]}, "'x'"),
        ({"id": "b", "features": {"x": 1e308}}, "'x'"),
        ({"id": "b", "features": {"x": "y" * 2**16}}, "at most 65,536"),
        ({"id": "b", "feature": []}, "expected features"),
        ({"id": "b", "price": 3}, "'price' is unknown; expected id or features"),
    ],
)
def test_a_bad_item_is_named_and_changes_nothing(service, bad, cause):
    answer = service.call("/items", {"items": [{"id": "good"}, bad]}, "PUT")
    assert answer.refusal == (400, "BadRequest")
    assert cause in answer.message
    assert service.status()["items"] == 0


def test_a_catalogue_comes_in_large_bodies_up_to_its_limit(site):
    service = site.serve()
    vectors = np.random.default_rng(0).normal(size=(1200, 64)).tolist()
    body = json.dumps({"items": [{"id": n, "features": {"v": v}} for n, v in enumerate(vectors)]})
    assert len(body) > 2**20
    assert service.call("/items", body.encode(), "PUT").status == 204
    assert len(service.rank(actions=None).body["ranking"]) == 100
    site.sql("UPDATE loops SET items = 100000")
    assert "at most 100,000" in service.put(more={}).message
    assert service.put(**{"7": {"v": vectors[0]}}).status == 204
    assert site.sql("SELECT count(*) FROM items WHERE until IS NULL") == [(1200,)]
