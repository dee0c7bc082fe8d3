"""Prediction intervals for a quantity, from a model's errors on held-out rows (conformal prediction)."""

import math
from dataclasses import dataclass

import numpy as np

from core.numerics.arrays import Floats
from core.predictors.scores import Curve


@dataclass(frozen=True, eq=False)
class Intervals:
    """An interval is the prediction ± a quantile of `errors`, times `growth` at the prediction.

    `errors` are the sorted absolute held-out errors, each divided by its growth. No end is below `lowest`.
    """

    errors: Floats
    growth: Curve
    lowest: float | None = None

    def __call__(self, values: Floats, level: float) -> Floats:
        """Return (rows, 2), the lower and upper ends for `values` (rows,), or NaN with too few errors."""
        reach = self.quantile(level) * np.interp(values, *self.growth)
        ends = np.column_stack([values - reach, values + reach])
        return ends if self.lowest is None else ends.clip(self.lowest)

    def can_estimate(self, level: float) -> bool:
        return len(self.errors) >= labels_needed(level)

    def shortfall(self, level: float) -> str | None:
        """A warning, if there were too few labels to measure this level."""
        if self.can_estimate(level):
            return None
        return (
            f"There are no intervals: a level of {level:g} needs {labels_needed(level):,} held-out labels, "
            f"and the model has {len(self.errors):,}. Label more rows, or lower `level`."
        )

    def quantile(self, level: float) -> float:
        """A new error is equally likely to fall in any of the n + 1 gaps among the n that were seen."""
        if not self.can_estimate(level):
            return math.nan
        rank, ends = level * (len(self.errors) + 1), np.append(0, self.errors)
        interpolated = np.interp(rank, np.arange(len(ends)), ends)
        # The cap stops one outlier at the next rank from widening every interval.
        return float(min(interpolated, 2 * ends[int(rank + 1e-9)] or np.inf))


def labels_needed(level: float) -> int:
    return max(math.ceil(level / (1 - level) - 1e-9), 1)
