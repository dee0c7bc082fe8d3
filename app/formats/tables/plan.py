"""The plan, which says how a task's, source's or model's tables are read, and its rule for each column."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, model_validator

from app.formats.binary_tables import ERRORS
from app.formats.options import Scalar, TableOptions, Unit
from app.formats.tables.cells import Column, Distinct, cell_value
from core.data import schema
from core.data.schema import UNMATCHED, Feature, Value, is_numeric, match_names, name_key, number_key
from core.numerics.arrays import Floats

Kind = Literal["number", "date", "category", "event"]

_ADVICE = (
    "Correct it, replace it with `value_map`, list it in `missing_values`, "
    "or name the column in `categorical` or `ignore`."
)
_LABEL_ADVICE = "Correct it, use `label_map` or `missing_values`, or for classes leave out `target=quantity`."


class Findings(BaseModel):
    """What the stored rows showed, by column. Each column's type and range are in its `Feature`."""

    separator: str | None = None
    decimals: dict[str, str] = {}  # These hold for files with that separator.
    date_orders: dict[str, str] = {}
    symbols: dict[str, str] | None = None  # Such as % or mg. None if they were never recorded.
    inferred: dict[str, str] = {}  # `decimal` and `date_order`, where the table as a whole showed them.
    rows: int = 0
    gaps: dict[str, float] = {}  # The share of missing values, where there are any.
    distinct: dict[str, int] = {}  # How many different values the range was measured on.
    least: dict[str, float] = {}  # The least value above zero, where the range starts at zero.
    codes: dict[str, list[float]] = {}  # The codes for a missing value that were found, such as -999.
    elsewhere: dict[str, tuple[float, float]] = {}  # For a model: the range that its sources have.
    follow_up: float = 0  # The longest time to an event, to one digit.
    left_out: list[str] = []  # Columns that were recognised as ids.
    exact_codes: bool = True  # Whether a code such as 345.10 kept its final zero.


class Plan(TableOptions):
    """The caller's options, and what was inferred from the first table."""

    positive: Scalar | None = None  # A task's positive class. It does not affect reading.
    horizon: float | None = None  # A task's horizon, for a time to an event.
    findings: Findings = Findings()
    requested: dict[str, Any] = Field(default={}, exclude=True)  # The options sent with this request.

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Earlier releases stored what they had inferred among the options, and 0.1.0 stored no findings."""
        findings = stored.get("findings", {"guessed": ["date_order"], "exact_codes": False})
        if not isinstance(findings, dict) or "guessed" not in findings:
            return stored
        inferred = {option: stored[option] for option in findings["guessed"] if stored.get(option)}
        return stored | dict.fromkeys(inferred) | {"findings": findings | {"inferred": inferred}}

    @classmethod
    def of(cls, options: TableOptions) -> "Plan":
        return options if isinstance(options, Plan) else cls(findings=Findings()).replaced_by(options)

    def replaced_by(self, options: TableOptions) -> "Plan":
        """Return the plan to store: each option that is given replaces the stored one."""
        given = {name: getattr(options, name) for name in TableOptions.model_fields}
        given = {name: value for name, value in given.items() if value is not None}
        return self.model_copy(update=given | {"requested": given}) if given else self

    def with_request(self, options: TableOptions) -> "Plan":
        """Return the plan for one request, whose options are merged with the stored ones column by column."""
        plan, merged = self.replaced_by(options), dict[str, Any]()
        for name, given in plan.requested.items():
            if (stored := getattr(self, name)) is None:
                continue
            if type(stored) is not type(given):  # Both forms of `missing_values` apply: see `rules_for`.
                merged[name] = stored
            elif name in ("categorical", "ignore", "dates"):
                merged[name] = [*stored, *given]
            elif isinstance(given, dict) and name != "label_map":  # The request's entries come last, and win.
                merged[name] = {key: value for key, value in stored.items() if key not in given} | given
        return plan.model_copy(update=merged) if merged else plan

    def with_findings_of(self, other: "Plan") -> "Plan":
        """Keep what added rows showed, without the options that came with them."""
        dates = [name for name in other.dates or () if name not in other.requested.get("dates", ())]
        dates = list(dict.fromkeys([*(self.dates or ()), *dates]))
        return self.model_copy(update={"findings": other.findings, "dates": dates or None})

    def for_stored_form(self) -> "Plan":
        """Return the plan for rows that already have the stored names and units, as a source's inputs do."""
        converted = set(map(name_key, self.units or ()))
        converted |= {name_key(new) for old, new in (self.rename or {}).items() if name_key(old) in converted}
        symbols = self.findings.symbols
        kept = symbols and {name: mark for name, mark in symbols.items() if name_key(name) not in converted}
        dates = [(self.rename or {}).get(name, name) for name in self.dates or ()]
        findings = Findings(symbols=kept, least=self.findings.least)
        return Plan(dates=dates or None, time=self.time, findings=findings)

    def with_findings(self, **findings: Any) -> "Plan":
        return self.model_copy(update={"findings": self.findings.model_copy(update=findings)})


def without_findings(details: dict[str, Any]) -> dict[str, Any]:
    """Return stored details as the API shows them, with only the `options` that a request could give."""
    options = {name: value for name, value in details["options"].items() if name != "findings"}
    return details | {"options": options}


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
        return float(max(2 * self.unconverted(self.feature.max or 0), 1)) if self.symbol == "%" else math.inf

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
    return is_decimal and schema.value_key(value) != schema.value_key(other)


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
    forms = plan.missing_values, plan.requested.get("missing_values")
    everywhere: list[Value] = next((form for form in reversed(forms) if form and isinstance(form, list)), [])
    by_column = next((form for form in forms if form and isinstance(form, dict)), {})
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
