"""Recalibration: keep the sources' average prediction p, and fit only an intercept a and a slope b.

    two classes    logit P(positive) = a + b · logit p(positive)
    more classes   P = softmax(a + b · log p), with an intercept for each class
    regression     value = a + b · p

The fit is the posterior mode under Student priors around no change. Their heavy tails keep a few labels
from moving the fit far, but allow a clear difference, such as another unit.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from core.data.rows import Rows
from core.evaluation.estimates import Sample
from core.evaluation.folds import deal_folds
from core.evaluation.held_out import cross_predict
from core.evaluation.positive import positive_class
from core.methods.events import recalibrate_hazards
from core.methods.mixture import average
from core.methods.params import RecalibrateParams
from core.methods.results import Method, Needs, SourceUse, Trained
from core.numerics.arrays import Floats
from core.numerics.progress import Progress
from core.predictors.intervals import fit_intervals
from core.predictors.model import Model
from core.predictors.parts import Chain, Clip, Linear, Link, softmax
from core.sources.alignment import AlignedSource

# The priors' scales: of the shift at the mean prediction, in log-odds or residual standard deviations, and
# of the slope. On a tuning draw of the accuracy benchmark, no others lowered the test loss by 1%.
_SHIFT_SCALE, _SLOPE_SCALE = 1.5, 0.4
_DEGREES_OF_FREEDOM = 3
# A tree may predict 0, which has no logarithm.
_LEAST_PROBABILITY = 1e-4
_LOGARITHM = Link("log_softplus", knee=_LEAST_PROBABILITY / 50)  # exact this far above its knee
_FEWEST_QUANTITIES = 3  # a line through fewer leaves no residual


def _train(
    task: Rows, sources: Sequence[AlignedSource], params: RecalibrateParams, progress: Progress
) -> Trained:
    progress(0.0, "recalibrating the sources")
    recalibrate = recalibrate_hazards if task.target.kind == "event" else _recalibrate
    model, refit, intercept, slope = recalibrate(task, sources, params)
    uses = [SourceUse(source.name, source.version, 1 / len(sources)) for source in sources]
    fitted = params.model_dump() | {"intercept": intercept, "slope": slope}
    return Trained(model, refit, fitted, uses, target_weight=0.0)


def _recalibrate(
    task: Rows, sources: Sequence[AlignedSource], params: RecalibrateParams
) -> tuple[Model, Callable[[Rows], Model], float | list[float], float]:
    base = average(task, sources)
    bounds = np.full((2, base.target.width), [[_LEAST_PROBABILITY], [1 - _LEAST_PROBABILITY]])
    clip = Clip(np.arange(base.target.width, dtype=np.int32), *bounds)
    to_scores = (clip, _LOGARITHM) if base.classes else ()
    from_scores = (Link("softmax"),) if base.classes else ()

    def scored(rows: Rows) -> Rows:
        """Return the labelled rows, with the average's scores in place of their features."""
        rows = rows.labelled().under(base.features, base.target)
        return replace(rows, x=Chain((base.predictor, *to_scores))(rows.x))

    def with_line(line: Linear) -> Model:
        return replace(base, predictor=Chain((base.predictor, *to_scores, line, *from_scores)))

    model = with_line(line := fit_line(rows := scored(task), params.slope))
    if not base.classes:
        folds = deal_folds(rows, params.seed)
        held_out = cross_predict(rows, folds, lambda seen, x: fit_line(seen, params.slope)(x))
        model = replace(model, intervals=fit_intervals(rows.y, held_out[:, 0]))
    intercept, slope = _intercept(rows, line.bias), float(line.weights[0, 0])
    return model, lambda rows: with_line(fit_line(scored(rows), params.slope)), intercept, slope


def fit_line(rows: Rows, fixed_slope: float | None) -> Linear:
    """Fit the map from scores to recalibrated scores. `rows.x` has a score for each output."""
    width, usual_slope = rows.target.width, 1.0 if fixed_slope is None else fixed_slope
    # A site's first labels are often all cases, and then do not show how common cases are.
    if len(np.unique(rows.y)) < 2 if rows.classes else len(rows) < _FEWEST_QUANTITIES:
        return Linear(usual_slope * np.eye(width), np.zeros(width))
    unit = 1.0 if rows.classes else _residual_deviation(rows.x[:, 0], rows.y)
    truth, centre = rows.target.outputs(rows.y), rows.x.mean(axis=0)
    # The unknowns are each output's shift and the slope's change, both as they move a score, in `unit`s.
    spread = float((rows.x - centre).std()) or unit
    deviations = (rows.x - centre) / spread
    # Two classes' shifts are each half of the change in log-odds.
    scales = np.append(np.full(width, _SHIFT_SCALE / min(width, 2)), _SLOPE_SCALE * spread / unit)
    errors = (truth - (softmax(rows.x) if rows.classes else rows.x))[:, -1]
    weight = Sample(np.ones(len(rows)), rows.group_numbers).effective_size(errors) / len(rows)

    def cost(unknowns: Floats) -> tuple[float, Floats]:
        scores = usual_slope * rows.x + unit * (unknowns[:-1] + unknowns[-1] * deviations)
        if rows.classes:
            loss, residuals = -(truth * log_softmax(scores, axis=1)).sum(), softmax(scores) - truth
        else:
            residuals = (scores - truth) / unit
            loss = np.square(residuals).sum() / 2
        gradient = np.append(residuals.sum(axis=0), (residuals * deviations).sum())
        tails = _DEGREES_OF_FREEDOM * scales**2 + unknowns**2
        penalty = (_DEGREES_OF_FREEDOM + 1) / 2 * np.log(tails).sum()
        return weight * loss + penalty, weight * gradient + (_DEGREES_OF_FREEDOM + 1) * unknowns / tails

    # A negative slope would turn the sources' ranking upside down.
    limits = [(None, None)] * width + [(-spread / unit, None) if fixed_slope is None else (0, 0)]
    found = minimize(cost, np.zeros(width + 1), jac=True, bounds=limits, method="L-BFGS-B", tol=1e-12).x
    change = unit * found[-1] / spread
    return Linear(max(usual_slope + change, 0) * np.eye(width), unit * found[:-1] - change * centre)


def _residual_deviation(predictions: Floats, y: Floats) -> float:
    """Return the standard deviation around the least-squares line, but never 0."""
    design = np.column_stack([np.ones(len(y)), predictions - predictions.mean()])
    residuals = y - design @ np.linalg.lstsq(design, y)[0]
    return max(float(np.sqrt(residuals @ residuals / (len(y) - 2))), 1e-6 * float(np.abs(y).max())) or 1.0


def _intercept(rows: Rows, bias: Floats) -> float | list[float]:
    """For two classes, give it in the log-odds of the positive class, or else of the second."""
    if len(bias) != 2:
        return list((bias - bias.mean()).tolist()) if rows.classes else float(bias[0])
    log_odds = float(bias[1] - bias[0])
    return -log_odds if positive_class(rows.classes, rows.positive) == 0 else log_odds


RECALIBRATE = Method(RecalibrateParams, _train, lambda params: Needs(a_source=True, rescales=True))
