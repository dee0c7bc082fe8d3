"""Submit a job."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa

from app.access import audit
from app.access.caller import Caller
from app.access.policy import acting_for
from app.formats.tables import Plan
from app.formats.tables.training import for_training
from app.platform.database import Record, now
from app.platform.errors import Conflict, TooMany
from app.platform.tables import job_inputs, job_sources, jobs, tasks
from app.registry.idempotency import idempotent, remember
from app.registry.in_use import lost_sources
from app.registry.service import Service
from app.registry.source_loader import SelectedSource
from app.registry.task_finder import find_task
from app.registry.task_store import TaskStore
from app.registry.validation import validate
from app.registry.versions import MODELS
from app.resources.jobs.schemas import Job, job_shown
from app.resources.models.schemas import NewModel
from app.resources.sources.mapping import map_sources
from app.resources.sources.selection import describe_request, select_sources
from core.errors import InputError
from core.methods.table import METHODS, check
from core.sources.source import Source, SourceRequest


@idempotent
def submit_job(service: Service, caller: Caller, order: NewModel) -> Job:
    return enqueue_job(service, caller, order)


def enqueue_job(
    service: Service,
    caller: Caller,
    order: NewModel,
    for_policy: Callable[[sa.Connection], None] | None = None,
    owners: Sequence[str] | None = None,
) -> Job:
    """
    Refuse what can be known to fail; else pin the inputs and enqueue, in one transaction. A policy gives
    what it must do first in that transaction, and the `owners` whose sources it admits.
    """
    params = validate(METHODS[order.method].params, order.params or {}, within="params")
    with service.db.read() as connection:
        task = find_task(connection, caller, order.task)
        rows = TaskStore(connection, task.id, task.layout).read().rows
        owner = MODELS.next_owner(connection, caller, order.name)
        chosen = select_sources(connection, acting_for(caller, owner), order, owners)
        loaded = service.sources.load(connection, chosen)
    request = describe_request(order, task.id, task.summary["label"], service.sources.unreadable(chosen))
    _refuse_named_without_rows(order.method, request, loaded)
    rows = for_training(rows, Plan(**task.details["options"]))
    check(order.method, rows, map_sources(loaded, chosen, rows, request.label), params, request)
    inputs = {
        "params": params.model_dump(exclude_unset=True),
        "selection": order.as_stored(),
    }
    try:
        with service.db.write(("model", order.name), ("task", order.task), ("queue", owner)) as connection:
            if for_policy:
                for_policy(connection)
            owner = MODELS.next_owner(connection, caller, order.name)
            _refuse_long_queue(connection, owner, service.settings.max_queued_jobs)
            job = insert_job(connection, caller, owner, order, chosen, by_policy=for_policy is not None)
            connection.execute(job_inputs.insert(), {"job_id": job.id, **inputs, **_pin(connection, task.id)})
            if pins := [
                {"job_id": job.id, "source_id": one.id, "with_rows": one.with_rows, "mapping": one.mapping}
                for one in chosen
            ]:
                connection.execute(job_sources.insert(), pins)
            # They were chosen before this transaction. From their pinning on, `lock_sources` waits for it.
            if lost := lost_sources(connection, acting_for(caller, owner), job):
                raise Conflict(f"The source {lost[0]} was withheld just now. Send the request again.")
            service.queue.enqueue(connection, job.uuid)
            return remember(connection, caller, job_shown(job))
    except (sa.exc.IntegrityError, sa.exc.NoResultFound):
        raise Conflict(
            "The task or one of the sources was deleted just now. Send the request again."
        ) from None


def _pin(connection: sa.Connection, task_id: int) -> dict[str, Any]:
    """Take the task as it is under its lock, since a row may have been erased after it was checked."""
    task = connection.execute(tasks.select().filter_by(id=task_id)).one()
    return {
        "task_id": task.id,
        "task_revision": task.revision,
        "label": task.summary["label"],
        "options": task.details["options"],
        "layout": task.layout,
        "snapshot": task.layout["snapshot"],
    }


def _refuse_named_without_rows(method: str, request: SourceRequest, loaded: list[Source]) -> None:
    withheld = [source.name for source in loaded if request.names(source) and source.rows is None]
    if withheld and METHODS[method].default_needs.source_rows:
        raise InputError(
            f"{method} trains on rows, and the rows of {', '.join(withheld[:10])} are withheld. "
            "Leave such sources out, ask their owners to share them, or use auto or stdt."
        )


def _refuse_long_queue(connection: sa.Connection, owner: str, most: int) -> None:
    queued = sa.select(sa.func.count()).where(jobs.c.state == "queued", jobs.c.owner == owner)
    if connection.execute(queued).scalar_one() >= most:
        raise TooMany(f"{owner} already has {most:,} jobs waiting (TREEGRAFT_MAX_QUEUED_JOBS).")


def insert_job(
    connection: sa.Connection,
    caller: Caller,
    owner: str,
    order: NewModel,
    chosen: list[SelectedSource],
    *,
    by_policy: bool,
) -> Record:
    """The job's own record, and its event in the audit log."""
    row = {
        "uuid": str(uuid.uuid4()),
        "owner": owner,
        "created_at": now(),
        "state": "queued",
        "progress": 0.0,
        "stage": "waiting for a worker",
        "model_name": order.name,
        "model_version": MODELS.reserve(connection, caller, order.name),
        "task": order.task,
        "method": order.method,
        "by_policy": by_policy,
    }
    job = connection.execute(jobs.insert().returning(jobs), row).one()
    given = {
        part: [f"{source.name}@{source.version}" for source in chosen if source.with_rows == with_rows]
        for part, with_rows in (("with_rows", True), ("without_rows", False))
    }
    details = {"version": job.model_version, "job": job.uuid, "task": job.task, "method": job.method}
    details |= {"by_policy": True} if by_policy else {}
    audit.record(connection, caller, "train", "model", job.model_name, **details, **given)
    return job
