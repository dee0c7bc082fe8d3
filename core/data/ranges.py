"""How far a real value may lie beyond the range of earlier ones, and which numbers can only mean missing.

A change of unit multiplies a column, so sizes are compared on a logarithmic scale. The distance allowed
grows with the range's width, and shrinks with the number of different values behind it. The constants were
chosen on public data, to refuse under 0.1% of real batches: `python -m benchmarks.refusals` measures that.
"""

from typing import NamedTuple

import numpy as np

from core.numerics.arrays import Flags, Floats, Ints

MISSING_CODES = np.array([*(sign * (10.0**n - 1) for n in range(2, 10) for sign in (1, -1)), -99.9, -999.9])
USUAL_VALUES = 15
"""How many different values a range is taken to rest on, if they were not counted."""

_FEWEST_VALUES, _ENOUGH_VALUES = 5, 50
_BATCH_WIDTHS, _BATCH_FACTOR = 10, 1.5  # A batch may lie this many widths away, over the number of values.
_ROW_WIDTHS = 110  # Likewise for a single value, whose distance goes with the square root.
_UNBOUNDED_FACTOR = 20  # For a batch, where the range reaches zero and so has no width.


def count_distinct(x: Floats) -> Ints:
    """Count each column's different values, up to the number that makes a range trustworthy."""
    ordered = np.sort(x[:: len(x) // 2000 + 1], axis=0)
    return np.asarray(((ordered[1:] > ordered[:-1]).sum(axis=0) + 1).clip(max=_ENOUGH_VALUES))


def missing_codes(low: float, high: float, distinct: int) -> Floats:
    """Return the numbers, such as -999, that can only mean missing beside values from `low` to `high`."""
    codes, size = MISSING_CODES, float(max(-low, high))
    # An account may be overdrawn by 99, and a count or a price may reach 999.
    negative = (codes < 0) & ((-codes > 5 * size) | ((low >= 0) & ((codes <= -999) | (size < 1000))))
    bounded = (low > high / 10 and distinct > 2) or (low, high, distinct) == (0, 1, 2)
    return codes[negative | ((codes > (5 if bounded else 100) * size) & (distinct > 1))]


class Outliers(NamedTuple):
    column: int
    rows: Flags
    other_unit: bool  # Whether they are too many, or too far, to be real.


class SizeBounds:
    """Bounds on each column's absolute values. Zeros are never judged, and nor is a range of NaN.

    Most of a batch lies within `usual`, and a single value within `single`.
    """

    def __init__(self, low: Floats, high: Floats, distinct: Ints) -> None:
        judged = (distinct >= _FEWEST_VALUES) & (low < high)
        least = np.where(judged, np.maximum(np.maximum(low, -high), 0), 0)
        most = np.where(judged, np.maximum(-low, high), np.inf)
        with np.errstate(all="ignore"):
            width = np.log(most / least)
            batch = np.exp(np.maximum(np.log(_BATCH_FACTOR), _BATCH_WIDTHS * width / distinct))
            # However narrow the range, a single value may be off by a factor of 2, and usually by one of 10.
            floor, allowed = (8 * width).clip(np.log(2), np.log(10)), _ROW_WIDTHS * width / distinct
            row = np.exp(np.maximum.reduce([floor, np.sqrt(allowed), allowed / 5]))
            self._seen = np.c_[least, most]
            self.usual = np.c_[least / batch, most * np.minimum(batch, _UNBOUNDED_FACTOR)]
            self.single = np.c_[least / np.maximum(row, batch), np.maximum(most * row, self.usual[:, 1])]

    def find_outliers(self, lines: Floats) -> list[Outliers]:
        """`lines` has a line for each column."""
        sizes = np.abs(lines)
        sizes[sizes == 0] = np.nan
        unusual = (sizes < self.usual[:, :1]) | (sizes > self.usual[:, 1:])
        suspects = np.flatnonzero(unusual.any(axis=1))
        sizes, unusual = sizes[suspects], unusual[suspects]
        far = (sizes < self.single[suspects, :1]) | (sizes > self.single[suspects, 1:])
        # A row that is also unusual in other columns is an unusual case, rather than in another unit.
        isolated = far & ((unusual & ~far).sum(axis=0) < 2)
        found = []
        for place, column in enumerate(suspects.tolist()):
            filled, (least, most) = sizes[place][sizes[place] > 0], self._seen[column]
            moved = (
                2 * unusual[place].sum() > len(filled)
                and max((filled < least).mean(), (filled > most).mean()) >= 0.9
                and count_distinct(filled) >= _FEWEST_VALUES
            )
            if moved or far[place].any():
                other_unit = bool(moved or 5 * isolated[place].sum() >= len(filled))
                found.append(Outliers(column, far[place] if far[place].any() else unusual[place], other_unit))
        return found
