"""Control who may use a source: share it, or withdraw its rows."""

from typing import Annotated, Any, cast

import sqlalchemy as sa
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from app.access import audit
from app.access.caller import Caller
from app.access.policy import UPLOAD, may_change
from app.demo import examples
from app.formats.warnings import sentences
from app.platform import tables
from app.platform.database import Record, Scope, announce_change
from app.platform.errors import NotFound
from app.platform.json import pick
from app.platform.tables import lineage, source_contents, sources
from app.registry.idempotency import idempotent, remember
from app.registry.in_use import end_jobs_without_access, lock_sources, settle_models
from app.registry.service import Service
from app.registry.sharing import Grantees, Lists, check_grantees, share, shared_with
from app.registry.versions import SOURCES
from app.web.openapi import Accepts
from app.web.parameters import EVERY_VERSION, DeleteModels, name_in_path, reference_in_path
from app.web.routing import Router, Writer

router = Router("/v1/sources/{name}", "Access", UPLOAD)

SourceName = Annotated[str, name_in_path(examples.OWN_SOURCE)]
_EXAMPLE = {"use": ["*"], "rows": ["zurich"], "model": ["zurich", "basel"]}


class Sharing(BaseModel, extra="forbid"):
    """Each list names owners, or has `*` for everyone who may train. The source's owner always has access."""

    use: Grantees = Field(
        default_factory=list,
        description="Who may see the source, and score, evaluate and train on it. Left out, it is unchanged.",
    )
    rows: Grantees = Field([], description="Who may also score and train on its rows.")
    model: Grantees = Field([], description="Who may also see its model.")


class NewSharing(Sharing):
    warnings: list[str] = Field([], description="Present only if a named owner has no key.")


class Holder(TypedDict):
    name: str
    version: int
    owner: str


class Withdrawal(TypedDict):
    name: str
    versions: Annotated[list[int], Field(description="The versions that no longer have rows.")]
    models: Annotated[list[Holder], Field(description="The models that were trained on the rows.")]
    models_deleted: Annotated[bool, Field(description="If false, those models are still served.")]
    jobs: Annotated[list[str], Field(description="The jobs that were using the rows, and have now failed.")]


@router.put("/sharing", response_model=NewSharing)
@idempotent
def set_sharing(
    service: Service, caller: Writer, name: SourceName, sharing: Annotated[Sharing, Accepts(_EXAMPLE)]
) -> dict[str, Any]:
    """Set who may use a source.

    This replaces the lists, for every version. Anyone who may train on rows can probe them through a model.
    """
    lists = cast(Lists, sharing.model_dump(exclude={"use"} - sharing.model_fields_set))
    with service.db.write(("source", name)) as connection:
        SOURCES.owned(connection, caller, name)
        ended = share(connection, caller, name, lists)
        answer: dict[str, Any] = dict(shared_with(connection, name).items())
        if warnings := check_grantees(connection, lists):
            answer["warnings"] = sentences(warnings)
        remember(connection, caller, answer)
    service.queue.cancel(*ended)
    return answer


@router.get("/sharing", response_model=Sharing)
def get_sharing(service: Service, caller: Caller, name: SourceName) -> Lists:
    """Show who may use a source."""
    with service.db.read() as connection:
        SOURCES.owned(connection, caller, name)
        return shared_with(connection, name)


@router.post("/withdraw", errors=[409], erases=True)
@idempotent
def withdraw_source(
    service: Service,
    caller: Writer,
    name: Annotated[str, reference_in_path(examples.OWN_SOURCE, EVERY_VERSION)],
    models: DeleteModels = None,
) -> Withdrawal:
    """Erase a source's rows.

    The source's model stays. If any models were trained on the rows, set `models` to delete or keep them.
    """
    reference, name = name, name.partition("@")[0]
    scopes: list[Scope] = [] if models else [("source", name)]  # The models to delete may have any name.
    with service.db.write(*scopes) as connection:
        records = _versions_to_withdraw(connection, caller, reference)
        ids, versions = [one.id for one in records], sorted(one.version for one in records)
        lock_sources(connection, name)
        connection.execute(sources.update().where(sources.c.id.in_(ids)), {"has_rows": False})
        connection.execute(
            source_contents.update().where(source_contents.c.source_id.in_(ids)), {"rows": None}
        )
        ended = end_jobs_without_access(connection, name, f"The rows of {name} were withdrawn.")
        # The models are looked up last, since a job may have published while it was being ended.
        # A bare name also covers deleted versions, whose rows may live on in models.
        which = lineage.c.source_id.in_(ids) if "@" in reference else lineage.c.source_name == name
        trained = _trained_on_rows(connection, which)
        named = [f"{model.name}@{model.version}" for model in trained]
        audit.record(connection, caller, "withdraw", "source", name, versions=versions, models=named)
        settle_models(connection, caller, trained, models)
        announce_change(connection)
        holders = [pick(Holder, model) for model in trained]
        result = Withdrawal(
            name=name, versions=versions, models=holders, models_deleted=bool(models), jobs=ended
        )
        remember(connection, caller, result)
    service.queue.cancel(*ended)
    return result


def _versions_to_withdraw(connection: sa.Connection, caller: Caller, reference: str) -> list[Record]:
    """A source that has no version left can still be withdrawn, if a model was trained on its rows."""
    try:
        return SOURCES.owned(connection, caller, reference)
    except NotFound:
        trained = _trained_on_rows(connection, lineage.c.source_name == reference)
        if trained and may_change(caller, SOURCES.owner_of(connection, reference) or ""):
            return []
        raise


def _trained_on_rows(connection: sa.Connection, which: sa.ColumnElement[bool]) -> list[Record]:
    trained = tables.models.c.id.in_(sa.select(lineage.c.model_id).where(lineage.c.uses_rows, which))
    return list(connection.execute(tables.models.select().where(trained).order_by("name", "version")))
