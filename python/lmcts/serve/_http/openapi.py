"""The OpenAPI description, from the same types that read the requests."""

from importlib.metadata import version
from typing import Any

import msgspec

from lmcts.serve._http.routing import EVENT_ID, Route
from lmcts.serve._protocol import messages
from lmcts.serve._storage.time_series import MAX_HOURS, History

_REFERENCE = "#/components/schemas/{name}"
_EVENT_ID = {
    "name": "eventId",
    "in": "path",
    "required": True,
    "schema": msgspec.json.schema(messages.EventId) | {"type": "string"},
}
_HOURS = {
    "name": "hours",
    "in": "query",
    "schema": {"type": "integer", "minimum": 1, "maximum": MAX_HOURS, "default": 1},
}
_ERRORS = {
    400: "The request is malformed, is too much work, or holds what cannot be learned.",
    401: "The key is missing or wrong.",
    403: "The service has no key, and the request is not from a program that calls localhost.",
    404: "There is no such route.",
    409: "The eventId belongs to an event with other actions or slots.",
    413: "The body is too large.",
    503: "The database is away or full. The request may be sent again.",
}


def describe(routes: list[Route], needs_key: bool) -> dict[str, Any]:
    """It leaves out the routes whose handlers have no docstring."""
    routes = [route for route in routes if route.handler.__doc__]
    kinds = [kind for route in routes for kind in (route.takes, route.answers) if kind]
    _, schemas = msgspec.json.schema_components(
        [*kinds, messages.ErrorResponse], ref_template=_REFERENCE
    )
    for schema in schemas.values():
        schema.pop("additionalProperties", None)
    description: dict[str, Any] = {
        "openapi": "3.1.0",
        "info": {"title": "lmcts", "version": version("lmcts")},
        "paths": {route.path: {route.method.lower(): _operation(route)} for route in routes},
        "components": {"schemas": schemas},
    }
    if needs_key:
        scheme = {"type": "apiKey", "in": "header", "name": messages.KEY_HEADER}
        description["components"]["securitySchemes"] = {"key": scheme}
        description["security"] = [{"key": []}]
        description["paths"]["/health"]["get"]["security"] = []
    return description


def _operation(route: Route) -> dict[str, Any]:
    parameters = [_EVENT_ID] * (EVENT_ID in route.path) + [_HOURS] * (route.answers is History)
    posts = route.method == "POST"
    errors = [401, 403, 503, *[400] * (posts or bool(parameters)), *[413] * bool(route.takes)]
    errors += [409 if route.answers else 404] * posts
    responses = {str(code): _response(_ERRORS[code], messages.ErrorResponse) for code in errors}
    done = _response("Done.", route.answers)
    if not (posts or route.answers):
        done["content"] = {"text/plain": {"schema": {"type": "string"}}}
    responses["200" if not posts else "201" if route.answers else "204"] = done
    path = route.path.removeprefix(messages.PREFIX) if posts else route.path
    operation: dict[str, Any] = {
        "operationId": "_".join(part for part in path.split("/") if part.isalpha()),
        "description": route.handler.__doc__,
        "parameters": parameters,
        "responses": dict(sorted(responses.items())),
    }
    if route.takes:
        operation["requestBody"] = {"required": True, **_json(route.takes)}
    return operation


def _response(description: str, kind: type | None) -> dict[str, Any]:
    return {"description": description, **(_json(kind) if kind else {})}


def _json(kind: type) -> dict[str, Any]:
    reference = _REFERENCE.format(name=kind.__name__)
    return {"content": {"application/json": {"schema": {"$ref": reference}}}}
