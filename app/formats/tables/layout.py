"""Tell the rows of data in a file or a worksheet from empty rows, repeated headers and totals."""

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

_WORDS = (
    "total,totals,totale,totaal,subtotal,grand total,sum,summe,summa,gesamt,average,mean,итого,合计,总计,合計"
)
_TOTALS = frozenset(word + colon for word in _WORDS.split(",") for colon in ("", ":"))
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
    if (
        header.hits
        and sum(not is_number(name) for _, name in named) > 1
        and len(repeats := _rows_holding(named))
    ):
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
            raise InputError(
                f"The table's {sheet.place(total)} is a total. Remove it, and any others like it."
            )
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
    """Whether the first row has no number, and only text that its columns never repeat though others do."""
    cells = [
        (column, cell) for column in columns if (cell := column.cell(0)) is not None and not is_marker(cell)
    ]
    if len(cells) < 2 or any(parse_amount(cell) for _, cell in cells):
        return False
    chance = 1.0
    for column, _ in cells:
        counts = column.distinct.counts()
        if counts[column.distinct.codes[0]] > 1:
            return False
        chance *= (counts == 1).sum() / len(column)
    return chance < _CHANCE


def _find_total(columns: Sequence[Column]) -> int | None:
    """Find a row that sums the others, among the last row and the first few that are called a total."""
    last = len(columns[0]) - 1
    named = sorted(
        {row for column in columns[:2] for row in np.flatnonzero(column.is_in(_TOTALS))[:3].tolist()}
    )
    if any(str(column.cell(last)).lower() in _TOTALS for column in columns):
        named.append(last)
    for row in named:
        others = np.arange(row) if row else np.arange(1, last + 1)
        empty = sum(column.cell(row) is None for column in columns)
        is_bare = row == last and named.count(last) == len(named) and 2 * empty > len(columns) - 1
        sums, means, checked = _compare(columns, row, others)
        if is_bare or (len(others) > 1 and 0 < 2 * max(sums, means) >= checked):
            return int(row)
    # Without a name it takes more evidence. Most tables are cleared by their last three rows.
    tails = (_sizes(column, (last - 2, last - 1, last)) for column in columns)
    large = [c >= a + b for a, b, c in tails if c > 0]
    if last < 3 or not 0 < 2 * sum(large) >= len(large):
        return None
    sums, _, checked = _compare(columns, last, np.arange(last))
    filled = sum(column.cell(last) is not None for column in columns)
    if filled == len(columns):
        return last if sums >= 3 and 4 * sums >= 3 * checked else None
    return last if (sums >= 2 or sums == filled) and 2 * sums >= checked else None


def _sizes(column: Column, rows: Sequence[int]) -> list[float]:
    amounts = [None if (cell := column.cell(row)) is None else parse_amount(cell) for row in rows]
    return [abs(float(np.fmin(amount.point, amount.comma))) if amount else 0 for amount in amounts]


def _compare(columns: Sequence[Column], row: int, others: Ints) -> tuple[int, int, int]:
    """Count the row's numbers that are the sum of the other rows', those that are their mean, and all."""
    sums = means = checked = 0
    for column in columns:
        if not _sizes(column, [row])[0]:
            continue
        readings = _readings(column.take(np.append(others, row)))
        rest, cell = readings[:, :-1], readings[:, -1]
        with np.errstate(all="ignore"):
            total, count = np.nansum(rest, axis=1), (~np.isnan(rest)).sum(axis=1)
            varied = np.fmax.reduce(rest, axis=1) > np.fmin.reduce(rest, axis=1)
            sums += bool((np.isclose(total, cell, rtol=1e-4) & ((abs(rest) > 0).sum(axis=1) > 1)).any())
            means += bool((np.isclose(total / count, cell, rtol=2e-3) & varied).any())
        checked += 1
    return sums, means, checked


def _readings(column: Column) -> Floats:
    """Return a line of numbers for each decimal mark, with NaN for text."""
    if column.plain_numbers is not None:
        return np.array(plain_readings(column, column.plain_numbers))
    values, codes = column.distinct
    amounts = [None if value is None else parse_amount(value) for value in values]
    return np.array([amount[:2] if amount else (np.nan, np.nan) for amount in amounts])[codes].T
