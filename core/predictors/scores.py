"""The parts of a source's own predictor: terms of a linear score, and the inverse link after any score."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from core.numerics.arrays import Floats, Ints, compiled
from core.predictors.parts import softmax

LinkName = Literal["identity", "logistic", "softmax", "exp", "probit", "cloglog", "rank"]
"""A sum whose link is `rank` only orders rows. It predicts nothing until a task's labels calibrate it."""

NUMBER, LOGARITHM, BETWEEN, CATEGORY, CONSTANT = range(5)
"""The kinds of factor. These numbers are stored."""

LARGEST = 1e50  # of a factor or a product, so that no sum of terms overflows
LARGEST_EXPONENT = 300.0


@dataclass(frozen=True, eq=False)
class Factors:
    """Output j is a function of the value v in column `columns[j]`. With (a, b, c) = numbers[j], it is:

        NUMBER      (v + a − b)^c
        LOGARITHM   (log(v + a) − b)^c
        BETWEEN     1 if a ≤ v < b, else 0
        CATEGORY    1 if v is in set_codes[set_start[j]:set_start[j + 1]], else 0
        CONSTANT    a

    Where v is missing or the function is undefined, it is `fill[j]`.
    """

    columns: Ints
    kinds: Ints
    numbers: Floats
    set_start: Ints
    set_codes: Ints
    fill: Floats

    def __call__(self, x: Floats) -> Floats:
        x = np.ascontiguousarray(x)
        return _factors(x, self.columns, self.kinds, self.numbers, self.set_start, self.set_codes, self.fill)


@compiled
def _factors(
    x: Floats, columns: Ints, kinds: Ints, numbers: Floats, set_start: Ints, set_codes: Ints, fill: Floats
) -> Floats:
    out = np.empty((len(x), len(columns)))
    for row in range(len(x)):
        for j in range(len(columns)):
            value, a, b, c = x[row, columns[j]], numbers[j, 0], numbers[j, 1], numbers[j, 2]
            if np.isnan(value):
                result = np.nan
            elif kinds[j] == CONSTANT:
                result = a
            elif kinds[j] == BETWEEN:
                result = 1.0 * (a <= value < b)
            elif kinds[j] == CATEGORY:
                result = 0.0
                for position in range(set_start[j], set_start[j + 1]):
                    result = max(result, 1.0 * (set_codes[position] == value))
            else:
                value += a
                result = (value if kinds[j] == NUMBER else np.log(value) if value > 0 else np.nan) - b
                if c != 1:
                    result = result**c
            out[row, j] = fill[j] if np.isnan(result) else min(max(result, -LARGEST), LARGEST)
    return out


@dataclass(frozen=True, eq=False)
class Products:
    """Output j is the product of the inputs from `starts[j]` up to the next start."""

    starts: Ints

    def __call__(self, x: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            products = np.multiply.reduceat(x, self.starts, axis=1)
        return np.asarray(np.nan_to_num(products).clip(-LARGEST, LARGEST))


@dataclass(frozen=True, eq=False)
class Blank:
    """Treats each column's number in `missing_values` as missing. NaN there means that it has none."""

    missing_values: Floats

    @property
    def columns(self) -> Ints:
        return np.arange(len(self.missing_values))

    def __call__(self, x: Floats) -> Floats:
        return np.where(x == self.missing_values, np.nan, x)


class Curve(NamedTuple):
    """A piecewise-linear map through the points (x, y), flat past its ends."""

    x: Floats
    y: Floats


@dataclass(frozen=True, eq=False)
class InverseLink:
    """Turns scores into a prediction: the link's inverse, then a calibration curve for each score, if any.

    For a number of `classes` (0 for a quantity) the results are scaled to sum to 1. Two classes may have one
    score, which is for the second.
    """

    link: LinkName
    classes: int
    calibration: tuple[Curve, ...] = ()

    def __call__(self, x: Floats) -> Floats:
        is_single = self.classes == 2 and x.shape[1] == 1
        x = _invert("logistic" if is_single and self.link == "softmax" else self.link, x)
        if self.calibration:
            curves = zip(x.T, self.calibration, strict=True)
            x = np.column_stack([np.interp(scores, *curve) for scores, curve in curves])
        if not self.classes:
            return x
        if is_single:
            return np.hstack([1 - x, x]).clip(0, 1)
        x = x.clip(0)
        totals = x.sum(axis=1, keepdims=True)
        return np.asarray(np.divide(x, totals, out=np.full_like(x, 1 / self.classes), where=totals > 0))


def _invert(link: LinkName, scores: Floats) -> Floats:
    match link:
        case "identity" | "rank":
            return scores
        case "softmax":
            return softmax(scores)
        case "logistic":
            return np.asarray(expit(scores))
        case "probit":
            return np.asarray(ndtr(scores))
    grown = np.exp(scores.clip(max=LARGEST_EXPONENT))
    return np.asarray(grown if link == "exp" else -np.expm1(-grown))
