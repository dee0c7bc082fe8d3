"""Read columns of categories, and of ids."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.formats.tables.cells import EXACT, Column, has_none, is_marker
from app.formats.tables.plan import Rule, differ_by_zeros
from core.data import schema
from core.data.schema import UNMATCHED, Value, is_numeric, loose_key, number_key, recode, value_key
from core.numerics.arrays import Floats, Ints

EMPTY = -1

_WITH_COMMA = re.compile(r"-?(0|[1-9][0-9]{0,14}),[0-9]{1,2}")
_GENOTYPE = re.compile(r"(([a-z])/?\2)+")  # In AA, Aa and aa, the letter case matters.


class CodedValues(NamedTuple):
    """A column as its distinct values, and a code for each row."""

    values: tuple[Value, ...]
    codes: Ints  # An index in `values`, or EMPTY.

    @classmethod
    def of(cls, values: Sequence[Value | None], codes: Ints) -> "CodedValues":
        """Sort the values and merge those that are equal. None stands for a missing value."""
        keys = [None if value is None else value_key(value) for value in values]
        # Of 1 and "1", keep the number, whichever row came first.
        present = [(value, key) for value, key in zip(values, keys, strict=True) if value is not None]
        present.sort(key=lambda pair: (isinstance(pair[0], str), str(pair[0])))
        chosen: dict[str | None, Value] = {}
        for value, key in present:
            chosen.setdefault(key, value)
        order = sorted(chosen, key=lambda key: (isinstance(chosen[key], str), chosen[key]))
        index = {key: place for place, key in enumerate(order)}
        places = np.array([index.get(key, EMPTY) for key in keys], dtype=np.int32)
        return cls(tuple(chosen[key] for key in order), recode(codes, places))

    def counts(self) -> Ints:
        return np.bincount(self.codes[self.codes != EMPTY], minlength=len(self.values))


def _with_points(column: Column, rule: Rule) -> list[Value | None]:
    """Return the column's distinct values, with a decimal comma as a point if all of them are numbers."""
    values = rule.values(column).values
    if column.typed or not (commas := {v for v in values if isinstance(v, str) and _WITH_COMMA.fullmatch(v)}):
        return values
    others = (v for v in (*values, *rule.feature.categories) if v is not None and not is_marker(v))
    if column.separator == "," or not all(is_numeric(value) or value in commas for value in others):
        commas = {value for value in commas if not value.partition(",")[2].strip("0")}
    commas -= set(rule.feature.categories)
    return [number_key(str(value).replace(",", ".")) if value in commas else value for value in values]


def read_values(column: Column, rule: Rule) -> CodedValues:
    """Read a column of categories or classes, without yet matching them with the known ones."""
    known, found = rule.feature.categories, _with_points(column, rule)
    keys = {value_key(value) for value in (*found, *known) if value is not None}
    found = [v[1:] if isinstance(v, str) and v[:1] == "+" and v[1:] in keys else v for v in found]
    others = [value for value in (*found, *known) if value is not None and not is_marker(value)]
    numeric = all(map(is_numeric, others)) and not any(map(is_marker, known))
    numeric &= bool(others) or not has_none(found)
    as_numbers = numeric and not _zeros_matter(others, known, codes=rule.categorical or rule.role != "label")
    # Programs write true and false in different letter cases.
    booleans = rule.role != "label" and set() < {str(value).lower() for value in others} <= {"true", "false"}
    mapped = {to for to in rule.mapping.values() if isinstance(to, str)}
    values: list[Value | None] = []
    for value in found:
        if value is None or (numeric and is_marker(value)):
            values.append(None)
        elif column.typed or value in mapped or isinstance(value, bool):
            values.append(value.lower() if booleans and isinstance(value, str) else value)
        else:
            key = value_key(value)
            values.append(as_number(number_key(value)) if as_numbers else key.lower() if booleans else key)
    return CodedValues.of(values, column.distinct.codes)


def _zeros_matter(values: Sequence[Value], known: Sequence[Value], *, codes: bool) -> bool:
    """Whether 345.10 differs from 345.1. It does not among whole numbers, or amounts of equal precision."""
    keys = list(map(value_key, values))
    if any(value_key(value) != number_key(value) for value in known):
        return True
    if all(key == number_key(key) for key in keys) or not any("." in number_key(key) for key in keys):
        return False
    return codes or len({len(key.partition(".")[2]) for key in keys if "." in key}) > 1


def as_number(value: Value) -> Value:
    """Return the number that numeric text spells, unless that would lose digits."""
    if not isinstance(value, str) or not is_numeric(value):
        return value
    key = value_key(value)
    number = float(key) if "." in key or abs(int(key)) >= 2**63 else int(key)
    return number if value_key(number) == key else value


def read_keys(column: Column) -> list[Value | None]:
    """Read ids or groups, one for each row. No option changes them, and 07 and 1e3 stay as written."""
    values, codes = column.distinct
    if not column.typed:
        values = [_key(value) if isinstance(value, str) and value[0] <= "9" else value for value in values]
    return list(map(values.__getitem__, codes.tolist()))


def _key(text: str) -> Value:
    if text.isascii() and text.isdigit() and text[0] != "0" and len(text) < 16:  # The usual case, quickly.
        return int(text)
    number = text if "e" in text.lower() else as_number(text.removesuffix(",0"))
    return text if isinstance(number, str) or abs(number) >= EXACT else number


def lookalikes(coded: CodedValues, known: Sequence[Value]) -> list[list[int]]:
    """Group the spellings of one text, the commonest first, unless earlier rows already keep them apart."""
    groups, earlier = defaultdict(list), set(known)
    for index in np.argsort(-coded.counts(), kind="stable").tolist():
        if not is_numeric(value := coded.values[index]):
            groups[loose_key(value)].append(index)
    alike = (group for group in groups.values() if len(group) > 1)
    return [group for group in alike if sum(coded.values[index] in earlier for index in group) < 2]


def joined(coded: CodedValues, groups: Sequence[Sequence[int]]) -> CodedValues:
    """Give each group of values the spelling of its first."""
    first = {index: group[0] for group in groups for index in group}
    return CodedValues.of([coded.values[first.get(i, i)] for i in range(len(coded.values))], coded.codes)


def join_spellings(coded: CodedValues, column: Column, rule: Rule) -> CodedValues:
    """Make one category of `Male` and `male`, unless `categorical` names the column."""
    if not (groups := lookalikes(coded, rule.feature.categories)):
        return coded
    apart = rule.categorical or all(_GENOTYPE.fullmatch(loose_key(value)) for value in coded.values)
    alike = [coded.values[index] for group in groups for index in group]
    column.warn("spellings_apart" if apart else "spellings_joined", values=alike[:20])
    return coded if apart else joined(coded, groups)


def _match(values: Sequence[Value], known: Sequence[Value], exact_codes: bool) -> Ints:
    """Return each value's index among the known ones. With `exact_codes`, "345.10" is not 345.1."""
    found = schema.match_values(values, known)
    for place, (value, index) in enumerate(zip(values, found.tolist(), strict=True)):
        if exact_codes and index != UNMATCHED and differ_by_zeros(value, known[index]):
            found[place] = UNMATCHED
    return found


def extend(known: Sequence[Value], coded: CodedValues, exact_codes: bool) -> CodedValues:
    """Return the same rows under the known values, followed by those that are new."""
    found, keys = _match(coded.values, known, exact_codes), list(map(value_key, coded.values))
    exact = set(keys)
    for place, index in enumerate(found.tolist()):
        if index != UNMATCHED and value_key(known[index]) != keys[place] and value_key(known[index]) in exact:
            found[place] = UNMATCHED  # This table itself tells the two apart.
    new = np.flatnonzero(found == UNMATCHED)
    found[new] = len(known) + np.arange(len(new))
    return CodedValues((*known, *(coded.values[index] for index in new)), recode(coded.codes, found))


def category_codes(values: Sequence[Value | None], rule: Rule) -> Floats:
    """Code values as in `Rows.x`. A value's code never depends on the other values."""
    known, exact_codes = rule.feature.categories, rule.plan.findings.exact_codes
    codes = _match(["" if value is None else value for value in values], known, exact_codes).astype(float)
    numeric = UNMATCHED in codes and all(map(is_numeric, known))
    codes[[value is None or (numeric and is_marker(value)) for value in values]] = np.nan
    return codes
