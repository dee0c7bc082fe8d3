"""Metrics of predictions, and paired differences between two models' metrics."""

import numpy as np

from core.evaluation.estimates import Estimate, Interval, Sample, wilson
from core.numerics.arrays import Floats, Ints, compiled

_LEAST_PROBABILITY = 1e-15
_ROUNDING = 1e-20  # of a variance


def auc_terms(y: Ints, scores: Floats, weights: Floats | None = None) -> tuple[float, Floats]:
    """The one-against-rest AUC, weighted by prevalence, and each row's influence on it (DeLong).

    Two classes must have some weight. The influences sum to zero, and their sum of squares is the variance.
    """
    weights = np.ones(len(y)) if weights is None else weights
    auc, influence = 0.0, np.zeros(len(y))
    for k in np.unique(y[weights > 0]):
        inside = y == k
        cases, others = scores[inside, k], scores[~inside, k]
        of_cases, of_others = (weights[side] / weights[side].sum() for side in (inside, ~inside))
        beats = _share_below(cases, others, weights[~inside])
        beaten = 1 - _share_below(others, cases, weights[inside])
        prevalence, area = np.average(inside, weights=weights), np.average(beats, weights=weights[inside])
        auc += float(prevalence * area)
        influence[inside] += prevalence * (beats - area) * of_cases
        influence[~inside] += prevalence * (beaten - area) * of_others
    return auc, influence


def _share_below(values: Floats, others: Floats, weights: Floats) -> Floats:
    """For each value, the weighted share of `others` below it. A tie counts as half."""
    order = np.argsort(others)
    ordered, totals = others[order], np.append(0, weights[order].cumsum())
    below = totals[ordered.searchsorted(values, "left")] + totals[ordered.searchsorted(values, "right")]
    return np.asarray(below / (2 * totals[-1]))


def count_minority(y: Ints, sample: Sample) -> int:
    """How many of the rows that have a weight are outside their commonest class."""
    counts = np.bincount(y[sample.weights > 0])
    return int(counts.sum() - counts.max(initial=0))


def estimate_auc(y: Ints, scores: Floats, sample: Sample) -> tuple[float | None, Interval | None]:
    """Return the AUC, which needs two classes, and its interval, which needs two rows outside the commonest.

    The interval is Wilson's, at the sample size that gives DeLong's variance. That variance is 0 when the
    classes are perfectly separated, and then the size of the smaller side is used, which is the worst case.
    """
    if not (minority := count_minority(y, sample)):
        return None, None
    auc, influence = auc_terms(y, scores, sample.weights)
    if minority < 2:
        return auc, None
    variance = sample.variance(influence) * minority / (minority - 1)
    interval = wilson(min(auc, 1.0), auc * (1 - auc) / variance if variance > _ROUNDING else minority)
    return auc, Interval(interval.low, interval.high)


def auc_difference(
    y: Ints, scores: Floats, other: Floats, confidence: float, sample: Sample | None = None
) -> Estimate:
    """The paired difference in AUC.

    The variance allows for one more row, of the classes other than the commonest, on which the two
    disagree. Without it, a few rows that happen to agree would give an interval of no width.
    """
    sample = sample or Sample.of(len(y))
    (first, ours), (second, theirs) = (auc_terms(y, one, sample.weights) for one in (scores, other))
    variance = sample.variance(ours - theirs) + (0.5 / (count_minority(y, sample) + 1)) ** 2
    return sample.student(first - second, variance, confidence, limit=1)


def accuracy_difference(y: Ints, labels: Ints, other: Ints, confidence: float, sample: Sample) -> Estimate:
    """The paired difference in accuracy, with half a row added to each outcome (Agresti and Min)."""
    gain = (labels == y).astype(float) - (other == y)
    mean, size = sample.mean(gain), sample.effective_size(gain)
    variance = (size * sample.mean(np.abs(gain)) + 1 - (size * mean) ** 2 / (size + 2)) / (size + 2) ** 2
    return sample.student(mean, variance, confidence, limit=1)


def squared_errors(truth: Floats, predictions: Floats) -> Floats:
    """Each row's squared error, or Brier score: (p − y)² for two classes, and the sum over more."""
    errors = ((predictions - truth) ** 2).sum(axis=1)
    return np.asarray(errors / 2 if truth.shape[1] == 2 else errors)


def loss_gain(
    truth: Floats, ours: Floats, theirs: Floats, confidence: float, sample: Sample | None = None
) -> Estimate:
    """How much lower our mean squared error is than theirs. All three are (rows, outputs)."""
    gains = squared_errors(truth, theirs) - squared_errors(truth, ours)
    return (sample or Sample.of(len(truth))).estimate_mean(gains, confidence)


def log_loss(y: Ints, probabilities: Floats, weights: Floats | None = None) -> float:
    given = probabilities[np.arange(len(y)), y].clip(_LEAST_PROBABILITY)
    return float(np.average(-np.log(given), weights=weights))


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
