"""Recognise a feature that a source has in another unit than the task, by the size of its values.

A change of unit shifts the logarithm of a feature and keeps its spread. Sites also differ, but seldom by much
more than that spread. So a shift is taken for a change of unit if it is many times the spread.

The task's values are its rows'. A source's are its thresholds, centres and typical values, and its ranges.
"""

from collections.abc import Sequence

import numpy as np

from core.data.schema import Feature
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


def task_magnitudes(features: Sequence[Feature], x: Floats) -> Floats:
    """For each feature, the median absolute value and the spread of its logarithm.

    Zeros are left out, since they are the same in every unit and often stand for a missing value. The result
    is NaN for a category, and for a number that is mostly zero or takes too few values to tell.
    """
    magnitudes = np.full((len(features), 2), np.nan)
    sizes = np.where(x == 0, np.nan, np.abs(x))
    ordered, counts = np.sort(sizes, axis=0), (sizes > 0).sum(axis=0)
    distinct = 1 + (np.diff(ordered, axis=0) > 0).sum(axis=0)
    is_number = np.array([feature.type == "number" for feature in features], bool)
    columns = np.flatnonzero(is_number & (distinct >= _FEWEST_VALUES) & (counts > (x == 0).sum(axis=0)))
    low, median, high = ordered[np.outer([0.1, 0.5, 0.9], counts[columns] - 1).round().astype(int), columns]
    # Thresholds may lie anywhere near zero in a feature of both signs, so it needs a wider margin.
    both_signs = (x[:, columns] < 0).any(axis=0) & (x[:, columns] > 0).any(axis=0)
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


def unit_ratios(theirs: Floats, ours: Floats) -> Floats:
    """How many times as large the task's values are, for each feature that is plainly in another unit.

    It is 0 for the other features. `ours` has the task's magnitudes of a source's features, and `theirs`
    has that source's, or those of several.
    """
    (median, spread, widening, least, greatest), (size, our_spread) = np.moveaxis(theirs, -1, 0), ours.T
    shift = np.abs(np.log(size) - np.log(median))
    is_large = shift >= np.log(_LARGE_RATIO)
    # A small ratio may be the site's own, if the task's deciles reach into the range that the source saw.
    reach = np.where(is_large, 1, np.exp(np.minimum(our_spread * _DECILES / 2, 100)))
    is_within = (least / reach <= size) & (size / reach <= greatest)
    margin = np.where(is_large, _LARGE_DEVIATIONS, _DEVIATIONS) * widening * np.maximum(spread, our_spread)
    is_other = ~is_within & (shift >= np.maximum(np.log(_LEAST_RATIO), margin))
    with np.errstate(over="ignore"):
        return np.where(is_other, size / median, 0)
