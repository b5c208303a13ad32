"""Who may call: whoever has the key, or without one the programs on this machine."""

import base64
import hashlib
import hmac
import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from lmcts.serve._protocol.messages import KEY_HEADER, Refusal

_KEY_HEADER = KEY_HEADER.lower().encode()


class Access:
    def __init__(self, key: str) -> None:
        # Digests have one length, so comparing them does not give away the key's.
        self._digest = hashlib.sha256(key.encode()).digest() if key else None

    def require(self, method: str, headers: dict[bytes, bytes]) -> None:
        if self._digest is None:
            # A page in the operator's browser can reach loopback too: by posting across sites, or
            # under a name of its own that it points here.
            posted_by_a_page = method != "GET" and b"origin" in headers
            if posted_by_a_page or not _is_loopback(headers.get(b"host", b"localhost")):
                message = "LMCTS_API_KEY is not set; expected a program that calls localhost"
                raise Refusal(403, "InvalidApiAccess", message)
            return
        given = headers.get(_KEY_HEADER)
        # A browser sends its sign-in with requests that other sites start, so that only reads.
        if given is None and method == "GET":
            given = _password(headers.get(b"authorization", b""))
        if not hmac.compare_digest(hashlib.sha256(given or b"").digest(), self._digest):
            message = f"the key is missing or wrong; expected the service's in {KEY_HEADER}"
            raise Refusal(401, "Unauthorized", message)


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
