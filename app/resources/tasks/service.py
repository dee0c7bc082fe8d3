"""Store, edit, list and delete tasks."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np
import sqlalchemy as sa

from app.access import audit, policy
from app.access.caller import Caller
from app.formats.tables import Plan
from app.formats.tables.files import NoRows
from app.formats.tables.labels import label_roles
from app.formats.tables.plan import without_findings
from app.formats.tables.rules import renamed
from app.formats.tree_document import write_feature
from app.formats.warnings import load_notices, sentences
from app.platform.database import Record, now
from app.platform.errors import Conflict
from app.platform.locks import Scope
from app.platform.tables import tasks
from app.registry.erasure import settle_models_of_row
from app.registry.idempotency import idempotent, purge_receipts, remember, rewrite_receipts
from app.registry.in_use import refuse_if_task_held
from app.registry.paging import Page, fetch_page
from app.registry.service import Service
from app.registry.task_blocks import delete_unpinned
from app.registry.task_finder import find_task
from app.registry.task_store import Layout, TaskStore
from app.resources.tasks.contents import Edit, TaskSchema, appending, find_row, labelling, replacing
from app.resources.tasks.schemas import NewLabels, NewTask, TaskInfo, TaskPaging, TaskRows, TaskSummary
from core.errors import InputError
from core.evaluation.positive import check_positive, stored_positive
from core.notice import Notice, notice

_SUMMARY = [column for column in tasks.c if column.name not in ("details", "layout")]


@idempotent
def add_task(service: Service, caller: Caller, upload: NewTask) -> TaskInfo:
    if (upload.target == "event") != (upload.horizon is not None):
        raise InputError(
            "`target=event` and `horizon`, the time by which the risk is predicted, go together."
        )
    options = _with_positive(upload.options(), upload).model_copy(update={"horizon": upload.horizon})
    label_roles(upload.label, options, upload.target)
    empty = TaskSchema(upload.label, options, Layout(upload.target, horizon=upload.horizon))
    edit = Edit(empty.label, empty.options, lambda _store, _revision: [notice("no_rows_yet")])
    if upload.has_table:
        with suppress(NoRows):
            edit = replacing(empty, upload.table(), empty.label, empty.options, service.settings)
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
        return _changed(connection, caller, "upload", _apply(connection, task, edit))


@idempotent
def change_rows(service: Service, caller: Caller, name: str, upload: TaskRows, *, append: bool) -> TaskInfo:
    def read(task: TaskSchema) -> Edit:
        if upload.target not in (None, kind := task.layout.kind):
            raise InputError(f"The task has target={kind}, which cannot change. Add another task.")
        if upload.horizon not in (None, task.layout.horizon):
            raise InputError("A task's `horizon` cannot change. Add another task.")
        label = task.label if upload.label is None else upload.label
        task, limits = replace(task, options=_with_positive(task.options, upload)), service.settings
        options = upload.options(task.options) if append else task.options.replaced_by(upload)
        if not append or not task.layout.rows:
            return replacing(task, upload.table(), label, options, limits)
        return appending(task, upload.table(), label, options, limits, extrapolate=upload.extrapolate)

    return _edit_task(service, caller, name, "append" if append else "replace", read)


@idempotent
def set_labels(service: Service, caller: Caller, name: str, request: NewLabels) -> TaskInfo:
    labels = request.labels
    return _edit_task(service, caller, name, "label", lambda task: labelling(task, labels, service.settings))


@idempotent
def erase_row(
    service: Service, caller: Caller, name: str, row_id: str, *, delete_models: bool | None
) -> None:
    """With the row go the categories, classes and extremes that only it had, and warnings that quote it."""
    ended: list[str] = []

    def erase(store: TaskStore, _revision: int) -> list[Notice]:
        old, place = find_row(store, row_id)
        labelled_in = int(old.index.state["labelled_in"][place])
        ended.extend(settle_models_of_row(connection, caller, task.id, labelled_in, delete_models))
        store.update(old, old.take(np.delete(np.arange(len(old.rows)), place)), service.settings)
        delete_unpinned(connection, task.id)
        return []

    scopes: list[Scope] = [] if delete_models else [("task", name)]  # the models may have any names
    with service.db.write(*scopes) as connection:
        task = _find_for(connection, caller, name, "erase")
        schema = _schema(task)
        erased = _apply(connection, task, Edit(schema.label, schema.options, erase))
        rewrite_receipts(connection, f"task {name}", _info(erased))
        _changed(connection, caller, "erase", erased)
    service.queue.cancel(*ended)


def _edit_task(
    service: Service, caller: Caller, name: str, action: audit.Action, read: Callable[[TaskSchema], Edit]
) -> TaskInfo:
    """
    Read the request before locking the task. If another edit changes its meaning meanwhile, as a new category
    does, read it once more under the lock, so that no edit starts over without end.
    """
    with service.db.read() as connection:
        seen = _schema(_find_for(connection, caller, name, action))
    edit = read(seen)
    with service.db.write(("task", name)) as connection:
        task = _find_for(connection, caller, name, action)
        if not seen.reads_like(schema := _schema(task)):
            edit = read(schema)
        return _changed(connection, caller, action, _apply(connection, task, edit))


def _find_for(connection: sa.Connection, caller: Caller, name: str, action: audit.Action) -> Record:
    task = find_task(connection, caller, name)
    if action not in ("append", "replace"):  # the others tell which rows there are
        policy.require_own_rows(caller, name, task.owner)
    return task


def _schema(task: Record) -> TaskSchema:
    return TaskSchema(task.summary["label"], Plan(**task.details["options"]), Layout.of(task.layout))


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


def _apply(connection: sa.Connection, task: Record, edit: Edit) -> Record:
    """Change the rows, and store and return the task's next revision."""
    store, revision = TaskStore(connection, task.id, task.layout), task.revision + 1
    warnings, layout = edit.apply(store, revision), store.layout
    if edit.label is None and layout.rows and not layout.label.filled:
        warnings = [*warnings, notice("no_label_named")]
    if edit.options.positive != task.details.get("options", {}).get("positive"):
        check_positive(layout.target, edit.options.positive)
    summary = {
        "label": edit.label,
        "target": layout.kind,
        "rows": layout.rows,
        "labelled": layout.label.filled,
        "classes": layout.target.classes,
        "positive": stored_positive(layout.target.classes, edit.options.positive),
        "class_counts": layout.class_counts,
        **({"horizon": layout.horizon} if layout.horizon else {}),
    }
    details = {
        "features": [write_feature(feature) for feature in layout.features],
        "options": _with_totals(edit.options, edit.label, layout).model_dump(exclude_none=True),
        "warnings": list(map(vars, warnings)),
    }
    row = {
        "summary": summary,
        "details": details,
        "layout": layout,
        "revision": revision,
        "updated_at": now(),
    }
    return connection.execute(tasks.update().filter_by(id=task.id).returning(tasks), row).one()


def _with_totals(plan: Plan, label: str | None, layout: Layout) -> Plan:
    """Record how much evidence all the rows give for each column's range, which later tables are held to."""
    gaps = {c.name: round(1 - c.filled / layout.rows, 2) for c in layout.columns if c.filled < layout.rows}
    distinct = plan.findings.distinct | {column.name: column.distinct for column in layout.columns}
    if label:
        distinct[renamed([label], plan)[0]] = layout.label.distinct
    if layout.kind == "event":
        longest = max(-(layout.label.min or 0), layout.label.max or 0)
        plan = plan.with_findings(follow_up=float(f"{longest:.1g}"))
    return plan.with_findings(gaps=gaps, distinct=distinct)


def _summary(record: Record) -> dict[str, Any]:
    times = {"created_at": record.created_at, "updated_at": record.updated_at}
    return {"name": record.name, **record.summary, "owner": record.owner, **times}


def _info(record: Record) -> TaskInfo:
    warnings = sentences(load_notices(record.details["warnings"]))
    return cast(TaskInfo, _summary(record) | without_findings(record.details) | {"warnings": warnings})
