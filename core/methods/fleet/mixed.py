"""A generalised linear mixed model for one score, with its variances estimated from the data.

    score(row) = shared(row) · β + own(row) · b[site]      β_j ~ N(0, v_j)      b[site]_j ~ N(0, w_j)

A quantity is its score plus normal noise, and a class has the score as its log odds. Each Newton step is a
weighted least-squares problem, in which the sites' blocks are eliminated one by one, so that the cost grows
with the rows plus the sites. The variances maximise the marginal likelihood (Laplace's approximation, for a
class) by MacKay's updates.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from core.numerics.arrays import Floats, Ints

# Degrees of freedom with which a term's variance is pulled toward its family's, and that toward its start.
_TERM_PULL, _FAMILY_PULL = 6.0, 1.0
_LEAST_VARIANCE = 1e-8


@dataclass(frozen=True, eq=False)
class Prior:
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
        return Prior(variances.clip(_LEAST_VARIANCE), self.start, self.terms, self.families)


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


class NormalEquations:
    """Of a weighted regression. The rows of site s are those from `starts[s]` up to `starts[s + 1]`."""

    def __init__(self, shared: Floats, own: Floats, starts: Ints, response: Floats, weights: Floats) -> None:
        columns, width = np.column_stack([own, shared, response]), own.shape[1]
        columns *= np.sqrt(weights)[:, None]
        self._has_rows = np.diff(starts) > 0
        blocks = [block for block in np.split(columns, starts)[1:-1] if len(block)]
        by_site = np.array([block[:, :width].T @ block for block in blocks]).reshape(
            -1, width, columns.shape[1]
        )
        self._own, self._cross = by_site[..., :width], np.ascontiguousarray(by_site[..., width:])
        self._shared = columns[:, width:].T @ columns[:, width:]

    def solve(self, variances: Variances, *, count_exactly: bool) -> Effects:
        """`count_exactly` allows for the shared coefficients' uncertainty in the sites' freedom (REML)."""
        shared_prior, own_prior, noise = variances.shared.variances, variances.own.variances, variances.noise
        own_inverse = np.linalg.inv(self._own + np.diag(noise / own_prior))
        gains = own_inverse @ self._cross
        stacked = gains.reshape(-1, gains.shape[2])
        reduced = self._shared - self._cross.reshape(stacked.shape).T @ stacked
        inverse = np.linalg.inv(reduced[:-1, :-1] + np.diag(noise / shared_prior))
        shared = inverse @ reduced[:-1, -1]
        doubt = own_inverse.diagonal(axis1=1, axis2=2)
        if count_exactly:
            doubt = doubt + ((stacked[:, :-1] @ inverse) * stacked[:, :-1]).sum(axis=1).reshape(doubt.shape)

        def every_site(found: Floats, without_rows: Floats | float) -> Floats:
            values = np.full((len(self._has_rows), *found.shape[1:]), without_rows)
            values[self._has_rows] = found
            return values

        return Effects(
            shared,
            every_site(gains @ np.append(-shared, 1), 0.0),
            every_site(noise * own_inverse, np.diag(own_prior)),
            1 - noise * inverse.diagonal() / shared_prior,
            every_site(1 - noise * doubt / own_prior, 0.0),
        )


def updated(variances: Variances, effects: Effects, noise: float) -> Variances:
    return Variances(
        variances.shared.updated(effects.shared**2, effects.shared_freedom),
        variances.own.updated((effects.own**2).sum(axis=0), effects.own_freedom.sum(axis=0)),
        noise,
    )
