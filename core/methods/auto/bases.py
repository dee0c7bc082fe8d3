"""Explicit features for linear models. Unlike a kernel's points, they hold no row."""

from dataclasses import dataclass, replace

import numpy as np

from core.data.disclosure import FEWEST_ROWS, is_sparse
from core.data.encoding import Encoder, fit_encoder
from core.data.rows import Rows
from core.numerics.arrays import Floats, Ints
from core.predictors.parts import Chain, Clip, Linear, Link

_ONE_HOT_SCALE = 1.4  # gives a category about the variance of a standardised number
FARTHEST, _FARTHEST_AMOUNT = 4, 8  # in standard deviations; effects are flat beyond
_FEWEST_COUNTS, _SAME_UNIT, _IDF_POWER = 20, 10, 0.4  # see `_with_counts`
_PIECES, _MOST_COLUMNS = 5, 600  # of a spline at least, and of all the splines together


@dataclass(frozen=True, eq=False)
class Basis:
    """`part` gives a column for each of `features`. `scale` is the prior deviation of its coefficient."""

    part: Chain
    features: Ints
    scale: Floats

    def __call__(self, x: Floats) -> Floats:
        return self.part(x) * self.scale

    def linear(self, coefficients: Floats) -> Chain:
        """The function self(x) · coefficients."""
        weights = self.scale[:, None] * coefficients
        return Chain((*self.part.parts, Linear(weights, np.zeros(weights.shape[1]))))


def standardizer(rows: Rows) -> Encoder:
    """One-hot categories, and standardised numbers whose long tails are compressed."""
    encoder = fit_encoder(rows.features, _anonymous(rows), standardize=True)
    return replace(encoder, scale=np.where(encoder.codes < 0, encoder.scale, _ONE_HOT_SCALE))


def _with_counts(encoder: Encoder, x: Floats) -> Encoder:
    """Weigh counts, such as those of words, by tf-idf. They are many columns, mostly 0, that share a unit."""
    values = np.nan_to_num(x[:, encoder.columns])
    counts = (encoder.knee > 0) & (values.min(axis=0, initial=1) == 0)
    if (sparse := counts & (encoder.pivot == 0)).sum() < _FEWEST_COUNTS:
        return encoder
    unit, frequency = np.median(encoder.knee[sparse]), ((values > 0).sum(axis=0) + 1) / len(x)
    counts &= (unit / _SAME_UNIT < encoder.knee) & (encoder.knee < unit * _SAME_UNIT)
    changes = {"pivot": 0, "centre": 0, "fill": 0, "knee": unit, "scale": frequency**-_IDF_POWER}
    return replace(encoder, **{k: np.where(counts, new, getattr(encoder, k)) for k, new in changes.items()})


def make_bases(rows: Rows) -> list[Basis]:
    """A linear basis, and splines. For classes it has rows of unit length, which ignores a text's length."""
    encoder = _with_counts(standardizer(rows), rows.x)
    curves = splines(encoder, value_ranges(encoder, rows.x), max(round(len(rows) ** 0.4), _PIECES))
    directions = Basis(Chain((encoder, Link("unit_length"))), encoder.columns, np.ones(len(encoder.columns)))
    return [directions if rows.classes else amounts(rows), curves]


def value_ranges(encoder: Encoder, x: Floats) -> Floats:
    """(2, outputs): the encoded values' ends, rounded outward to whole standard deviations."""
    z = encoder(x)
    ends = np.floor(z.min(axis=0, initial=-1)), np.ceil(z.max(axis=0, initial=1))
    return np.array(ends).clip(-FARTHEST, FARTHEST)


def splines(encoder: Encoder, ends: Floats, pieces: int = _PIECES) -> Basis:
    """Linear splines: each number is clipped to each of `pieces` equal parts of its range."""
    numbers = encoder.codes < 0
    counts = np.where(numbers, np.clip(_MOST_COLUMNS // max(numbers.sum(), 1), 1, pieces), 1)
    columns = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    width = ((ends[1] - ends[0]) / counts)[columns]
    low = ends[0, columns] + width * (np.arange(len(columns)) - np.searchsorted(columns, columns))
    part = Chain((encoder, Clip(columns, low, low + width)))
    return Basis(part, encoder.columns[columns], np.sqrt(counts[columns]) ** 0.7)


def amounts(rows: Rows) -> Basis:
    """Standardised numbers with their tails as they are: a quantity is often proportional to a feature."""
    encoder = fit_encoder(rows.features, _anonymous(rows), standardize=False)
    deviation = encoder(rows.x).std(axis=0) * (len(rows) >= FEWEST_ROWS)
    scale = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 0)
    encoder = replace(encoder, scale=np.where(encoder.codes < 0, scale, _ONE_HOT_SCALE))
    limit = np.full(len(scale), float(_FARTHEST_AMOUNT))
    clip = Clip(np.arange(len(scale), dtype=np.int32), -limit, limit)
    return Basis(Chain((encoder, clip)), encoder.columns, np.ones(len(scale)))


def _anonymous(rows: Rows) -> Floats:
    """The rows without the numbers that too few of them have, and with one row for every category."""
    x = np.where(is_sparse(rows.x), np.nan, rows.x)
    sizes = np.array([len(feature.categories) for feature in rows.features])
    codes = np.arange(min(sizes.max(initial=0), _MOST_COLUMNS))[:, None]
    return np.vstack([x, np.where(codes < sizes, codes, np.nan)])
