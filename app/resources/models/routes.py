"""Show and delete models. Jobs create them."""

from typing import Annotated, cast

import sqlalchemy as sa
from fastapi import Query

from app.access.caller import Caller
from app.access.policy import PREDICT, TRAIN
from app.demo import examples
from app.platform.tables import lineage, models
from app.registry.idempotency import idempotent, remember
from app.registry.in_use import refuse_if_model_held
from app.registry.model_loader import find_model
from app.registry.paging import Page
from app.registry.service import Service
from app.registry.versions import MODELS, SOURCES, VersionPaging
from app.resources.models.schemas import ModelFilter, ModelInfo, ModelSummary
from app.web.aliases import add_alias_routes
from app.web.openapi import CLEAN_UP
from app.web.parameters import EVERY_VERSION, FORCE, ModelName, ModelReference, reference_in_path
from app.web.routing import Router, Writer

router = Router("/v1/models", "Models", TRAIN)


@router.get("", roles=PREDICT, errors=[404])
def list_models(
    service: Service, caller: Caller, wanted: Annotated[ModelFilter, Query()]
) -> Page[ModelSummary]:
    """List the latest version of each model."""
    filters = (models.c.task, wanted.task), (models.c.method, wanted.method)
    conditions = [column == value for column, value in filters if value is not None]
    with service.db.read() as connection:
        which = MODELS.is_latest() if wanted.source is None else _built_on(connection, caller, wanted.source)
        return MODELS.page(connection, caller, wanted, which, *conditions)


@router.get("/{name}", roles=PREDICT)
def get_model(service: Service, caller: Caller, name: ModelReference) -> ModelInfo:
    """Show a model and its evidence.

    This includes its parameters, its sources and their weights, and whether they helped on held-out rows.
    """
    with service.db.read() as connection:
        return cast(ModelInfo, MODELS.show(connection, find_model(connection, caller, name)))


@router.get("/{name}/versions", roles=PREDICT)
def list_model_versions(
    service: Service, caller: Caller, name: ModelName, paging: Annotated[VersionPaging, Query()]
) -> Page[ModelSummary]:
    """List a model's versions."""
    with service.db.read() as connection:
        find_model(connection, caller, name)
        return MODELS.page(connection, caller, paging, models.c.name == name)


add_alias_routes(router, MODELS, examples.MODEL)


@router.delete("/{name}", section=CLEAN_UP, errors=[409], erases=True)
@idempotent
def delete_model(
    service: Service,
    caller: Writer,
    name: Annotated[str, reference_in_path(examples.MODEL, EVERY_VERSION)],
    force: Annotated[
        bool, Query(description=FORCE, openapi_examples={"with aliases": {"value": True}})
    ] = False,
) -> None:
    """Delete a model."""
    with service.db.write(("model", name)) as connection:
        refuse_if_model_held(connection, caller, name)
        MODELS.delete(connection, caller, MODELS.owned(connection, caller, name), force=force)
        remember(connection, caller, None)


def _built_on(connection: sa.Connection, caller: Caller, source: str) -> sa.ColumnElement[bool]:
    """The source need no longer exist, unless it is named by an alias."""
    name, _, at = source.partition("@")
    query = sa.select(lineage.c.model_id).filter_by(source_name=name)
    if at:
        is_number = at.isdigit() and len(at) < 10
        version = int(at) if is_number else SOURCES.find(connection, caller, source).version
        query = query.filter_by(source_version=version)
    return models.c.id.in_(query)
