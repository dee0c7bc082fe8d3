"""Infer what a plan leaves open: each new column's type and unit, and how ambiguous cells are meant.

1,234 depends on the decimal mark, and 01/02/2024 on the order of day and month.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from app.formats.tables.cells import Column, has_none, is_marker
from app.formats.tables.dates import holds_dates, parse_dates
from app.formats.tables.numbers import parse_amount, parse_numbers
from app.formats.tables.plan import Kind, Plan, Rule
from core.data.schema import UNMATCHED, Feature, Value, is_numeric, match_names, quote
from core.errors import InputError
from core.numerics.arrays import Flags, Floats
from core.numerics.threads import spread

_CODE = re.compile(r"[A-Z]{1,3}[0-9]{2,}(\.[0-9]+)?")  # V58.6
_PADDED = re.compile(r"^\s*0[0-9]")
_LONG = 5000  # Below so many cells, parsing a column is quicker than handing it to a thread.
_POINT_FORMATS = (None, ",", "")  # JSON, binary formats, comma-separated files, and files of one column.
_SHOWS = {".": "a decimal point", ",": "a decimal comma", "dmy": "the day first", "mdy": "the month first"}
_DOUBTS = {
    "decimal": "may have a decimal mark or a thousands separator. Set `decimal` to the decimal mark.",
    "date_order": "may have the day or the month first. Write it as 2024-01-31, or set `date_order`.",
}


def infer_kinds(
    columns: Sequence[Column], rules: Sequence[Rule], inputs: Sequence[Feature], *, learn: bool
) -> list[Column]:
    """Give each rule a kind if it has none yet, and return the cells to read."""
    places, result = match_names([rule.name for rule in rules], [f.name for f in inputs]).tolist(), []
    for column, rule, place in zip(columns, rules, places, strict=True):
        if rule.kind is None and place != UNMATCHED:
            is_date = rule.date or (column.plain_numbers is None and holds_dates(column.distinct.values))
            rule.kind = "date" if is_date and inputs[place].type == "number" else inputs[place].type
        elif rule.kind is None and not learn:  # It was empty in the task, so only numbers mean anything.
            cells = map(column.cell, range(len(column)))
            column = column.with_cells([c if c is not None and is_numeric(c) else None for c in cells])
            column.separator, rule.kind = None, "number"
        result.append(with_value_labels(column, rule))
        rule.kind = rule.kind or _infer_kind(result[-1], rule)
        if rule.unit and rule.kind not in ("number", "date"):
            advice = " For regression, send `target=quantity`." if rule.role == "label" else ""
            raise InputError(f"`units` names {quote(rule.name)}, which holds no numbers.{advice}")
        if learn and rule.categorical and rule.role == "label" and rule.kind == "number":
            raise InputError(f"`categorical` names the label {quote(rule.name)}, but `target` is quantity.")
    return result


def with_value_labels(column: Column, rule: Rule) -> Column:
    """Use a statistics file's value labels, unless the column holds amounts or the plan knows its codes."""
    if not (labels := column.value_labels) or (rule.mapping and all(map(is_numeric, rule.mapping))):
        return column
    if rule.kind is None:  # A scale with labels on only its ends stays a number.
        wanted = rule.categorical or all(value is None or value in labels for value in column.distinct.values)
    elif rule.kind == "category":
        wanted = rule.is_new or not all(map(is_numeric, rule.feature.categories))
    else:
        wanted = rule.kind == "event" and bool(rule.mapping)
    if not wanted:
        return column
    return column.with_cells([None if c in rule.missing.numbers else labels.get(c, c) for c in column.cells])


def _infer_kind(column: Column, rule: Rule) -> Kind:
    """Choose "number" even for numbers with stray text among them, so that reading them names the cell."""
    is_mapped_to_text = not all(to is None or is_numeric(to) for to in rule.mapping.values())
    if rule.categorical or rule.role == "site" or is_mapped_to_text:
        return "category"
    if rule.date or (column.plain_numbers is None and column.iso_days is not None):
        return "date"
    is_plain = column.plain_numbers is not None and not np.isnan(column.plain_numbers).all()
    if is_plain and not column.matches(_PADDED.pattern).any():
        return "number"
    found, counts = rule.values(column), Counter[Value]()
    for value, count in zip(found.values, found.counts().tolist(), strict=True):
        if value is not None and not is_marker(value):
            counts[value] += count
    amounts = {v: amount for v in counts if not isinstance(v, bool) and (amount := parse_amount(v))}
    # An unknown word is a unit only if it is the column's only text. `1 low`, and `5more` beside 4, are text.
    words = [amount.symbol for amount in amounts.values() if amount.symbol]
    is_unit = len(amounts) == len(counts) and len(set(words)) == 1 and (len(words) > 1 or len(counts) < 3)
    if not is_unit and not any(amount.is_unit for amount in amounts.values()):
        amounts = {value: amount for value, amount in amounts.items() if not amount.symbol}
    texts = Counter({value: count for value, count in counts.items() if value not in amounts})
    numbers = counts.total() - texts.total()
    if not texts and not amounts:
        return "category" if has_none(found.values) else "number"
    if not texts:
        padded = {v: a.point for v, a in amounts.items() if _PADDED.match(str(v)) and not a.symbol}
        others = {amount.point for value, amount in amounts.items() if value not in padded}
        are_codes = not others.isdisjoint(padded.values())
        if padded:
            column.warn("padded_codes" if are_codes else "padded_numbers")
        return "category" if are_codes else "number"
    if texts.total() > numbers and holds_dates(list(texts)):
        return "date"
    # A scale such as 1, 2, 3, more has few values, and each text is far too common to be a typing error.
    fewest = max(2 if numbers >= 2 * len(amounts) else 5, len(column) / 10)
    is_scale = len(counts) <= 6 and min(texts.values()) >= fewest
    are_remarks = texts.total() <= numbers or len(amounts) > max(10, 5 * len(texts))  # Such as `not done`.
    if are_remarks and not is_scale and not all(_CODE.fullmatch(str(text)) for text in texts):
        return "number"
    if amounts:
        column.warn("numbers_and_text")
    return "category"


class Readings:
    """A column's numbers under each choice of an option, with NaN where a cell rules that choice out."""

    def __init__(self, column: Column, rule: Rule, first: Floats, second: Floats) -> None:
        self.column, self.rule = column, rule
        self.option, choices = ("date_order", ("dmy", "mdy")) if rule.kind == "date" else ("decimal", ".,")
        self.by_choice = dict(zip(choices, (first, second), strict=True))
        self.shown: dict[str, Flags] = {}  # Each choice that some cells require, with those cells.
        self.ambiguous = column.no_rows()  # The cells whose value depends on the choice.
        self.has_ambiguous_point = False  # Whether some are like 1.234, rather than all like 1,234.
        if first is not second:
            required = np.isnan(second) > np.isnan(first), np.isnan(first) > np.isnan(second)
            self.shown = {choice: rows for choice, rows in zip(choices, required, strict=True) if rows.any()}
            self.ambiguous = abs(first - second) > 0
            self.has_ambiguous_point = bool((abs(first) < abs(second)).any())

    def choose(self, stored: str | None, fallbacks: Iterator[str | None]) -> str | None:
        """Go by the caller's option, the column's own cells, the first table, and then the `fallbacks`.

        If these contradict each other, or none of them settles an ambiguous cell, refuse the table.
        """
        stated = self._stated()
        choice = stated or max(self.shown, key=lambda choice: int(self.shown[choice].sum()), default=None)
        for other in self.shown.keys() - {choice}:
            problem = f"has {_SHOWS[other]}, unlike `{self.option}` or the rest of its column."
            self.column.refuse(self.shown[other], problem)
        if self.ambiguous.any() and not stated:
            choice = choice or stored or next(filter(None, fallbacks), None)
            if choice is None or stored not in (None, choice):
                self.column.refuse(self.ambiguous, _DOUBTS[self.option])
        return choice

    def _stated(self) -> str | None:
        """Return the caller's choice. A stored `decimal` does not override a format's own decimal point."""
        plan = self.rule.plan
        if self.option == "date_order":
            return plan.date_order
        applies = "decimal" in plan.requested or not self.has_ambiguous_point
        is_open = self.ambiguous.any() and not self.shown
        return plan.decimal if self.column.separator not in _POINT_FORMATS or (is_open and applies) else None


def _settle(columns: Mapping[int, Readings], plan: Plan) -> tuple[Plan, dict[int, Floats]]:
    """Return the plan with what the columns have shown, and each column's numbers."""
    found, shown = plan.findings, {choice for readings in columns.values() for choice in readings.shown}
    # The table as a whole shows a choice if some columns require it and none requires the other.
    mark, order = (one.pop() if len(one) == 1 else None for one in (shown & {".", ","}, shown - {".", ","}))
    marks, orders, inferred, numbers = dict(found.decimals), dict(found.date_orders), dict(found.inferred), {}
    if mark == ",":
        inferred["decimal"] = mark
    if order:
        inferred["date_order"] = order
    for index, readings in columns.items():
        if readings.option == "date_order":
            stored, likely = orders, iter([inferred.get("date_order")])
        else:  # A file with another separator may well have another decimal mark.
            stored = marks if readings.column.separator == found.separator else {}
            likely = _likely_marks(readings, plan, mark)
        choice = readings.choose(stored.get(readings.rule.name), likely)
        if choice and not plan.requested.get(readings.option):
            stored.setdefault(readings.rule.name, choice)
        numbers[index] = readings.by_choice[choice or next(iter(readings.by_choice))]
    return plan.with_findings(decimals=marks, date_orders=orders, inferred=inferred), numbers


def _likely_marks(readings: Readings, plan: Plan, of_table: str | None) -> Iterator[str | None]:
    """Yield the evidence from outside a column about its ambiguous numbers, the strongest first."""
    rule, separator, is_point = readings.rule, readings.column.separator, readings.has_ambiguous_point
    if is_point and separator in _POINT_FORMATS and of_table != ",":
        yield "."
    if rule.feature.min is not None and rule.feature.max is not None:
        # The two readings differ by a factor of 1,000, so usually only one is near the known range.
        low, high = rule.unconverted(rule.feature.min), rule.unconverted(rule.feature.max)
        least, most = max(low, -high, 0) / 10, max(-low, high) * 10
        sizes = {mark: abs(numbers[readings.ambiguous]) for mark, numbers in readings.by_choice.items()}
        near = [mark for mark, size in sizes.items() if ((least <= size) & (size <= most)).all()]
        yield near[0] if len(near) == 1 else None
    yield of_table
    yield plan.decimal or plan.findings.inferred.get("decimal")
    # Semicolons go with decimal commas, and 1.250 beside 950 suggests that the point groups thousands.
    if is_point and separator != ";" and not (abs(readings.by_choice["."]) >= 100)[~readings.ambiguous].any():
        yield "."


def infer_plan(
    columns: Sequence[Column], rules: Sequence[Rule], plan: Plan
) -> tuple[Plan, dict[int, Floats]]:
    """Find each column's unit, decimal mark and date order. Also return the numbers that this has parsed."""
    numeric = [column for column, rule in zip(columns, rules, strict=True) if rule.kind == "number"]
    # `plain_numbers` itself cannot run in parallel, since a cached property holds a lock in Python 3.11.
    waiting = [c for c in numeric if c.separator and len(c) >= _LONG and "plain_numbers" not in vars(c)]
    for column, found in zip(waiting, spread(Column.find_numbers, waiting), strict=True):
        column.plain_numbers = found
    # Without a quoted cell, a comma-separated file cannot have a decimal comma.
    points_only = all(column.separator == "," and not column.holds(",") for column in numeric)
    points_only &= plan.requested.get("decimal") != ","
    parsed, symbols = {}, dict(plan.findings.symbols or {})
    for index, (column, rule) in enumerate(zip(columns, rules, strict=True)):
        if rule.kind == "date":
            parsed[index] = Readings(column, rule, *parse_dates(column, rule))
        elif rule.kind == "number":
            point, comma, symbol = parse_numbers(column, rule, points_only=points_only)
            parsed[index] = Readings(column, rule, point, comma)
            if symbol and rule.is_new:
                symbols[rule.name] = symbol
                column.warn("percentages" if symbol == "%" else "units_dropped")
    if plan.findings.symbols is not None:
        plan = plan.with_findings(symbols=symbols)
    if dates := [rule.name for rule in rules if rule.kind == "date" and not rule.date]:
        plan = plan.model_copy(update={"dates": [*(plan.dates or ()), *dates]})
    return _settle(parsed, plan)
