"""Personalizer's routes, as its specification and its clients have them."""

import itertools
import random
from collections import Counter

import pytest

V1 = "/personalizer/v1.0"


def slots(*baselines, **excluded):
    return [
        {
            "id": f"s{n}",
            "baselineAction": baseline,
            "excludedActions": list(excluded.get(f"s{n}", "")),
        }
        for n, baseline in enumerate(baselines)
    ]


def costs(lines):
    return {line["EventId"]: line["_label_cost"] for line in lines}


def test_the_first_client_works_unchanged(site, end_waits):
    sdk = pytest.importorskip("azure.cognitiveservices.personalizer")
    from azure.cognitiveservices.personalizer import models
    from msrest.authentication import CognitiveServicesCredentials

    service = site.serve(key="k")
    client = sdk.PersonalizerClient(service.url, CognitiveServicesCredentials("k"))
    actions = [
        models.RankableAction(id=name, features=[{"hot": name == "tea"}])
        for name in ("tea", "ice", "pie")
    ]
    request = models.RankRequest(
        actions=actions,
        context_features=[{"hour": 9}, {"user": {"plan": "free"}}],
        excluded_actions=["pie"],
        event_id="a b/c?é%",
        defer_activation=True,
    )
    response = client.rank(request)
    assert response.event_id == "a b/c?é%"
    assert response.reward_action_id == response.ranking[0].id
    assert {ranked.id: ranked.probability for ranked in response.ranking}["pie"] == 0
    client.events.activate(response.event_id)
    client.events.reward(response.event_id, 0.5)
    with pytest.raises(models.ErrorResponseException) as refusal:
        client.rank(models.RankRequest(actions=[]))
    assert refusal.value.error.error.code == "InvalidRankRequest"

    status = end_waits(site, service).status()
    assert [status[name] for name in ("decisions", "rewards", "learned")] == [1, 1, 1]
    assert status["reward_sum"] == 0.5


def test_the_newer_client_works_unchanged(site, end_waits):
    sdk = pytest.importorskip("azure.ai.personalizer")
    from azure.core.credentials import AzureKeyCredential
    from azure.core.exceptions import ClientAuthenticationError, ResourceNotFoundError

    service = site.serve("--default-reward", -0.125, key="k")
    client = sdk.PersonalizerClient(service.url, AzureKeyCredential("k"))
    request = {"actions": service.actions("abcd"), "deferActivation": True}
    event = client.rank(request)["eventId"]
    client.activate(event)
    client.reward(event, {"value": 1})
    page = slots("a", "b", "c", s0="b")
    page[0]["features"] = [{"size": "large"}]
    slate = client.rank_multi_slot(request | {"slots": page})
    client.activate_multi_slot(slate["eventId"])
    client.reward_multi_slot(slate["eventId"], {"reward": [{"slotId": "s2", "value": 0.5}]})
    client.reward_multi_slot(slate["eventId"], {"reward": [{"slotId": "s0", "value": 0.25}]})
    with pytest.raises(ClientAuthenticationError):
        sdk.PersonalizerClient(service.url, AzureKeyCredential("wrong")).rank(request)
    with pytest.raises(ResourceNotFoundError, match="does not support"):
        sdk.PersonalizerAdministrationClient(service.url, AzureKeyCredential("k")).reset_model()

    assert end_waits(site, service).status()["learned"] == 2
    lines, model = site.export()
    assert model.observations == 4
    assert [line["_label_cost"] for line in lines] == [-1, -0.25, 0.125, -0.5]
    assert [line.get("_slot") for line in lines] == [None, 0, 1, 2]
    logged = [line["c"]["_multi"][line["_labelIndex"]]["_tag"] for line in lines[1:]]
    assert logged == [slot["rewardActionId"] for slot in slate["slots"]]


def test_each_event_is_learned_with_its_first_reward_or_the_default(site, end_waits):
    service = site.serve("--default-reward", -0.5)
    for event in ("once", "twice", "never"):
        service.rank(eventId=event)
    for event in ("shown", "hidden"):
        service.rank(eventId=event, deferActivation=True)
    sent = [("once", 1), ("twice", 0), ("twice", 1), ("shown", 0.25), ("hidden", 1), ("unknown", 1)]
    assert {service.reward(*each).status for each in sent} == {204}
    assert {service.activate(event).status for event in ("shown", "shown", "unknown")} == {204}
    assert service.status()["learned"] == 0

    service = end_waits(site, service)
    assert service.reward("never", 1).status == service.activate("hidden").status == 204
    service.settled()
    lines, model = site.export()
    assert costs(lines) == {"once": -1, "twice": 0, "never": -1, "shown": -0.25}
    assert model.observations == 4
    expected = {"decisions": 5, "learned": 4, "not_activated": 1, "reward_sum": 2.25, "rewards": 4}
    expected |= {"late_rewards": 1, "repeated_rewards": 1, "unknown_rewards": 1}
    assert service.status().items() >= expected.items()


@pytest.mark.parametrize(("flags", "total"), [([], 1.1), (["--reward-range", -1, 1], 1)])
def test_rewards_are_summed_before_the_range_clips_them(site, end_waits, flags, total):
    flags = ["--reward-aggregation", "sum", *flags]
    service = site.serve(*flags)
    for event in ("in time", "partly late"):
        service.rank(eventId=event)
        assert {service.reward(event, 0.8).status for _ in range(2)} == {204}
    service.reward("in time", -0.5)
    service = end_waits(site, service, *flags)
    service.reward("partly late", -0.5)
    assert service.settled()["reward_sum"] == pytest.approx(2 * total)
    assert list(costs(site.export()[0]).values()) == pytest.approx([-total] * 2)


def test_a_repeated_event_gets_its_first_answer_and_counts_once(site):
    from concurrent.futures import ThreadPoolExecutor

    service = site.serve("--workers", 2, "--floor", 1)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: service.rank("abcdef", eventId="e")[:2], range(24)))
    assert answers == [(201, answers[0][1])] * 24
    for other in ({"ids": "abc"}, {"excludedActions": ["a"]}, {"slots": slots("a")}):
        repeat = service.rank(**{"ids": "abcdef", "eventId": "e"} | other)
        assert repeat.refusal == (409, "InvalidRankRequest")
    assert service.status()["decisions"] == 1


def test_choices_follow_the_probabilities_that_are_answered(service):
    from math import sqrt

    chosen, expected = Counter(), Counter()
    for _ in range(200):
        answer = service.rank("abcd", excludedActions=["b", "not on offer"]).body
        chances = {ranked["id"]: ranked["probability"] for ranked in answer["ranking"]}
        assert sum(chances.values()) == pytest.approx(1)
        assert (len(chances), chances["b"]) == (4, 0)
        chosen[answer["rewardActionId"]] += 1
        expected.update(chances)
    assert chosen["b"] == 0
    assert all(abs(chosen[action] - expected[action]) < 6 * sqrt(200 / 4) for action in "acd")


def test_every_slot_gets_a_different_action_that_it_allows(service):
    rng = random.Random(0)
    for _ in range(60):
        baselines = rng.sample("abcde", rng.randint(1, 5))
        share = rng.random()
        barred = {
            f"s{n}": [action for action in "abcde" if action != baseline and rng.random() < share]
            for n, baseline in enumerate(baselines)
        }
        answer = service.rank("abcde", slots=slots(*baselines, **barred))
        assert answer.status == 201, (barred, answer)
        placed = {slot["id"]: slot["rewardActionId"] for slot in answer.body["slots"]}
        assert list(placed) == list(barred)
        assert len(set(placed.values())) == len(barred)
        assert not any(action in barred[slot] for slot, action in placed.items())


def test_what_a_request_with_slots_excludes_is_excluded_from_each(sqlite):
    service = sqlite.serve("--floor", 1, wait=0.1)
    fields = {"slots": slots("a", "b", s0="c"), "excludedActions": ["d", "e"]}
    for number in range(20):
        answer = service.rank("abcde", eventId=str(number), **fields)
        assert {slot["rewardActionId"] for slot in answer.body["slots"]} <= set("abc")
    assert service.rank("abcde", eventId="0", slots=fields["slots"]).status == 409
    service.settled()
    offers = {"".join(each["_tag"] for each in line["c"]["_multi"]) for line in sqlite.export()[0]}
    assert offers == {"ab", "abc"}


def test_a_reward_for_an_unknown_slot_is_refused_whole(service):
    event = service.rank(slots=slots("a", "b")).body["eventId"]
    before = service.status()["rewards"]
    body = {"reward": [{"slotId": "s0", "value": 1}, {"slotId": "s7", "value": 1}]}
    answer = service.call(f"{V1}/multislot/events/{event}/reward", body)
    assert answer.refusal == (400, "InvalidRewardRequest")
    assert "'s7'" in answer.message
    assert service.status()["rewards"] == before


def test_optional_fields_may_be_null_under_every_version(service):
    nulls = dict.fromkeys(["contextFeatures", "excludedActions", "eventId", "deferActivation"])
    request = {"actions": service.actions("ab"), "slots": slots("a"), **nulls}
    versions = ["v1.0/", "v1.1/", "v1.1-preview.1/", "v1.1-preview.3/", ""]
    for version, route in itertools.product(versions, ["rank", "multislot/rank"]):
        answer = service.call(f"/personalizer/{version}{route}?api-version=any", request)
        assert answer.status == 201
        assert len(answer.body["eventId"]) == 32


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"ids": ""}, "$.actions"),
        ({"ids": "aba"}, "'a' is given 2 times"),
        ({"ids": ["x" * 257]}, "$.actions[0].id"),
        ({"actions": [{"id": "a"}]}, "`features`"),
        ({"contextFeatures": {"age": 3}}, "Expected `array"),
        ({"excludedActions": ["a", "b", "c"]}, "holds every action"),
        ({"eventId": "x" * 257}, "$.eventId"),
        ({"eventId": "a\0b"}, "control characters"),
        ({"eventId": "a\n"}, "control characters"),
        ({"exludedActions": ["a"]}, "'exludedActions' is unknown; expected excludedActions"),
        ({"excluded": ["a"]}, "'excluded' is unknown; expected excludedActions"),
        ({"context": [{"age": 31}]}, "'context' is unknown; expected contextFeatures"),
        ({"slots": slots("a"), "excludedActions": ["a"]}, "does not exclude"),
        ({"excludedActions": [], "excluded_actions": ["a"]}, "excluded_actions is given twice"),
        ({f"x{n}": 1 for n in range(33)}, "unknown fields"),
        ({"slots": []}, "$.slots"),
        ({"slots": slots("a", "a")}, "baselineAction 'a' is given 2 times"),
        ({"slots": slots("a") + slots("b")}, "slot id 's0' is given 2 times"),
        ({"slots": slots("z")}, "baselineAction 'z'"),
        ({"slots": slots("a", s0="a")}, "does not exclude"),
    ],
)
def test_a_bad_rank_request_is_told_its_fault(service, fields, cause):
    answer = service.rank(**fields)
    assert answer.refusal == (400, "InvalidRankRequest")
    assert answer.headers["x-ms-error-code"] == "InvalidRankRequest"
    assert cause in answer.message


def test_other_routes_say_what_to_use(service):
    for path, advice in [
        (f"{V1}/configurations/service", "flags"),
        (f"{V1}/evaluations/7", "lmcts evaluate"),
        ("/personalizer/featureImportances", "lmcts explain"),
        (f"{V1}/logs/properties", "lmcts export"),
        (f"{V1}/model", "--model"),
        ("/docs", "/openapi.json"),
    ]:
        answer = service.call(path)
        assert answer.refusal == (404, "ResourceNotFound")
        assert advice in answer.message
    assert service.call(f"{V1}/rank").refusal == (405, "OperationNotAllowed")
    assert service.activate("x" * 257).refusal == (400, "InvalidEventIdToActivate")


def test_fields_are_honoured_in_any_spelling(site, end_waits):
    service = site.serve("--floor", 1)
    for name in ("excluded_actions", "ExcludedActions", "excluded-actions"):
        assert service.rank("abcdefgh", **{name: list("abcdefg")}).body["rewardActionId"] == "h"
    slot = {"Id": 1, "baseline_action": "b", "EXCLUDEDACTIONS": ["a"]}
    request = {"Actions": [{"ID": name, "Features": []} for name in "ab"], "Slots": [slot]}
    answer = service.call(f"{V1}/multislot/rank", request | {"event_id": 7, "$type": "x"})
    assert answer.body == {"slots": [{"id": "1", "rewardActionId": "b"}], "eventId": "7"}
    reward = {"Reward": [{"slot_id": 1, "Value": 3}]}
    assert service.call(f"{V1}/multislot/events/7/reward", reward).status == 204
    assert end_waits(site, service).status()["reward_sum"] == 3
    offered = [[action["_tag"] for action in line["c"]["_multi"]] for line in site.export()[0]]
    assert offered == [["h"], ["h"], ["h"], ["b"]]


def test_requests_as_plugins_and_notebooks_send_them_are_answered(site, until):
    from datetime import datetime

    service = site.serve(wait=0.1)
    first = service.call(f"{V1}/model/properties").body
    request = {
        "contextFeatures": [{"region": [], "client": {"system": "Linux", "maker": None}}],
        "actions": [{"id": post, "features": [{"words": {"hello": 1}}]} for post in (3, 14, 15)],
        "excludedActions": [3],
    }
    for path in (f"{V1}/rank", f"/{V1}/rank"):
        answer = service.call(path, request)
        assert answer.status == 201
        assert answer.body["rewardActionId"] in ("14", "15")
    assert service.call(f"{V1}/status").body["decisions"] == service.settled()["learned"] == 2
    later = service.call(f"{V1}/model/properties").body
    assert later["creationTime"] == first["creationTime"]
    before, after = (datetime.fromisoformat(each["lastModifiedTime"]) for each in (first, later))
    assert before < after


def test_bags_of_values_are_learned(site):
    service = site.serve(wait=0.1)
    for amounts in ([250, 500], [100, 200, 300], [50]):
        features = [{"sizes": amounts, "cart": [{"price": amount} for amount in amounts]}]
        answer = service.rank(actions=[{"id": "a", "features": features}], contextFeatures=features)
        assert answer.status == 201
    assert service.settled()["learned"] == site.export()[1].observations == 3


@pytest.mark.parametrize("agent", ["Ranker", "Bandit"])
def test_the_ranking_is_by_predicted_reward_around_the_excluded(site, agent):
    import lmcts

    rates = dict(zip("fcadbe", [0.05, 0.4, 0.95, 0.25, 0.55, 0.15], strict=True))
    model = lmcts.Ranker(seed=0) if agent == "Ranker" else lmcts.Bandit(rates, seed=0)
    played = list(rates) * 400
    rewards = [float(row // 6 % 20 < 20 * rates[name]) for row, name in enumerate(played)]
    model.update([{}] * 2400, [{"id": n} for n in played] if agent == "Ranker" else played, rewards)
    model.save(site.folder / "model.lmcts")
    service = site.serve("--model", site.folder / "model.lmcts", "--floor", 0.5)
    for number in range(12):
        answer = service.rank(rates, eventId=f"e{number}").body
        chosen = answer["rewardActionId"]
        assert [each["id"] for each in answer["ranking"]] == [chosen, *"abcdef".replace(chosen, "")]
        assert service.rank(rates, eventId=f"e{number}").body == answer

        answer = service.rank(rates, excludedActions=["f", "a"]).body
        first, *rest = answer["rewardActionId"] + "bcde".replace(answer["rewardActionId"], "")
        assert [each["id"] for each in answer["ranking"]] == ["f", first, "a", *rest]


def test_slots_that_have_only_ids_each_learn_their_own_best_action(site, end_waits):
    best = {"s0": "c", "s1": "a"}
    service = site.serve("--floor", 1)
    for _ in range(120):
        answer = service.rank("abcd", slots=slots("a", "b")).body
        earned = [
            {"slotId": slot["id"], "value": int(slot["rewardActionId"] == best[slot["id"]])}
            for slot in answer["slots"]
        ]
        service.call(f"{V1}/multislot/events/{answer['eventId']}/reward", {"reward": earned})
    end_waits(site, service).stop()
    service = site.serve()
    pages = [service.rank("abcd", slots=slots("a", "b")).body["slots"] for _ in range(30)]
    right = [slot["rewardActionId"] == best[slot["id"]] for page in pages for slot in page]
    assert sum(right) >= 48


def test_slots_are_filled_with_the_probabilities_that_are_logged(launcher):
    import numpy as np

    import lmcts
    from lmcts._agents.adapters import adapt

    ranker, items = lmcts.Ranker(seed=0), [{"id": name} for name in "abcd"]
    ranker.update(
        [{}] * 12, items * 3, [0.3, 0.1, 0.9, 0.6, 0.8, 0.5, 0.2, 0.4, 0.7, 0.3, 0.4, 0.1]
    )
    offers, surplus = [{0, 1, 2}, {0, 1, 2, 3}], np.zeros((2, 4))
    for _ in range(2000):
        filled = adapt(ranker).fill_slots([{}, {}], items, offers, 0.1)
        assert filled[0][1][3] == filled[1][1][filled[0][0]] == 0
        for slot, (arm, chances) in enumerate(filled):
            assert sum(chances) == pytest.approx(1)
            surplus[slot] += np.eye(4)[arm] - chances
    assert np.abs(surplus).max() < 4 * np.sqrt(2000 / 4)
