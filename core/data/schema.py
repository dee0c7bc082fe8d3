"""Features and values, and the rules for when two names or two values are the same."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from itertools import compress
from typing import Literal, TypeVar

import numpy as np

from core.numerics.arrays import Ints

Value = str | bool | int | float
"""A label or a category, with the JSON type that it came in."""

DAY_ZERO = datetime(1899, 12, 30)
"""A date is a number of days since this one, as in spreadsheets."""

UNMATCHED = -1
"""As an index, it means no match. As a category code, it is a category that the feature does not list."""

# Numbers as programs write them, so that codes such as 01, +1 and 3E2 stay text. The lengths keep it cheap.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,39})(\.[0-9]{1,40})?([eE][+-][0-9]{1,2})?")
_CODE = re.compile(r"-?[0-9]+\.[0-9]+0")

_MOST_NAMED = 8

Item = TypeVar("Item", bound=Value)


@dataclass(frozen=True, slots=True)
class Feature:
    """A column of numbers or of categories. The last three fields are for a source's model alone."""

    name: str
    type: Literal["number", "category"]
    categories: tuple[Value, ...] = ()
    min: float | None = None
    max: float | None = None
    typical: float | None = None  # used in a linear score when the value is missing
    missing_value: float | None = None  # a number that the model takes for a missing value
    coded: bool = False  # the numbers are codes, and are matched with a task's categories


def is_numeric(value: Value) -> bool:
    """Whether a value is a number, or text that spells one plainly."""
    return _NUMBER.fullmatch(value) is not None if isinstance(value, str) else not isinstance(value, bool)


def value_key(value: Value) -> str:
    """Equal for values that are one class or category: 1, 1.0 and "1", but not "01", nor the code "1.10"."""
    if isinstance(value, str) and _CODE.fullmatch(text := value.strip()):
        return text
    return number_key(value)


def number_key(value: Value) -> str:
    """Like `value_key`, but equal for "1.1" and "1.10"."""
    if isinstance(value, bool):
        return "true" if value else "false"
    text = unicodedata.normalize("NFC", value.strip()) if isinstance(value, str) else str(value)
    if not _NUMBER.fullmatch(text):
        return text
    digits = f"{Decimal(text):f}"
    digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
    return "0" if digits == "-0" else digits


def loose_key(value: Value) -> str:
    """Equal for values that differ only in case, width, spacing, a plus sign, final zeros or a dot."""
    if isinstance(value, str) and value[:1] == "+" and _NUMBER.fullmatch(value, 1):
        value = value[1:]
    return " ".join(unicodedata.normalize("NFKC", number_key(value)).casefold().split()).removesuffix(".")


@lru_cache(maxsize=1 << 14)
def name_key(name: str) -> str:
    """Equal for column names that differ only in letter case, spaces or underscores."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def sort_values(values: Iterable[Value]) -> tuple[Value, ...]:
    """Numbers in order, then text in order."""
    return tuple(sorted(values, key=lambda value: (isinstance(value, str), value)))


def match_values(values: Sequence[Value], known: Sequence[Value]) -> Ints:
    """Each value's index in `known`, or UNMATCHED. Case is ignored if only one value fits."""
    return _match(values, known, value_key, loose_key)


def unmatched(values: Iterable[Item], known: Sequence[Value]) -> list[Item]:
    """The values that match none of the `known` ones."""
    values = list(values)
    return list(compress(values, match_values(values, known) == UNMATCHED))


def match_names(names: Sequence[str], known: Sequence[str]) -> Ints:
    """Each name's index in `known`, or UNMATCHED. Case and spacing are ignored if only one fits."""
    return _match(names, known, str, name_key)


def _match(
    items: Sequence[Item], known: Sequence[Item], exact: Callable[[Item], str], loose: Callable[[Item], str]
) -> Ints:
    by_exact = {exact(item): index for index, item in enumerate(known)}
    found = np.array([by_exact.get(exact(item), UNMATCHED) for item in items], dtype=np.int32)
    if (found == UNMATCHED).any():
        by_loose: dict[str, int] = {}
        for index, item in enumerate(known):
            key = loose(item)
            by_loose[key] = UNMATCHED if key in by_loose else index
        for position in np.flatnonzero(found == UNMATCHED).tolist():
            found[position] = by_loose.get(loose(items[position]), UNMATCHED)
    return found


def recode(codes: Ints, mapping: Ints) -> Ints:
    """`mapping[codes]`, with -1 left as it is."""
    return np.append(mapping, -1).astype(np.int32)[codes]


def unite(groups: Iterable[Sequence[Value]]) -> tuple[Value, ...]:
    """The sorted union. A value keeps the spelling of the first group that has it."""
    union: list[Value] = []
    for group in groups:
        union += unmatched(group, union)
    return sort_values(union)


def listed(items: Sequence[Value]) -> str:
    """Join the first few items for a message."""
    shown = ", ".join(str(item).lower() if type(item) is bool else str(item) for item in items[:_MOST_NAMED])
    return shown if len(items) <= _MOST_NAMED else f"{shown} and {len(items) - _MOST_NAMED:,} more"


def quote(value: Value | Sequence[Value], longest: int = 60) -> str:
    """Write a user's value, or the first few of a list, for a message. Text is shortened and escaped."""
    if isinstance(value, str):
        return repr(value if len(value) <= longest else value[:longest] + "…")
    return listed([quote(item) for item in value] if isinstance(value, Sequence) else [value])
