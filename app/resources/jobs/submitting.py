"""Create a job: check its request, pin its inputs and queue it. `Job` is how the API shows it."""

import uuid
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import Field
from typing_extensions import TypedDict

from app.access import audit
from app.access.caller import Caller
from app.access.policy import acting_for
from app.formats.tables import Plan
from app.formats.tables.pipeline import for_training
from app.platform.bell import NEW_JOB, bell
from app.platform.database import Record, now
from app.platform.errors import Conflict, TooMany
from app.platform.json import pick
from app.platform.tables import JobState, job_inputs, job_sources, jobs, tasks
from app.registry.idempotency import idempotent, remember
from app.registry.in_use import lost_sources
from app.registry.job_states import QUEUED
from app.registry.service import Service
from app.registry.source_loader import SelectedSource
from app.registry.task_store import TaskStore, find_task
from app.registry.validation import validate
from app.registry.versions import MODELS
from app.resources.models.schemas import NewModel
from app.resources.policies.promotion import Promotion
from app.resources.sources.mapping import map_sources
from app.resources.sources.selection import describe_request, select_sources
from core.data.schema import listed
from core.errors import InputError
from core.methods.table import METHODS, check


class ModelVersion(TypedDict):
    name: str
    version: int


class Job(TypedDict):
    id: str
    state: JobState
    progress: Annotated[float, Field(ge=0, le=1)]
    stage: str
    error: Annotated[str | None, Field(description="Why the job failed.")]
    model: Annotated[ModelVersion, Field(description="The model version that the job will produce.")]
    task: str
    method: str
    owner: str
    promotion: Annotated[Promotion | None, Field(description="Set when a policy's job has succeeded.")]
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


def show_job(record: Record) -> Job:
    model = ModelVersion(name=record.model_name, version=record.model_version)
    return pick(Job, record, id=record.uuid, model=model)


@idempotent
def submit_job(
    service: Service,
    caller: Caller,
    order: NewModel,
    for_policy: Callable[[sa.Connection], None] | None = None,
    owners: Sequence[str] | None = None,
) -> Job:
    """
    Refuse a request that is sure to fail. Otherwise pin its inputs and queue it, in one transaction.
    A policy passes what it must do first in that transaction, and the `owners` whose sources it accepts.
    """
    params = validate(METHODS[order.method].params, order.params or {}, within="params")
    with service.db.read() as connection:
        task = find_task(connection, caller, order.task)
        rows = TaskStore(connection, task.id, task.layout).read().rows
        owner = MODELS.next_owner(connection, caller, order.name)
        chosen = select_sources(connection, acting_for(caller, owner), order, owners)
        loaded = service.sources.load(connection, chosen)
    request = describe_request(order, task.id, task.summary["label"], service.sources.unreadable(chosen))
    withheld = [source.name for source in loaded if request.names(source) and source.rows is None]
    if withheld and METHODS[order.method].default_needs.source_rows:
        raise InputError(
            f"{order.method} trains on rows, and the rows of {listed(withheld)} are withheld. "
            "Leave these sources out, ask their owners to share the rows, or use auto or stdt."
        )
    rows = for_training(rows, Plan(**task.details["options"]))
    check(order.method, rows, map_sources(loaded, chosen, rows, request.label), params, request)
    inputs = {"params": params.model_dump(exclude_unset=True), "selection": order.as_stored()}
    try:
        with service.db.write(("model", order.name), ("task", order.task), ("queue", owner)) as connection:
            if for_policy:
                for_policy(connection)
            owner = MODELS.next_owner(connection, caller, order.name)
            queued = sa.select(sa.func.count()).where(jobs.c.state == "queued", jobs.c.owner == owner)
            if connection.execute(queued).scalar_one() >= (limit := service.settings.max_queued_jobs):
                raise TooMany(f"{owner} already has {limit:,} jobs waiting (TREEGRAFT_MAX_QUEUED_JOBS).")
            job = insert_job(connection, caller, owner, order, chosen, by_policy=for_policy is not None)
            _pin(connection, {"job_id": job.id, **inputs}, task.id, chosen)
            # The sources were chosen before this transaction. Now that they are pinned, changes wait for it.
            if lost := lost_sources(connection, acting_for(caller, owner), job):
                raise Conflict(f"The source {lost[0]} was withheld just now. Send the request again.")
            service.queue.enqueue(connection, job.uuid)
            shown = remember(connection, caller, show_job(job))
    except (sa.exc.IntegrityError, sa.exc.NoResultFound):
        raise Conflict("The task or a source was deleted just now. Send the request again.") from None
    bell.ring(NEW_JOB)
    return shown


def insert_job(
    connection: sa.Connection,
    caller: Caller,
    owner: str,
    order: NewModel,
    chosen: Sequence[SelectedSource],
    *,
    by_policy: bool,
) -> Record:
    """Store the job's own record, and its event in the audit log."""
    version, key = MODELS.reserve(connection, caller, order.name), str(uuid.uuid4())
    what = {"task": order.task, "method": order.method} | ({"by_policy": True} if by_policy else {})
    given = {
        part: [f"{source.name}@{source.version}" for source in chosen if source.with_rows == with_rows]
        for part, with_rows in (("with_rows", True), ("without_rows", False))
    }
    audit.record(connection, caller, "train", "model", order.name, version=version, job=key, **what, **given)
    model = {"model_name": order.name, "model_version": version}
    row = {"uuid": key, "owner": owner, "created_at": now(), **model, **what, **QUEUED}
    return connection.execute(jobs.insert().returning(jobs), row).one()


def _pin(
    connection: sa.Connection, inputs: dict[str, Any], task_id: int, chosen: Sequence[SelectedSource]
) -> None:
    """The task is read again under its lock, since a row may have been erased after the request's check."""
    task = connection.execute(tasks.select().filter_by(id=task_id)).one()
    inputs |= {"task_id": task.id, "task_revision": task.revision, "label": task.summary["label"]}
    inputs |= {"options": task.details["options"], "layout": task.layout, "snapshot": task.layout["snapshot"]}
    connection.execute(job_inputs.insert(), inputs)
    if pins := [{"source_id": one.id, "with_rows": one.with_rows, "mapping": one.mapping} for one in chosen]:
        connection.execute(job_sources.insert().values(job_id=inputs["job_id"]), pins)
