"""The router. A handler's signature and docstring declare its route, and the OpenAPI document follows.

A handler is an ordinary function, which other code may call too. Its parameters are filled by their types:

- `Service`, `Caller` and `Request` get those of the request.
- `Writer` gets the caller with its `Idempotency-Key`, for a function that is `idempotent`.
- `Annotated[Schema, Accepts(...)]` gets the validated body, and `Annotated[Body, Accepts(...)]` the raw one.
- Any other is a path or query parameter, as in FastAPI.

The result is sent as JSON, unless it is a `Response`. It is not validated, since mypy checks its type.
"""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Header, Request, Response
from starlette.concurrency import run_in_threadpool

from app.access.caller import Caller, IdempotencyKey
from app.access.policy import ROUTES, RoutePolicy
from app.registry.names import IDEMPOTENCY_PATTERN
from app.registry.service import Service
from app.web.answers import Json
from app.web.bodies import Body, read_body
from app.web.openapi import Accepts
from app.web.problems import declared, route_path

Handler = TypeVar("Handler", bound=Callable[..., Any])
Writer = Annotated[Caller, "with its idempotency key"]

_SCOPE_KEYS: dict[Any, str] = {Service: "service", Caller: "caller", Writer: "caller"}
_KEY_HEADER = Header(
    alias="Idempotency-Key",
    pattern=IDEMPOTENCY_PATTERN,
    description="Makes a retry safe. A repeat with the same key changes nothing and gets the first response.",
)
_REQUEST = inspect.Parameter("_request", inspect.Parameter.KEYWORD_ONLY, annotation=Request)
_KEY = inspect.Parameter("_key", _REQUEST.kind, default="", annotation=Annotated[str, _KEY_HEADER])


class Router:
    """Routes that share a path prefix, a section of the documentation, and by default their roles."""

    def __init__(self, prefix: str, section: str, roles: RoutePolicy) -> None:
        self.api = APIRouter(prefix=prefix)
        self.fast_routes: list[Any] = []
        self._section = section
        self._roles = roles
        self.get = partial(self.route, "GET")
        self.post = partial(self.route, "POST")
        self.put = partial(self.route, "PUT")
        self.patch = partial(self.route, "PATCH")
        self.delete = partial(self.route, "DELETE")

    def route(
        self,
        method: str,
        path: str,
        *,
        roles: RoutePolicy | None = None,
        section: str | None = None,
        status: int = 200,
        errors: Sequence[int] = (),
        erases: bool = False,
        fast: bool = False,
        **options: Any,
    ) -> Callable[[Handler], Handler]:
        """
        Declare a route. `errors` are its statuses besides the usual ones. If it `erases` data, the database
        is scrubbed before the response. A `fast` route bypasses FastAPI (see `Gateway`), so its handler gets
        path parameters unvalidated, and none from the query. `options` go to FastAPI.
        """

        def add(handler: Handler) -> Handler:
            returns = inspect.signature(handler).return_annotation
            summary, _, description = (inspect.getdoc(handler) or "").partition("\n\n")
            status_code = 204 if returns is None else status
            endpoint, body = _endpoint(handler, status_code, erases)
            described = {
                "name": handler.__name__,
                "summary": summary.removesuffix("."),
                "description": description,
                "tags": [section or self._section],
                "status_code": status_code,
                "response_model": None if returns is Response else returns,
                **options,
                "responses": declared(*errors) | options.get("responses", {}),
                "openapi_extra": body,
            }
            self.api.add_api_route(path, endpoint, methods=[method], **described)
            if fast:
                self.fast_routes.append(self.api.routes[-1])
            ROUTES[f"{method} {self.api.prefix}{path.replace(':path}', '}')}"] = roles or self._roles
            return handler

        return add


def _endpoint(
    handler: Callable[..., Any], status: int, erases: bool
) -> tuple[Callable[..., Awaitable[Response]], dict[str, Any]]:
    """Wrap a handler for FastAPI. Also return the OpenAPI description of its body."""
    filled: dict[str, str | None] = {}  # each parameter's key in the request's scope, or None for the request
    schema: Any = None
    others, body_name, described, is_write = [], None, {}, False
    for name, parameter in inspect.signature(handler).parameters.items():
        kind = parameter.annotation
        if isinstance(accepts := getattr(kind, "__metadata__", [None])[0], Accepts):
            body_name, schema, described = name, kind.__origin__, accepts.describe(kind.__origin__)
        elif kind in (Service, Caller, Writer, Request):
            filled[name], is_write = _SCOPE_KEYS.get(kind), is_write or kind == Writer
        else:
            others.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
    is_async = inspect.iscoroutinefunction(handler)

    def respond(result: Any) -> Response:
        if isinstance(result, Response):
            return result
        return Response(status_code=status) if result is None else Json(result, status)

    async def endpoint(_request: Request, _key: str = "", **arguments: Any) -> Response:
        scope = _request.scope
        if body_name or is_write:
            body = await read_body(_request)
        if _key:
            scope["caller"] = replace(scope["caller"], idempotency=await _idempotency(_request, _key, body))
        for name, key in filled.items():
            arguments[name] = scope[key] if key else _request

        def call() -> Any:
            if body_name:
                arguments[body_name] = body if schema is Body else body.parse(schema)
            return handler(**arguments)

        if is_async:  # Calling it only makes a coroutine, but parsing the body may be slow.
            response = respond(await (call() if schema in (None, Body) else await run_in_threadpool(call)))
        else:
            response = await run_in_threadpool(lambda: respond(call()))
        if erases:
            await run_in_threadpool(scope["service"].db.scrub)
        return response

    parameters = [_REQUEST, *([_KEY] if is_write else []), *others]
    endpoint.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return endpoint, described


async def _idempotency(request: Request, key: str, body: Body) -> IdempotencyKey:
    """A retry may wait for another length of time, and still be the same request."""
    query = sorted(item for item in request.query_params.multi_items() if item[0] != "wait")
    digest = await run_in_threadpool(body.digest, repr((request.method, route_path(request.scope), query)))
    return IdempotencyKey(key, digest, body.settings.idempotency_seconds)
