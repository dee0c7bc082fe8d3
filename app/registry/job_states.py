"""Changes of a job's state. The `jobs` table is the source of truth, and the queue only runs the jobs."""

import logging
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, TypeVar

import sqlalchemy as sa

from app.platform.database import UNAVAILABLE, Database, now
from app.platform.logs import facts
from app.platform.tables import JobState, job_inputs, job_sources, jobs
from app.registry.outbox import publish_event

Result = TypeVar("Result")
ACTIVE = ("queued", "running")
IS_ACTIVE = jobs.c.state.in_(ACTIVE)
QUEUED = {"state": "queued", "progress": 0.0, "stage": "waiting for a worker", "started_at": None}

_RETRY_SECONDS = 1

log = logging.getLogger(__name__)


def start(connection: sa.Connection, job: str) -> bool:
    """Return False if the job has already ended. A job whose worker died starts again."""
    values = {"state": "running", "progress": 0.0, "stage": "loading", "started_at": now()}
    return connection.execute(jobs.update().where(jobs.c.uuid == job, IS_ACTIVE), values).rowcount > 0


def requeue(connection: sa.Connection, which: Collection[str]) -> None:
    connection.execute(jobs.update().where(jobs.c.uuid.in_(which), IS_ACTIVE), QUEUED)


def report(connection: sa.Connection, job: str, progress: float, stage: str) -> None:
    running = jobs.update().where(jobs.c.uuid == job, jobs.c.state == "running")
    connection.execute(running, {"progress": progress, "stage": stage})


def end(
    connection: sa.Connection,
    job: str,
    state: JobState,
    error: str | None = None,
    promotion: Mapping[str, Any] | None = None,
) -> bool:
    """End the job and release its inputs. If it has already ended, change nothing and return False."""
    values = {"state": state, "error": error, "promotion": promotion, "finished_at": now()}
    done = {"progress": 1.0, "stage": "done"} if state == "succeeded" else {}
    ending = jobs.update().where(jobs.c.uuid == job, IS_ACTIVE).returning(jobs)
    ended = connection.execute(ending, values | done).first()
    if ended is None:
        return False
    for table in (job_inputs, job_sources):
        connection.execute(table.delete().where(table.c.job_id == ended.id))
    # The error is left out, since it may quote a value.
    model = {"name": ended.model_name, "version": ended.model_version}
    shown = {"id": job, "state": state, "model": model, "task": ended.task, "method": ended.method}
    publish_event(connection, ended.owner, f"job.{state}", **shown, promotion=promotion)
    return True


def fail(db: Database, job: str, reason: str) -> None:
    """The reason may quote a value, so it is not logged."""
    if with_retries(partial(db.write, ("job", job)), partial(end, job=job, state="failed", error=reason)):
        log.info("A job failed", extra=facts(job=job))


def with_retries(
    transaction: Callable[[], AbstractContextManager[sa.Connection]], work: Callable[[sa.Connection], Result]
) -> Result:
    """Retry until the database is back. `work` must be safe to repeat, since a commit may go unconfirmed."""
    while True:
        try:
            with transaction() as connection:
                return work(connection)
        except UNAVAILABLE as error:
            log.warning("A job is waiting for the database: %s", error)
            time.sleep(_RETRY_SECONDS)
