from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field
from typing_extensions import TypedDict

from app.access.caller import Role
from app.demo import examples
from app.registry.paging import Page
from app.resources.access import events, sharing
from app.resources.access.withdrawal import Withdrawal, withdraw
from app.web.answers import Json
from app.web.context import (
    EVERY_VERSION,
    DeleteModels,
    TheBody,
    TheCaller,
    TheService,
    TheWriter,
    name_in_path,
    reference_in_path,
)
from app.web.openapi import accepts
from app.web.problems import declared

SECTION = "Access"
router = APIRouter(prefix="/v1", tags=[SECTION])

SourceName = Annotated[str, name_in_path(examples.OWN_SOURCE)]


class Identity(TypedDict):
    owner: str
    role: Role
    key: Annotated[str | None, Field(description="The key's id. Null on an open service.")]


@router.get("/whoami", summary="Show whom the key acts for", response_model=Identity)
async def whoami(caller: TheCaller) -> Response:
    return Json(Identity(owner=caller.name, role=caller.role, key=caller.key))


@router.put(
    "/sources/{name}/sharing",
    summary="Say who may use a source",
    response_model=sharing.NewSharing,
    openapi_extra=accepts(sharing.Sharing, {"use": ["*"], "rows": ["zurich"], "model": ["zurich", "basel"]}),
)
def set_sharing(name: SourceName, body: TheBody, service: TheService, caller: TheWriter) -> Response:
    """Replaces the lists, for every version. Whoever may train on rows can probe them through the model."""
    return Json(sharing.set_sharing(service, caller, name, body.parse(sharing.Sharing)))


@router.get("/sources/{name}/sharing", summary="Show who may use a source", response_model=sharing.Sharing)
def get_sharing(name: SourceName, service: TheService, caller: TheCaller) -> Response:
    return Json(sharing.get_sharing(service, caller, name))


@router.post(
    "/sources/{name}/withdraw",
    summary="Erase a source's rows",
    response_model=Withdrawal,
    responses=declared(409),
)
def withdraw_source(
    name: Annotated[str, reference_in_path(examples.OWN_SOURCE, EVERY_VERSION)],
    service: TheService,
    caller: TheWriter,
    models: DeleteModels = None,
) -> Response:
    """Its model stays. If models were trained on the rows, whoever owns them, it needs `models`."""
    withdrawal = withdraw(service, caller, name, delete_models=models)
    service.db.scrub()
    return Json(withdrawal)


@router.get("/audit", summary="Read the audit log", response_model=Page[events.Event])
def list_events(wanted: Annotated[events.EventFilter, Query()], service: TheService) -> Response:
    """Who changed what, newest first."""
    with service.db.read() as connection:
        return Json(events.list_events(connection, wanted))
