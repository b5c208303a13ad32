"""The first process: it prepares the database, forks the others, and replaces any that dies.

Forking, after everything is imported, brings a replacement up in a fraction of a second. This
process has no threads and no open connection by then.
"""

import gc
import ipaddress
import logging
import multiprocessing
import os
import signal
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.process import BaseProcess
from pathlib import Path

import sqlalchemy as sa

from lmcts.serve._http import worker
from lmcts.serve._http.metrics import Requests
from lmcts.serve._learning import learner, models
from lmcts.serve._settings import DEFAULT_LOOP, Service
from lmcts.serve._storage import connections, election
from lmcts.serve._storage.outages import PATIENCE, log
from lmcts.serve._storage.store import Store

Job = Callable[[Callable[[], bool]], None]
"""Runs until its argument says that it is time to stop."""

_TICK_SECONDS = 0.1
_LONGEST_FREEZE = election.SILENCE + 5
"""A child that is stopped for so many seconds is killed, since it may hold a lock."""


def serve(folder: Path, service: Service) -> None:
    machine = service.machine
    url = connections.address(folder, machine.database)
    starts = {}
    for loop, settings in service.loops.items():
        with _naming(loop):
            starts[loop] = models.read_start(settings)
    with _listen(machine.host, machine.port, bool(service.key)) as listener:
        if not machine.database:
            _prepare_folder(folder)
        _prepare_database(url, service, starts)
        starts.clear()

        logging.basicConfig(format="%(asctime)s %(processName)s[%(process)d]: %(message)s")
        logging.captureWarnings(True)
        log.setLevel(logging.INFO)
        requests = {loop: Requests(machine.workers) for loop in service.loops}
        name = f"{time.time_ns():x}"

        def learn(place: int, loop: str, stopping: Callable[[], bool]) -> None:
            listener.close()
            learner.run(url, loop, place, name, service.loops[loop], stopping)

        jobs: dict[str, Job] = {}
        for place, loop in enumerate([DEFAULT_LOOP, *sorted(set(service.loops) - {DEFAULT_LOOP})]):
            jobs[f"learner-{loop}"] = partial(learn, place, loop)
        for number in range(machine.workers):
            jobs[f"worker-{number}"] = partial(worker.run, listener, requests, number, url, service)
        supervisor = _Supervisor(jobs)
        address, port = listener.getsockname()[:2]
        address = f"[{address}]" if ":" in address else address
        print(f"Serving on http://{address}:{port} from {connections.name(url)}", flush=True)
        try:
            supervisor.run(partial(connections.tend_disk, url))
        finally:
            listener.close()
            supervisor.stop()
    connections.leave(url)


def _prepare_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file; expected a folder for the service's state")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for file in folder.glob(f"{connections.FILE_NAME}*"):
        with suppress(OSError):  # It may have gone since, or be another user's.
            file.chmod(0o600)


def _prepare_database(url: sa.URL, service: Service, starts: dict[str, models.Start]) -> None:
    """No loop's model is replaced unless all loops can start."""
    connections.tend_disk(url)
    with connections.opened(url) as engine:
        connections.require_supported(engine)
        connections.migrate(engine)
        new = []
        for loop, settings in service.loops.items():
            with Store(engine, loop) as store, _naming(loop):
                new += [loop] * models.must_start(store, starts[loop], settings)
        for loop in new:
            with Store(engine, loop) as store:
                models.start_from(store, starts[loop])


@contextmanager
def _naming(loop: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        if loop == DEFAULT_LOOP:
            raise
        raise ValueError(f"loop {loop!r}: {error}") from None


def _listen(host: str, port: int, has_key: bool) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not has_key and not ipaddress.ip_address(address[0]).is_loopback:
            raise ValueError(
                f"--host {host} would let other machines in; set LMCTS_API_KEY to the key that "
                "they must send"
            )
        return socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise OSError(f"cannot listen on {host!r}, port {port}: {error.strerror}") from None


class _Supervisor:
    def __init__(self, jobs: dict[str, Job]) -> None:
        self._jobs = jobs
        self._children: dict[str, BaseProcess] = {}
        self._frozen_ticks: Counter[str] = Counter()
        self._pid = os.getpid()
        self._signalled = False
        # Children inherit the handler, and each has its own copy of the flag.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(self, "_signalled", True))

    def run(self, each_tick: Callable[[], None]) -> None:
        gc.freeze()  # Spares requests the pauses of collections that walk every imported module.
        gc.set_threshold(50_000)  # Requests and events make many containers, and hardly a cycle.
        forking = multiprocessing.get_context("fork")
        while not self._signalled:
            for name, job in self._jobs.items():
                child = self._children.get(name)
                if child and not child.is_alive() and not self._signalled:
                    log.warning("%s ended with status %s; starting another", name, child.exitcode)
                    child = None
                if child is None:
                    self._children[name] = forking.Process(None, job, name, [self._should_stop])
                    self._children[name].start()
                else:
                    self._kill_if_frozen(name, child)
            each_tick()
            time.sleep(_TICK_SECONDS)

    def _kill_if_frozen(self, name: str, child: BaseProcess) -> None:
        stopped = None
        with suppress(ChildProcessError, AttributeError):  # macOS has waitid from Python 3.13.
            stopped = os.waitid(os.P_PID, child.pid or 0, os.WSTOPPED | os.WNOHANG | os.WNOWAIT)
        self._frozen_ticks[name] = self._frozen_ticks[name] + 1 if stopped else 0
        if self._frozen_ticks[name] * _TICK_SECONDS >= _LONGEST_FREEZE:
            child.kill()

    def _should_stop(self) -> bool:
        """Asked by children. An orphan stops too, so that it frees the port."""
        return self._signalled or os.getppid() != self._pid

    def stop(self) -> None:
        deadline = time.monotonic() + 2 * PATIENCE
        for child in self._children.values():
            child.terminate()
        for child in self._children.values():
            # A signal that arrives during the fork itself is dropped, so it is sent until heard.
            while child.is_alive() and time.monotonic() < deadline:
                child.join(1)
                child.terminate()
            child.kill()
            child.join()
