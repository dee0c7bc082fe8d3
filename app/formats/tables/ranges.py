"""Values that cannot be meant as they stand: codes for a missing value, other units and other codings."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from app.formats.tables.categories import EMPTY, CodedValues
from app.formats.tables.cells import Column, is_marker
from app.formats.tables.dates import MONTHS
from app.formats.tables.messages import Warnings, listed
from app.formats.tables.plan import Plan
from app.formats.tables.rules import Rule, is_empty
from core.data.ranges import MISSING_CODES, USUAL_VALUES, SizeBounds, count_distinct, missing_codes
from core.data.schema import UNMATCHED, match_values
from core.numerics.arrays import Floats

_FEWEST_UNKNOWN = 20
_EPOCH_DAYS = 3650  # Other programs count days from 1960 or 1970, so their dates come out decades early.
_PERIOD = re.compile(rf"(?i).*(19|20)\d\d.*|({'|'.join(MONTHS)})[a-z]*[-/ .'\d]*")
_IF_MEANT = "If it is meant, send `extrapolate=true`."


def known_codes(rule: Rule, plan: Plan) -> Floats:
    """Return the codes for a missing value in a column whose range is known, before any change of unit."""
    low, high = rule.feature.min, rule.feature.max
    if rule.literal or rule.kind != "number" or low is None or high is None:
        return np.empty(0)
    return missing_codes(rule.unconverted(low), rule.unconverted(high), _distinct(rule, plan))


def without_codes(numbers: Floats, rule: Rule, plan: Plan, warnings: Warnings) -> Floats:
    """Put NaN for codes that mean missing, judged by the known range or else by the column's other values."""
    if rule.literal or rule.kind != "number":
        return numbers
    ends = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    if not (rule.unit or ends[0] <= -1 or ends[1] >= 99):
        return numbers
    codes = known_codes(rule, plan)
    if is_empty(rule.feature):
        is_other = ~np.isin(numbers, rule.converted(MISSING_CODES)) & ~np.isnan(numbers)
        if len(others := rule.unconverted(numbers[is_other])) > 1:
            codes = missing_codes(others.min(), others.max(), int(count_distinct(others)))
    stored = rule.converted(codes)
    if not (where := np.isin(numbers, stored[(ends[0] <= stored) & (stored <= ends[1])])).any():
        return numbers
    warnings.add("missing_code", column=rule.name, code=float(codes[stored == numbers[where.argmax()]][0]))
    return np.where(where, np.nan, numbers)


class RangeCheck:
    """Compares new rows with the ranges that earlier ones gave these columns."""

    def __init__(self, rules: Sequence[Rule], plan: Plan) -> None:
        self._rules, self._gaps, found = rules, plan.findings.gaps, plan.findings
        ranges = [
            (rule.feature.min or found.least.get(rule.name, rule.feature.min), rule.feature.max)
            if rule.kind == "number"
            else (None, None)
            for rule in rules
        ]
        elsewhere = [found.elsewhere.get(rule.name, (None, None)) for rule in rules]
        distinct = np.array([_distinct(rule, plan) for rule in rules])
        self.bounds = SizeBounds(np.array(ranges, float), distinct, np.array(elsewhere, float))

    def check(
        self, lines: Floats, column: Callable[[int], Column], warnings: Warnings, extrapolate: bool
    ) -> None:
        """Refuse a column that is in another unit, and warn of a stray value or an empty column."""
        for index in np.flatnonzero(np.isnan(lines).all(axis=1)).tolist():
            chance = max(self._gaps.get((rule := self._rules[index]).name, 0), 0.1) ** lines.shape[1]
            if chance < 1.01e-3 and not (rule.label or is_empty(rule.feature)):
                warnings.about(rule.name, "column_gone_empty")
        for index, rows, other_unit in self.bounds.find_outliers(lines):
            feature, row = self._rules[index].feature, int(rows.argmax())
            if other_unit and not extrapolate:
                problem = f"is far outside the known range, {feature.min:g} to {feature.max:g}."
                advice = f"If it has another unit, convert it with `units`. {_IF_MEANT}"
                raise column(index).refuse(rows, f"{problem} {advice}")
            known = {"column": feature.name, "low": feature.min, "high": feature.max}
            warnings.add("far_outside", **known, value=float(lines[index, row]), row=row + 1)


def _distinct(rule: Rule, plan: Plan) -> int:
    return plan.findings.distinct.get(rule.name, USUAL_VALUES)


def earliest_usual_day(rule: Rule) -> float:
    """Return the day number before which a date is taken to count from another epoch."""
    first, last = rule.feature.min, rule.feature.max
    return -np.inf if first is None or last is None else float(first - _EPOCH_DAYS - (last - first) / 2)


def check_epoch(days: Floats, column: Column, rule: Rule) -> None:
    """Refuse day numbers that mostly lie long before the known dates. A written date is never refused."""
    if rule.kind != "date" or column.plain_numbers is None:
        return
    early = (days < earliest_usual_day(rule)) & (abs(column.plain_numbers) < 1e5)
    if 2 * early.sum() > np.count_nonzero(~np.isnan(days)):
        problem = "is a day long before the known ones, so it may count from another epoch."
        advice = "Write dates as 2024-01-31, or shift them with `units`."
        raise column.refuse(early, f"{problem} {advice} {_IF_MEANT}")


def check_vocabulary(coded: CodedValues, column: Column, rule: Rule) -> None:
    """Refuse many rows that repeat a few categories, none of them known, such as M and F for male and female.

    Values that seldom repeat, such as names, are expected to be new, and so are sites and later months.
    """
    if rule.site or len(coded.codes) < _FEWEST_UNKNOWN:
        return
    known, counts = rule.feature.categories, coded.counts()
    meant = [code for code, value in enumerate(coded.values) if not is_marker(value)]
    values, counts = [coded.values[code] for code in meant], counts[meant]
    if min(len(values), len(known)) < 2 or counts.sum() < max(_FEWEST_UNKNOWN, 4 * (counts == 1).sum()):
        return
    are_periods = all(_PERIOD.fullmatch(str(value)) for value in values)
    if (match_values(values, known) == UNMATCHED).all() and not are_periods:
        problem = f"is unknown, like every value in its column. Map them to {listed(known)}"
        option = "label_map" if rule.label else "value_map"
        raise column.refuse(coded.codes != EMPTY, f"{problem} with `{option}`. {_IF_MEANT}")
