"""The OpenAPI description, from the same types that read the requests."""

from importlib.metadata import version
from typing import Any

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from lmcts.serve._protocol import messages
from lmcts.serve._storage.service_totals import Status
from lmcts.serve._storage.time_series import History

_REFERENCE = "#/components/schemas/{name}"
_MESSAGES = (
    *(messages.RankRequest, messages.RankResponse, messages.RewardRequest),
    *(messages.MultiSlotRankRequest, messages.MultiSlotRankResponse),
    *(messages.MultiSlotRewardRequest, messages.ErrorResponse, Status, History),
)
_EVENT_ID = {
    "name": "eventId",
    "in": "path",
    "required": True,
    "schema": msgspec.json.schema(messages.EventId),
}
_ERRORS = {
    400: "The request is malformed, or holds what cannot be learned.",
    401: "The key is missing or wrong.",
    403: "The service has no key, and the request is not from a program that calls localhost.",
    404: "There is no such route.",
    409: "The eventId belongs to an event with other actions or slots.",
    413: "The body is too large.",
    503: "The database is away or full. The request may be sent again.",
}


def _json(kind: type) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": {"$ref": _reference(kind)}}}}


def _reference(kind: type) -> str:
    return _REFERENCE.format(name=kind.__name__)


def _errors(*codes: int) -> dict[int, Any]:
    return {code: {"description": _ERRORS[code], **_json(messages.ErrorResponse)} for code in codes}


def post(path: str, takes: type | None, answers: type | None) -> dict[str, Any]:
    """What `add_api_route` needs to describe one of Personalizer's routes."""
    extra: dict[str, Any] = {} if answers else {"parameters": [_EVENT_ID]}
    responses = _errors(400, 401, 403, 503) | _errors(409 if answers else 404)
    if takes:
        extra["requestBody"] = {"required": True, **_json(takes)}
        responses |= _errors(413)
    if answers:
        responses[201] = _json(answers)
    return {
        "operation_id": "_".join(part for part in path.split("/") if part.isalpha()),
        "status_code": 201 if answers else 204,
        "responses": responses,
        "openapi_extra": extra,
    }


def get(answers: type) -> dict[str, Any]:
    # Describing 4XX keeps FastAPI from describing its own 422, which is never sent.
    refusals = {"4XX": {"description": "The request is refused.", **_json(messages.ErrorResponse)}}
    return {"responses": {200: _json(answers), **refusals, **_errors(503)}}


def describe(app: FastAPI, needs_key: bool) -> dict[str, Any]:
    description = get_openapi(title="lmcts", version=version("lmcts"), routes=app.routes)
    _, schemas = msgspec.json.schema_components(_MESSAGES, ref_template=_REFERENCE)
    description["components"] = {"schemas": schemas}
    if needs_key:
        scheme = {"type": "apiKey", "in": "header", "name": messages.KEY_HEADER}
        description["components"]["securitySchemes"] = {"key": scheme}
        description["security"] = [{"key": []}]
        description["paths"]["/health"]["get"]["security"] = []
    return description
