"""The routes that add, show and delete sources."""

from typing import Annotated, Any

import orjson
from fastapi import Query, Response

from app.access.caller import Caller
from app.access.policy import UPLOAD, has_rows_for
from app.demo import examples
from app.formats.tree_document import TreeDocument, write_document
from app.formats.tree_document.write import text_length
from app.platform.tables import sources
from app.registry.idempotency import idempotent, remember
from app.registry.in_use import refuse_if_sources_held
from app.registry.paging import Page
from app.registry.service import Service
from app.registry.versions import SOURCES, VersionPaging
from app.resources.sources.schemas import NewSource, SourceFilter, SourceInfo, SourceSummary
from app.resources.sources.selection import has_tag
from app.resources.sources.storing import add_sources, list_page, load_shared_source, show_source
from app.web.aliases import add_alias_routes
from app.web.answers import Json
from app.web.openapi import CLEAN_UP, Accepts
from app.web.parameters import EVERY_VERSION, FORCE, name_in_path, reference_in_path
from app.web.routing import Router, Writer

router = Router("/v1/sources", "Sources", UPLOAD)

SourceReference = Annotated[str, reference_in_path(examples.SOURCE)]
_UPLOAD = Accepts(examples.NEW_SOURCE, files=["data", "model", "check"], upload=examples.SOURCE_TABLE)


@router.post("", status=201, response_model=SourceInfo | Page[SourceInfo])
def add_source(service: Service, caller: Writer, upload: Annotated[NewSource, _UPLOAD]) -> Response:
    """Add a source, or a new version of one.

    Send your own `model`, a table with its `label` to have a model fitted, or both.
    If the model cannot be read, send a table with its `prediction` to have a surrogate fitted, or name a
    `score`. With `split_by`, the response is a list of sources.
    """
    added = add_sources(service, caller, upload)
    if upload.split_by is not None:
        return Json(Page(items=added, next=None), 201)
    return Json(added[0], 201, {"Location": f"/v1/sources/{upload.name}@{added[0]['version']}"})


@router.get("")
def list_sources(
    service: Service, caller: Caller, wanted: Annotated[SourceFilter, Query()]
) -> Page[SourceSummary]:
    """List the latest version of each source."""
    conditions = [SOURCES.is_latest()]
    if wanted.tag is not None:
        conditions.append(has_tag([wanted.tag]))
    if wanted.data is not None:
        available = has_rows_for(caller)
        conditions.append(available if wanted.data == "available" else ~available)
    with service.db.read() as connection:
        return list_page(connection, caller, wanted, *conditions)


@router.get("/{name}")
def get_source(service: Service, caller: Caller, name: SourceReference) -> SourceInfo:
    """Show a source."""
    with service.db.read() as connection:
        return show_source(connection, caller, SOURCES.find(connection, caller, name))


@router.get("/{name}/model", response_model=TreeDocument)
def get_tree_document(service: Service, caller: Caller, name: SourceReference) -> dict[str, Any]:
    """Get a source's model document."""
    model = load_shared_source(service, caller, name).model
    service.settings.check_characters(text_length(model))
    return write_document(model, lambda nodes: orjson.Fragment(orjson.dumps(nodes)))


@router.get("/{name}/versions")
def list_source_versions(
    service: Service,
    caller: Caller,
    name: Annotated[str, name_in_path(examples.SOURCE)],
    paging: Annotated[VersionPaging, Query()],
) -> Page[SourceSummary]:
    """List a source's versions."""
    with service.db.read() as connection:
        SOURCES.find(connection, caller, name)
        return list_page(connection, caller, paging, sources.c.name == name)


add_alias_routes(router, SOURCES, examples.OWN_SOURCE)


@router.delete("/{name}", section=CLEAN_UP, errors=[409], erases=True)
@idempotent
def delete_source(
    service: Service,
    caller: Writer,
    name: Annotated[str, reference_in_path(examples.OWN_SOURCE, EVERY_VERSION)],
    force: Annotated[bool, Query(description=FORCE)] = False,
) -> None:
    """Delete a source.

    Models that were built on it keep serving. A queued or running job that uses it blocks the delete.
    """
    with service.db.write(("source", name)) as connection:
        records = SOURCES.owned(connection, caller, name)
        refuse_if_sources_held(connection, records)
        SOURCES.delete(connection, caller, records, force=force)
        remember(connection, caller, None)
