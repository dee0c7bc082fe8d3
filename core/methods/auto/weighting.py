"""The prior of the regression: what weights to expect, and how much is left to learn (empirical Bayes)."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit

from core.data.target import Target
from core.methods.auto.priors import Priors, for_target
from core.numerics.arrays import Floats
from core.predictors.parts import softmax

Kind = Literal["tree", "model", "rows", "pool"]

SHIFTS = np.arange(-7.0, 9, 2.5)
"""The log variances, relative to the noise, that the function which the views miss may have."""

_SHIFT_DEVIATION = 3.0
_LOUDEST = 1000  # times the labels' spread. A source that varies more would only cost digits
# The slopes in `Priors` are measured from a usual task.
_USUAL_LABELS, _USUAL_FEATURES, _USUAL_POOLING, _USUAL_CORRELATION = 30, 20, 400, 0.65
_AGREEMENT_SCALE = (0.1, 0.2, 1), (-3.5, -1.2, 2)  # Below 0.2, most sources have learned nothing.
_MOST_GAIN, _LEAST_OWN_GROWTH = 8, 0.4


class Predictors(NamedTuple):
    """Each source's model, a model of its rows, and one of all the rows. Each has two views."""

    kinds: tuple[Kind, ...]
    sizes: Floats  # the training rows of its source; for the pool, of a typical source
    portions: Floats  # of its source that it speaks for; for the pool, summed over the sources
    agreement: float  # the mean correlation of two sources' predictions
    features: int

    def shares(self, priors: Priors) -> Floats:
        """Before any label. Large sources count for more, and a small one's rows count mostly in the pool."""
        kinds, pooled = np.array(self.kinds), expit(priors.pooling - np.log(self.sizes / _USUAL_POOLING))
        shares = np.where(kinds == "pool", pooled, 1 - pooled * (kinds == "rows"))
        shares *= self.portions * self.sizes**priors.share_by_size
        return np.asarray(shares / shares.sum())


class Hypotheses(NamedTuple):
    """Three regimes: the sources apply as they are, after rescaling to the labels, or not at all."""

    level: Floats  # (outputs,) the mean prediction
    means: Floats  # (regimes, views) of the weights
    covariances: Floats  # (regimes, shifts, views, views) of the weights, relative to the noise
    log_odds: Floats  # (regimes, shifts)


class Moments:
    """The means and centred products of the series: the predictors' views, the task's two, and the labels."""

    def __init__(self, target: Target, means: Floats, products: Floats, count: float) -> None:
        self.target, self.means, self.products, self.count = target, means, products, count
        squares, self._levels = products.diagonal(), means[:-3:2]
        self.variance = target.variance(means[-1], count, (squares[-1] or squares.max()) / count)
        self.information = target.information(means[-1], count)

        # Each predictor's two views are added up, and the task's own two stay apart.
        sums = np.eye(len(self._levels) + 2).repeat([2] * len(self._levels) + [1, 1], axis=1)
        lengths = np.sqrt(((sums @ products[:-1, :-1]) * sums).sum(axis=1).clip(0)) * np.sqrt(squares[-1])
        correlations = sums @ products[:-1, -1] / np.where(lengths, lengths, 1)
        self._correlations, self._own_correlations = correlations[:-2], correlations[-2:]
        self._z = z_scores(self._correlations, count) * np.sqrt(self.information)
        gaps = ((self._levels - means[-1]) ** 2).sum(axis=1) / self.variance
        self._gaps = np.log1p(gaps * np.sqrt(count)) * np.sqrt(self.information)
        # With many features and few rows, a model may rank well and still barely move from the mean. So the
        # task's own are amplified to the size that their correlations with the labels warrant.
        warranted = self._own_correlations * np.sqrt(squares[-1]) * count / (count + _USUAL_LABELS / 2)
        self._gains = (warranted / np.sqrt(np.where(squares, squares, np.inf)[-3:-1])).clip(1, _MOST_GAIN)
        sizes = squares[:-3].reshape(-1, 2).max(axis=1).repeat(2) / count
        rescaling = _USUAL_CORRELATION * np.sqrt(self.variance) / np.sqrt(np.where(sizes, sizes, np.inf))
        self._rescaling = rescaling.clip(max=target.steepest)
        self._largest_scale = np.where(sizes, _LOUDEST * rescaling, np.inf)

    def hypotheses(self, predictors: Predictors, priors: Priors) -> Hypotheses:
        target, shares = self.target, np.empty(0)
        level, level_variance, slope = target.smoothed(self.means[-1], self.count), 1.0, 1.0
        if predictors.kinds:
            merits = priors.share_by_z_score * self._z + priors.share_by_gap * self._gaps
            shares = softmax(np.log(predictors.shares(priors)) + merits)
            level, level_variance = self._level(shares, priors)
            slope = target.slope(shares @ self._levels, level)

        # The clues, each on a scale where 1 is a large change. `disparity` is how much the sites' levels
        # differ, and `lead` is how much better the task's own models follow the labels than the sources do.
        labels = np.log(self.count / _USUAL_LABELS)
        features = np.log(predictors.features / _USUAL_FEATURES)
        agreement = np.interp(predictors.agreement, *_AGREEMENT_SCALE)
        disparity, information = np.log(level_variance) / 3 + 1, np.log(self.information)
        forest = expit(priors.forest_by_labels * labels + priors.forest_by_features * features)
        own_split = np.array([forest, 1 - forest])
        lead = 3 * (own_split @ self._own_correlations - shares @ self._correlations)

        own = expit(
            for_target(priors.own, target)
            + priors.own_by_labels * labels
            + priors.own_by_lead * lead
            + priors.own_by_agreement * agreement
            + priors.own_by_disparity * disparity
        )
        smoothing = expit(
            for_target(priors.smoothing, target)
            + priors.smoothing_of_tree * np.array([kind == "tree" for kind in predictors.kinds])
            + priors.smoothing_by_agreement * agreement
            + priors.smoothing_by_disparity * disparity
            + priors.smoothing_by_information * information
        )
        split, mass = np.column_stack([1 - smoothing, smoothing]).ravel(), shares.repeat(2)
        scales = np.array([self._largest_scale.clip(max=slope), self._rescaling, 0 * mass])
        means = np.hstack([(1 - own) * scales * mass * split, np.tile(own * own_split * self._gains, (3, 1))])
        covariances = _covariances(mass, split, scales, own, target, priors) / self.variance

        centres = np.array([priors.shift, priors.shift, for_target(priors.shift_if_unrelated, target)])
        centres += for_target(priors.shift_by_features, target) * features
        centres += priors.shift_by_information * information
        density = -((SHIFTS / _SHIFT_DEVIATION - centres[:, None]) ** 2) / 2
        density -= np.logaddexp.reduce(density, axis=1, keepdims=True)
        unrelated = priors.unrelated + for_target(priors.unrelated_by_agreement, target) * agreement
        unrelated += priors.unrelated_by_information * information
        unrelated += priors.unrelated_by_z_score * (shares @ self._z)
        odds = np.array([0, priors.rescaled, unrelated] if predictors.kinds else [-np.inf, -np.inf, 0])
        return Hypotheses(level, means, covariances, density + odds[:, None])

    def _level(self, shares: Floats, priors: Priors) -> tuple[Floats, float]:
        """The mean label, shrunk toward the sources' level, and its prior variance relative to a label's."""
        residual = np.append(np.outer(-shares, [1, 0]), [0, 0, 1])
        misfit = min(max(residual @ self.products @ residual / self.count, 0), self.variance)
        error, expected = (misfit + self.variance / self.count) / self.count, shares @ self._levels
        gap = expected - self.means[-1]
        # It varies as the sources' levels do, and more if they are few, or if the labels are far from them.
        variance = shares @ ((self._levels - expected) ** 2).sum(axis=1) + max(gap @ gap - 2 * error, 0)
        variance += (shares @ shares) ** 2 * np.exp(priors.level_spread) * self.variance
        kept = error / (error + variance * self.information)
        return self.means[-1] + kept * gap, min(variance / self.variance, 1)


def _covariances(
    mass: Floats, split: Floats, scales: Floats, own: float, target: Target, priors: Priors
) -> Floats:
    """For each view, `mass` is its predictor's share, and `split` its own part of that."""
    # The two views of a predictor move together, and so do the views of one kind.
    (predictor, view), alone = np.divmod(np.arange(len(mass)), 2), np.sqrt(mass) * split
    spread = np.exp(priors.source_spread) * np.outer(alone, alone) * np.equal.outer(predictor, predictor)
    by_view = np.exp(for_target(priors.view_spread, target))
    spread += by_view * np.outer(mass, mass) * np.equal.outer(view, view)
    # They vary more where the views miss more. The task's own weights always stay somewhat free.
    growth = np.exp(priors.spread_by_shift * SHIFTS)[:, None, None]
    by_own = own * np.exp(priors.own_spread) * growth.clip(_LEAST_OWN_GROWTH) * np.eye(len(mass) + 2)
    covariances = np.tile(by_own, (3, 1, 1, 1))
    covariances[..., :-2, :-2] = growth * (scales[:, :, None] * spread * scales[:, None])[:, None]
    return np.asarray(covariances * target.freedom)


def z_scores(correlations: Floats, count: float) -> Floats:
    """The signed root of the likelihood ratio statistic, kept finite for a perfect correlation."""
    statistics = -max(count - 2, 0) * np.log1p(-0.9 * correlations.clip(-1, 1) ** 2)
    return np.asarray(np.sign(correlations) * np.sqrt(statistics))
