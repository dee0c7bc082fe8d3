"""How well a source predicts a task's labels, as it is.

A registry may hold thousands of sources, so each measure is one compiled loop.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from core.numerics.arrays import Flags, Floats, Ints, compiled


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


@compiled
def measure_classes(predictions: Floats, outputs: Ints, y: Ints, width: int) -> tuple[float, float, float]:
    """The AUC (NaN for one class), its z-score, and the Brier score.

    `outputs` gives the place among the task's `width` classes of each column of `predictions`. With more than
    two classes, the AUC is the mean of each against the rest, weighted by its rows.
    """
    rows, counts = len(y), np.bincount(y, minlength=width)
    auc, z, loss, classes = 0.5, 0.0, float(rows), width
    for column, k in enumerate(outputs):
        classes += k < 0
        for row in range(rows):
            loss += predictions[row, column] * (predictions[row, column] - 2 * (y[row] == k))
        if k >= 0 and 0 < counts[k] < rows:
            excess = _auc(predictions[:, column], y == k) - 0.5
            auc += excess * counts[k] / rows
            z += excess * np.sqrt(12 * counts[k] * (rows - counts[k]) / (rows + 1)) * counts[k] / rows
    return auc if counts.max() < rows else np.nan, z, max(loss, 0.0) / rows / (2 if classes <= 2 else 1)


@compiled
def _auc(scores: Floats, cases: Flags) -> float:
    controls, wins = np.sort(scores[~cases]), 0
    for score in scores[cases]:
        wins += np.searchsorted(controls, score, side="left") + np.searchsorted(controls, score, side="right")
    return wins / (2 * len(controls) * (len(scores) - len(controls)))


class Reversal(NamedTuple):
    """The two classes, a and b, that a source most clearly has the wrong way round.

    The statistic is p(a) − p(b), which should be higher in the rows of a than in those of b.
    """

    a: int
    b: int
    effect: float  # that difference, in standard deviations
    z: float  # under a permutation of the labels
    lead: float  # the mean lead of the right class over the other, in the class where it is larger
    pairs: int  # how many were compared


@compiled
def find_reversal(
    predictions: Floats, outputs: Ints, y: Ints, width: int
) -> tuple[int, int, float, float, float, int]:
    """The fields of a `Reversal`, from the arguments of `measure_classes`."""
    counts, columns = np.bincount(y, minlength=width), np.full(width, -1)
    for column, k in enumerate(outputs):
        if k >= 0 and counts[k]:
            columns[k] = column
    shown = np.flatnonzero(columns >= 0)
    # Over the rows of class a, the sums of p(a) − p(b) and of its square.
    sums, squares = np.zeros((width, width)), np.zeros((width, width))
    for row, a in enumerate(y):
        if columns[a] >= 0:
            for b in shown:
                lead = predictions[row, columns[a]] - predictions[row, columns[b]]
                sums[a, b] += lead
                squares[a, b] += lead**2
    worst = (0, 0, 0.0, 0.0, 0.0, len(shown) * (len(shown) - 1) // 2)
    for place, a in enumerate(shown):
        for b in shown[place + 1 :]:
            rows = counts[a] + counts[b]
            variance = (squares[a, b] + squares[b, a]) / rows - ((sums[a, b] - sums[b, a]) / rows) ** 2
            if variance > 1e-12:
                leads = sums[a, b] / counts[a], sums[b, a] / counts[b]
                effect = (leads[0] + leads[1]) / np.sqrt(variance)
                z = effect * np.sqrt(counts[a] * counts[b] * (rows - 1)) / rows
                if z < worst[3]:
                    worst = (int(a), int(b), effect, z, max(leads), worst[5])
    return worst


@compiled
def measure_quantity(predictions: Floats, y: Floats) -> tuple[float, float, float]:
    """The RMSE, the correlation (0 if either side is constant), and the mean |prediction|."""
    scale = max(np.abs(y).max(), np.abs(predictions).max(), 1e-300)  # so that no square overflows
    theirs, ours = predictions / scale, y / scale
    spread = theirs.std() * ours.std()
    covariance = ((theirs - theirs.mean()) * (ours - ours.mean())).mean()
    correlation = covariance / spread if np.ptp(theirs) > 0 and spread > 0 else 0.0
    return scale * np.sqrt(((theirs - ours) ** 2).mean()), correlation, scale * np.abs(theirs).mean()
