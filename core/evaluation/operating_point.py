"""Thresholds: apply one, or choose the one that should reach a sensitivity or specificity on new rows.

A new case's score is as likely to fall in any of the n + 1 gaps among those of n held-out cases. So a
threshold at the r-th lowest misses a share of new cases that follows Beta(r, n + 1 − r), of mean r / (n + 1).
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import betaincinv

from core.errors import InputError
from core.evaluation.estimates import CONFIDENCE, Estimate, wilson
from core.notice import Notice, notice
from core.numerics.arrays import Flags, Floats, Ints
from core.predictors.intervals import labels_needed

Aim = Literal["sensitivity", "specificity"]

_FEWEST_ROWS = 10  # on either side, for an informative interval
_WORTH = 0.5  # of a held-out row in a count, since the final model differs a little from each fold's


@dataclass(frozen=True)
class Cut:
    """Predict the class `positive` whenever its probability reaches `threshold`."""

    positive: int
    threshold: float = 0.5


def decide(probabilities: Floats, cut: Cut | None = None) -> Ints:
    """Each row's likeliest class. With a cut: the positive class, or else the likeliest of the others."""
    ranks = probabilities
    if cut is not None:
        ranks = probabilities.copy()
        ranks[:, cut.positive] = np.where(ranks[:, cut.positive] >= cut.threshold, np.inf, -np.inf)
    return np.asarray(ranks.argmax(axis=1))


@dataclass(frozen=True)
class OperatingPoint:
    """A threshold, and the rates to expect on new rows. They are null without a random sample."""

    threshold: float
    sensitivity: Estimate | None
    specificity: Estimate | None
    confidence: float = CONFIDENCE


def choose_operating_point(
    is_case: Flags, scores: Floats, aim: Aim, wanted: float, weights: Floats | None = None
) -> tuple[OperatingPoint, list[Notice]]:
    """The point, and warnings. `scores` are held-out probabilities of the positive class; 0 < wanted < 1."""
    if is_case.all() or not is_case.any():
        lacking = "non-case" if is_case.any() else "case"
        raise InputError(
            f"A {aim} needs cases and non-cases, and the model's labelled rows have no {lacking}."
        )
    weights = np.ones(len(scores)) if weights is None else weights
    cases, others = scores[is_case], scores[~is_case]
    # Each side's weights are scaled to sum to its effective number of rows (Kish).
    of_cases, of_others = (w * w.sum() / (w @ w) for w in (weights[is_case], weights[~is_case]))
    if aim == "sensitivity":
        threshold, sensitivity = _cut(cases, of_cases, wanted, bound=0.0)
        point = OperatingPoint(threshold, sensitivity, _counted(others < threshold, of_others))
    else:
        highest, specificity = _cut(-others, of_others, wanted, bound=-1.0)
        threshold = min(math.nextafter(-highest, 2), 1.0)
        point = OperatingPoint(threshold, _counted(cases >= threshold, of_cases), specificity)
    warnings = []
    for name, count in (("sensitivity", len(cases)), ("specificity", len(others))):
        needed = max(labels_needed(wanted) if name == aim else 0, _FEWEST_ROWS)
        if count < needed:
            ends = {end: getattr(getattr(point, name), end) for end in ("low", "high")}
            warnings.append(notice("few_rows_for_rate", rate=name, rows=count, needed=needed, **ends))
    return point, warnings


def _cut(scores: Floats, weights: Floats, wanted: float, bound: float) -> tuple[float, Estimate]:
    """The value that a share `wanted` of new scores should reach, given some that are above `bound`."""
    order, count = np.argsort(scores), float(weights.sum())
    rank = round((1 - wanted) * (count + 1), 9)
    cut = float(np.interp(rank, np.append(0, weights[order].cumsum()), np.append(bound, scores[order])))
    if np.count_nonzero(scores == cut) > 1:  # Equal scores cannot be split, so more reach it than was asked.
        return cut, _counted(scores >= cut, weights)
    if rank < 1:  # It is below every score that was seen, so it is only known to do as well as the lowest.
        return cut, Estimate(wanted, min(_beta(count, 1).low, wanted), 1.0)
    rank = min(rank, count)
    return cut, _beta(count + 1 - rank, rank)


def _counted(hits: Flags, weights: Floats) -> Estimate:
    return wilson(float(np.average(hits, weights=weights)), _WORTH * float(weights.sum()))


def _beta(a: float, b: float) -> Estimate:
    low, high = betaincinv(a, b, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist()
    return Estimate(a / (a + b), low, high)
