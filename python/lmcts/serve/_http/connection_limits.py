"""Limits on how many connections a worker holds, and on how slowly a client may send.

uvicorn has no time limit before a request is whole, and counts but keeps surplus connections.
"""

import resource
import time
from collections.abc import Iterable
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from lmcts.serve._protocol.messages import MAX_BODY_BYTES

MAX_CONNECTIONS = 1024
REQUEST_SECONDS = 10
"""From a connection's start or a request's first byte, to that request's last."""

IDLE_SECONDS = 75
"""From a request's last byte to the next one's first: longer than common proxies wait."""

_OTHER_FILES = 64


def allow_enough_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 4 * MAX_CONNECTIONS
    if 0 <= soft < wanted:
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard)
        )
    if (files := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) >= 0:
        LimitedConnection.most = min(MAX_CONNECTIONS, max(files - _OTHER_FILES, 1))


def close_overdue(connections: Iterable[Any]) -> None:
    now = time.monotonic()
    for connection in [each for each in connections if now > each.since + each.patience]:
        connection.drop()


class LimitedConnection(HttpToolsProtocol):
    most = MAX_CONNECTIONS

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.since, self.patience, self._received = time.monotonic(), REQUEST_SECONDS, 0
        if len(self.connections) > self.most:
            # The one that has kept the worker waiting longest makes room. It may be this one.
            waited_for: list[Any] = [c for c in self.connections if not _is_being_answered(c)]
            min(waited_for, key=lambda connection: connection.since).drop()

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        super().data_received(data)
        # Headers have no limit of their own. A body that is too large is refused sooner.
        is_in_headers = self.cycle is None or self.cycle.scope is not self.scope
        if self._received > MAX_BODY_BYTES and is_in_headers:
            self.drop()

    def on_message_begin(self) -> None:
        self.since, self.patience = time.monotonic(), REQUEST_SECONDS
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self.patience, self._received = IDLE_SECONDS, 0
        super().on_message_complete()

    def drop(self) -> None:
        self.connections.discard(self)
        self.transport.abort()


def _is_being_answered(connection: Any) -> bool:
    is_whole = connection.patience == IDLE_SECONDS
    return is_whole and not connection.cycle.response_complete and not connection.flow.write_paused
