"""Read columns of categories, and of ids."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from app.formats.tables.cells import EXACT, Column, has_none, is_marker
from app.formats.tables.dates import MONTHS
from app.formats.tables.plan import Rule, differ_by_zeros
from core.data import schema
from core.data.schema import UNMATCHED, Value, is_numeric, loose_key, number_key, quote, recode, value_key
from core.numerics.arrays import Floats, Ints

EMPTY = -1
ANSWERS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}

_WITH_COMMA = re.compile(r"-?(0|[1-9][0-9]{0,14}),[0-9]{1,2}")
_GENOTYPE = re.compile(r"(([a-z])/?\2)+")  # In AA, Aa and aa, the letter case matters.
_PERIOD = re.compile(rf"(?i).*(19|20)\d\d.*|({'|'.join(MONTHS)})[a-z]*[-/ .'\d]*")
_FEWEST_UNKNOWN = 20


class CodedValues(NamedTuple):
    """A column as its distinct values, and a code for each row."""

    values: tuple[Value, ...]
    codes: Ints  # An index in `values`, or EMPTY.

    @classmethod
    def of(cls, values: Sequence[Value | None], codes: Ints) -> "CodedValues":
        """Sort the values and merge those that are equal. None stands for a missing value."""
        # Of 1 and "1", keep the number, whichever row came first.
        present = sorted((v for v in values if v is not None), key=lambda v: (isinstance(v, str), str(v)))
        merged = schema.sort_values({value_key(value): value for value in reversed(present)}.values())
        places = {value_key(value): place for place, value in enumerate(merged)}
        moves = [EMPTY if value is None else places[value_key(value)] for value in values]
        return cls(merged, recode(codes, np.array(moves)))

    @property
    def line(self) -> Floats:
        """The codes as in `Rows.x`."""
        return np.where(self.codes == EMPTY, np.nan, self.codes)

    def joined(self, moves: Mapping[int, int]) -> "CodedValues":
        """Give some values the spellings of others."""
        return self.of([self.values[moves.get(code, code)] for code in range(len(self.values))], self.codes)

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
    # Among numbers, a marker such as NA is a missing value.
    numeric = all(map(is_numeric, known or others)) and bool(known or others or not has_none(found))
    are_codes = rule.categorical or rule.role != "label"
    as_numbers = numeric and all(map(is_numeric, others)) and not _zeros_matter(others, known, are_codes)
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
            values.append(_as_number(number_key(value)) if as_numbers else key.lower() if booleans else key)
    return CodedValues.of(values, column.distinct.codes)


def _zeros_matter(values: Sequence[Value], known: Sequence[Value], are_codes: bool) -> bool:
    """Whether 345.10 differs from 345.1. It does not among whole numbers, or amounts of equal precision."""
    keys = list(map(value_key, values))
    if any(value_key(value) != number_key(value) for value in known):
        return True
    if all(key == number_key(key) for key in keys) or not any("." in number_key(key) for key in keys):
        return False
    return are_codes or len({len(key.partition(".")[2]) for key in keys if "." in key}) > 1


def _as_number(value: Value) -> Value:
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
    number = text if "e" in text.lower() else _as_number(text.removesuffix(",0"))
    return text if isinstance(number, str) or abs(number) >= EXACT else number


def lookalikes(coded: CodedValues, known: Sequence[Value]) -> dict[int, int]:
    """Map each further spelling of a text to the known or commonest one, unless both are known already."""
    earlier, firsts, further = set(known), dict[str, int](), {}
    is_new = np.array([value not in earlier for value in coded.values])
    for code in np.lexsort((-coded.counts(), is_new)).tolist():
        first = code if is_numeric(value := coded.values[code]) else firsts.setdefault(loose_key(value), code)
        if first != code and value not in earlier:
            further[code] = first
    return further


def learn_categories(column: Column, rule: Rule, earlier_rows: int) -> CodedValues:
    """Read a feature of rows that will be stored. `Male` and `male` are one, unless it is `categorical`."""
    coded = read_values(column, rule)
    if moves := lookalikes(coded, rule.feature.categories):
        apart = rule.categorical or all(_GENOTYPE.fullmatch(loose_key(value)) for value in coded.values)
        alike = [coded.values[code] for code in dict.fromkeys([*moves.values(), *moves])]
        column.warn("spellings_apart" if apart else "spellings_joined", values=alike[:20])
        coded = coded if apart else coded.joined(moves)
    coded = extend(coded, column, rule, learn=True)
    if rule.role != "site" and len(coded.values) > max(20, (earlier_rows + len(column)) / 2):
        column.warn("many_categories")
    return CodedValues.of(*coded)


def match_categories(column: Column, rule: Rule) -> Floats:
    """Code a feature by a model's categories, with UNMATCHED for a value that it has never seen."""
    coded, known = extend(read_values(column, rule), column, rule, learn=False), len(rule.feature.categories)
    if (is_new := coded.codes >= known).any():
        code = "unseen_sites" if rule.role == "site" else "unseen_categories"
        column.warn(code, rows=int(is_new.sum()), values=list(coded.values[known:]))
    return np.where(is_new, UNMATCHED, coded.line)


def extend(coded: CodedValues, column: Column, rule: Rule, *, learn: bool) -> CodedValues:
    """Return the same rows under the known values, followed by those that are new."""
    known, found = rule.feature.categories, schema.match_values(coded.values, rule.feature.categories)
    answers = _match_answers(coded.values, rule)
    _check_vocabulary(coded, np.where(found == UNMATCHED, answers, found), column, rule)
    exact_codes = rule.plan.findings.exact_codes and (learn or rule.role != "label")
    present = set(map(value_key, coded.values if learn or rule.role == "label" else ()))
    for place, (value, index) in enumerate(zip(coded.values, found.tolist(), strict=True)):
        # A loose match does not count if this table has both spellings, or if they are different codes.
        is_loose = index != UNMATCHED and (key := value_key(known[index])) != value_key(value)
        if is_loose and (key in present or (exact_codes and differ_by_zeros(value, key))):
            found[place] = UNMATCHED
    found = np.where(found == UNMATCHED, answers, found)
    new = np.flatnonzero(found == UNMATCHED)
    found[new] = len(known) + np.arange(len(new))
    return CodedValues((*known, *(coded.values[index] for index in new)), recode(coded.codes, found))


def _match_answers(values: Sequence[Value], rule: Rule) -> Ints | int:
    """Match other words for yes and no, if those are all that is known. 1 may be either, so it is not one."""
    if rule.categorical or len(known := rule.feature.categories) != 2:
        return UNMATCHED
    codes = {ANSWERS.get(loose_key(value)): code for code, value in enumerate(known)}
    if set(codes) != {False, True}:
        return UNMATCHED
    return np.array([codes.get(ANSWERS.get(loose_key(value)), UNMATCHED) for value in values], int)


def _check_vocabulary(coded: CodedValues, found: Ints, column: Column, rule: Rule) -> None:
    """Refuse many rows that repeat a few values, none of them known, such as M and F for male and female.

    Values that seldom repeat, such as names, are expected to be new, and so are sites and later months.
    """
    known, meant = rule.feature.categories, [not is_marker(value) for value in coded.values]
    if rule.role == "site" or min(len(known), sum(meant)) < 2 or (found[meant] != UNMATCHED).any():
        return
    counts = coded.counts()[meant]
    are_periods = all(_PERIOD.fullmatch(str(value)) or is_marker(value) for value in coded.values)
    if counts.sum() >= max(_FEWEST_UNKNOWN, 4 * (counts == 1).sum()) and not are_periods:
        option = "label_map" if rule.role == "label" else "value_map"
        problem = f"is unknown, like every value in its column. Map them to {quote(known)} with `{option}`."
        column.doubt(coded.codes != EMPTY, problem)
