"""How far a real value may lie beyond the range of earlier ones, and which numbers can only mean missing.

A change of unit multiplies a column, so sizes are compared on a logarithmic scale. The distance allowed
grows with the range's width, and shrinks with the number of different values behind it. The constants were
chosen on public data, to refuse under 0.1% of real batches: `python -m benchmarks.refusals` measures that.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from core.data.schema import UNMATCHED, Feature, match_names
from core.numerics.arrays import Flags, Floats, Ints

_NINES = [10.0**digits - 1 for digits in range(2, 10)]
_SURVEY_CODES = [777, 888, 997, 998, 7777, 8888, 9997, 9998, 77777, 88888]
_LARGE_CODES = [*_NINES, *_SURVEY_CODES, 999.9, 9999.9, 2**15 - 1, 2**31 - 1]  # Instruments fill an integer.
_NEGATED_CODES = [1, 8, 9, 88, 99.9, 2**15, 2**31, *_LARGE_CODES]
MISSING_CODES = np.array([*_LARGE_CODES, 2**16 - 1, 2**32 - 1, *(-code for code in _NEGATED_CODES)])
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
_MOST_RISE = 100  # A range is wide because of values near zero, so even the widest allows only this factor.
_STRAY_FACTOR, _STRAY_POWER, _STRAY_WIDTHS = 12, 1.3, 50  # For one value in a batch: see `_strays`.


class Range(NamedTuple):
    """What is known about a column's numbers."""

    low: float
    high: float
    least: float  # The same as `low`, or if that is zero, the least value above it.
    distinct: int
    nonzero: int = 0  # How many values other than zero it was measured on, if that is known.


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


def missing_codes(low: float, high: float, least: float, distinct: int) -> Floats:
    """Return the numbers, such as -999, that can only mean missing beside a `Range` of other values."""
    codes, size, is_known = MISSING_CODES, max(-low, high), distinct >= _FEWEST_VALUES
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
        _, high, low, distinct, nonzero = np.array([one or (0, 0, 0, 1, 0) for one in known], float).T
        self._seen, self._distinct = _sizes(low, high), distinct
        is_judged = (distinct >= _FEWEST_VALUES) & (low < high)
        least, most = np.where(is_judged[:, None], self._seen, [0, np.inf]).T
        other_least, other_most = _sizes(*np.array([one or (np.nan, np.nan) for one in elsewhere]).T).T
        # A range may start at 0 only because 0 stands for a missing value, so it does not allow tiny values.
        other_least = np.where(other_least == 0, other_most / _GROWTH, other_least)

        def widened(down: Floats | float, up: Floats | float) -> Floats:
            return np.column_stack(
                [np.fmin(least / np.exp(down), other_least), np.fmax(most * np.exp(up), other_most)]
            )

        with np.errstate(all="ignore"):
            width, self._within = np.log(most / least), widened(0, 0)
            change = np.log(_LEAST_CHANGE) - width / 2  # From the middle of the range.
            growth = np.where(width <= np.log(_WIDE), np.maximum(change, width / 3), np.log(_GROWTH))
            self.batch = widened(np.maximum(change, np.log(_LEAST_FALL)), growth)
            usual = np.maximum(np.log(_USUAL_FACTOR), _USUAL_WIDTHS * width / distinct)
            self.usual = widened(usual, np.minimum(usual, np.log(_GROWTH)))
            self._plain = widened(*np.maximum([usual, growth], np.log(_PLAIN_FACTOR)))
            allowed = _SINGLE_WIDTHS * width / distinct
            floors = (6 * width).clip(np.log(_LEAST_CHANGE), np.log([[_SINGLE_FALL], [_SINGLE_RISE]]))
            self.single = widened(*np.maximum(floors, np.maximum(np.sqrt(allowed), allowed / 5)))
            # The greatest of only a few values may be far below the next one.
            self._rise = _MOST_RISE ** np.sqrt(USUAL_VALUES / np.maximum(nonzero, distinct)).clip(1)
            ceiling = np.fmax(self._seen[:, 1] * self._rise, other_most)
            np.minimum(self.single[:, 1], ceiling, out=self.single[:, 1], where=self._seen[:, 1] > 0)

    def find_outliers(self, lines: Floats) -> Iterator[tuple[int, int, bool]]:
        """Yield each column that has far values, a row with one, and whether it cannot be real.

        `lines` has a line for each column.
        """
        if not self._seen.any():  # No range is known, as for a first table.
            return
        moved = self._have_moved(_absolute(lines[:, :: lines.shape[1] // _SAMPLE + 1]))
        for column in np.flatnonzero(moved).tolist():
            yield column, int(_outside(_absolute(lines[column]), self.batch[column]).argmax()), True
        suspects = np.flatnonzero(_outside(_sizes(*extremes(lines.T)), self.single).any(axis=1))
        rows = np.flatnonzero(_outside(_absolute(lines[suspects]), self.single[suspects]).any(axis=0))
        cells = _absolute(lines[:, rows])
        far = _outside(cells, self.single)
        # A row that is also unusual in other columns is an unusual case, and not a mistake.
        unusual = (_outside(cells, self.usual) & ~far).sum(axis=0)
        is_alone = unusual + far.sum(axis=0) == 1
        for column in np.flatnonzero(far.any(axis=1) & ~moved).tolist():
            sizes, wrong = _absolute(lines[column]), far[column] & (unusual < 2)
            if 2 * wrong.sum() < np.count_nonzero(sizes > 0):
                wrong = self._strays(sizes, rows[far[column]], column)[rows] & is_alone
            yield column, int(rows[(wrong if wrong.any() else far[column]).argmax()]), bool(wrong.any())

    def _strays(self, sizes: Floats, far: Ints, column: int) -> Flags:
        """Mark the values that lie beyond a wide gap from the known range and the rest of their batch.

        A long tail has other values on the way to its far ones, and a mistake does not.
        """
        least, most = extremes(np.append(np.delete(sizes, far), self._seen[column]))
        # The more columns there are, the more likely it is that one of them has a real spike.
        spike = max(_STRAY_FACTOR, np.isfinite(self._within[:, 1]).sum() ** _STRAY_POWER)
        with np.errstate(all="ignore"):
            gap = (most / least) ** (1 + _STRAY_WIDTHS / (self._distinct[column] + (sizes > 0).sum()))
            fall, rise = max(spike, gap), max(spike, min(gap, self._rise[column]))
            beyond = _outside(sizes, np.array([least / fall, most * rise]))
        # A small value with one digit, such as 0.01, is just the instrument's nearest reading to zero.
        beyond[beyond] = [size > 1 or size != float(f"{size:.1g}") for size in sizes[beyond].tolist()]
        return beyond

    def _have_moved(self, sizes: Floats) -> Flags:
        """Mark the columns that lie apart from their range, more than chance or another site explains."""
        filled = (sizes > 0).sum(axis=1)
        if not (moved := 2 * _outside(sizes, self.batch).sum(axis=1) > filled).any():
            return np.asarray(moved)
        counts = count_distinct(sizes.T)
        moved &= (counts >= _FEWEST_VALUES) & (counts * self._distinct >= _FEWEST_PAIRS)
        below, above = sizes < self._within[:, :1], sizes > self._within[:, 1:]
        beyond = np.maximum(below.sum(axis=1), above.sum(axis=1))
        plain = 2 * _outside(sizes, self._plain).sum(axis=1) > filled
        is_other_site = ((3 * beyond > filled) & ~plain).sum() > 2  # Many columns have moved a little.
        return np.asarray(moved & (beyond >= 0.9 * filled) & (plain | ~is_other_site))


def _sizes(low: Floats, high: Floats) -> Floats:
    """Return the least and the greatest absolute value in each range."""
    return np.column_stack([np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)])


def _absolute(cells: Floats) -> Floats:
    """Return the absolute values, with NaN for zeros."""
    return np.where(cells == 0, np.nan, np.abs(cells))


def _outside(sizes: Floats, bounds: Floats) -> Flags:
    return (sizes < bounds[..., :1]) | (sizes > bounds[..., 1:])
