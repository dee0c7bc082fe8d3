"""Numbers as people write them, with either decimal mark, grouped digits, and a currency or a unit."""

import math
import re
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from app.formats.tables.cells import Column
from core.data.schema import Value
from core.numerics.arrays import Floats

CURRENCIES = "$€£¥₹"

_KNOWN_UNIT = (
    r"(?:[kcdmµμun]?(?:g|[lL]|m|mol)|K[gm]|KG|MG|ML|CM|lbs?|oz|ft|in|[hsydk]|ms|min|hrs?|yrs?|°[CF]?|mmHg|bpm"
    r"|k?cal|I?U|[kMGT](?:B|W|Hz)|(?:second|minute|hour|day|week|month|year)s?)[²³]?(?:/\w+)?"
    rf"|[%‰{CURRENCIES}]|[A-Z]{{1,2}}\$|USD|EUR|GBP|CHF"
)
# Any other word, or two, but not the ending of 1st or 2A. It is a unit only if the whole column has the same.
_WORD = r"(?: +|(?=[^\W\d_]{3}))[^\W\d_]{1,12}[²³]?(?: [^\W\d_]{1,3})?(?:/[\w.]+){0,2}"
_PLAIN = str.maketrans("０１２３４５６７８９．，＋－％−–’\xa0\u2009\u202f", "0123456789.,+-%--'   ")
_AMOUNT = re.compile(
    rf"(?P<sign>[-+]?)(?:(?P<before>[A-Z]{{0,2}}[{CURRENCIES}]|USD|EUR|GBP|CHF) *(?P<later_sign>-?))?"
    r"(?P<digits>[0-9.,](?:[0-9.,' ]*[0-9.,])?)(?P<exponent>[eE][-+]?[0-9]+)?(?P<minus>-?)"
    rf"(?: *(?P<unit>{_KNOWN_UNIT})|(?P<word>{_WORD}))?"
)
_DIGITS = {
    mark: re.compile(
        rf"(?=.*[0-9])(?:{lakhs}[0-9]*|[1-9][0-9]{{0,2}}([{group} '])[0-9]{{3}}(?:\1[0-9]{{3}})*)"
        rf"(?:[{mark}][0-9]*)?"
    )
    for mark, group, lakhs in ((".", ",", "[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}|"), (",", ".", ""))
}
_UNGROUPED = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_DURATION = re.compile(r"([0-9]{1,4}):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?")
_AMBIGUOUS = r"^\s*[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*$"
_LONGEST = 400


class Amount(NamedTuple):
    """A cell's number if the decimal mark is a point and if it is a comma, or NaN where it cannot be."""

    point: float
    comma: float
    symbol: str = ""
    is_unit: bool = False  # Whether the symbol is known to be one, and not just a word.


def parse_amount(value: Value) -> Amount | None:
    """Return None for text that is no number. A percentage is a fraction, and 1:30 is 1.5 hours."""
    if not isinstance(value, str):
        return Amount(float(value), float(value))
    if len(value) > _LONGEST:
        return None
    text = value if value.isascii() else value.translate(_PLAIN)
    if ":" in text and (clock := _DURATION.fullmatch(text)):
        hours = int(clock[1]) + int(clock[2]) / 60 + float(clock[3] or 0) / 3600
        return Amount(hours, hours, "h", True)
    in_brackets = text[:1] + text[-1:] == "()"  # Accountants write a negative number so.
    if not (parts := _AMOUNT.fullmatch(text[1:-1] if in_brackets else text)):
        return None
    sign, before, later_sign, digits, exponent, minus, unit, word = parts.groups("")
    symbol = (before + unit + word).replace(" ", "").lower()
    sign = "-" if in_brackets or "-" in (sign, later_sign, minus) else ""
    scale = "e-2" if symbol == "%" else ""
    point, comma = [
        float(sign + digits.translate(_UNGROUPED[mark]) + (exponent or scale))
        if grammar.fullmatch(digits)
        else math.nan
        for mark, grammar in _DIGITS.items()
    ]
    if not (math.isfinite(point) or math.isfinite(comma)) or (exponent and scale):
        return None
    singular = symbol.removesuffix("s") if len(symbol) > 2 else symbol  # One day, two days, but 5 ms.
    return Amount(point, comma, singular, bool(before or unit))


def plain_readings(column: Column, numbers: Floats) -> tuple[Floats, Floats]:
    """Return what `parse_amount` would give for each cell, given the column's `plain_numbers`."""
    if not column.is_text or not (mark := next(filter(column.holds, ".,"), None)):
        return numbers, numbers
    # Under the other decimal mark, a cell with this mark is a number only if three digits follow it.
    position = np.asarray(pc.find_substring(column.cells, mark).fill_null(-1))
    length = np.asarray(pc.binary_length(column.cells).fill_null(0))
    other = np.where(position < 0, numbers, np.nan)
    if len(rows := np.flatnonzero((position > 0) & (length - position > 3) & (abs(numbers) >= 1))):
        rows = rows[np.round(numbers[rows], 3) == numbers[rows]]
        rows = rows[column.take(rows).matches(_AMBIGUOUS)]
        other[rows] = np.round(numbers[rows] * 1000)
    return (numbers, other) if mark == "." else (other, numbers)
