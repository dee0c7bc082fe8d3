"""How good predictions are, and how sure we can be that one set is better than another."""

import numpy as np
from scipy.special import stdtrit

from core.evaluation.estimates import Estimate, Interval, Sample, wilson
from core.numerics.arrays import Floats, Ints

_LEAST_PROBABILITY = 1e-15
_ROUNDING = 1e-20  # of a variance


def auc_terms(y: Ints, scores: Floats, weights: Floats | None = None) -> tuple[float, Floats]:
    """The one-against-rest AUC, weighted by prevalence, and each row's influence on it (DeLong).

    `y` must show two classes. The influences sum to zero, and their sum of squares is the variance.
    """
    weights = np.ones(len(y)) if weights is None else weights
    auc, influence = 0.0, np.zeros(len(y))
    for k in np.unique(y):
        inside = y == k
        cases, others = scores[inside, k], scores[~inside, k]
        of_cases, of_others = (weights[side] / weights[side].sum() for side in (inside, ~inside))
        beats, beaten = (
            _share_below(cases, others, weights[~inside]),
            1 - _share_below(others, cases, weights[inside]),
        )
        prevalence, area = np.average(inside, weights=weights), np.average(beats, weights=weights[inside])
        auc += float(prevalence * area)
        influence[inside] += prevalence * (beats - area) * of_cases
        influence[~inside] += prevalence * (beaten - area) * of_others
    return auc, influence


def _share_below(values: Floats, others: Floats, weights: Floats) -> Floats:
    """For each value, the weighted share of `others` below it. A tie counts as half."""
    order = np.argsort(others)
    ordered, totals = others[order], np.append(0, weights[order].cumsum())
    below = (
        totals[np.searchsorted(ordered, values, "left")] + totals[np.searchsorted(ordered, values, "right")]
    )
    return np.asarray(below / (2 * totals[-1]))


def estimate_auc(y: Ints, scores: Floats, sample: Sample) -> tuple[float | None, Interval | None]:
    """Return the AUC, which needs two classes, and its interval, which needs two rows outside the commonest.

    The interval is Wilson's, at the sample size that gives DeLong's variance. That variance is 0 when the
    classes are perfectly separated, and then the size of the smaller side is used, which is the worst case.
    """
    if not (minority := _minority(y)):
        return None, None
    auc, influence = auc_terms(y, scores, sample.weights)
    if minority < 2:
        return auc, None
    variance = np.square(influence).sum() * sample.design_effect(influence) * minority / (minority - 1)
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
    variance = np.square(ours - theirs).sum() * sample.design_effect(ours - theirs)
    return _interval(first - second, variance + (0.5 / (_minority(y) + 1)) ** 2, len(y), confidence)


def accuracy_difference(
    y: Ints, scores: Floats, other: Floats, confidence: float, sample: Sample | None = None
) -> Estimate:
    """The paired difference in accuracy, with half a row added to each outcome (Agresti and Min)."""
    sample = sample or Sample.of(len(y))
    gain = (scores.argmax(axis=1) == y).astype(float) - (other.argmax(axis=1) == y)
    mean, size = sample.mean(gain), sample.effective_size(gain)
    variance = (size * sample.mean(np.abs(gain)) + 1 - (size * mean) ** 2 / (size + 2)) / (size + 2) ** 2
    return _interval(mean, variance, len(y), confidence)


def _minority(y: Ints) -> int:
    """How many rows are outside the commonest class."""
    return len(y) - int(np.bincount(y).max())


def squared_errors(truth: Floats, predictions: Floats) -> Floats:
    """Each row's squared error, or Brier score: (p − y)² for two classes, and the sum over more."""
    errors = ((predictions - truth) ** 2).sum(axis=1)
    return np.asarray(errors / 2 if truth.shape[1] == 2 else errors)


def loss_gain(
    truth: Floats, ours: Floats, theirs: Floats, confidence: float, groups: Ints | None = None
) -> Estimate:
    """How much lower our mean squared error is than theirs. All three are (rows, outputs)."""
    return _mean(squared_errors(truth, theirs) - squared_errors(truth, ours), confidence, groups)


def _mean(terms: Floats, confidence: float, groups: Ints | None = None) -> Estimate:
    """Student's interval, in which each group counts as one observation."""
    sample, influence = Sample.of(len(terms), groups), (terms - terms.mean()) / len(terms)
    count = len(np.unique(sample.clusters))
    variance = np.square(influence).sum() * sample.design_effect(influence) * count / max(count - 1, 1)
    return _interval(float(terms.mean()), variance, count, confidence, np.inf)


def _interval(estimate: float, variance: float, rows: int, confidence: float, limit: float = 1.0) -> Estimate:
    reach = float(stdtrit(max(rows - 1, 1), (1 + confidence) / 2) * np.sqrt(variance))
    return Estimate(estimate, max(estimate - reach, -limit), min(estimate + reach, limit))


def log_loss(y: Ints, probabilities: Floats, weights: Floats | None = None) -> float:
    given = probabilities[np.arange(len(y)), y].clip(_LEAST_PROBABILITY)
    return float(np.average(-np.log(given), weights=weights))
