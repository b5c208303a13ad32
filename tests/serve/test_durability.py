"""Whatever fails, an event that was acknowledged is kept, and is learned exactly once."""

import http.client
import os
import random
import resource
import select
import signal
import socket
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

import pytest


class Load:
    """Clients that rank and reward on any of `services`, and note what was acknowledged."""

    def __init__(self, *services):
        self.services = list(services)
        self.events, self.rewards, self.statuses = {}, {}, set()
        self._done = threading.Event()
        self._threads = [threading.Thread(target=self._send, args=[seed]) for seed in range(3)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        for thread in self._threads:
            thread.join()

    def _send(self, seed):
        rng = random.Random(seed)
        while not self._done.wait(0.03 * rng.random()):
            with suppress(OSError, http.client.HTTPException, ValueError):
                answer = rng.choice(self.services).rank()
                self.statuses.add(answer.status)
                if answer.status == 201:
                    event, value = answer.body["eventId"], rng.randint(1, 1024) / 1024
                    self.events[event] = answer.body["rewardActionId"]
                    if rng.choice(self.services).reward(event, value).status == 204:
                        self.rewards[event] = value

    def more(self, until, events):
        goal = len(self.events) + events
        until(lambda: len(self.events) >= goal)

    def check(self, site, service):
        status = service.settled()
        lines, model = site.export()
        logged = {line["EventId"]: line for line in lines}
        assert len(logged) == len(lines) == status["decisions"] == status["learned"]
        assert model.observations == len(lines)
        assert status["reward_sum"] == -sum(line["_label_cost"] for line in lines)
        for event, action in self.events.items():
            assert logged[event]["c"]["_multi"][logged[event]["_labelIndex"]]["_tag"] == action
        missing = [e for e, value in self.rewards.items() if logged[e]["_label_cost"] != -value]
        assert len(missing) <= status["late_rewards"]
        assert self.statuses <= {201, 503}
        return status


def test_kill_9_at_random_moments_loses_nothing(site, until):
    rng = random.Random()
    service = site.serve("--workers", 2, wait=0.3)
    with Load(service) as load:
        for victim in rng.sample(["worker", "learner", "all"] * 2, 6):
            learned = service.status()["learned"]
            until(lambda: service.status()["learned"] > learned)  # noqa: B023
            learner = until(lambda: {service.learner()} & {*service.command.children()}).pop()  # noqa: B023
            load.more(until, rng.randint(1, 25))
            if victim == "all":
                service.command.kill()
                load.services[0] = service = site.serve("--workers", 2, wait=0.3)
            else:
                workers = [pid for pid in service.command.children() if pid != learner]
                pid = learner if victim == "learner" else rng.choice(workers)
                os.kill(pid, signal.SIGKILL)
                until(lambda: pid not in service.command.children())  # noqa: B023
        load.more(until, 10)
    load.check(site, service)


def test_another_machine_takes_over_learning(site, until):
    first = site.serve(wait=0.3)
    assert first.learner() in first.command.children()
    second = site.serve(wait=0.3)
    with Load(first, second) as load:  # Half of the rewards go to the other one.
        until(lambda: second.status()["learned"] > 20)
        first.command.kill()
        load.services[0] = second
        until(lambda: second.learner() in second.command.children())
        load.more(until, 10)
    load.check(site, second)


def test_machines_may_start_together_on_an_empty_database(site, until):
    commands = [site.run("serve", site.state, "--port", 0) for _ in range(3)]
    until(lambda: all(command.output for command in commands))
    assert [command.output[:10] for command in commands] == ["Serving on"] * 3


def test_sigterm_answers_what_has_begun_and_then_exits(site, until):
    service = site.serve("--workers", 2, wait=0.3)
    body = b'{"eventId": "last", "actions": [{"id": "a", "features": []}]}'
    head = b"POST /personalizer/v1.0/rank HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
    with Load(service) as load, socket.create_connection(("127.0.0.1", service.port)) as slow:
        until(lambda: service.status()["learned"])
        slow.sendall(head + b"Content-Length: %d\r\n\r\n" % len(body))
        assert b" 100 " in slow.recv(1000)
        children = service.command.children()
        os.kill(service.command.pid, signal.SIGTERM)
        until(lambda: len(service.command.children()) < len(children))
        slow.sendall(body)
        assert b" 201 " in slow.recv(1000)
        assert service.command.wait() == 0
    assert "Traceback" not in service.command.output
    load.events["last"] = "a"
    load.check(site, site.serve())


def test_the_port_is_freed_when_only_the_first_process_is_killed(sqlite, until):
    service = sqlite.serve(wait=0.1)
    assert service.rank().status == 201
    os.kill(service.command.pid, signal.SIGKILL)

    def is_refused():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", service.port))

    until(is_refused)
    assert sqlite.serve().settled()["learned"] == 1


def test_rewards_around_the_end_of_the_wait_are_learned_or_counted_late(site):
    service = site.serve("--workers", 2, wait=0.5)
    sent = [(service.rank().body["eventId"], time.monotonic()) for _ in range(60)]
    for number, (event, ranked) in enumerate(sent):
        time.sleep(max(0, ranked + 0.4 + 0.008 * number - time.monotonic()))
        assert service.reward(event, 1).status == 204
    status = service.settled()
    assert status["rewards"] + status["late_rewards"] == status["learned"] == 60
    assert status["late_rewards"] > 0
    assert status["reward_sum"] == status["rewards"]


def test_a_reward_counts_from_its_arrival_until_the_learner_closes_the_event(site):
    from lmcts.serve._settings import Settings
    from lmcts.serve._storage import joining, tables

    service = site.serve(wait=3600)
    for event in ("on time", "late", "closed"):
        service.rank(eventId=event)
    service.stop()
    settings = Settings(1, 0.1, 0, (-1, 1), "earliest", 0.05, 30, "")
    events = tables.events
    with site.opened() as engine:

        def rows():
            with engine.connect() as connection:
                return {row.id: row for row in connection.execute(events.select())}

        def reward(event, delay):
            entry = joining.Rewarded(event, rows()[event].due + delay, [(None, 1)], (-1, 1))
            joining.commit(engine, [entry], settings)
            return rows()[event].rewards

        assert reward("on time", 0) == b"[1]"
        assert reward("late", 1e-3) is None
        closed = rows()["closed"].due
        with engine.begin() as connection:
            connection.execute(tables.service.update().values(closed=closed))
        assert reward("closed", -1) is None
        # To this process the learner's clock now seems an hour fast.
        joining.commit(engine, [joining.Decided("new", False, True, b"", b"")], settings)
        assert rows()["new"].due > closed


def test_a_full_disk_gets_503_until_there_is_room(sqlite, until):
    service = sqlite.serve(wait=0.3)

    def limit_files(size):
        for pid in service.command.children():
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with Load(service) as load:
        until(lambda: service.status()["learned"])
        limit_files(4096)
        answer = service.rank(eventId="refused")
        assert answer.refusal == (503, "ServiceUnavailable")
        assert service.reward("refused", 1).status == 503
        assert service.call("/health").status == 200
        until(lambda: "cannot learn" in service.command.output)
        limit_files(resource.RLIM_INFINITY)
        load.more(until, 10)
    assert load.check(sqlite, service)["decisions"] == len(load.events)
    assert "starting another" not in service.command.output


class Link:
    """Forwards a loopback port to the tests' database, until it is cut."""

    def __init__(self, url):
        parts = urlsplit(url)
        self._target = parts.hostname, parts.port or 5432
        self._listener = socket.create_server(("127.0.0.1", 0))
        here = f"{parts.netloc.rpartition('@')[0]}@127.0.0.1:{self._listener.getsockname()[1]}"
        self.url = parts._replace(netloc=here).geturl()
        self.is_cut = False
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                threading.Thread(target=self._forward, args=[near], daemon=True).start()

    def _forward(self, near):
        with suppress(OSError), near, socket.create_connection(self._target) as far:
            while True:
                for end in select.select([near, far], [], [])[0]:
                    if self.is_cut or not (data := end.recv(65536)):
                        return
                    (far if end is near else near).sendall(data)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


@pytest.fixture
def link(postgresql):
    link = Link(postgresql.database)
    yield link
    link.close()


def test_a_database_that_is_away_gets_503_until_it_is_back(postgresql, link, until):
    service = postgresql.serve(wait=0.3, database=link.url)
    with Load(service) as load:
        until(lambda: service.status()["learned"])
        link.is_cut = True
        for answer in (service.rank(), service.reward("e", 1), service.call("/status")):
            assert answer.refusal == (503, "ServiceUnavailable")
        assert service.call("/health").status == 200
        assert b"lmcts_database_up 0" in service.call("/metrics").body
        until(lambda: "cannot learn" in service.command.output)
        link.is_cut = False
        load.more(until, 10)
    load.check(postgresql, service)
    assert "starting another" not in service.command.output


def test_a_second_learner_cannot_learn_an_event_again(site, until):
    from lmcts.serve._learning.learner import Learner
    from lmcts.serve._settings import Settings

    service = site.serve(wait=0.1)
    with site.opened() as engine, engine.connect() as connection:
        stale = Learner(connection, Settings(1, 0.1, 0, (-1, 1), "earliest", 0.05, 30, ""))
        for _ in range(5):
            service.rank()
        service.settled()
        service.stop()
        stale.step()
        stale.publish(whole=True)
    assert site.serve().status()["learned"] == site.export()[1].observations == 5


def test_a_successor_replays_what_the_checkpoint_lacks_and_counts_it_once(site):
    from lmcts.serve._learning.learner import Learner
    from lmcts.serve._settings import Settings
    from lmcts.serve._storage.tables import checkpoint, events, model

    service = site.serve()
    for number in range(6):
        service.rank(eventId=f"e{number}", deferActivation=number == 4)
        service.reward(f"e{number}", 1)
    service.stop()
    with site.opened() as engine, engine.connect() as connection:

        def read(column):
            with connection.begin():
                return connection.scalars(column.table.select().with_only_columns(column)).all()

        learner = Learner(connection, Settings(1, 600, 0, (-1, 1), "earliest", 0.05, 30, ""))
        for number in range(6):
            with connection.begin():
                long_ago = events.update().values(due=number + 1)
                connection.execute(long_ago.where(events.c.id == f"e{number}"))
            learner.step()
            learner.publish(whole=False)
        assert (read(checkpoint.c.through), read(model.c.through)) == ([1], [6])
        while learner._delete_old():  # All are past their retention.
            pass
        assert sorted(read(events.c.due)) == [2, 3, 4, 5, 6]
    assert site.export()[1].observations == 5

    service = site.serve(wait=0.1)
    service.rank()
    expected = {"learned": 6, "not_activated": 1, "reward_sum": 5}
    assert service.settled().items() >= expected.items()
    assert site.export()[1].observations == 6


def test_large_events_are_learned_a_few_at_a_time(site):
    from lmcts.serve._settings import Settings
    from lmcts.serve._storage import event_log, joining

    site.serve().stop()
    settings = Settings(1, 600, 0, (-1, 1), "earliest", 0.05, 30, "")
    with site.opened() as engine:
        for number in range(6):
            entry = joining.Decided(f"e{number}", False, True, b" " * 2**20, b"")
            joining.commit(engine, [entry], settings)
        with engine.connect() as connection:
            end = event_log.batch_end(connection, 0, time.time() + 3600)
            assert [row.id for row in event_log.between(connection, 0, end)] == [
                "e0",
                "e1",
                "e2",
                "e3",
            ]
