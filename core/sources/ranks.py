"""Calibrate a source whose sum only orders rows, as a points score does, on a task's labels.

The sum is standardised to z, either as it is or by its normal scores, whichever fits the labels better. Then

    two classes    logit P(second class) = a + b · z
    an event       log cumulative hazard at the horizon = a + b · z, with the same hazard at all times
    a quantity     value = mean + spread · (a + b · z)

with normal priors on a and b, and b positive, so that the source keeps its order.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, ndtri

from core.data.rows import Rows
from core.data.target import Events, Quantity
from core.numerics.arrays import Floats
from core.predictors.scores import Curve
from core.sources.alignment import AlignedSource
from core.sources.model import SourceModel

_KNOTS = 41
_FAR = np.array([0.25, 1, 1000])  # Further knots, in ranges of the sums, keep the order of later rows.
_FAR_Z = np.array([0.5, 1.5, 3])
# A slope of 1 is an AUC of about 0.75, as is usual for a risk score. The priors are weak beside 20 labels.
_PRIOR_MEANS = {"classes": np.array([0, 1.0]), "event": np.array([-1, 0.7]), "quantity": np.array([0, 0.5])}
_PRIOR_DEVIATIONS = np.array([2.0, 1.0])
_LEAST_SLOPE, _LARGEST_LOG_HAZARD = 0.02, 50
_MOST_ROWS = 10_000
_ROUNDING = 1e-3


def only_ranks(model: SourceModel) -> bool:
    return model.members[0].link == "rank"


def as_sum(model: SourceModel) -> SourceModel:
    """The model that predicts a single member's sum, before its link."""
    return SourceModel(model.features, Quantity(), (replace(model.members[0], link="identity"),))


def _sums(source: AlignedSource, x: Floats) -> Floats:
    return as_sum(source.model).predictor(source.mapping, source.typical)(x)[:, 0]


def as_predictions(source: AlignedSource, task: Rows) -> AlignedSource | str:
    """The source, calibrated if it only ranks, or the reason why its scores cannot serve as predictions."""
    if only_ranks(model := source.model):
        return _calibrated(source, task) or "it only ranks rows, and needs the task's labels to calibrate it"
    if is_stated_probability(model):
        return probability_fault(_sums(source, task.sample(_MOST_ROWS, seed=0).x)) or source
    return source


def is_stated_probability(model: SourceModel) -> bool:
    """Whether the model passes one column on as a probability."""
    score = model.linear
    return bool(
        model.classes
        and score
        and len(score.terms) == 1
        and score.link == "identity"
        and not score.calibration
    )


def probability_fault(sums: Floats) -> str | None:
    """Why these scores cannot be probabilities, if they cannot."""
    if not (np.abs(sums - 0.5) > 0.5 + _ROUNDING).any():
        return None
    return (
        f"its score is a probability, but goes from {sums.min():g} to {sums.max():g}; add it "
        "with link=rank for points or link=logistic for log-odds, or convert it with `units`"
    )


def _calibrated(source: AlignedSource, task: Rows) -> AlignedSource | None:
    """None if no row has a label that the source knows."""
    rows = task.labelled().sample(_MOST_ROWS, seed=0)
    if rows.target.kind == "classes":
        rows = rows.take(np.isin(rows.y, source.outputs))
    if not len(rows):
        return None
    sums, usual = _sums(source, rows.x), _sums(source, task.sample(_MOST_ROWS, seed=0).x)
    middle, spread = (0.0, 1.0) if rows.classes else (rows.y.mean(), rows.y.std() or 1.0)
    y = (rows.y == source.outputs[1]).astype(float) if rows.classes else (rows.y - middle) / spread
    if isinstance(rows.target, Events):  # Follow-up is counted in horizons, and ends at 1.
        y = np.where(rows.y > rows.target.horizon, -1, np.maximum(rows.y / rows.target.horizon, -1))

    fits = [(*_fit(np.interp(sums, *scale), y, rows.target.kind), scale) for scale in _scales(usual)]
    # If neither scale rises with the labels, take the normal score, on which screening best sees a reversal.
    rising = [fit for fit in fits if fit[1][1] > _LEAST_SLOPE]
    _, (a, b), (knots, z) = min(rising or fits[-1:], key=lambda fit: fit[0])
    curve = Curve(knots, expit(a + b * z) if rows.classes else middle + spread * (a + b * z))
    if rows.target.kind == "event":
        risks = -np.expm1(-np.exp((a + b * z).clip(max=_LARGEST_LOG_HAZARD)))
        curve = Curve(knots, risks if source.outputs[1] else 1 - risks)
    model = replace(
        source.model, members=(replace(source.model.members[0], link="identity", calibration=(curve,)),)
    )
    return replace(source, source=replace(source.source, model=model))


def _scales(sums: Floats) -> list[Curve]:
    """Two maps from a sum to z: its standard score, and its normal score."""
    ordered = np.sort(sums)
    places = np.linspace(0, len(ordered) - 1, _KNOTS).round().astype(int)
    inner = np.unique(ordered[places])
    normal = ndtri((ordered.searchsorted(inner) + ordered.searchsorted(inner, "right")) / (2 * len(ordered)))
    width = inner[-1] - inner[0] or 1.0

    def extended(values: Floats, steps: Floats) -> Floats:
        return np.concatenate([values[0] - steps[::-1], values, values[-1] + steps])

    knots = extended(inner, width * _FAR)
    return [Curve(knots, (knots - sums.mean()) / (sums.std() or 1.0)), Curve(knots, extended(normal, _FAR_Z))]


def _fit(z: Floats, y: Floats, kind: str) -> tuple[float, Floats]:
    """The least cost, and the intercept and slope that have it."""
    design = np.column_stack([np.ones(len(z)), z])

    def cost(line: Floats) -> tuple[float, Floats]:
        scores, prior = design @ line, (line - _PRIOR_MEANS[kind]) / _PRIOR_DEVIATIONS
        if kind == "classes":
            loss, residuals = (np.logaddexp(0, scores) - y * scores).sum(), expit(scores) - y
        elif kind == "event":
            expected = np.abs(y) * np.exp(scores.clip(max=_LARGEST_LOG_HAZARD))
            loss, residuals = (expected - (y > 0) * scores).sum(), expected - (y > 0)
        else:
            loss, residuals = np.square(scores - y).sum(), 2 * (scores - y)
        return loss + prior @ prior / 2, residuals @ design + prior / _PRIOR_DEVIATIONS

    found = minimize(cost, _PRIOR_MEANS[kind], jac=True, bounds=[(None, None), (_LEAST_SLOPE, None)])
    return float(found.fun), found.x
