"""Settle cells that can be read in two ways: 1,234 by its decimal mark, and 01/02/2024 by its date order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.formats.tables.cells import Column
from app.formats.tables.plan import Plan
from app.formats.tables.rules import Rule
from core.numerics.arrays import Flags, Floats

_POINT_FORMATS = (None, ",", "")  # JSON, binary formats, comma-separated files, and files of one column.
_SHOWS = {".": "a decimal point", ",": "a decimal comma", "dmy": "the day first", "mdy": "the month first"}
_DOUBTS = {
    "decimal": "may have a decimal mark or a thousands separator. Set `decimal` to the decimal mark.",
    "date_order": "may have the day or the month first. Write it as 2024-01-31, or set `date_order`.",
}


@dataclass(eq=False)
class Readings:
    """A column's numbers under each value of an option, with NaN where a cell rules that value out."""

    column: Column
    rule: Rule
    option: str  # "decimal" or "date_order"
    by_choice: dict[str, Floats]
    choice: str | None = None

    @cached_property
    def shown(self) -> dict[str, Flags]:
        """Each choice that some cells require, with those cells."""
        (first, a), (second, b) = self.by_choice.items()
        cells = {} if a is b else {first: np.isnan(b) > np.isnan(a), second: np.isnan(a) > np.isnan(b)}
        return {choice: where for choice, where in cells.items() if where.any()}

    @cached_property
    def ambiguous(self) -> Flags | None:
        """The cells whose value depends on the choice, if there are any."""
        a, b = self.by_choice.values()
        return None if a is b or not (where := abs(a - b) > 0).any() else where

    @property
    def has_ambiguous_point(self) -> bool:
        """Whether some cell is like 1.234, rather than all ambiguous ones being like 1,234."""
        return bool((abs(self.by_choice["."]) < abs(self.by_choice[","])).any())

    @property
    def numbers(self) -> Floats:
        return self.by_choice[self.choice or next(iter(self.by_choice))]

    def choose(self, stated: str | None, stored: str | None, fallbacks: Iterator[str | None]) -> None:
        """Go by the caller's option, the column's own cells, the first table, and then the `fallbacks`.

        If these contradict each other, or none of them settles an ambiguous cell, refuse the table.
        """
        commonest = max(self.shown, key=lambda choice: int(self.shown[choice].sum()), default=None)
        self.choice = stated or commonest
        for other in self.shown.keys() - {self.choice}:
            problem = f"has {_SHOWS[other]}, unlike `{self.option}` or the rest of its column."
            self.column.refuse(self.shown[other], problem)
        if self.ambiguous is not None:
            in_conflict = not stated and commonest and stored and commonest != stored
            self.choice = self.choice or stored or next(filter(None, fallbacks), None)
            if self.choice is None or in_conflict:
                self.column.refuse(self.ambiguous, _DOUBTS[self.option])


def settle(columns: Sequence[Readings], plan: Plan) -> Plan:
    """Make each column's `choice`, and return the plan with what the columns have shown."""
    found, shown = plan.findings, {choice for readings in columns for choice in readings.shown}
    # The table as a whole shows a choice if some columns require it and none requires the other.
    mark, order = (one.pop() if len(one) == 1 else None for one in (shown & {".", ","}, shown - {".", ","}))
    marks, orders = dict(found.decimals), dict(found.date_orders)
    for readings in columns:
        name = readings.rule.name
        if readings.option == "date_order":
            stored = orders
            readings.choose(
                plan.date_order, stored.get(name), iter((order, found.inferred.get("date_order")))
            )
        else:  # A file with another separator may well have another decimal mark.
            stored = marks if readings.column.separator == found.separator else {}
            readings.choose(
                _stated_mark(readings, plan), stored.get(name), _likely_marks(readings, plan, mark)
            )
        if readings.choice and not plan.requested.get(readings.option):
            stored.setdefault(name, readings.choice)
    inferred = (
        found.inferred | ({"decimal": ","} if mark == "," else {}) | ({"date_order": order} if order else {})
    )
    return plan.with_findings(decimals=marks, date_orders=orders, inferred=inferred)


def _stated_mark(readings: Readings, plan: Plan) -> str | None:
    """A format whose own decimal mark is the point keeps it, unless `decimal` comes with this request."""
    if readings.column.separator not in _POINT_FORMATS:
        return plan.decimal
    if readings.shown or readings.ambiguous is None:
        return None
    return plan.decimal if "decimal" in plan.requested or not readings.has_ambiguous_point else None


def _likely_marks(readings: Readings, plan: Plan, of_table: str | None) -> Iterator[str | None]:
    """Yield the evidence from outside a column about its ambiguous numbers, the strongest first."""
    rule, separator, is_point = readings.rule, readings.column.separator, readings.has_ambiguous_point
    ambiguous = np.asarray(readings.ambiguous)
    if is_point and separator in _POINT_FORMATS and of_table != ",":
        yield "."
    if rule.feature.min is not None and rule.feature.max is not None:
        # The two readings differ by a factor of 1,000, so usually only one is near the known range.
        low, high = rule.unconverted(rule.feature.min), rule.unconverted(rule.feature.max)
        least, most = max(low, -high, 0) / 10, max(-low, high) * 10
        sizes = {mark: abs(numbers[ambiguous]) for mark, numbers in readings.by_choice.items()}
        near = [mark for mark, size in sizes.items() if ((least <= size) & (size <= most)).all()]
        yield near[0] if len(near) == 1 else None
    yield of_table
    yield plan.decimal or plan.findings.inferred.get("decimal")
    # Semicolons go with decimal commas, and 1.250 beside 950 suggests that the point groups thousands.
    if is_point and separator != ";" and not (abs(readings.by_choice["."][~ambiguous]) >= 100).any():
        yield "."
