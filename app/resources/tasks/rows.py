"""Read a task's rows back, a page at a time."""

import numpy as np

from app.access.caller import Caller
from app.formats.tables import Plan
from app.registry.paging import Page
from app.registry.row_index import load_index
from app.registry.service import Service
from app.registry.task_finder import find_own_task
from app.resources.tasks.listing import as_sent
from app.resources.tasks.schemas import (
    RowFilter,
    RowPaging,
    TaskRow,
)
from core.numerics.arrays import Flags, Ints
from core.storage import load_rows


def list_rows(service: Service, caller: Caller, name: str, wanted: RowFilter) -> Page[TaskRow]:
    """In the order of their numbers, of which the last one shown is the cursor."""
    with service.db.read() as connection:
        task = find_own_task(connection, caller, name)
    rows, index = load_rows(task.rows), load_index(task.row_index)
    which = (
        np.full(len(rows), True) if wanted.labelled is None else rows.target.known(rows.y) == wanted.labelled
    )
    places, cursor = page_of_rows(index.state["number"], which, wanted)
    page = rows.take(places)
    plan = Plan(**task.details["options"])
    values, labels = as_sent(page, task.summary["label"], plan)
    for role in plan.roles.keys() - {"id"}:
        for row, place in zip(values, places.tolist(), strict=True):
            row[plan.roles[role]] = index.roles[role][place]
    shown = zip(index.ids(places), labels, values, strict=True)
    items = [TaskRow(id=row_id, label=label, values=row) for row_id, label, row in shown]
    return Page(items=items, next=cursor)


def page_of_rows(numbers: Ints, which: Flags, paging: RowPaging) -> tuple[Ints, str | None]:
    """The places of a page's rows, and the next cursor."""
    places = np.flatnonzero(which & (numbers > int(paging.cursor or 0)))
    places = places[np.argsort(numbers[places], kind="stable")]
    more = len(places) > paging.limit
    return places[: paging.limit], str(numbers[places[paging.limit - 1]]) if more else None
