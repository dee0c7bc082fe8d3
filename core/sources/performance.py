"""How well a source predicts a task's labels, as it is.

A registry may hold thousands of sources, so each measure takes the predictions of many, as an array of
(sources, outputs, rows), and gives a figure for each.
"""

from dataclasses import dataclass
from typing import NamedTuple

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


def measure_classes(predictions: Floats, outputs: Ints, rows: Rows) -> tuple[Floats, Floats, Floats]:
    """The AUC (0.5 for one class), its z-score, and the Brier score.

    `outputs` gives the place of each output among the task's classes. With more than two classes, the AUC is
    the mean of each against the rest, weighted by its rows. Times to an event are measured at the horizon.
    """
    outcomes, weights = rows.at_horizon()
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
    return auc, z, (errors * weights).sum(axis=1) / total / (2 if classes <= 2 else 1)


class Reversals(NamedTuple):
    """For each source and each pair of classes a and b, whether it has them the wrong way round.

    The statistic is p(a) − p(b), which should be higher in the rows of a than in those of b.
    """

    pairs: Ints  # (pairs, 2) the classes that the labels and the sources both have
    effect: Floats  # (sources, pairs) that difference, in standard deviations
    z: Floats  # under a permutation of the labels
    lead: Floats  # the mean lead of the right class over the other, in the class where it is larger
    mean_lead: Floats  # the same, over the rows of both


def find_reversals(predictions: Floats, outputs: Ints, y: Ints) -> Reversals:
    """`y` are the labels, and the other arguments are as for `measure_classes`."""
    columns = np.flatnonzero((outputs[:, None] == y).any(axis=1))
    classes = outputs[columns]
    own, rows = np.nonzero(classes[:, None] == y)  # the rows of those classes, class by class
    counts, known = np.bincount(own), predictions.take(columns, 1).take(rows, 2)
    leads = known[:, own, np.arange(len(rows))][:, None] - known
    # At [b, a], over the rows of class a, the sums of p(a) − p(b) and of its square.
    sums, squares = (np.add.reduceat(terms, np.cumsum(counts) - counts, 2) for terms in (leads, leads**2))
    a, b = np.nonzero(classes[:, None] < classes)
    both, lead_a, lead_b = counts[a] + counts[b], sums[:, b, a] / counts[a], sums[:, a, b] / counts[b]
    variance = (squares[:, b, a] + squares[:, a, b]) / both - ((sums[:, b, a] - sums[:, a, b]) / both) ** 2
    effect = (lead_a + lead_b) / np.sqrt(np.where(variance > 1e-12, variance, np.inf))
    z = effect * np.sqrt(counts[a] * counts[b] * (both - 1)) / both
    pairs, mean_lead = np.column_stack([classes[a], classes[b]]), (sums[:, b, a] + sums[:, a, b]) / both
    return Reversals(pairs, effect, z, np.maximum(lead_a, lead_b), mean_lead)


def measure_quantity(predictions: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """The RMSE, the correlation (0 if either side is constant), and the mean |prediction|."""
    # Scaled, so that no square overflows.
    scale = np.abs(predictions).max(axis=2, initial=max(np.abs(y).max(), 1e-300))
    theirs, ours = predictions[:, 0] / scale, y / scale
    spread = theirs.std(axis=1) * ours.std(axis=1) * (np.ptp(theirs, axis=1) > 0) * (np.ptp(y) > 0)
    products = (theirs - theirs.mean(axis=1, keepdims=True)) * (ours - ours.mean(axis=1, keepdims=True))
    correlation = products.mean(axis=1) / np.where(spread > 0, spread, np.inf)
    rmse = np.sqrt(np.square(theirs - ours).mean(axis=1))
    return scale[:, 0] * rmse, correlation, scale[:, 0] * np.abs(theirs).mean(axis=1)
