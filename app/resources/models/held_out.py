"""A model's held-out predictions, row by row."""

from typing import Annotated, NotRequired

import numpy as np
import safetensors.numpy
import sqlalchemy as sa
from pydantic import Field
from typing_extensions import TypedDict

from app.access import policy
from app.access.caller import Caller
from app.formats.warnings import sentence
from app.platform.tables import model_contents, tasks
from app.registry.model_files import read_file
from app.registry.model_loader import find_model
from app.registry.service import Service
from app.registry.task_store import TaskStore
from app.resources.tasks.schemas import RowPaging
from app.web.answers import Warnings
from core.data.schema import Value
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
        task = connection.execute(tasks.select().where(tasks.c.id == model.task_id)).first()
        policy.require_own_rows(caller, model.task, (task or model).owner)
        query = sa.select(model_contents.c.summary).where(model_contents.c.model_id == model.id)
        classes = connection.execute(query).scalar_one()["classes"]
        page = HeldOutPage(
            model=model.name, version=model.version, classes=classes, items=[], next=None, warnings=[]
        )
        if task is None:
            return page | {"warnings": [sentence(notice("task_deleted", task=model.task))]}
        held_out = load_profile(read_file(connection, model.id, "profile")).held_out
        if held_out is None or not (stored := read_file(connection, model.id, "row_numbers")):
            return page | {"warnings": [sentence(notice("no_held_out_predictions"))]}
        numbers = safetensors.numpy.load(stored)["number"][held_out.rows]
        later = numbers[numbers > int(paging.cursor or 0)]
        index = TaskStore(connection, task.id, task.layout).read(later, features=False, ids=True).index
    remaining = np.intersect1d(later, index.state["number"])
    listed, order = remaining[: paging.limit], numbers.argsort()
    page["next"] = str(listed[-1]) if len(remaining) > paging.limit else None
    shown = order[numbers.searchsorted(listed, sorter=order)]
    rows = zip(
        index.ids(index.state["number"].searchsorted(listed)),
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
