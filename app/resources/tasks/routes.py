from functools import partial
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from app.demo import examples
from app.registry.paging import Page
from app.resources.tasks import rows, scores
from app.resources.tasks import service as tasks
from app.resources.tasks.schemas import (
    NewLabels,
    NewTask,
    RowFilter,
    ScoreRequest,
    SourceScores,
    TaskInfo,
    TaskPaging,
    TaskRow,
    TaskRows,
    TaskSummary,
)
from app.web.answers import Json
from app.web.context import DeleteModels, TheBody, TheCaller, TheService, TheWriter, name_in_path
from app.web.openapi import CLEAN_UP, accepts
from app.web.problems import declared

SECTION = "Tasks"
router = APIRouter(prefix="/v1/tasks")

TaskName = Annotated[str, name_in_path(examples.TASK)]
OwnTaskName = Annotated[str, name_in_path(examples.OWN_TASK)]
RowId = Annotated[str, Path(description="The row's id.", openapi_examples={"a row": {"value": examples.ROW}})]

_ROWS = accepts(
    TaskRows, examples.MORE_ROWS, files=["data"], csv_example=examples.LABELLED_CSV, upload=examples.MORE_ROWS
)


@router.post(
    "",
    summary="Add a task",
    tags=[SECTION],
    status_code=201,
    response_model=TaskInfo,
    responses=declared(409),
    openapi_extra=accepts(NewTask, examples.NEW_TASK, files=["data"], upload=examples.NEW_TASK),
)
def add_task(body: TheBody, service: TheService, caller: TheWriter) -> Response:
    """The rows of the new site. One class, no label, or no row at all is enough to begin with."""
    task = tasks.add_task(service, caller, body.parse(NewTask))
    return Json(task, 201, {"Location": f"/v1/tasks/{task['name']}"})


@router.get("", summary="List the tasks", tags=[SECTION], response_model=Page[TaskSummary])
def list_tasks(paging: Annotated[TaskPaging, Query()], service: TheService, caller: TheCaller) -> Response:
    return Json(tasks.list_tasks(service, caller, paging))


@router.get("/{name}", summary="Show a task", tags=[SECTION], response_model=TaskInfo)
def get_task(name: TaskName, service: TheService, caller: TheCaller) -> Response:
    return Json(tasks.get_task(service, caller, name))


@router.post(
    "/{name}/rows", summary="Add rows to a task", tags=[SECTION], response_model=TaskInfo, openapi_extra=_ROWS
)
async def add_rows(name: OwnTaskName, body: TheBody, service: TheService, caller: TheWriter) -> Response:
    """Options that come with them hold for these rows only. A row with a known id replaces the old one."""
    change = partial(tasks.change_rows, service, caller, name, append=True)
    return await service.edits.run((caller.name, name), lambda: Json(change(body.parse(TaskRows))))


@router.put(
    "/{name}/rows",
    summary="Replace a task's rows",
    tags=[SECTION],
    response_model=TaskInfo,
    openapi_extra=_ROWS,
)
async def replace_rows(name: OwnTaskName, body: TheBody, service: TheService, caller: TheWriter) -> Response:
    """Jobs that are already submitted keep the rows that they were given."""
    change = partial(tasks.change_rows, service, caller, name, append=False)
    return await service.edits.run((caller.name, name), lambda: Json(change(body.parse(TaskRows))))


@router.get("/{name}/rows", summary="List a task's rows", tags=[SECTION], response_model=Page[TaskRow])
def list_rows(
    name: OwnTaskName, wanted: Annotated[RowFilter, Query()], service: TheService, caller: TheCaller
) -> Response:
    """For the task's owner alone."""
    return Json(rows.list_rows(service, caller, name, wanted))


@router.patch(
    "/{name}/labels",
    summary="Set or correct labels",
    tags=[SECTION],
    response_model=TaskInfo,
    openapi_extra=accepts(NewLabels, examples.LABELS),
)
async def set_labels(name: OwnTaskName, body: TheBody, service: TheService, caller: TheWriter) -> Response:
    """All of them, or none. They are read with the task's options, as the labels of a table are."""
    change = partial(tasks.set_labels, service, caller, name)
    return await service.edits.run((caller.name, name), lambda: Json(change(body.parse(NewLabels))))


@router.delete(
    "/{name}/rows/{id:path}", summary="Erase a row", tags=[SECTION], status_code=204, responses=declared(409)
)
async def erase_row(
    name: OwnTaskName, id: RowId, service: TheService, caller: TheWriter, models: DeleteModels = None
) -> None:
    """If models contain the row, as an SVM's support vectors do, it needs `models`."""

    def erase() -> None:
        tasks.erase_row(service, caller, name, id, delete_models=models)
        service.db.scrub()

    await service.edits.run((caller.name, name), erase)


@router.post(
    "/{name}/scores",
    summary="Rank the sources for a task",
    tags=[SECTION],
    response_model=SourceScores,
    openapi_extra=accepts(ScoreRequest, examples.SCORES, required=False),
)
def score_task(name: TaskName, body: TheBody, service: TheService, caller: TheCaller) -> Response:
    """How much each source's tree resembles the task's, best first, and what the θ rule decides."""
    return Json(scores.score_task(service, caller, name, body.parse(ScoreRequest)))


@router.delete("/{name}", summary="Delete a task", tags=[CLEAN_UP], status_code=204, responses=declared(409))
def delete_task(name: OwnTaskName, service: TheService, caller: TheWriter) -> None:
    """Its models keep serving. A queued or running job that uses it blocks the delete."""
    tasks.delete_task(service, caller, name)
    service.db.scrub()
