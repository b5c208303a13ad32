"""A process that answers requests."""

import socket
import sys
from collections.abc import Callable
from functools import partial

import msgspec
import sqlalchemy as sa
import uvicorn

from lmcts.serve._http import connection, openapi
from lmcts.serve._http.data_routes import DataRoutes
from lmcts.serve._http.decision_routes import DecisionRoutes
from lmcts.serve._http.long_decisions import LongDecisions
from lmcts.serve._http.metrics import Requests
from lmcts.serve._http.monitoring_routes import MonitoringRoutes, constant
from lmcts.serve._http.routing import Application, Loop
from lmcts.serve._learning.replica import Replica, follow
from lmcts.serve._settings import Service
from lmcts.serve._storage import connections
from lmcts.serve._storage.group_commit import GroupCommit
from lmcts.serve._storage.outages import PATIENCE


def run(
    listener: socket.socket,
    requests: dict[str, Requests],
    number: int,
    url: sa.URL,
    service: Service,
    stopping: Callable[[], bool],
) -> None:
    """Serve until SIGTERM, and then finish the requests that have begun."""
    sys.setswitchinterval(0.001)  # A request waits for each busy thread this long, many times over.
    connection.allow_enough_files()
    engine = connections.connect(url)
    replicas = {name: Replica(name) for name in service.loops}
    follow(engine, replicas)

    loops, committers, description = {}, [], b""
    for name, settings in service.loops.items():
        replica, committer = replicas[name], GroupCommit(engine, name, settings)
        long = LongDecisions(replica)
        routes = DecisionRoutes(engine, replica, committer, long, settings).routes()
        routes += DataRoutes(engine, name, long).routes()
        routes += MonitoringRoutes(engine, requests, replica, committer, settings).routes()
        description = description or msgspec.json.encode(
            openapi.describe(routes, list(service.loops), bool(service.key))
        )
        routes.append(constant("/openapi.json", description, "application/json"))
        loops[name] = Loop(routes, partial(requests[name].add, number), committer.count_refusal)
        committers.append(committer)

    config = uvicorn.Config(
        Application(loops, service.key),
        http=connection.Connection,
        lifespan="off",
        ws="none",
        access_log=False,
        log_config=None,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=3 * connection.IDLE_SECONDS,  # So that `drop_overdue` comes first.
        timeout_graceful_shutdown=int(PATIENCE) + 2,
    )
    _Server(config, committers, stopping).run([listener])


class _Server(uvicorn.Server):
    def __init__(
        self, config: uvicorn.Config, committers: list[GroupCommit], stopping: Callable[[], bool]
    ) -> None:
        super().__init__(config)
        self._committers = committers
        self._stopping = stopping

    async def on_tick(self, counter: int) -> bool:
        """Ten times a second. It also hears a signal that came before uvicorn took them over."""
        if counter % 10 == 0:
            connection.drop_overdue(self.server_state.connections)
            for committer in self._committers:
                committer.store_refusals()
        return await super().on_tick(counter) or self._stopping()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        for stored in filter(None, [each.store_refusals() for each in self._committers]):
            await stored
