"""How well a source predicts a task's labels, as it is.

A registry may hold thousands of sources, so each measure takes the predictions of many, as an array of
(sources, outputs, rows), and gives a figure for each.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from core.data.rows import Rows
from core.numerics.arrays import Floats, Ints, compiled

_FEW_PAIRS = 20_000  # of a case and a control. Comparing them all is faster than sorting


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


def measure_classes(predictions: Floats, outputs: Ints, y: Ints, width: int) -> tuple[Floats, Floats, Floats]:
    """The AUC (NaN for one class), its z-score, and the Brier score.

    `outputs` gives the place among the task's `width` classes of each output. With more than two classes, the
    AUC is the mean of each against the rest, weighted by its rows.
    """
    rows, truth = len(y), outputs[:, None] == y
    auc, z = np.full(len(predictions), 0.5 if np.ptp(y) else np.nan), np.zeros(len(predictions))
    for scores, is_case in zip(predictions.swapaxes(0, 1), truth, strict=True):
        if 0 < (cases := np.count_nonzero(is_case)) < rows:
            excess = (_aucs(scores.compress(is_case, 1), scores.compress(~is_case, 1)) - 0.5) * cases / rows
            auc += excess
            z += excess * np.sqrt(12 * cases * (rows - cases) / (rows + 1))
    errors = np.square(predictions - truth).reshape(len(predictions), -1).sum(axis=1)
    unpredicted, classes = np.count_nonzero(~truth.any(axis=0)), width + np.count_nonzero(outputs < 0)
    return auc, z, (errors + unpredicted) / rows / (2 if classes <= 2 else 1)


def _aucs(cases: Floats, controls: Floats) -> Floats:
    """From each source's scores for the cases and for the controls. A tie counts as half a win."""
    pairs: int = cases.shape[1] * controls.shape[1]
    if pairs <= _FEW_PAIRS:
        return _half_wins(cases, controls) / (2 * pairs)
    each = zip(cases, np.sort(controls), strict=True)
    halves = [(others.searchsorted(own) + others.searchsorted(own, "right")).sum() for own, others in each]
    return np.array(halves, np.float64) / (2 * pairs)


@compiled
def _half_wins(cases: Floats, controls: Floats) -> Floats:
    halves = np.empty(len(cases))
    for source in range(len(cases)):
        others, count = controls[source], 0
        for score in cases[source]:
            for other in range(len(others)):
                count += int(others[other] < score) + int(others[other] <= score)
        halves[source] = count
    return halves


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
    """The arguments are as for `measure_classes`."""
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


def measure_event(risks: Floats, rows: Rows) -> ClassPerformance:
    """One source's, at the horizon. If no row was followed that long, there is no AUC."""
    from sklearn.metrics import roc_auc_score

    outcomes, weights = rows.at_horizon()
    if not weights.any():
        return ClassPerformance(None, float(np.mean((risks - rows.imputed().y) ** 2)))
    has_both = np.ptp(outcomes.y[weights > 0]) > 0
    auc = float(roc_auc_score(outcomes.y, risks, sample_weight=weights)) if has_both else None
    return ClassPerformance(auc, float(np.average((risks - outcomes.y) ** 2, weights=weights)))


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
