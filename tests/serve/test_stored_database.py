"""A database that release 2 left behind is served, and its waiting events are learned."""

import gzip
import json
import re
import shutil
import time
from datetime import UTC, datetime

import numpy as np

from serve_support.inspecting import stored_rows
from stored.cases import FOLDER

STORED = FOLDER / "release_2"
ITEMS = [{"id": "a", "price": 5}, {"id": "b", "price": 7}, {"id": "c", "price": 9}]
TIMES = {
    "events": ["time", "due"],
    "service": ["closed"],
    "model": ["through"],
    "checkpoint": ["through"],
}


def restore(site):
    """Gives the site the stored database, as if its service had died a moment ago."""
    kind = "postgresql" if site.database else "sqlite"
    recorded = json.loads((STORED / "databases.json").read_text())[kind]
    site.state.mkdir()
    if kind == "sqlite":
        shutil.copy(STORED / "sqlite.db", site.state / "lmcts.db")
    with site.opened() as engine, engine.begin() as connection:
        if kind == "postgresql":
            dump = gzip.decompress((STORED / "postgresql.sql.gz").read_bytes()).decode()
            for statement in re.findall(r"^(?:CREATE|INSERT|ALTER) .*?;$", dump, re.M | re.S):
                connection.exec_driver_sql(statement.replace("public.", ""))
        since = round(time.time() - recorded["time"])
        for table, columns in TIMES.items():
            for column in columns:
                connection.exec_driver_sql(f"UPDATE {table} SET {column} = {column} + {since}")
        behind = "SELECT checkpoint.through < model.through FROM checkpoint, model"
        assert connection.exec_driver_sql(behind).scalar()
    return recorded


def test_release_2s_database_predicts_as_recorded_and_goes_on_learning(site):
    recorded = restore(site)
    service = site.serve()
    status = service.status()
    for name in ("decisions", "rewards", "learned", "not_activated", "waiting", "reward_sum"):
        assert status[name] == recorded["status"][name]
    lines, model = site.export()
    assert len(lines) == model.observations == status["learned_slots"]
    means = [model.predict({"plan": plan}, ITEMS) for plan in ("free", "paid")]
    # The five events since the checkpoint are learned again, by today's learner.
    np.testing.assert_allclose(means, recorded["means"], atol=0.1)

    assert service.reward("unrewarded", 0.25).status == 204
    assert service.activate("deferred").status == 204
    assert service.rank(eventId="new").status == 201
    service.stop()
    for table in ("events", "pending"):
        site.sql(f"UPDATE {table} SET due = due - 1e6 WHERE due > {time.time()}")
    service = site.serve()
    after = service.settled()
    assert after["learned"] == status["learned"] + 4
    assert after["reward_sum"] == status["reward_sum"] + 0.75
    assert site.export()[1].observations == model.observations + 4

    late = next(
        line["EventId"] for line in lines if line["_label_cost"] == 0 and "_slot" not in line
    )
    site.sql(f"UPDATE events SET rewards = NULL WHERE id = '{late}'")
    assert service.reward(late, 1).status == 204
    assert service.settled()["reward_sum"] == after["reward_sum"] + 1
    # The lift has only the one event that was decided since the upgrade.
    assert service.status()["lift"]["treated"] == {"events": 1, "compared": 0, "mean": 0}
    assert site.sql("SELECT sum(plays) FROM plays") == [(after["learned_slots"],)]


def test_release_2s_database_rolls_back_to_its_upgrade_and_loses_its_rows_with_its_events(
    site, until
):
    recorded = restore(site)
    service = site.serve(wait=0.1)
    upgraded, rows = datetime.now(UTC).isoformat(), site.export()[1].observations
    service.reward(service.rank().body["eventId"], 1)
    until(lambda: service.status()["learned"] > recorded["status"]["learned"])
    site.operate("rollback", "--to", upgraded)
    assert site.export()[1].observations == rows
    assert service.status()["reward_sum"] == recorded["status"]["reward_sum"]

    service.stop()
    site.serve("--retention-days", 1e-6)
    until(lambda: not site.sql("SELECT 1 FROM journal"))
    model = site.export()[1]
    assert (model.observations, stored_rows(model._state())) == (rows, set())
