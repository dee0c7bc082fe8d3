"""The AUC, squared errors and Harrell's concordance, of plain arrays."""

import numpy as np

from core.numerics.arrays import Floats, Ints, compiled
from core.numerics.ranks import weight_below


def auc_terms(y: Ints, scores: Floats, weights: Floats | None = None) -> tuple[float, Floats]:
    """The one-against-rest AUC, weighted by prevalence, and each row's influence on it (DeLong).

    Two classes must have some weight. The influences sum to zero, and their sum of squares is the variance.
    """
    weights = np.ones(len(y)) if weights is None else weights
    auc, influence = 0.0, np.zeros(len(y))
    for k in np.unique(y[weights > 0]):
        column, cases, others = scores[:, k].astype(float), weights * (y == k), weights * (y != k)
        beats = weight_below(column, others) / others.sum()
        beaten = 1 - weight_below(column, cases) / cases.sum()
        prevalence, area = cases.sum() / weights.sum(), np.average(beats, weights=cases)
        auc += float(prevalence * area)
        influence += prevalence * (beats - area) * cases / cases.sum()
        influence += prevalence * (beaten - area) * others / others.sum()
    return auc, influence


def squared_errors(truth: Floats, predictions: Floats) -> Floats:
    """Each row's squared error, or Brier score: (p − y)² for two classes, and the sum over more."""
    errors = ((predictions - truth) ** 2).sum(axis=1)
    return np.asarray(errors / 2 if truth.shape[1] == 2 else errors)


def concordance(signed_times: Floats, risks: Floats) -> float | None:
    """Harrell's C: of the pairs whose order of events is known, the share that the risks put in that order.

    A tie in risk counts as half. A row that is censored at the time of an event has outlived it.
    """
    order = np.lexsort((signed_times, -np.abs(signed_times)))
    ranks = np.unique(risks, return_inverse=True)[1] + 1
    concordant, pairs = _count_pairs(signed_times[order], ranks[order], np.zeros(len(risks) + 1))
    return concordant / pairs if pairs else None


@compiled
def _count_pairs(signed_times: Floats, ranks: Ints, tree: Floats) -> tuple[float, int]:
    """The rows come latest first. A Fenwick tree counts, by rank, those that outlived the current one."""
    concordant, pairs, outlived = 0.0, 0, 0
    for row in range(len(ranks)):
        if signed_times[row] < 0:
            continue
        while signed_times[outlived] != signed_times[row]:
            node = ranks[outlived]
            while node < len(tree):
                tree[node] += 1
                node += node & -node
            outlived += 1
        pairs += outlived
        for node in (ranks[row] - 1, ranks[row]):  # the mean of the counts below it and up to it
            while node:
                concordant += tree[node] / 2
                node -= node & -node
    return concordant, pairs
