"""Learning through HTTP, starting from a model, exports and upgrades."""

import json
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import lmcts

PAYS = {"sun": "ice", "rain": "tea"}
DRINKS = [
    {"id": "ice", "features": [{"drink": {"hot": False}}, {"drink": {"price": 3}}]},
    {"id": "tea", "features": [{"drink": {"hot": True}}, {"drink": {"price": 2}}]},
]


def offer(service, weather, **fields):
    return service.rank(actions=DRINKS, contextFeatures=[{"weather": weather}], **fields).body


def knows_the_weather(service, least=0.8):
    chances = {
        (weather, ranked["id"]): ranked["probability"]
        for weather in PAYS
        for ranked in offer(service, weather, deferActivation=True)["ranking"]
    }
    return all(chances[pair] > least for pair in PAYS.items())


def test_workers_serve_what_is_learned_and_its_log_starts_another_service(sqlite, end_waits, until):
    rng = random.Random(0)
    service = sqlite.serve("--floor", 1)
    for weather in rng.choices(list(PAYS), k=300):
        answer = offer(service, weather)
        if answer["rewardActionId"] == PAYS[weather]:
            service.reward(answer["eventId"], 1)
    service = end_waits(sqlite, service)
    until(lambda: knows_the_weather(service))
    service.stop()

    assert len(sqlite.export()[0]) == 300
    log, model = sqlite.folder / "exported" / "log.dsjson", sqlite.folder / "fitted.lmcts"
    commands = [sqlite.run("evaluate", log, "--json"), sqlite.run("fit", log, "--out", model)]
    assert [command.wait() for command in commands] == [0, 0], [c.output for c in commands]
    assert "300" in commands[0].output

    sqlite.state = sqlite.folder / "another"
    service = sqlite.serve("--model", model)
    assert knows_the_weather(service)


def test_a_running_worker_takes_up_what_is_learned(site, until):
    service = site.serve("--floor", 0.5, wait=0.1)
    for weather in list(PAYS) * 50:
        answer = offer(service, weather)
        service.reward(answer["eventId"], int(answer["rewardActionId"] == PAYS[weather]))
    until(lambda: knows_the_weather(service, 0.7))


def test_workers_that_share_a_model_do_not_draw_alike(sqlite):
    services = [sqlite.serve(), sqlite.serve()]
    first, second = (
        [s.rank("abcdefgh").body["rewardActionId"] for _ in range(30)] for s in services
    )
    assert first != second


def test_live_requests_have_the_features_that_are_read_from_their_log(site):
    from lmcts import tables
    from lmcts.serve._protocol import features, messages

    groups = [
        {"user": {"age": 31, "_note": "x"}, "id": 7, "n": 1, "_text": "a b", "_skip": {"a": 1}},
        {"user": {"tags": ["a", "b"], "home": {"zip": "10115"}}, "n": 2, "none": None},
        {"user": {"home": {"floor": 3}}, "list": [{"a": True}, {"_b": 1, "c": [0.5, 1]}]},
        {"i": {"id": 1}, "j": 2, "FromUrl": 3, "top": ["x", "y"], "more": {"_text": 3, "k": 1}},
    ]
    fields = {
        "actions": [{"id": name, "features": groups} for name in ("007", "b")],
        "contextFeatures": groups,
        "slots": [
            {"id": name, "baselineAction": name, "features": groups} for name in ("007", "b")
        ],
    }
    service = site.serve(wait=0.1)
    placed = [slot["rewardActionId"] for slot in service.rank(**fields).body["slots"]]
    service.settled()
    site.export()
    events = list(tables.scan(site.folder / "exported" / "log.dsjson"))

    request, _ = messages.decode(json.dumps(fields).encode(), messages.MultiSlotRankRequest)
    for event, slot in zip(events, request.slots, strict=True):
        context = features.in_slot(features.context_of(request), features.slot_fields(slot))
        live = [context, features.items_of(request, {}.get)]
        assert [event.context, event.items] == features.without_comments(live)
    assert [event.items[event.chosen]["id"] for event in events] == placed
    assert [event.position for event in events] == [0, 1]


def test_a_restart_keeps_what_was_learned_over_the_starting_model(site, until):
    first, second = site.folder / "first.lmcts", site.folder / "second.lmcts"
    ranker = lmcts.Ranker(seed=0)
    for rows, path in ((10, first), (90, second)):
        ranker.update([{}] * rows, [{"id": "a"}] * rows, [0.5] * rows)
        ranker.save(path)

    def observations_after_an_event(service):
        service.rank()
        service.settled()
        return site.export()[1].observations

    running = site.serve("--model", first, wait=0.1)
    assert observations_after_an_event(running) == 11
    assert observations_after_an_event(site.serve("--model", first, wait=0.1)) == 12
    assert "--replace-model" in site.refusal("serve", site.state, "--port", 0, "--model", second)
    site.serve("--model", second, "--replace-model")
    assert observations_after_an_event(running) == 101
    site.serve("--model", second, "--replace-model")  # Also the file that it started from.
    assert observations_after_an_event(running) == 101


def test_a_bandit_is_served_by_the_ids_of_its_actions(sqlite, end_waits):
    bandit, path = lmcts.Bandit(["a", 7, "c"], seed=0), sqlite.folder / "model.lmcts"
    bandit.update([{}] * 300, ["a", 7, "c"] * 100, [0.5, 1.0, 0.0] * 100)
    bandit.save(path)
    service = sqlite.serve("--model", path, "--floor", 0.003)
    best = service.rank(["c", "7", "a"], eventId="one").body["ranking"]
    assert max(best, key=lambda ranked: ranked["probability"])["id"] == "7"
    assert service.rank(["a", "new"]).refusal == (400, "InvalidRankRequest")
    slots = [{"id": "top", "baselineAction": "c"}, {"id": "side", "baselineAction": "a"}]
    filled = service.rank(["c", "7", "a"], slots=slots).body["slots"]
    assert len({slot["rewardActionId"] for slot in filled}) == 2
    service.reward("one", 1)
    assert end_waits(sqlite, service).status()["learned_slots"] == 3
    assert sqlite.export()[1].observations == 303


def test_a_bandits_actions_need_only_their_ids(sqlite):
    lmcts.Bandit(["a", "b", "c"]).save(path := sqlite.folder / "model.lmcts")
    service = sqlite.serve("--model", path, wait=0.1)
    for _ in range(2):
        assert service.rank(actions=[{"id": "a"}, {"id": "b"}]).status == 201
        assert "expected one of the model's" in service.rank(actions=[{"id": "new"}]).message
        service.put(c={})
    assert service.settled()["learned"] == 2
    lines, model = sqlite.export()
    assert [action["_tag"] for line in lines for action in line["c"]["_multi"]] == [*"abab"]
    assert model.observations == 2


def test_a_model_that_cannot_serve_is_refused(sqlite):
    of_costs = lmcts.Ranker()
    of_costs.update({}, {"id": "a"}, costs=1.0)
    of_arrays = lmcts.Bandit(["a", "b"])
    of_arrays.update([[0.5, 2.0]] * 5, "a", [1.0] * 5)
    path = sqlite.folder / "model.lmcts"
    start = ["serve", sqlite.state, "--port", 0, "--model", path, "--default-reward", -1]
    for model, cause in [
        (lmcts.LMCTS(2), "holds a LMCTS; expected a Ranker or a Bandit"),
        (of_arrays, "cannot learn from the service's events"),
        (of_costs, "costs"),
        (lmcts.Ranker("bernoulli"), "--default-reward is -1; expected 0 to 1"),
    ]:
        model.save(path)
        assert cause in sqlite.refusal(*start)
    path.write_text("age,action\n")
    assert "not a saved lmcts agent" in sqlite.refusal(*start)


def test_a_newer_schema_is_refused(site):
    site.serve().stop()
    site.sql("UPDATE alembic_version SET version_num = '99'")
    assert "schema version 99" in site.refusal("serve", site.state, "--port", 0)
    assert "schema version 99" in site.refusal("export", site.state, "--out", site.folder)


def test_a_backup_or_the_file_of_a_stopped_service_holds_everything(sqlite):
    def query(folder, statement, *parameters):
        with closing(sqlite3.connect(folder / "lmcts.db")) as connection:
            return connection.execute(statement, parameters).fetchall()

    backup, copy = sqlite.folder / "backup", sqlite.folder / "copy"
    backup.mkdir()
    copy.mkdir()
    service = sqlite.serve(wait=0.1)
    service.rank()
    service.settled()
    query(sqlite.state, "VACUUM INTO ?", str(backup / "lmcts.db"))
    service.rank()
    service.stop()
    shutil.copy(sqlite.state / "lmcts.db", copy)

    for sqlite.state, events in ((backup, 1), (copy, 2)):
        assert sqlite.serve().settled()["learned"] == events
        assert sqlite.export()[1].observations == events
        assert query(sqlite.state, "PRAGMA journal_mode") == [("wal",)]


def test_a_wrong_folder_or_a_busy_port_is_named(sqlite):
    assert "has no lmcts.db" in sqlite.refusal("export", sqlite.state, "--out", sqlite.folder)
    assert "is a file" in sqlite.refusal("serve", __file__, "--port", 0)
    port = sqlite.serve().port
    assert f"port {port}" in sqlite.refusal("serve", sqlite.state, "--port", port)


def test_without_the_extra_the_command_says_how_to_get_it(tmp_path):
    script = (
        "import sys, lmcts.cli; sys.modules['sqlalchemy'] = None; lmcts.cli.main(['serve', 's'])"
    )
    ran = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.returncode == 2
    assert 'pip install ".[serve]"' in ran.stderr


@pytest.mark.parametrize("items", [True, False])
def test_a_fitted_model_plays_its_policy_and_status_compares_its_columns(site, items):
    rng, table = random.Random(0), site.folder / "items.csv"
    table.write_text("sku,price\nice,3\ntea,3\npie,5\n")
    rows = [(rng.choice(list(PAYS)), rng.choice(["ice", "tea", "pie"])) for _ in range(400)]
    lines = [f"{w},{rng.randint(20, 60)},{sku},{int(PAYS[w] == sku)}" for w, sku in rows]
    log, model = site.folder / "log.csv", site.folder / "fitted.lmcts"
    log.write_text("\n".join(["Weather,age,sku,click", *lines]))
    flags = ["--action", "sku", "--reward", "click", "--out", model, *["--items", table] * items]
    assert (command := site.run("fit", log, *flags)).wait() == 0, command.output

    service = site.serve("--model", model)
    assert knows_the_weather(service)
    assert service.status()["columns"] == {
        "not_in_model": {"context": [], "actions": ["drink.hot", "drink.price"]},
        "not_in_requests": {"context": ["age"], "actions": ["price"] * items},
    }
    service.rank(["ice"], contextFeatures=[{"age": 30, "user": {"plan": "free"}}])
    columns = service.status()["columns"]
    assert [side["context"] for side in columns.values()] == [["user.plan"], []]


def test_vowpal_wabbit_reads_every_exported_event(site):
    vowpalwabbit = pytest.importorskip("vowpalwabbit")
    values = [["red", "blue"], [True, False], ["red", 3, None], [{"tags": ["red"]}], {"_text": 3}]
    service = site.serve(wait=0.1)
    for value in values:
        features = [{"x": value, "_label_cost": 7, "_multi": [{"a": 1}]}]
        actions = [{"id": name, "features": features} for name in "ab"]
        event = service.rank(actions=actions, contextFeatures=features).body["eventId"]
        service.reward(event, 0.5)
    service.settled()
    lines = site.export()[0]
    workspace = vowpalwabbit.Workspace("--cb_adf --dsjson --quiet")
    assert len(lines) == len(values)
    for line in lines:
        _, *actions = workspace.parse(json.dumps(line, separators=(",", ":")))
        labels = [action.get_label(vowpalwabbit.LabelType.CONTEXTUAL_BANDIT) for action in actions]
        assert len(actions) == 2
        assert [cost.cost for label in labels for cost in label.costs] == [-0.5]


def test_an_old_sqlite_is_refused_by_name(sqlite, monkeypatch):
    from lmcts.serve._storage import connections

    sqlite.state.mkdir()
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with (
        sqlite.opened() as engine,
        pytest.raises(ValueError, match=r"SQLite 3\.34\.1; expected 3\.35"),
    ):
        connections.require_supported(engine)


def test_a_database_that_is_not_utf_8_is_refused_by_name(site):
    start = ["serve", site.state, "--port", 0]
    if not site.database:
        site.state.mkdir()
        with closing(sqlite3.connect(site.state / "lmcts.db")) as connection:
            connection.executescript("PRAGMA encoding = 'UTF-16le'; CREATE TABLE other (x)")
        assert "encoding UTF-16le; expected UTF8" in site.refusal(*start)
        return
    import psycopg

    server = site.database.partition("?")[0]
    with psycopg.connect(server, autocommit=True) as connection:
        for encoding in ("LATIN1", "SQL_ASCII"):
            name = f"test_{random.SystemRandom().getrandbits(48)}"
            options = f"TEMPLATE template0 ENCODING {encoding} LOCALE 'C'"
            connection.execute(f"CREATE DATABASE {name} {options}")
            try:
                line = site.refusal(*start, database=f"{server.rpartition('/')[0]}/{name}")
            finally:
                connection.execute(f"DROP DATABASE {name} (FORCE)")
            assert f"encoding {encoding}; expected UTF8" in line
