"""The prior of the regression: what weights to expect, and how much is left to learn (empirical Bayes)."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit

from core.data.target import Target
from core.methods.auto.distance import USUAL_DISTANCE
from core.methods.auto.priors import Priors, for_target
from core.numerics.arrays import Floats
from core.predictors.parts import softmax
from core.sources.model import ModelKind

Kind = ModelKind | Literal["rows", "pool"]

SHIFTS = np.arange(-7.0, 9, 2.5)
"""The log variances, relative to the noise, that the function which the views miss may have."""

_SHIFT_DEVIATION = 3.0
_LOUDEST = 1000  # times the labels' spread. A source that varies more would only cost digits
# The slopes in `Priors` are measured from a usual task.
_USUAL_LABELS, _USUAL_FEATURES, _USUAL_AGREEMENT, _USUAL_CORRELATION = 30, 20, 0.45, 0.65
_NEGLIGIBLE = 0.04  # an agreement or a distance that a few rows cannot tell from 0
_POOLING_ROWS = 400  # the size at which a source's rows count as much alone as in the pool


class Predictors(NamedTuple):
    """Each source's model, a model of its rows, and one of all the rows. Each has two views."""

    kinds: tuple[Kind, ...]
    sizes: Floats  # the training rows of its source; for the pool, of a typical source
    portions: Floats  # of its source that it speaks for; for the pool, summed over the sources
    distances: Floats  # from the task's rows
    agreement: float  # the mean correlation of two sources' predictions
    features: int

    def shares(self, priors: Priors) -> Floats:
        """Before any label. Large and near sources count for more. A small one's rows count in the pool."""
        kinds, pooled = np.array(self.kinds), _POOLING_ROWS / (_POOLING_ROWS + self.sizes)
        shares = np.where(kinds == "pool", pooled, 1 - pooled * (kinds == "rows")) * self.portions
        shares *= self.sizes**priors.share_by_size
        shares *= np.exp(priors.share_by_distance * _log_ratio(self.distances, USUAL_DISTANCE))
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

        # Each predictor is judged by the sum of its two views.
        sums = np.eye(len(self._levels)).repeat(2, axis=1)
        lengths = np.sqrt(((sums @ products[:-3, :-3]) * sums).sum(axis=1).clip(0)) * np.sqrt(squares[-1])
        correlations = sums @ products[:-3, -1] / np.where(lengths, lengths, 1)
        self._z = z_scores(correlations, count) * np.sqrt(self.information)
        gaps = ((self._levels - means[-1]) ** 2).sum(axis=1) / self.variance
        self._gaps = np.log1p(gaps * np.sqrt(count)) * np.sqrt(self.information)
        sizes = squares[:-3].reshape(-1, 2).max(axis=1).repeat(2) / count
        rescaling = _USUAL_CORRELATION * np.sqrt(self.variance) / np.sqrt(np.where(sizes, sizes, np.inf))
        self._rescaling = rescaling.clip(max=target.steepest)
        self._largest_scale = np.where(sizes, _LOUDEST * rescaling, np.inf)

    def hypotheses(self, predictors: Predictors, priors: Priors) -> Hypotheses:
        target, shares, distance = self.target, np.empty(0), 0.0
        level, level_variance, slope = target.smoothed(self.means[-1], self.count), 1.0, 1.0
        if predictors.kinds:
            shares = predictors.shares(priors)
            distance = float(_log_ratio(shares @ predictors.distances, USUAL_DISTANCE))
            by_z_score = priors.share_by_z_score * np.exp(priors.z_score_by_distance * distance)
            shares = softmax(np.log(shares) + by_z_score * self._z + priors.share_by_gap * self._gaps)
            level, level_variance = self._level(shares, priors)
            slope = target.slope(shares @ self._levels, level)

        # The other clues. On each scale, 1 is a large change. `disparity` is how much the levels differ.
        labels = np.log(self.count / _USUAL_LABELS)
        features = np.log(predictors.features / _USUAL_FEATURES)
        agreement = 2 * _log_ratio(predictors.agreement, _USUAL_AGREEMENT)
        disparity, information = np.log(level_variance) / 3 + 1, np.log(self.information)

        beside_sources = (
            priors.own
            + priors.own_by_agreement * agreement
            + priors.own_by_distance * distance
            + priors.own_by_disparity * disparity
            + priors.own_by_information * information
        )
        by_regime = np.array([beside_sources, beside_sources, priors.own_if_unrelated])
        own = expit(by_regime + priors.own_by_labels * labels)[:, None]
        kinds = np.array(predictors.kinds, str)
        forest = expit(priors.forest_by_linear_sources * (shares @ (kinds == "linear")))
        smoothing = expit(
            for_target(priors.smoothing, target)
            + priors.smoothing_of_tree * (kinds == "tree")
            + priors.smoothing_by_agreement * agreement
            + priors.smoothing_by_distance * distance
        )
        split, mass = np.column_stack([1 - smoothing, smoothing]).ravel(), shares.repeat(2)
        scales = np.array([self._largest_scale.clip(max=slope), self._rescaling, 0 * mass]) * split
        means = np.hstack([(1 - own) * mass * scales, own * [forest, 1 - forest]])
        covariances = _covariances(np.sqrt(mass) * scales, own, priors) * target.freedom / self.variance

        centres = np.array([priors.shift, priors.shift, for_target(priors.shift_if_unrelated, target)])
        centres += for_target(priors.shift_by_features, target) * features
        centres += priors.shift_by_distance * distance + priors.shift_by_information * information
        density = -((SHIFTS / _SHIFT_DEVIATION - centres[:, None]) ** 2) / 2
        density -= np.logaddexp.reduce(density, axis=1, keepdims=True)
        unrelated = priors.unrelated + priors.unrelated_by_agreement * agreement
        unrelated += priors.unrelated_by_distance * distance + priors.unrelated_by_information * information
        odds = np.array([0, priors.rescaled, unrelated] if predictors.kinds else [-np.inf, -np.inf, 0])
        return Hypotheses(level, means, covariances, density + odds[:, None])

    def _level(self, shares: Floats, priors: Priors) -> tuple[Floats, float]:
        """The mean label, shrunk toward the sources' level, and its prior variance relative to a label's."""
        residual = np.append(np.outer(-shares, [1, 0]), [0, 0, 1])
        misfit = min(max(residual @ self.products @ residual / self.count, 0), self.variance)
        error, expected = (misfit + self.variance / self.count) / self.count, shares @ self._levels
        gap = expected - self.means[-1]
        # The prior variance is that between the sources' levels, plus more if the sources are few. If the
        # mean label is over two standard errors from their level, the excess is added to that variance.
        variance = shares @ ((self._levels - expected) ** 2).sum(axis=1)
        variance += (shares @ shares) ** 2 * np.exp(priors.level_spread) * self.variance
        beyond = max(gap @ gap - 4 * error, 0)
        kept = error / (error + (variance / np.exp(priors.level_trust) + beyond) * self.information)
        return self.means[-1] + kept * gap, min((variance + beyond) / self.variance, 1)


def _covariances(deviations: Floats, own: Floats, priors: Priors) -> Floats:
    """The prior covariances of the weights, for each regime and shift.

    `deviations` (regimes, views) scales the sources' weights. A predictor's two views are fully correlated.
    """
    predictor = np.arange(deviations.shape[1]) // 2
    spread = deviations[:, :, None] * deviations[:, None] * np.equal.outer(predictor, predictor)
    # They vary more where the views miss more. The task's own weights always stay somewhat free.
    growth = np.exp(priors.spread_by_shift * SHIFTS)[:, None, None]
    by_own = np.exp(priors.own_spread) * (growth + np.exp(priors.least_own_growth))
    covariances = own[..., None, None] * by_own * np.eye(len(predictor) + 2)
    covariances[..., :-2, :-2] = np.exp(priors.source_spread) * growth * spread[:, None]
    return np.asarray(covariances)


def _log_ratio(clue: Floats | float, usual: float) -> Floats:
    """The logarithm of an agreement or a distance over its usual value. It stays finite at 0."""
    return np.asarray(np.log((np.maximum(clue, 0) + _NEGLIGIBLE) / (usual + _NEGLIGIBLE)))


def z_scores(correlations: Floats, count: float) -> Floats:
    """The signed root of the likelihood ratio statistic, kept finite for a perfect correlation."""
    statistics = -max(count - 2, 0) * np.log1p(-0.9 * correlations.clip(-1, 1) ** 2)
    return np.asarray(np.sign(correlations) * np.sqrt(statistics))
