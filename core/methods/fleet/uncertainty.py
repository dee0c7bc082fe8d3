"""How large a quantity's errors are at each site: its own noise, plus what is unknown of its effects."""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, polygamma

from core.methods.fleet.mixed import Effects, Variances
from core.numerics.arrays import Floats, Ints

_LEAST_PULL, _MOST_PULL = 2.0, 1000.0  # degrees of freedom, toward the fleet's noise
_FEWEST_FREEDOM = 3


class SiteVariances(NamedTuple):
    """An entry for each site, and a last for any other."""

    noise: Floats
    effects: Floats


def site_variances(
    own: Floats, sites: Ints, weights: Floats, residuals: Floats, variances: Variances, effects: Effects
) -> SiteVariances:
    """The arrays have an entry for each fitted row. `own` are the columns of a site's effects."""

    def by_site(values: Floats) -> Floats:
        return np.append(np.bincount(sites + 1, weights * values, len(effects.own) + 1)[1:], 0.0)

    rows = by_site(np.ones(len(sites)))
    covariances = np.concatenate([effects.own_covariance, [np.diag(variances.own.variances)]])
    unknown = np.tensordot(covariances, own.T @ own / len(own), 2)
    # A few sites say little of the next one. This is about the variance of Student's prediction interval.
    seen = int(np.count_nonzero(rows))
    unknown[rows == 0] *= (seen + 1) / max(seen - 2, 1)
    freedom = (rows - np.append(effects.own_freedom.sum(axis=1), 0)).clip(0)
    return SiteVariances(_pooled(by_site(residuals**2), freedom, variances.noise), unknown)


def _pooled(squares: Floats, freedom: Floats, usual: float) -> Floats:
    """Each site's variance, pulled toward the usual one as far as the sites are alike (empirical Bayes)."""
    known = (freedom >= _FEWEST_FREEDOM) & (squares > 0)
    if known.sum() < 2:
        return np.full(len(squares), usual)
    logs = np.log(squares[known] / 2) - digamma(freedom[known] / 2)
    excess = logs.var(ddof=1) - polygamma(1, freedom[known] / 2).mean()
    pull = max(2 / max(excess, 2 / _MOST_PULL), _LEAST_PULL)
    # A few noisy sites dominate the mean. It suits a site of which nothing is known, but not the rest.
    typical = np.where(known, np.exp(logs.mean()), usual)
    return np.asarray((squares + pull * typical) / (freedom + pull))
