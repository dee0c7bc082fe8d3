"""Read a task's rows back, a page at a time."""

import numpy as np

from app.access.caller import Caller
from app.formats.tables import Plan
from app.registry.paging import Page
from app.registry.service import Service
from app.registry.task_finder import find_own_task
from app.registry.task_store import IndexedRows, TaskStore
from app.resources.tasks.listing import as_sent
from app.resources.tasks.schemas import RowFilter, TaskRow


def list_rows(service: Service, caller: Caller, name: str, wanted: RowFilter) -> Page[TaskRow]:
    """In the order of their numbers, of which the last one shown is the cursor."""
    items: list[TaskRow] = []
    last = int(wanted.cursor or 0)
    with service.db.read() as connection:
        task = find_own_task(connection, caller, name)
        plan = Plan(**task.details["options"])
        for part in TaskStore(connection, task.id, task.layout).scan(last, wanted.labelled):
            which = part.index.state["number"] > last
            if wanted.labelled is not None:
                which &= part.rows.target.known(part.rows.y) == wanted.labelled
            places, room = np.flatnonzero(which), wanted.limit - len(items)
            shown = part.take(places[:room])
            items += _as_items(shown, task.summary["label"], plan)
            last = int(shown.index.state["number"].max(initial=last))
            if len(places) > room:
                return Page(items=items, next=str(last))
    return Page(items=items, next=None)


def _as_items(shown: IndexedRows, label: str | None, plan: Plan) -> list[TaskRow]:
    values, labels = as_sent(shown.rows, label, plan)
    for role in plan.roles.keys() - {"id"}:
        for row, value in zip(values, shown.index.roles[role], strict=True):
            row[plan.roles[role]] = value
    rows = zip(shown.index.ids(np.arange(len(values))), labels, values, strict=True)
    items = [TaskRow(id=row_id, label=row_label, values=row) for row_id, row_label, row in rows]
    return [item | {"time": item["values"][plan.time]} for item in items] if plan.time else items
