"""JSON rows: a list of objects."""

from collections import defaultdict
from itertools import repeat
from typing import Any

from app.formats.errors import NoRows
from app.formats.limits import Limits
from app.formats.tables.cells import Column, Sheet, check_names
from core.data.schema import name_key
from core.errors import InputError

Records = list[dict[str, Any]]


def open_records(rows: Any, limits: Limits) -> Sheet:
    if not isinstance(rows, list):
        raise InputError('`rows` must be a list of objects, such as [{"age": 63}].')
    if not rows:
        raise NoRows("The table has no rows.")
    limits.check("rows", len(rows))
    keys: dict[str, Any] = {}
    for number, row in enumerate(rows, start=1):
        if not isinstance(row, dict):
            raise InputError(f'Row {number} must be an object of names and values, such as {{"age": 63}}.')
        keys.update(row)
        if len(keys) > limits.max_columns:
            limits.check("columns", len(keys))
    limits.check("cells", len(rows) * len(keys))
    check_names(list(keys))
    respelled = _respellings(rows, list(keys))
    if respelled:
        rows = [{respelled.get(key, key): value for key, value in row.items()} for row in rows]
    names = [key for key in keys if key not in respelled]
    return Sheet(names, len(rows), lambda index: Column(list(map(dict.get, rows, repeat(names[index])))))


def _respellings(rows: Records, keys: list[str]) -> dict[str, str]:
    """`Age` in some rows and `age` in others are one column, unless a row has both."""
    if all(len(row) == len(keys) for row in rows):
        return {}
    alike = defaultdict(list)
    for key in keys:
        alike[name_key(key)].append(key)
    respelled: dict[str, str] = {}
    for first, *others in alike.values():
        if others and all(len(row.keys() & {first, *others}) < 2 for row in rows):
            respelled |= dict.fromkeys(others, first)
    return respelled
