"""Calibrate a model on held-out predictions: a softmax slope for classes, or intervals for regression."""

import numpy as np
from scipy.optimize import minimize_scalar

from core.numerics.arrays import Floats, Ints
from core.predictors.intervals import Intervals
from core.predictors.scores import Curve

_OUTLIER = 5  # Errors are clipped at this many times a large one before their growth is fitted.
_GROWTH_SPREAD = 0.3  # the prior deviation of the errors' log size, per deviation of the predictions


def fit_slope(y: Ints, scores: Floats, usual: float, spread: float) -> float:
    """The most probable slope in softmax(slope · scores), given held-out scores, of which there may be none.

    The prior is log-normal around `usual`, and `spread` is the deviation of its logarithm.
    """
    leads = scores - scores.max(axis=1, keepdims=True)
    true_lead = leads[np.arange(len(y)), y].sum()

    def cost(shift: float) -> float:
        slope = usual * np.exp(shift)
        loss = np.log(np.exp(slope * leads).sum(axis=1)).sum() - slope * true_lead
        return float(loss + (shift / spread) ** 2 / 2)

    return float(usual * np.exp(minimize_scalar(cost, bounds=(-4, 3), options={"xatol": 1e-3}).x))


def fit_intervals(y: Floats, held_out: Floats, scales: Floats | float = 1.0) -> Intervals:
    """Fit prediction intervals. Errors may grow with the prediction, as they do for a skewed label.

    `scales` are the sizes that the rows' errors are expected to have for other reasons.
    """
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
