"""How well a source predicts a task's labels, as it is.

A registry may hold thousands of sources, so each measure takes the predictions of many, as an array of
(sources, outputs, rows), and gives a figure for each.
"""

from dataclasses import dataclass

import numpy as np

from core.data.rows import Rows
from core.numerics.arrays import Floats, Ints
from core.numerics.ranks import weight_below


@dataclass(frozen=True)
class ClassPerformance:
    """`auc` is null while the labels are of one class. For two classes, `brier` runs from 0 to 1."""

    auc: float | None
    brier: float


@dataclass(frozen=True)
class QuantityPerformance:
    rmse: float


Performance = ClassPerformance | QuantityPerformance


def main_figure(performance: Performance | None) -> float | None:
    """The one figure that a report shows: the AUC, or the RMSE."""
    if performance is None:
        return None
    return performance.auc if isinstance(performance, ClassPerformance) else performance.rmse


def measure_classes(predictions: Floats, outputs: Ints, rows: Rows) -> tuple[list[ClassPerformance], Floats]:
    """Each source's performance, and the z-score of its AUC.

    `outputs` gives the place of each output among the task's classes. With more than two classes, the AUC is
    the mean of each against the rest, weighted by its rows. Times to an event are measured at the horizon.
    """
    outcomes, weights = rows.at_horizon()
    has_auc = len(np.unique(outcomes.y[weights > 0])) > 1
    if not weights.any():  # No row was followed that long.
        outcomes, weights = rows.imputed(), np.ones(len(rows))
    count, total = np.count_nonzero(weights), weights.sum()
    truth, classes = outputs[:, None] == outcomes.y, rows.target.width + np.count_nonzero(outputs < 0)
    auc, z = np.full(len(predictions), 0.5), np.zeros(len(predictions))
    is_pair = classes == len(outputs) == 2  # Both classes then have the same AUC.
    for output in [1] if is_pair else range(len(outputs)):
        cases, others = weights * truth[output], weights * ~truth[output]
        if pairs := cases.sum() * others.sum():
            own = (weight_below(predictions[:, output], others) * cases).sum(axis=1) / pairs
            excess = (own - 0.5) * (1 if is_pair else cases.sum() / total)
            auc += excess
            z += excess * np.sqrt(12 * pairs / (count + 1)) * count / total
    errors = np.square(predictions - truth).sum(axis=1) + ~truth.any(axis=0)
    briers = (errors * weights).sum(axis=1) / total / (2 if classes <= 2 else 1)
    aucs = auc.clip(0, 1).tolist() if has_auc else [None] * len(z)
    return list(map(ClassPerformance, aucs, briers.tolist())), z


def measure_quantity(predictions: Floats, y: Floats) -> tuple[list[QuantityPerformance], Floats]:
    """Each source's performance, and its correlation with the labels: 0 if either side is constant."""
    # Scaled, so that no square overflows.
    scale = np.abs(predictions).max(axis=2, initial=max(np.abs(y).max(), 1e-300))
    theirs, ours = predictions[:, 0] / scale, y / scale
    spread = theirs.std(axis=1) * ours.std(axis=1) * (np.ptp(theirs, axis=1) > 0) * (np.ptp(y) > 0)
    products = (theirs - theirs.mean(axis=1, keepdims=True)) * (ours - ours.mean(axis=1, keepdims=True))
    correlation = products.mean(axis=1) / np.where(spread > 0, spread, np.inf)
    rmses = scale[:, 0] * np.sqrt(np.square(theirs - ours).mean(axis=1))
    return list(map(QuantityPerformance, rmses.tolist())), correlation
