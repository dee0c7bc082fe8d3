"""Prediction intervals for a quantity, from a model's errors on held-out rows (conformal prediction)."""

import math
from dataclasses import dataclass

import numpy as np

from core.numerics.arrays import Floats
from core.predictors.parts import Part
from core.predictors.scores import Curve

_OUTLIER = 5  # Errors are clipped at this many times a large one before their growth is fitted.
_GROWTH_SPREAD = 0.3  # the prior deviation of the errors' log size, per deviation of the predictions


@dataclass(frozen=True, eq=False)
class Intervals:
    """An interval is the prediction ± a quantile of `errors`, times `growth` at the prediction.

    `errors` are the sorted absolute held-out errors, each divided by its growth. No end is below `lowest`.
    A fleet's errors are also divided by `scale`, a function of the row that says how uncertain its site is.
    """

    errors: Floats
    growth: Curve
    lowest: float | None = None
    scale: Part | None = None

    def __call__(self, values: Floats, level: float, x: Floats | None = None) -> Floats:
        """Return (rows, 2), the lower and upper ends for `values` (rows,), or NaN with too few errors.

        Only a fleet's intervals need `x`, the rows that were predicted.
        """
        reach = self.quantile(level) * self.spread(values, x)
        ends = np.column_stack([values - reach, values + reach])
        return ends if self.lowest is None else ends.clip(self.lowest)

    def spread(self, values: Floats, x: Floats | None) -> Floats:
        """Return the relative size of each row's error."""
        growth = np.interp(values, *self.growth)
        if self.scale is None:
            return growth
        assert x is not None
        return growth * self.scale(x)[:, 0]

    def can_estimate(self, level: float) -> bool:
        return len(self.errors) >= labels_needed(level)

    def shortfall(self, level: float) -> str | None:
        """Return a warning if there were too few labels to measure this level."""
        if self.can_estimate(level):
            return None
        return (
            f"There are no intervals: a level of {level:g} needs {labels_needed(level):,} held-out labels, "
            f"and the model has {len(self.errors):,}. Label more rows, or lower `level`."
        )

    def quantile(self, level: float) -> float:
        """A new error is equally likely to have any of the n + 1 ranks among the n that were seen."""
        if not self.can_estimate(level):
            return math.nan
        rank, ends = level * (len(self.errors) + 1), np.append(0, self.errors)
        interpolated = np.interp(rank, np.arange(len(ends)), ends)
        # The cap stops one outlier at the next rank from widening every interval.
        return float(min(interpolated, 2 * ends[int(rank + 1e-9)] or np.inf))


def labels_needed(level: float) -> int:
    return max(math.ceil(level / (1 - level) - 1e-9), 1)


def fit_intervals(y: Floats, held_out: Floats, scales: Floats | float = 1.0) -> Intervals:
    """Fit prediction intervals. Errors may grow with the prediction, as they do for a skewed label.

    `scales` are the sizes that the rows' errors are expected to have for other reasons.
    """
    from scipy.optimize import minimize_scalar  # Predicting needs none of it, and it is slow to import.

    errors = np.abs(y - held_out) / scales
    if len(y) < 3 or not held_out.std() or not errors.any():
        return Intervals(np.sort(errors), Curve(np.zeros(1), np.ones(1)))
    usual = errors.clip(max=_OUTLIER * np.quantile(errors, 0.8) or np.inf)
    places = ((held_out - held_out.mean()) / held_out.std()).clip(-3, 3)

    def cost(rate: float) -> float:
        """The negative log posterior of Laplace errors whose size is proportional to exp(rate · place)."""
        size = np.mean(usual * np.exp(-rate * places))
        return float(len(y) * np.log(size) + rate * places.sum() + (rate / _GROWTH_SPREAD) ** 2 / 2)

    grid = np.linspace(places.min(), places.max(), 9)
    rate = minimize_scalar(cost, bounds=(-1, 1)).x
    growth = Curve(held_out.mean() + grid * held_out.std(), np.exp(rate * grid))
    return Intervals(np.sort(errors / np.interp(held_out, *growth)), growth)
