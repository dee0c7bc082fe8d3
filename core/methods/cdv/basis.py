"""The functions that a refit may use, and their penalties.

With ψ(x) = (k(x, z_1), ..., k(x, z_m), 1) on the core set z, the target's function is w·ψ, and source j
adds v_j·ψ_j. For a large source ψ_j is all of ψ: were its offset unable to undo a change in w, its many rows
would outvote the target's. For a small one it is the constant and that source's own core points.

The penalty is ridge · (wᵀRw + Σ_j v_jᵀR_j v_j / boost), where R = diag(k(z, z), 1).
A linear kernel needs no core set: ψ(x) = (x, 1) and R = I, which is exact however the columns are scaled.
"""

import math
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from core.data.rows import sample_indices
from core.methods.cdv.dual import Dual
from core.numerics.arrays import Flags, Floats, Ints
from core.predictors.parts import TARGET

_JITTER = 1e-4  # of R's diagonal: keeps the weights small enough for a float32 kernel
_DIRECT_CELLS = 1 << 22  # of the sums, beyond which a linear kernel uses the core set after all
_WHOLE_CELLS = 1 << 25  # of the sums for offsets that use all of ψ


class Group(NamedTuple):
    """w, or one v_j."""

    span: slice  # its place among all the weights
    columns: Ints | slice  # its part of ψ
    penalty: Floats
    factor: Any  # the penalty's Cholesky factor


def affordable_core_set(dual: Dual, asked: int) -> int:
    """The size to grow a core set to: smaller than `asked`, if that leaves no room for a whole offset."""
    most = math.isqrt(_WHOLE_CELLS // dual.signs.shape[1]) - 1
    largest = np.bincount(dual.domain[dual.domain != TARGET]).max(initial=0)
    return min(asked, most) if largest > most + 1 else asked


class Basis:
    def __init__(self, dual: Dual, rows: Ints) -> None:
        self.dual, self.points = dual, dual.x[rows]
        counts, inputs = np.bincount(dual.domain[dual.domain != TARGET]), dual.x.shape[1]
        self.direct = dual.gamma is None and inputs**2 * (len(counts) + 1) <= _DIRECT_CELLS
        self.width = self.size = (inputs if self.direct else len(rows)) + 1
        penalty = np.eye(self.width)
        if not self.direct:
            penalty[:-1, :-1] = dual.kernel(self.points, self.points)
            penalty += _JITTER * np.diag(np.maximum(np.diag(penalty), 1e-8 * penalty.max()))
        penalty *= dual.ridge
        self.common = Group(slice(self.width), slice(None), penalty, cho_factor(penalty))

        whole = self._large(counts) | self.direct
        scaled = penalty / dual.boost
        factor = cho_factor(scaled) if whole.any() else None
        self.offsets: dict[int, Group] = {}
        for source in np.flatnonzero(counts).tolist():
            columns = np.append(np.flatnonzero(dual.domain[rows] == source), self.width - 1)
            span = slice(self.size, self.size + (self.width if whole[source] else len(columns)))
            if whole[source]:
                self.offsets[source] = Group(span, slice(None), scaled, factor)
            else:
                own = scaled[np.ix_(columns, columns)]
                self.offsets[source] = Group(span, columns, own, cho_factor(own))
            self.size = span.stop
        self._groups = [self.common, *self.offsets.values()]

    def _large(self, counts: Ints) -> Flags:
        """Which sources have more rows than ψ has functions. If memory is short, the largest of them."""
        ranks = np.argsort(np.argsort(-counts, kind="stable"))
        room = _WHOLE_CELLS // (self.width**2 * self.dual.signs.shape[1])
        return np.asarray((counts > self.width) & (ranks < room))

    def psi(self, rows: Ints) -> Floats:
        x = self.dual.x[rows]
        psi = np.empty((len(x), self.width))
        psi[:, :-1], psi[:, -1] = x if self.direct else self.dual.kernel(x, self.points), 1
        return psi

    def thinned(self, count: int) -> "Basis":
        """The same functions and penalties, on a sample of the rows."""
        sample = copy(self)
        sample.dual = self.dual.take(sample_indices(len(self.dual), count, seed=0))
        return sample

    def penalise(self, weights: Floats) -> Floats:
        return np.concatenate([group.penalty @ weights[group.span] for group in self._groups])

    def dual_norm(self, gradient: Floats) -> float:
        return sum(
            float(gradient[group.span] @ cho_solve(group.factor, gradient[group.span], check_finite=False))
            for group in self._groups
        )

    def outputs(self, weights: Floats) -> Floats:
        """Each row's own domain's decision values."""

        def function(domain: int) -> tuple[Floats, Floats]:
            own = weights[: self.width].copy()
            if group := self.offsets.get(domain):
                own[group.columns] += weights[group.span]
            return own[:-1], own[-1]

        return self.dual.expand(None if self.direct else self.points, function)
