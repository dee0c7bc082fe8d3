"""Start, watch and cancel training jobs."""

import asyncio
import time
from contextlib import suppress
from functools import partial
from typing import Annotated

import sqlalchemy as sa
from fastapi import Query, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from app.access import audit
from app.access.caller import Caller
from app.access.policy import TRAIN, visible
from app.demo import examples
from app.platform.bell import bell
from app.platform.database import Record
from app.platform.errors import NotFound
from app.platform.processes import stopping
from app.platform.tables import JobState, jobs
from app.registry import job_states
from app.registry.idempotency import idempotent, remember
from app.registry.names import Name
from app.registry.paging import Page, Paging, page_by_id
from app.registry.service import Service
from app.resources.jobs.submitting import Job, show_job, submit_job
from app.resources.models.schemas import NewModel
from app.web.answers import Json
from app.web.openapi import Accepts
from app.web.parameters import name_in_path
from app.web.routing import Router, Writer

router = Router("/v1/jobs", "Jobs", TRAIN)
training_router = Router("/v1/models", "Models", TRAIN)

JobId = Annotated[str, name_in_path("latest", "A job's id, or `latest` for the newest job that you can see.")]
_WAIT = "Wait up to this many seconds for the job to end."
Wait = Annotated[float, Query(ge=0, le=3600, description=_WAIT, openapi_examples={"a minute": {"value": 60}})]


class JobFilter(Paging):
    state: JobState | None = Field(None, description="Only jobs in this state.")
    model: Name | None = Field(None, description="Only jobs that train this model.")
    task: Name | None = Field(None, description="Only jobs on this task.")


@training_router.post("", status=202, errors=[404, 409], response_model=Job)
async def train_model(
    service: Service, caller: Writer, order: Annotated[NewModel, Accepts(examples.NEW_MODEL)], wait: Wait = 0
) -> Response:
    """Train a model.

    This starts a job, which uses the task's rows and the sources' versions as they are now.
    """
    job = await run_in_threadpool(submit_job, service, caller, order)
    return Json(await _wait_for(service, caller, job, wait), 202, {"Location": f"/v1/jobs/{job['id']}"})


@router.get("")
def list_jobs(service: Service, caller: Caller, wanted: Annotated[JobFilter, Query()]) -> Page[Job]:
    """List the jobs, newest first."""
    filters = {"state": wanted.state, "model_name": wanted.model, "task": wanted.task}
    query = jobs.select().filter_by(**{column: value for column, value in filters.items() if value})
    return page_by_id(service.db, query.where(visible(caller, "job", jobs)), wanted, show_job)


@router.get("/{id}")
async def get_job(service: Service, caller: Caller, id: JobId, wait: Wait = 0) -> Job:
    """Show a job, or wait for it to end."""
    return await _wait_for(service, caller, await run_in_threadpool(read_job, service, caller, id), wait)


@router.post("/{id}/cancel")
@idempotent
def cancel_job(service: Service, caller: Writer, id: JobId) -> Job:
    """Cancel a job.

    A job that has already ended is left as it is, so check `state` in the response.
    """
    with service.db.write(("job", id)) as connection:
        job = _find(connection, caller, id)
        if cancelled := job_states.end(connection, job.uuid, "cancelled"):
            audit.record(connection, caller, "cancel", "model", job.model_name, job=job.uuid)
        shown = remember(connection, caller, show_job(_find(connection, caller, job.uuid)))
    if cancelled:
        service.queue.cancel(job.uuid)
    return shown


def read_job(service: Service, caller: Caller, job: str) -> Job:
    with service.db.read() as connection:
        return show_job(_find(connection, caller, job))


async def _wait_for(service: Service, caller: Caller, job: Job, seconds: float) -> Job:
    """Poll often at first, unless this server's own worker will ring. No thread is held between polls."""
    began, least_pause, rung = time.monotonic(), 0.05 if bell.end else 0.015, asyncio.Event()
    with bell.listening(job["id"], partial(asyncio.get_running_loop().call_soon_threadsafe, rung.set)):
        while job["state"] in job_states.ACTIVE and (waited := time.monotonic() - began) < seconds:
            if stopping.is_set():
                break
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    rung.wait(), min(max(waited / 50, least_pause), 0.25, seconds - waited)
                )
            rung.clear()
            job = await run_in_threadpool(read_job, service, caller, job["id"])
    return job


def _find(connection: sa.Connection, caller: Caller, job: str) -> Record:
    query = jobs.select().where(visible(caller, "job", jobs)).order_by(jobs.c.id.desc()).limit(1)
    if record := connection.execute(query if job == "latest" else query.filter_by(uuid=job)).first():
        return record
    raise NotFound("There is no job yet." if job == "latest" else f"There is no job {job!r}.")
