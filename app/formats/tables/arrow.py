"""Columns in Arrow arrays, which are parsed without a Python object for each cell.

pyarrow takes 30 MB, so this module and those that use it are imported when the first file arrives.
"""

from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.formats.tables.cells import MARKERS, PADDING, Column, Distinct, cell_value
from core.data.schema import DAY_ZERO, Value
from core.numerics.arrays import Flags, Floats, Ints

_AMBIGUOUS = r"^\s*[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*$"


class ArrowColumn(Column):
    """A `Column` whose cells are an Arrow array of text or of numbers."""

    @property
    def _is_text(self) -> bool:
        return bool(self.cells.type == pa.string())

    def take(self, rows: Ints) -> Column:
        return ArrowColumn(self.cells.take(rows), self.typed, self.separator)

    def cell(self, row: int) -> Value | None:
        return cell_value(self.cells[row].as_py())

    @cached_property
    def distinct(self) -> Distinct:
        encoded = self.cells.dictionary_encode(null_encoding="encode")
        return Distinct(list(map(cell_value, encoded.dictionary.to_pylist())), encoded.indices.to_numpy())

    def is_in(self, words: Collection[str]) -> Flags:
        texts = pc.utf8_lower(pc.utf8_trim(self.cells, PADDING)).fill_null("")
        return np.asarray(pc.is_in(texts, pa.array(list(words), pa.string())))

    def matches(self, pattern: str) -> Flags:
        if not self._is_text:
            return self.no_rows()
        return np.asarray(pc.match_substring_regex(self.cells, pattern).fill_null(False))

    def holds(self, character: str) -> bool:
        text = self.cells.buffers()[2] if self._is_text else None
        return text is not None and character.encode() in text.to_pybytes()

    def _as_floats(self) -> Floats:
        """A comma stands for the point here, until `under_each_mark` tells the two apart."""
        if not self._is_text:
            return np.asarray(self.cells.cast(pa.float64(), safe=False))
        has_commas = self.holds(",") and not self.holds(".")
        cells = pc.replace_substring(self.cells, ",", ".") if has_commas else self.cells
        with suppress(pa.ArrowInvalid):
            return np.asarray(_cast(cells, pa.float64()))
        cells = pc.if_else(self.is_in({"", *MARKERS}), None, pc.utf8_trim(cells, PADDING))
        return np.asarray(_cast(cells, pa.float64()))

    def under_each_mark(self, numbers: Floats) -> tuple[Floats, Floats]:
        if not (mark := next(filter(self.holds, ".,"), None)):
            return numbers, numbers
        # Under the other decimal mark, a cell with this mark is a number only if three digits follow it.
        position = np.asarray(pc.find_substring(self.cells, mark).fill_null(-1))
        length = np.asarray(pc.binary_length(self.cells).fill_null(0))
        other = np.where(position < 0, numbers, np.nan)
        if len(rows := np.flatnonzero((position > 0) & (length - position > 3) & (abs(numbers) >= 1))):
            rows = rows[np.round(numbers[rows], 3) == numbers[rows]]
            rows = rows[self.take(rows).matches(_AMBIGUOUS)]
            other[rows] = np.round(numbers[rows] * 1000)
        return (numbers, other) if mark == "." else (other, numbers)

    @cached_property
    def iso_days(self) -> Floats | None:
        for zone in (None, "UTC") if self._is_text else ():  # Either all have a time zone, or none has.
            with suppress(pa.ArrowInvalid):
                moments = np.asarray(_cast(self.cells, pa.timestamp("us", zone)).cast(pa.timestamp("us")))
                days, day = moments.astype("datetime64[D]"), np.timedelta64(1, "D")
                return np.asarray((days - np.datetime64(DAY_ZERO, "D")) / day + (moments - days) / day)
        return None


def _cast(cells: Any, kind: Any) -> Any:
    cells[:20].cast(kind)  # A cast that fails is slow, so try a few cells first.
    return cells.cast(kind)
