"""Writes a release's service databases, with that release's own build, after `write.py`.

source .ci/services
PYTHONPATH=tests python tests/stored/write_databases.py release_2

Each holds events that the checkpoint has, events learned since, and events that still wait.
"""

import gzip
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from serve.conftest import Site, until
from stored.cases import FOLDER

ITEMS = [{"id": name, "price": price} for name, price in zip("abc", (5, 7, 9), strict=True)]
ACTIONS = [{"id": item["id"], "features": [{"price": item["price"]}]} for item in ITEMS]
PLANS = ["free", "paid"]


def send(service, name, count, rng):
    """Item a pays on the free plan and item c on the paid one. Every fifth event has two slots."""
    for index in range(count):
        event, plan = f"{name}-{index}", PLANS[rng.integers(2)]
        fields = {"eventId": event, "contextFeatures": [{"plan": plan}], "actions": ACTIONS}
        if index % 5 == 4:
            slots = [{"id": f"slot {item}", "baselineAction": item} for item in "ab"]
            assert service.rank(**fields, slots=slots).status == 201
        elif service.rank(**fields).body["rewardActionId"] == "ac"[PLANS.index(plan)]:
            assert service.reward(event, 1).status == 204


def fill(site):
    rng = np.random.default_rng(0)
    service = site.serve("--floor", 0.5, wait=2)
    send(service, "first", 60, rng)
    service.rank(eventId="never activated", deferActivation=True)
    service.settled()
    service.stop()

    service = site.serve(wait=3600)
    for event in ("rewarded", "unrewarded"):
        service.rank(eventId=event, actions=ACTIONS)
    service.reward("rewarded", 0.5)
    service.rank(eventId="deferred", actions=ACTIONS, deferActivation=True)
    service.stop()

    service = site.serve(wait=2)  # Its first publication is a checkpoint, and its second is not.
    for name, count in (("second", 1), ("third", 5)):
        send(service, name, count, rng)
        status = until(lambda: (now := service.status())["waiting"] == 3 and now)
    service.command.kill()
    model = site.export()[1]
    means = [model.predict({"plan": plan}, ITEMS).tolist() for plan in PLANS]
    return {"time": time.time(), "status": status | {"learner": None}, "means": means}


if __name__ == "__main__":
    folder, server = FOLDER / sys.argv[1], os.environ["LMCTS_TEST_POSTGRESQL"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    script, recorded = FOLDER.parent / "serve" / "launcher.py", {}
    with subprocess.Popen([sys.executable, script], **pipes) as launcher:
        for kind, database in {"sqlite": "", "postgresql": server}.items():
            with (
                tempfile.TemporaryDirectory() as work,
                closing(Site(launcher, Path(work), database)) as site,
            ):
                recorded[kind] = fill(site)
                with site.opened() as engine, engine.begin() as connection:
                    connection.exec_driver_sql("UPDATE service SET learner = 'host:1'")
                if database:
                    dump = subprocess.check_output(["pg_dump", "--no-owner", "--inserts", server])
                    (folder / "postgresql.sql.gz").write_bytes(gzip.compress(dump))
                else:
                    with closing(sqlite3.connect(site.state / "lmcts.db")) as connection:
                        connection.execute("VACUUM INTO ?", [str(folder / "sqlite.db")])
    (folder / "databases.json").write_text(json.dumps(recorded, indent=2) + "\n")
