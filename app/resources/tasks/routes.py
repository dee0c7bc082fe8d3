"""The routes of tasks."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, cast

import sqlalchemy as sa
from fastapi import Path, Query, Response

from app.access import audit, policy
from app.access.caller import Caller
from app.demo import examples
from app.formats.tables.files import NoRows
from app.formats.tables.labels import label_roles
from app.platform.database import now
from app.platform.errors import Conflict
from app.platform.tables import tasks
from app.registry.idempotency import idempotent, purge_receipts, remember
from app.registry.in_use import refuse_if_task_held
from app.registry.paging import Page, fetch_page
from app.registry.service import Service
from app.registry.task_store import Layout, TaskStore, find_own_task, find_task
from app.resources.tasks import schemas, scores
from app.resources.tasks import service as editing
from app.resources.tasks.edits import Edit, TaskSchema, replacing
from app.resources.tasks.rows import page_of_rows
from app.resources.tasks.schemas import NewLabels, NewTask, TaskInfo, TaskRows, TaskSummary
from app.web.answers import Json
from app.web.bodies import Body
from app.web.openapi import CLEAN_UP, Accepts
from app.web.parameters import DeleteModels, name_in_path
from app.web.routing import Router, Writer
from core.errors import InputError
from core.notice import notice

router = Router("/v1/tasks", "Tasks", policy.TRAIN)

OwnTaskName = Annotated[str, name_in_path(examples.OWN_TASK)]
RowId = Annotated[str, Path(description="The row's id.", openapi_examples={"a row": {"value": examples.ROW}})]
TaskBody = Annotated[NewTask, Accepts(examples.NEW_TASK, ["data"], upload=examples.NEW_TASK)]
RowsBody = Annotated[
    Body, Accepts(examples.MORE_ROWS, ["data"], examples.LABELLED_CSV, examples.MORE_ROWS, schema=TaskRows)
]
LabelsBody = Annotated[Body, Accepts(examples.LABELS, schema=NewLabels)]


@router.post("", status=201, errors=[409], response_model=TaskInfo)
def add_task(service: Service, caller: Writer, upload: TaskBody) -> Response:
    """Add a task.

    A task holds the rows of the new site. It may start with one class, no labels, or no rows at all.
    """
    return Json(create_task(service, caller, upload), 201, {"Location": f"/v1/tasks/{upload.name}"})


@idempotent
def create_task(service: Service, caller: Caller, upload: NewTask) -> TaskInfo:
    if (upload.target == "event") != (upload.horizon is not None):
        raise InputError("`target=event` and `horizon`, the time at which risk is predicted, go together.")
    options = upload.options().model_copy(update={"positive": upload.positive, "horizon": upload.horizon})
    label_roles(upload.label, options, upload.target)
    empty = TaskSchema(upload.label, options, Layout(upload.target, horizon=upload.horizon))
    edit = Edit(upload.label, options, lambda _store, _revision: [notice("no_rows_yet")])
    if upload.has_table:
        with suppress(NoRows):
            edit = replacing(empty, upload.table(), upload.label, options, service.settings)
    with service.db.write(("task", upload.name)) as connection:
        if owner := connection.scalar(sa.select(tasks.c.owner).where(tasks.c.name == upload.name)):
            policy.require_owner(caller, "task", upload.name, owner)
            raise Conflict(
                f"There is already a task named {upload.name!r}. "
                f"POST to /v1/tasks/{upload.name}/rows to add rows, or PUT to replace them."
            )
        row = {"name": upload.name, "owner": caller.name, "revision": 0, "layout": empty.layout}
        row |= {"summary": {}, "details": {}} | dict.fromkeys(["created_at", "updated_at"], now())
        task = connection.execute(tasks.insert().returning(tasks), row).one()
        return editing.save_edit(connection, caller, "upload", task, edit)


@router.get("")
def list_tasks(
    service: Service, caller: Caller, paging: Annotated[schemas.TaskPaging, Query()]
) -> Page[TaskSummary]:
    """List the tasks."""
    query = sa.select(*(column for column in tasks.c if column.name not in ("details", "layout")))
    query = query.where(tasks.c.name > (paging.cursor or ""), policy.visible(caller, "task", tasks))
    with service.db.read() as connection:
        found, cursor = fetch_page(connection, query.order_by(tasks.c.name), paging.limit, lambda t: t.name)
    return Page(items=[cast(TaskSummary, editing.summary_of(task)) for task in found], next=cursor)


@router.get("/{name}")
def get_task(service: Service, caller: Caller, name: scores.TaskName) -> TaskInfo:
    """Show a task."""
    with service.db.read() as connection:
        return editing.info_of(find_task(connection, caller, name))


async def _in_turn(
    service: Service, caller: Caller, name: str, edit: Callable[..., TaskInfo], body: Body, schema: Any
) -> Response:
    """Edits of one task wait in a queue, where they hold neither a thread nor a parsed body."""
    run = partial(edit, service, caller, name)
    return await service.edits.run((caller.name, name), lambda: Json(run(body.parse(schema))))


@router.post("/{name}/rows", response_model=TaskInfo)
async def add_rows(service: Service, caller: Writer, name: OwnTaskName, body: RowsBody) -> Response:
    """Add rows to a task.

    Options that come with them apply to these rows only. A row with a known id replaces the old one.
    """
    return await _in_turn(service, caller, name, partial(editing.change_rows, append=True), body, TaskRows)


@router.put("/{name}/rows", response_model=TaskInfo)
async def replace_rows(service: Service, caller: Writer, name: OwnTaskName, body: RowsBody) -> Response:
    """Replace a task's rows.

    Jobs that are already submitted keep the rows that they were given.
    """
    return await _in_turn(service, caller, name, partial(editing.change_rows, append=False), body, TaskRows)


@router.get("/{name}/rows")
def list_rows(
    service: Service, caller: Caller, name: OwnTaskName, wanted: Annotated[schemas.RowFilter, Query()]
) -> Page[schemas.TaskRow]:
    """List a task's rows.

    Only the task's owner may do this.
    """
    with service.db.read() as connection:
        task = find_own_task(connection, caller, name)
        schema = TaskSchema.of(task)
        return page_of_rows(TaskStore(connection, task.id, task.layout), schema.label, schema.options, wanted)


@router.patch("/{name}/labels", response_model=TaskInfo)
async def set_labels(service: Service, caller: Writer, name: OwnTaskName, body: LabelsBody) -> Response:
    """Set or correct labels.

    They are read with the task's options, like the labels in a table. If one is refused, none is changed.
    """
    return await _in_turn(service, caller, name, editing.set_labels, body, NewLabels)


@router.delete("/{name}/rows/{id:path}", errors=[409], erases=True)
async def erase_row(
    service: Service, caller: Writer, name: OwnTaskName, id: RowId, models: DeleteModels = None
) -> None:
    """Erase a row.

    If models contain the row, as an SVM does in its support vectors, `models` says whether to delete them.
    """
    erase = partial(editing.erase_row, service, caller, name, id, delete_models=models)
    await service.edits.run((caller.name, name), erase)


router.post("/{name}/scores")(scores.score_task)


@router.delete("/{name}", section=CLEAN_UP, errors=[409], erases=True)
@idempotent
def delete_task(service: Service, caller: Writer, name: OwnTaskName) -> None:
    """Delete a task.

    Its models keep serving. It cannot be deleted while a queued or running job uses it.
    """
    with service.db.write(("task", name)) as connection:
        task = find_task(connection, caller, name)
        refuse_if_task_held(connection, task)
        connection.execute(tasks.delete().where(tasks.c.id == task.id))
        purge_receipts(connection, f"task {name}")
        audit.record(connection, caller, "delete", "task", name)
        remember(connection, caller, None)
