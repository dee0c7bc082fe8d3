"""TrAdaBoost (Dai, Yang, Xue and Yu, 2007) and MultiSource-TrAdaBoost (Yao and Doretto, 2010).

Each round fits a classifier to weighted rows, and measures its error ε on the target's. The source rows
that it gets wrong lose weight by β = 1 / (1 + √(2 ln n / rounds)), and such target rows gain it by
e^α, where α = ln((1 − ε) / ε) is also the classifier's vote. For K classes, α gains ln(K − 1), as in SAMME.
With two classes, a classifier that is worse than chance is replaced by its opposite.
"""

from collections.abc import Sequence

import numpy as np

from benchmarks.papers.rivals.pool import BaseLearner, Pool
from core.numerics.arrays import Floats, Ints

_LEAST_VOTE = 1e-6  # for a round that is no better than chance, so that the votes never sum to zero


def tradaboost(pool: Pool, learn: BaseLearner, rounds: int) -> Floats:
    """The sources count as one, and only the later half of the rounds vote."""
    votes = _boost(pool, [np.concatenate(pool.sources)], learn, rounds)
    return _shares(votes[(rounds - 1) // 2 :])


def multi_source_tradaboost(pool: Pool, learn: BaseLearner, rounds: int) -> Floats:
    """Each round tries every source with the target, and keeps the classifier with the least error."""
    return _shares(_boost(pool, pool.sources, learn, rounds))


def _boost(pool: Pool, sources: Sequence[Ints], learn: BaseLearner, rounds: int) -> Floats:
    """Return each round's vote, as (rounds, test rows, classes)."""
    every_source, target = np.concatenate(sources), pool.target
    beta = 1 / (1 + np.sqrt(2 * np.log(len(every_source)) / rounds))
    half_row = 0.5 / len(target)
    weights, votes = np.ones(len(pool.y)), np.zeros((rounds, len(pool.test), pool.class_count))
    for vote in votes:
        weights /= weights.sum()
        # Errors on a few rows often tie. The source that has kept the most weight then wins.
        trusted = sorted(sources, key=lambda own: -weights[own].mean())
        candidates = [learn(rows, weights[rows]) for rows in (np.append(own, target) for own in trusted)]
        errors = [np.average(c(target) != pool.y[target], weights=weights[target]) for c in candidates]
        said, error = candidates[np.argmin(errors)](np.arange(len(pool.x))), min(errors)
        if pool.class_count == 2 and error > 0.5:
            said, error = 1 - said, 1 - error
        error = np.clip(error, half_row, 1 - half_row)  # or a faultless round's vote would be infinite
        alpha = max(np.log((1 - error) / error * (pool.class_count - 1)), _LEAST_VOTE)
        vote[np.arange(len(vote)), said[pool.test]] = alpha
        weights[every_source[said[every_source] != pool.y[every_source]]] *= beta
        weights[target[said[target] != pool.y[target]]] *= np.exp(alpha)
    return votes


def _shares(votes: Floats) -> Floats:
    total = votes.sum(axis=0)
    return np.asarray(total / total.sum(axis=1, keepdims=True))
