"""Show and delete models. Jobs create them."""

from typing import cast

import sqlalchemy as sa

from app.access.caller import Caller
from app.platform.tables import lineage, model_contents, models
from app.registry.catalog import Catalog, VersionPaging
from app.registry.idempotency import idempotent, remember
from app.registry.in_use import refuse_if_model_held
from app.registry.model_loader import find_model
from app.registry.paging import Page
from app.registry.service import Service
from app.registry.versions import MODELS, SOURCES
from app.resources.models.schemas import ModelFilter, ModelInfo, ModelSummary

CATALOG = Catalog(
    MODELS,
    model_contents,
    lambda record: {"task": record.task, "method": record.method, "job": record.job},
)


def get_model(service: Service, caller: Caller, reference: str) -> ModelInfo:
    with service.db.read() as connection:
        return cast(ModelInfo, CATALOG.show(connection, find_model(connection, caller, reference)))


def list_models(service: Service, caller: Caller, wanted: ModelFilter) -> Page[ModelSummary]:
    filters = (models.c.task, wanted.task), (models.c.method, wanted.method)
    conditions = [column == value for column, value in filters if value is not None]
    with service.db.read() as connection:
        which = MODELS.is_latest() if wanted.source is None else _built_on(connection, caller, wanted.source)
        return CATALOG.page(connection, caller, wanted, which, *conditions)


def list_versions(service: Service, caller: Caller, name: str, paging: VersionPaging) -> Page[ModelSummary]:
    with service.db.read() as connection:
        find_model(connection, caller, name)
        return CATALOG.page(connection, caller, paging, models.c.name == name)


@idempotent
def delete_model(service: Service, caller: Caller, reference: str, *, force: bool = False) -> None:
    with service.db.write(("model", reference)) as connection:
        refuse_if_model_held(connection, caller, reference)
        records = MODELS.owned(connection, caller, reference)
        if not force:
            MODELS.refuse_if_aliased(connection, records)
        MODELS.delete(connection, caller, records)
        remember(connection, caller, None)


def _built_on(connection: sa.Connection, caller: Caller, source: str) -> sa.ColumnElement[bool]:
    """The source may have been deleted since, unless it is named by an alias."""
    name, _, at = source.partition("@")
    query = sa.select(lineage.c.model_id).where(lineage.c.source_name == name)
    if at:
        version = (
            int(at) if at.isdigit() and len(at) < 10 else SOURCES.find(connection, caller, source).version
        )
        query = query.where(lineage.c.source_version == version)
    return models.c.id.in_(query)
