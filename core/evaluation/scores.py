"""The figures and curves of held-out predictions."""

from dataclasses import dataclass, replace

import numpy as np

from core.data.rows import Rows
from core.evaluation import metrics
from core.evaluation.estimates import Sample
from core.evaluation.risks import roc_points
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

    def without_rates(self) -> "Scores":
        return replace(self, accuracy=None, auc=None, roc=[])


@dataclass(frozen=True)
class QuantityScores:
    """Figures for a quantity. `r2` is None if the labels are all equal, or are not a random sample."""

    rmse: float
    mae: float
    r2: float | None

    def without_rates(self) -> "QuantityScores":
        return replace(self, r2=None)


def score_predictions(rows: Rows, predictions: Floats, positive: int | None) -> Scores | QuantityScores:
    """The curves are for the class `positive`. Without one, for the second of two, or pooled over more."""
    if not rows.classes:
        return score_quantities(rows.y, predictions[:, 0])
    if positive is None and len(rows.classes) == 2:
        positive = 1
    columns = np.unique(rows.y) if positive is None else np.array([positive])
    is_case, risks = (rows.y[:, None] == columns).ravel(), predictions[:, columns].ravel()
    bin_count = 5 if len(rows) < _ROWS_FOR_TEN_BINS else 10
    bins = np.minimum((risks * bin_count).astype(int), bin_count - 1)
    return Scores(
        accuracy=float((predictions.argmax(axis=1) == rows.y).mean()),
        auc=metrics.auc_terms(rows.y, predictions)[0],
        log_loss=metrics.log_loss(rows.y, predictions),
        roc=roc_points(is_case, risks, Sample.of(len(risks))) if is_case.any() else [],
        calibration=[
            (float(risks[bins == b].mean()), float(is_case[bins == b].mean()), int((bins == b).sum()))
            for b in np.unique(bins)
        ],
        brier=float(metrics.squared_errors(rows.target.outputs(rows.y), predictions).mean()),
    )


def score_quantities(y: Floats, values: Floats) -> QuantityScores:
    error, variance = float(np.mean((values - y) ** 2)), float(y.var())
    return QuantityScores(
        error**0.5, float(np.abs(values - y).mean()), 1 - error / variance if variance else None
    )
