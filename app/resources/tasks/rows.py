"""List a task's rows in the form that the task accepts, so that they can be sent back unchanged."""

import math

import numpy as np

from app.formats.tables import EarlierRows, Plan
from app.formats.tables.dates import iso_date
from app.formats.tables.labels import label_roles
from app.formats.tables.plan import Rule, renamed
from app.registry.paging import Page
from app.registry.task_store import IndexedRows, TaskStore
from app.resources.tasks.schemas import RowFilter, TaskRow
from core.data.follow_up import time_of
from core.data.schema import Value, number_key, value_key


def page_of_rows(store: TaskStore, label: str | None, plan: Plan, wanted: RowFilter) -> Page[TaskRow]:
    """Rows come in the order of their numbers, and the last number shown is the cursor."""
    items, last = list[TaskRow](), int(wanted.cursor or 0)
    for part in store.scan(last, wanted.labelled):
        which = part.index.state["number"] > last
        if wanted.labelled is not None:
            which &= part.rows.target.known(part.rows.y) == wanted.labelled
        places, room = np.flatnonzero(which), wanted.limit - len(items)
        shown = part.take(places[:room])
        items += _as_sent(shown, label, plan)
        last = int(shown.index.state["number"].max(initial=last))
        if len(places) > room:
            return Page(items=items, next=str(last))
    return Page(items=items, next=None)


def _as_sent(shown: IndexedRows, label: str | None, plan: Plan) -> list[TaskRow]:
    """Undo `units`, and any map that would otherwise be applied twice."""
    rows, index = shown.rows, shown.index
    roles = label_roles(label or "label", plan, rows.target.kind)
    names = dict(zip(roles, renamed(list(roles.values()), plan), strict=True))
    rules, lines = EarlierRows(rows.features, rows.target).rules(names, plan), rows.x.T.tolist()
    lines.append(np.where(rows.target.known(rows.y), rows.y > 0 if plan.time else rows.y, np.nan).tolist())
    lines += [list(map(time_of, rows.y.tolist()))] if plan.time else []
    columns = list(map(_cells, rules, lines))
    keys = [feature.name for feature in rows.features]
    if renamed(keys, plan) != keys:  # `rename` swaps names, so only the old ones are safe.
        old = {new.strip(): old for old, new in (plan.rename or {}).items()}
        keys = [old.get(key, key) for key in keys]
    values = dict(zip(keys, columns, strict=False)) | ({plan.time: columns[-1]} if plan.time else {})
    values |= {name: list(index.roles[role]) for role, name in plan.roles.items() if role != "id"}
    records = (dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True))
    found = zip(index.ids(np.arange(len(rows))), columns[len(keys)], records, strict=True)
    items = [TaskRow(id=row_id, label=row_label, values=record) for row_id, row_label, record in found]
    return [item | {"time": item["values"][plan.time]} for item in items] if plan.time else items


def _cells(rule: Rule, line: list[float]) -> list[Value | None]:
    if rule.kind == "number" and not (rule.unit or rule.mapping):
        return [None if math.isnan(number) else number for number in line]
    cells = {stored: _cell(rule, stored) for stored in set(line) if not math.isnan(stored)}
    return list(map(cells.get, line))


def _cell(rule: Rule, stored: float) -> Value:
    if rule.feature.type == "category":
        value = bool(stored) if rule.kind == "event" else rule.feature.categories[int(stored)]
    else:
        value = rule.unconverted(stored)
        if rule.unit:  # Prefer the round number that was sent to one that is a rounding error away from it.
            near = float(f"{value:.12g}"), value, *np.nextafter(value, [np.inf, -np.inf]).tolist()
            value = next((number for number in near if rule.converted(number) == stored), value)
        if rule.date:
            return iso_date(value)
    key = value_key if isinstance(value, str) else number_key
    sendable = (value, *rule.mapping) if rule.mapping or rule.missing.keys else ()
    # Choose the first spelling that would be read back as this value.
    read = zip(sendable, rule.replace(sendable), strict=True)
    return next((sent for sent, back in read if back is not None and key(back) == key(value)), value)
