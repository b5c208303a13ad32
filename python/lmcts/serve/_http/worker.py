"""A process that answers requests."""

import socket
from collections.abc import Callable
from functools import partial
from typing import Any

import sqlalchemy as sa
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from lmcts.serve._http import openapi
from lmcts.serve._http.decision_routes import DecisionRoutes
from lmcts.serve._http.metrics import Requests
from lmcts.serve._http.middleware import Gate, refuse
from lmcts.serve._http.monitoring_routes import MonitoringRoutes, health
from lmcts.serve._learning.models import ModelReplica
from lmcts.serve._protocol.messages import PREFIX, Refusal
from lmcts.serve._settings import Settings
from lmcts.serve._storage import connections
from lmcts.serve._storage.group_commit import GroupCommit
from lmcts.serve._storage.outages import PATIENCE, log

_LEFT_OUT = {
    "configurations": "the flags of `lmcts serve` set the service up",
    "evaluations": "use `lmcts export` and `lmcts evaluate`",
    "featureImportances": "use `lmcts export` and `lmcts explain`",
    "logs": "use `lmcts export`, or --retention-days to delete events",
    "model": "use `lmcts export` to get the model, and --model to set it",
}


def run(
    listener: socket.socket,
    requests: Requests,
    number: int,
    url: sa.URL,
    settings: Settings,
    stopping: Callable[[], bool],
) -> None:
    """Serve until SIGTERM, and then finish the requests that have begun."""
    engine = connections.connect(url)
    replica = ModelReplica(engine)
    replica.start()

    # FastAPI's pages for the description load scripts from other hosts.
    app = FastAPI(docs_url=None, redoc_url=None, redirect_slashes=False)
    app.add_api_route("/health", health, response_class=PlainTextResponse)
    DecisionRoutes(replica, GroupCommit(engine, settings), settings).add_to(app)
    MonitoringRoutes(engine, requests).add_to(app)
    app.openapi = partial(openapi.describe, app, bool(settings.key))  # type: ignore[method-assign]
    for kind in (Refusal, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _as_error)

    config = uvicorn.Config(
        Gate(_Shortcut(app), settings.key, partial(requests.add, number)),
        lifespan="off",
        ws="none",
        access_log=False,
        log_config=None,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # Longer than common proxies keep an idle connection.
        timeout_graceful_shutdown=int(PATIENCE) + 2,
    )
    _Server(config, stopping).run([listener])


class _Shortcut:
    """Calls the POST routes' endpoints directly.

    They use none of FastAPI's layers, and passing through those took a third of a `rank`'s time.
    """

    def __init__(self, app: FastAPI) -> None:
        self._app = app
        self._routes = [r for r in app.routes if isinstance(r, APIRoute) and r.methods == {"POST"}]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        for route in self._routes if scope["method"] == "POST" else ():
            if found := route.path_regex.fullmatch(scope["path"]):
                scope["path_params"] = found.groupdict()
                request = Request(scope, receive)
                try:
                    response = await route.endpoint(request)
                except Exception as error:
                    if not isinstance(error, Refusal):
                        log.exception("a request failed")
                    response = await _as_error(request, error)
                return await response(scope, receive, send)  # type: ignore[no-any-return]
        return await self._app(scope, receive, send)


class _Server(uvicorn.Server):
    """Also stops for a signal that came before uvicorn took the signals over."""

    def __init__(self, config: uvicorn.Config, stopping: Callable[[], bool]) -> None:
        super().__init__(config)
        self._stopping = stopping

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._stopping()


async def _as_error(request: Request, error: Any) -> Response:
    """Every failure in Personalizer's form."""
    if isinstance(error, Refusal):
        return refuse(error)
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        return refuse(Refusal(400, "BadRequest", f"{fault['loc'][-1]}: {fault['msg']}"))
    if not isinstance(error, HTTPException):
        return refuse(Refusal(500, "InternalServerError", "the service's log has the cause"))
    if error.status_code == 405:
        response = refuse(Refusal(405, "OperationNotAllowed", "this route takes another method"))
        response.headers.update(error.headers or {})
        return response
    topic = request.scope["path"].removeprefix(f"{PREFIX}/").partition("/")[0]
    message = "there is no such route; /openapi.json lists them"
    if topic in _LEFT_OUT:
        message = f"lmcts does not support Personalizer's /{topic} routes; {_LEFT_OUT[topic]}"
    return refuse(Refusal(404, "ResourceNotFound", message))
