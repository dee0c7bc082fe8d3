"""Store, edit, list and delete tasks."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np
import sqlalchemy as sa

from app.access import audit, policy
from app.access.caller import Caller
from app.formats.errors import NoRows
from app.formats.tables import Plan
from app.formats.tables.plan import without_findings
from app.formats.tree_document import write_feature
from app.formats.warnings import load_notices, sentences
from app.platform.database import Record, now
from app.platform.errors import Conflict
from app.platform.locks import Scope
from app.platform.tables import tasks
from app.registry.erasure import settle_models_of_row
from app.registry.idempotency import idempotent, remember
from app.registry.in_use import refuse_if_task_held
from app.registry.paging import Page, fetch_page
from app.registry.receipts import purge_receipts, rewrite_receipts
from app.registry.row_index import NO_ROWS, dump_index, load_index
from app.registry.service import Service
from app.registry.task_finder import SHOWN, find_task
from app.resources.tasks.contents import TaskContents, appended, erased, relabelled, replaced
from app.resources.tasks.schemas import (
    NewLabels,
    NewTask,
    TaskInfo,
    TaskPaging,
    TaskRows,
    TaskSummary,
)
from core.data.rows import Rows
from core.data.target import Classes, Quantity
from core.errors import InputError
from core.notice import notice
from core.storage import dump_rows, load_rows

_SUMMARY = [column for column in SHOWN if column.name != "details"]


@idempotent
def add_task(service: Service, caller: Caller, upload: NewTask) -> TaskInfo:
    target = Quantity() if upload.target == "quantity" else Classes(())
    no_rows = Rows((), target, np.empty((0, 0)), target.unlabelled(0))
    options = _with_positive(upload.options(), upload)
    contents = TaskContents(no_rows, NO_ROWS, upload.label, options, warnings=[notice("no_rows_yet")])
    if upload.has_table:
        with suppress(NoRows):
            contents = replaced(contents, upload.table(), upload.label, options, service.settings)
    row = _stored(contents) | {"name": upload.name, "owner": caller.name}
    service.settings.check_stored("The task", row)
    with service.db.write(("task", upload.name)) as connection:
        if owner := connection.scalar(sa.select(tasks.c.owner).where(tasks.c.name == upload.name)):
            policy.require_owner(caller, "task", upload.name, owner)
            raise Conflict(
                f"There is already a task named {upload.name!r}. "
                f"POST to /v1/tasks/{upload.name}/rows to add rows, or PUT to replace them."
            )
        row["created_at"] = row["updated_at"]
        record = connection.execute(tasks.insert().returning(*SHOWN), row).one()
        return _changed(connection, caller, "upload", record)


@idempotent
def change_rows(service: Service, caller: Caller, name: str, upload: TaskRows, *, append: bool) -> TaskInfo:
    def edit(old: TaskContents) -> TaskContents:
        if upload.target not in (None, kind := old.rows.target.kind):
            raise InputError(f"The task has target={kind}, which cannot change. Add another task.")
        label = old.label if upload.label is None else upload.label
        old, limits = replace(old, options=_with_positive(old.options, upload)), service.settings
        if not append or not len(old.rows):
            return replaced(old, upload.table(), label, old.options.replaced_by(upload), limits)
        options = upload.options(old.options)
        return appended(old, upload.table(), label, options, limits, extrapolate=upload.extrapolate)

    return edit_task(service, caller, name, "append" if append else "replace", edit)


@idempotent
def set_labels(service: Service, caller: Caller, name: str, request: NewLabels) -> TaskInfo:
    labels = [(item.id, item.label) for item in request.labels]
    return edit_task(service, caller, name, "label", lambda old: relabelled(old, labels, service.settings))


@idempotent
def erase_row(
    service: Service, caller: Caller, name: str, row_id: str, *, delete_models: bool | None
) -> None:
    ended: list[str] = []

    def erase_copies(connection: sa.Connection, old: TaskContents, task: Record) -> None:
        labelled_in = int(old.index.state["labelled_in"][old.index.places([row_id])[0]])
        ended.extend(settle_models_of_row(connection, caller, task.id, labelled_in, delete_models))
        rewrite_receipts(connection, f"task {name}", _info(task))

    edit_task(service, caller, name, "erase", lambda old: erased(old, row_id), erase_copies)
    service.queue.cancel(*ended)


def edit_task(
    service: Service,
    caller: Caller,
    name: str,
    action: audit.Action,
    edit: Callable[[TaskContents], TaskContents],
    then: Callable[[sa.Connection, TaskContents, Record], None] | None = None,
) -> TaskInfo:
    """
    The edit is made outside the write, and made again if another request got in first. `then` may change
    anything else in the same write, which therefore runs alone.
    """
    scopes: list[Scope] = [] if then else [("task", name)]
    while True:
        with service.db.read() as connection:
            task = find_task(connection, caller, name, with_rows=True)
        if action not in ("append", "replace"):  # the others tell which rows there are
            policy.require_own_rows(caller, name, task.owner)
        row = _stored(edit(old := load_contents(task)))
        service.settings.check_stored("The task", row)
        unchanged = tasks.update().filter_by(id=task.id, revision=task.revision, row_index=task.row_index)
        with service.db.write(*scopes) as connection:
            if record := connection.execute(unchanged.returning(*SHOWN), row).first():
                if then:
                    then(connection, old, record)
                return _changed(connection, caller, action, record)


def load_contents(task: Record) -> TaskContents:
    """Of a task that was found with its rows."""
    options = Plan(**task.details["options"])
    rows, index = load_rows(task.rows), load_index(task.row_index)
    warnings = load_notices(task.details["warnings"])
    return TaskContents(rows, index, task.summary["label"], options, task.revision, warnings)


def _with_positive(options: Plan, upload: TaskRows) -> Plan:
    return options if upload.positive is None else options.model_copy(update={"positive": upload.positive})


def get_task(service: Service, caller: Caller, name: str) -> TaskInfo:
    with service.db.read() as connection:
        return _info(find_task(connection, caller, name))


def list_tasks(service: Service, caller: Caller, paging: TaskPaging) -> Page[TaskSummary]:
    query = sa.select(*_SUMMARY).where(tasks.c.name > (paging.cursor or "")).order_by(tasks.c.name)
    query = query.where(policy.visible(caller, "task", tasks))
    with service.db.read() as connection:
        records, cursor = fetch_page(connection, query, paging.limit, lambda record: record.name)
    return Page(items=[cast(TaskSummary, _summary(record)) for record in records], next=cursor)


@idempotent
def delete_task(service: Service, caller: Caller, name: str) -> None:
    with service.db.write(("task", name)) as connection:
        task = find_task(connection, caller, name)
        refuse_if_task_held(connection, task)
        connection.execute(tasks.delete().where(tasks.c.id == task.id))
        purge_receipts(connection, f"task {name}")
        audit.record(connection, caller, "delete", "task", name)
        remember(connection, caller, None)


def _changed(connection: sa.Connection, caller: Caller, action: audit.Action, task: Record) -> TaskInfo:
    audit.record(connection, caller, action, "task", task.name, rows=task.summary["rows"])
    return remember(connection, caller, _info(task), f"task {task.name}")


def _stored(contents: TaskContents) -> dict[str, Any]:
    """The columns of the revision that follows."""
    rows, labelled = contents.rows, contents.rows.labelled()
    warnings = contents.warnings
    if contents.label is None and len(rows) and not len(labelled):
        warnings = [*warnings, notice("no_label_named")]
    return {
        "summary": {
            "label": contents.label,
            "target": rows.target.kind,
            "rows": len(rows),
            "labelled": len(labelled),
            "classes": rows.classes,
            "class_counts": np.bincount(labelled.y, minlength=len(rows.classes)).tolist()
            if rows.classes
            else [],
        },
        "details": {
            "features": [write_feature(feature) for feature in rows.features],
            "options": contents.options.model_dump(exclude_none=True),
            "warnings": list(map(vars, warnings)),
        },
        "rows": dump_rows(rows),
        "row_index": dump_index(contents.index),
        "revision": contents.revision + 1,
        "updated_at": now(),
    }


def _summary(record: Record) -> dict[str, Any]:
    times = {"created_at": record.created_at, "updated_at": record.updated_at}
    return {"name": record.name, **record.summary, "owner": record.owner, **times}


def _info(record: Record) -> TaskInfo:
    warnings = sentences(load_notices(record.details["warnings"]))
    return cast(TaskInfo, _summary(record) | without_findings(record.details) | {"warnings": warnings})
