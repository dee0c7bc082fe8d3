"""Means and proportions with confidence intervals, for rows that may be weighted or clustered."""

import math
from dataclasses import dataclass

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
    """How rows count: each has a sampling weight, and rows of one cluster are not independent."""

    weights: Floats
    clusters: Ints

    @classmethod
    def of(cls, rows: int, clusters: Ints | None = None) -> "Sample":
        return cls(np.ones(rows), np.arange(rows) if clusters is None else clusters)

    def take(self, which: Ints | Flags) -> "Sample":
        return Sample(self.weights[which], np.unique(self.clusters[which], return_inverse=True)[1])

    def mean(self, values: Floats | Flags) -> float:
        return float(np.average(values, weights=self.weights))

    def design_effect(self, influence: Floats) -> float:
        """How many times the clusters multiply a figure's variance, given each row's influence on it."""
        alone = float(np.square(influence).sum())
        together = float(np.square(np.bincount(self.clusters, influence)).sum())
        return max(together / alone, 1) if alone else 1

    def estimate_mean(self, values: Floats) -> Estimate | None:
        """Student's interval, or None for a single cluster."""
        clusters = np.count_nonzero(np.bincount(self.clusters))
        if clusters < 2:
            return None
        mean = self.mean(values)
        influence = self.weights * (values - mean) / self.weights.sum()
        variance = np.square(influence).sum() * self.design_effect(influence) * clusters / (clusters - 1)
        reach = float(stdtrit(clusters - 1, (1 + CONFIDENCE) / 2) * math.sqrt(variance))
        return Estimate(mean, mean - reach, mean + reach)

    def effective_size(self, values: Floats | Flags) -> float:
        """How many independent rows of equal weight would give as precise a mean of the values (Kish)."""
        size = self.weights.sum() ** 2 / np.square(self.weights).sum()
        return float(size) / self.design_effect(self.weights * (values - self.mean(values)))

    def estimate_proportion(self, flags: Flags) -> Estimate:
        return wilson(self.mean(flags), self.effective_size(flags))


def wilson(share: float, size: float) -> Estimate:
    """The score interval of a proportion. It stays within 0 and 1, and has a width even at those ends."""
    pull = Z**2 / size
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Estimate(share, min(max(centre - reach, 0.0), share), max(min(centre + reach, 1.0), share))
