"""Turn a model's probabilities into labels."""

from dataclasses import dataclass

import numpy as np

from core.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Cut:
    """Predict the class `positive` whenever its probability reaches `threshold`."""

    positive: int
    threshold: float = 0.5


def decide(probabilities: Floats, cut: Cut | None = None) -> Ints:
    """Each row's likeliest class. With a cut: the positive class, or else the likeliest of the others."""
    ranks = probabilities
    if cut is not None:
        ranks = probabilities.copy()
        ranks[:, cut.positive] = np.where(ranks[:, cut.positive] >= cut.threshold, np.inf, -np.inf)
    return np.asarray(ranks.argmax(axis=1))
