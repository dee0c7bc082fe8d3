"""The labels of some rows, in the form in which predictions are measured against them."""

from dataclasses import dataclass

import numpy as np

from core.data.rows import Rows
from core.data.target import Labels, Target
from core.evaluation.estimates import Estimate, Sample
from core.evaluation.metrics import loss_gain, squared_errors
from core.numerics.arrays import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class Outcomes:
    """`y` is the `labels`, but a time to an event becomes whether it happened by the horizon.

    Such rows are weighted for censoring, and one that was censored before the horizon has no weight.
    """

    target: Target
    labels: Labels
    y: Labels
    truth: Floats  # (rows, outputs): the predictions that would be exactly right
    sample: Sample
    positive: int | None  # the class that counts as a case

    @classmethod
    def of(
        cls, target: Target, labels: Labels, groups: Ints | None = None, positive: int | None = None
    ) -> "Outcomes":
        rows, weights = Rows((), target, np.empty((len(labels), 0)), labels, groups).at_horizon()
        sample = Sample(weights, rows.group_numbers)
        return cls(target, labels, rows.y, rows.target.outputs(rows.y), sample, positive)

    def take(self, which: Ints | Flags) -> "Outcomes":
        """A subgroup has censoring weights of its own, since it may have been followed for longer or less."""
        return self.of(self.target, self.labels[which], self.sample.clusters[which], self.positive)

    @property
    def known(self) -> Flags:
        """The rows that have a weight. There is none if nobody was followed to the horizon."""
        return self.sample.weights > 0

    @property
    def is_case(self) -> Flags:
        return np.asarray(self.y == self.positive)

    def loss(self, predictions: Floats) -> float:
        """The Brier score, or the mean squared error."""
        return self.sample.mean(squared_errors(self.truth, predictions))

    def loss_of_mean(self) -> float:
        """The loss of always predicting the mean outcome."""
        return self.loss(np.average(self.truth, axis=0, weights=self.sample.weights))

    def gain(self, ours: Floats, theirs: Floats, confidence: float) -> Estimate:
        """How much lower our loss is than theirs."""
        return loss_gain(self.truth, ours, theirs, confidence, self.sample)
