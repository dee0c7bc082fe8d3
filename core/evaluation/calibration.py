"""How sure a model should be, from held-out predictions: a slope for classes, intervals for a quantity."""

import numpy as np
from scipy.optimize import minimize_scalar

from core.numerics.arrays import Floats, Ints
from core.predictors.intervals import Intervals
from core.predictors.scores import Curve

_WILD = 10  # times the usual error, beyond which one says no more about their growth
_GROWTH_SPREAD = 0.3  # of the logarithm of errors' growth, for each deviation of the predictions


def fit_slope(y: Ints, scores: Floats, usual: float, spread: float) -> float:
    """The most probable slope in softmax(slope · scores), given held-out scores, of which there may be none.

    The prior is log-normal around `usual`, and `spread` is the deviation of its logarithm.
    """
    leads = scores - scores.max(axis=1, keepdims=True)
    true_lead = leads[np.arange(len(y)), y].sum()

    def cost(shift: float) -> float:
        slope = usual * np.exp(shift)
        return float(
            np.log(np.exp(slope * leads).sum(axis=1)).sum() - slope * true_lead + (shift / spread) ** 2 / 2
        )

    return float(usual * np.exp(minimize_scalar(cost, bounds=(-4, 3), options={"xatol": 1e-3}).x))


def fit_intervals(y: Floats, held_out: Floats, scales: Floats | float = 1.0) -> Intervals:
    """From labels and held-out predictions. Errors may grow with the prediction, as a skewed label's do.

    `scales` are the sizes that the rows' errors are expected to have for other reasons.
    """
    errors = np.abs(y - held_out) / scales
    if len(y) < 3 or not held_out.std() or not errors.any():
        return Intervals(np.sort(errors), Curve(np.zeros(1), np.ones(1)))
    usual = errors.clip(max=_WILD * np.quantile(errors, 0.8) or np.inf)
    places = ((held_out - held_out.mean()) / held_out.std()).clip(-3, 3)

    def cost(rate: float) -> float:
        """Of Laplace errors whose size is proportional to exp(rate · place)."""
        size = np.mean(usual * np.exp(-rate * places))
        return float(len(y) * np.log(size) + rate * places.sum() + (rate / _GROWTH_SPREAD) ** 2 / 2)

    grid = np.linspace(places.min(), places.max(), 9)
    growth = Curve(
        held_out.mean() + grid * held_out.std(), np.exp(minimize_scalar(cost, bounds=(-1, 1)).x * grid)
    )
    return Intervals(np.sort(errors / np.interp(held_out, *growth)), growth)
