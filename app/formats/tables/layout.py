"""Tell the rows of data in a table from its titles, headers, empty rows and totals."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np

from app.formats.tables.cells import PADDING, Column, Sheet, is_marker
from app.formats.tables.numbers import parse_amount, under_each_mark
from app.formats.tables.plan import Plan
from core.data.schema import name_key
from core.errors import InputError
from core.notice import notice
from core.numerics.arrays import Floats, Ints

HEAD_ROWS = 100  # The header must be among these.
_SAMPLE_COLUMNS = 30  # So many are enough to tell what kind of row it is.

_CHANCE = 0.005  # A first row that is less likely than this to be so unlike the others is a second header.
_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+")
_cell_key = name_key.__wrapped__  # This bypasses the cache, which must not keep users' cells.
_SUMMARY = (
    r"(?i)^\s*(grand |sub-?)?(totale?s?|totaal|sum|summ[ae]|gesamt|итого|[合总][计計]|overall"
    r"|average|mean|median|mittelwert|moyenne)"
)
_NAMED, _BARE = re.compile(rf"{_SUMMARY}($|[ :(])"), re.compile(rf"{_SUMMARY}:?")
_STATISTICS: dict[str, Callable[[Floats], Any]] = {
    "max|maximum": np.max,
    "min|minimum": np.min,
    "count|n|anzahl": len,
    "mean|average|avg|mittelwert|moyenne": np.mean,
    "median": np.median,
    "sd|std|stdev|standard deviation": partial(np.std, ddof=1),
}
# A row is a statistic if real data would match it less often than this: in that row if it has the
# statistic's name, and otherwise in any row, since a full grid of settings has one with every maximum.
_NAMED_CHANCE, _UNNAMED_CHANCE = 0.1, 0.03
_FOOTER_ROWS = 6
_LONGEST_SCALE = 12  # From 0 to 10, or blank.


@dataclass(frozen=True)
class FileHints:
    """What the caller knows about a file before it is opened."""

    keys: frozenset[str]  # The `name_key` of each name that the header should hold.
    layouts: Sequence[Sequence[str]]  # The names that a file with no header may have.
    plan: Plan
    keep_empty_rows: bool  # Rows to predict each get an answer.


class Header(NamedTuple):
    names: list[str]
    start: int  # The first row of data.
    hits: int  # How many of the expected names it has.

    def fitted(self, rows: Iterable[tuple[int, list[Any]]]) -> Iterator[list[Any]]:
        """Pad or cut (line, cells) to the header's width. They may differ only by empty cells at the end."""
        width = len(self.names)
        named = max(index for index, name in enumerate(self.names) if name or not index) + 1
        for row, (line, cells) in enumerate(rows, start=1):
            spare = cells if len(cells) < named else cells[width:]
            if spare and any(str(cell).strip(PADDING) for cell in spare):
                advice = " A cell that holds the separator must be in quotes." if len(cells) > width else ""
                found = "1 cell" if len(cells) == 1 else f"{len(cells):,} cells"
                raise InputError(f"Row {row} (line {line}) has {found}, where {named} are named.{advice}")
            yield cells[:width] + [""] * (width - len(cells))


def is_number(text: str) -> bool:
    return len(text) < 40 and _NUMBER.fullmatch(text) is not None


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
        if hints.layouts and rows[index] not in hints.layouts:
            found = frozenset(key for key in found if not is_number(key))
        # A line of details above the table may name the label too: `Target, outcome`.
        fuller = filled[best] == 2 < filled[index] and not any(map(is_number, rows[index]))
        if found and len(found) + fuller > hits and (index == full[0] or not _is_data(rows, index, found)):
            hits, best = len(found), index
        if (hits == len(hints.keys) and filled[best] != 2) or _follows_data(rows, index):
            break
    if not hints.layouts or hits > min(len(hints.layouts[0]), filled[best]) / 2:
        return Header(rows[best], best + 1, hits)
    width = median_low([len(row) for row in rows if any(row)])
    names = next((layout for layout in hints.layouts if len(layout) == width), hints.layouts[0])
    # There is no header. A title has one cell and no number, and anything else is data, however sparse.
    is_data = (width < 2 or len(row) > 1 or any(map(is_number, row)) for row in rows)
    return Header(list(names), [*is_data, True].index(True), 0)


def _follows_data(rows: list[list[str]], index: int) -> bool:
    """Whether the row above has numbers in the same places, and the two are not just `key, value` lines."""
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


def data_rows(columns: list[Column], header: Header, line: Callable[[int], int], hints: FileHints) -> Sheet:
    """Leave out the empty rows and repeated headers. `line` finds the line of each row below the header."""
    sheet = Sheet(header.names, len(columns[0]), columns.__getitem__, line)
    kept = np.ones(sheet.rows, bool)
    kept[_rows_holding([(column, "") for column in columns])] = False
    if hints.keep_empty_rows and kept.any():
        kept[: np.flatnonzero(kept)[-1]] = True
    named = [(column, name.lower()) for column, name in zip(columns, header.names, strict=True) if name]
    # Joined files repeat their header. With only one name, a row of data might look the same.
    is_distinctive = header.hits and sum(not is_number(name) for _, name in named) > 1
    if is_distinctive and len(repeats := _rows_holding(named)):
        kept[repeats] = False
        sheet.warnings.append(notice("repeated_header", rows=len(repeats)))
    sheet = sheet if kept.all() else sheet.take(np.flatnonzero(kept))
    if sheet.rows > 2 and len(columns) > 1 and _starts_with_header(sheet):
        raise InputError(f"The table's {sheet.place(0)} looks like a second header. Remove it.")
    return sheet


def _rows_holding(wanted: Sequence[tuple[Column, str]]) -> Ints:
    """Find the rows in which each of these columns holds its word."""
    rows = np.flatnonzero(wanted[0][0].is_in([wanted[0][1]]))
    for column, word in wanted[1:]:
        rows = rows[column.take(rows).is_in([word])] if len(rows) else rows
    return rows


def _sample(sheet: Sheet) -> Iterator[Column]:
    """Yield the first columns. One that cannot be read is refused later, and only if it is needed."""
    for index, name in enumerate(sheet.names[:_SAMPLE_COLUMNS]):
        with suppress(InputError):
            yield sheet.column(index, name)


def _starts_with_header(sheet: Sheet) -> bool:
    """Whether the first row has only dashes, or only text that its columns never repeat though others do."""
    cells = {column: cell for column in _sample(sheet) if (cell := column.cell(0)) is not None}
    if len(cells) > 1 and not any(str(cell).strip("-–—") for cell in cells.values()):
        return True
    shares = []
    for column, cell in cells.items():
        if parse_amount(cell) or (counts := column.distinct.counts())[column.distinct.codes[0]] > 1:
            return False
        shares.append(1 if is_marker(cell) else (counts == 1).sum() / len(column))
    return sum(share < 0.5 for share in shares) > 1 and bool(np.prod(shares) < _CHANCE)


def check_has_header(sheet: Sheet) -> None:
    """Refuse a header that is really a row of data. Numbers may be names too, such as years."""
    if sheet.line is None or not any(map(is_number, sheet.names)):
        return
    numbers, is_typical, recurs, is_novel = [], [], False, False
    for column in _sample(sheet):
        name, sizes = column.name, abs(np.fmin(*under_each_mark(column)))
        sizes = sizes[~np.isnan(sizes)]
        if amount := parse_amount(name):
            numbers.append(amount.likely)
            is_typical.append(len(sizes) and sizes.min() / 10 <= abs(numbers[-1]) <= 10 * max(sizes.max(), 1))
        elif name and not is_marker(name):
            if 2 * len(sizes) > len(column):
                return  # Text above numbers is a name.
            recurs |= bool(column.is_in([name.lower()]).any())
            # So is new text above a few categories that all repeat.
            is_novel |= len(column) > 5 and 10 * int((column.distinct.counts() == 1).sum()) < len(column)
    steps = set(np.diff(numbers).round(9).tolist())
    is_series = numbers == [0] or steps == {1} or (len(numbers) > 2 and len(steps) == 1 and steps != {0})
    if recurs or (2 * sum(is_typical) > len(numbers) and not (is_series or is_novel)):
        raise InputError("The first row looks like data, not a header. Name the columns in `columns`.")


def without_totals(sheet: Sheet, hints: FileHints) -> Sheet:
    """Leave out a last row of totals, and refuse the table if it has totals anywhere else."""
    total = None
    if sheet.rows > 2 and len(sheet.names) > 1:
        with suppress(InputError):  # A JSON cell may be a list or an object.
            total = _find_total(columns := list(_sample(sheet)), sheet.rows - 1)
            if not hints.keep_empty_rows:  # Someone may well ask for a prediction at the means.
                total = next(_find_statistics(columns, sheet.rows - 1, total), total)
    if total is None:
        return sheet
    if total < sheet.rows - 1:
        raise InputError(
            f"The table's {sheet.place(total)} is a total or another summary. Remove every such row."
        )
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


def _find_statistics(columns: Sequence[Column], last: int, total: int | None) -> Iterator[int]:
    """Find the rows near the end, and above any `total`, that hold maxima, counts, rounded means or such."""
    for row in range(max(last + 1 - _FOOTER_ROWS, 3), last + 1 if total is None else total):
        cells = [column.cell(row) for column in columns]
        texts = [cell for cell in cells if type(cell) is str and not parse_amount(cell)]
        for names, statistic in _STATISTICS.items():
            if len(texts) == 1 and re.match(rf"(?i)\s*({names})\.?($|[ :(])", texts[0]):
                most = _NAMED_CHANCE * _occurs_once(columns[cells.index(texts[0])], row)
            else:  # A real row may well be the least in every column, or the centre of an experiment.
                most = _UNNAMED_CHANCE / row * (row == last and not texts and statistic in (np.max, len))
            if most and _chance_of(statistic, columns, row) < most and (texts or _has_amounts(columns, row)):
                yield row


def _has_amounts(columns: Sequence[Column], row: int) -> bool:
    """Whether a number of the row is not on a short scale, where someone may give every top answer."""
    return any(_size(one, row) and len(one.distinct.values) > min(_LONGEST_SCALE, row / 2) for one in columns)


@np.errstate(all="ignore")
def _chance_of(statistic: Callable[[Floats], Any], columns: Sequence[Column], row: int) -> float:
    """The chance that data would equal a statistic of the rows above in every number, or 1 if it does not."""
    chances, is_copy = [], np.ones(row, bool)
    for column in filter(lambda column: parse_amount(column.cell(row)), columns):
        for line in under_each_mark(column):
            cell, rest = line[row], line[:row][~np.isnan(line[:row])]
            digits = next((digits for digits in range(6) if round(cell, digits) == cell), 6)
            if len(rest) > 2 and abs(statistic(rest) - cell) <= 0.501 / 10**digits:
                ties = abs(line[:row] - cell) <= 0.501 / 10**digits
                chances.append((ties.sum() + 1) / (len(rest) + 1))
                is_copy &= ties
                break
        else:
            return 1
    # Columns that go together may have all their maxima in one row, which the data may then repeat.
    return max(float(np.prod(chances)), float(is_copy.mean()))


def _occurs_once(column: Column, row: int) -> bool:
    return bool(column.distinct.counts()[column.distinct.codes[row]] == 1)


def _size(column: Column, row: int) -> float:
    return abs(amount.likely) if (amount := parse_amount(column.cell(row))) else 0


@np.errstate(all="ignore")
def _compare(columns: Sequence[Column], row: int, others: Ints) -> tuple[int, int, int]:
    """Count the row's numbers that are the sum of the other rows', their mean or median, and all."""
    columns, sums, middles = [column for column in columns if _size(column, row)], set(), set()
    for column in columns:
        for line in under_each_mark(column):
            cell, rest = line[row], line[others][~np.isnan(line[others])]
            if np.count_nonzero(rest) < 2:
                continue
            if np.isclose(rest.sum(), cell, 1e-4) and (abs(cell) > 5 or cell % 1 > 0):  # 1 + 2 may be 3.
                sums.add(column)
            if np.ptp(rest) > 0 and np.isclose([rest.mean(), np.median(rest)], cell, 2e-3).any():
                middles.add(column)
    return len(sums), len(middles), len(columns)
