"""A generalised linear mixed model for one score, with its variances estimated from the data.

    score(row) = shared(row) · β + own(row) · b[site]      β_j ~ N(0, v_j)      b[site]_j ~ N(0, w_j)

A quantity is its score plus normal noise, and a class has the score as its log odds. Each Newton step is a
weighted least-squares problem, in which the sites' blocks are eliminated one by one, so that the cost grows
with the rows plus the sites. The variances maximise the marginal likelihood (Laplace's approximation, for a
class) by MacKay's updates.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, polygamma

from core.numerics.arrays import Floats, Ints

# Degrees of freedom with which a term's variance is pulled toward its family's, and that toward its start.
_TERM_PULL, _FAMILY_PULL = 6.0, 1.0
_LEAST_VARIANCE = 1e-8
_LEAST_PULL, _MOST_PULL = 2.0, 1000.0  # likewise, of a site's noise toward the fleet's


class Prior(NamedTuple):
    """The variances of some columns' coefficients. A term's columns share one, and a family's are alike."""

    variances: Floats
    start: Floats
    terms: Ints
    families: Ints

    def updated(self, squares: Floats, freedom: Floats) -> "Prior":
        """Given each column's squared coefficients, and how many of them the data determine."""

        def pooled(groups: Ints, centre: Floats, pull: float) -> Floats:
            total, count = (np.bincount(groups, each)[groups] for each in (squares, freedom.clip(0)))
            return (total + pull * centre) / (count + pull)

        variances = pooled(self.terms, pooled(self.families, self.start, _FAMILY_PULL), _TERM_PULL)
        return self._replace(variances=variances.clip(_LEAST_VARIANCE))


class Variances(NamedTuple):
    shared: Prior
    own: Prior
    noise: float  # 1 for a class


class Effects(NamedTuple):
    """The posterior. `freedom` counts the coefficients that the data determine."""

    shared: Floats  # (shared columns,)
    own: Floats  # (sites, own columns)
    own_covariance: Floats  # (sites, own columns, own columns), given the shared coefficients
    shared_freedom: Floats
    own_freedom: Floats


def solve(
    shared: Floats, own: Floats, starts: Ints, y: Floats, weights: Floats, variances: Variances, *, reml: bool
) -> Effects:
    """A weighted regression, in which the rows of site s are those from `starts[s]` up to `starts[s + 1]`.

    With `reml`, the sites' freedom allows for the uncertainty of the shared coefficients.
    """
    shared_prior, own_prior, noise = variances.shared.variances, variances.own.variances, variances.noise
    columns, width = np.column_stack([own, shared, y]), own.shape[1]
    columns *= np.sqrt(weights)[:, None]
    blocks, seen = np.split(columns, starts)[1:-1], np.flatnonzero(np.diff(starts))
    by_site = np.array([blocks[j][:, :width].T @ blocks[j] for j in seen]).reshape(
        -1, width, columns.shape[1]
    )
    own_inverse = np.linalg.inv(by_site[..., :width] + np.diag(noise / own_prior))
    cross = np.ascontiguousarray(by_site[..., width:])
    gains = own_inverse @ cross
    stacked = gains.reshape(-1, gains.shape[2])
    reduced = columns[:, width:].T @ columns[:, width:] - cross.reshape(stacked.shape).T @ stacked
    inverse = np.linalg.inv(reduced[:-1, :-1] + np.diag(noise / shared_prior))
    slopes, doubt = inverse @ reduced[:-1, -1], own_inverse.diagonal(axis1=1, axis2=2)
    if reml:
        doubt = doubt + ((stacked[:, :-1] @ inverse) * stacked[:, :-1]).sum(axis=1).reshape(doubt.shape)
    # A site without rows keeps its prior.
    means, freedom = np.zeros((2, len(blocks), width))
    covariances = np.tile(np.diag(own_prior), (len(blocks), 1, 1))
    means[seen], covariances[seen] = gains @ np.append(-slopes, 1), noise * own_inverse
    freedom[seen] = 1 - noise * doubt / own_prior
    return Effects(slopes, means, covariances, 1 - noise * inverse.diagonal() / shared_prior, freedom)


def pooled_noise(squares: Floats, freedom: Floats, usual: float) -> Floats:
    """Each site's variance, pulled toward the usual one as far as the sites are alike (empirical Bayes)."""
    known = (freedom >= 3) & (squares > 0)
    if known.sum() < 2:
        return np.full(len(squares), usual)
    logs = np.log(squares[known] / 2) - digamma(freedom[known] / 2)
    excess = logs.var(ddof=1) - polygamma(1, freedom[known] / 2).mean()
    pull = max(2 / max(excess, 2 / _MOST_PULL), _LEAST_PULL)
    # A few noisy sites dominate the mean. It suits a site of which nothing is known, but not the rest.
    typical = np.where(known, np.exp(logs.mean()), usual)
    return np.asarray((squares + pull * typical) / (freedom + pull))
