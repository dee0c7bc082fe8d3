"""Parse numbers as people write them, with either decimal mark, grouped digits, and a currency or a unit."""

import math
import re
from typing import NamedTuple

import numpy as np

from app.formats.tables.cells import Column, is_marker
from app.formats.tables.plan import Rule
from core.data.schema import Value
from core.numerics.arrays import Flags, Floats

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
_LONGEST = 400


class Amount(NamedTuple):
    """A cell's number if the decimal mark is a point and if it is a comma, or NaN where it cannot be."""

    point: float
    comma: float
    symbol: str = ""
    is_unit: bool = False  # Whether the symbol is known to be one, and not just a word.

    @property
    def likely(self) -> float:
        """The number, taking an ambiguous mark for a decimal mark."""
        return float(np.fmin(self.point, self.comma))


_MISSING = Amount(math.nan, math.nan)
_BOOLEANS = {"true": Amount(1, 1), "false": Amount(0, 0)}


def parse_amount(value: Value | None) -> Amount | None:
    """Return None if it is not a number. A percentage is a fraction, and 1:30 is 1.5 hours."""
    if not isinstance(value, str):
        return None if value is None else Amount(float(value), float(value))
    if len(value) > _LONGEST:
        return None
    text = value if value.isascii() else value.translate(_PLAIN)
    if ":" in text and (clock := _DURATION.fullmatch(text)):
        hours = int(clock[1]) + int(clock[2]) / 60 + float(clock[3] or 0) / 3600
        return Amount(hours, hours, "h", True)
    in_brackets = text[:1] + text[-1:] == "()"  # Accountants write negative numbers this way.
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


def under_each_mark(column: Column) -> tuple[Floats, Floats]:
    """Return the column's numbers if the decimal mark is a point and if it is a comma, with NaN for text."""
    if column.plain_numbers is not None:
        return column.under_each_mark(column.plain_numbers)
    values, codes = column.distinct
    point, comma = np.array([(parse_amount(value) or _MISSING)[:2] for value in values])[codes].T
    return point, comma


def parse_numbers(column: Column, rule: Rule, *, points_only: bool) -> tuple[Floats, Floats, str]:
    """Like `under_each_mark`, but follow the rule and refuse text. Also return the column's unit."""
    if not rule.mapping and (numbers := column.plain_numbers) is not None:
        point, comma = (numbers, numbers) if points_only else column.under_each_mark(numbers)
        return point, comma, _common_symbol(column, rule, point, {})
    values, codes = rule.values(column)
    amounts = [
        _MISSING
        if value is None or is_marker(value)
        else parse_amount(value) or _BOOLEANS.get(str(value).lower())
        for value in values
    ]
    wrong = np.array([amount is None for amount in amounts])[codes]
    hint = " If the row holds units or a second header, remove it." if wrong[0] and not column.typed else ""
    column.refuse(wrong, f"is not a finite number. {rule.advice}{hint}")
    point, comma, symbols, _ = (np.array(part)[codes] for part in zip(*filter(None, amounts), strict=True))
    used = sorted({amount.symbol for amount in amounts if amount and amount.symbol})[:20]
    return point, comma, _common_symbol(column, rule, np.fmin(point, comma), {s: symbols == s for s in used})


def _common_symbol(column: Column, rule: Rule, numbers: Floats, written: dict[str, Flags]) -> str:
    """A column has one unit. Later rows may leave it out, but may change it only with `units`."""
    if not written and rule.symbol != "%":
        return ""
    bare = (abs(numbers) > 0) & ~np.any([*written.values(), column.no_rows()], axis=0)
    # In a first table, a number with no unit differs from one that has a unit.
    written = {**written, "": bare if rule.is_new else column.no_rows()}
    symbol = max(written, key=lambda symbol: int(written[symbol].sum()))
    for other in sorted(written.keys() - {symbol}, reverse=True):
        column.refuse(
            written[other], f"does not have the unit that the rest of its column has. {rule.advice}"
        )
    if rule.is_new or rule.unit in rule.plan.requested.get("units", {}).values():
        return symbol
    # Release 0.2.0 did not record symbols, and accepted only these.
    if symbol != rule.symbol and not (rule.plan.findings.symbols is None and symbol in f"%{CURRENCIES}"):
        problem = f"has a unit, but earlier rows have {rule.symbol or 'none'}. Convert it with `units`."
        column.refuse(written[symbol], problem)
    problem = "has no % sign, but earlier rows have. Add it, or send a fraction."
    column.refuse(bare & (abs(numbers) > rule.largest_fraction), problem)
    return symbol
