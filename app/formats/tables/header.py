"""Find the row that names a file's columns."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Any, NamedTuple

from app.formats.tables.cells import PADDING
from core.data.schema import name_key
from core.errors import InputError

HEAD_ROWS = 100

# Bypass the cache of `name_key`, which must not keep cells.
_cell_key = name_key.__wrapped__
_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+")


@dataclass(frozen=True)
class FileHints:
    """What the caller knows of a file before it is opened."""

    keys: frozenset[str]  # The `name_key` of each name that the header should hold.
    layouts: Sequence[Sequence[str]] = ()  # The names that a file with no header may have.
    sheet: str | None = None
    encoding: str | None = None
    requested: frozenset[str] = frozenset()  # The options that came with this very file.
    keep_empty_rows: bool = False  # Rows to predict each get an answer.


class Header(NamedTuple):
    """A file's column names, and where its rows begin."""

    names: list[str]
    start: int  # The first row of data.
    hits: int  # How many of the expected names it has.

    def fitter(self) -> Callable[[list[Any], int, int], list[Any]]:
        """Return a function that fits a row, given its number and line, to the header's width.

        A row may differ from the header only by empty cells at its end.
        """
        width = len(self.names)
        named = max(index for index, name in enumerate(self.names) if name or not index) + 1

        def fit(cells: list[Any], row: int, line: int) -> list[Any]:
            if len(cells) == width:
                return cells
            spills = any(str(cell).strip(PADDING) for cell in cells[width:])
            if spills or (len(cells) < named and any(str(cell).strip(PADDING) for cell in cells)):
                advice = " A cell that holds the separator must be in quotes." if spills else ""
                found = "1 cell" if len(cells) == 1 else f"{len(cells):,} cells"
                raise InputError(f"Row {row} (line {line}) has {found}, where {named} are named.{advice}")
            return cells[:width] + [""] * (width - len(cells))

        return fit


def find_header(head: Sequence[Sequence[str]], hints: FileHints) -> Header:
    """Choose the first row with most of the expected names, or else the first row that is not a title."""
    rows = [[cell.strip(PADDING) for cell in row] for row in head]
    filled = [len(row) - row.count("") for row in rows]
    if not any(filled):
        return Header([], len(rows), 0)
    usual = median_low([count for count in filled if count > 1] or [1])
    full = [index for index, count in enumerate(filled) if count > usual / 2]
    hits, best = 0, full[0]
    for index in full:
        found = hints.keys.intersection(map(_cell_key, rows[index]))
        if hints.layouts:
            found = frozenset(key for key in found if not is_number(key))
        # A line of details above the table may name the label too: `Target, outcome`.
        fuller = filled[best] == 2 < filled[index] and not any(map(is_number, rows[index]))
        if found and len(found) + fuller > hits and (index == full[0] or not _is_data(rows, index, found)):
            hits, best = len(found), index
        if (hits == len(hints.keys) and filled[best] != 2) or _follows_data(rows, index):
            break
    if hints.layouts and hits <= min(len(hints.layouts[0]), filled[best]) / 2:
        return _without_header(rows, hints.layouts)
    return Header(rows[best], best + 1, hits)


def is_number(text: str) -> bool:
    return len(text) < 40 and _NUMBER.fullmatch(text) is not None


def _follows_data(rows: list[list[str]], index: int) -> bool:
    """The row above has numbers in the same places, and the two are not just lines of `key, value`."""
    pairs = zip(rows[index], rows[index - 1] if index else (), strict=False)
    return [place for place, pair in enumerate(pairs) if all(map(is_number, pair))] not in ([], [1])


def _is_data(rows: list[list[str]], index: int, found: frozenset[str]) -> bool:
    """A value may happen to be a column's name, as the class `disease` is."""
    places = [place for place, cell in enumerate(rows[index]) if _cell_key(cell) in found]
    cells = [rows[index][place] for place in places]
    recurs = any(
        len(row) > places[-1] and [row[place] for place in places] == cells and row != rows[index]
        for row in rows[index + 1 :]
    )
    return recurs or _follows_data(rows, index)


def _without_header(rows: list[list[str]], layouts: Sequence[Sequence[str]]) -> Header:
    width = median_low([len(row) for row in rows if any(row)])
    names = next((layout for layout in layouts if len(layout) == width), layouts[0])
    # A title has one cell and no number. Anything else is data, however sparse.
    titles = 0
    while (
        width > 1 and titles < len(rows) and len(rows[titles]) < 2 and not any(map(is_number, rows[titles]))
    ):
        titles += 1
    return Header(list(names), titles, 0)
