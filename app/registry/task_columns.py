"""Running totals of a task's columns, from which its schema follows without a look at its rows.

In `Rows`, a category's code is its place in sorted order, which a new category shifts. So the stored rows
have other codes, which a category keeps for as long as some row has it.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal

import numpy as np

from core.data.ranges import count_distinct
from core.data.schema import Feature, Value
from core.numerics.arrays import Floats, Ints

_Key = tuple[bool, Value, str]


@dataclass(frozen=True)
class ColumnTotals:
    """What all of a task's rows have in one feature, or in the label. It is stored as JSON."""

    name: str
    type: Literal["number", "category"]
    filled: int = 0  # rows that have a value
    distinct: int = 0  # at least so many different values
    min: float | None = None
    max: float | None = None
    categories: Sequence[Value] = ()
    counts: Sequence[int] = ()  # of the rows that have each category
    codes: Sequence[int] = ()  # under which each category is stored

    @property
    def feature(self) -> Feature:
        return Feature(self.name, self.type, tuple(self.categories), self.min, self.max)


def extremes(cells: Floats) -> Floats:
    """Return each column's least value and its greatest, as two rows. An empty column gives NaN."""
    return np.array([extreme.reduce(cells, axis=0, initial=np.nan) for extreme in (np.fmin, np.fmax)])


def decode(columns: Sequence[ColumnTotals], stored: Floats) -> Floats:
    """Turn stored codes into places among the categories."""
    places = {
        index: dict(zip(column.codes, count(), strict=False))
        for index, column in enumerate(columns)
        if column.categories
    }
    return _recoded(stored, places)


def encode(columns: Sequence[ColumnTotals], features: Sequence[Feature], cells: Floats) -> Floats:
    """Turn places among the categories of `features` into stored codes."""
    codes = {}
    for index, (column, feature) in enumerate(zip(columns, features, strict=True)):
        if column.categories:
            known = dict(zip(map(_key, column.categories), column.codes, strict=True))
            codes[index] = {
                i: known[key] for i, key in enumerate(map(_key, feature.categories)) if key in known
            }
    return _recoded(cells, codes)


def recount(
    columns: Sequence[ColumnTotals],
    removed: Floats,
    features: Sequence[Feature],
    added: Floats,
    other_extremes: Callable[[], Floats],
) -> list[ColumnTotals]:
    """Return the totals after some rows are replaced by others, which are under `features`.

    `other_extremes` gives those of the rows that stay. It is called only if a range has lost one of its ends.
    """
    known = np.array([[column.min for column in columns], [column.max for column in columns]], dtype=float)
    before, after = extremes(removed), extremes(added)
    if ((before == known) & ~np.array([after[0] <= known[0], after[1] >= known[1]])).any():
        known = other_extremes()
    low, high = extremes(np.concatenate([known, after])).tolist()
    staying = [column.filled for column in columns] - (~np.isnan(removed)).sum(axis=0)
    present = ~np.isnan(added)
    filled = (staying + present.sum(axis=0)).tolist()
    some = np.flatnonzero(present.any(axis=1))
    distinct = np.maximum(
        count_distinct(added[some[:: len(some) // 2000 + 1]]),
        np.minimum([column.distinct for column in columns], staying),
    ).tolist()
    result = []
    for index, (old, feature) in enumerate(zip(columns, features, strict=True)):
        column = ColumnTotals(feature.name, feature.type, filled[index], distinct[index])
        if not column.filled:  # Without a value, its type is open again.
            result.append(replace(column, type="number") if feature.categories else column)
        elif feature.type == "number":
            result.append(replace(column, min=low[index], max=high[index]))
        else:
            counts = _count(old.categories, old.counts - _bincount(removed[:, index], len(old.counts)))
            counts += _count(feature.categories, _bincount(added[:, index], len(feature.categories)))
            result.append(_with_categories(column, counts, old))
    return result


def _with_categories(column: ColumnTotals, counts: Counter[_Key], old: ColumnTotals) -> ColumnTotals:
    keys = sorted(counts)
    codes = {
        key: code for key, code in zip(map(_key, old.categories), old.codes, strict=True) if key in counts
    }
    taken = set(codes.values())
    free = (code for code in count() if code not in taken)
    return replace(
        column,
        categories=[value for _, value, _ in keys],
        counts=[counts[key] for key in keys],
        codes=[codes[key] if key in codes else next(free) for key in keys],
    )


def _key(value: Value) -> _Key:
    """Sort numbers before text, and tell 1 from true."""
    return isinstance(value, str), value, str(value)


def _count(values: Sequence[Value], counts: Ints) -> Counter[_Key]:
    return Counter(dict(zip(map(_key, values), counts.tolist(), strict=True)))


def _bincount(line: Floats, length: int) -> Ints:
    return np.bincount(line[~np.isnan(line)].astype(np.int64), minlength=length)


def _recoded(cells: Floats, codes: dict[int, dict[int, int]]) -> Floats:
    """Replace the codes of some columns. The cells are copied only if any differs."""
    codes = {index: new for index, new in codes.items() if list(new) != list(new.values())}
    cells = cells.copy() if codes else cells
    for index, new in codes.items():
        lookup = np.full(max(new) + 2, np.nan)
        lookup[list(new)] = list(new.values())
        cells[:, index] = lookup[np.nan_to_num(cells[:, index], nan=-1).astype(np.int64)]
    return cells
