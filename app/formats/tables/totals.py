"""Find the rows that summarise the others, such as a last row of totals or means."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from app.formats.tables.cells import Column, Sheet
from app.formats.tables.layout import SAMPLE_COLUMNS
from app.formats.tables.numbers import parse_amount, under_each_mark
from core.errors import InputError
from core.notice import notice
from core.numerics.arrays import Floats, Ints

_SUMMARY = (
    r"(?i)^\s*(grand |sub-?)?(totale?s?|totaal|sum|summ[ae]|gesamt|итого|[合总][计計]|overall"
    r"|average|mean|median|mittelwert|moyenne)"
)
_NAMED, _BARE = re.compile(rf"{_SUMMARY}($|[ :(])"), re.compile(rf"{_SUMMARY}:?")


def without_totals(sheet: Sheet) -> Sheet:
    """Leave out a last row of totals, and refuse the table if it has totals anywhere else."""
    if sheet.rows < 3 or len(sheet.names) < 2:
        return sheet
    columns, total = [], None
    # A column that cannot be read is refused later, and only if it is needed.
    for index in range(min(len(sheet.names), SAMPLE_COLUMNS)):
        with suppress(InputError):
            columns.append(sheet.fetch(index))
    with suppress(InputError):
        total = _find_total(columns, sheet.rows - 1)
    if total is None:
        return sheet
    if total < sheet.rows - 1:
        raise InputError(f"The table's {sheet.place(total)} is a total. Remove every such row.")
    sheet.warnings.append(notice("total_left_out", row=sheet.rows))
    return sheet.take(np.arange(total))


def may_end_in_total(last: Mapping[str, Any], x: Floats) -> bool:
    """A quick test of JSON rows, given the last one and the features of all."""
    if any(type(cell) is str and _NAMED.match(cell) for cell in last.values()):
        return True
    large = [not abs(c) < abs(a) + abs(b) for a, b, c in zip(*x[-3:].tolist(), strict=True) if abs(c) > 0]
    return 0 < 2 * sum(large) >= len(large) and bool(np.isclose(np.nansum(x[:-1], axis=0), x[-1], 1e-4).any())


def _find_total(columns: Sequence[Column], last: int) -> int | None:
    """Find a row that sums up the others: the last, or one of the first few that are called a total."""
    named = {row: c for c in columns[:2] for row in np.flatnonzero(c.matches(_NAMED.pattern))[:3].tolist()}
    filled = [column for column in columns if column.cell(last) is not None]
    for column in filled:  # A name that other rows have too is a category.
        if _NAMED.match(str(column.cell(last))) and _occurs_once(column, last):
            named[last] = column
    for row, column in sorted(named.items()):
        sums, middles, numbers = _compare(columns, row, np.arange(row) if row else np.arange(1, last + 1))
        if 0 < 2 * max(sums, middles * (middles > 1 and _occurs_once(column, row))) >= numbers:
            return int(row)
    if last in named and 2 * len(filled) <= len(columns) and _BARE.fullmatch(str(named[last].cell(last))):
        return last
    # A row with no such name needs more evidence. Most tables are cleared by their last three rows.
    sizes = ([_size(column, row) for row in range(last - 2, last + 1)] for column in filled)
    large = [third >= first + second for first, second, third in sizes if third]
    if last < 3 or not 0 < 2 * sum(large) >= len(large):
        return None
    sums, _, numbers = _compare(columns, last, np.arange(last))
    enough = 3 if len(filled) == len(columns) else min(2, len(filled))
    return last if sums >= enough and 2 * sums >= numbers else None


def _occurs_once(column: Column, row: int) -> bool:
    return bool(column.distinct.counts()[column.distinct.codes[row]] == 1)


def _size(column: Column, row: int) -> float:
    return abs(amount.likely) if (amount := parse_amount(column.cell(row))) else 0


def _compare(columns: Sequence[Column], row: int, others: Ints) -> tuple[int, int, int]:
    """Count the row's numbers that are the sum of the other rows', their mean or median, and all."""
    columns, sums, middles = [column for column in columns if _size(column, row)], 0, 0
    for column in columns:
        found = [_summaries(line[others], line[row]) for line in under_each_mark(column)]
        is_sum, is_middle = map(any, zip(*found, strict=True))
        sums, middles = sums + is_sum, middles + is_middle
    return sums, middles, len(columns)


def _summaries(rest: Floats, cell: float) -> tuple[bool, bool]:
    """Whether a number is the sum of the rest, and whether it is their mean or median."""
    if np.count_nonzero(rest := rest[~np.isnan(rest)]) < 2:
        return False, False
    with np.errstate(all="ignore"):
        is_sum = np.isclose(rest.sum(), cell, 1e-4) and (abs(cell) > 5 or cell % 1 > 0)  # 1 + 2 may be 3.
        is_middle = np.ptp(rest) > 0 and np.isclose([rest.mean(), np.median(rest)], cell, 2e-3).any()
    return bool(is_sum), bool(is_middle)
