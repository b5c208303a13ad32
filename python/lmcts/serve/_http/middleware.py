"""What every request passes first: the key, the protocol's versions, and the request count."""

import base64
import hashlib
import hmac
import ipaddress
import re
import time
from collections.abc import Callable
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lmcts.serve._http.metrics import ROUTES
from lmcts.serve._protocol.messages import KEY_HEADER, PREFIX, Refusal

# Later versions of the protocol moved the version from the path to the query, which is ignored.
_ANY_PREFIX = re.compile(r"/personalizer/(v1\.[01](-preview\.\d)?/)?")
_KEY_HEADER = KEY_HEADER.lower().encode()
_HEADERS = {
    401: {"WWW-Authenticate": 'Basic realm="lmcts: any user name, with the key as the password"'},
    503: {"Retry-After": "1"},
}


def refuse(refusal: Refusal) -> Response:
    headers = {"x-ms-error-code": refusal.code, **_HEADERS.get(refusal.status, {})}
    return Response(refusal.body(), refusal.status, headers, "application/json")


class Gate:
    def __init__(self, app: ASGIApp, key: str, count: Callable[[str, int, float], None]) -> None:
        self._app = app
        # Digests have one length, so comparing them does not give away the key's.
        self._digest = hashlib.sha256(key.encode()).digest() if key else None
        self._count = count

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, path = time.perf_counter(), scope["path"]
        verb = path.rpartition("/")[2]

        async def send_counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = verb if verb in ROUTES else "other"
                self._count(route, message["status"], time.perf_counter() - started)
            await send(message)

        if prefix := _ANY_PREFIX.match(path):
            scope["path"] = f"{PREFIX}/{path[prefix.end() :]}"
        refusal = None if path == "/health" else self._refusal(scope)
        await (refuse(refusal) if refusal else self._app)(scope, receive, send_counted)

    def _refusal(self, scope: Scope) -> Refusal | None:
        headers = dict(scope["headers"])
        if self._digest is None:
            # A page in the operator's browser can reach loopback too: by posting across sites, or
            # under a name of its own that it points here.
            posted_by_a_page = scope["method"] != "GET" and b"origin" in headers
            if posted_by_a_page or not _is_loopback(headers.get(b"host", b"localhost")):
                message = "without LMCTS_API_KEY, only programs that call localhost are answered"
                return Refusal(403, "InvalidApiAccess", message)
            return None
        given = headers.get(_KEY_HEADER)
        # A browser sends its sign-in with requests that other sites start, so that only reads.
        if given is None and scope["method"] == "GET":
            given = _password(headers.get(b"authorization", b""))
        if hmac.compare_digest(hashlib.sha256(given or b"").digest(), self._digest):
            return None
        return Refusal(401, "Unauthorized", f"expected the service's key in {KEY_HEADER}")


def _password(authorization: bytes) -> bytes | None:
    scheme, _, value = authorization.partition(b" ")
    if scheme.lower() == b"bearer":
        return value
    try:
        return base64.b64decode(value).partition(b":")[2] if scheme.lower() == b"basic" else None
    except ValueError:
        return None


@lru_cache(maxsize=16)
def _is_loopback(host: bytes) -> bool:
    try:
        name = urlsplit(f"//{host.decode()}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
