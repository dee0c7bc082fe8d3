from typing import Annotated

from fastapi import APIRouter, Query, Response

from app.demo import examples
from app.registry.catalog import VersionPaging
from app.registry.paging import Page
from app.registry.versions import MODELS
from app.resources.models import service as models
from app.resources.models.held_out import HeldOutPage, SitePage, list_held_out, list_sites
from app.resources.models.schemas import ModelFilter, ModelInfo, ModelSummary
from app.resources.tasks.schemas import RowPaging
from app.web.aliases import add_alias_routes
from app.web.answers import Json
from app.web.context import (
    EVERY_VERSION,
    FORCE,
    TheCaller,
    TheService,
    TheWriter,
    name_in_path,
    reference_in_path,
)
from app.web.openapi import CLEAN_UP
from app.web.problems import declared

SECTION = "Models"
router = APIRouter(prefix="/v1/models")

ModelReference = Annotated[str, reference_in_path(examples.MODEL)]
# The examples leave an alias behind. Swagger UI would prefill a plain default in place of the example.
_FORCE = Query(
    default_factory=bool, description=FORCE, openapi_examples={"with its aliases": {"value": True}}
)


@router.get(
    "", summary="List the models", tags=[SECTION], response_model=Page[ModelSummary], responses=declared(404)
)
def list_models(wanted: Annotated[ModelFilter, Query()], service: TheService, caller: TheCaller) -> Response:
    """The latest version of each, by name."""
    return Json(models.list_models(service, caller, wanted))


@router.get("/{name}", summary="Show a model and its evidence", tags=[SECTION], response_model=ModelInfo)
def get_model(name: ModelReference, service: TheService, caller: TheCaller) -> Response:
    """Its parameters, its sources and their weights, and whether they helped on held-out rows."""
    return Json(models.get_model(service, caller, name))


@router.get(
    "/{name}/versions", summary="List a model's versions", tags=[SECTION], response_model=Page[ModelSummary]
)
def list_model_versions(
    name: Annotated[str, name_in_path(examples.MODEL)],
    paging: Annotated[VersionPaging, Query()],
    service: TheService,
    caller: TheCaller,
) -> Response:
    return Json(models.list_versions(service, caller, name, paging))


@router.get(
    "/{name}/held-out",
    summary="List a model's held-out predictions",
    tags=[SECTION],
    response_model=HeldOutPage,
)
def get_held_out(
    name: ModelReference, paging: Annotated[RowPaging, Query()], service: TheService, caller: TheCaller
) -> Response:
    """Each labelled row, as predicted without it. For the owner of the model's task alone."""
    return Json(list_held_out(service, caller, name, paging))


@router.get(
    "/{name}/sites", summary="List a fleet's sites, the worst first", tags=[SECTION], response_model=SitePage
)
def get_sites(
    name: ModelReference, paging: Annotated[RowPaging, Query()], service: TheService, caller: TheCaller
) -> Response:
    """How the model does at each site, on held-out rows. For the owner of the model's task alone."""
    return Json(list_sites(service, caller, name, paging))


add_alias_routes(router, MODELS, SECTION, examples.MODEL)


@router.delete("/{name}", summary="Delete a model", tags=[CLEAN_UP], status_code=204, responses=declared(409))
def delete_model(
    name: Annotated[str, reference_in_path(examples.MODEL, EVERY_VERSION)],
    service: TheService,
    caller: TheWriter,
    force: Annotated[bool, _FORCE],
) -> None:
    models.delete_model(service, caller, name, force=force)
    service.db.scrub()
