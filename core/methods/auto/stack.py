"""Fit the views to a task's labels, with two models of its own among them, and calibrate the result."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from core.data.rows import Rows
from core.evaluation.folds import deal_folds
from core.methods.auto.learners import forest, ridge
from core.methods.auto.outliers import excess
from core.methods.auto.priors import PRIORS, Priors
from core.methods.auto.regression import Design, Posterior, Regression, row_weights
from core.methods.auto.views import Views
from core.numerics.arrays import Floats, Ints
from core.predictors.parts import TARGET, Chain, Credit, Linear, Link, Part, Sum

_HELD_OUT_ROWS = 1000  # enough to calibrate by, so a large task needs only some of its folds
_RIDGE_ROWS = 2000  # beyond these, the regression's own bases learn the rest
_OUTLIER_ROUNDS, _MOST_FOR_OUTLIERS = 6, 50  # among more labels, one outlier matters little
_LEAST_FREQUENCY, _LEAST_KNEE = 0.02, 0.1  # so that an estimate just below 0 is not taken to be impossible
_SLOPE_DEVIATION, _INTERCEPT_DEVIATION = 0.15, 0.04  # of the calibration's prior, on the log scale


def fit_stack(views: Views, rows: Rows, trees: int, seed: int) -> tuple[Part, Ints, Floats]:
    """Return the predictor, the rows that were held out in turn, and the predictions for those."""
    of_sources, folds = views.design(rows.x), deal_folds(rows, seed)
    for _ in range(_OUTLIER_ROUNDS):
        design = of_sources.with_views(cross_fit(views, rows, trees, seed))
        posterior = Regression(views.predictors, design, rows).posterior(PRIORS)
        tested, held_out = _hold_out(views, design, rows, folds)
        if rows.classes or len(rows) > _MOST_FOR_OUTLIERS:
            break
        if not (beyond := excess(rows.y[tested] - held_out[:, 0])).any():
            break
        rows = replace(rows, y=rows.y - np.bincount(tested, beyond, len(rows)))

    own = own_models(views, rows, trees, seed)
    own += [basis.linear(slopes) for basis, slopes in zip(views.bases, posterior.slopes, strict=True)]
    parts = (*views.parts, *(Credit(part, (TARGET,)) for part in own))
    total = Sum(parts, (*posterior.weights.tolist(), *[1.0] * len(views.bases)), posterior.bias)
    if not rows.classes:
        return total, tested, held_out
    link = _calibrated(prior_link(posterior, PRIORS), posterior.level, held_out, rows.take(tested))
    return Chain((total, *link.parts)), tested, link(held_out)


def own_models(views: Views, rows: Rows, trees: int, seed: int) -> list[Part]:
    """A forest and a ridge regression of how the labels depart from their mean."""
    mean = rows.target.outputs(rows.y).mean(axis=0)
    by_trees = Sum((forest(rows, trees, seed, most_leaves=1000),), (1.0,), -mean)
    return [by_trees, ridge([rows.sample(_RIDGE_ROWS, seed)], views.bases[:2])]


def cross_fit(views: Views, rows: Rows, trees: int, seed: int) -> Floats:
    """(2, rows, outputs): the values of `own_models` that were fitted without each row's fold."""
    folds, values = deal_folds(rows, seed), np.zeros((2, len(rows), rows.target.width))
    for fold in range(folds.max() + 1 if folds.any() else 0):
        models = own_models(views, rows.take(folds != fold), trees // 4, seed + 1 + fold)
        values[:, folds == fold] = [model(rows.x[folds == fold]) for model in models]
    return values


def prior_link(posterior: Posterior, priors: Priors) -> Chain:
    """From estimates of probabilities, which may stray outside 0 to 1, to probabilities.

    Well above its knee an estimate is kept. Its log odds then move away from those of the task's level.
    """
    fading, width = np.exp(-np.exp(priors.fading) * posterior.closeness), len(posterior.level)
    level = posterior.level.clip(_LEAST_FREQUENCY / width)
    knee = (_LEAST_KNEE + np.exp(priors.knee) * fading) * level.clip(_LEAST_FREQUENCY, 1 / width)
    slope = np.exp(priors.sharpening * fading)
    line = Linear(slope * np.eye(width), slope * np.log(knee / level) + np.log(level))
    return Chain((Linear(np.diag(1 / knee), np.zeros(width)), Link("log_softplus"), line, Link("softmax")))


def _hold_out(views: Views, design: Design, rows: Rows, folds: Ints) -> tuple[Ints, Floats]:
    """Some rows, and their estimates by regressions that leave out their folds."""
    tested, estimates = np.empty(0, np.intp), np.empty((0, rows.target.width))
    for fold in range(folds.max() + 1 if folds.any() else 0):
        if len(tested) < _HELD_OUT_ROWS:
            regression = Regression(views.predictors, design.take(folds != fold), rows.take(folds != fold))
            tested = np.append(tested, np.flatnonzero(folds == fold))
            estimates = np.vstack([estimates, regression.posterior(PRIORS)(design.take(folds == fold))])
    return tested, estimates


def _calibrated(link: Chain, level: Floats, estimates: Floats, rows: Rows) -> Chain:
    """The link with the slope and the intercepts that are most probable, given held-out estimates."""
    *start, line, last = link.parts
    assert isinstance(line, Linear)
    centre, weights = np.log(level.clip(_LEAST_FREQUENCY / len(level))), row_weights(rows)[:, None]
    scores, truth = Chain((*start, line))(estimates) - centre, rows.target.outputs(rows.y)
    # The intercepts are expected to undo the change that the link makes to the mean of the estimates.
    before, after = (each.sum(axis=0).clip(0) + 1 for each in (estimates, link(estimates)))
    expected = np.append(0, np.log(before / after))
    deviations = np.append(_SLOPE_DEVIATION, np.full(len(level), _INTERCEPT_DEVIATION))

    def cost(change: Floats) -> tuple[float, Floats]:
        logs = log_softmax(np.exp(change[0]) * scores + centre + change[1:], axis=1)
        errors, pull = weights * (np.exp(logs) - truth), (change - expected) / deviations**2
        gradient = np.append(np.exp(change[0]) * np.vdot(errors, scores), errors.sum(axis=0))
        return (change - expected) @ pull / 2 - np.vdot(weights * truth, logs), gradient + pull

    found = minimize(cost, expected, jac=True, method="L-BFGS-B").x
    slope = np.exp(found[0])
    return Chain(
        (*start, Linear(slope * line.weights, slope * (line.bias - centre) + centre + found[1:]), last)
    )
