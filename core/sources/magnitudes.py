"""Recognise a feature that a source has in another unit than the task, by the size of its values.

Each side's magnitudes are three quantiles of absolute values: low, middle and high. The task's come from its
rows. A source's come from its thresholds, centres and typical values, or else from its declared range.
"""

import numpy as np

from core.data.rows import Rows
from core.numerics.arrays import Floats, Ints, compiled
from core.sources.model import SourceModel

_QUANTILES = np.array([0.1, 0.5, 0.9])
_FEWEST_VALUES = 3
_LEAST_RATIO = 5.0


def model_magnitudes(model: SourceModel) -> Floats:
    """(features, 3), with NaN for a feature of which the model tells nothing."""
    ranges = np.array([(feature.min, feature.max) for feature in model.features], np.float64)
    return _summarise(*model.landmarks, ranges.reshape(-1, 2))


def task_magnitudes(task: Rows) -> Floats:
    """(features, 3), with NaN for categories and for numbers that take too few values to tell."""
    magnitudes = np.full((len(task.features), 3), np.nan)
    for column, feature in enumerate(task.features):
        values = task.x[~np.isnan(task.x[:, column]), column]
        if feature.type == "number" and len(np.unique(values)) >= _FEWEST_VALUES:
            magnitudes[column] = np.quantile(values, _QUANTILES)
    return magnitudes


def roughly(ratio: float) -> str:
    return f"{float(f'{ratio:.2g}'):g}"


@compiled
def _summarise(features: Ints, numbers: Floats, ranges: Floats) -> Floats:
    # Zero is the same in every unit, and some libraries write it as a tiny number.
    kept = (features >= 0) & (np.abs(numbers) > 1e-30) & (np.abs(numbers) < 1e30)
    features, sizes = features[kept], np.abs(numbers[kept])
    order = np.argsort(features)
    starts = np.searchsorted(features[order], np.arange(len(ranges) + 1))
    magnitudes = np.full((len(ranges), 3), np.nan)
    for feature in range(len(ranges)):
        own = np.sort(sizes[order[starts[feature] : starts[feature + 1]]])
        low, high = ranges[feature]
        for place, share in enumerate(_QUANTILES):
            if len(own):
                magnitudes[feature, place] = own[round(share * (len(own) - 1))]
            elif 0 < low < high:
                magnitudes[feature, place] = low + share * (high - low)
        if high > 0:
            magnitudes[feature, 2] = high
    return magnitudes


@compiled
def unit_ratios(theirs: Floats, ours: Floats, columns: Ints) -> Floats:
    """For each of a source's features, how many times as large the task's values are if they are plainly in
    another unit, and otherwise 0. `columns` gives each feature's place in the task, or a negative number.
    """
    ratios = np.zeros(len(columns))
    for feature, column in enumerate(columns):
        if column < 0 or not ours[column, 0] > 0:
            continue
        apart = ours[column, 0] > theirs[feature, 2] or ours[column, 2] < theirs[feature, 0]
        ratio = ours[column, 1] / theirs[feature, 1]
        if apart and max(ratio, 1 / ratio) >= _LEAST_RATIO:
            ratios[feature] = ratio
    return ratios
