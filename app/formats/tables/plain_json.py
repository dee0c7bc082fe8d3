"""The hot path of serving: JSON rows that need no interpreting.

It gives what the full reader gives, or nothing, which leaves the rows and any refusal to the full reader.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, islice
from math import inf, nan
from operator import itemgetter
from typing import Any

import numpy as np

from app.formats.binary_tables import ERRORS
from app.formats.limits import Limits
from app.formats.tables.categories import as_number, category_codes
from app.formats.tables.cells import NUMBER_TYPES, Column, cell_value, check_names
from app.formats.tables.dates import iso_day
from app.formats.tables.matching import check_options, find_columns, find_role
from app.formats.tables.messages import Warnings
from app.formats.tables.pipeline import match_categories
from app.formats.tables.plan import Plan
from app.formats.tables.ranges import gone_empty, known_codes, size_bounds
from app.formats.tables.rules import Rule, differ_by_zeros
from core.data.schema import UNMATCHED, Value, value_key
from core.notice import Notice
from core.numerics.arrays import Floats

_KEY_TYPES = NUMBER_TYPES | {str, bool}


class PlainJsonReader:
    """Reads rows that all have the same keys, with numbers as numbers and no unusual value."""

    def __init__(self, rules: Sequence[Rule], roles: Mapping[str, str], plan: Plan, limits: Limits) -> None:
        self._rules, self._roles, self._plan, self._limits = rules, roles, plan, limits
        self._layout = lru_cache(maxsize=4)(self._find_layout)
        self._categories = [
            (i, _codes_by_value(rule)) for i, rule in enumerate(rules) if rule.kind == "category"
        ]
        percentages = {name for name, symbol in (plan.findings.symbols or {}).items() if symbol == "%"}
        self._converters = [
            (index, _number_converter(rule, 1 if rule.name in percentages else inf))
            for index, rule in enumerate(rules)
            if rule.kind != "category"
            and (rule.date or rule.missing.keys or rule.mapping or rule.unit or rule.name in percentages)
        ]
        # A value between `_low` and `_high` is neither an outlier nor a code for a missing value.
        self._bounds, codes = (
            size_bounds(rules, plan),
            [rule.converted(known_codes(rule, plan)) for rule in rules],
        )
        self._codes, (least, most) = np.unique(np.concatenate(codes)), self._bounds.usual.T.clip(max=1e300)
        self._low, self._high = np.where(least > 0, least, -most), most
        for index, own in enumerate(codes):
            start = rules[index].feature.min or 0
            self._low[index] = np.nextafter(own[own < start], inf).max(initial=self._low[index])
            self._high[index] = np.nextafter(own[own > start], -inf).min(initial=self._high[index])

    def read(self, rows: Any) -> tuple[Floats, list[Notice], dict[str, list[Value | None]]] | None:
        """Return the fields of a `Batch`."""
        if type(rows) is not list or not rows or type(rows[0]) is not dict:
            return None
        limits, count, size, width = self._limits, len(rows), len(rows[0]), len(self._rules)
        if count > limits.max_rows or size > limits.max_columns or count * size > limits.max_cells:
            return None
        if count > 1 and any(type(row) is not dict or len(row) != size for row in rows):
            return None
        warnings = None
        try:
            pick, role_keys = self._layout(tuple(rows[0]))
            values = list(pick(rows[0]) if count == 1 else chain.from_iterable(map(pick, rows)))
            for index, codes in self._categories:
                try:
                    if count == 1:
                        values[index] = codes[type(values[index]), values[index]]
                    else:
                        values[index::width] = [codes[type(cell), cell] for cell in values[index::width]]
                except KeyError:
                    column, rule, warnings = (
                        Column(values[index::width]),
                        self._rules[index],
                        warnings or Warnings(),
                    )
                    values[index::width] = match_categories(
                        column, rule, self._plan, warnings, extrapolate=False
                    ).tolist()
            for index, convert in self._converters:
                values[index::width] = map(convert, values[index::width])
            if not NUMBER_TYPES.issuperset(map(type, values)):
                return None
            x = np.array(values, dtype=np.float64).reshape(count, width)
            roles = {role: [_key(row[key]) for row in rows] for role, key in role_keys}
        except (KeyError, TypeError, ValueError, OverflowError):
            return None
        unusual = (x < self._low) | (x > self._high)
        if np.count_nonzero(unusual) and self._needs_a_look(x, x[unusual]):
            return None
        if count > 2 and gone_empty(x.T, self._rules, self._plan):
            return None
        return x, warnings.notices() if warnings else [], roles

    def _needs_a_look(self, x: Floats, unusual: Floats) -> bool:
        if not unusual.any():
            return False
        return bool(
            np.isinf(unusual).any() or np.isin(unusual, self._codes).any() or self._bounds.find_outliers(x.T)
        )

    def _find_layout(
        self, keys: tuple[str, ...]
    ) -> tuple[Callable[[Any], Sequence[Any]], list[tuple[str, str]]]:
        """Return a function that picks a row's features, and the key of each role. Raises ValueError."""
        check_names(keys)
        check_options(keys, (), self._plan)
        found = find_columns([rule.name for rule in self._rules], keys, self._plan)
        roles = {role: find_role(name, keys, self._plan) for role, name in self._roles.items()}
        if UNMATCHED in found or any(roles.get(role) == UNMATCHED for role in self._plan.requested):
            raise ValueError
        pick = itemgetter(*(keys[index] for index in found))
        role_keys = [(role, keys[index]) for role, index in roles.items() if index != UNMATCHED]
        return pick if len(found) > 1 else lambda row: [pick(row)], role_keys


def _key(cell: Any) -> Value | None:
    if type(cell) not in _KEY_TYPES or cell in (np.inf, -np.inf):
        raise TypeError
    return cell_value(cell)


def _codes_by_value(rule: Rule) -> dict[tuple[type, Any], float]:
    """List the usual spellings of each known value, by type as well, since Python takes true for 1."""
    categories = rule.feature.categories
    keys = [value_key(value) for value in (*categories, *rule.mapping, *islice(rule.missing.keys, 20))]
    numbers = [number for number in map(as_number, keys) if not isinstance(number, str)]
    texts = [text for text in (*keys, *categories) if isinstance(text, str) and text not in ERRORS]
    cells: list[Any] = [*texts, *numbers, *map(float, numbers), True, False, None]
    values = rule.replace(list(map(cell_value, cells)))
    found = zip(cells, values, category_codes(values, categories).tolist(), strict=True)
    return {
        (type(cell), cell): code
        for cell, value, code in found
        if value is None or (code >= 0 and not differ_by_zeros(value, categories[int(code)]))
    }


def _number_converter(rule: Rule, largest: float) -> Callable[[Any], float]:
    def convert(value: Any) -> float:
        if value is None:
            return nan
        if rule.mapping or type(value) is bool:
            raise ValueError
        if value in rule.missing.numbers or value in rule.missing.keys:
            return nan
        number = iso_day(value) if rule.date else value
        if abs(number) > largest:
            raise ValueError
        return float(rule.converted(number))

    return convert
