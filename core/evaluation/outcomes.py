"""The labels of some rows, and each figure that measures predictions against them."""

import math
from dataclasses import dataclass

import numpy as np

from core.data.rows import Rows
from core.data.target import Labels, Target
from core.evaluation.estimates import CONFIDENCE, Estimate, Interval, Sample, wilson
from core.evaluation.metrics import auc_terms, squared_errors
from core.numerics.arrays import Flags, Floats, Ints

_LEAST_PROBABILITY = 1e-15
_ROUNDING = 1e-20  # of a variance
_LARGEST_LOG_FACTOR = 50


@dataclass(frozen=True, eq=False)
class Outcomes(Sample):
    """`y` is the `labels`, but a time to an event becomes whether it happened by the horizon.

    Such rows are weighted for censoring. One that was censored before the horizon has no weight, and none has
    any if nobody was followed that long. Predictions are (rows, outputs), and a loss is the Brier score or
    the mean squared error.
    """

    target: Target
    labels: Labels
    y: Labels
    truth: Floats  # the predictions that would be exactly right
    positive: int | None  # the class that counts as a case

    @classmethod
    def of(
        cls, target: Target, labels: Labels, groups: Ints | None = None, positive: int | None = None
    ) -> "Outcomes":
        rows, weights = Rows((), target, np.empty((len(labels), 0)), labels, groups).at_horizon()
        return cls(weights, rows.group_numbers, target, labels, rows.y, rows.target.outputs(rows.y), positive)

    def take(self, which: Ints | Flags) -> "Outcomes":
        """A subgroup has censoring weights of its own, since it may have been followed for longer or less."""
        return self.of(self.target, self.labels[which], self.clusters[which], self.positive)

    @property
    def is_case(self) -> Flags:
        return np.asarray(self.y == self.positive)

    @property
    def minority(self) -> int:
        """How many of the known rows are outside their commonest class."""
        counts = np.bincount(self.y[self.known])
        return int(counts.sum() - counts.max(initial=0))

    @property
    def worst_loss(self) -> float:
        return math.inf if not self.target.classes else 1.0 if self.target.width == 2 else 2.0

    def loss(self, predictions: Floats) -> float:
        return self.mean(squared_errors(self.truth, predictions))

    def loss_of_mean(self) -> float:
        """The loss of always predicting the mean outcome."""
        return self.loss(np.average(self.truth, axis=0, weights=self.weights))

    def loss_margin(self, predictions: Floats, confidence: float, least_variation: float = 0.0) -> float:
        """The loss's interval as a factor either way: Student's on a log scale, as squared errors are skewed.

        The errors are taken to have a coefficient of variation of at least `least_variation`.
        """
        relative = squared_errors(self.truth, predictions) / (self.loss(predictions) or 1)
        variance = max(self.variance_of_mean(relative), least_variation**2 / self.effective_size(relative))
        return math.exp(self.student(0, variance, confidence, _LARGEST_LOG_FACTOR).high)

    def gain(self, ours: Floats, theirs: Floats, confidence: float) -> Estimate:
        """How much lower our loss is than theirs."""
        gains = squared_errors(self.truth, theirs) - squared_errors(self.truth, ours)
        return self.estimate_mean(gains, confidence)

    def mae(self, predictions: Floats) -> float:
        return self.mean(np.abs(predictions[:, 0] - self.y))

    def r2(self, predictions: Floats) -> float | None:
        variance = np.ptp(self.y) and self.loss_of_mean()
        return 1 - self.loss(predictions) / variance if variance else None

    def log_loss(self, predictions: Floats) -> float:
        return self.mean(-np.log(predictions[np.arange(len(self.y)), self.y].clip(_LEAST_PROBABILITY)))

    def auc(self, scores: Floats) -> tuple[float | None, Interval | None]:
        """Return the AUC, which needs two classes, and its interval, which needs a `minority` of two.

        The interval is Wilson's, at the sample size that gives DeLong's variance. That variance is 0 when the
        classes are perfectly separated, and then the size of the minority is used, which is the worst case.
        """
        if not (minority := self.minority):
            return None, None
        auc, influence = auc_terms(self.y, scores, self.weights)
        if minority < 2:
            return auc, None
        variance = self.variance(influence) * minority / (minority - 1)
        interval = wilson(min(auc, 1.0), auc * (1 - auc) / variance if variance > _ROUNDING else minority)
        return auc, Interval(interval.low, interval.high)

    def auc_difference(self, ours: Floats, theirs: Floats, confidence: float = CONFIDENCE) -> Estimate:
        """The paired difference in AUC.

        The variance allows for one more row of the minority, on which the two disagree. Without it, a few
        rows that happen to agree would give an interval of no width.
        """
        (first, one), (second, other) = (auc_terms(self.y, each, self.weights) for each in (ours, theirs))
        variance = self.variance(one - other) + (0.5 / (self.minority + 1)) ** 2
        return self.student(first - second, variance, confidence, limit=1)

    def accuracy_difference(self, ours: Ints, theirs: Ints, confidence: float = CONFIDENCE) -> Estimate:
        """The paired difference in accuracy, with half a row added to each outcome (Agresti and Min)."""
        gain = (ours == self.y).astype(float) - (theirs == self.y)
        mean, size = self.mean(gain), self.effective_size(gain)
        variance = (size * self.mean(np.abs(gain)) + 1 - (size * mean) ** 2 / (size + 2)) / (size + 2) ** 2
        return self.student(mean, variance, confidence, limit=1)
