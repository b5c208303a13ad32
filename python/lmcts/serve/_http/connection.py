"""What uvicorn's connections lack: limits on their number and on how slowly a client may send.

uvicorn also loses the body of a request that offers HTTP/2, as Java's client does, and the answer
to a client that has shut its own side.
"""

import resource
import time
from collections.abc import Iterable
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from lmcts.serve._protocol.messages import MAX_BODY_BYTES

MAX_CONNECTIONS = 1024
REQUEST_SECONDS = 10
"""From a connection's start or a request's first byte, to that request's last."""

IDLE_SECONDS = 75
"""From one request's first byte to the next one's: longer than common proxies wait."""

_OTHER_FILES = 64


def allow_enough_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < (wanted := 4 * MAX_CONNECTIONS):
        soft = wanted if hard < 0 else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        Connection.most = min(MAX_CONNECTIONS, max(soft - _OTHER_FILES, 1))


def drop_overdue(connections: Iterable[Any]) -> None:
    now = time.monotonic()
    for connection in [each for each in connections if now > each.since + each.patience]:
        connection.drop()


class Connection(HttpToolsProtocol):
    most = MAX_CONNECTIONS

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.since, self.patience, self._header_bytes = time.monotonic(), REQUEST_SECONDS, 0
        if len(self.connections) > self.most:
            # The one that has kept the worker waiting longest makes room. It may be this one.
            everyone: set[Any] = self.connections
            waited_for = (c for c in everyone if c.flow.write_paused or not c.is_owed_an_answer())
            min(waited_for, key=lambda each: each.since).drop()

    def is_owed_an_answer(self) -> bool:
        return self.patience == IDLE_SECONDS and not self.cycle.response_complete

    def drop(self) -> None:
        self.connections.discard(self)
        self.transport.abort()

    def eof_received(self) -> Any:
        """Whether to stay open."""
        if stays := self.is_owed_an_answer():
            self.cycle.keep_alive = False
        return stays

    def data_received(self, data: bytes) -> None:
        self._header_bytes += len(data)
        try:
            while data:
                data = self._parse(data)
        except httptools.HttpParserError:
            self.send_400_response("The request is malformed; expected HTTP/1.1.")
        if self._header_bytes > MAX_BODY_BYTES:
            self.drop()

    def _parse(self, data: bytes) -> bytes:
        """The parser stops at an offer. This then returns the request without it, to parse anew."""
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as offer:
            lines = [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
            if len(lines) == len(self.headers):  # It is a CONNECT.
                raise httptools.HttpParserError from None
            start = b"%b %b HTTP/1.1" % (self.parser.get_method(), self.url)
            self.parser = httptools.HttpRequestParser(self)
            return b"\r\n".join([start, *lines, b"", data[offer.args[0] :]])
        return b""

    def on_message_begin(self) -> None:
        self.since, self.patience = time.monotonic(), REQUEST_SECONDS
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            self.patience, self._header_bytes = IDLE_SECONDS, 0
            super().on_message_complete()
