"""The part of a plan that applies to one column."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from app.formats.binary_tables import ERRORS
from app.formats.options import TableOptions, Unit
from app.formats.tables.cells import Column, Distinct, cell_value
from app.formats.tables.plan import Plan
from core.data import schema
from core.data.schema import UNMATCHED, Feature, Value, is_numeric, match_names, number_key, value_key
from core.numerics.arrays import Floats

Kind = Literal["number", "date", "category", "event"]

_ADVICE = (
    "Correct it, replace it with `value_map`, list it in `missing_values`, "
    "or name the column in `categorical` or `ignore`."
)
_LABEL_ADVICE = (
    "Correct it, or use `label_map` or `missing_values`. For classes, leave out `target=quantity`."
)


class MissingValues:
    """The values that mean missing, ready to look up."""

    def __init__(self, values: Sequence[Value]) -> None:
        self.keys = frozenset(map(number_key, values))
        self.numbers = frozenset(float(key) for key in self.keys if is_numeric(key))
        self._sorted = np.array([*sorted(self.numbers), np.nan])

    def cleared(self, numbers: Floats) -> Floats:
        """Put NaN in place of these numbers. A long list costs a column no more than a short one."""
        if not self.numbers:
            return numbers
        return np.where(self._sorted[self._sorted.searchsorted(numbers)] == numbers, np.nan, numbers)


@dataclass
class Rule:
    """How to read one column. `feature` is what earlier rows had, and `kind` is None until it is inferred."""

    feature: Feature
    plan: Plan
    missing: MissingValues
    role: str = "feature"  # Or "site", "label" or "time".
    kind: Kind | None = None
    categorical: bool = False
    date: bool = False
    mapping: Mapping[str, Value | None] = field(default_factory=dict)
    unit: Unit | None = None
    literal: bool = False  # An empty list in `missing_values` says that even -999 is a number.

    @property
    def name(self) -> str:
        return self.feature.name

    @property
    def is_new(self) -> bool:
        return is_empty(self.feature)

    @property
    def advice(self) -> str:
        """What to do about a cell that cannot be read."""
        return _LABEL_ADVICE if self.role == "label" else _ADVICE

    @property
    def symbol(self) -> str:
        """The unit or symbol that earlier rows were written with."""
        return (self.plan.findings.symbols or {}).get(self.name, "")

    @cached_property
    def largest_fraction(self) -> float:
        """The size above which a number must have a % sign, if earlier rows had one."""
        return (
            float(2 * max(self.unconverted(self.feature.max or 0), 0.5)) if self.symbol == "%" else math.inf
        )

    def replace(self, values: Sequence[Value | None]) -> list[Value | None]:
        """Apply `missing_values`, and `value_map` or `label_map`."""
        replaced = list(values)
        if self.mapping:
            keys, targets = list(self.mapping), list(map(cell_value, self.mapping.values()))
            found = schema.match_values(["" if value is None else value for value in values], keys).tolist()
            for place, (value, index) in enumerate(zip(values, found, strict=True)):
                if value is None or index == UNMATCHED:
                    continue
                if not (self.categorical and differ_by_zeros(value, keys[index])):
                    replaced[place] = targets[index]
        for place, value in enumerate(values if self.missing.keys else ()):
            if value is not None and number_key(value) in self.missing.keys:
                replaced[place] = None
        return replaced

    def values(self, column: Column) -> Distinct:
        """Return the column's values after `replace`, refusing those that no column may hold."""
        found = Distinct(self.replace(column.distinct.values), column.distinct.codes)
        for wrong in (ERRORS.keys() | {np.inf, -np.inf}).intersection(found.values):
            column.refuse(found.where({wrong}.__contains__), ERRORS.get(wrong, "is not a finite number."))
        return found

    def converted(self, numbers: Any) -> Any:
        return numbers * self.unit.times + self.unit.plus if self.unit else numbers

    def unconverted(self, numbers: Any) -> Any:
        return (numbers - self.unit.plus) / self.unit.times if self.unit else numbers


def differ_by_zeros(value: Value, other: Value) -> bool:
    """Whether a text that loosely matches another value is a different code, as 345.10 is beside 345.1."""
    is_decimal = isinstance(value, str) and is_numeric(value) and "." in number_key(value)
    return is_decimal and value_key(value) != value_key(other)


def is_empty(feature: Feature) -> bool:
    return feature.min is None and feature.max is None and not feature.categories


def renamed(names: Sequence[str], options: TableOptions) -> list[str]:
    if not options.rename:
        return list(names)
    old, new, present = list(options.rename), list(options.rename.values()), set(names)
    result = list(names)
    for index, position in enumerate(match_names(names, old).tolist()):
        # Where both `age` and `Age` are present, rename only the one that is named.
        if position != UNMATCHED and (names[index] == old[position] or old[position] not in present):
            result[index] = new[position].strip()
    return result


def locate(wanted: Sequence[str], names: Sequence[str], options: TableOptions) -> list[int]:
    """Find, among the renamed `names`, the columns that an option calls by their new or their old names."""
    if not wanted:
        return []
    found = match_names(wanted, names)
    if options.rename:
        found = np.where(found == UNMATCHED, match_names(renamed(wanted, options), names), found)
    positions: list[int] = found.tolist()
    return positions


def site_column(features: Sequence[Feature], options: TableOptions) -> int | None:
    """Return the position of the feature that names each row's site, if there is one and it has values."""
    places = locate([options.site] if options.site else [], [feature.name for feature in features], options)
    return next((place for place in places if place != UNMATCHED and features[place].categories), None)


def rules_for(features: Sequence[Feature], plan: Plan, roles: Mapping[str, Feature] = {}) -> list[Rule]:
    """Return a rule for each feature, and then for each of the `roles`, which are "label" and "time"."""
    everywhere: list[Value] = []
    by_column: dict[str, list[Value] | None] = {}
    for missing in (plan.missing_values, plan.requested.get("missing_values")):
        if isinstance(missing, dict):
            by_column = by_column or missing
        elif missing:
            everywhere = missing
    shared = MissingValues(everywhere)
    rules = [Rule(feature, plan, shared) for feature in features]
    rules += [Rule(feature, plan, shared, role) for role, feature in roles.items()]
    settings: dict[str, Mapping[str, Any]] = {
        "categorical": dict.fromkeys(plan.categorical or (), True),
        "date": dict.fromkeys(plan.dates or (), True),
        "role": {plan.site: "site"} if plan.site else {},
        "missing": {name: MissingValues([*everywhere, *(own or ())]) for name, own in by_column.items()},
        "literal": {name: not own for name, own in by_column.items()},
        "mapping": plan.value_map or {},
        "unit": plan.units or {},
    }
    names = [rule.name for rule in rules]
    for attribute, by_name in settings.items():
        for index, setting in zip(locate(list(by_name), names, plan), by_name.values(), strict=True):
            if index != UNMATCHED:
                setattr(rules[index], attribute, setting)
    for rule in rules:
        if rule.role == "label":
            rule.mapping = plan.label_map or rule.mapping
            rule.kind = "event" if "time" in roles else rule.feature.type
        elif rule.role == "time":
            rule.kind = "number"
        elif not rule.is_new:
            rule.kind = "date" if rule.date and rule.feature.type == "number" else rule.feature.type
    return rules
