"""scikit-learn's sigmoid, isotonic and temperature calibration, applied to a classifier's score.

Until version 1.9 a calibrator takes the classifier's decision function, or its probabilities if it has none.
Since 1.10 it prefers the probabilities, and the sigmoid then takes their log-odds.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from treegraft_models.documents import Json, Score
from treegraft_models.errors import ModelError, unreadable
from treegraft_models.readers.scikit.objects import EPSILON, Responses, version

_TOLERANCE = 1e-6
_MAX_KNOTS = 50_000


def calibrate(calibrator: Any, fit: Any, responses: Responses) -> Score:
    """The score of `fit`, which is one of the CalibratedClassifierCV's `calibrated_classifiers_`."""
    on_logits, (prediction, decision) = version(calibrator) >= (1, 10), responses
    score = (prediction or decision) if on_logits else (decision or prediction)
    assert score is not None
    outputs, maps = len(score.base), fit.calibrators
    if score.calibration or (score.link == "logistic" and outputs > 1):
        raise unreadable("a calibration of probabilities that are clipped or rescaled first")

    def lifted(p: Any) -> Any:
        return np.clip(p, EPSILON, 1 - EPSILON) if on_logits else p + 1e-12

    def platt(slope: float, shift: float, p: Any) -> Any:
        return 1 / (1 + np.exp(-slope * (np.log(lifted(p) / (1 - lifted(p))) if on_logits else p) - shift))

    def tempered(power: float, p: Any) -> Any:
        return lifted(p) ** power if outputs > 1 else 1 / (1 + (lifted(1 - p) / lifted(p)) ** power)

    if fit.method == "isotonic":
        curves = [{"x": one.X_thresholds_.tolist(), "y": one.y_thresholds_.tolist()} for one in maps]
    elif fit.method == "sigmoid":
        slopes, shifts = [-float(one.a_) for one in maps], [-float(one.b_) for one in maps]
        if score is decision or (not on_logits and score.link == "identity"):
            return score.rescaled(slopes, shifts).linked("logistic")
        curves = _tabulate([partial(platt, *pair) for pair in zip(slopes, shifts, strict=True)])
    elif fit.method == "temperature":
        power = float(maps[0].beta_)
        if score is decision:
            return score.linked("logistic", 2 * power) if outputs == 1 else score.linked("softmax", power)
        curves = _tabulate([partial(tempered, power)] * outputs)
    else:
        raise unreadable("the calibration", fit.method)
    # Rescaling turns a forest's counts into the shares that the curves take.
    return replace(score.rescaled([1.0] * outputs), calibration=curves)


def _tabulate(maps: list[Callable[[Any], Any]]) -> list[Json]:
    """Monotonic maps of probabilities as curves, with knots so close that no share is off by 2e-6."""
    # Several outputs are divided by their sum, and one of them maps a probability of at least 1 / outputs.
    least_sum = 1.0 if len(maps) == 1 else min(one(np.array([1 / len(maps), 1])).min() for one in maps)
    return [_curve(one, least_sum / len(maps)) for one in maps]


def _curve(function: Callable[[Any], Any], floor: float) -> Json:
    """Halve each interval until a line is within the tolerance, relative to its value or to `floor`."""
    x = np.union1d(np.linspace(0, 1, 17), [EPSILON, 1 - EPSILON])
    while floor and len(x) <= _MAX_KNOTS:
        y, inside = function(x), x[:-1] + np.diff(x) * np.array([[1 / 3], [2 / 3]])
        errors = np.abs(np.interp(inside, x, y) - function(inside)).max(axis=0)
        coarse = errors > _TOLERANCE / 2 * np.minimum(y[:-1], y[1:]).clip(floor)
        if len(finer := np.union1d(x, (x[:-1] + x[1:])[coarse] / 2)) == len(x):
            return {"x": x.tolist(), "y": y.tolist()}
        x = finer
    raise ModelError("The calibration is too steep to be read. Use method='isotonic'.")
