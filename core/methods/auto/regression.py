"""Weigh the views and learn what they miss, by Bayesian linear regression on the task's rows.

With y the target's outputs (one-hot for classes), the model is

    y(x) = level + Σ_v w_v · view_v(x) + φ(x) · β + noise

The weights w are normal, and φ · β has e^shift times the variance of the noise. All three are integrated out.
A few rows cannot choose the shift, the basis φ or the regime, so they are averaged by marginal likelihood.
"""

from typing import NamedTuple

import numpy as np

from core.data.rows import Rows
from core.methods.auto.priors import Priors
from core.methods.auto.weighting import SHIFTS, Moments, Predictors
from core.numerics.arrays import Flags, Floats
from core.predictors.parts import softmax


class Design(NamedTuple):
    """The views (views, rows, outputs) and each basis (rows, columns) on some rows."""

    views: Floats
    bases: list[Floats]

    def take(self, which: Flags) -> "Design":
        return Design(self.views[:, which], [basis[which] for basis in self.bases])

    def with_views(self, more: Floats) -> "Design":
        return Design(np.concatenate([self.views, more]), self.bases)


class Posterior(NamedTuple):
    """The posterior mean, as a linear function of a `Design`."""

    weights: Floats  # (views,)
    slopes: list[Floats]  # for each basis, (columns, outputs)
    bias: Floats  # (outputs,)
    level: Floats  # (outputs,) the mean prediction
    closeness: float  # the mean negative shift, which is 0 unless the sources need little correction

    def __call__(self, design: Design) -> Floats:
        terms = sum(basis @ slopes for basis, slopes in zip(design.bases, self.slopes, strict=True))
        return np.asarray(np.tensordot(self.weights, design.views, 1) + terms + self.bias)


class Regression:
    """The sufficient statistics of some labelled rows, which do not depend on the priors."""

    def __init__(self, predictors: Predictors, design: Design, rows: Rows) -> None:
        weights = row_weights(rows)
        count, roots = float(weights.sum()), np.sqrt(weights)[:, None]
        series = np.concatenate([design.views, [rows.target.outputs(rows.y)]]).transpose(1, 0, 2)
        means = series[0] + np.tensordot(weights, series - series[0], 1) / count  # exact for a constant
        series = (series - means) * roots[..., None]
        self._predictors = predictors
        self._moments = Moments(rows.target, means, np.tensordot(series, series, ((0, 2), (0, 2))), count)
        self._centres = [weights @ basis / count for basis in design.bases]
        self._spectra = [
            _Spectrum((basis - centre) * roots, series, count)
            for basis, centre in zip(design.bases, self._centres, strict=True)
        ]
        # By basis and shift: the products under the inverse covariance of φ · β + noise, and its determinant.
        self._whitened = np.array([self._moments.products - spectrum.explained for spectrum in self._spectra])
        self._log_determinants = np.array([spectrum.log_determinants for spectrum in self._spectra])

    def posterior(self, priors: Priors) -> Posterior:
        """The arrays' first axes are the regime, the basis and the shift."""
        moments, target = self._moments, self._moments.target
        level, means, covariances, log_odds = moments.hypotheses(self._predictors, priors)
        # A contrast combines the series into the labels less the weighted views.
        contrasts = np.column_stack([-means, np.ones(len(means))])[:, None, None]
        pulls = (self._whitened @ contrasts[..., None])[..., 0]
        system = np.eye(means.shape[1]) + covariances[:, None] @ self._whitened[..., :-1, :-1]
        steps = np.linalg.solve(system, covariances[:, None] @ pulls[..., :-1, None])[..., 0]
        contrasts = contrasts - np.append(steps, np.zeros_like(steps[..., :1]), axis=-1)

        misfit = (pulls * contrasts).sum(axis=-1).clip(0) + target.least_noise * moments.variance
        # One label is one observation, however many outputs it has.
        deviance = (moments.count - 1) * np.log(misfit) + self._log_determinants
        deviance += np.linalg.slogdet(system)[1] / target.freedom
        log_odds = log_odds[:, None] - np.exp(priors.tempering) * np.sqrt(moments.information) * deviance / 2
        belief = softmax(log_odds.ravel()).reshape(log_odds.shape)

        residuals = (belief[..., None] * contrasts).sum(axis=0)
        weights = -residuals.sum(axis=(0, 1))[:-1]
        slopes = [spectrum.fit(own) for spectrum, own in zip(self._spectra, residuals, strict=True)]
        mean = weights @ moments.means[:-1] + sum(map(np.matmul, self._centres, slopes))
        closeness = belief[:-1].sum(axis=(0, 1)) @ -SHIFTS.clip(max=0)
        return Posterior(weights, slopes, level - mean, level, closeness)


def row_weights(rows: Rows) -> Floats:
    """The rows of a group count as one, so that a file that was added twice adds no confidence."""
    return np.asarray(1 / np.bincount(rows.group_numbers)[rows.group_numbers])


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
        products = self._series @ self._series.transpose(0, 2, 1)
        self.explained = np.tensordot(signal / (1 + signal), products, 1)
        self.log_determinants = np.log1p(signal).sum(axis=1)

    def fit(self, residuals: Floats) -> Floats:
        """The sum over the shifts of a ridge fit to each one's combination of the series."""
        return np.asarray(self._right @ ((self._filters @ residuals)[:, None] @ self._series)[:, 0])
