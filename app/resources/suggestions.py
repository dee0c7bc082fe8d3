"""Choose rows of a model's task to label, and remember that they were chosen."""

from dataclasses import replace
from typing import Annotated

import sqlalchemy as sa
from pydantic import BaseModel, Field

from app.access import audit, policy
from app.access.caller import Caller
from app.formats.warnings import sentences
from app.platform.database import Record
from app.platform.errors import Conflict
from app.platform.tables import tasks
from app.registry.model_loader import find_own_model
from app.registry.service import Service
from app.registry.task_store import TaskStore
from app.web.answers import ModelAnswer
from app.web.openapi import Accepts
from app.web.parameters import ModelReference
from app.web.routing import Router
from core.data.schema import Value
from core.methods import suggestions
from core.notice import notice
from core.numerics.arrays import Ints

router = Router("/v1/models", "Retraining", policy.TRAIN)


class SuggestionsWanted(BaseModel, extra="forbid"):
    count: int = Field(10, ge=1, le=suggestions.MOST_SUGGESTIONS, strict=True, description="How many rows.")


class Suggestions(ModelAnswer):
    ids: Annotated[list[Value], Field(description="The ids of the task's rows, most useful first.")]


@router.post("/{name}/suggestions", errors=[409])
def suggest(
    service: Service,
    caller: Caller,
    name: ModelReference,
    wanted: Annotated[SuggestionsWanted, Accepts({"count": 10})],
) -> Suggestions:
    """Choose the rows to label next.

    These are the unlabelled rows of the model's task that would improve it most. Only its owner may ask.
    """
    with service.db.read() as connection:
        record, task = find_own_model(connection, caller, name)
        if task is None:
            raise Conflict(f"The task {record.task} was deleted, so {record.name} has no row to suggest.")
        stored = TaskStore(connection, task.id, task.layout).read(ids=True)
    model = service.models.load(caller, f"{record.name}@{record.version}").model
    places = suggestions.suggest(model, stored.rows, wanted.count)
    _mark(service, caller, task, stored.index.state["number"][places])
    ids, too_few = stored.index.ids(places), notice("few_unlabelled_rows", rows=len(places), task=task.name)
    warnings = sentences([too_few] if len(ids) < wanted.count else [])
    return Suggestions(model=record.name, version=record.version, ids=ids, warnings=warnings)


def _mark(service: Service, caller: Caller, task: Record, numbers: Ints) -> None:
    """Mark the rows as suggested. The task's revision stays the same, since this makes no model stale."""
    with service.db.write(("task", task.name)) as connection:
        if layout := connection.scalar(sa.select(tasks.c.layout).where(tasks.c.id == task.id)):
            store = TaskStore(connection, task.id, layout)
            old = store.read(numbers, features=False)
            store.update(old, replace(old, index=old.index.with_suggested(numbers)), service.settings)
            connection.execute(tasks.update().where(tasks.c.id == task.id), {"layout": store.layout})
            audit.record(connection, caller, "suggest", "task", task.name, rows=len(numbers))
