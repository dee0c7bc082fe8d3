"""Choose rows of a model's task to label, and remember that they were chosen."""

from typing import Annotated

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from app.access import audit, policy
from app.access.caller import Caller
from app.formats.warnings import sentence
from app.platform.database import Record
from app.platform.errors import Conflict
from app.platform.tables import tasks
from app.registry.model_loader import find_model
from app.registry.row_index import RowIndex, dump_index, load_index
from app.registry.service import Service
from app.web.answers import Warnings
from core.data.schema import Value
from core.methods.suggestions import MOST_SUGGESTIONS, suggest
from core.notice import notice
from core.storage import load_rows


class SuggestionsWanted(BaseModel):
    model_config = ConfigDict(extra="forbid")

    count: int = Field(10, ge=1, le=MOST_SUGGESTIONS, strict=True, description="How many rows.")


class Suggestions(TypedDict):
    model: str
    version: int
    ids: Annotated[list[Value], Field(description="Of the task's rows, the most useful first.")]
    warnings: Warnings


def suggest_rows(service: Service, caller: Caller, reference: str, wanted: SuggestionsWanted) -> Suggestions:
    with service.db.read() as connection:
        record = find_model(connection, caller, reference)
        task = connection.execute(tasks.select().where(tasks.c.id == record.task_id)).first()
    policy.require_own_rows(caller, record.task, (task or record).owner)
    if task is None:
        raise Conflict(f"The task {record.task} was deleted, so {record.name} has no row to suggest.")
    model, index = (
        service.models.load(caller, f"{record.name}@{record.version}").model,
        load_index(task.row_index),
    )
    places = suggest(model, load_rows(task.rows), wanted.count)
    _mark(service, caller, task, RowIndex(index.state[places]))
    short = sentence(notice("few_unlabelled_rows", rows=len(places), task=task.name))
    return Suggestions(
        model=record.name,
        version=record.version,
        ids=index.ids(places),
        warnings=[short] if len(places) < wanted.count else [],
    )


def _mark(service: Service, caller: Caller, task: Record, chosen: RowIndex) -> None:
    """The revision stays, since no model is the staler for it."""
    with service.db.write(("task", task.name)) as connection:
        if stored := connection.scalar(sa.select(tasks.c.row_index).where(tasks.c.id == task.id)):
            marked = dump_index(load_index(stored).with_suggested(chosen))
            connection.execute(tasks.update().where(tasks.c.id == task.id), {"row_index": marked})
            audit.record(connection, caller, "suggest", "task", task.name, rows=len(chosen.state))
