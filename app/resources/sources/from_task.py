"""Make a source from a task's labelled rows."""

from app.access.caller import Caller
from app.formats.options import TableOptions
from app.formats.tables import Plan, Table
from app.registry.service import Service
from app.registry.task_finder import find_own_task
from app.registry.task_store import TaskStore
from app.resources.sources.drafts import SourceDraft, check_target, fit_draft
from app.resources.sources.schemas import NewSource
from core.errors import InputError

_OF_A_TABLE = (
    "rows",
    "data",
    "label",
    "model",
    "check",
    "prediction",
    "score",
    "link",
    "classes",
    "split_by",
    *TableOptions.model_fields,
)


def draft_from_task(
    service: Service, caller: Caller, upload: NewSource, name: str
) -> tuple[NewSource, list[SourceDraft], int]:
    """The upload with the task's label, the source, and the task's id. Only labelled rows go in."""
    if given := [field for field in _OF_A_TABLE if getattr(upload, field) is not None]:
        raise InputError(
            f"A source made from a 'task' takes no {given[0]!r}: the task's rows are read already."
        )
    with service.db.read() as connection:
        task = find_own_task(connection, caller, name)
        rows = TaskStore(connection, task.id, task.layout).read().rows.labelled().trimmed()
    check_target(upload, rows.target.kind, "task")
    if not len(rows):
        raise InputError(f"No row of the task {name!r} has a label.")
    table = Table(rows, [], Plan(**task.details["options"]))
    draft = fit_draft(upload, upload.name, table, service.settings.max_stored_bytes // 2)
    return upload.model_copy(update={"label": task.summary["label"]}), [draft], task.id
