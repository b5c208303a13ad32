"""The operator's routes: health, status, metrics and the page."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from importlib.resources import files
from typing import TypeVar
from urllib.parse import parse_qs

import msgspec
import sqlalchemy as sa
from prometheus_client import CONTENT_TYPE_LATEST

from lmcts.serve._http import columns
from lmcts.serve._http.metrics import Requests, Scrape
from lmcts.serve._http.routing import Call, Response, Route
from lmcts.serve._learning.replica import ModelReplica
from lmcts.serve._protocol.messages import PREFIX, ModelProperties, Refusal
from lmcts.serve._storage import event_log, service_totals, time_series
from lmcts.serve._storage.group_commit import GroupCommit
from lmcts.serve._storage.outages import FAILURES, PATIENCE, unavailable
from lmcts.serve._storage.tables import loops, own

_PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; img-src data:; frame-ancestors 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]

T = TypeVar("T")


class Status(service_totals.Totals):
    """docs/service.md says what each field means."""

    columns: columns.Columns


class MonitoringRoutes:
    def __init__(
        self, engine: sa.Engine, requests: Requests, replica: ModelReplica, committer: GroupCommit
    ) -> None:
        self._engine = engine
        self._requests = requests
        self._replica = replica
        self._committer = committer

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
        """Answers while a worker is alive. It needs no key, and does not ask the database."""
        return Response(200, b"ok", [(b"content-type", b"text/plain")])

    async def status(self, _: Call) -> Response:
        """The totals of the whole service. They survive restarts."""

        def read(connection: sa.Connection) -> Status:
            totals = msgspec.structs.asdict(service_totals.read(connection))
            latest = event_log.latest_requests(
                connection, columns.LATEST_REQUESTS, columns.LATEST_BYTES
            )
            return Status(**totals, columns=columns.compare(self._replica.adapter, latest))

        if stored := self._committer.store_refusals():
            await asyncio.wait([stored], timeout=1)
        return _json(await self._read(read))

    async def properties(self, _: Call) -> Response:
        """When the model was made or replaced, and when it last changed."""
        query = sa.select(loops.c.created, loops.c.modified).where(own(loops))
        times = await self._read(lambda connection: connection.execute(query).one())
        return _json(ModelProperties(*(datetime.fromtimestamp(each, UTC) for each in times)))

    async def history(self, call: Call) -> Response:
        """What the status page draws."""
        given = parse_qs(call.query.decode("latin-1"), keep_blank_values=True).get("hours", ["1"])
        if len(given) > 1 or given[0] not in map(str, range(1, time_series.MAX_HOURS + 1)):
            message = f"hours is {given[-1]!r}; expected 1 to {time_series.MAX_HOURS}"
            raise Refusal(400, "BadRequest", message)
        return _json(
            await self._read(lambda connection: time_series.read(connection, int(given[0])))
        )

    async def metrics(self, _: Call) -> Response:
        """Prometheus metrics."""
        try:
            totals = await self._read(service_totals.read)
        except Refusal:
            totals = None
        return _response(Scrape(self._requests, totals).text(), CONTENT_TYPE_LATEST)

    async def _read(self, query: Callable[[sa.Connection], T]) -> T:
        def connected() -> T:
            with self._engine.connect() as connection:
                return query(connection)

        try:
            return await asyncio.wait_for(asyncio.to_thread(connected), PATIENCE)
        except FAILURES:
            raise unavailable() from None


def constant(path: str, content: bytes, kind: str) -> Route:
    async def send(_: Call) -> Response:
        return _response(content, kind)

    return Route("GET", path, send)


def _response(content: bytes, kind: str) -> Response:
    return Response(200, content, [(b"content-type", kind.encode()), *_HEADERS])


def _json(value: object) -> Response:
    return _response(msgspec.json.encode(value), "application/json")
