"""scikit-learn's sigmoid, isotonic and temperature calibration, applied to a classifier's score.

Until version 1.9 a calibrator takes the classifier's decision function, or its probabilities if it has none.
Since 1.10 it prefers the probabilities, and the sigmoid then takes their log-odds.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

from treegraft_models.errors import ModelError
from treegraft_models.readers.scikit.objects import Responses, version
from treegraft_models.scores import Curve, Score

_EPSILON = 2.0**-52
_TOLERANCE = 1e-6
_MAX_KNOTS = 50_000


def calibrate(calibrator: Any, fit: Any, responses: Responses) -> Score:
    """The score of `fit`, which is one of the CalibratedClassifierCV's `calibrated_classifiers_`."""
    on_logits = version(calibrator) >= (1, 10)
    prediction, decision = responses
    score = (prediction or decision) if on_logits else (decision or prediction)
    assert score is not None
    outputs, method, maps = len(score.base), fit.method, fit.calibrators
    if score.calibration or (score.link == "logistic" and outputs > 1):
        raise ModelError(
            "The CalibratedClassifierCV maps probabilities that are clipped or rescaled first, which "
            "cannot be read exactly."
        )

    if method == "isotonic":
        curves = [Curve(each.X_thresholds_.tolist(), each.y_thresholds_.tolist()) for each in maps]
    elif method == "sigmoid":
        slopes, shifts = [-float(each.a_) for each in maps], [-float(each.b_) for each in maps]
        if score is decision or (not on_logits and score.link == "identity"):
            return score.rescaled(slopes, shifts).linked("logistic")
        curves = _tabulate([partial(_platt, on_logits, *pair) for pair in zip(slopes, shifts, strict=True)])
    elif method == "temperature":
        power = float(maps[0].beta_)
        if score is decision:
            return score.linked("logistic", 2 * power) if outputs == 1 else score.linked("softmax", power)
        lift = _clip if on_logits else lambda p: p + 1e-12

        def tempered(p: float) -> float:
            if outputs > 1:
                return math.pow(lift(p), power)
            return _expit(power * math.log(lift(p) / lift(1 - p)))

        curves = _tabulate([tempered] * outputs)
    else:
        raise ModelError(f"The calibration {method!r} is not sigmoid, isotonic or temperature.")
    return replace(score, calibration=curves)


def _clip(p: float) -> float:
    return min(max(p, _EPSILON), 1 - _EPSILON)


def _expit(z: float) -> float:
    return 1 / (1 + math.exp(-z)) if z > -700 else 0.0


def _platt(on_logits: bool, slope: float, shift: float, p: float) -> float:
    return _expit(slope * (math.log(_clip(p) / (1 - _clip(p))) if on_logits else p) + shift)


def _tabulate(maps: Sequence[Callable[[float], float]]) -> list[Curve]:
    """Monotonic maps of probabilities as curves, with knots so close that no share is off by 2e-6."""
    # Several outputs are divided by their sum, and one of them maps a probability of at least 1 / outputs.
    least_sum = 1.0 if len(maps) == 1 else min(each(p) for each in maps for p in (1 / len(maps), 1.0))
    return [_curve(each, least_sum / len(maps)) for each in maps]


def _curve(function: Callable[[float], float], floor: float) -> Curve:
    """Halve each stretch until a line is within the tolerance, relative to its value or to `floor`."""
    curve = Curve([0.0], [function(0.0)])
    knots = [0.0, _EPSILON, *(step / 16 for step in range(1, 16)), 1 - _EPSILON, 1.0]
    stretches = list(pairwise(knots))[::-1]
    while stretches:
        low, high = stretches.pop()
        start, end = curve.y[-1], function(high)
        inside = [low + (high - low) * third / 3 for third in (1, 2)]
        error = max(abs(start + (end - start) * (x - low) / (high - low) - function(x)) for x in inside)
        middle = (low + high) / 2
        if error > _TOLERANCE / 2 * max(min(start, end), floor) and low < middle < high:
            stretches += [(middle, high), (low, middle)]
            continue
        curve.x.append(high)
        curve.y.append(end)
        if len(curve.x) > _MAX_KNOTS or not floor:
            raise ModelError("The calibration is too steep to be read. Use method='isotonic'.")
    return curve
