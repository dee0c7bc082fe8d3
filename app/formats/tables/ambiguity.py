"""Cells that can be read in two ways: 1,234 by its decimal mark, and 01/02/2024 by its order of parts."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from app.formats.tables.cells import Column
from core.numerics.arrays import Flags, Floats

Option = Literal["decimal", "date_order"]

_SHOWS = {".": "a decimal point", ",": "a decimal comma", "dmy": "the day first", "mdy": "the month first"}
_DOUBTS = {
    "decimal": "may have a decimal mark or a thousands separator. Set `decimal` to the decimal mark.",
    "date_order": "may have the day or the month first. Write it as 2024-01-31, or set `date_order`.",
}


@dataclass(eq=False)
class Readings:
    """A column's numbers under each value of an option, with NaN where a cell rules that value out."""

    column: Column
    option: Option
    by_choice: dict[str, Floats]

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

    def choose(self, stated: str | None, stored: str | None, fallbacks: Iterable[str | None]) -> str | None:
        """Choose by the caller's option, the column's own cells, the first table, and then `fallbacks`.

        Where these contradict each other, or none of them settles an ambiguous cell, the table is refused.
        """
        commonest = max(self.shown, key=lambda choice: int(self.shown[choice].sum()), default=None)
        choice = stated or commonest
        for other in self.shown.keys() - {choice}:
            problem = f"has {_SHOWS[other]}, unlike `{self.option}` or the rest of its column."
            raise self.column.refuse(self.shown[other], problem)
        if self.ambiguous is None:
            return choice
        in_conflict = not stated and commonest and stored and commonest != stored
        choice = choice or stored or next(filter(None, fallbacks), None)
        if choice is None or in_conflict:
            raise self.column.refuse(self.ambiguous, _DOUBTS[self.option])
        return choice

    def under(self, choice: str | None) -> Floats:
        return self.by_choice[choice] if choice else next(iter(self.by_choice.values()))


def shown_by_all(columns: Iterable[Readings], option: Option) -> str | None:
    """Return the choice that some columns require, if none requires the other."""
    shown = {choice for readings in columns if readings.option == option for choice in readings.shown}
    return shown.pop() if len(shown) == 1 else None
