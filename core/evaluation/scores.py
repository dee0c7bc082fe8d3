"""The figures and curves of held-out predictions, as a model's evidence stores them."""

from dataclasses import dataclass

import numpy as np

from core.evaluation import metrics
from core.evaluation.estimates import Sample
from core.evaluation.outcomes import Outcomes
from core.evaluation.risks import calibration_points, roc_points
from core.numerics.arrays import Floats

_ROWS_FOR_TEN_BINS = 200  # of the calibration curve; fewer rows get five


@dataclass(frozen=True)
class Scores:
    """Figures for classes.

    `roc` has (false positive rate, true positive rate) and `calibration` has (predicted, observed, rows).
    Accuracy, AUC and the ROC curve are left out if the rows are not a random sample.
    """

    accuracy: float | None
    auc: float | None
    log_loss: float
    roc: list[tuple[float, float]]
    calibration: list[tuple[float, float, int]]
    brier: float | None = None


@dataclass(frozen=True)
class QuantityScores:
    """Figures for a quantity. `r2` is null if the labels are all equal, or are not a random sample."""

    rmse: float
    mae: float
    r2: float | None


def score_quantities(outcomes: Outcomes, predictions: Floats, is_random: bool = True) -> QuantityScores:
    loss, variance = outcomes.loss(predictions), np.ptp(outcomes.y) and outcomes.loss_of_mean()
    mae = outcomes.sample.mean(np.abs(predictions[:, 0] - outcomes.y))
    return QuantityScores(loss**0.5, mae, 1 - loss / variance if variance and is_random else None)


def score_classes(outcomes: Outcomes, predictions: Floats, is_random: bool) -> Scores:
    """The curves are for the positive class. Without one, for the second of two, or pooled over more."""
    y, sample, positive = outcomes.y, outcomes.sample, outcomes.positive
    if positive is None and outcomes.target.width == 2:
        positive = 1
    columns = np.unique(y) if positive is None else np.array([positive])
    is_case, risks = (y[:, None] == columns).ravel(), predictions[:, columns].ravel()
    pooled = Sample(sample.weights.repeat(len(columns)), np.arange(len(risks)))
    count = 5 if len(y) < _ROWS_FOR_TEN_BINS else 10
    bins = np.minimum(risks * count, count - 1).astype(int)
    return Scores(
        accuracy=sample.mean(predictions.argmax(axis=1) == y) if is_random else None,
        auc=metrics.auc_terms(y, predictions, sample.weights)[0] if is_random else None,
        log_loss=metrics.log_loss(y, predictions, sample.weights),
        roc=roc_points(is_case, risks, pooled) if is_random and is_case.any() else [],
        calibration=calibration_points(is_case, risks, pooled, bins),
        brier=outcomes.loss(predictions),
    )
