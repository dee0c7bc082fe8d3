"""Write stored rows in the form that their plan accepts, so that they can be sent back unchanged."""

import math
from collections.abc import Sequence

import numpy as np

from app.formats.tables.dates import iso_date
from app.formats.tables.plan import Plan
from app.formats.tables.rules import Rule, renamed, rules_for
from core.data.follow_up import time_of
from core.data.rows import Rows
from core.data.schema import Feature, Value, is_numeric, number_key, value_key


def as_sent(
    rows: Rows, label: str | None, plan: Plan
) -> tuple[list[dict[str, Value | None]], list[Value | None]]:
    """Return each row's values by name, and the labels, before `units` and any map that would apply twice."""
    name = renamed([label or "label"], plan)[0]
    kind = Feature(name, "number" if rows.target.kind == "quantity" else "category", rows.classes)
    *rules, label_rule = rules_for(rows.features, plan, {"label": kind})
    names = [rule.name for rule in rules]
    if renamed(names, plan) != names:  # `rename` swaps names, so only the old ones are safe.
        old = {new.strip(): old for old, new in (plan.rename or {}).items()}
        names = [old.get(name, name) for name in names]
    columns = [_cells(rule, line) for rule, line in zip(rules, rows.x.T.tolist(), strict=True)]
    known, y = rows.target.known(rows.y), rows.y
    if plan.time:
        (rule,) = rules_for([Feature(renamed([plan.time], plan)[0], "number")], plan)
        names, y = [*names, plan.time], y > 0
        columns.append(_cells(rule, list(map(time_of, rows.y.tolist()))))
    labels = np.where(known, y, np.nan).tolist()
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)], _cells(
        label_rule, labels
    )


def _cells(rule: Rule, line: Sequence[float]) -> list[Value | None]:
    cells = {stored: _cell(rule, stored) for stored in set(line) if not math.isnan(stored)}
    return list(map(cells.get, line))


def _cell(rule: Rule, stored: float) -> Value:
    if rule.feature.type == "category":
        value = rule.feature.categories[int(stored)]
    else:
        value = rule.unconverted(stored)
        if rule.unit:  # Prefer the round number that was sent to one that is a rounding error away from it.
            near = (
                float(f"{value:.12g}"),
                value,
                math.nextafter(value, math.inf),
                math.nextafter(value, -math.inf),
            )
            value = next((number for number in near if rule.converted(number) == stored), value)
        if rule.date:
            return iso_date(value)
    if not (rule.mapping or rule.missing.keys) or _is_same(rule.replace([value])[0], value):
        return value
    return next((key for key, target in rule.mapping.items() if _is_same(target, value)), value)


def _is_same(value: Value | None, other: Value) -> bool:
    key = number_key if is_numeric(other) and not isinstance(other, str) else value_key
    return value is not None and key(value) == key(other)
