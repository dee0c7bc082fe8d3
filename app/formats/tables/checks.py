"""Find values that cannot be right as they are: codes for a missing value, other units and other codings."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from app.formats.tables.categories import EMPTY, CodedValues, category_codes, read_values
from app.formats.tables.cells import Column, is_marker
from app.formats.tables.dates import MONTHS
from app.formats.tables.plan import Rule
from core.data import ranges
from core.data.schema import UNMATCHED, match_values, quote
from core.numerics.arrays import Floats

IF_MEANT = "If it is correct, send `extrapolate=true`."

_FEWEST_UNKNOWN = 20
_EPOCH_DAYS = 3650  # Other programs count days from 1960 or 1970, so their dates come out decades early.
_PERIOD = re.compile(rf"(?i).*(19|20)\d\d.*|({'|'.join(MONTHS)})[a-z]*[-/ .'\d]*")


def _known_range(rule: Rule) -> ranges.Range | None:
    low, high, found = rule.feature.min, rule.feature.max, rule.plan.findings
    if rule.kind != "number" or low is None or high is None:
        return None
    distinct = found.distinct.get(rule.name, ranges.USUAL_VALUES)
    return ranges.Range(low, high, low or found.least.get(rule.name, 0), distinct)


def known_codes(rule: Rule, others: Floats | None = None) -> Floats:
    """Return the codes for a missing value, before any change of unit. `others` are the other values."""
    known = _known_range(rule)
    if known and others is not None:  # 999 is no code if the table's other values lead up to it.
        known = known._replace(high=others.max(initial=known.high))
    elif others is not None and len(others) > 1:
        known = ranges.Range.of(others)
    if rule.literal or not known:
        return np.empty(0)
    low, high, least = map(rule.unconverted, known[:3])
    return ranges.missing_codes(ranges.Range(low, high, least, known.distinct))


def without_codes(numbers: Floats, column: Column, rule: Rule) -> Floats:
    """Put NaN in place of codes such as -999."""
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    if rule.kind != "number" or not (rule.unit or low <= -1 or high >= 99):
        return numbers
    suspects = rule.converted(ranges.MISSING_CODES)
    suspects = suspects[(low <= suspects) & (suspects <= high)]
    if not len(suspects) or not (is_code := np.isin(numbers, suspects)).any():
        return numbers
    codes = known_codes(rule, numbers[~is_code & ~np.isnan(numbers)])
    if (is_code := np.isin(numbers, rule.converted(codes))).any():
        column.warn("missing_code", code=float(codes[rule.converted(codes) == numbers[is_code.argmax()]][0]))
    return np.where(is_code, np.nan, numbers)


def size_bounds(rules: Sequence[Rule]) -> ranges.SizeBounds:
    elsewhere = [rule.plan.findings.elsewhere.get(rule.name) for rule in rules]
    return ranges.SizeBounds(list(map(_known_range, rules)), elsewhere)


def check_ranges(
    lines: Floats,
    column: Callable[[int], Column],
    rules: Sequence[Rule],
    bounds: ranges.SizeBounds,
    extrapolate: bool,
) -> None:
    """Refuse values in another unit, and warn of other far values and of a column that has become empty."""
    for index in np.flatnonzero(np.isnan(lines[:, 0])).tolist():
        chance = max((rule := rules[index]).plan.findings.gaps.get(rule.name, 0), 0.1) ** lines.shape[1]
        may_be_empty = rule.role in ("label", "time") or rule.is_new
        if chance < 1.01e-3 and not may_be_empty and np.isnan(lines[index]).all():
            column(index).warn("column_gone_empty")
    for index, row, is_wrong in bounds.find_outliers(lines):
        low, high = rules[index].feature.min, rules[index].feature.max
        if is_wrong and not extrapolate:
            problem = f"is far outside the known range, {low:g} to {high:g}."
            advice = f"If the column has another unit, convert it with `units`. {IF_MEANT}"
            column(index).refuse(np.arange(row + 1) == row, f"{problem} {advice}")
        column(index).warn("far_outside", low=low, high=high, value=float(lines[index, row]), row=row + 1)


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
        column.refuse(early, f"{problem} Write dates as 2024-01-31, or shift them with `units`. {IF_MEANT}")


def check_vocabulary(coded: CodedValues, column: Column, rule: Rule) -> None:
    """Refuse many rows that repeat a few categories, none of them known, such as M and F for male and female.

    Values that seldom repeat, such as names, are expected to be new, and so are sites and later months.
    """
    if rule.role == "site" or len(known := rule.feature.categories) < 2 or len(column) < _FEWEST_UNKNOWN:
        return
    meant = [code for code, value in enumerate(coded.values) if not is_marker(value)]
    values, counts = [coded.values[code] for code in meant], coded.counts()[meant]
    if len(values) < 2 or counts.sum() < max(_FEWEST_UNKNOWN, 4 * (counts == 1).sum()):
        return
    are_periods = all(_PERIOD.fullmatch(str(value)) for value in values)
    if (match_values(values, known) == UNMATCHED).all() and not are_periods:
        problem = f"is unknown, like every value in its column. Map them to {quote(known)}"
        option = "label_map" if rule.role == "label" else "value_map"
        column.refuse(coded.codes != EMPTY, f"{problem} with `{option}`. {IF_MEANT}")


def match_categories(column: Column, rule: Rule, *, extrapolate: bool) -> Floats:
    """Code a column by a model's categories, with UNMATCHED for a value that it has never seen."""
    coded = read_values(column, rule)
    codes = category_codes(coded.values, rule)
    line: Floats = np.append(codes, np.nan)[coded.codes]
    if unseen := [coded.values[index] for index in np.flatnonzero(codes == UNMATCHED)]:
        if not extrapolate:
            check_vocabulary(coded, column, rule)
        code = "unseen_sites" if rule.role == "site" else "unseen_categories"
        column.warn(code, rows=int((line == UNMATCHED).sum()), values=unseen)
    return line
