"""Choose rows of a model's task to label, and remember that they were chosen."""

from dataclasses import replace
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
from app.registry.service import Service
from app.registry.task_store import TaskStore
from app.web.answers import Warnings
from core.data.schema import Value
from core.methods.suggestions import MOST_SUGGESTIONS, suggest
from core.notice import notice
from core.numerics.arrays import Ints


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
        stored = TaskStore(connection, task.id, task.layout).read(ids=True)
    model = service.models.load(caller, f"{record.name}@{record.version}").model
    places = suggest(model, stored.rows, wanted.count)
    _mark(service, caller, task, stored.index.state["number"][places])
    short = sentence(notice("few_unlabelled_rows", rows=len(places), task=task.name))
    return Suggestions(
        model=record.name,
        version=record.version,
        ids=stored.index.ids(places),
        warnings=[short] if len(places) < wanted.count else [],
    )


def _mark(service: Service, caller: Caller, task: Record, numbers: Ints) -> None:
    """The revision stays, since no model is the staler for it."""
    with service.db.write(("task", task.name)) as connection:
        if layout := connection.scalar(sa.select(tasks.c.layout).where(tasks.c.id == task.id)):
            store = TaskStore(connection, task.id, layout)
            old = store.read(numbers, features=False)
            store.update(old, replace(old, index=old.index.with_suggested(numbers)), service.settings)
            connection.execute(tasks.update().where(tasks.c.id == task.id), {"layout": store.layout})
            audit.record(connection, caller, "suggest", "task", task.name, rows=len(numbers))
