"""A paper's claim as a range for one quantity, and the verdict on it from the repeats."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import sem, t

from benchmarks.papers.tables import markdown
from core.numerics.arrays import Floats

ALIKE_ACCURACY = 2.0  # points
ALIKE_AUC = 0.02
FAR_FASTER = 5.0  # times


@dataclass(frozen=True)
class Claim:
    """It holds if the quantity lies between `low` and `high`. `values` has one estimate from each seed."""

    text: str
    values: Floats
    paper: float | None = None
    low: float = 0.0
    high: float = math.inf
    digits: int = 1

    @property
    def verdict(self) -> str:
        mean, reach = self.values.mean(), t.ppf(0.975, len(self.values) - 1) * sem(self.values)
        if self.low < mean - reach and mean + reach < self.high:
            return "confirmed"
        if mean + reach <= self.low or self.high <= mean - reach:
            return "refuted"
        return "not testable: too close to call"

    @property
    def condition(self) -> str:
        if self.high == math.inf:
            return f"> {self.low:g}"
        return f"< {self.high:g}" if self.low == -math.inf else f"{self.low:g} to {self.high:g}"


def spread_by_seed(values: Floats) -> Floats:
    """Jackknife pseudo-values of the standard deviation, which can be paired and averaged like scores."""
    without = np.array([np.delete(values, seed).std(ddof=1) for seed in range(len(values))])
    return np.asarray(values.std(ddof=1) + (len(values) - 1) * (without.mean() - without))


def verdicts(claims: Sequence[Claim]) -> str:
    rows = [
        [
            claim.text,
            claim.condition,
            "" if claim.paper is None else f"{claim.paper:.{claim.digits}f}",
            f"{claim.values.mean():.{claim.digits}f} ± {sem(claim.values):.{claim.digits}f}",
            claim.verdict,
        ]
        for claim in claims
    ]
    return markdown(["Claim (what is measured)", "Holds if", "Paper", "Here", "Verdict"], rows)
