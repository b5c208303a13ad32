"""Every reward counts: of any size, and however late."""

import random

import pytest

import lmcts

V1 = "/personalizer/v1.0"


def predictions(model, ids):
    if isinstance(model, lmcts.Bandit):
        return list(model.predict({}, among=list(ids)).values())
    return model.predict({}, [{"id": name} for name in ids])


@pytest.mark.parametrize("agent", ["Ranker", "Bandit"])
@pytest.mark.parametrize("late", [False, True])
def test_orders_are_learned_at_their_value(site, end_waits, agent, late):
    lmcts.Bandit(["a", "b"]).save(site.folder / "bandit.lmcts")
    service = site.serve(*["--model", site.folder / "bandit.lmcts"] * (agent == "Bandit"))
    orders = {}
    for number in range(120):
        event = service.rank("ab"[number % 2]).body["eventId"]
        if number % 4 == 0 or number % 12 == 1:
            orders[event] = 59
    if late:
        service = end_waits(site, service)
    assert {service.reward(event, value).status for event, value in orders.items()} == {204}
    status = (service if late else end_waits(site, service)).settled()
    assert (status["late_rewards" if late else "rewards"], status["reward_sum"]) == (40, 40 * 59)
    lines, model = site.export()
    assert {
        line["EventId"]: -line["_label_cost"] for line in lines if line["_label_cost"]
    } == orders
    assert model.observations == 120
    assert predictions(model, "ab") == pytest.approx([59 / 2, 59 / 6], abs=3)


def test_a_worker_takes_up_late_rewards_for_slots(site, end_waits, until):
    def rank(**fields):
        return service.rank(slots=[{"id": "top", "baselineAction": "a"}], **fields).body

    service = site.serve("--floor", 1)
    pages = [rank() for _ in range(90)]
    service = end_waits(site, service)
    random.Random(0).shuffle(pages)
    for page in pages:
        reward = {"slotId": "top", "value": int(page["slots"][0]["rewardActionId"] == "c")}
        service.call(f"{V1}/multislot/events/{page['eventId']}/reward", {"reward": [reward]})
    until(lambda: all(rank()["slots"][0]["rewardActionId"] == "c" for _ in range(12)))


def test_any_finite_reward_is_taken(site, end_waits):
    service = site.serve()
    for value in (1e300, -1e300, 1e-300, 3):
        assert service.reward(service.rank().body["eventId"], value).status == 204
    service = end_waits(site, service)
    assert service.status()["learned"] == site.export()[1].observations == 4
    assert service.rank().status == 201


def test_a_refused_request_is_counted_and_logged_without_its_values(site):
    lmcts.Ranker("bernoulli").save(site.folder / "clicks.lmcts")
    service = site.serve("--model", site.folder / "clicks.lmcts", key="k")
    assert "expected 0 to 1" in service.reward("e", 59.37).message
    assert service.rank(["jo@example.com"] * 2).status == 400
    assert service.call(f"{V1}/rank", {}, headers={}).status == 401
    assert service.call("/status", headers={}).status == 401  # As a browser asks at first.
    assert service.status()["refused_requests"] == 3
    service.reward("e", 2)
    service.stop()
    log = service.command.output
    assert log.count("(reward, 400 InvalidRewardRequest): expected 0 to 1") == 1
    assert "(rank, 401 Unauthorized)" in log
    assert "59.37" not in log
    assert "jo@" not in log
    assert site.serve().status()["refused_requests"] == 4
