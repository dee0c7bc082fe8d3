"""Routes that list a model's held-out predictions: row by row, and for a fleet site by site."""

from typing import Annotated, NotRequired

import numpy as np
import safetensors.numpy
import sqlalchemy as sa
from fastapi import Query
from pydantic import Field
from typing_extensions import TypedDict

from app.access import policy
from app.access.caller import Caller
from app.formats.warnings import sentences
from app.platform.tables import model_contents
from app.registry.model_files import read_file
from app.registry.model_loader import find_own_model
from app.registry.paging import Paging
from app.registry.service import Service
from app.registry.task_store import TaskStore
from app.web.answers import ModelAnswer
from app.web.parameters import ModelReference
from app.web.routing import Router
from core.data.follow_up import time_of
from core.data.schema import Value
from core.evaluation.positive import positive_class
from core.evaluation.sites import Loss, Site, measure_sites
from core.notice import notice
from core.storage import load_profile

router = Router("/v1/models", "Models", policy.TRAIN)
_Paging = Annotated[Paging, Query()]


class HeldOutRow(TypedDict):
    id: Value
    label: Annotated[Value, Field(description="As it was when the model was trained.")]
    time: NotRequired[Annotated[float, Field(description="Of the event, or of the end of follow-up.")]]
    probabilities: NotRequired[Annotated[list[float], Field(description="In the order of `classes`.")]]
    value: NotRequired[Annotated[float, Field(description="The estimate of a quantity.")]]


class ModelPage(ModelAnswer):
    next: str | None


class HeldOutPage(ModelPage):
    classes: list[Value]
    items: list[HeldOutRow]


class SitePage(ModelPage, Loss):
    """`brier` or `rmse` is that of the whole fleet."""

    items: list[Site]


@router.get("/{name}/held-out")
def get_held_out(service: Service, caller: Caller, name: ModelReference, paging: _Paging) -> HeldOutPage:
    """List a model's held-out predictions.

    Each labelled row is predicted by a model that was trained without it. Only the task's owner may ask.
    """
    with service.db.read() as connection:
        model, task = find_own_model(connection, caller, name)
        query = sa.select(model_contents.c.summary).where(model_contents.c.model_id == model.id)
        summary = connection.execute(query).scalar_one()
        classes = summary["classes"]
        page = HeldOutPage(
            model=model.name, version=model.version, classes=classes, items=[], next=None, warnings=[]
        )
        if task is None:
            return page | {"warnings": sentences([notice("task_deleted", task=model.task)])}
        held_out = load_profile(read_file(connection, model.id, "profile")).held_out
        if held_out is None or not (stored := read_file(connection, model.id, "row_numbers")):
            return page | {"warnings": sentences([notice("no_held_out_predictions")])}
        # The model knows its rows only by number, and the task gives their ids, so an erased row is left out.
        numbers = safetensors.numpy.load(stored)["number"][held_out.rows]
        later = numbers[numbers > int(paging.cursor or 0)]
        index = TaskStore(connection, task.id, task.layout).read(later, features=False, ids=True).index
    remaining = np.intersect1d(later, index.state["number"])
    listed, order = remaining[: paging.limit], numbers.argsort()
    page["next"] = str(listed[-1]) if len(remaining) > paging.limit else None
    shown = held_out.take(order[numbers.searchsorted(listed, sorter=order)])
    ids = index.ids(index.state["number"].searchsorted(listed))
    for row_id, y, outputs in zip(ids, shown.y.tolist(), shown.predictions.tolist(), strict=True):
        if "horizon" in summary:
            page["items"].append(HeldOutRow(id=row_id, label=y > 0, time=time_of(y), probabilities=outputs))
        elif classes:
            page["items"].append(HeldOutRow(id=row_id, label=classes[y], probabilities=outputs))
        else:
            page["items"].append(HeldOutRow(id=row_id, label=y, value=outputs[0]))
    return page


@router.get("/{name}/sites")
def get_sites(service: Service, caller: Caller, name: ModelReference, paging: _Paging) -> SitePage:
    """List a fleet's sites, worst first.

    The figures come from held-out rows. Only the task's owner may ask.
    """
    with service.db.read() as connection:
        model = find_own_model(connection, caller, name)[0]
    served = service.models.load(caller, f"{model.name}@{model.version}")
    page = SitePage(model=model.name, version=model.version, items=[], next=None, warnings=[])
    if served.site_column is None or served.held_out is None:
        code = "no_sites" if served.site_column is None else "no_held_out_predictions"
        return page | {"warnings": sentences([notice(code)])}
    target, names = served.model.target, served.model.features[served.site_column].categories
    output = positive_class(target.classes, served.positive) if target.classes else 0
    loss, sites = measure_sites(served.held_out, names, target, None if served.caveats else output)
    start = int(paging.cursor or 0)
    end = start + paging.limit
    page |= {"items": sites[start:end], "next": str(end) if end < len(sites) else None}
    return {**page, **loss, "warnings": sentences(served.caveats)}
