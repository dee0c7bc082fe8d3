"""Parse dates as people write them, into days since 30 December 1899, which is how spreadsheets count."""

import calendar
import math
import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import NamedTuple

import numpy as np

from app.formats.tables.cells import Column, is_marker
from app.formats.tables.numbers import parse_amount
from app.formats.tables.plan import Rule
from core.data.schema import DAY_ZERO, Value
from core.numerics.arrays import Floats

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
UNIX_DAY = 25569

_YEARS_AND_CODES = 10_000  # Among recent dates, a number below this, such as 2023 or -999, is not a day.
_BIRTH = re.compile(r"(?i)birth|born|(?<![a-z])dob(?![a-z])|geburt|geboren|naissance|nacimiento")
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d)?")
_MOMENT = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<day>.{6,24}?)(?:(?:t|,? |:)(?P<hour>[01]?\d|2[0-4])"
    r":(?P<minute>[0-5]\d)(?::(?P<second>(?:[0-5]\d|60)(?:[.,]\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt|(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?"
)
_PARTS = {
    "year": r"(?P<year>\d{4})",
    "any_year": r"(?P<year>\d{4}|\d\d)",
    "recent_year": r"(?P<year>(?:19|20)\d\d)",
    "month": r"(?P<month>\d\d?)",
    "name": rf"(?P<month>{'|'.join(MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|t?ember|ober)?",
    "day": r"(?P<day>\d\d?)(?:st|nd|rd|th)?",
    "gap": r"[-/., ]*",
}
_SPELLINGS = [
    (kind, re.compile(pattern.format_map(_PARTS)))
    for kind, pattern in (
        ("fixed", "{year}[-/.年] ?{month}[-/.月] ?{day}日?"),
        ("either", "{day}(?P<mark>[-/]) ?{month}(?P=mark) ?{any_year}"),
        ("dotted", r"{day}\. ?{month}\. ?{year}"),
        ("dotted", r"(?=\d\d\. ?\d\d){day}\. ?{month}\. ?{any_year}"),  # Not 1.2.10, which is a version.
        ("fixed", "{day}{gap}{name}{gap}{any_year}"),
        ("fixed", "{name}{gap}{day}[-/., ]+{any_year}"),
        ("fixed", "{year}{gap}{name}{gap}{day}"),
        # A month, a quarter or a week stands for its first day.
        ("fixed", r"{recent_year}[-/](?P<month>\d\d)"),
        ("fixed", "{month}/{recent_year}"),
        ("fixed", "{name}{gap}{recent_year}"),
        ("fixed", "{recent_year}[- ]?q(?P<quarter>[1-4])"),
        ("fixed", "q(?P<quarter>[1-4]){gap}{recent_year}"),
        ("fixed", r"{recent_year}[- ]?w(?P<week>\d\d)"),
    )
]


class Day(NamedTuple):
    """A cell's day number if the day comes first and if the month does, or NaN where it cannot."""

    dmy: float
    mdy: float
    dotted: bool = False  # Written with points, where the day comes first unless the caller says otherwise.
    short_year: int | None = None  # The full year that was assumed for one of two digits.


def parse_date(text: str, last_year: int = 2099) -> Day | None:
    """Return None if it is not a date. A two-digit year falls in the century up to `last_year`."""
    if len(text) > 60 or not (moment := _MOMENT.fullmatch(" ".join(text.lower().split()))):
        return None
    matches = ((kind, pattern.fullmatch(moment["day"])) for kind, pattern in _SPELLINGS)
    kind, parts = next(((kind, match.groupdict()) for kind, match in matches if match), ("", {}))
    if not parts:
        return None
    year, short_year = int(parts["year"]), None
    if len(parts["year"]) == 2:
        year = short_year = last_year - (last_year - year) % 100
    day, name = int(parts.get("day", 1)), parts.get("month", "1")
    month = MONTHS.index(name) + 1 if name in MONTHS else int(name)
    if "quarter" in parts:
        month = 3 * int(parts["quarter"]) - 2
    if "week" in parts:
        fourth = _day_number(year, 1, 4)  # It always lies in week 1.
        day_first = fourth - calendar.weekday(year, 1, 4) + 7 * (int(parts["week"]) - 1)
    else:
        day_first = _day_number(year, month, day)
    time = _time_of_day(moment)
    dmy, mdy = day_first + time, (day_first if kind == "fixed" else _day_number(year, day, month)) + time
    return None if math.isnan(dmy) and math.isnan(mdy) else Day(dmy, mdy, kind == "dotted", short_year)


def _day_number(year: int, month: int, day: int) -> float:
    try:
        return date(year, month, day).toordinal() - DAY_ZERO.toordinal()
    except ValueError:
        return math.nan


def _time_of_day(moment: re.Match[str]) -> float:
    """Return the time in UTC, as a fraction of a day."""
    if not moment["hour"]:
        return 0
    hour, minute, second, hours, minutes = (
        float((moment[part] or "0").replace(",", "."))
        for part in ("hour", "minute", "second", "hours", "minutes")
    )
    if moment["half"]:
        hour = hour % 12 + 12 * (moment["half"] == "pm") if hour <= 12 else math.nan
    offset = (60 * hours + minutes) * (-1 if moment["sign"] == "-" else 1)
    return (60 * (60 * hour + minute - offset) + second) / 86_400


def iso_day(text: str) -> float:
    """Read the commonest spelling quickly. Raises ValueError for any other."""
    if not _ISO.fullmatch(text):
        raise ValueError
    moment = datetime.fromisoformat(text) - DAY_ZERO
    return moment.days + moment.seconds / 86_400


def iso_date(days: float) -> str | float:
    """Write a day number to the second. One that lies beyond the calendar stays a number."""
    try:
        moment = DAY_ZERO + timedelta(seconds=round(days * 86_400))
    except OverflowError:
        return days
    return moment.isoformat().removesuffix("T00:00:00")


def day_from_number(number: float) -> float:
    """Read a number by its size: a spreadsheet's day, 20240131, or Unix time in seconds or milliseconds.

    The bounds leave out 240131 and 20240131120000, which would pass for dates centuries away.
    """
    if abs(number) < 1e5:
        return number
    if 1e7 <= number < 1e8:
        return _day_number(int(number // 10_000), int(number // 100 % 100), int(number % 100))
    if 1e8 <= abs(number) < 1e13:
        return number / (86_400 if abs(number) < 1e10 else 86_400_000) + UNIX_DAY
    return math.nan


def holds_dates(values: Sequence[Value | None]) -> bool:
    """Whether at least half of a sample of the texts are dates."""
    texts = [value for value in values if isinstance(value, str) and not is_marker(value)]
    texts = texts[:: len(texts) // 200 + 1]
    return 0 < 2 * sum(parse_date(text) is not None for text in texts) >= len(texts)


def parse_dates(column: Column, rule: Rule) -> tuple[Floats, Floats]:
    """Return the column's day numbers if the day comes first and if the month does."""
    names_dates = rule.mapping or len(rule.missing.keys) > len(rule.missing.numbers)
    if not names_dates and column.iso_days is not None:
        return column.iso_days, column.iso_days
    values, codes = rule.values(column)
    dates = {value: parse_date(value) for value in values if isinstance(value, str)}
    if short := {text: day.short_year for text, day in dates.items() if day and day.short_year}:
        last_year = _last_year(rule, max(short.values()))
        dates |= {text: parse_date(text, last_year) for text in short}
        column.warn("short_years", first=last_year - 99, last=last_year)
    earliest = earliest_day_number(rule, has_dates=any(dates.values()))

    def read(value: Value | None) -> tuple[float, float]:
        if isinstance(value, str) and (day := dates[value]):
            return (getattr(day, rule.plan.date_order or "dmy"),) * 2 if day.dotted else day[:2]
        amount = None if isinstance(value, bool) else parse_amount(value)
        is_day = amount and not amount.symbol and amount.likely >= earliest
        return (day_from_number(amount.likely) if amount and is_day else math.nan,) * 2

    days = np.array(list(map(read, values)))
    is_filled = np.array([value is not None and not is_marker(value) for value in values])
    column.refuse((is_filled & np.isnan(days).all(axis=1))[codes], f"is not a date. {rule.advice}")
    return days[codes, 0], days[codes, 1]


def earliest_day_number(rule: Rule, *, has_dates: bool = False) -> float:
    """Return the least number that can be a date, going by earlier rows or else by the written dates."""
    is_recent = has_dates if rule.feature.min is None else rule.feature.min >= _YEARS_AND_CODES
    return float(_YEARS_AND_CODES) if is_recent else -math.inf


def _last_year(rule: Rule, latest: int) -> int:
    """Return the last year that two digits can mean: this year for birth dates, and ten years on for others.

    `latest` is the column's latest year, if all of its years were in this century.
    """
    now = date.today().year
    if rule.feature.min is None or rule.feature.max is None:
        return now if latest > now + 10 or _BIRTH.search(rule.name) else now + 10
    first, last = (int(DAY_ZERO.year + 1 + days / 365.25) for days in (rule.feature.min, rule.feature.max))
    return max(now, last) if first + last < 2 * (now - 20) else min(max(now, last) + 10, 9999)
