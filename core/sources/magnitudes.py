"""Recognise a feature that a source has in another unit than the task, by the size of its values.

A change of unit shifts the logarithm of a feature and keeps its spread. Sites also differ, but seldom by much
more than that spread. So a shift is taken for a change of unit if it is many times the spread.

The task's values are its rows'. A source's are its thresholds, centres and typical values, and its ranges.
"""

import numpy as np

from core.data.rows import Rows
from core.numerics.arrays import Floats, Ints, compiled
from core.sources.model import SourceModel

# The least shift, as a ratio and in standard deviations of the logarithm. A large ratio needs fewer of them.
# They were chosen on draws of the accuracy benchmark, to skip under 1% of its sources of any kind.
_LEAST_RATIO, _DEVIATIONS = 2.0, 3.0
_LARGE_RATIO, _LARGE_DEVIATIONS = 8.0, 2.5

_FEWEST_VALUES = 3
# Of a normal distribution, in standard deviations: the first to the ninth decile, and a sample's range.
_DECILES, _RANGE = 2.56, 5.0

MAGNITUDES = 5
"""How many numbers describe a feature of a model: see `model_magnitudes`."""


def model_magnitudes(model: SourceModel) -> Floats:
    """For each feature, five numbers about its absolute values, or NaN where the model does not tell.

    They are the median, the spread of the logarithm, a factor by which to widen any spread because few values
    are known, and the least and the greatest median that a task in the same unit could have.
    """
    ranges = np.array([(feature.min, feature.max) for feature in model.features], np.float64)
    features, sizes = model.landmarks[0], np.abs(model.landmarks[1])
    # Zero is the same in every unit, and some libraries write it as a tiny number.
    kept = np.flatnonzero((features >= 0) & (sizes > 1e-30) & (sizes < 1e30))
    kept = kept[np.lexsort((sizes[kept], features[kept]))]
    return _describe(
        sizes[kept], features[kept].searchsorted(np.arange(len(ranges) + 1)), ranges.reshape(-1, 2)
    )


def task_magnitudes(task: Rows) -> Floats:
    """For each feature, the median absolute value and the spread of its logarithm.

    Zeros are left out, since they are the same in every unit and often stand for a missing value. The result
    is NaN for a category, and for a number that is mostly zero or takes too few values to tell.
    """
    magnitudes = np.full((len(task.features), 2), np.nan)
    sizes = np.where(task.x == 0, np.nan, np.abs(task.x))
    ordered, counts = np.sort(sizes, axis=0), (sizes > 0).sum(axis=0)
    distinct = 1 + (np.diff(ordered, axis=0) > 0).sum(axis=0)
    is_number = np.array([feature.type == "number" for feature in task.features], bool)
    columns = np.flatnonzero(is_number & (distinct >= _FEWEST_VALUES) & (counts > (task.x == 0).sum(axis=0)))
    low, median, high = ordered[np.outer([0.1, 0.5, 0.9], counts[columns] - 1).round().astype(int), columns]
    # Thresholds may lie anywhere near zero in a feature of both signs, so it needs a wider margin.
    both_signs = (task.x[:, columns] < 0).any(axis=0) & (task.x[:, columns] > 0).any(axis=0)
    spread = np.log(high) - np.log(low)
    magnitudes[columns] = np.column_stack([median, (1 + both_signs) * spread / _DECILES])
    magnitudes[columns[low == high]] = np.nan  # nearly all one value, which is often a code such as -1
    return magnitudes


def roughly(ratio: float) -> str:
    return f"{float(f'{ratio:.2g}'):g}"


@compiled
def _describe(sizes: Floats, starts: Ints, ranges: Floats) -> Floats:
    """Feature i has the sorted values sizes[starts[i]:starts[i + 1]]."""
    magnitudes = np.empty((len(ranges), MAGNITUDES))
    for feature, (low, high) in enumerate(ranges):
        own = sizes[starts[feature] : starts[feature + 1]]
        median, spread, last = np.nan, 0.0, len(own) - 1
        if 0 < low < high:
            median, spread = np.sqrt(low) * np.sqrt(high), (np.log(high) - np.log(low)) / _RANGE
        if len(own):
            median = np.sqrt(own[last // 2] * own[len(own) // 2])
            spread = max(spread, np.log(own[round(0.9 * last)] / own[round(0.1 * last)]) / _DECILES)
        widening = np.sqrt(1 + 1 / len(own)) if len(own) and np.isnan(high) else 1.0
        # Values that go down to zero are widely spread, however few of them the model shows.
        least = low if low > 0 else median / _LARGE_RATIO if low <= 0 else median
        for column, number in enumerate((median, spread, widening, least, np.fmax(-low, high))):
            magnitudes[feature, column] = number  # Assigning the whole row takes 2 s to compile.
    return magnitudes


@compiled
def unit_ratios(theirs: Floats, ours: Floats, columns: Ints) -> Floats:
    """How many times as large the task's values are, for each feature that is plainly in another unit.

    It is 0 for the source's other features. `columns` has each one's place in the task, or a negative number.
    """
    ratios = np.zeros(len(columns))
    for feature, column in enumerate(columns):
        median, spread, widening, least, greatest = theirs[feature]
        if column < 0 or np.isnan(ours[column, 1]) or least <= ours[column, 0] <= greatest:
            continue
        shift = abs(np.log(ours[column, 0]) - np.log(median))
        is_large = shift >= np.log(_LARGE_RATIO)
        # A small ratio may be the site's own, if the task's deciles reach into the range that the source saw.
        reach = np.exp(ours[column, 1] * _DECILES / 2)
        if not is_large and least / reach <= ours[column, 0] <= greatest * reach:
            continue
        deviations = _LARGE_DEVIATIONS if is_large else _DEVIATIONS
        if shift >= max(np.log(_LEAST_RATIO), deviations * widening * max(spread, ours[column, 1])):
            ratios[feature] = ours[column, 0] / median
    return ratios
