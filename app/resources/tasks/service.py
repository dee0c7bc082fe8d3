"""Apply an edit to a stored task, under its lock, and store its next revision."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np
import sqlalchemy as sa

from app.access import audit, policy
from app.access.caller import Caller
from app.formats.tables import Plan
from app.formats.tables.plan import renamed, without_findings
from app.formats.tree_document import write_feature
from app.formats.warnings import load_notices, sentences
from app.platform.database import Record, Scope, now
from app.platform.errors import NotFound
from app.platform.tables import tasks
from app.registry.idempotency import idempotent, remember, rewrite_receipts
from app.registry.in_use import settle_models_of_row
from app.registry.service import Service
from app.registry.task_blocks import delete_unpinned
from app.registry.task_store import Layout, TaskStore, find_task
from app.resources.tasks.edits import Edit, TaskSchema, appending, labelling, replacing
from app.resources.tasks.schemas import NewLabels, TaskInfo, TaskRows
from core.data.schema import UNMATCHED, quote
from core.errors import InputError
from core.evaluation.positive import check_positive, stored_positive
from core.notice import Notice, notice


@idempotent
def change_rows(service: Service, caller: Caller, name: str, upload: TaskRows, *, append: bool) -> TaskInfo:
    def read(task: TaskSchema) -> Edit:
        for option, stored in (("target", task.layout.kind), ("horizon", task.layout.horizon)):
            if getattr(upload, option) not in (None, stored):
                raise InputError(f"The task has {option}={stored}, which cannot change. Add another task.")
        if upload.positive is not None:
            task = replace(task, options=task.options.model_copy(update={"positive": upload.positive}))
        label = task.label if upload.label is None else upload.label
        options = upload.options(task.options) if append else task.options.replaced_by(upload)
        if append and task.layout.rows:
            return appending(task, upload.table(), label, options, service.settings, upload.extrapolate)
        return replacing(task, upload.table(), label, options, service.settings)

    return _edit_task(service, caller, name, "append" if append else "replace", read)


@idempotent
def set_labels(service: Service, caller: Caller, name: str, request: NewLabels) -> TaskInfo:
    def read(task: TaskSchema) -> Edit:
        return labelling(task, request.labels, service.settings, request.extrapolate)

    return _edit_task(service, caller, name, "label", read)


@idempotent
def erase_row(
    service: Service, caller: Caller, name: str, row_id: str, *, delete_models: bool | None
) -> None:
    """Also remove the categories, classes and extremes that only this row had, and warnings that quote it."""
    ended: list[str] = []

    def erase(store: TaskStore, _revision: int) -> list[Notice]:
        old = store.read(store.numbers_of([row_id]), ids=True)
        if (place := int(old.index.places([row_id])[0])) == UNMATCHED:
            raise NotFound(f"The task has no row with the id {quote(row_id)}.")
        labelled_in = int(old.index.state["labelled_in"][place])
        ended.extend(settle_models_of_row(connection, caller, task.id, labelled_in, delete_models))
        store.update(old, old.take(np.delete(np.arange(len(old.rows)), place)), service.settings)
        delete_unpinned(connection, task.id)
        return []

    scopes: list[Scope] = [] if delete_models else [("task", name)]  # The models may have any names.
    with service.db.write(*scopes) as connection:
        task = _find_for(connection, caller, name, "erase")
        schema = TaskSchema.of(task)
        info = save_edit(connection, caller, "erase", task, Edit(schema.label, schema.options, erase))
        rewrite_receipts(connection, f"task {name}", info)
    service.queue.cancel(*ended)


def _edit_task(
    service: Service, caller: Caller, name: str, action: audit.Action, read: Callable[[TaskSchema], Edit]
) -> TaskInfo:
    """Read the request before locking the task.

    If another edit changes its meaning meanwhile, as a new category does, read it once more under the lock.
    So no edit starts over again and again.
    """
    with service.db.read() as connection:
        seen = TaskSchema.of(_find_for(connection, caller, name, action))
    edit = read(seen)
    with service.db.write(("task", name)) as connection:
        task = _find_for(connection, caller, name, action)
        if not seen.reads_like(schema := TaskSchema.of(task)):
            edit = read(schema)
        return save_edit(connection, caller, action, task, edit)


def _find_for(connection: sa.Connection, caller: Caller, name: str, action: audit.Action) -> Record:
    task = find_task(connection, caller, name)
    if action not in ("append", "replace"):  # The other edits reveal which rows exist.
        policy.require_own_rows(caller, name, task.owner)
    return task


def save_edit(
    connection: sa.Connection, caller: Caller, action: audit.Action, task: Record, edit: Edit
) -> TaskInfo:
    """Change the rows, store the task's next revision, and record the action."""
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
    row = {"summary": summary, "details": details, "layout": layout, "revision": revision}
    update = tasks.update().filter_by(id=task.id).values(updated_at=now()).returning(tasks)
    task = connection.execute(update, row).one()
    audit.record(connection, caller, action, "task", task.name, rows=layout.rows)
    return remember(connection, caller, info_of(task), f"task {task.name}")


def _with_totals(plan: Plan, label: str | None, layout: Layout) -> Plan:
    """Record what all the rows show about each column, which later tables are checked against."""
    totals = {column.name: column for column in layout.columns}
    if label:
        totals[renamed([label], plan)[0]] = layout.label
    gaps = {n: round(1 - c.filled / layout.rows, 2) for n, c in totals.items() if c.filled < layout.rows}
    distinct = plan.findings.distinct | {name: column.distinct for name, column in totals.items()}
    longest = max(-(layout.label.min or 0), layout.label.max or 0) if layout.kind == "event" else 0
    follow_up = float(f"{longest:.1g}")
    return plan.with_findings(rows=layout.rows, gaps=gaps, distinct=distinct, follow_up=follow_up)


def summary_of(task: Record) -> dict[str, Any]:
    times = {"created_at": task.created_at, "updated_at": task.updated_at}
    return {"name": task.name, **task.summary, "owner": task.owner, **times}


def info_of(task: Record) -> TaskInfo:
    warnings = sentences(load_notices(task.details["warnings"]))
    return cast(TaskInfo, summary_of(task) | without_findings(task.details) | {"warnings": warnings})
