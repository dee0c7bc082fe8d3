"""How far a real value may lie beyond the range of earlier ones, and which numbers can only mean missing.

A change of unit multiplies a column, so sizes are compared on a logarithmic scale. The distance allowed
grows with the range's width, and shrinks with the number of different values behind it. The constants were
chosen on public data, to refuse under 0.1% of real batches: `python -m benchmarks.refusals` measures that.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from core.data.schema import UNMATCHED, Feature, match_names
from core.numerics.arrays import Flags, Floats, Ints

_NINES = [10.0**digits - 1 for digits in range(2, 10)]
_LARGE_CODES = [*_NINES, 888, 998, 999.9, 9998, 9999.9]
MISSING_CODES = np.array([*_LARGE_CODES, *(-code for code in (1, 8, 9, 88, 99.9, *_LARGE_CODES))])
USUAL_VALUES = 15
"""How many different values a range is taken to rest on, if they were not counted."""

_FEWEST_VALUES, _ENOUGH_VALUES = 5, 50
_FEWEST_PAIRS = 75  # 5 values all lie above 15 others of their kind only once in 15,000 times.
_LEAST_CHANGE = 1.8  # Pounds for kilograms is 2.2, and a spreadsheet's day for SAS's is 1.9.
_LEAST_FALL = 1.2  # So far must a batch lie below the least value, however wide the range.
_WIDE = 10  # A range of this ratio may be a counter's,
_GROWTH = 20  # which may well grow so many times.
_USUAL_WIDTHS, _USUAL_FACTOR = 10, 1.5  # Most values lie within so many widths, over the number of values.
_PLAIN_FACTOR = 3  # A batch that lies this far out is in another unit, whatever its other columns do.
_SINGLE_WIDTHS = 110  # Likewise for a single value, whose distance goes with the square root.
_SINGLE_FALL, _SINGLE_RISE = 5, 10  # Unless the range is very narrow, a single value may lie this far out.
_STRAY_FACTOR = 15  # One value this far from a narrow, well-known range is wrong, however many others fit.


def count_distinct(x: Floats) -> Ints:
    """Count each column's different values, up to the number that makes a range trustworthy."""
    ordered = np.sort(x[:: len(x) // 2000 + 1], axis=0)
    return np.asarray(((ordered[1:] > ordered[:-1]).sum(axis=0) + 1).clip(max=_ENOUGH_VALUES))


def least_positive(x: Floats) -> Floats:
    """Return each column's least value above zero, rounded down to two digits, or NaN."""
    least = np.fmin.reduce(np.where(x > 1e-300, x, np.nan), axis=0, initial=np.nan)
    unit = 10 ** np.floor(np.log10(least) - 1)
    return np.asarray(np.floor(least / unit) * unit)


def overlapping_ranges(
    features: Sequence[Feature], others: Iterable[Sequence[Feature]]
) -> dict[str, tuple[float, float]]:
    """Unite the ranges that others have for each feature. One that lies apart may be in another unit."""
    united: dict[str, tuple[float, float]] = {}
    for theirs in others:
        places = match_names([feature.name for feature in features], [other.name for other in theirs])
        for own, place in zip(features, places.tolist(), strict=True):
            if place == UNMATCHED or own.min is None or own.max is None:
                continue
            low, high = theirs[place].min, theirs[place].max
            if low is not None and high is not None and low <= own.max and own.min <= high:
                least, most = united.get(own.name, (low, high))
                united[own.name] = float(min(least, low)), float(max(most, high))
    return united


def missing_codes(low: float, high: float, distinct: int) -> Floats:
    """Return the numbers, such as -999, that can only mean missing beside values from `low` to `high`."""
    codes, size = MISSING_CODES, float(max(-low, high))
    is_known, is_narrow = distinct >= _FEWEST_VALUES, low > high / _WIDE and distinct > 2
    # An account may be overdrawn by 99, a count or a price may reach 999, and a temperature may fall to -9.
    negative = (-codes > 5 * size) | ((low >= 0) & ((codes <= -999) | (size < 1000)))
    negative = np.where(codes < -9, negative, (codes < 0) & (is_known and is_narrow and low >= 18))
    factor = (
        5 if is_narrow or (low, high, distinct) == (0, 1, 2) else np.where(is_known & (codes > 99), 8, 100)
    )
    return codes[np.flatnonzero(negative | ((codes > factor * size) & (distinct > 1)))]


class Outliers(NamedTuple):
    column: int
    rows: Flags
    other_unit: bool  # Whether they are too many, or too far, to be real.


class SizeBounds:
    """Bounds on each column's absolute values. Zeros are never judged, and nor is a range of NaN.

    The middle of a real batch lies within `batch`, most values within `usual`, and all within `single`.
    """

    def __init__(self, ranges: Floats, distinct: Ints, elsewhere: Floats) -> None:
        """`ranges` has each column's least and greatest value, and `elsewhere` those of other sites."""
        judged = (distinct >= _FEWEST_VALUES) & (ranges[:, 0] < ranges[:, 1])
        self._seen, self._distinct = np.where(judged[:, None], _sizes(ranges), [0, np.inf]), distinct
        (least, most), (other_least, other_most) = self._seen.T, _sizes(elsewhere).T
        # A range may start at 0 only because 0 stands for a missing value, so it vouches for no tiny one.
        other_least = np.where(other_least == 0, other_most / _GROWTH, other_least)

        def widened(down: Floats, up: Floats) -> Floats:
            low, high = least / np.exp(down), most * np.exp(up)
            return np.column_stack([np.fmin(low, other_least), np.fmax(high, other_most)])

        with np.errstate(all="ignore"):
            width = np.log(most / least)
            is_wide = ~(width <= np.log(_WIDE))
            stray = np.where(is_wide | (distinct < _ENOUGH_VALUES), np.inf, np.log(_STRAY_FACTOR))
            self._stray = widened(stray, stray)
            change = np.log(_LEAST_CHANGE) - width / 2  # From the middle of the range.
            growth = np.where(is_wide, np.log(_GROWTH), np.maximum(change, width / 3))
            self.batch = widened(np.maximum(change, np.log(_LEAST_FALL)), growth)
            usual = np.maximum(np.log(_USUAL_FACTOR), _USUAL_WIDTHS * width / distinct)
            self.usual = widened(usual, np.minimum(usual, np.log(_GROWTH)))
            self._plain = widened(*np.maximum([usual, growth], np.log(_PLAIN_FACTOR)))
            allowed = _SINGLE_WIDTHS * width / distinct
            floors = (6 * width).clip(np.log(_LEAST_CHANGE), np.log([[_SINGLE_FALL], [_SINGLE_RISE]]))
            self.single = widened(*np.maximum(floors, np.maximum(np.sqrt(allowed), allowed / 5)))

    def find_outliers(self, lines: Floats) -> list[Outliers]:
        """`lines` has a line for each column."""
        if np.isinf(self._seen[:, 1]).all():  # As for a first table.
            return []
        sizes = np.abs(lines)
        sizes[sizes == 0] = np.nan
        filled = (sizes > 0).sum(axis=1)
        shifted, far = _outside(sizes, self.batch), _outside(sizes, self.single)
        moved = (2 * shifted.sum(axis=1) > filled) & (filled >= _FEWEST_VALUES)
        if not (moved.any() or far.any()):
            return []
        moved &= self._have_moved(sizes, filled, np.flatnonzero(moved))
        # A row that is also unusual in other columns is an unusual case, rather than in another unit.
        unusual = _outside(sizes, self.usual) & ~far
        isolated = far & (unusual.sum(axis=0) < 2)
        count = isolated.sum(axis=1)
        # Real data has stray values too, but a long tail has others on the way to its far ones.
        strays = (5 * count >= filled) | (isolated & _outside(sizes, self._stray)).any(axis=1)
        other_unit = moved | (2 * count >= filled) | (strays & ~unusual.any(axis=1))
        return [
            Outliers(i, next(rows[i] for rows in (isolated, far, shifted) if rows[i].any()), other_unit[i])
            for i in np.flatnonzero(moved | far.any(axis=1)).tolist()
        ]

    def _have_moved(self, sizes: Floats, filled: Ints, suspects: Ints) -> Flags:
        """Mark the suspects that lie apart from their range, in a way that neither chance nor a site does."""
        counts = np.zeros_like(filled)
        counts[suspects] = count_distinct(sizes[suspects].T)
        enough = (counts >= _FEWEST_VALUES) & (counts * self._distinct >= _FEWEST_PAIRS)
        below, above = sizes < self._seen[:, :1], sizes > self._seen[:, 1:]
        beyond = np.maximum(below.sum(axis=1), above.sum(axis=1))
        plain = 2 * _outside(sizes, self._plain).sum(axis=1) > filled
        is_other_site = ((3 * beyond > filled) & ~plain).sum() > 2  # Many columns have moved a little.
        return np.asarray(enough & (beyond >= 0.9 * filled) & (plain | ~is_other_site))


def _sizes(ranges: Floats) -> Floats:
    """Return the least and the greatest absolute value in each range."""
    low, high = ranges.T
    return np.column_stack([np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)])


def _outside(sizes: Floats, bounds: Floats) -> Flags:
    return (sizes < bounds[:, :1]) | (sizes > bounds[:, 1:])
