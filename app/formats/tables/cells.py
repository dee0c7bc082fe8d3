"""A table's raw cells, in one form for every format.

A column of plain numbers is converted in one step. Any other column is reduced to its distinct values, so
that the slow parsing is done once for each value rather than for each cell.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from core.data.schema import Value, quote
from core.errors import InputError
from core.notice import Notice, notice
from core.numerics.arrays import Flags, Floats, Ints

PADDING = " \t\r\n\0\x1a\xa0\u2009\u200b\u202f\u3000\ufeff"
NUMBER_TYPES = frozenset({int, float, NoneType})
CELL_TYPES = NUMBER_TYPES | {str, bool}
EXACT = 2**53  # A float holds every whole number below this.
ALWAYS_MISSING = ("", "#N/A", "#NULL!")
MARKERS = frozenset({"?", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none", "\\n", "--", *".-–—"})
"""These mean missing among numbers and dates. Among text they may be categories: NA is also North America."""

_MOST_WARNINGS = 20


class Distinct(NamedTuple):
    """A column's values, in no order and perhaps repeated, and each row's index among them."""

    values: list[Value | None]
    codes: Ints

    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.values))

    def where(self, test: Callable[[Any], object]) -> Flags:
        """Mark the rows whose value passes a test."""
        return np.array([bool(test(value)) for value in self.values], bool)[self.codes]


@dataclass(eq=False)
class Column:
    """One column's cells, as a list of Python values. `arrow.ArrowColumn` is its faster twin for files."""

    cells: Any
    typed: bool = True  # Whether the format tells the text "1" from the number 1.
    separator: str | None = None  # Only a text file has one.
    value_labels: Mapping[Any, str] = field(default_factory=dict)  # From SPSS, Stata and SAS.
    name: str = ""
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    warnings: list[Notice] = field(default_factory=list)  # Shared by all the columns of a table.
    extrapolate: bool = False  # The caller vouches for implausible values.

    def __len__(self) -> int:
        return len(self.cells)

    def with_cells(self, cells: list[Any]) -> "Column":
        return Column(cells, self.typed, self.separator, {}, self.name, self.place, self.warnings)

    def take(self, rows: Ints) -> "Column":
        cells = [self.cells[row] for row in rows.tolist()]
        return Column(cells, self.typed, self.separator, self.value_labels)

    def cell(self, row: int) -> Value | None:
        return cell_value(self.cells[row]) if type(self.cells[row]) in CELL_TYPES else None

    def refuse(self, where: Flags, problem: str) -> None:
        """Raise an error about the first cell that `where` marks, if it marks any."""
        if where.any():
            value = self.cell(row := int(where.argmax()))
            shown = "the cell" if value is None else quote(value, 24)
            raise InputError(f"Column {quote(self.name)}, {self.place(row)}: {shown} {problem}")

    def doubt(self, where: Flags, problem: str) -> None:
        """Like `refuse`, for cells that are implausible but may be correct."""
        if not self.extrapolate:
            self.refuse(where, f"{problem} If it is correct, send `extrapolate=true`.")

    def warn(self, code: str, /, **values: object) -> None:
        """Warnings that have no values are later merged, into one that lists their columns."""
        about = {"column": self.name, **values} if values else {"columns": [self.name]}
        self.warnings.append(Notice(code, about))

    @cached_property
    def distinct(self) -> Distinct:
        types = list(map(type, self.cells))
        if not (kinds := set(types)) <= CELL_TYPES:
            nested = np.array([kind not in CELL_TYPES for kind in types])
            self.refuse(nested, "must be a number, text, true, false or null.")
        keys = list(zip(types, self.cells, strict=True)) if bool in kinds else self.cells  # True equals 1.
        index = {key: code for code, key in enumerate(dict.fromkeys(keys))}
        codes = np.fromiter(map(index.__getitem__, keys), np.int32, len(keys))
        return Distinct([cell_value(key[1] if bool in kinds else key) for key in index], codes)

    def is_in(self, words: Collection[str]) -> Flags:
        """Mark the cells that hold one of these lower-case words. An empty cell holds ""."""
        texts = ("" if cell is None else str(cell).strip(PADDING).lower() for cell in self.cells)
        return np.array([text in words for text in texts], bool)

    def matches(self, pattern: str) -> Flags:
        """Mark the text cells in which a regular expression is found."""
        found = set(filter(re.compile(pattern).search, {cell for cell in self.cells if type(cell) is str}))
        return np.array([type(c) is str and c in found for c in self.cells]) if found else self.no_rows()

    def no_rows(self) -> Flags:
        return np.zeros(len(self), bool)

    def holds(self, character: str) -> bool:
        """Whether any text cell has this ASCII character."""
        return any(type(cell) is str and character in cell for cell in self.cells)

    @cached_property
    def plain_numbers(self) -> Floats | None:
        """The cells as numbers, if all of them are finite numbers or missing."""
        return self.find_numbers()

    def find_numbers(self) -> Floats | None:
        try:
            numbers = self._as_floats()
        except (ValueError, OverflowError):
            return None
        return None if np.isinf(numbers).any() else numbers

    def _as_floats(self) -> Floats:
        if not NUMBER_TYPES.issuperset(map(type, self.cells)):
            raise ValueError
        return np.array(self.cells, np.float64)

    def under_each_mark(self, numbers: Floats) -> tuple[Floats, Floats]:
        """Return the `plain_numbers` if the decimal mark is a point and if it is a comma, or else NaN."""
        return numbers, numbers

    @property
    def iso_days(self) -> Floats | None:
        """The cells as day numbers, if they are all ISO dates and can be converted in one step."""
        return None


@dataclass(frozen=True)
class Sheet:
    """An open table. Columns are fetched one by one, so that an unused one cannot cause an error."""

    names: Sequence[str]
    rows: int
    fetch: Callable[[int], Column]
    line: Callable[[int], int] | None = None  # Finds a row's line in its file.
    warnings: list[Notice] = field(default_factory=list)

    def place(self, row: int) -> str:
        return f"row {row + 1}" if self.line is None else f"row {row + 1} (line {self.line(row)})"

    def column(self, index: int, name: str) -> Column:
        column = self.fetch(index)
        column.name, column.place, column.warnings = name, self.place, self.warnings
        return column

    def take(self, rows: Ints) -> "Sheet":
        line = self.line
        moved = line and (lambda row: line(int(rows[row])))
        return Sheet(self.names, len(rows), lambda index: self.fetch(index).take(rows), moved, self.warnings)


def merge_warnings(warnings: Sequence[Notice]) -> list[Notice]:
    """Join the warnings that differ only in their `columns`, and keep the first few."""
    merged, columns = [], dict[str, list[str]]()
    for warning in warnings:
        if warning.values.keys() == {"columns"}:
            columns.setdefault(warning.code, []).extend(warning.values["columns"])
        else:
            merged.append(warning)
    merged += [notice(code, columns=names) for code, names in columns.items()]
    if len(merged) > _MOST_WARNINGS:
        merged[_MOST_WARNINGS:] = [notice("more_table_warnings", count=len(merged) - _MOST_WARNINGS)]
    return merged


def cell_value(cell: Any) -> Value | None:
    """Trim text, write a whole number as an integer, and return None for an empty cell."""
    if isinstance(cell, str):
        return None if (text := cell.strip(PADDING)) in ALWAYS_MISSING else unicodedata.normalize("NFC", text)
    if isinstance(cell, float):
        return None if math.isnan(cell) else int(cell) if abs(cell) < EXACT and cell.is_integer() else cell
    value: Value | None = str(cell) if isinstance(cell, int) and abs(cell) >= 2**63 else cell
    return value


def is_marker(value: Value | None) -> bool:
    return isinstance(value, str) and value.lower() in MARKERS


def has_none(values: Sequence[Value | None]) -> bool:
    """In a column with nothing else, `none` is more likely an answer than a missing value."""
    return any(isinstance(value, str) and value.lower() == "none" for value in values)
