"""Running totals of a task's columns, which give its schema without reading its rows.

In `Rows`, a category's code is its place in sorted order, which a new category shifts. So the stored rows
have other codes, which a category keeps for as long as some row has it.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal

import numpy as np

from core.data.ranges import count_distinct, extremes
from core.data.schema import Feature, Value
from core.numerics.arrays import Floats

_Key = tuple[bool, Value, str]


@dataclass(frozen=True)
class ColumnTotals:
    """A summary of one feature, or of the label, over all of a task's rows. It is stored as JSON."""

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


def decode(columns: Sequence[ColumnTotals], stored: Floats) -> Floats:
    """Turn stored codes into places among the categories."""
    return _recoded(stored, [dict(zip(column.codes, count(), strict=False)) for column in columns])


def encode(columns: Sequence[ColumnTotals], features: Sequence[Feature], cells: Floats) -> Floats:
    """Turn places among the categories of `features` into stored codes."""
    codes = []
    for column, feature in zip(columns, features, strict=True):
        known = dict(zip(map(_key, column.categories), column.codes, strict=True))
        codes.append({i: known[key] for i, key in enumerate(map(_key, feature.categories)) if key in known})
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
            counts = Counter(dict(zip(map(_key, old.categories), old.counts, strict=True)))
            counts -= _count(old.categories, removed[:, index])
            counts += _count(feature.categories, added[:, index])
            result.append(_with_categories(column, counts, old))
    return result


def _with_categories(column: ColumnTotals, counts: Counter[_Key], old: ColumnTotals) -> ColumnTotals:
    keys, stored = sorted(counts), dict(zip(map(_key, old.categories), old.codes, strict=True))
    taken = {stored[key] for key in keys if key in stored}
    free = (code for code in count() if code not in taken)
    codes = [stored[key] if key in stored else next(free) for key in keys]
    return replace(
        column, categories=[key[1] for key in keys], counts=[counts[key] for key in keys], codes=codes
    )


def _key(value: Value) -> _Key:
    """Sort numbers before text, and tell 1 from true."""
    return isinstance(value, str), value, str(value)


def _count(categories: Sequence[Value], line: Floats) -> Counter[_Key]:
    counts = np.bincount(line[~np.isnan(line)].astype(np.int64)).tolist()
    return Counter(dict(zip(map(_key, categories), counts, strict=False)))


def _recoded(cells: Floats, codes: Sequence[dict[int, int]]) -> Floats:
    """Replace each column's codes. The cells are copied only if any differs."""
    changed = {index: new for index, new in enumerate(codes) if list(new) != list(new.values())}
    cells = cells.copy() if changed else cells
    for index, new in changed.items():
        lookup = np.full(max(new) + 2, np.nan)
        lookup[list(new)] = list(new.values())
        cells[:, index] = lookup[np.nan_to_num(cells[:, index], nan=-1).astype(np.int64)]
    return cells
