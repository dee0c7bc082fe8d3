"""Encode a model's columns as the numbers that a kernel or a linear model works on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from core.data.schema import Feature
from core.numerics.arrays import Floats, Ints, compiled

_LARGEST = 1e15  # an encoded value whose square still fits in float32
_MAX_CATEGORIES = 256
_HUGE = 1e150  # a value whose square still fits in float64


@dataclass(frozen=True, eq=False)
class Encoder:
    """Converts a model's columns to numbers with no missing values.

    Output j reads column `columns[j]`. Where `codes[j]` is a category, its value v is 1 or 0. Otherwise
    v = x − pivot, transformed to asinh(v / knee) if `knee` is positive, or `fill` for a missing value.
    The output is (v − centre) · scale.
    """

    columns: Ints
    codes: Ints
    pivot: Floats
    knee: Floats
    fill: Floats
    centre: Floats
    scale: Floats

    def __call__(self, x: Floats) -> Floats:
        x = np.ascontiguousarray(x, np.float64)
        return _encode(x, self.columns, self.codes, self.pivot, self.knee, self.fill, self.centre, self.scale)


@compiled
def _encode(
    x: Floats,
    columns: Ints,
    codes: Ints,
    pivot: Floats,
    knee: Floats,
    fill: Floats,
    centre: Floats,
    scale: Floats,
) -> Floats:
    out = np.empty((len(x), len(columns)))
    for row in range(len(x)):
        for j in range(len(columns)):
            raw = x[row, np.uintp(columns[j])]
            value = raw - pivot[j]
            if codes[j] >= 0:
                value = 1.0 * (raw == codes[j])
            elif np.isnan(raw):
                value = fill[j]
            elif knee[j] > 0:
                size = abs(value / knee[j])
                # The logarithm is several times faster, but loses digits at both ends.
                bent = np.log(size + np.sqrt(size * size + 1)) if 0.01 < size < _HUGE else np.arcsinh(size)
                value = np.copysign(bent, value)
            value = (min(max(value, -1e300), 1e300) - centre[j]) * scale[j]
            out[row, j] = min(max(value, -_LARGEST), _LARGEST)
    return out


def fit_encoder(features: Sequence[Feature], x: Floats, *, standardize: bool, centre: bool = True) -> Encoder:
    """One-hot encode categories, and fill missing numbers with their mean in `x`.

    `standardize` first compresses long tails, by asinh of the distance from the median in units of the
    typical distance, and then scales to unit variance. It gives the same result in any unit.
    """
    outputs = [
        (index, code)
        for index, feature in enumerate(features)
        for code in (commonest_categories(feature, x[:, index]) if feature.type == "category" else [-1])
    ]
    columns, codes = np.array(outputs, np.int32).reshape(-1, 2).T.copy()
    numbers = codes < 0
    pivot, knee, fill, shift = np.zeros((4, len(columns)))
    scale = np.ones(len(columns))
    values = x[:, columns[numbers]].clip(-_HUGE, _HUGE)
    values[:, np.isnan(values).all(axis=0)] = 0
    if standardize:
        pivot[numbers] = _median(values)
        values -= pivot[numbers]
        typical = _median(np.where(values == 0, np.nan, np.abs(values)))
        knee[numbers] = np.where(typical > 0, np.maximum(typical, 1 / _HUGE), 0)
        values = np.arcsinh(values / np.where(typical > 0, knee[numbers], 1))
        deviation = np.nanstd(values, axis=0)
        scale[numbers] = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 0)
    fill[numbers] = np.nanmean(values, axis=0)
    if standardize or centre:
        shift[numbers] = fill[numbers]
    return Encoder(columns, codes, pivot, knee, fill, shift, scale)


def commonest_categories(feature: Feature, values: Floats) -> list[int]:
    """The codes that get a one-hot column: those in `values`, up to a limit that keeps the matrix small."""
    counts = category_counts(feature, values)
    return sorted(int(code) for code in np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES] if counts[code])


def category_counts(feature: Feature, values: Floats) -> Ints:
    return np.bincount(values[values >= 0].astype(np.intp), minlength=len(feature.categories))


def _median(values: Floats) -> Floats:
    """The mean of each column's middle three or four values, so that it reveals no single row."""
    ordered, counts = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
    middle = ((counts + np.array([[-3], [-1], [0], [2]])) // 2).clip(0, (counts - 1).clip(0))
    return np.asarray(np.take_along_axis(ordered, middle, axis=0).mean(axis=0))
