"""Find numbers that cannot be right as they are: codes for a missing value, other units and other epochs."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from app.formats.tables.cells import Column
from app.formats.tables.dates import iso_date, iso_day
from app.formats.tables.plan import Rule
from core.data import ranges
from core.numerics.arrays import Floats

_EPOCH_DAYS = 3650  # Other programs count days from 1960 or 1970, so their dates come out decades early.
# The fill values of netCDF, SCPI and single precision lie in this range, and are written to any precision.
_FILLS, _ORDINARY = (9e36, 3.5e38), 1e20
# What databases and spreadsheets write for no date: the first or the last that they can hold.
_NO_DATES = ["0001-01-01", "1753-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "9999-12-31"]
_NO_DAYS = np.array(list(map(iso_day, [*_NO_DATES, "9999-12-31T23:59:59"])))
_CHANCE = 1.01e-3  # A column that is less likely than this to be empty by chance gets a warning.


def _known_range(rule: Rule) -> ranges.Range | None:
    low, high, found = rule.feature.min, rule.feature.max, rule.plan.findings
    if rule.kind != "number" or low is None or high is None:
        return None
    distinct = found.distinct.get(rule.name, ranges.USUAL_VALUES)
    nonzero = round(found.rows * (1 - found.gaps.get(rule.name, 0))) if low > 0 else 0
    return ranges.Range(low, high, low or found.least.get(rule.name, 0), distinct, nonzero)


def size_bounds(rules: Sequence[Rule]) -> ranges.SizeBounds:
    elsewhere = [rule.plan.findings.elsewhere.get(rule.name) for rule in rules]
    return ranges.SizeBounds(list(map(_known_range, rules)), elsewhere)


def known_codes(rule: Rule, others: Floats | None = None) -> Floats:
    """Return the codes for a missing value, before any change of unit. `others` are the other values."""
    if rule.kind == "date":
        ends = np.array([rule.feature.min, rule.feature.max], float)
        first, last = ranges.extremes(ends if others is None else np.append(ends, others))
        is_apart = (first - _NO_DAYS > _EPOCH_DAYS) | (_NO_DAYS - last > _EPOCH_DAYS)
        return np.empty(0) if rule.literal or rule.unit else _NO_DAYS[is_apart]
    known = _known_range(rule)
    if known and others is not None:  # 999 is no code if the table's other values lead up to it.
        known = known._replace(high=others.max(initial=known.high))
    elif others is not None and len(others) > 1:
        low, high = ranges.extremes(others).tolist()
        least, distinct = low or float(ranges.least_positive(others)), int(ranges.count_distinct(others))
        known = ranges.Range(low, high, least, distinct)
    if rule.literal or not known:
        return np.empty(0)
    low, high, least = map(rule.unconverted, known[:3])
    # A negative code that the stored rows had stays one, however high later values go.
    lowest = low if others is None else rule.unconverted(others.min(initial=known.low))
    found = [code for code in rule.plan.findings.codes.get(rule.name, ()) if code < 0 <= lowest]
    return np.union1d(ranges.missing_codes(low, high, least, known.distinct), found)


def check_numbers(
    lines: Floats, column: Callable[[int], Column], rules: Sequence[Rule], bounds: ranges.SizeBounds
) -> dict[str, list[float]]:
    """Put NaN in place of codes such as -999, and return each column's. Refuse other units.

    `lines` has a line for each rule.
    """
    found = {}
    for index, (rule, low, high) in enumerate(zip(rules, *ranges.extremes(lines.T).tolist(), strict=True)):
        if math.isnan(low):
            chance = max(rule.plan.findings.gaps.get(rule.name, 0), 0.1) ** lines.shape[1]
            if chance < _CHANCE and rule.role not in ("label", "time") and not rule.is_new:
                column(index).warn("column_gone_empty")
        elif rule.kind == "date" or (rule.kind == "number" and (rule.unit or low <= -1 or high >= 99)):
            if rule.feature.min is None and not rule.literal and max(-low, high) > _FILLS[0]:
                _clear_fills(lines[index], column(index))
            if codes := _clear_codes(lines[index], low, high, column(index), rule):
                found[rule.name] = sorted({*codes, *rule.plan.findings.codes.get(rule.name, ())})
    for index, row, is_wrong in bounds.find_outliers(lines):
        low, high = rules[index].feature.min, rules[index].feature.max
        if is_wrong:
            problem = f"is far outside the known range, {low:g} to {high:g}."
            advice = "If the column has another unit, convert it with `units`."
            column(index).doubt(np.arange(row + 1) == row, f"{problem} {advice}")
        column(index).warn("far_outside", low=low, high=high, value=float(lines[index, row]), row=row + 1)
    return found


def _clear_fills(numbers: Floats, column: Column) -> None:
    """This is for a column with no known range. Otherwise such a value is refused as far outside it."""
    is_fill = (abs(numbers) > _FILLS[0]) & (abs(numbers) < _FILLS[1])
    if is_fill.any() and not (abs(numbers[~is_fill]) > _ORDINARY).any():
        column.warn("missing_code", code=f"{numbers[is_fill][0]:g}")
        numbers[is_fill] = np.nan


def _clear_codes(numbers: Floats, low: float, high: float, column: Column, rule: Rule) -> list[float]:
    found = []
    suspects = _NO_DAYS if rule.kind == "date" else rule.converted(ranges.MISSING_CODES)
    if (is_suspect := np.isin(numbers, suspects[(low <= suspects) & (suspects <= high)])).any():
        for code in known_codes(rule, numbers[~is_suspect & ~np.isnan(numbers)]).tolist():
            if (is_code := numbers == rule.converted(code)).any():
                numbers[is_code] = np.nan
                column.warn("missing_code", code=iso_date(code) if rule.kind == "date" else f"{code:.10g}")
                found.append(code)
    return found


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
        column.doubt(early, f"{problem} Write dates as 2024-01-31, or shift them with `units`.")
