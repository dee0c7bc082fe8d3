"""The squared-hinge objective over all rows, with a core set as the basis of the expansion.

The objective, penalty + Σ_i max(0, 1 − y_i f(x_i))², is least squares on the rows inside the margin. Each
Newton step eliminates the sources' offsets and solves for w. Rows are streamed, and only those that cross
the margin change the sums, so memory does not grow as rows × basis. Many rows start from the solution for a
sample of them, so that few ever cross it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from core.methods.cdv.basis import Basis, Group
from core.methods.cdv.dual import Dual, domain_runs
from core.numerics.arrays import Flags, Floats, Ints
from core.numerics.progress import Progress, quietly
from core.numerics.threads import chunks, spread

_CHUNK_CELLS = 1 << 20
_CHUNKS_AT_ONCE = 8
_MAX_STEPS = 40
_GAP = 1e-4
_THINNING = 8
_SAMPLE_GAP = 0.02
_LEAST_SAMPLE = 1000
_SAMPLE_ROWS = 8  # for each basis function, below which a sample is no guide


@dataclass(frozen=True, eq=False)
class Refit:
    direct: bool  # the coefficients are a linear kernel's weights
    coefficients: Floats  # (core set or inputs, outputs)
    bias: Floats
    outputs: Floats  # (rows, outputs) decision values of each row's own domain
    steps: int
    gap: float  # relative duality gap of the problem above
    converged: bool


class _Normal:
    """One class's least-squares equations over the rows that are `inside` the margin."""

    def __init__(self, basis: Basis, signs: Floats) -> None:
        self.basis, self.signs = basis, signs
        self.inside = np.zeros(len(signs), bool)
        self.products = np.zeros((basis.size, basis.width))  # Σ (ψ, ψ_1, ψ_2, ...) · ψᵀ
        self.right = np.zeros(basis.size)

    def move_to(self, inside: Flags) -> None:
        if (inside != self.inside).sum() > inside.sum():
            self.inside[:], self.products[:], self.right[:] = False, 0, 0
        self._change(np.flatnonzero(inside & ~self.inside), np.add)
        self._change(np.flatnonzero(self.inside & ~inside), np.subtract)
        self.inside = inside

    def _change(self, rows: Ints, operation: np.ufunc) -> None:
        basis, dual = self.basis, self.basis.dual

        def moments(run: slice) -> tuple[int, Floats, Floats]:
            chunk = rows[run]
            psi = basis.psi(chunk)
            return int(dual.domain[chunk[0]]), psi.T @ psi, self.signs[chunk] @ psi

        runs = domain_runs(dual.domain[rows], max(_CHUNK_CELLS // basis.width, basis.width))
        for batch in chunks(len(runs), _CHUNKS_AT_ONCE):
            for domain, products, right in spread(moments, runs[batch]):
                for span, columns, *_ in filter(None, (basis.common, basis.offsets.get(domain))):
                    operation(self.products[span], products[columns], out=self.products[span])
                    operation(self.right[span], right[columns], out=self.right[span])

    def gradient(self, weights: Floats) -> Floats:
        """Of half the objective."""
        basis, width = self.basis, self.basis.width
        curved = np.concatenate([weights @ self.products, self.products[width:] @ weights[:width]])
        for span, columns, *_ in basis.offsets.values():
            curved[span] += self.products[span, columns] @ weights[span]
        return np.asarray(curved + basis.penalise(weights) - self.right)

    def solve(self) -> Floats:
        width, groups = self.basis.width, list(self.basis.offsets.values())
        reduced, rest = self.products[:width] + self.basis.common.penalty, self.right[:width].copy()
        whitened = spread(self._whiten, groups)
        for _, cross, right in whitened:
            reduced -= cross.T @ cross
            rest -= right @ cross
        common = cho_solve(cho_factor(reduced, check_finite=False), rest)
        offsets = [
            solve_triangular(lower.T, right - cross @ common, check_finite=False)
            for lower, cross, right in whitened
        ]
        return np.concatenate([common, *offsets])

    def _whiten(self, group: Group) -> tuple[Floats, Floats, Floats]:
        """L, where LLᵀ is an offset's own block, and L⁻¹ times its products with ψ and with the signs."""
        lower = np.asarray(np.linalg.cholesky(self.products[group.span, group.columns] + group.penalty))
        cross = solve_triangular(lower, self.products[group.span], lower=True, check_finite=False)
        return lower, cross, solve_triangular(lower, self.right[group.span], lower=True, check_finite=False)


def refit(dual: Dual, rows: Ints, progress: Progress) -> Refit:
    basis = Basis(dual, rows)
    weights, outputs, steps, gap = _minimise(basis, _GAP, progress)
    common = weights[: basis.width]
    return Refit(basis.direct, common[:-1], common[-1], outputs, steps, min(gap, 1.0), gap <= _GAP)


def _minimise(basis: Basis, goal: float, progress: Progress) -> tuple[Floats, Floats, int, float]:
    """The weights, their decision values, the number of steps and the gap that is left."""
    dual = basis.dual
    classes = [_Normal(basis, signs) for signs in dual.signs.T]
    if (fewer := len(dual) // _THINNING) >= max(_SAMPLE_ROWS * basis.width, _LEAST_SAMPLE):
        weights = _minimise(basis.thinned(fewer), _SAMPLE_GAP, quietly)[0]
        outputs = basis.outputs(weights)
    else:
        weights, outputs = np.zeros((basis.size, len(classes))), np.zeros(dual.signs.shape)
    gaps, steps = np.ones(len(classes)), 0

    def propose(k: int) -> Floats:
        """The Newton step for a class, or none once it has converged."""
        slack = np.maximum(1 - dual.signs[:, k] * outputs[:, k], 0)
        classes[k].move_to(slack > 0)
        objective = weights[:, k] @ basis.penalise(weights[:, k]) + slack @ slack
        gaps[k] = basis.dual_norm(classes[k].gradient(weights[:, k])) / objective
        return classes[k].solve() - weights[:, k] if gaps[k] > goal else np.zeros(basis.size)

    while True:
        progress(1 - 0.5**steps, f"refitting on all rows, step {steps + 1}")
        unsolved = np.flatnonzero(gaps > goal).tolist()
        directions = np.column_stack(spread(propose, unsolved))
        if gaps.max() <= goal or steps == _MAX_STEPS:
            return weights, outputs, steps, float(gaps.max())
        changes = basis.outputs(directions)
        for k, direction, change in zip(unsolved, directions.T, changes.T, strict=True):
            signs, curved = dual.signs[:, k], basis.penalise(direction)
            slope, curvature = float(weights[:, k] @ curved), float(direction @ curved)
            length = _step_length(1 - signs * outputs[:, k], signs * change, slope, curvature)
            weights[:, k] += length * direction
            outputs[:, k] += length * change
        steps += 1


def _step_length(slack: Floats, gain: Floats, slope: float, curvature: float) -> float:
    """The t that minimises 2t · slope + t² · curvature + Σ max(0, slack − t · gain)², by Newton's method."""
    length = 1.0
    for _ in range(10):
        inside = gain * (slack > length * gain)
        previous, length = (
            length,
            float(inside @ slack - slope) / max(float(inside @ gain) + curvature, 1e-300),
        )
        if abs(length - previous) < 1e-3:
            break
    return length
