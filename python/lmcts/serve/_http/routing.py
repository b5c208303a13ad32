"""The ASGI application: a table of routes, behind the key.

A web framework's layers would take longer than deciding does.
"""

import re
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lmcts.serve._http.access import Access
from lmcts.serve._http.metrics import ROUTES
from lmcts.serve._protocol.messages import MAX_BODY_BYTES, PREFIX, Refusal, expectation
from lmcts.serve._storage.outages import log

Headers = Sequence[tuple[bytes, bytes]]
JSON: Headers = [(b"content-type", b"application/json")]
EVENT_ID = "{eventId}"

# Later versions of the protocol moved the version from the path to the query, which is ignored. A
# client whose endpoint ends in a slash sends two.
_ANY_PREFIX = re.compile(r"/+personalizer/+(v1\.[01](-preview\.\d)?/+)?")
_EVENT_PATH = re.compile(rf"({re.escape(PREFIX)}(?:/multislot)?/events/)(.*)(/[a-z]+)", re.DOTALL)
_ERROR_HEADERS: dict[int, Headers] = {
    401: [
        (b"www-authenticate", b'Basic realm="lmcts: any user name, with the key as the password"')
    ],
    503: [(b"retry-after", b"1")],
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


class Call(NamedTuple):
    body: bytes
    event_id: str
    query: bytes


class Response(NamedTuple):
    status: int
    body: bytes = b""
    headers: Headers = ()


@dataclass(frozen=True)
class Route:
    """`takes` and `answers` are the types of its JSON bodies, for the description."""

    method: str
    path: str
    handler: Callable[[Call], Awaitable[Response]]
    takes: type | None = None
    answers: type | None = None


class Application:
    """`count` gets each answer's route, status and seconds, and `refused` each refused POST."""

    def __init__(
        self,
        routes: list[Route],
        key: str,
        count: Callable[[str, int, float], None],
        refused: Callable[[], None],
    ) -> None:
        self._routes = {route.path: route for route in routes}
        self._access = Access(key)
        self._count = count
        self._refused = refused
        self._next_log: dict[tuple[str, int, str], float] = {}

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        started, path, method = time.perf_counter(), scope["path"], scope["method"]
        verb = path.rpartition("/")[2]
        label = verb if verb in ROUTES else "other"
        route = None
        try:
            headers = dict(scope["headers"])
            if path != "/health":
                self._access.require(method, headers)
            route, event_id = self._find(path)
            if method != route.method:
                message = f"the method is {method}; expected {route.method}"
                raise Refusal(405, "OperationNotAllowed", message)
            body = await _body(headers, receive) if route.takes else b""
            status, body, fields = await route.handler(Call(body, event_id, scope["query_string"]))
        except Exception as error:
            if not isinstance(error, Refusal):
                log.exception("a request failed")
                error = Refusal(500, "InternalServerError", "the service's log has the cause")
            if method == "POST":
                self._note(label, error)
            status, body = error.status, error.body()
            fields = [
                *JSON,
                (b"x-ms-error-code", error.code.encode()),
                *_ERROR_HEADERS.get(status, ()),
            ]
            if route and status == 405:
                fields.append((b"allow", route.method.encode()))
        if status != 204:
            fields = [*fields, (b"content-length", b"%d" % len(body))]
        self._count(label, status, time.perf_counter() - started)
        await send({"type": "http.response.start", "status": status, "headers": fields})
        await send({"type": "http.response.body", "body": body})

    def _find(self, path: str) -> tuple[Route, str]:
        """The route, and the event's id if its path has one."""
        if EVENT_ID not in path and (route := self._routes.get(path)):
            return route, ""
        event_id = ""
        if prefix := _ANY_PREFIX.match(path):
            path = f"{PREFIX}/{path[prefix.end() :]}"
        if event := _EVENT_PATH.fullmatch(path):
            path, event_id = event[1] + EVENT_ID + event[3], event[2]
        if route := self._routes.get(path):
            return route, event_id
        topic = path.removeprefix(f"{PREFIX}/").partition("/")[0]
        message = "there is no such route; expected one that /openapi.json lists"
        if topic in _LEFT_OUT:
            message = f"lmcts does not support Personalizer's /{topic} routes; {_LEFT_OUT[topic]}"
        raise Refusal(404, "ResourceNotFound", message)

    def _note(self, label: str, refusal: Refusal) -> None:
        self._refused()
        kind, now = (label, refusal.status, refusal.code), time.monotonic()
        if now >= self._next_log.get(kind, 0):
            self._next_log[kind] = now + _LOG_SECONDS
            cause = f": {expectation(refusal.message)}" if refusal.status < 500 else ""
            log.warning("refused a request (%s, %d %s)%s", *kind, cause)


async def _body(headers: dict[bytes, bytes], receive: Any) -> bytes:
    """A body that announces too many bytes is refused unread, and any other at the limit."""
    chunks: list[bytes] = []
    size, more = 0, True
    if int(headers.get(b"content-length", 0)) <= MAX_BODY_BYTES:
        while more and size <= MAX_BODY_BYTES:
            message = await receive()
            if message["type"] != "http.request":
                raise Refusal(400, "BadRequest", "the connection closed; expected the body's end")
            chunks.append(message["body"])
            size, more = size + len(chunks[-1]), message["more_body"]
    if more or size > MAX_BODY_BYTES:
        message = f"the body is too large; expected at most {MAX_BODY_BYTES:,} bytes"
        raise Refusal(413, "PayloadSizeExceeded", message)
    return b"".join(chunks)
