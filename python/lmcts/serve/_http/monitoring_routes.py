"""The operator's routes: health, status, metrics and the page."""

import asyncio
from datetime import UTC, datetime
from functools import partial
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qs

import msgspec
import sqlalchemy as sa
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from lmcts.serve._http import columns
from lmcts.serve._http.metrics import Requests, Scrape
from lmcts.serve._http.routing import Call, Response, Route
from lmcts.serve._learning.replica import Replica
from lmcts.serve._protocol.messages import PREFIX, ModelProperties, Refusal
from lmcts.serve._settings import DEFAULT_LOOP, Settings
from lmcts.serve._storage import event_log, time_series, totals
from lmcts.serve._storage.group_commit import GroupCommit
from lmcts.serve._storage.outages import ask
from lmcts.serve._storage.store import Store

_PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_HEADERS = (
    (b"content-security-policy", b"default-src 'self'; img-src data:; frame-ancestors 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
)


class Status(totals.Totals):
    """docs/service.md says what each field means."""

    columns: columns.Columns
    settings: dict[str, Any]
    loop: str
    loops: list[str]


class MonitoringRoutes:
    def __init__(
        self,
        engine: sa.Engine,
        requests: dict[str, Requests],
        replica: Replica,
        committer: GroupCommit,
        settings: Settings,
    ) -> None:
        self._engine = engine
        self._ask = partial(ask, engine, replica.loop)
        self._requests = requests
        self._replica = replica
        self._committer = committer
        self._settings = msgspec.to_builtins(settings)
        del self._settings["model"], self._settings["replace-model"]  # They only start it.

    def routes(self) -> list[Route]:
        folder = files("lmcts.serve._http") / "page"
        return [
            Route("GET", "/health", self.health),
            Route("GET", "/status", self.status, answers=Status),
            Route("GET", f"{PREFIX}/status", self.status, answers=Status),
            Route("GET", f"{PREFIX}/model/properties", self.properties, answers=ModelProperties),
            Route("GET", "/status/history", self.history, answers=time_series.History),
            Route("GET", "/metrics", self.metrics),
            *(
                constant(path, (folder / name).read_bytes(), f"{kind}; charset=utf-8")
                for path, (name, kind) in _PAGE.items()
            ),
        ]

    async def health(self, _: Call) -> Response:
        """Answers while a worker is alive. It does not ask the database."""
        return _response(b"ok", "text/plain")

    async def status(self, _: Call) -> Response:
        """The loop's totals on all machines, which survive restarts, and its lift."""

        def read(store: Store) -> Status:
            now = msgspec.structs.asdict(totals.read(store))
            latest = event_log.latest_requests(store, columns.LATEST_REQUESTS, columns.LATEST_BYTES)
            compared = columns.compare(self._replica.model, latest)
            names: dict[str, Any] = {"loop": store.loop, "loops": list(self._requests)}
            return Status(**now, **names, columns=compared, settings=self._settings)

        if stored := self._committer.store_refusals():
            await asyncio.wait([stored], timeout=1)
        return _json(await self._ask(read))

    async def properties(self, _: Call) -> Response:
        """When the model was made or replaced, and when it last changed."""
        [times] = await self._ask(
            Store.rows, "SELECT created, modified FROM loops WHERE loop = :loop"
        )
        return _json(ModelProperties(*(datetime.fromtimestamp(each, UTC) for each in times)))

    async def history(self, call: Call) -> Response:
        """What the status page draws."""
        given = parse_qs(call.query.decode("latin-1"), keep_blank_values=True).get("hours", ["1"])
        if len(given) > 1 or given[0] not in map(str, range(1, time_series.MAX_HOURS + 1)):
            message = f"hours is {given[-1]!r}; expected 1 to {time_series.MAX_HOURS}"
            raise Refusal(400, "BadRequest", message)
        return _json(await self._ask(time_series.read, int(given[0])))

    async def metrics(self, _: Call) -> Response:
        """Prometheus metrics. The default loop's route has those of all loops."""
        own = self._replica.loop
        requests = self._requests if own == DEFAULT_LOOP else {own: self._requests[own]}
        try:
            found = {loop: await ask(self._engine, loop, totals.read) for loop in requests}
        except Refusal:
            found = {}
        return _response(generate_latest(Scrape(requests, found)), CONTENT_TYPE_LATEST)


def constant(path: str, content: bytes, kind: str) -> Route:
    async def send(_: Call) -> Response:
        return _response(content, kind)

    return Route("GET", path, send)


def _response(content: bytes, kind: str) -> Response:
    return Response(200, content, ((b"content-type", kind.encode()), *_HEADERS))


def _json(value: object) -> Response:
    return _response(msgspec.json.encode(value), "application/json")
