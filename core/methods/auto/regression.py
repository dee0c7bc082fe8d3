"""Weigh the sources' views and learn what they miss, by Bayesian linear regression on the task's rows.

With y the target's outputs (one-hot for classes), the model is

    y(x) = level + Σ_v w_v · view_v(x) + φ(x) · β + noise

The weights w are normal around the sources' average. φ · β has e^shift times the variance of the noise, which
is integrated out. A few rows cannot choose the shift, the basis φ, or whether the sources apply as they are,
after rescaling, or not at all. So every combination is averaged by its marginal likelihood.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from core.data.target import Target
from core.methods.auto.priors import Priors, for_target
from core.methods.auto.weighting import Predictors, shares_before_labels, weight_prior, z_scores
from core.numerics.arrays import Flags, Floats
from core.predictors.parts import softmax

SHIFTS = np.arange(-11.0, 10, 2.5)
_RIDGE_SHIFT = -1.0
_LEAST_MISFIT = 1e-6  # of the labels' variance, so that an exact fit has a finite likelihood


@dataclass(frozen=True, eq=False)
class Design:
    """The views (views, rows, outputs) and each basis (rows, columns) on some rows."""

    views: Floats
    bases: list[Floats]

    def take(self, which: Flags) -> "Design":
        return Design(self.views[:, which], [basis[which] for basis in self.bases])


class Coefficients(NamedTuple):
    """A linear function of a `Design`."""

    views: Floats  # (views,)
    bases: list[Floats]  # each (columns, outputs)
    bias: Floats  # (outputs,)

    def __call__(self, design: Design) -> Floats:
        terms = sum(basis @ weights for basis, weights in zip(design.bases, self.bases, strict=True))
        return np.asarray(design.views.transpose(1, 2, 0) @ self.views + terms + self.bias)


class Posterior(NamedTuple):
    coefficients: Coefficients
    level: Floats  # the mean prediction
    unrelated: float  # the probability that the sources say nothing
    closeness: float  # the mean negative shift: 0 unless the sources need little correction


class Regression:
    """The sufficient statistics of some labelled rows, which do not depend on the priors."""

    def __init__(
        self, predictors: Predictors, design: Design, target: Target, outputs: Floats, weights: Floats
    ) -> None:
        self._predictors, self._target, self._count = predictors, target, float(weights.sum())
        # The series are the views, and last the labels.
        series = np.concatenate([design.views, [outputs]]).transpose(1, 0, 2)
        self._means = series[0] + np.tensordot(weights, series - series[0], 1) / self._count
        series = (series - self._means) * np.sqrt(weights)[:, None, None]
        self._products = np.tensordot(series, series, ((0, 2), (0, 2)))
        self._centres = [weights @ basis / self._count for basis in design.bases]
        self._spectra = [
            _Spectrum((basis - centre) * np.sqrt(weights)[:, None], series, self._count)
            for basis, centre in zip(design.bases, self._centres, strict=True)
        ]
        # By basis and shift: the products under the inverse covariance of φ · β + noise, and its determinant.
        self._whitened = np.array([self._products - spectrum.explained for spectrum in self._spectra])
        self._log_determinants = np.array([spectrum.log_determinants for spectrum in self._spectra])

        variances = self._products.diagonal() / self._count
        self._variance = target.variance(self._means[-1], self._count, variances[-1] or variances.max())
        self.information = target.information(self._means[-1], self._count)

    def ridge(self) -> Coefficients:
        """How the labels depart from their mean, by ridge regression on the bases that no source guided."""
        labels = np.zeros((len(self._spectra), len(SHIFTS), len(self._means)))
        unguided = len(self._spectra) - bool(self._predictors.kinds)
        labels[:unguided, SHIFTS == _RIDGE_SHIFT, -1] = 1 / unguided
        return self._coefficients(labels, np.zeros(self._target.width))

    def posterior(self, priors: Priors) -> Posterior:
        count, freedom, shares = self._count, self._target.freedom, self._shares(priors)
        mean, covariance = weight_prior(self._predictors, shares, self._target, self.information, priors)
        as_they_are = np.append(-mean, 1)
        level, level_variance = self._level(shares, as_they_are @ self._products @ as_they_are, priors)
        scales = self._scales(self._target.slope(shares @ self._means[:-1:2], level), priors)
        # A contrast combines the series into the labels less the views' expected sum.
        contrasts = np.column_stack([-scales * mean, np.ones(len(scales))])

        # The axes from here on are the regime, the basis and the shift. The weights are integrated out.
        pulls = (self._whitened @ contrasts.T).transpose(3, 0, 1, 2)
        misfit = (pulls * contrasts[:, None, None]).sum(axis=-1).clip(0) + _LEAST_MISFIT * self._variance
        noise = (misfit + self._variance / count) / (count * freedom)
        spreads = (
            scales[:, None, None]
            * (np.exp(priors.spread_by_shift * SHIFTS.clip(max=0)) / np.sqrt(noise))[..., None]
        )
        prior = spreads[..., None] * covariance * spreads[..., None, :]
        system = np.eye(len(mean)) + prior @ self._whitened[..., :-1, :-1]
        steps = np.linalg.solve(system, prior @ pulls[..., :-1, None])[..., 0]
        misfit = (misfit - (pulls[..., :-1] * steps).sum(axis=-1)).clip(
            0
        ) + self._target.least_noise * self._variance
        # One label is one observation, however many outputs it has.
        deviance = (
            (count - 1) * np.log(misfit) + self._log_determinants + np.linalg.slogdet(system)[1] / freedom
        )
        log_odds = (
            self._log_prior(level_variance, priors)[:, None]
            - priors.tempering * np.sqrt(self.information) * deviance / 2
        )
        belief = softmax(log_odds.ravel()).reshape(log_odds.shape)

        residuals = contrasts[:, None, None] - np.append(steps, np.zeros((*belief.shape, 1)), axis=-1)
        coefficients = self._coefficients((belief[..., None] * residuals).sum(axis=0), level)
        return Posterior(
            coefficients, level, belief[-1].sum(), belief[:-1].sum(axis=(0, 1)) @ -SHIFTS.clip(max=0)
        )

    def _shares(self, priors: Priors) -> Floats:
        """Favour the predictors that follow the labels, and that have their level."""
        if not self._predictors.kinds:
            return np.empty(0)
        both, products = np.eye(len(self._predictors.kinds)).repeat(2, axis=1), self._products
        lengths = np.sqrt(((both @ products[:-1, :-1]) * both).sum(axis=1).clip(0)) * np.sqrt(
            products[-1, -1]
        )
        z = z_scores(both @ products[:-1, -1] / np.where(lengths, lengths, 1), self._count)
        gaps = ((self._means[:-1:2] - self._means[-1]) ** 2).sum(axis=1) / self._variance
        evidence = priors.share_by_z_score * z + priors.share_by_level * np.log1p(gaps * np.sqrt(self._count))
        return softmax(
            np.log(shares_before_labels(self._predictors, priors)) + np.sqrt(self.information) * evidence
        )

    def _scales(self, slope: float, priors: Priors) -> Floats:
        """(regimes, views): the sources apply as they are, after rescaling to the labels, or not at all."""
        variances = self._products.diagonal()[:-1].reshape(-1, 2).max(axis=1).repeat(2) / self._count
        rescaled = (
            priors.correlation * np.sqrt(self._variance) / np.sqrt(np.where(variances, variances, np.inf))
        )
        return np.array(
            [
                np.full(len(variances), slope),
                rescaled.clip(max=self._target.steepest),
                np.zeros(len(variances)),
            ]
        )

    def _level(self, shares: Floats, misfit: float, priors: Priors) -> tuple[Floats, float]:
        """The mean label, shrunk toward the sources' level, and the relative prior variance that it used."""
        seen, levels = self._means[-1], self._means[:-1:2]
        if not len(shares):
            return self._target.smoothed(seen, self._count), 1.0
        error = (np.clip(misfit, 0, self._variance * self._count) + self._variance) / self._count**2
        gap = shares @ levels - seen
        variance = shares @ ((levels - shares @ levels) ** 2).sum(axis=1)
        variance += shares @ shares * priors.level_spread**2 * self._variance
        variance += max(gap @ gap - priors.level_surprise * error, 0)
        kept = error / (error + variance * self.information**priors.level_by_information)
        return seen + kept * gap, min(variance / self._variance, 1)

    def _log_prior(self, level_variance: float, priors: Priors) -> Floats:
        """(regimes, shifts)."""
        related = for_target(priors.shift, self._target) + priors.shift_by_level * (
            np.log(level_variance) + 3
        )
        centres = np.array([related, related, for_target(priors.shift_if_unrelated, self._target)])
        centres += priors.shift_by_information * np.log(self.information)
        density = -(((SHIFTS - centres[:, None]) / priors.shift_spread) ** 2) / 2
        density -= np.logaddexp.reduce(density, axis=1, keepdims=True)
        unrelated = (
            for_target(priors.unrelated, self._target)
            + priors.unrelated_by_agreement * self._predictors.agreement
        )
        odds = [0, priors.rescaled, unrelated] if self._predictors.kinds else [-np.inf, -np.inf, 0]
        return np.asarray(density + np.array(odds)[:, None])

    def _coefficients(self, residuals: Floats, level: Floats) -> Coefficients:
        """`residuals` (bases, shifts, series) combine the series into what each basis is to fit."""
        views = -residuals.sum(axis=(0, 1))[:-1]
        bases = [spectrum.fit(own) for spectrum, own in zip(self._spectra, residuals, strict=True)]
        mean = views @ self._means[:-1] + sum(c @ b for c, b in zip(self._centres, bases, strict=True))
        return Coefficients(views, bases, level - mean)


class _Spectrum:
    """The singular value decomposition of a centred basis, scaled so that its rows have unit variance."""

    def __init__(self, basis: Floats, series: Floats, count: float) -> None:
        """`series` is (rows, series, outputs)."""
        wide, size = len(basis) < basis.shape[1], float(np.vdot(basis, basis)) / count
        values, vectors = np.linalg.eigh(basis @ basis.T if wide else basis.T @ basis)
        kept = values > 1e-9 * max(size, 1)  # the rest is rounding
        values, vectors = values[kept], vectors[:, kept]
        left = vectors if wide else basis @ vectors / np.sqrt(values)
        self._right = (basis.T @ vectors if wide else vectors * np.sqrt(values)) / size
        self._series = np.tensordot(left, series, (0, 0))
        signal = np.outer(np.exp(SHIFTS), values / size)
        self._filters = np.exp(SHIFTS) / (1 + signal.T)
        self.explained = np.tensordot(
            signal / (1 + signal), self._series @ self._series.transpose(0, 2, 1), 1
        )
        self.log_determinants = np.log1p(signal).sum(axis=1)

    def fit(self, residuals: Floats) -> Floats:
        """The sum over the shifts of a ridge fit to each one's combination of the series."""
        return np.asarray(self._right @ ((self._filters @ residuals)[:, None] @ self._series)[:, 0])
