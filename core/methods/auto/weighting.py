"""The prior over the weights of the sources' views."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from core.data.target import Target
from core.methods.auto.priors import Priors, for_target
from core.numerics.arrays import Floats

Kind = Literal["tree", "model", "rows", "pool"]


@dataclass(frozen=True, eq=False)
class Predictors:
    """What the sources offer: a model of their own, one fitted to their rows, and one fitted to all the rows.

    Each predictor has two views, its prediction and then its smoothed view.
    """

    kinds: tuple[Kind, ...]
    sizes: Floats  # the training rows of its source; for the pool, of a typical source
    portions: Floats  # of its source that it speaks for; for the pool, summed over the sources
    agreement: float  # the mean correlation of two sources' predictions


def shares_before_labels(predictors: Predictors, priors: Priors) -> Floats:
    """Large sources count for more, and a small source's rows are worth more in the pool than alone."""
    kinds, sizes = np.array(predictors.kinds), predictors.sizes
    pooled = priors.pooling_rows / (priors.pooling_rows + sizes)
    shares = np.where(kinds == "pool", pooled, 1 - pooled * (kinds == "rows"))
    shares *= predictors.portions * sizes**priors.share_by_size
    return np.asarray(shares / shares.sum())


def weight_prior(
    predictors: Predictors, shares: Floats, target: Target, information: float, priors: Priors
) -> tuple[Floats, Floats]:
    """The mean and the covariance of the views' weights, given each predictor's share."""
    by_kind = {"tree": priors.tree_smoothing, "model": priors.model_smoothing}
    smooth = np.array(
        [for_target(by_kind.get(kind, priors.rows_smoothing), target) for kind in predictors.kinds]
    )
    # Smoothing blurs the small probabilities of a rare class, so its odds fall with `Target.information`.
    smooth = smooth * information / (smooth * information + 1 - smooth.clip(max=1))
    split, mass = np.column_stack([1 - smooth, smooth]).ravel(), shares.repeat(2)
    predictor, view = np.divmod(np.arange(len(mass)), 2)
    mean, alone = mass * split, np.sqrt(mass) * split
    covariance = priors.spread_together**2 * np.outer(mean, mean)
    covariance += priors.spread_by_source**2 * np.outer(alone, alone) * (predictor[:, None] == predictor)
    return mean, covariance + priors.spread_by_view**2 * np.outer(mass, mass) * (view[:, None] == view)


def z_scores(correlations: Floats, count: float) -> Floats:
    """The signed root of the likelihood ratio statistic, kept finite for a perfect correlation."""
    statistics = -max(count - 2, 0) * np.log1p(-0.9 * correlations.clip(-1, 1) ** 2)
    return np.asarray(np.sign(correlations) * np.sqrt(statistics))
