"""FastAPI dependencies: the service, the caller and the body, and the parameters in a path."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import Depends, Header, Path, Query, Request
from starlette.concurrency import run_in_threadpool

from app.access.caller import Caller, IdempotencyKey
from app.demo import examples
from app.registry.names import IDEMPOTENCY_PATTERN, NAME_PATTERN, REFERENCE_PATTERN
from app.registry.service import Service
from app.web.bodies import Body, read_body
from app.web.problems import route_path


async def service_of(request: Request) -> Service:
    service: Service = request.scope["state"]["service"]
    return service


async def caller_of(request: Request) -> Caller:
    """Whom `admit` let in. A public route has no caller."""
    caller: Caller = request.scope["caller"]
    return caller


async def body_of(request: Request) -> Body:
    return await read_body(request, (await service_of(request)).settings)


TheService = Annotated[Service, Depends(service_of)]
TheCaller = Annotated[Caller, Depends(caller_of)]
TheBody = Annotated[Body, Depends(body_of)]

_IDEMPOTENCY_KEY = Header(
    alias="Idempotency-Key",
    pattern=IDEMPOTENCY_PATTERN,
    description="Sent again with the same key, the request changes nothing and gets its first answer.",
)


async def writer_of(
    request: Request, caller: TheCaller, body: TheBody, key: Annotated[str, _IDEMPOTENCY_KEY] = ""
) -> Caller:
    """The caller of a function that is `idempotent`."""
    if not key:
        return caller
    query = sorted(item for item in request.query_params.multi_items() if item[0] != "wait")
    digest = await run_in_threadpool(body.digest, repr((request.method, route_path(request.scope), query)))
    return replace(caller, attempt=IdempotencyKey(key, digest, body.settings.idempotency_seconds))


TheWriter = Annotated[Caller, Depends(writer_of)]

FORCE = "Delete it even if an alias points at it."
DeleteModels = Annotated[
    bool | None,
    Query(description="Whether to delete the models that may contain the rows. Required if there are any."),
]

REFERENCE = "`name` for the latest version, `name@3` for a version, or `name@production` for an alias."
EVERY_VERSION = "`name` for every version; `name@3` or `name@alias` for one."


def name_in_path(example: str, description: str | None = None) -> Any:
    return Path(pattern=NAME_PATTERN, description=description, openapi_examples={example: {"value": example}})


def reference_in_path(example: str, description: str = REFERENCE) -> Any:
    shown: Any = {example: {"value": example}}
    return Path(pattern=REFERENCE_PATTERN, description=description, openapi_examples=shown)


ModelName = Annotated[str, name_in_path(examples.MODEL)]
ModelReference = Annotated[str, reference_in_path(examples.MODEL)]
