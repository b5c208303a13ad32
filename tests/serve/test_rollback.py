"""Pause, resume, rollback and erasure."""

import os
import random
import signal
import time
from datetime import UTC, datetime, timedelta, timezone
from unittest.mock import patch

import numpy as np
import pytest

import lmcts
from serve_support.inspecting import dying, snapshots, stored_rows

ITEMS = [{"id": name} for name in "ab"]


def now():
    return datetime.now(UTC).isoformat()


def play(service, best, count, **fields):
    """Offers "a" and "b" alone in turn. Returns the events' ids."""
    events = []
    for number in range(count):
        action = "ab"[number % 2]
        events.append(service.rank(action, **fields).body["eventId"])
        if action == best:
            service.reward(events[-1], 1)
    return events


def prefers(service, action):
    answers = [service.rank("ab", deferActivation=True).body for _ in range(10)]
    chances = [
        each["probability"] for a in answers for each in a["ranking"] if each["id"] == action
    ]
    return min(chances) > 0.8


def adds_up(status):
    parts = [status[name] for name in ("learned", "not_activated", "refused", "waiting")]
    return min(parts) >= 0 and sum(parts) == status["decisions"]


def predictions(model):
    if isinstance(model, lmcts.Bandit):
        return list(model.predict({}).values())
    return list(model.predict({}, ITEMS))


def test_a_paused_service_decides_logs_and_measures_but_learns_nothing(site, until):
    first, second = site.serve("--control", 0.5, wait=0.1), site.serve("--control", 0.5, wait=0.1)
    [early] = play(first, None, 1)
    version = first.settled()["model_version"]
    site.operate("pause")
    play(second, "b", 40)
    first.reward(early, 1)
    until(lambda: sum(second.status()["lift"][g]["events"] for g in ("control", "treated")) == 41)
    for service in (first, second):
        service.stop()
    service = site.serve(wait=0.1)
    until(lambda: service.learner() in service.command.children())
    expected = {"paused": True, "learned": 1, "waiting": 40, "reward_sum": 0, "lag_seconds": 0}
    assert service.status().items() >= (expected | {"model_version": version}).items()
    assert service.status()["waiting_corrections"] >= 1
    lines, model = site.export()
    assert (len(lines), model.observations) == (41, 1)

    site.operate("resume")
    assert service.settled().items() >= {"paused": False, "learned": 41, "reward_sum": 21}.items()
    until(lambda: prefers(service, "b"))


@pytest.mark.parametrize(
    "agent", [lmcts.Ranker(seed=0), lmcts.Bandit(["a", "b"], seed=0)], ids=repr
)
def test_a_rollback_restores_the_model_on_every_machine(site, until, agent):
    agent.save(site.folder / "start.lmcts")
    site.flags = ["--model", site.folder / "start.lmcts"]
    first, second = site.serve(wait=0.1), site.serve(wait=0.1)
    good = play(first, "a", 60)
    before, model, moment = first.settled(), site.export()[1], now()
    play(second, "b", 200)
    second.reward(good[1], 50)
    second.settled()
    assert predictions(site.export()[1]) != pytest.approx(predictions(model), abs=0.1)

    assert "without 200 events" in site.operate("rollback", "--to", moment)
    lines, restored = site.export()
    assert restored.observations == 60
    assert predictions(restored) == pytest.approx(predictions(model), rel=1e-9)
    assert [line.get("_skipLearn", False) for line in lines] == [False] * 60 + [True] * 200
    after = first.status()
    assert [after[name] for name in ("learned", "reward_sum", "rolled_back")] == [60, 30, 200]
    assert adds_up(after)
    assert after["model_version"] > before["model_version"]
    for service in (first, second):
        until(lambda: prefers(service, "a"))  # noqa: B023

    second.reward(lines[-2]["EventId"], 50)
    [fresh] = play(second, "a", 1)
    assert first.settled().items() >= {"learned": 61, "reward_sum": 31}.items()
    [line], latest = site.export("--from", datetime.fromtimestamp(after["time"], UTC).isoformat())
    assert (line["EventId"], line["_model_version"]) == (fresh, after["model_version"])
    assert latest.observations == 61
    assert len(site.export("--to", moment)[0]) == 60


def test_a_rollback_of_a_stopped_service_discards_what_waits_or_is_paused(site, until, end_waits):
    service = site.serve()
    service.rank(eventId="before")
    moment = datetime.now(timezone(timedelta(hours=-7))).isoformat()
    service.rank(eventId="waiting")
    service.stop()
    site.operate("pause")
    service = site.serve(wait=0.1)
    service.rank(eventId="paused")
    until(lambda: service.status()["lift"]["treated"]["events"])
    service.stop()
    site.operate("rollback", "--to", moment)
    site.operate("resume")
    status = end_waits(site, site.serve()).status()
    assert [status[name] for name in ("learned", "refused", "rolled_back")] == [1, 2, 2]
    lines, model = site.export()
    assert [line["EventId"] for line in lines if "_skipLearn" not in line] == ["before"]
    assert model.observations == 1


def test_a_rollback_undoes_a_replacement_and_an_earlier_rollback(site):
    other = lmcts.Ranker(seed=0)
    other.update({}, [{"id": "b"}] * 500, [1.0] * 500)
    other.save(site.folder / "other.lmcts")
    service, moments = site.serve(wait=0.1), []
    for step in range(4):
        if step == 2:
            site.serve("--model", site.folder / "other.lmcts", "--replace-model").stop()
        play(service, "a", 4)
        service.settled()
        moments.append(now())
    for step, rows, learned in ((2, 504, 12), (3, 504, 12), (0, 4, 4)):
        site.operate("rollback", "--to", moments[step])
        assert (site.export()[1].observations, service.status()["learned"]) == (rows, learned)


def test_a_rollback_reaches_the_oldest_event_kept_and_no_further(site, until):
    service = site.serve()
    old = play(service, "a", 40)
    service.stop()
    site.move_dues("due - 40 * 86400")
    service = site.serve("--retention-days", "inf", wait=0.1)
    service.settled()
    service.reward(old[1], 1)
    model, moment = service.settled() and site.export()[1], now()
    play(service, "b", 60)
    service.settled()
    service.stop()
    site.serve(wait=0.1)
    until(lambda: old[1].encode() not in site.stored_bytes())

    for time_, cause in (
        ("2001-01-01", "as far back"),
        ("2999-01-01", "until now"),
        ("3pm", "ISO"),
    ):
        assert cause in site.refusal("rollback", site.state, "--to", time_)
    site.operate("rollback", "--to", moment)
    restored = site.export()[1]
    assert restored.observations == 40
    assert predictions(restored) == pytest.approx(predictions(model), abs=0.02)
    assert stored_rows(restored._state()) == set()


def learn_in_process(store, settings, learner, best, count, subject=None, age=1):
    from lmcts.serve._storage import joining

    rng, entries = random.Random(count), []
    for number in range(count):
        event, action = f"{time.time()}-{number}", b"ab"[number % 2 :][:1]
        body = b'{"contextFeatures":[{"x":%f}],"actions":[{"id":"%b","features":[]}]}'
        choices = b'[{"arm":0,"probabilities":[1]}]'
        entries.append(
            joining.Decided(event, False, True, body % (rng.random(), action), choices, 1, subject)
        )
        reward = rng.gauss(action == best, 0.3)
        entries.append(joining.Rewarded(event, 0, [(None, reward)], (-9, 9)))
    joining.commit(store, entries, settings)
    for table in ("events", "pending"):
        is_new = "batch IN (SELECT batch FROM pending)"
        store.run(f"UPDATE {table} SET due = due - {age} WHERE {is_new}")
    learner.step()


@pytest.mark.parametrize(
    ("table", "moment"), [("parts", "after"), *[("rollbacks", m) for m in ("before", "after")]]
)
def test_a_death_in_a_rollback_leaves_the_old_model_or_the_new(
    site, settings, until, table, moment
):
    from lmcts.serve._learning.learner import Learner
    from lmcts.serve._storage import commands

    site.serve().stop()
    with site.store() as store:
        learner = Learner(store, settings)
        learn_in_process(store, settings, learner, b"a", 10)
        target = time.time()
        learn_in_process(store, settings, learner, b"b", 20)
        commands.give(store, commands.RollBack(target))
        with dying(store, table, moment):
            learner.step()
    is_done = (table, moment) == ("rollbacks", "after")
    assert site.export()[1].observations == (10 if is_done else 30)
    assert site.sql("SELECT learned FROM loops") == [(10 if is_done else 30,)]
    service = site.serve()
    until(lambda: site.sql("SELECT count(*) FROM journal") == [(1,)])
    assert service.status().items() >= {"learned": 10, "rolled_back": 20, "waiting": 0}.items()
    assert site.export()[1].observations == 10


def test_kill_9_of_the_learner_does_not_stop_a_rollback_or_an_erasure(site, until):
    service = site.serve(wait=0.1)
    play(service, "a", 20)
    play(service, "a", 6, subjectId="jo")
    service.settled()
    moment = now()
    play(service, "b", 20)
    service.settled()
    service.delete("subjects", "jo")
    command = site.run("rollback", site.state, "--to", moment)
    for _ in range(2):
        learner = until(lambda: {service.learner()} & {*service.command.children()}).pop()
        time.sleep(0.25 * random.random())
        os.kill(learner, signal.SIGKILL)
        until(lambda: service.learner() != learner)  # noqa: B023
    assert command.wait() == 0, command.output
    until(lambda: not site.sql("SELECT 1 FROM commands"))
    assert site.export()[1].observations == 20


def test_restore_points_are_few_hold_no_rows_and_give_nearly_the_model_of_then(site, settings):
    from lmcts.serve._learning import rebuilding
    from lmcts.serve._learning.learner import Learner
    from lmcts.serve._storage import snapshots as stored
    from lmcts.serve._storage import subjects

    site.serve().stop()
    with site.store() as store:
        learner, history = Learner(store, settings), []
        for step in range(30):
            subject = "jo" if step in (3, 29) else None
            learn_in_process(
                store, settings, learner, b"a" if step < 20 else b"b", 40 + step, subject
            )
            history.append((time.time(), predictions(learner._adapter.agent)))
            learner.write_restore_point()
        points = stored.listed(store, "restore")
        assert len(points) == rebuilding.MOST_RESTORE_POINTS
        gaps = np.diff([point.position for point in points])
        assert gaps[0] > 2 * gaps[-1] == 2
        assert sum(bool(stored_rows(model._state())) for model in snapshots(site)) <= 2
        for step in (0, 7, 18, 29):
            model = rebuilding.rebuild(store, history[step][0])[0].agent
            assert model.observations == sum(range(40, 41 + step))
            assert predictions(model) == pytest.approx(history[step][1], abs=0.1)

        subjects.erase(store, "jo")
        learner.step()
        # Of the two, only the newer events were replayed. The older ones are in sums alone.
        model = learner._adapter.agent
        assert model.observations == sum(range(40, 69))
        assert stored_rows(model._state()) <= set(
            range(model.observations - 68, model.observations)
        )


@pytest.mark.parametrize(
    "agent", [lmcts.Ranker(seed=0), lmcts.Bandit(["a", "b"], seed=0)], ids=repr
)
def test_an_erased_subject_is_gone_from_everything_also_after_a_rollback(site, until, agent):
    name = "jo/'; DROP--é"
    secret = {"subjectId": name, "contextFeatures": [{"note": "private-note"}]}
    agent.save(site.folder / "start.lmcts")
    site.flags = ["--model", site.folder / "start.lmcts", "--control", 0.5]
    service, patient = site.serve(wait=0.1), site.serve()
    play(service, "a", 30, subjectId="sam")
    learned = play(service, "b", 20, **secret)
    service.settled()
    moment = now()
    site.operate("pause")
    service.reward(learned[0], 1)
    held = play(service, "b", 2, **secret)
    until(lambda: sum(service.status()["lift"][g]["events"] for g in ("control", "treated")) == 52)
    waiting = play(patient, "b", 3, **secret)
    assert b"private-note" in site.stored_bytes()

    assert {patient.delete("subjects", each).status for each in (name, name, "nobody")} == {204}
    assert {line["_subject"] for line in site.export()[0]} == {"sam"}
    traces = [text.encode() for text in (name, "private-note", *learned, *held, *waiting)]
    until(lambda: not any(trace in site.stored_bytes() for trace in traces))
    assert max(model.observations for model in snapshots(site)) == 30
    site.operate("resume")
    assert service.reward(learned[2], 1).status == 204
    status = service.settled()
    assert adds_up(status)
    assert [status[n] for n in ("erased_events", "refused", "unknown_rewards")] == [25, 5, 1]

    site.operate("rollback", "--to", moment)
    lines, model = site.export()
    assert len(lines) == model.observations == 30
    assert predictions(model) == pytest.approx([1, 0], abs=0.15)
    assert not any(trace in site.stored_bytes() for trace in traces)
    play(service, "a", 2, subjectId=name)
    assert service.settled()["waiting"] == 0
    assert site.export()[1].observations == 32


def test_a_rollback_discards_more_late_rewards_than_one_entry_holds(site, settings):
    from msgspec.structs import replace

    from lmcts.serve._learning.learner import Learner
    from lmcts.serve._storage import commands, joining, totals

    site.serve().stop()
    with site.store() as store:
        learner = Learner(store, settings)
        learn_in_process(store, settings, learner, b"a", 1100)
        before, target = totals.read(store), time.time()
        events = store.rows("SELECT id FROM events")
        late = [joining.Rewarded(event, time.time(), [(None, 5.0)], (-9, 9)) for (event,) in events]
        joining.commit(store, late, replace(settings, reward_aggregation="sum"))
        commands.give(store, commands.RollBack(target))
        while totals.read(store).waiting_corrections:
            learner.step()
        after = totals.read(store)
    assert (before.learned, after.repeated_rewards) == (1100, 1100)
    assert after.reward_sum == before.reward_sum
    assert after.lift.treated.mean == pytest.approx(before.lift.treated.mean)


def test_an_erasure_after_a_rollback_does_not_replay_a_long_gap(site, settings):
    from lmcts.serve._learning import models
    from lmcts.serve._learning.learner import Learner
    from lmcts.serve._storage import commands, subjects

    site.serve().stop()
    with site.store() as store:
        learner = Learner(store, settings)
        learn_in_process(store, settings, learner, b"a", 50)
        store.run("UPDATE versions SET seconds = 3600")
        target = time.time()
        learn_in_process(store, settings, learner, b"b", 20)
        commands.give(store, commands.RollBack(target))
        learner.step()
        learn_in_process(store, settings, learner, b"a", 10, "jo")
        learn_in_process(store, settings, learner, b"a", 6)
        subjects.erase(store, "jo")
        with patch.object(models, "train", wraps=models.train) as train:
            learner.step()
    assert sum(len(call.args[2]) for call in train.call_args_list) == 6
    assert site.export()[1].observations == 56


def test_an_erasure_during_retention_does_not_bring_old_rows_back(site, settings):
    from lmcts.serve._learning import retention
    from lmcts.serve._learning.learner import Learner
    from lmcts.serve._storage import snapshots as stored
    from lmcts.serve._storage import subjects

    site.serve().stop()
    with site.store() as store:
        learner, names = Learner(store), ["jo", "sam", "kim"]
        learn_in_process(store, settings, learner, b"a", 30, age=40 * 86_400)
        for name in names:
            learn_in_process(store, settings, learner, b"a", 4, name)
        for _ in retention.expire(store, settings, learner._forget):
            if not stored.listed(store, "start")[0].cleared:
                subjects.erase(store, names.pop())
                learner._next_erasure = 0
                learner.step()
    model = site.export()[1]
    assert model.observations == 30 + 4 * len(names) < 42
    assert not stored_rows(model._state()) & set(range(30))


def test_an_erasure_reaches_the_rows_of_a_starting_model_that_was_exported(site, until):
    def rows():
        return set().union(*(stored_rows(model._state()) for model in snapshots(site)))

    service = site.serve(wait=0.1)
    play(service, "a", 10, subjectId="jo")
    service.settled()
    site.export()
    service.stop()
    service = site.serve("--model", site.folder / "exported" / "model.lmcts", "--replace-model")
    assert rows() == set(range(10))
    service.delete("subjects", "jo")
    until(lambda: not site.sql("SELECT 1 FROM commands"))
    service.stop()
    assert rows() == set()


def test_a_subjects_sums_leave_with_its_events(site, until):
    service = site.serve("--control", 0.5)
    service.rank(subjectId="long-gone")
    service.stop()
    site.move_dues("due - 40 * 86400")
    assert site.serve().settled()["learned"] == 1
    until(lambda: b"long-gone" not in site.stored_bytes())


def test_what_a_rollback_discards_leaves_the_lift(site):
    def send(count, scale):
        events = []
        for number in range(count):
            subject = f"user-{rng.randrange(20)}" if number % 3 else None
            events.append(service.rank(subjectId=subject).body["eventId"])
            if number % 2:
                service.reward(events[-1], scale * rng.random())
        return events

    def figures(lift):
        return [*lift["control"].values(), *lift["treated"].values(), lift["low"], lift["high"]]

    rng, service = random.Random(0), site.serve("--control", 0.5, wait=0.1)
    good = send(120, 1)
    before, moment = service.settled()["lift"], now()
    assert before["low"] is not None
    bad = send(20, 1000)
    for event in (*good[:10:2], *bad[:10:2]):
        service.reward(event, 1000)
    assert service.settled()["lift"]["high"] > 10
    site.operate("pause")
    held = send(10, 1000)
    site.operate("rollback", "--to", moment)
    for event in (*bad[10::2], *held[::2]):
        service.reward(event, 1000)
    site.operate("resume")
    assert service.settled()["rolled_back"] == 30
    assert figures(service.status()["lift"]) == pytest.approx(figures(before), rel=1e-6)


@pytest.mark.parametrize("wild", [1e15, -1e50])
def test_a_wild_reward_that_is_taken_back_leaves_no_trace_in_the_lift(site, wild):
    def send(subject, reward=None):
        event = service.rank(subjectId=subject).body["eventId"]
        if reward is not None:
            service.reward(event, reward)
        return event

    def figures():
        lift = service.settled()["lift"]
        return [lift["control"]["mean"], lift["treated"]["mean"], lift["low"], lift["high"]]

    rng, service = random.Random(0), site.serve("--control", 0.3, wait=0.1)
    for number in range(60):
        send(f"user-{number % 20}" if number % 3 else None, rng.random())
    unrewarded = [send("user-1"), send(None)]
    before, status, moment = figures(), service.status(), now()
    assert None not in before

    for event in (*unrewarded, send("user-2"), send(None)):
        service.reward(event, wild)
    send("user-2", 0.3)
    assert figures() != pytest.approx(before, rel=100)
    site.operate("rollback", "--to", moment)
    send("robot", wild)
    assert figures() != pytest.approx(before, rel=100)
    service.delete("subjects", "robot")
    assert figures() == before
    site.operate("rollback", "--to", moment)
    assert figures() == before
    assert service.status()["reward_sum"] == status["reward_sum"]
