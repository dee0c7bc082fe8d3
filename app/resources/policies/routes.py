"""Set, show and drop a model's retraining policy."""

from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from app.access import audit
from app.access.caller import Caller
from app.access.keys import caller_for, has_valid_key
from app.access.policy import TRAIN, visible
from app.formats.warnings import sentences
from app.platform.database import Record, batches
from app.platform.errors import Conflict, NotFound
from app.platform.json import pick
from app.platform.tables import jobs, lineage, model_contents, models, names, policies, tasks
from app.registry.idempotency import idempotent, purge_receipts, remember
from app.registry.model_loader import find_model
from app.registry.names import Name
from app.registry.service import Service
from app.registry.task_store import TaskStore
from app.registry.versions import MODELS, check_alias
from app.resources.policies.promotion import prune_versions
from app.web.answers import Warnings
from app.web.openapi import Accepts
from app.web.parameters import ModelName
from app.web.routing import Router, Writer
from core.notice import notice

router = Router("/v1/models/{name}/policy", "Retraining", TRAIN)

# Each policy, with its model's owner and the last revision of its task that a version was trained on.
_ITS_VERSIONS = sa.and_(models.c.name == policies.c.name, models.c.task_id == policies.c.task_id)
TRAINED_REVISION = (
    sa.select(sa.func.coalesce(sa.func.max(models.c.task_revision), 0)).where(_ITS_VERSIONS).scalar_subquery()
)
POLICIES = sa.select(policies, names.c.owner, TRAINED_REVISION.label("trained_revision")).join(
    names, sa.and_(names.c.kind == "model", names.c.name == policies.c.name)
)

_Count = Annotated[int, Field(ge=1, le=10**9, strict=True)]
_EXAMPLE = {"retrain_after": 10, "alias": "production"}


class NewPolicy(BaseModel, extra="forbid"):
    retrain_after: _Count = Field(description="Retrain once this many labels are new or changed.")
    alias: Name = Field("production", description="Moves to each new version that is not clearly worse.")
    keep: _Count | None = Field(
        None,
        description="How many of the policy's versions to keep, besides those that an alias points at or "
        "would roll back to. By default all are kept.",
    )


class Policy(TypedDict):
    name: str
    retrain_after: int
    alias: str
    keep: int | None
    task: str
    request: Annotated[dict[str, Any], Field(description="The method, params and sources that it repeats.")]
    owners: Annotated[list[str], Field(description="The owners whose new sources it accepts.")]
    new_labels: Annotated[int, Field(description="Labels that are new or changed since the last training.")]
    suspended: Annotated[bool, Field(description="True while the model's owner has no valid key.")]
    warnings: Warnings


@router.put("", errors=[409])
@idempotent
def set_policy(
    service: Service, caller: Writer, name: ModelName, policy: Annotated[NewPolicy, Accepts(_EXAMPLE)]
) -> Policy:
    """Retrain a model as labels arrive.

    The policy repeats the request that trained the latest version. Each job's `promotion` says whether the
    alias moved. Setting the policy again also retries a retraining that failed.
    """
    check_alias(policy.alias)
    with service.db.write(("model", name)) as connection:
        latest = find_model(connection, caller, name)
        if _task_store(connection, latest.owner, latest.task_id) is None:
            raise Conflict(
                f"The task of {name}@{latest.version} is deleted or another owner's, so the model cannot be "
                f"retrained. Train it once on a task that belongs to {latest.owner}."
            )
        query = sa.select(model_contents.c.request, model_contents.c.details).filter_by(model_id=latest.id)
        request, details = connection.execute(query).one()
        row = {"name": name, "task": latest.task, "task_id": latest.task_id, **policy.model_dump()}
        row["request"] = {"method": latest.method} | request
        row["owners"] = _source_owners(connection, latest, {source["name"] for source in details["skipped"]})
        connection.execute(policies.delete().filter_by(name=name))
        connection.execute(policies.insert(), row)
        audit.record(connection, caller, "policy", "model", name, **policy.model_dump(exclude_none=True))
        prune_versions(connection, caller, name)
        return remember(connection, caller, _show(connection, caller, name), f"policy {name}")


@router.get("")
def get_policy(service: Service, caller: Caller, name: ModelName) -> Policy:
    """Show a model's policy."""
    with service.db.read() as connection:
        return _show(connection, caller, name)


@router.delete("")
@idempotent
def drop_policy(service: Service, caller: Writer, name: ModelName) -> None:
    """Drop a model's policy.

    A retraining that has already started still produces its version, but moves no alias.
    """
    with service.db.write(("model", name)) as connection:
        _show(connection, caller, name)
        connection.execute(policies.delete().filter_by(name=name))
        purge_receipts(connection, f"policy {name}")
        audit.record(connection, caller, "unpolicy", "model", name)
        remember(connection, caller, None)


def _source_owners(connection: sa.Connection, model: Record, skipped: set[str]) -> list[str]:
    """Return the model's owner, and the owners of the sources that its job was given and did not skip."""
    found = {model.owner, *connection.scalars(sa.select(lineage.c.source_owner).filter_by(model_id=model.id))}
    if connection.scalar(sa.select(jobs.c.by_policy).filter_by(uuid=model.job)):
        found.update(connection.scalar(sa.select(policies.c.owners).filter_by(name=model.name)) or ())
    owners = sa.select(names.c.owner).filter_by(kind="source")
    for batch in batches(list(audit.sources_given(connection, model.name, model.version) - skipped)):
        found.update(connection.scalars(owners.where(names.c.name.in_(batch))))
    return sorted(found)


def _task_store(connection: sa.Connection, owner: str, task_id: int | None) -> TaskStore | None:
    """Return None if the task is deleted, or the owner cannot see it."""
    seen = visible(caller_for(connection, owner), "task", tasks)
    task = connection.execute(
        sa.select(tasks.c.id, tasks.c.layout).where(tasks.c.id == task_id, seen)
    ).first()
    return None if task is None else TaskStore(connection, *task)


def _show(connection: sa.Connection, caller: Caller, name: str) -> Policy:
    latest = find_model(connection, caller, name)
    query = POLICIES.add_columns(has_valid_key(names.c.owner).label("is_active"))
    if (stored := connection.execute(query.where(policies.c.name == name)).first()) is None:
        raise NotFound(f"The model {name!r} has no policy.")
    warnings = []
    if (store := _task_store(connection, stored.owner, stored.task_id)) is None:
        warnings.append(notice("policy_without_task", task=stored.task))
    later = (
        jobs.select().filter_by(model_name=name, by_policy=True).where(jobs.c.model_version > latest.version)
    )
    last = connection.execute(later.order_by(jobs.c.model_version.desc()).limit(1)).first()
    if last and last.state == "failed":
        warnings.append(notice("retraining_failed", error=last.error))
    if stored.alias not in MODELS.aliases(connection, [name])[name]:
        warnings.append(notice("policy_without_alias", model=name, alias=stored.alias))
    new_labels = store.labels_changed_since(stored.trained_revision) if store else 0
    texts = sentences(warnings)
    return pick(Policy, stored, new_labels=new_labels, suspended=not stored.is_active, warnings=texts)
