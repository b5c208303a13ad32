"""A process that answers requests."""

import socket
import sys
from collections.abc import Callable
from functools import partial

import msgspec
import sqlalchemy as sa
import uvicorn

from lmcts.serve._http import connection_limits, openapi
from lmcts.serve._http.decision_routes import DecisionRoutes
from lmcts.serve._http.metrics import Requests
from lmcts.serve._http.monitoring_routes import MonitoringRoutes, constant
from lmcts.serve._http.routing import Application
from lmcts.serve._learning.replica import ModelReplica
from lmcts.serve._settings import Settings
from lmcts.serve._storage import connections
from lmcts.serve._storage.group_commit import GroupCommit
from lmcts.serve._storage.outages import PATIENCE


def run(
    listener: socket.socket,
    requests: Requests,
    number: int,
    url: sa.URL,
    settings: Settings,
    stopping: Callable[[], bool],
) -> None:
    """Serve until SIGTERM, and then finish the requests that have begun."""
    sys.setswitchinterval(0.001)  # A request waits for each busy thread this long, many times over.
    connection_limits.allow_enough_files()
    engine = connections.connect(url)
    replica, committer = ModelReplica(engine), GroupCommit(engine, settings)
    replica.start()

    routes = DecisionRoutes(replica, committer, settings).routes()
    routes += MonitoringRoutes(engine, requests, replica, committer).routes()
    description = msgspec.json.encode(openapi.describe(routes, bool(settings.key)))
    routes.append(constant("/openapi.json", description, "application/json"))

    config = uvicorn.Config(
        Application(routes, settings.key, partial(requests.add, number), committer.count_refusal),
        http=connection_limits.LimitedConnection,
        lifespan="off",
        ws="none",
        access_log=False,
        log_config=None,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=connection_limits.IDLE_SECONDS,
        timeout_graceful_shutdown=int(PATIENCE) + 2,
    )
    _Server(config, committer, stopping).run([listener])


class _Server(uvicorn.Server):
    def __init__(
        self, config: uvicorn.Config, committer: GroupCommit, stopping: Callable[[], bool]
    ) -> None:
        super().__init__(config)
        self._committer = committer
        self._stopping = stopping

    async def on_tick(self, counter: int) -> bool:
        """Ten times a second. It also hears a signal that came before uvicorn took them over."""
        if counter % 10 == 0:
            connection_limits.close_overdue(self.server_state.connections)
            self._committer.store_refusals()
        return await super().on_tick(counter) or self._stopping()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        if stored := self._committer.store_refusals():
            await stored
