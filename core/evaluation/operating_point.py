"""The threshold at which a model is expected to reach a sensitivity or a specificity on new rows.

A new case's score is as likely to fall in any of the n + 1 gaps among those of n held-out cases. So a
threshold at the r-th lowest misses a share of new cases that follows Beta(r, n + 1 − r), of mean r / (n + 1).
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import betaincinv

from core.errors import InputError
from core.evaluation.estimates import CONFIDENCE, Estimate
from core.notice import Notice, notice
from core.numerics.arrays import Flags, Floats

Aim = Literal["sensitivity", "specificity"]

_FEWEST_ROWS = 10  # on either side, for an interval that says much
_WORTH = 0.5  # of a held-out row in a count: the served model's scores are not quite the folds' models'


@dataclass(frozen=True)
class OperatingPoint:
    """What to expect on new rows of predicting the positive class when its probability reaches `threshold`.

    The rates are None if the model's labelled rows were not a random sample.
    """

    threshold: float
    sensitivity: Estimate | None
    specificity: Estimate | None
    confidence: float = CONFIDENCE


def choose_operating_point(
    is_case: Flags, scores: Floats, aim: Aim, wanted: float
) -> tuple[OperatingPoint, list[Notice]]:
    """The point, and warnings. `scores` are held-out probabilities of the positive class; 0 < wanted < 1."""
    cases, others = np.sort(scores[is_case]), np.sort(scores[~is_case])
    if not len(cases) or not len(others):
        lacking = "other row" if len(cases) else "case"
        raise InputError(
            f"No {aim} can be aimed at: the model's labelled rows have no {lacking} of 'positive'."
        )
    if aim == "sensitivity":
        threshold, sensitivity = _cut(cases, wanted, bound=0.0)
        point = OperatingPoint(threshold, sensitivity, _counted(others < threshold))
    else:
        highest, specificity = _cut(-others[::-1], wanted, bound=-1.0)
        threshold = min(math.nextafter(-highest, 2), 1.0)
        point = OperatingPoint(threshold, _counted(cases >= threshold), specificity)
    return point, _warnings(point, {"sensitivity": len(cases), "specificity": len(others)}, aim, wanted)


def _cut(scores: Floats, wanted: float, bound: float) -> tuple[float, Estimate]:
    """The value that a share `wanted` of new scores should reach, given sorted ones above `bound`."""
    count = len(scores)
    rank = round((1 - wanted) * (count + 1), 9)
    cut = float(np.interp(rank, np.arange(count + 1), np.append(bound, scores)))
    if np.count_nonzero(scores == cut) > 1:  # equal scores cannot be parted, so more reach it than was asked
        return cut, _counted(scores >= cut)
    if rank < 1:  # below every score that was seen: all that is sure is that it does as well as the lowest
        return cut, Estimate(wanted, min(_beta(count, 1).low, wanted), 1.0)
    rank = min(rank, count)
    return cut, _beta(count + 1 - rank, rank)


def _counted(hits: Flags) -> Estimate:
    """Jeffreys' interval, widened."""
    share, rows = float(hits.mean()), _WORTH * len(hits)
    rate = _beta(share * rows + 0.5, (1 - share) * rows + 0.5)
    return Estimate(share, rate.low if share else 0.0, rate.high if share < 1 else 1.0)


def _beta(a: float, b: float) -> Estimate:
    low, high = betaincinv(a, b, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist()
    return Estimate(a / (a + b), low, high)


def _warnings(point: OperatingPoint, counts: dict[Aim, int], aim: Aim, wanted: float) -> list[Notice]:
    warnings = []
    for name, count in counts.items():
        needed = max(math.ceil(wanted / (1 - wanted) - 1e-9) if name == aim else 0, _FEWEST_ROWS)
        if count < needed:
            rate = getattr(point, name)
            warnings.append(
                notice(
                    "few_rows_for_rate", rate=name, rows=count, needed=needed, low=rate.low, high=rate.high
                )
            )
    return warnings
