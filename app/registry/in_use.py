"""What deleting, erasing or unsharing something does to the jobs and models that depend on it."""

from collections.abc import Sequence

import sqlalchemy as sa

from app.access.caller import Caller
from app.access.keys import caller_for
from app.access.policy import has_rows_for, may_use, visible
from app.platform.database import Query, Record
from app.platform.errors import Conflict
from app.platform.tables import job_inputs, job_sources, jobs, model_contents, models, sources
from app.registry.job_states import IS_ACTIVE, end
from app.registry.versions import MODELS
from core.methods.table import METHODS

# The SVMs keep rows as support vectors. They are the only methods that need the sources' rows.
_KEEPS_ROWS = [name for name, method in METHODS.items() if method.default_needs.source_rows]
_MAX_NAMED = 100
_ACTIVE_JOBS = jobs.select().where(IS_ACTIVE)


def lock_sources(connection: sa.Connection, name: str) -> None:
    """Wait for any job that is pinning a version of the source, and make later jobs wait for this write."""
    connection.execute(sa.select(sources.c.id).filter_by(name=name).order_by(sources.c.id).with_for_update())


def refuse_if_sources_held(connection: sa.Connection, records: Sequence[Record]) -> None:
    """The records are versions of one source."""
    lock_sources(connection, records[0].name)
    for source in records:
        query = _ACTIVE_JOBS.join(job_sources).where(job_sources.c.source_id == source.id)
        _refuse(connection.execute(query).first(), f"the source {source.name}@{source.version}")


def refuse_if_task_held(connection: sa.Connection, task: Record) -> None:
    query = _ACTIVE_JOBS.join(job_inputs).where(job_inputs.c.task_id == task.id)
    _refuse(connection.execute(query).first(), f"the task {task.name}")


def refuse_if_model_held(connection: sa.Connection, caller: Caller, reference: str) -> None:
    _refuse(connection.execute(jobs_of(caller, reference).where(IS_ACTIVE)).first(), f"the model {reference}")


def jobs_of(caller: Caller, reference: str) -> Query:
    """Select the caller's jobs for this model, or for this version of it."""
    name, _, at = reference.partition("@")
    query = jobs.select().where(jobs.c.model_name == name, visible(caller, "job", jobs))
    return query.where(sa.cast(jobs.c.model_version, sa.String) == at) if at else query


def lost_sources(connection: sa.Connection, user: Caller, job: Record) -> list[str]:
    """Name the job's sources that `user` may no longer use, or not with the rows that the job was given."""
    allowed = sa.and_(may_use(user), sa.or_(~job_sources.c.with_rows, has_rows_for(user)))
    pinned = sa.select(sources.c.name).join(job_sources).filter_by(job_id=job.id)
    return list(connection.scalars(pinned.where(~allowed)))


def end_jobs_without_access(connection: sa.Connection, name: str, reason: str) -> list[str]:
    """
    Fail the jobs that have lost this source or its rows, so that they cannot publish, and return their ids.
    After the commit, cancel them in the queue to stop their processes too.
    """
    lock_sources(connection, name)
    pinned = sa.select(job_sources.c.job_id).join(sources).where(sources.c.name == name)
    return [
        job.uuid
        for job in connection.execute(_ACTIVE_JOBS.where(jobs.c.id.in_(pinned)).order_by(jobs.c.uuid)).all()
        if name in lost_sources(connection, caller_for(connection, job.owner), job)
        and end(connection, job.uuid, "failed", reason)
    ]


def _refuse(job: Record | None, held: str) -> None:
    if job is not None:
        raise Conflict(f"The {job.state} job {job.uuid} needs {held}. Wait for it to end, or cancel it.")


def settle_models(
    connection: sa.Connection,
    caller: Caller,
    found: Sequence[Record],
    delete: bool | None,
    unfinished: Sequence[Record] = (),
) -> None:
    """Delete or keep these models, or refuse if `delete` is None. `unfinished` jobs would produce more."""
    if delete is None and (found or unfinished):
        named = [f"{model.name}@{model.version}" for model in found]
        named += [f"{job.model_name}@{job.model_version} (still training)" for job in unfinished]
        more = f" and {len(named) - _MAX_NAMED:,} more" if len(named) > _MAX_NAMED else ""
        raise Conflict(
            f"These models may contain what you are erasing: {', '.join(named[:_MAX_NAMED])}{more}. "
            "Send models=true to delete them, even if they are serving, or models=false to keep them."
        )
    if delete:
        MODELS.delete(connection, caller, found)
        for job in unfinished:
            end(connection, job.uuid, "failed", "A row that the job was given has been erased.")


def settle_models_of_row(
    connection: sa.Connection, caller: Caller, task_id: int, labelled_in: int, delete: bool | None
) -> list[str]:
    """For a row first labelled in revision `labelled_in`, or 0 if never. Return the jobs that it failed."""
    if not labelled_in:
        return []
    given_it = sa.and_(job_inputs.c.task_id == task_id, job_inputs.c.task_revision >= labelled_in)
    query = jobs.select().join(job_inputs).where(IS_ACTIVE, given_it, jobs.c.method.in_(_KEEPS_ROWS))
    unfinished = connection.execute(query.order_by(jobs.c.id)).all()
    # The models come second, so that a job which publishes meanwhile is not missed.
    keep_rows = sa.select(model_contents.c.model_id).where(model_contents.c.contains_rows)
    trained = models.select().where(models.c.task_id == task_id, models.c.task_revision >= labelled_in)
    found = connection.execute(trained.where(models.c.id.in_(keep_rows)).order_by(models.c.id)).all()
    settle_models(connection, caller, found, delete, unfinished)
    return [job.uuid for job in unfinished if delete]
