"""Tell the rows of data in a file or a worksheet from empty rows, repeated headers and totals."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from app.formats.limits import Limits
from app.formats.tables.cells import Column, Sheet, is_marker
from app.formats.tables.header import FileHints, Header, is_number
from app.formats.tables.numbers import parse_amount, plain_readings
from core.errors import InputError
from core.notice import notice
from core.numerics.arrays import Floats, Ints

_SUMMARY = (
    r"^\s*(grand |sub-?)?(totale?s?|totaal|sum|summ[ae]|gesamt|итого|[合总][计計]|overall"
    r"|average|mean|median|mittelwert|moyenne)"
)
_NAMED, _BARE = rf"(?i){_SUMMARY}($|[ :(])", rf"(?i){_SUMMARY}:?"
_MOST_COLUMNS = 30  # So many are enough to recognise a row by.
_CHANCE = 0.005  # A first row that is less likely than this to be so unlike the others is a second header.


def data_rows(
    columns: list[Column], header: Header, line: Callable[[int], int], hints: FileHints, limits: Limits
) -> Sheet:
    """Return the rows of data among all that follow the header. `line` gives the line of each of those."""
    kept, warnings = np.ones(len(columns[0]), bool), []
    kept[_rows_holding([(column, "") for column in columns])] = False
    if hints.keep_empty_rows and kept.any():
        kept[: np.flatnonzero(kept)[-1]] = True
    named = [(column, name.lower()) for column, name in zip(columns, header.names, strict=True) if name]
    # Joined files repeat their header. With only one name, a row of data might look the same.
    is_distinct = header.hits and sum(not is_number(name) for _, name in named) > 1
    if is_distinct and len(repeats := _rows_holding(named)):
        kept[repeats] = False
        warnings.append(notice("repeated_header", rows=len(repeats)))

    def without_others() -> Sheet:
        rows = np.flatnonzero(kept)
        column = columns.__getitem__ if kept.all() else lambda index: columns[index].take(rows)
        return Sheet(header.names, len(rows), column, lambda row: line(int(rows[row])), warnings)

    sheet = without_others()
    if sheet.rows > 2 and len(columns) > 1:
        first = list(map(sheet.column, range(min(len(columns), _MOST_COLUMNS))))
        if _starts_with_header(first):
            raise InputError(f"The table's {sheet.place(0)} looks like a second header. Remove it.")
        if (total := _find_total(first)) == sheet.rows - 1:
            kept[np.flatnonzero(kept)[-1]] = False
            sheet = replace(without_others(), warnings=[*warnings, notice("total_left_out", row=sheet.rows)])
        elif total is not None:
            raise InputError(f"The table's {sheet.place(total)} is a total. Remove every such row.")
    limits.check("rows", sheet.rows)
    limits.check("cells", sheet.rows * len(columns))
    return sheet


def _rows_holding(wanted: Sequence[tuple[Column, str]]) -> Ints:
    """Find the rows in which each of these columns holds its word."""
    rows = np.flatnonzero(wanted[0][0].is_in([wanted[0][1]]))
    for column, word in wanted[1:]:
        if not len(rows):
            break
        rows = rows[column.take(rows).is_in([word])]
    return rows


def _starts_with_header(columns: Sequence[Column]) -> bool:
    """Whether the first row has only dashes, or only text that its columns never repeat though others do."""
    cells = {column: cell for column in columns if (cell := column.cell(0)) is not None}
    if len(cells) > 1 and not any(str(cell).strip("-–—") for cell in cells.values()):
        return True
    shares = []
    for column, cell in cells.items():
        if parse_amount(cell) or not _occurs_once(column, 0):
            return False
        shares.append(1 if is_marker(cell) else (column.distinct.counts() == 1).sum() / len(column))
    return sum(share < 0.5 for share in shares) > 1 and bool(np.prod(shares) < _CHANCE)


def _find_total(columns: Sequence[Column]) -> int | None:
    """Find a row that sums up the others: the last, or one of the first few that are called a total."""
    last = len(columns[0]) - 1
    named = {
        row: column for column in columns[:2] for row in np.flatnonzero(column.matches(_NAMED))[:3].tolist()
    }
    filled = [column for column in columns if column.cell(last) is not None]
    for column in filled:
        if re.match(_NAMED, str(column.cell(last))) and _occurs_once(column, last):  # Else it is a category.
            named[last] = column
    for row, column in sorted(named.items()):
        sums, middles, numbers = _compare(columns, row, np.arange(row) if row else np.arange(1, last + 1))
        if 0 < 2 * max(sums, middles * (middles > 1 and _occurs_once(column, row))) >= numbers:
            return int(row)
    if last in named and 2 * len(filled) <= len(columns) and re.fullmatch(_BARE, str(named[last].cell(last))):
        return last
    # A row with no such name takes more evidence, and most tables are cleared by their last three rows.
    large = [c >= a + b for a, b, c in (_sizes(column, range(last - 2, last + 1)) for column in filled) if c]
    if last < 3 or not 0 < 2 * sum(large) >= len(large):
        return None
    sums, _, numbers = _compare(columns, last, np.arange(last))
    enough = 3 if len(filled) == len(columns) else min(2, len(filled))
    return last if sums >= enough and 2 * sums >= numbers else None


def _occurs_once(column: Column, row: int) -> bool:
    return bool(column.distinct.counts()[column.distinct.codes[row]] == 1)


def _sizes(column: Column, rows: Sequence[int]) -> list[float]:
    amounts = [None if (cell := column.cell(row)) is None else parse_amount(cell) for row in rows]
    return [abs(float(np.fmin(amount.point, amount.comma))) if amount else 0 for amount in amounts]


def _compare(columns: Sequence[Column], row: int, others: Ints) -> tuple[int, int, int]:
    """Count the row's numbers that are the sum of the other rows', their mean or median, and all."""
    sums = middles = checked = 0
    for column in (column for column in columns if _sizes(column, [row])[0]):
        lines = _readings(column.take(np.append(others, row)))
        found = [_summaries(line[:-1][~np.isnan(line[:-1])], line[-1]) for line in lines]
        is_sum, is_middle = map(any, zip(*found, strict=True))
        sums, middles, checked = sums + is_sum, middles + is_middle, checked + 1
    return sums, middles, checked


def _summaries(rest: Floats, cell: float) -> tuple[bool, bool]:
    """Whether a number is the sum of the rest, and whether it is their mean or median."""
    if np.count_nonzero(rest) < 2:
        return False, False
    with np.errstate(all="ignore"):
        is_sum = np.isclose(rest.sum(), cell, 1e-4) and (abs(cell) > 5 or cell % 1 > 0)  # 1 + 2 may be 3.
        is_middle = np.ptp(rest) > 0 and np.isclose([rest.mean(), np.median(rest)], cell, 2e-3).any()
    return bool(is_sum), bool(is_middle)


def _readings(column: Column) -> Floats:
    """Return a line of numbers for each decimal mark, with NaN for text."""
    if column.plain_numbers is not None:
        return np.array(plain_readings(column, column.plain_numbers))
    values, codes = column.distinct
    amounts = [None if value is None else parse_amount(value) for value in values]
    return np.array([amount[:2] if amount else (np.nan, np.nan) for amount in amounts])[codes].T
