"""Error responses. Every error becomes a problem document (RFC 9457) here."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Annotated, Any

from fastapi.exceptions import RequestValidationError
from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Scope
from typing_extensions import TypedDict

from app.platform import errors
from app.platform.database import UNAVAILABLE
from app.platform.disk import FAULTS, fault_in
from app.platform.logs import request_id
from app.platform.metrics import DISK_ERRORS
from app.registry.validation import explain
from app.web.answers import Json
from core.errors import InputError

PROBLEM_TYPE = "application/problem+json"

# Each status's error, and its description in OpenAPI. A subclass comes before its base.
_STATUSES: dict[int, tuple[type[Exception], str]] = {
    401: (errors.Unauthorized, "The key is missing, unknown or revoked."),
    403: (errors.Forbidden, "The key's role or owner may not do this, or another site's page sent it."),
    404: (errors.NotFound, "It does not exist, or you may not see it."),
    409: (errors.Conflict, "The request conflicts with what is stored."),
    413: (errors.TooLarge, "The request exceeds a limit."),
    415: (errors.UnknownFormat, "The format is not supported."),
    422: (InputError, "The request is invalid."),
    400: (ClientDisconnect, "The request is invalid."),
    429: (errors.TooMany, "There are too many requests or queued jobs. Try again shortly."),
    503: (errors.NotReady, "The database cannot be reached or written."),
}
EXPECTED = (*(kind for kind, _ in _STATUSES.values()), *UNAVAILABLE, RequestValidationError, HTTPException)

log = logging.getLogger(__name__)


class Problem(TypedDict):
    type: str
    title: str
    status: int
    detail: Annotated[str, Field(description="The cause, with the column and row where there is one.")]


class ProtocolError(TypedDict):
    """An error in the format of the Open Inference Protocol."""

    error: str


def declared(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Describe error responses for OpenAPI."""
    return {status: {"description": _STATUSES[status][1]} for status in statuses}


def route_path(scope: Scope) -> str:
    """Return the request's path without the proxy's prefix."""
    return str(scope["path"]).removeprefix(scope.get("root_path", ""))


def is_v2(path: str) -> bool:
    return path == "/v2" or path.startswith("/v2/")


async def answer_error(request: Request, error: Exception) -> Response:
    status, detail, headers = describe_error(request, error)
    if is_v2(route_path(request.scope)):
        return Json(ProtocolError(error=detail), 400 if status == 422 else status, headers)
    problem = Problem(type="about:blank", title=HTTPStatus(status).phrase, status=status, detail=detail)
    return Json(problem, status, headers, PROBLEM_TYPE)


def describe_error(request: Request, error: Exception) -> tuple[int, str, Mapping[str, str] | None]:
    """Return the response's status, detail and headers."""
    for status, (kind, description) in _STATUSES.items():
        if isinstance(error, kind):
            detail = str(error).encode(errors="replace").decode() or description
            return status, detail, getattr(error, "headers", None)
    if isinstance(error, RequestValidationError):  # FastAPI starts each location with `path` or `query`.
        return 422, explain([{**one, "loc": one["loc"][1:]} for one in error.errors()]), None
    if isinstance(error, HTTPException):
        no_route = f"There is no route {request.method} {request.url.path}. See /docs."
        return error.status_code, no_route if error.status_code in (404, 405) else error.detail, error.headers
    if isinstance(error, UNAVAILABLE):
        log.warning("Cannot use the database: %s", error)
        if fault := fault_in(error):
            DISK_ERRORS.labels(fault).inc()
            return 503, f"{FAULTS[fault]}. Tell the service's operator, and then try again.", None
        return 503, "The database cannot be reached. Try again shortly.", None
    # uvicorn closes the connection once it has logged the error.
    detail = f"Internal server error. Quote the request id {request_id.get()} when you report it."
    return 500, detail, {"Connection": "close"}
