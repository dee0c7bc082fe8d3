"""Validate predicted risks of an event: discrimination, calibration and net benefit."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from core.evaluation.estimates import Estimate, Sample, Z, wilson
from core.evaluation.outcomes import Outcomes
from core.numerics.arrays import Floats

_THRESHOLDS = np.arange(1, 100) / 100

# A risk of exactly 0 or 1 has no log-odds. It counts as this far from certain, or as the model's most
# extreme other risk if that is closer. A forest of 500 trees cannot tell a smaller risk from 0.
_CERTAINTY_MARGIN = 0.001
_ROUNDING = 1e-12
_ROWS_PER_BIN, _MOST_BINS = 20, 10
_ROC_STEPS = 200


@dataclass(frozen=True)
class Calibration:
    """How predictions agree with outcomes. Ideally `intercept` is 0, and the others are 1.

    The intercept is fitted with the slope fixed at 1. A figure that cannot be estimated is null.
    """

    intercept: Estimate | None
    slope: Estimate | None
    observed_expected: Estimate | None


@dataclass(frozen=True)
class Threshold:
    """The result of flagging each row whose risk is at least `threshold`. A rate of no rows is null."""

    threshold: float
    sensitivity: float | None
    specificity: float | None
    ppv: float | None
    npv: float | None
    flagged: float
    net_benefit: float


def calibrate(outcomes: Outcomes, risks: Floats) -> Calibration:
    """Fit logit P(case) = intercept + logit(risk), and logit P(case) = a + slope · logit(risk)."""
    is_case, known, expected = outcomes.is_case, outcomes.known, float(risks.mean())
    observed = wilson(outcomes.mean(is_case), outcomes.effective_size(is_case))
    ratio = observed.divided_by(expected) if expected > _ROUNDING else None
    doubt = np.minimum(risks, 1 - risks)[known]
    if not np.ptp(is_case[known].astype(int)) or not (doubt > _ROUNDING).any():
        return Calibration(None, None, ratio)
    margin = min(doubt[doubt > _ROUNDING].min(), _CERTAINTY_MARGIN)
    log_odds, ones = logit(risks.clip(margin, 1 - margin)), np.ones(len(risks))
    intercept = _last_coefficient(outcomes, ones[:, None], log_odds)
    cases, others = log_odds[known & is_case], log_odds[known & ~is_case]
    if min(cases.max() - others.min(), others.max() - cases.min()) <= _ROUNDING:
        return Calibration(intercept, None, ratio)  # Without overlap, the likelihood has no maximum.
    scaled = np.column_stack([ones, (log_odds - log_odds.mean()) / log_odds.std()])
    slope = _last_coefficient(outcomes, scaled, 0 * ones).divided_by(float(log_odds.std()))
    return Calibration(intercept, slope, ratio)


def count_certain_errors(outcomes: Outcomes, risks: Floats) -> int:
    """How many rows had an outcome to which the model gave no chance at all."""
    return int((np.where(outcomes.is_case, risks, 1 - risks)[outcomes.known] <= _ROUNDING).sum())


def _last_coefficient(outcomes: Outcomes, x: Floats, offset: Floats) -> Estimate:
    """Fit a logistic regression by maximum likelihood. Return its last coefficient with Wald's interval."""
    is_case, weights = outcomes.is_case, outcomes.weights / outcomes.weights.sum()

    def loss(coefficients: Floats) -> tuple[float, Floats]:
        scores = offset + x @ coefficients
        return weights @ (np.logaddexp(0, scores) - is_case * scores), weights * (expit(scores) - is_case) @ x

    def curvature(coefficients: Floats) -> Floats:
        scores = offset + x @ coefficients
        return np.asarray(x.T * (weights * expit(scores) * expit(-scores)) @ x)

    start = np.zeros(x.shape[1])
    fitted = minimize(loss, start, jac=True, hess=curvature, method="trust-exact", tol=1e-10).x
    covariances = np.linalg.pinv(curvature(fitted))[-1]  # of the last coefficient, given one row
    influence = x @ covariances * (is_case - expit(offset + x @ fitted))
    estimate, reach = float(fitted[-1]), Z * math.sqrt(covariances[-1] / outcomes.effective_size(influence))
    return Estimate(estimate, estimate - reach, estimate + reach)


def tabulate_thresholds(outcomes: Outcomes, risks: Floats, levels: Floats = _THRESHOLDS) -> list[Threshold]:
    """Net benefit is, per row, true positives − false positives × the odds of the threshold."""
    reached = np.searchsorted(levels, risks, "right")
    # The weight of the cases and of the others below each threshold. The last entry is their whole weight.
    missed, cleared, unflagged = (
        np.bincount(reached, weights, len(levels) + 1).cumsum().tolist()
        for weights in (outcomes.weights * outcomes.is_case, outcomes.weights * ~outcomes.is_case, None)
    )
    table = []
    for place, threshold in enumerate(levels.tolist()):
        fn, tn = missed[place], cleared[place]
        tp, fp = missed[-1] - fn, cleared[-1] - tn
        rates = _rate(tp, fn), _rate(tn, fp), _rate(tp, fp), _rate(tn, fn)
        net_benefit = (tp - fp * threshold / (1 - threshold)) / (missed[-1] + cleared[-1])
        table.append(Threshold(threshold, *rates, 1 - unflagged[place] / len(risks), net_benefit))
    return table


def _rate(right: float, wrong: float) -> float | None:
    return right / (right + wrong) if right + wrong else None


def calibration_points(outcomes: Outcomes, risks: Floats) -> list[tuple[float, float, int]]:
    """For bins of about equal size: the mean risk, the share of cases and the effective number of rows."""
    count = min(max(int(outcomes.known.sum()) // _ROWS_PER_BIN, 2), _MOST_BINS)
    _, ranks, ties = np.unique(risks, return_inverse=True, return_counts=True)
    bins = ((ties.cumsum() - ties / 2) * count // len(risks))[ranks]  # Equal risks share one.
    is_case, points = outcomes.is_case, []
    for rows in (bins == place for place in np.unique(bins[outcomes.known])):
        inside = Sample(outcomes.weights[rows], outcomes.clusters[rows])
        size = max(round(inside.effective_size(is_case[rows])), 1)
        points.append((inside.mean(risks[rows]), inside.mean(is_case[rows]), size))
    return points


def roc_points(outcomes: Outcomes, risks: Floats) -> list[tuple[float, float]]:
    """The false and true positive rates at enough thresholds to draw the curve. It needs both outcomes."""
    from sklearn.metrics import roc_curve

    curve = np.column_stack(roc_curve(outcomes.is_case, risks, sample_weight=outcomes.weights)[:2])
    # One point for each equal step along the curve, so that a steep part keeps its shape.
    kept = np.unique(np.ceil(curve.sum(axis=1) * _ROC_STEPS / 2), return_index=True)[1]
    return [(false, true) for false, true in curve[np.union1d(kept, len(curve) - 1)].round(4).tolist()]
