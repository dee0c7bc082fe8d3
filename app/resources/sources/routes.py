from typing import Annotated

from fastapi import APIRouter, Query, Response

from app.demo import examples
from app.formats.tree_document import TreeDocument
from app.registry.catalog import VersionPaging
from app.registry.paging import Page
from app.registry.versions import SOURCES
from app.resources.sources import service as sources
from app.resources.sources.schemas import NewSource, SourceFilter, SourceInfo, SourceSummary
from app.web.aliases import add_alias_routes
from app.web.answers import Json
from app.web.context import (
    EVERY_VERSION,
    FORCE,
    TheBody,
    TheCaller,
    TheService,
    TheWriter,
    name_in_path,
    reference_in_path,
)
from app.web.openapi import CLEAN_UP, accepts
from app.web.problems import declared

SECTION = "Sources"
router = APIRouter(prefix="/v1/sources")

SourceReference = Annotated[str, reference_in_path(examples.SOURCE)]


@router.post(
    "",
    summary="Add a source, or a new version of one",
    tags=[SECTION],
    status_code=201,
    response_model=SourceInfo | Page[SourceInfo],
    openapi_extra=accepts(
        NewSource, examples.NEW_SOURCE, files=["data", "model", "check"], upload=examples.SOURCE_TABLE
    ),
)
def add_source(body: TheBody, service: TheService, caller: TheWriter) -> Response:
    """
    Send a `model` (its data is withheld), a table with its `label` (a tree is fitted), or both.
    For a model that cannot be read, send a table with its `prediction` (a surrogate is fitted), or name a
    `score`. With `split_by`, the answer is a list of sources.
    """
    upload = body.parse(NewSource)
    added = sources.add_sources(service, caller, upload)
    if upload.split_by is not None:
        return Json(Page(items=added, next=None), 201)
    return Json(added[0], 201, {"Location": f"/v1/sources/{upload.name}@{added[0]['version']}"})


@router.get("", summary="List the sources", tags=[SECTION], response_model=Page[SourceSummary])
def list_sources(
    wanted: Annotated[SourceFilter, Query()], service: TheService, caller: TheCaller
) -> Response:
    """The latest version of each, by name."""
    return Json(sources.list_sources(service, caller, wanted))


@router.get("/{name}", summary="Show a source", tags=[SECTION], response_model=SourceInfo)
def get_source(name: SourceReference, service: TheService, caller: TheCaller) -> Response:
    return Json(sources.get_source(service, caller, name))


@router.get(
    "/{name}/model", summary="Get a source's tree document", tags=[SECTION], response_model=TreeDocument
)
def get_tree_document(name: SourceReference, service: TheService, caller: TheCaller) -> Response:
    return Json(sources.get_tree_document(service, caller, name))


@router.get(
    "/{name}/versions", summary="List a source's versions", tags=[SECTION], response_model=Page[SourceSummary]
)
def list_source_versions(
    name: Annotated[str, name_in_path(examples.SOURCE)],
    paging: Annotated[VersionPaging, Query()],
    service: TheService,
    caller: TheCaller,
) -> Response:
    return Json(sources.list_versions(service, caller, name, paging))


add_alias_routes(router, SOURCES, SECTION, examples.OWN_SOURCE)


@router.delete(
    "/{name}", summary="Delete a source", tags=[CLEAN_UP], status_code=204, responses=declared(409)
)
def delete_source(
    name: Annotated[str, reference_in_path(examples.OWN_SOURCE, EVERY_VERSION)],
    service: TheService,
    caller: TheWriter,
    force: Annotated[bool, Query(description=FORCE)] = False,
) -> None:
    """Models that were built on it keep serving. A queued or running job that uses it blocks the delete."""
    sources.delete_source(service, caller, name, force=force)
    service.db.scrub()
