"""Bayesian proportional hazards regression, with a baseline that has one free level in each time interval.

Row i has the hazard exp(x_i · β + a_k) in interval k, for each unit of `exposure`. The censored likelihood is
that of a Poisson regression. With θ = (β, a) and E the exposure,

    log L = Σ_i Σ_k  events[i, k] · (x_i · β + a_k) − E[i, k] · exp(x_i · β + a_k)

and θ has a normal prior. Newton's method finds the posterior mode, and Laplace's the marginal likelihood.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from core.numerics.arrays import Floats, Ints

_MOST_STEPS, _TOLERANCE = 60, 1e-4
_LONGEST_STEP = 1.5  # in a log hazard; a full Newton step on an exponential can overshoot without limit
_LEVEL_ROUNDS = 3
_PRIOR_EVENTS = 2.0 ** np.arange(-1, 10)  # the candidates for how alike groups are


class FollowUp(NamedTuple):
    """(rows, intervals): each row's event, if it had one, and its exposure."""

    events: Floats
    exposure: Floats

    @classmethod
    def of(cls, y: Floats, edges: Floats, clock: Callable[[Floats], Floats] = np.asarray) -> "FollowUp":
        """Split signed times at the `edges`, which start at 0. Exposure is how far the `clock` moves."""
        events = (edges[:-1] < y[:, None]) & (y[:, None] <= edges[1:])
        return cls(events.astype(float), np.diff(clock(np.minimum(np.abs(y)[:, None], edges))))

    def scaled(self, events: Floats, exposure: Floats) -> "FollowUp":
        """Multiply each row's events and exposure by its factors."""
        return FollowUp(self.events * events[:, None], self.exposure * exposure[:, None])

    def expected(self, x: Floats, theta: Floats) -> Floats:
        return np.asarray(self.exposure * np.exp((x @ theta[: x.shape[1]])[:, None] + theta[x.shape[1] :]))


class Prior(NamedTuple):
    """The normal prior of θ. A coefficient with no variance stays at its mean."""

    mean: Floats
    covariance: Floats


def fit_hazards(x: Floats, follow_up: FollowUp, prior: Prior) -> tuple[Floats, float]:
    """Return the posterior mode of θ, and the log marginal likelihood."""
    theta, width, identity = prior.mean.copy(), x.shape[1], np.eye(len(prior.mean))
    observed = np.append(follow_up.events.sum(axis=1) @ x, follow_up.events.sum(axis=0))
    for _ in range(_MOST_STEPS):
        expected = follow_up.expected(x, theta)
        by_row, by_interval, cross = expected.sum(axis=1), expected.sum(axis=0), x.T @ expected
        gradient = observed - np.append(by_row @ x, by_interval)
        curvature = np.block([[x.T * by_row @ x, cross], [cross.T, np.diag(by_interval)]])
        system = identity + prior.covariance @ curvature
        step = np.linalg.solve(system, prior.covariance @ gradient - (theta - prior.mean))
        size = np.abs(x @ step[:width]).max(initial=0) + np.abs(step[width:]).max()
        if size < _TOLERANCE:
            break
        theta += step * min(_LONGEST_STEP / size, 1)
    # At the mode, the gradient of the likelihood balances that of the prior.
    penalty = (theta - prior.mean) @ gradient + np.linalg.slogdet(system)[1]
    return theta, float(observed @ theta - by_row.sum() - penalty / 2)


def fit_with_levels(
    x: Floats, follow_up: FollowUp, prior: Prior, groups: Ints, count: int
) -> tuple[Floats, Floats]:
    """Return θ, and a log hazard ratio for each of `count` groups, such as sites. These are gamma frailties.

    A row in no group has -1, and the last ratio, which is 0.
    """

    def totals(values: Floats) -> Floats:
        return np.append(np.bincount(groups + 1, values.sum(axis=1), count + 1)[1:], 0)

    observed, ratios, k = totals(follow_up.events), np.ones(count + 1), _PRIOR_EVENTS[:, None]
    for _ in range(_LEVEL_ROUNDS):
        theta = fit_hazards(x, follow_up.scaled(np.ones(len(x)), ratios[groups]), prior)[0]
        expected = totals(follow_up.expected(x, theta))
        fits = gammaln(observed + k) - gammaln(k) + k * np.log(k) - (observed + k) * np.log(expected + k)
        best = _PRIOR_EVENTS[fits.sum(axis=1).argmax()]
        ratios = (observed + best) / (expected + best)
    return theta, np.log(ratios)
