"""The part of a fleet's predictor that differs from site to site."""

from dataclasses import dataclass

import numpy as np

from core.data.rows import site_codes
from core.numerics.arrays import Floats
from core.predictors.parts import Clip, Part


@dataclass(frozen=True, eq=False)
class BySite:
    """basis(x) · slopes[site] + levels[site], where the site is the category in `column`.

    The arrays have an entry for each category, and a last for any other site or none.
    """

    column: int
    basis: Part
    slopes: Floats  # (sites + 1, the basis's columns, outputs)
    levels: Floats  # (sites + 1, outputs)

    def __call__(self, x: Floats) -> Floats:
        sites = site_codes(x, self.column)
        return np.asarray(np.einsum("ij,ijk->ik", self.basis(x), self.slopes[sites]) + self.levels[sites])


def site_lookup(column: int, values: Floats) -> BySite:
    """Return the part that gives each row its site's value. The last value is for any other site or none."""
    nothing = Clip(np.empty(0, np.int32), np.empty(0), np.empty(0))
    return BySite(column, nothing, np.empty((len(values), 0, 1)), values[:, None])
