"""Read rows to predict or evaluate, under a model's features.

Plain JSON rows take a fast path. It returns None if they need interpreting or may end in a total, which
leaves the rows and any error to the full reader.
"""

from array import array
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain
from math import inf, isnan, nan
from operator import itemgetter
from typing import Any

import numpy as np

from app.formats.options import TableOptions
from app.formats.tables import checks
from app.formats.tables.categories import match_categories
from app.formats.tables.cells import CELL_TYPES, Column, cell_value, merge_warnings
from app.formats.tables.dates import iso_day
from app.formats.tables.files import Data, check_names
from app.formats.tables.labels import label_roles
from app.formats.tables.layout import may_end_in_total
from app.formats.tables.matching import check_options, find_columns, find_roles, select_later
from app.formats.tables.pipeline import EarlierRows, Table, read_table
from app.formats.tables.plan import Plan, Rule, rules_for
from app.platform.limits import Limits
from core.data.rows import Rows
from core.data.schema import UNMATCHED, Feature, Value
from core.data.target import Quantity, Target
from core.notice import Notice
from core.numerics.arrays import Floats

_CACHED_ROWS, _SPARE_SPELLINGS, _LONGEST_SPELLING = 1000, 100, 200  # They bound the cache of categories.
_Picker = Callable[[Any], Sequence[Any]]


@dataclass(slots=True)
class Batch:
    """Rows that have been read, with one row of `x`, as in `Rows.x`, for each row of the table."""

    x: Floats
    warnings: list[Notice]
    roles: dict[str, list[Value | None]]  # The ids if the table has them, and any other column asked for.


@dataclass(slots=True)
class LabelledBatch(Batch):
    rows: Rows  # Their classes are the model's, followed by any that are new.


class RowReader:
    """A reader of one model's rows. Threads may share it.

    With `renamed`, the columns already have the features' names. A table may lack the `optional` features.
    `extrapolate` accepts values that would be refused for lying far from the known ones.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        options: TableOptions,
        limits: Limits,
        *,
        renamed: bool = False,
        optional: Collection[str] = (),
    ) -> None:
        self._features, self._plan, self._limits = tuple(features), Plan.of(options), limits
        self._naming = self._plan.model_copy(update={"rename": None}) if renamed else self._plan
        self._optional = optional
        self._roles = {} if self._plan.id is None else {"id": self._plan.id}

        # What the fast path needs.
        self._rules = rules = rules_for(features, self._plan)
        self._layout = lru_cache(maxsize=4)(self._find_layout)
        # The codes of the spellings met so far, by type as well, since Python takes true for 1.
        self._codes = {i: dict[Any, float]() for i, rule in enumerate(rules) if rule.kind == "category"}
        self._converters = [
            (index, partial(_convert, rule))
            for index, rule in enumerate(rules)
            if rule.kind != "category"
            and (rule.date or rule.missing.keys or rule.mapping or rule.unit or rule.symbol == "%")
        ]
        self._bounds = checks.size_bounds(rules)
        self._cell_bounds = _quiet_bounds(self._bounds.single, rules)
        self._batch_bounds = _quiet_bounds(self._bounds.batch, rules)

    def read(self, data: Data, *, extrapolate: bool = False) -> Batch:
        if batch := self._read_plain(data):
            return batch
        table = self._read(data, self._roles, Quantity(), extrapolate)  # Without labels, any target will do.
        return Batch(table.rows.x, table.warnings, table.roles)

    def read_labelled(
        self,
        data: Data,
        label: str,
        target: Target,
        *,
        extra: Mapping[str, str] = {},
        extrapolate: bool = False,
    ) -> LabelledBatch:
        """`extra` names more columns to return, by role. Any ids and groups are returned too."""
        roles = {**self._plan.roles, **label_roles(label, self._plan, target.kind), **extra}
        table = self._read(data, roles, target, extrapolate).noting_unlabelled()
        return LabelledBatch(table.rows.x, table.warnings, table.roles, table.rows)

    def _read(self, data: Data, roles: Mapping[str, str], target: Target, extrapolate: bool) -> Table:
        selection = select_later(data, roles, self._features, self._naming, self._limits, self._optional)
        earlier = EarlierRows(self._features, target)
        return read_table(selection, earlier, self._plan, self._limits, learn=False, extrapolate=extrapolate)

    def _read_plain(self, rows: Any) -> Batch | None:
        """Read JSON rows that all have the same keys, with numbers as numbers."""
        if type(rows) is not list or not rows or type(rows[0]) is not dict:
            return None
        limits, count, size, width = self._limits, len(rows), len(rows[0]), len(self._rules)
        if count > limits.max_rows or size > limits.max_columns or count * size > limits.max_cells:
            return None
        warnings: list[Notice] = []
        try:
            if count > 1 and sum(map(dict.__len__, rows)) != count * size:
                return None
            pick, role_keys = self._layout(tuple(rows[0]))
            cells = list(pick(rows[0]) if count == 1 else chain.from_iterable(map(pick, rows)))
            for index, codes in self._codes.items():
                try:
                    if count == 1:
                        cells[index] = codes[type(cells[index]), cells[index]]
                    else:
                        cells[index::width] = [codes[type(cell), cell] for cell in cells[index::width]]
                except KeyError:
                    cells[index::width] = self._match(self._column(cells, warnings, index), index)
            for index, convert in self._converters:
                cells[index::width] = map(convert, cells[index::width])
            x = _matrix(cells, count)
            if count > 2 and may_end_in_total(rows[-1], x):
                return None
            # A batch has moved only if several cells have, and an empty column shows in the first row.
            is_odd = count > 2 and (_count_outside(x, self._batch_bounds) > 2 or isnan(sum(x[0].tolist())))
            if is_odd or _count_outside(x, self._cell_bounds):
                if np.isinf(x).any():
                    return None
                checks.check_numbers(x.T, partial(self._column, cells, warnings), self._rules, self._bounds)
            roles = {role: [_key(row[key]) for row in rows] for role, key in role_keys}
        except (KeyError, TypeError, ValueError, OverflowError):  # An InputError is a ValueError.
            return None
        return Batch(x, warnings and merge_warnings(warnings), roles)

    def _column(self, cells: list[Any], warnings: list[Notice], index: int) -> Column:
        return Column(cells[index :: len(self._rules)], name=self._rules[index].name, warnings=warnings)

    def _match(self, column: Column, index: int) -> list[float]:
        """Match the categories as the full reader does. Unknown ones are users' data, so none is cached."""
        rule, codes = self._rules[index], self._codes[index]
        line: list[float] = match_categories(column, rule).tolist()
        for cell, code in zip(column.cells, line[:_CACHED_ROWS], strict=False):
            has_room = len(codes) < len(rule.feature.categories) + _SPARE_SPELLINGS
            if code != UNMATCHED and has_room and len(str(cell)) <= _LONGEST_SPELLING:
                codes[type(cell), cell] = code
        return line

    def _find_layout(self, keys: tuple[str, ...]) -> tuple[_Picker, list[tuple[str, str]]]:
        """Return a function that picks a row's features, and the key of each role. Raises ValueError."""
        check_names(keys)
        check_options(keys, (), self._naming)
        if UNMATCHED in (found := find_columns([rule.name for rule in self._rules], keys, self._naming)):
            raise ValueError
        pick = itemgetter(*(keys[index] for index in found))
        roles = [(role, keys[i]) for role, i in find_roles(self._roles, keys, self._naming, ["id"]).items()]
        return pick if len(found) > 1 else lambda row: [pick(row)], roles


def _quiet_bounds(sizes: Floats, rules: Sequence[Rule]) -> tuple[Floats, Floats]:
    """Return the values between which a cell is neither an outlier nor a code for a missing value."""
    (least, most), bounds = sizes.T.clip(max=1e300).tolist(), []
    for rule, small, large in zip(rules, least, most, strict=True):
        codes, start = rule.converted(checks.known_codes(rule)), rule.feature.min or 0
        low, high = (-large, large) if not small else (small, large) if start >= 0 else (-large, -small)
        low = np.nextafter(codes[codes < start], inf).max(initial=low)
        bounds.append((low, np.nextafter(codes[codes > start], -inf).min(initial=high)))
    lows, highs = np.array(bounds).T[:, None].copy()  # Rows of a matrix, which NumPy compares soonest.
    return lows, highs


def _count_outside(x: Floats, bounds: tuple[Floats, Floats]) -> int:
    """Zeros do not count."""
    return int(np.count_nonzero(x[(x < bounds[0]) | (x > bounds[1])]))


def _matrix(cells: list[Any], rows: int) -> Floats:
    """Unlike NumPy's, the standard library's array raises TypeError for text."""
    try:
        numbers = array("d", cells)
    except TypeError:
        numbers = array("d", [nan if cell is None else cell for cell in cells])
    return np.ndarray((rows, len(cells) // rows), buffer=numbers)


def _key(cell: Any) -> Value | None:
    if type(cell) not in CELL_TYPES or cell in (np.inf, -np.inf):
        raise TypeError
    return cell_value(cell)


def _convert(rule: Rule, value: Any) -> float:
    if value is None:
        return nan
    if rule.mapping or type(value) is bool:
        raise ValueError
    if value in rule.missing.numbers or value in rule.missing.keys:
        return nan
    number = iso_day(value) if rule.date else value
    if abs(number) > rule.largest_fraction:
        raise ValueError
    return float(rule.converted(number))
