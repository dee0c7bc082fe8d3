"""A table's cells before they have a type, in one form for every format.

A column of plain numbers is converted in one step. Any other column is reduced to its distinct values, so
that the careful work is done once for each value rather than for each cell.
"""

import math
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.formats.tables.messages import quote
from core.data.schema import Value
from core.errors import InputError
from core.notice import Notice
from core.numerics.arrays import Flags, Floats, Ints
from core.numerics.threads import spread

PADDING = " \t\r\n\0\x1a\xa0\u2009\u200b\u202f\u3000\ufeff"
NUMBER_TYPES = frozenset({int, float, NoneType})
EXACT = 2**53
"""A float holds every whole number below this."""

_MARKERS = "? na n/a n.a. <na> nan nat null none \\n . - -- – —"
MARKERS = frozenset(_MARKERS.split())
"""Missing among numbers and dates. Among text they may be categories: NA is also North America."""

ALWAYS_MISSING = ("", "#N/A", "#NULL!")
_LONGEST_NAME = 1000
_LONG = 5000  # cells, which take longer to parse than to hand to a thread


class Distinct(NamedTuple):
    """A column's values, in no order and perhaps repeated, and each row's index among them."""

    values: list[Value | None]
    codes: Ints

    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.values))


@dataclass(eq=False)
class Column:
    """One column's cells, as an Arrow array or a list of Python values."""

    cells: Any
    typed: bool = True  # Whether the format tells the text "1" from the number 1.
    separator: str | None = None  # Only a text file has one.
    value_labels: Mapping[Any, str] = field(default_factory=dict)  # From SPSS, Stata and SAS.
    name: str = ""
    place: Callable[[int], str] = lambda row: f"row {row + 1}"

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: Ints) -> "Column":
        is_list = isinstance(self.cells, list)
        cells = [self.cells[row] for row in rows.tolist()] if is_list else self.cells.take(rows)
        return replace(self, cells=cells)

    def cell(self, row: int) -> Value | None:
        return cell_value(self.cells[row] if isinstance(self.cells, list) else self.cells[row].as_py())

    def refuse(self, where: Flags, problem: str) -> InputError:
        """Return the error for the first cell that `where` marks."""
        value = self.cell(row := int(where.argmax()))
        shown = "an empty cell" if value is None else quote(value, 24)
        return InputError(f"Column {quote(self.name)}, {self.place(row)}: {shown} {problem}")

    @cached_property
    def distinct(self) -> Distinct:
        if not isinstance(self.cells, list):
            encoded = self.cells.dictionary_encode(null_encoding="encode")
            return Distinct(list(map(cell_value, encoded.dictionary.to_pylist())), encoded.indices.to_numpy())
        types = list(map(type, self.cells))
        if wrong := (kinds := set(types)) - NUMBER_TYPES - {str, bool}:
            place = self.place(min(map(types.index, wrong)))
            raise InputError(
                f"Column {quote(self.name)}, {place}: a cell must be a number, text, true, false or null."
            )
        keys = list(zip(types, self.cells, strict=True)) if bool in kinds else self.cells  # True equals 1.
        index = {key: code for code, key in enumerate(dict.fromkeys(keys))}
        codes = np.fromiter(map(index.__getitem__, keys), np.int32, len(keys))
        return Distinct([cell_value(key[1] if bool in kinds else key) for key in index], codes)

    @property
    def is_text(self) -> bool:
        """Whether the cells are an Arrow array of text."""
        return not isinstance(self.cells, list) and self.cells.type == pa.string()

    @cached_property
    def _folded(self) -> Any:
        return pc.utf8_lower(pc.utf8_trim(self.cells, PADDING)).fill_null("")

    def is_in(self, words: Collection[str]) -> Flags:
        """Mark the cells that hold one of these lower-case words. An empty cell holds ""."""
        if self.is_text:
            return np.asarray(pc.is_in(self._folded, pa.array(list(words), pa.string())))
        return np.array(
            [("" if c is None else str(c).strip(PADDING).lower()) in words for c in self.cells], bool
        )

    def matches(self, pattern: str) -> Flags:
        """Mark the text cells in which a regular expression is found."""
        cells = self.cells if self.is_text else pa.array([c if type(c) is str else "" for c in self.cells])
        return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False))

    def holds(self, character: str) -> bool:
        """Whether any text cell has this ASCII character, found by one search of the array's bytes."""
        text = self.cells.buffers()[2]
        return text is not None and character.encode() in text.to_pybytes()

    @cached_property
    def plain_numbers(self) -> Floats | None:
        """The cells as numbers, if all are finite numbers or missing. A comma stands for the point."""
        return self._find_numbers()

    def _find_numbers(self) -> Floats | None:
        try:
            if not isinstance(self.cells, list):
                numbers = self._cast_numbers()
            elif NUMBER_TYPES.issuperset(map(type, self.cells)):
                numbers = np.array(self.cells, np.float64)
            else:
                return None
        except (pa.ArrowInvalid, OverflowError):
            return None
        return None if np.isinf(numbers).any() else numbers

    def _cast_numbers(self) -> Floats:
        cells = self.cells
        if not self.is_text:
            return np.asarray(cells.cast(pa.float64(), safe=False))
        if self.holds(",") and not self.holds("."):
            cells = pc.replace_substring(cells, ",", ".")
        try:
            return np.asarray(cast_text(cells, pa.float64()))
        except pa.ArrowInvalid:
            cells = pc.if_else(self.is_in({"", *MARKERS}), None, pc.utf8_trim(cells, PADDING))
            return np.asarray(cast_text(cells, pa.float64()))


@dataclass(frozen=True)
class Sheet:
    """An open table. Columns are fetched one by one, so that an unused one cannot cause an error."""

    names: Sequence[str]
    rows: int
    column: Callable[[int], Column]
    line: Callable[[int], int] | None = None  # Where a row stands in its file.
    warnings: Sequence[Notice] = ()

    def place(self, row: int) -> str:
        return f"row {row + 1}" if self.line is None else f"row {row + 1} (line {self.line(row)})"


def parse_in_parallel(columns: Sequence[Column]) -> None:
    """Fill in `plain_numbers` for long columns of text. The property itself holds a lock in Python 3.11."""
    waiting = [c for c in columns if c.is_text and len(c) >= _LONG and "plain_numbers" not in vars(c)]
    for column, numbers in zip(waiting, spread(Column._find_numbers, waiting), strict=True):
        column.plain_numbers = numbers


def cast_text(cells: Any, kind: Any) -> Any:
    cells[:20].cast(kind)  # A cast that fails is slow, so try a few cells first.
    return cells.cast(kind)


def cell_value(cell: Any) -> Value | None:
    """Trim text, write a whole number as an integer, and give None for an empty cell."""
    if isinstance(cell, str):
        return None if (text := cell.strip(PADDING)) in ALWAYS_MISSING else unicodedata.normalize("NFC", text)
    if isinstance(cell, float):
        return None if math.isnan(cell) else int(cell) if abs(cell) < EXACT and cell.is_integer() else cell
    value: Value | None = str(cell) if isinstance(cell, int) and abs(cell) >= 2**63 else cell
    return value


def is_marker(value: Value | None) -> bool:
    return isinstance(value, str) and value.lower() in MARKERS


def says_none(values: Sequence[Value | None]) -> bool:
    """On its own, `none` is more likely an answer than a missing value."""
    return any(isinstance(value, str) and value.lower() == "none" for value in values)


def check_names(names: Sequence[str]) -> None:
    if len(longest := max(names, key=len, default="")) > _LONGEST_NAME:
        raise InputError(f"The column name {quote(longest, 24)} has more than {_LONGEST_NAME:,} characters.")
