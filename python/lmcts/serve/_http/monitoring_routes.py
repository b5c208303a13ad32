"""The operator's routes: health, status, metrics and the page."""

import asyncio
from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Annotated, TypeVar

import msgspec
import sqlalchemy as sa
from fastapi import FastAPI, Query, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from lmcts.serve._http import openapi
from lmcts.serve._http.metrics import Requests, Scrape
from lmcts.serve._protocol.messages import Refusal
from lmcts.serve._storage import service_totals, time_series
from lmcts.serve._storage.outages import FAILURES, PATIENCE, unavailable

_PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

T = TypeVar("T")


async def health() -> Response:
    """Answers while a worker is alive. It needs no key, and does not ask the database."""
    return PlainTextResponse("ok")


class MonitoringRoutes:
    def __init__(self, engine: sa.Engine, requests: Requests) -> None:
        self._engine = engine
        self._requests = requests

    def add_to(self, app: FastAPI) -> None:
        app.add_api_route("/status", self.status, **openapi.get(service_totals.Status))
        app.add_api_route("/status/history", self.history, **openapi.get(time_series.History))
        app.add_api_route("/metrics", self.metrics, response_class=PlainTextResponse)
        for path, (name, kind) in _PAGE.items():
            app.add_api_route(path, _file(name, kind), include_in_schema=False)

    async def status(self) -> Response:
        """The totals of the whole service. They survive restarts."""
        return _json(await self._read(service_totals.read))

    async def history(
        self, hours: Annotated[int, Query(ge=1, le=time_series.MAX_HOURS)] = 1
    ) -> Response:
        """What the status page draws."""
        return _json(await self._read(lambda connection: time_series.read(connection, hours)))

    async def metrics(self) -> Response:
        """Prometheus metrics."""
        try:
            status = await self._read(service_totals.read)
        except Refusal:
            status = None
        return Response(Scrape(self._requests, status).text(), 200, _HEADERS, CONTENT_TYPE_LATEST)

    async def _read(self, query: Callable[[sa.Connection], T]) -> T:
        def connected() -> T:
            with self._engine.connect() as connection:
                return query(connection)

        try:
            return await asyncio.wait_for(asyncio.to_thread(connected), PATIENCE)
        except FAILURES:
            raise unavailable() from None


def _json(value: object) -> Response:
    return Response(msgspec.json.encode(value), 200, _HEADERS, "application/json")


def _file(name: str, kind: str) -> Callable[[], Awaitable[Response]]:
    content = (files("lmcts.serve._http") / "page" / name).read_bytes()

    async def send() -> Response:
        return Response(content, 200, _HEADERS, kind)

    return send
