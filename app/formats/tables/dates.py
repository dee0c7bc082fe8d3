"""Dates as people write them, as days since 30 December 1899, which is how spreadsheets count them."""

import calendar
import math
import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from app.formats.tables.cells import Column, cast_text
from core.data.schema import DAY_ZERO
from core.numerics.arrays import Floats

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

UNIX_DAY = 25569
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
    short_year: int | None = None  # What a year of two digits was taken for.


def parse_date(text: str, last_year: int = 2099) -> Day | None:
    """Return None for text that is no date. A year of two digits falls in the century up to `last_year`."""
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
    """Return it in UTC, as a fraction of a day."""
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


def iso_days(column: Column) -> Floats | None:
    """Read a whole column at once, if it has only ISO dates, either all with a time zone or all without."""
    for zone in (None, "UTC") if column.is_text else ():
        with suppress(pa.ArrowInvalid):
            moments = np.asarray(cast_text(column.cells, pa.timestamp("us", zone)).cast(pa.timestamp("us")))
            days, day = moments.astype("datetime64[D]"), np.timedelta64(1, "D")
            return np.asarray((days - np.datetime64(DAY_ZERO, "D")) / day + (moments - days) / day)
    return None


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
