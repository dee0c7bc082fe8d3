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
"""How many different values a range is assumed to have, if they were not counted."""

_FEWEST_VALUES = 5  # A range with fewer different values is not judged,
_ENOUGH_VALUES = 50  # and one with so many is trusted fully.
_WIDE = 10  # A range with this ratio between its ends may be a counter's, which can grow,
_GROWTH = 20  # and by as much as this factor.
_SAMPLE = 2000  # Rows that are enough to tell where the middle of a batch lies.

# The middle of a batch.
_LEAST_CHANGE = 1.8  # Pounds for kilograms is 2.2, and a spreadsheet's day for SAS's is 1.9.
_LEAST_FALL = 1.2  # It must lie this far below the least value, however wide the range is.
_FEWEST_PAIRS = 75  # 5 values all lie above 15 others of their kind only once in 15,000 times.
_PLAIN_FACTOR = 3  # This far out, it is in another unit even if other columns have moved too.

# Single values. A number of widths is divided by the number of different values in the range.
_USUAL_WIDTHS, _USUAL_FACTOR = 10, 1.5  # Most values lie within so many widths, or within this factor.
_SINGLE_WIDTHS = 110  # All lie within the square root of so many widths,
_SINGLE_FALL, _SINGLE_RISE = 5, 10  # or within these factors, unless the range is very narrow.
_STRAY_FACTOR, _STRAY_POWER, _STRAY_WIDTHS = 12, 1.3, 50  # For one value in a batch: see `_beyond_gap`.


class Range(NamedTuple):
    """What is known about a column's numbers."""

    low: float
    high: float
    least: float  # The same as `low`, or if that is zero, the least value above it.
    distinct: int

    @classmethod
    def of(cls, numbers: Floats) -> "Range":
        low, high = extremes(numbers).tolist()
        return cls(low, high, low or float(least_positive(numbers)), int(count_distinct(numbers)))


def extremes(x: Floats) -> Floats:
    """Return each column's least value and its greatest, as two rows. An empty column gives NaN."""
    return np.array([extreme.reduce(x, axis=0, initial=np.nan) for extreme in (np.fmin, np.fmax)])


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
    """Unite the others' ranges of each feature. One that does not overlap may be in another unit."""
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


def missing_codes(known: Range) -> Floats:
    """Return the numbers, such as -999, that can only mean missing beside a column's other values."""
    (low, high, least, distinct), codes = known, MISSING_CODES
    size, is_known = max(-low, high), distinct >= _FEWEST_VALUES
    is_narrow = low > high / _WIDE and distinct > 2
    # An account may be overdrawn by 99, and a temperature may fall to -9.
    negative = (-codes > 5 * size) | ((low >= 0) & ((codes <= -999) | (size < 1000)))
    negative = np.where(codes < -9, negative, (codes < 0) & (is_known and is_narrow and low >= 18))
    # A count may reach 99, and a price may be 999 like its neighbour 499. A measurement seldom is.
    is_measured = least > high / _WIDE and round(high % 50, 2) != 49 and round(high % 1, 2) != 0.99
    factor = np.where(is_known & (codes > 99), 1.5 if is_measured else 8, 100)
    factor = np.minimum(factor, 5) if is_narrow or (low, high, distinct) == (0, 1, 2) else factor
    return codes[np.flatnonzero(negative | ((codes > factor * size) & (distinct > 1)))]


class SizeBounds:
    """Bounds on each column's absolute values, as (columns, 2) arrays. Zeros are never judged.

    The middle of a real batch lies within `batch`, most values within `usual`, and all within `single`.
    """

    def __init__(
        self, known: Sequence[Range | None], elsewhere: Sequence[tuple[float, float] | None]
    ) -> None:
        """`elsewhere` has the least and the greatest value that other sites have in each column."""
        _, high, low, distinct = np.array([one or (0, 0, 0, 1) for one in known], float).T
        judged = (distinct >= _FEWEST_VALUES) & (low < high)
        self._seen, self._distinct = np.where(judged[:, None], _sizes(low, high), [0, np.inf]), distinct
        least, most = self._seen.T
        other_least, other_most = _sizes(*np.array([one or (np.nan, np.nan) for one in elsewhere]).T).T
        # A range may start at 0 only because 0 stands for a missing value, so it does not allow tiny values.
        other_least = np.where(other_least == 0, other_most / _GROWTH, other_least)

        def widened(down: Floats, up: Floats) -> Floats:
            return np.column_stack(
                [np.fmin(least / np.exp(down), other_least), np.fmax(most * np.exp(up), other_most)]
            )

        with np.errstate(all="ignore"):
            width = np.log(most / least)
            change = np.log(_LEAST_CHANGE) - width / 2  # From the middle of the range.
            growth = np.where(width <= np.log(_WIDE), np.maximum(change, width / 3), np.log(_GROWTH))
            self.batch = widened(np.maximum(change, np.log(_LEAST_FALL)), growth)
            usual = np.maximum(np.log(_USUAL_FACTOR), _USUAL_WIDTHS * width / distinct)
            self.usual = widened(usual, np.minimum(usual, np.log(_GROWTH)))
            self._plain = widened(*np.maximum([usual, growth], np.log(_PLAIN_FACTOR)))
            allowed = _SINGLE_WIDTHS * width / distinct
            floors = (6 * width).clip(np.log(_LEAST_CHANGE), np.log([[_SINGLE_FALL], [_SINGLE_RISE]]))
            self.single = widened(*np.maximum(floors, np.maximum(np.sqrt(allowed), allowed / 5)))

    def find_outliers(self, lines: Floats) -> list[tuple[int, int, bool]]:
        """Return each column that has far values, a row with one, and whether it cannot be real.

        `lines` has a line for each column.
        """
        if np.isinf(self._seen[:, 1]).all():  # No range is known, as for a first table.
            return []
        # Whether a batch has moved shows in a sample, and a column's extremes show if it has any far value.
        sample = _absolute(lines[:, :: lines.shape[1] // _SAMPLE + 1])
        sampled = (sample > 0).sum(axis=1)
        moved = (2 * _outside(sample, self.batch).sum(axis=1) > sampled) & (sampled >= _FEWEST_VALUES)
        if moved.any():
            moved &= self._have_moved(sample, sampled, np.flatnonzero(moved))
        ends = sample if sample.shape == lines.shape else _sizes(*extremes(lines.T))
        if not len(suspects := np.flatnonzero(moved | _outside(ends, self.single).any(axis=1))):
            return []
        sizes = _absolute(lines[suspects])
        far, found = _outside(sizes, self.single[suspects]), []
        # A row that is also unusual in other columns is an unusual case, and not a mistake.
        rows, far_count, unusual = far.any(axis=0), far.sum(axis=0), np.zeros(lines.shape[1], int)
        cells = _absolute(lines[:, rows])
        unusual[rows] = (_outside(cells, self.usual) & ~_outside(cells, self.single)).sum(axis=0)
        for column, line, is_far in zip(suspects.tolist(), sizes, far, strict=True):
            if moved[column] or is_far.any():
                wrong = is_far & (unusual < 2)
                if 2 * wrong.sum() < np.count_nonzero(line > 0):
                    wrong = self._beyond_gap(line, is_far, column) & (unusual == 0) & (far_count < 3)
                shown = next(w for w in (wrong, is_far, _outside(line, self.batch[column])) if w.any())
                found.append((column, int(shown.argmax()), bool(moved[column] or wrong.any())))
        return found

    def _beyond_gap(self, sizes: Floats, is_far: Flags, column: int) -> Flags:
        """Mark the far values that lie beyond a wide gap from the known range and the rest of their batch.

        A long tail has other values on the way to its far ones, and a mistake does not.
        """
        least, most = extremes(np.append(sizes[~is_far], self._seen[column]))
        count = self._distinct[column] + np.count_nonzero(sizes > 0)
        # The more columns there are, the more likely it is that one of them has a real spike.
        factor = max(_STRAY_FACTOR, np.isfinite(self._seen[:, 1]).sum() ** _STRAY_POWER)
        with np.errstate(all="ignore"):
            gap = max(factor, (most / least) ** (1 + _STRAY_WIDTHS / count))
            beyond = _outside(sizes, np.array([least / gap, most * gap]))
        # A small value with one digit, such as 0.01, is just the instrument's nearest reading to zero.
        beyond[beyond] = [size > 1 or size != float(f"{size:.1g}") for size in sizes[beyond].tolist()]
        return beyond

    def _have_moved(self, sizes: Floats, filled: Ints, suspects: Ints) -> Flags:
        """Mark the suspects that lie apart from their range, more than chance or another site explains."""
        counts = np.zeros_like(filled)
        counts[suspects] = count_distinct(sizes[suspects].T)
        enough = (counts >= _FEWEST_VALUES) & (counts * self._distinct >= _FEWEST_PAIRS)
        below, above = sizes < self._seen[:, :1], sizes > self._seen[:, 1:]
        beyond = np.maximum(below.sum(axis=1), above.sum(axis=1))
        plain = 2 * _outside(sizes, self._plain).sum(axis=1) > filled
        is_other_site = ((3 * beyond > filled) & ~plain).sum() > 2  # Many columns have moved a little.
        return np.asarray(enough & (beyond >= 0.9 * filled) & (plain | ~is_other_site))


def _sizes(low: Floats, high: Floats) -> Floats:
    """Return the least and the greatest absolute value in each range."""
    return np.column_stack([np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)])


def _absolute(cells: Floats) -> Floats:
    """Return the absolute values, with NaN for zeros."""
    return np.where(cells == 0, np.nan, np.abs(cells))


def _outside(sizes: Floats, bounds: Floats) -> Flags:
    return (sizes < bounds[..., :1]) | (sizes > bounds[..., 1:])
