"""The ASGI application: each loop's table of routes, behind the key.

A web framework's layers would take longer than deciding does.
"""

import re
import time
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from lmcts.serve._http.access import Access
from lmcts.serve._http.metrics import ROUTES
from lmcts.serve._protocol.messages import MAX_BODY_BYTES, PREFIX, Refusal, expectation
from lmcts.serve._settings import DEFAULT_LOOP
from lmcts.serve._storage.outages import log

Headers = tuple[tuple[bytes, bytes], ...]
JSON = ((b"content-type", b"application/json"),)
PARAMETER = re.compile(r"\{(\w+)\}")
"""A route's path has at most one."""

_LOOP = re.compile(r"/+loops/([^/]*)(.*)", re.DOTALL)
# Later versions of the protocol moved the version from the path to the query, which is ignored. A
# client whose endpoint ends in a slash sends two.
_ANY_PREFIX = re.compile(r"/+personalizer/+(v1\.[01](-preview\.\d)?/+)?")
_ERROR_HEADERS = {
    401: (b"www-authenticate", b'Basic realm="lmcts: any user name, with the key as the password"'),
    503: (b"retry-after", b"1"),
}
_LEFT_OUT = {
    "configurations": "the flags of `lmcts serve` set the service up",
    "evaluations": "use `lmcts export` and `lmcts evaluate`",
    "featureImportances": "use `lmcts export` and `lmcts explain`",
    "logs": "use `lmcts export`, or --retention-days to delete events",
    "model": "use `lmcts export` to get the model, and --model to set it",
}
_LOG_SECONDS = 10
"""Refusals of one kind are logged once in this time."""


class Call(msgspec.Struct, gc=False):
    body: bytes
    kind: Any
    """What the body should be."""
    key: str
    """The path's parameter."""
    query: bytes


class Response(msgspec.Struct, gc=False):
    status: int
    body: bytes = b""
    headers: Headers = ()


class Route(NamedTuple):
    """`takes` and `answers` are the types of its JSON bodies."""

    method: str
    path: str
    handler: Callable[[Call], Awaitable[Response]]
    takes: type | None = None
    answers: type | None = None
    most_bytes: int = MAX_BODY_BYTES


class Loop:
    """`count` gets each answer's route, status and seconds, and `refused` each refused change."""

    def __init__(
        self,
        routes: list[Route],
        count: Callable[[str, int, float], None],
        refused: Callable[[], None],
    ) -> None:
        self.count, self.refused = count, refused
        self._fixed = {route.path: route for route in routes if "{" not in route.path}
        self._open = [(PARAMETER.split(r.path), r) for r in routes if "{" in r.path]

    def find(self, path: str) -> tuple[Route, str]:
        """The route, and its parameter."""
        if path not in self._fixed and (prefix := _ANY_PREFIX.match(path)):
            path = f"{PREFIX}/{path[prefix.end() :]}"
        if route := self._fixed.get(path):
            return route, ""
        for (head, _, tail), route in self._open:
            if path.startswith(head) and path[len(head) :].endswith(tail):
                return route, path[len(head) : len(path) - len(tail)]
        topic = path.removeprefix(f"{PREFIX}/").partition("/")[0]
        message = "there is no such route; expected one that /openapi.json lists"
        if topic in _LEFT_OUT:
            message = f"lmcts does not support Personalizer's /{topic} routes; {_LEFT_OUT[topic]}"
        raise Refusal(404, "ResourceNotFound", message)


class Application:
    def __init__(self, loops: dict[str, Loop], key: str) -> None:
        self._loops = loops
        self._access = Access(key)
        self._next_log: dict[tuple[str, int, str], float] = {}

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        response = await self._answer(scope, receive)
        status, body, headers = response.status, response.body, response.headers
        if status != 204:
            headers += ((b"content-length", b"%d" % len(body)),)
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _answer(self, scope: Any, receive: Any) -> Response:
        started, path, method = time.perf_counter(), scope["path"], scope["method"]
        headers = dict(scope["headers"])
        verb = path.rpartition("/")[2]
        label = verb if verb in ROUTES and method == "POST" else "other"
        name, own_path = prefix.groups() if (prefix := _LOOP.match(path)) else (DEFAULT_LOOP, path)
        loop, route = self._loops.get(name) or self._loops[DEFAULT_LOOP], None
        try:
            if path != "/health":
                self._access.require(method, headers)
            if name not in self._loops:
                message = f"there is no loop {name[:64]!r}; expected one of "
                raise Refusal(404, "ResourceNotFound", message + ", ".join(self._loops))
            route, key = loop.find(own_path or "/")
            if method != route.method:
                message = f"the method is {method}; expected {route.method}"
                raise Refusal(405, "OperationNotAllowed", message)
            body = await _body(headers, receive, route.most_bytes) if route.takes else b""
            response = await route.handler(Call(body, route.takes, key, scope["query_string"]))
            if not own_path:  # The page's links are relative.
                response = Response(308, b"", ((b"location", f"{quote(name)}/".encode()),))
        except Exception as error:
            if not isinstance(error, Refusal):
                log.exception("a request failed")
                error = Refusal(500, "InternalServerError", "the service's log has the cause")
            if method != "GET":
                loop.refused()
                self._note(label, error)
            fields = [*JSON, (b"x-ms-error-code", error.code.encode())]
            if error.status in _ERROR_HEADERS:
                fields.append(_ERROR_HEADERS[error.status])
            if route and error.status == 405:
                fields.append((b"allow", route.method.encode()))
            response = Response(error.status, error.body(), tuple(fields))
        loop.count(label, response.status, time.perf_counter() - started)
        return response

    def _note(self, label: str, refusal: Refusal) -> None:
        kind, now = (label, refusal.status, refusal.code), time.monotonic()
        if now >= self._next_log.get(kind, 0):
            self._next_log[kind] = now + _LOG_SECONDS
            cause = f": {expectation(refusal.message)}" if refusal.status < 500 else ""
            log.warning("refused a request (%s, %d %s)%s", *kind, cause)


async def _body(headers: dict[bytes, bytes], receive: Any, most: int) -> bytes:
    """One that announces too many bytes is refused unread, and any other at the limit."""
    chunks: list[bytes] = []
    size, more = 0, True
    if int(headers.get(b"content-length", 0)) <= most:
        while more and size <= most:
            message = await receive()
            if message["type"] != "http.request":
                raise Refusal(400, "BadRequest", "the connection closed; expected more body")
            chunks.append(message["body"])
            size, more = size + len(chunks[-1]), message["more_body"]
    if more or size > most:
        message = f"the body is too large; expected at most {most:,} bytes"
        raise Refusal(413, "PayloadSizeExceeded", message)
    return b"".join(chunks)
