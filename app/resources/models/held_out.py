"""A model's held-out predictions, row by row."""

from typing import Annotated, NotRequired

import sqlalchemy as sa
from pydantic import Field
from typing_extensions import TypedDict

from app.access import policy
from app.access.caller import Caller
from app.formats.warnings import sentence
from app.platform.tables import model_contents, tasks
from app.registry.model_loader import find_model
from app.registry.row_index import load_index
from app.registry.service import Service
from app.resources.tasks.rows import page_of_rows
from app.resources.tasks.schemas import RowPaging
from app.web.answers import Warnings
from core.data.schema import UNMATCHED, Value
from core.notice import notice
from core.storage import load_profile


class HeldOutRow(TypedDict):
    id: Value
    label: Annotated[Value, Field(description="As it was when the model was trained.")]
    probabilities: NotRequired[Annotated[list[float], Field(description="In the order of `classes`.")]]
    value: NotRequired[Annotated[float, Field(description="The estimate of a quantity.")]]


class HeldOutPage(TypedDict):
    model: str
    version: int
    classes: list[Value]
    items: list[HeldOutRow]
    next: str | None
    warnings: Warnings


def list_held_out(service: Service, caller: Caller, reference: str, paging: RowPaging) -> HeldOutPage:
    """The model knows its rows only by number, and the task gives their ids. So an erased row is left out."""
    with service.db.read() as connection:
        model = find_model(connection, caller, reference)
        query = sa.select(tasks.c.owner, tasks.c.row_index).where(tasks.c.id == model.task_id)
        task = connection.execute(query).first()
        policy.require_own_rows(caller, model.task, (task or model).owner)
        query = sa.select(model_contents.c.summary, model_contents.c.profile, model_contents.c.row_index)
        stored = connection.execute(query.where(model_contents.c.model_id == model.id)).one()
    classes, held_out = stored.summary["classes"], load_profile(stored.profile).held_out
    page = HeldOutPage(
        model=model.name, version=model.version, classes=classes, items=[], next=None, warnings=[]
    )
    if task is None:
        return page | {"warnings": [sentence(notice("task_deleted", task=model.task))]}
    if held_out is None or stored.row_index is None:
        return page | {"warnings": [sentence(notice("no_held_out_predictions"))]}
    index, pinned = load_index(task.row_index), load_index(stored.row_index)
    places = index.places_of(pinned)[held_out.rows]
    shown, page["next"] = page_of_rows(pinned.state["number"][held_out.rows], places != UNMATCHED, paging)
    rows = zip(
        index.ids(places[shown]),
        held_out.y[shown].tolist(),
        held_out.predictions[shown].tolist(),
        strict=True,
    )
    page["items"] = [
        HeldOutRow(id=row_id, label=classes[y], probabilities=said)
        if classes
        else HeldOutRow(id=row_id, label=y, value=said[0])
        for row_id, y, said in rows
    ]
    return page
