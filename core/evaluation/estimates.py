"""Means and proportions with confidence intervals, for rows that may be weighted or clustered."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri, stdtrit

from core.numerics.arrays import Flags, Floats, Ints

CONFIDENCE = 0.95
Z = float(ndtri((1 + CONFIDENCE) / 2))


@dataclass(frozen=True)
class Interval:
    """A confidence interval."""

    low: float
    high: float


@dataclass(frozen=True)
class Estimate:
    """A figure with its confidence interval."""

    estimate: float
    low: float
    high: float

    def divided_by(self, divisor: float) -> "Estimate":
        """The divisor is positive, and taken as known."""
        return Estimate(self.estimate / divisor, self.low / divisor, self.high / divisor)


@dataclass(frozen=True, eq=False)
class Sample:
    """How rows count: each has a weight, which may be 0, and rows of one cluster are not independent."""

    weights: Floats
    clusters: Ints

    @property
    def known(self) -> Flags:
        """The rows that have a weight."""
        return self.weights > 0

    @cached_property
    def units(self) -> int:
        """The number of independent observations: clusters that have some weight."""
        return int(np.count_nonzero(np.bincount(self.clusters, self.weights)))

    def mean(self, values: Floats | Flags) -> float:
        return float(np.average(values, weights=self.weights))

    def variance(self, influence: Floats) -> float:
        """A figure's variance, from each row's influence on it. Clusters can only increase it."""
        return float(max(np.square(influence).sum(), np.square(np.bincount(self.clusters, influence)).sum()))

    def effective_size(self, values: Floats | Flags) -> float:
        """How many independent rows of equal weight would give as precise a mean of the values."""
        deviations = values - self.mean(values)
        size = np.abs(self.weights * deviations).max()
        deviations = deviations / size if size else np.ones(len(values))
        return self.mean(deviations**2) / self.variance(self.weights * deviations / self.weights.sum())

    def student(self, mean: float, variance: float, confidence: float, limit: float = math.inf) -> Estimate:
        """Student's interval, kept within ±limit. Unequal weights cost degrees of freedom (Kish)."""
        size = min(self.units, self.weights.sum() ** 2 / np.square(self.weights).sum())
        reach = float(stdtrit(max(size - 1, 1), (1 + confidence) / 2) * math.sqrt(variance))
        return Estimate(mean, max(mean - reach, -limit), min(mean + reach, limit))

    def variance_of_mean(self, values: Floats) -> float:
        influence = self.weights * (values - self.mean(values)) / self.weights.sum()
        return self.variance(influence) * self.units / max(self.units - 1, 1)

    def estimate_mean(self, values: Floats, confidence: float = CONFIDENCE) -> Estimate:
        return self.student(self.mean(values), self.variance_of_mean(values), confidence)


def wilson(share: float, size: float) -> Estimate:
    """The score interval of a proportion. It stays within 0 and 1, and has a width even at those ends."""
    pull = Z**2 / size
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Estimate(share, min(max(centre - reach, 0.0), share), max(min(centre + reach, 1.0), share))
