"""Erase a source's rows, and on request the models that were trained on them."""

from typing import Annotated

import sqlalchemy as sa
from pydantic import Field
from typing_extensions import TypedDict

from app.access import audit
from app.access.caller import Caller
from app.access.policy import may_change
from app.platform.database import Record, announce_change
from app.platform.errors import NotFound
from app.platform.locks import Scope
from app.platform.tables import lineage, models, source_contents, sources
from app.registry.erasure import settle_models
from app.registry.idempotency import idempotent, remember
from app.registry.in_use import end_jobs_without_access, lock_sources
from app.registry.service import Service
from app.registry.versions import SOURCES


class Holder(TypedDict):
    name: str
    version: int
    owner: str


class Withdrawal(TypedDict):
    name: str
    versions: Annotated[list[int], Field(description="The versions that are now without rows.")]
    models: Annotated[list[Holder], Field(description="Those trained on the rows, which may hold some.")]
    models_deleted: Annotated[bool, Field(description="If false, those models still serve.")]
    jobs: Annotated[list[str], Field(description="The jobs that had been given the rows, and have failed.")]


@idempotent
def withdraw(service: Service, caller: Caller, reference: str, *, delete_models: bool | None) -> Withdrawal:
    """A bare name means every version, even the deleted ones, whose rows may live on in models."""
    name = reference.partition("@")[0]
    scopes: list[Scope] = [] if delete_models else [("source", name)]  # the models may be anyone's
    with service.db.write(*scopes) as connection:
        records = _affected(connection, caller, reference)
        ids = [record.id for record in records]
        lock_sources(connection, name)
        connection.execute(sources.update().where(sources.c.id.in_(ids)), {"has_rows": False})
        connection.execute(
            source_contents.update().where(source_contents.c.source_id.in_(ids)), {"rows": None}
        )
        ended = end_jobs_without_access(connection, name, f"The rows of {name} were withdrawn.")
        # Only now, since a job may have published while it was being ended.
        which = lineage.c.source_id.in_(ids) if "@" in reference else lineage.c.source_name == name
        holders = _holders(connection, which)
        versions = sorted(record.version for record in records)
        held = [f"{model.name}@{model.version}" for model in holders]
        audit.record(connection, caller, "withdraw", "source", name, versions=versions, models=held)
        settle_models(connection, caller, holders, delete_models)
        announce_change(connection)
        withdrawal = Withdrawal(
            name=name,
            versions=versions,
            models=[Holder(name=model.name, version=model.version, owner=model.owner) for model in holders],
            models_deleted=bool(delete_models),
            jobs=ended,
        )
        remember(connection, caller, withdrawal)
    service.queue.cancel(*ended)
    return withdrawal


def _affected(connection: sa.Connection, caller: Caller, reference: str) -> list[Record]:
    """The source's versions. It may have none left, so long as a model was trained on its rows."""
    try:
        return SOURCES.owned(connection, caller, reference)
    except NotFound:
        holders = _holders(connection, lineage.c.source_name == reference)
        if not holders or not may_change(caller, SOURCES.owner_of(connection, reference) or ""):
            raise
        return []


def _holders(connection: sa.Connection, which: sa.ColumnElement[bool]) -> list[Record]:
    trained = models.c.id.in_(sa.select(lineage.c.model_id).where(lineage.c.uses_rows, which))
    return list(connection.execute(models.select().where(trained).order_by(models.c.name, models.c.version)))
