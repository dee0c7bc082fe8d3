from typing import Annotated

from fastapi import APIRouter, Query, Response
from starlette.concurrency import run_in_threadpool

from app.demo import examples
from app.registry.paging import Page
from app.resources.jobs import service as jobs
from app.resources.jobs.schemas import Job, JobFilter, Wait
from app.resources.jobs.submitting import submit_job
from app.resources.models.routes import SECTION as MODELS_SECTION
from app.resources.models.schemas import NewModel
from app.web.answers import Json
from app.web.context import TheBody, TheCaller, TheService, TheWriter, name_in_path
from app.web.openapi import accepts
from app.web.problems import declared

SECTION = "Jobs"
router = APIRouter(prefix="/v1/jobs", tags=[SECTION])
# Training is asked of the models' path, and answered with a job.
training_router = APIRouter(prefix="/v1/models")

JobId = Annotated[str, name_in_path(jobs.LATEST, "A job's id, or `latest` for the newest that you may see.")]


@training_router.post(
    "",
    summary="Train a model",
    tags=[MODELS_SECTION],
    status_code=202,
    response_model=Job,
    responses=declared(404, 409),
    openapi_extra=accepts(NewModel, examples.NEW_MODEL),
)
async def train_model(body: TheBody, service: TheService, caller: TheWriter, wait: Wait) -> Response:
    """Starts a job, with the sources' versions and the task's rows as they are now."""
    job = await run_in_threadpool(lambda: submit_job(service, caller, body.parse(NewModel)))
    return Json(
        await jobs.wait_for_job(service, caller, job, wait), 202, {"Location": f"/v1/jobs/{job['id']}"}
    )


@router.get("", summary="List the jobs", response_model=Page[Job])
def list_jobs(wanted: Annotated[JobFilter, Query()], service: TheService, caller: TheCaller) -> Response:
    """Newest first."""
    return Json(jobs.list_jobs(service, caller, wanted))


@router.get("/{id}", summary="Show a job, or wait for it", response_model=Job)
async def get_job(id: JobId, service: TheService, caller: TheCaller, wait: Wait) -> Response:
    job = await run_in_threadpool(jobs.get_job, service, caller, id)
    return Json(await jobs.wait_for_job(service, caller, job, wait))


@router.post("/{id}/cancel", summary="Cancel a job", response_model=Job)
def cancel_job(id: JobId, service: TheService, caller: TheWriter) -> Response:
    """A job that has already ended stays as it is, so read `state` in the answer."""
    return Json(jobs.cancel_job(service, caller, id))
