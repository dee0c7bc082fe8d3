"""Set, show and drop a model's policy."""

from typing import Any

import sqlalchemy as sa

from app.access import audit
from app.access.caller import Caller
from app.access.keys import caller_for, has_valid_key
from app.access.policy import visible
from app.formats.warnings import sentences
from app.platform.database import Record, batches
from app.platform.errors import Conflict, NotFound
from app.platform.tables import jobs, lineage, model_contents, models, names, policies, tasks
from app.registry.idempotency import idempotent, remember
from app.registry.model_loader import find_model
from app.registry.receipts import purge_receipts
from app.registry.service import Service
from app.registry.task_store import TaskStore
from app.registry.versions import MODELS, check_alias
from app.resources.policies.retention import prune_versions
from app.resources.policies.schemas import NewPolicy, Policy
from core.notice import notice

# Each policy, with its model's owner and the last revision of its task that a version was trained on.
_ITS_VERSIONS = sa.and_(models.c.name == policies.c.name, models.c.task_id == policies.c.task_id)
TRAINED_REVISION = (
    sa.select(sa.func.coalesce(sa.func.max(models.c.task_revision), 0)).where(_ITS_VERSIONS).scalar_subquery()
)
POLICIES = sa.select(policies, names.c.owner, TRAINED_REVISION.label("trained_revision")).join(
    names, sa.and_(names.c.kind == "model", names.c.name == policies.c.name)
)


@idempotent
def set_policy(service: Service, caller: Caller, name: str, policy: NewPolicy) -> Policy:
    """Store the latest version's task and request. This also repeats a retraining that failed."""
    check_alias(policy.alias)
    with service.db.write(("model", name)) as connection:
        latest = find_model(connection, caller, name)
        owner = caller_for(connection, latest.owner)
        if _rows_of(connection, owner, latest.task_id) is None:
            raise Conflict(
                f"The task of {name}@{latest.version} is deleted or another owner's, so the model cannot be "
                f"retrained. Train it once on a task that belongs to {owner.name}."
            )
        query = sa.select(model_contents.c.request, model_contents.c.details).filter_by(model_id=latest.id)
        request, details = connection.execute(query).one()
        repeated = {
            "task": latest.task,
            "task_id": latest.task_id,
            "request": {"method": latest.method} | request,
            "owners": _source_owners(connection, owner, latest, details["skipped"]),
        }
        connection.execute(policies.delete().where(policies.c.name == name))
        connection.execute(policies.insert(), {"name": name, **policy.model_dump(), **repeated})
        audit.record(connection, caller, "policy", "model", name, **policy.model_dump(exclude_none=True))
        prune_versions(connection, caller, name)
        return remember(connection, caller, _shown(connection, caller, name), f"policy {name}")


def get_policy(service: Service, caller: Caller, name: str) -> Policy:
    with service.db.read() as connection:
        return _shown(connection, caller, name)


@idempotent
def drop_policy(service: Service, caller: Caller, name: str) -> None:
    with service.db.write(("model", name)) as connection:
        _shown(connection, caller, name)
        connection.execute(policies.delete().where(policies.c.name == name))
        purge_receipts(connection, f"policy {name}")
        audit.record(connection, caller, "unpolicy", "model", name)
        remember(connection, caller, None)


def _source_owners(connection: sa.Connection, owner: Caller, model: Record, skipped: list[Any]) -> list[str]:
    """The model's owner, and the owners of the sources that its job used, or passed over."""
    used = sa.select(lineage.c.source_owner).where(lineage.c.model_id == model.id)
    found = {owner.name, *connection.scalars(used)}
    if connection.scalar(sa.select(jobs.c.by_policy).where(jobs.c.uuid == model.job)):
        found.update(connection.scalar(sa.select(policies.c.owners).filter_by(name=model.name)) or ())
    given = audit.sources_given(connection, model.name, model.version) - {
        source["name"] for source in skipped
    }
    for batch in batches(list(given)):
        owners = sa.select(names.c.owner).where(names.c.kind == "source", names.c.name.in_(batch))
        found.update(connection.scalars(owners))
    return sorted(found)


def _rows_of(connection: sa.Connection, owner: Caller, task_id: int | None) -> TaskStore | None:
    query = sa.select(tasks.c.id, tasks.c.layout).where(tasks.c.id == task_id, visible(owner, "task", tasks))
    task = connection.execute(query).first()
    return None if task is None else TaskStore(connection, *task)


def _shown(connection: sa.Connection, caller: Caller, name: str) -> Policy:
    latest = find_model(connection, caller, name)
    query = POLICIES.add_columns(has_valid_key(names.c.owner).label("is_active"))
    stored = connection.execute(query.where(policies.c.name == name)).first()
    if stored is None:
        raise NotFound(f"The model {name!r} has no policy.")
    warnings = []
    if (store := _rows_of(connection, caller_for(connection, stored.owner), stored.task_id)) is None:
        warnings.append(notice("policy_without_task", task=stored.task))
    later = sa.select(jobs.c.state, jobs.c.error).where(
        jobs.c.model_name == name, jobs.c.by_policy, jobs.c.model_version > latest.version
    )
    last = connection.execute(later.order_by(jobs.c.model_version.desc()).limit(1)).first()
    if last and last.state == "failed":
        warnings.append(notice("retraining_failed", error=last.error))
    if stored.alias not in MODELS.aliases(connection, [name])[name]:
        warnings.append(notice("policy_without_alias", model=name, alias=stored.alias))
    return Policy(
        name=name,
        retrain_after=stored.retrain_after,
        alias=stored.alias,
        keep=stored.keep,
        task=stored.task,
        request=stored.request,
        owners=stored.owners,
        new_labels=store.labels_changed_since(stored.trained_revision) if store else 0,
        suspended=not stored.is_active,
        warnings=sentences(warnings),
    )
