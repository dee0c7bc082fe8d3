"""Minimise the squared-hinge objective over all rows, with the kernel centred only on a core set z:

    min  ridge · (wᵀRw + Σ_j v_jᵀR_j v_j / boost) + Σ_i max(0, 1 − y_i f(x_i))²,   R = diag(k(z, z), 1)

With ψ(x) = (k(x, z), 1), the task's function is w·ψ, and source j adds the offset v_j·ψ_j. For a large source
ψ_j is all of ψ, since its many rows would outvote the task's if its offset could not undo a change in w. For
a small one it is the constant and that source's own core points. A linear kernel uses ψ(x) = (x, 1), R = I.

This is least squares on the rows inside the margin. Each Newton step eliminates the offsets and solves for w.
Rows are streamed, and only those that cross the margin change the sums, so memory is not rows × core set.
"""

import math
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from core.data.rows import sample_indices
from core.methods.cdv.dual import Dual, domain_runs
from core.numerics.arrays import Flags, Floats, Ints
from core.numerics.progress import Progress, quietly
from core.numerics.threads import chunks, spread
from core.predictors.parts import TARGET

_MAX_STEPS = 40
_JITTER = 1e-4  # of R's diagonal. It keeps the weights small enough for a float32 kernel.
_LINEAR_CELLS = 1 << 22  # If its sums would be larger, a linear kernel uses the core set too.
_OFFSET_CELLS = 1 << 25  # 256 MB, for the sums of the offsets that use all of ψ
_LEAST_SAMPLE, _SAMPLE_ROWS_PER_WEIGHT = 1000, 8  # A smaller sample is a poor starting point.


def affordable_core_set(dual: Dual, asked: int) -> int:
    """Return the core set's size: less than `asked` if that leaves no memory for a large source's offset."""
    most = math.isqrt(_OFFSET_CELLS // dual.signs.shape[1]) - 1
    largest = np.bincount(dual.domain[dual.domain != TARGET]).max(initial=0)
    return min(asked, most) if largest > most + 1 else asked


class _Group(NamedTuple):
    """The weights w, or one v_j."""

    span: slice  # their place among all the weights
    columns: Ints | slice  # their part of ψ
    penalty: Floats
    factor: Any  # the penalty's Cholesky factor


class Basis:
    """The functions ψ for the core set `rows`, and a group of weights for each domain."""

    def __init__(self, dual: Dual, rows: Ints) -> None:
        counts, inputs = np.bincount(dual.domain[dual.domain != TARGET]), dual.x.shape[1]
        is_linear = dual.gamma is None and inputs**2 * (len(counts) + 1) <= _LINEAR_CELLS
        self.dual, self.points = dual, None if is_linear else dual.x[rows]
        self.width = self.size = (inputs if is_linear else len(rows)) + 1
        self._kernel, penalty = dual.kernel_to(dual.x[rows]), np.eye(self.width)
        if self.points is not None:
            penalty[:-1, :-1] = self._kernel(self.points)
            penalty += _JITTER * np.diag(np.maximum(np.diag(penalty), 1e-8 * penalty.max()))

        def group(columns: Ints | slice, scale: float) -> _Group:
            own = scale * dual.ridge * penalty[columns][:, columns]
            return _Group(slice(len(own)), columns, own, cho_factor(own))

        self.groups, whole = {TARGET: group(slice(None), 1)}, group(slice(None), 1 / dual.boost)
        # If memory is short, only the largest sources get all of ψ.
        room = _OFFSET_CELLS // (self.width**2 * dual.signs.shape[1])
        is_large = (counts > self.width) & (np.argsort(np.argsort(-counts, kind="stable")) < room)
        for source in np.flatnonzero(counts).tolist():
            own = np.append(np.flatnonzero(dual.domain[rows] == source), self.width - 1)
            offset = whole if is_linear or is_large[source] else group(own, 1 / dual.boost)
            self.groups[source] = offset._replace(span=slice(self.size, self.size + len(offset.penalty)))
            self.size += len(offset.penalty)
        self.offsets = list(self.groups.values())[1:]

    def psi(self, rows: Ints) -> Floats:
        x, psi = self.dual.x[rows], np.empty((len(rows), self.width))
        psi[:, :-1], psi[:, -1] = x if self.points is None else self._kernel(x), 1
        return psi

    def penalise(self, weights: Floats) -> Floats:
        return np.concatenate([group.penalty @ weights[group.span] for group in self.groups.values()])

    def outputs(self, weights: Floats) -> Floats:
        """Return each row's decision values in its own domain."""

        def weights_of(domain: int) -> Floats:
            own = weights[: self.width].copy()
            if domain != TARGET:
                own[self.groups[domain].columns] += weights[self.groups[domain].span]
            return own

        return self.dual.expand(self.points, weights_of)


class _Equations:
    """One class's normal equations, summed over the rows that are `inside` the margin."""

    def __init__(self, basis: Basis, signs: Floats) -> None:
        self.basis, self.signs, self.inside = basis, signs, np.zeros(len(signs), bool)
        self.products = np.zeros((basis.size, basis.width))  # Σ (ψ, ψ_1, ψ_2, ...) · ψᵀ
        self.right = np.zeros(basis.size)  # Σ (ψ, ψ_1, ψ_2, ...) · y

    def move_to(self, inside: Flags) -> None:
        if (inside != self.inside).sum() > inside.sum():  # Starting again is less work.
            self.inside[:], self.products[:], self.right[:] = False, 0, 0
        self._accumulate(np.flatnonzero(inside & ~self.inside), np.add)
        self._accumulate(np.flatnonzero(self.inside & ~inside), np.subtract)
        self.inside = inside

    def _accumulate(self, rows: Ints, operation: np.ufunc) -> None:
        basis, domains = self.basis, self.basis.dual.domain[rows]

        def moments(run: slice) -> tuple[int, Floats, Floats]:
            psi = basis.psi(rows[run])
            return int(domains[run.start]), psi.T @ psi, self.signs[rows[run]] @ psi

        runs = domain_runs(domains, max((1 << 20) // basis.width, basis.width))
        for batch in chunks(len(runs), 8):  # Only a few runs are in memory at once.
            for domain, products, right in spread(moments, runs[batch]):
                for span, columns, *_ in map(basis.groups.__getitem__, {TARGET, domain}):
                    operation(self.products[span], products[columns], out=self.products[span])
                    operation(self.right[span], right[columns], out=self.right[span])

    def duality_gap(self, weights: Floats) -> float:
        """Return gᵀP⁻¹g, where g is the gradient of half the objective and P the penalty's matrix."""
        basis, width, products = self.basis, self.basis.width, self.products
        gradient = np.concatenate([weights @ products, products[width:] @ weights[:width]])
        for span, columns, *_ in basis.offsets:
            gradient[span] += products[span, columns] @ weights[span]
        gradient += basis.penalise(weights) - self.right
        pairs = [(group.factor, gradient[group.span]) for group in basis.groups.values()]
        return sum(float(part @ cho_solve(factor, part, check_finite=False)) for factor, part in pairs)

    def solve(self) -> Floats:
        """Solve for w by the Schur complement of the offsets' blocks, and then for each offset."""
        common = self.basis.groups[TARGET]
        reduced, rest = self.products[common.span] + common.penalty, self.right[common.span].copy()
        whitened = spread(self._whiten, self.basis.offsets)
        for _, cross, right in whitened:
            reduced -= cross.T @ cross
            rest -= right @ cross
        w = cho_solve(cho_factor(reduced, check_finite=False), rest)
        offsets = [solve_triangular(lower.T, b - a @ w, check_finite=False) for lower, a, b in whitened]
        return np.concatenate([w, *offsets])

    def _whiten(self, group: _Group) -> tuple[Floats, Floats, Floats]:
        """Return L, where LLᵀ is an offset's own block, and L⁻¹ times its products with ψ and with y."""
        lower = np.asarray(np.linalg.cholesky(self.products[group.span, group.columns] + group.penalty))
        cross = solve_triangular(lower, self.products[group.span], lower=True, check_finite=False)
        return lower, cross, solve_triangular(lower, self.right[group.span], lower=True, check_finite=False)


def refit(basis: Basis, goal: float, progress: Progress) -> tuple[Floats, Floats, int, float]:
    """Return the weights, their decision values, the number of steps and the relative gap that is left."""
    dual = basis.dual
    classes = [_Equations(basis, signs) for signs in dual.signs.T]
    weights, outputs = np.zeros((basis.size, len(classes))), np.zeros(dual.signs.shape)
    if len(dual) // 8 >= max(_SAMPLE_ROWS_PER_WEIGHT * basis.width, _LEAST_SAMPLE):
        # Start from a rough solution for a sample, so that few rows ever cross the margin.
        sample = copy(basis)
        sample.dual = dual.take(sample_indices(len(dual), len(dual) // 8, seed=0))
        weights = refit(sample, 0.02, quietly)[0]
        outputs = basis.outputs(weights)
    gaps, steps = np.ones(len(classes)), 0

    def newton_step(k: int) -> Floats:
        slack = np.maximum(1 - dual.signs[:, k] * outputs[:, k], 0)
        classes[k].move_to(slack > 0)
        objective = weights[:, k] @ basis.penalise(weights[:, k]) + slack @ slack
        gaps[k] = classes[k].duality_gap(weights[:, k]) / objective
        return classes[k].solve() - weights[:, k] if gaps[k] > goal else np.zeros(basis.size)

    while True:
        progress(1 - 0.5**steps, f"refitting on all rows, step {steps + 1}")
        unsolved = np.flatnonzero(gaps > goal).tolist()
        directions = np.column_stack(spread(newton_step, unsolved))
        if gaps.max() <= goal or steps == _MAX_STEPS:
            return weights, outputs, steps, min(float(gaps.max()), 1.0)
        for k, direction, change in zip(unsolved, directions.T, basis.outputs(directions).T, strict=True):
            signs, curved = dual.signs[:, k], basis.penalise(direction)
            slope, curvature = float(weights[:, k] @ curved), float(direction @ curved)
            length = _step_length(1 - signs * outputs[:, k], signs * change, slope, curvature)
            weights[:, k] += length * direction
            outputs[:, k] += length * change
        steps += 1


def _step_length(slack: Floats, gain: Floats, slope: float, curvature: float) -> float:
    """Minimise 2t · slope + t² · curvature + Σ max(0, slack − t · gain)² over t, by Newton's method."""
    length = 1.0
    for _ in range(10):
        previous, inside = length, gain * (slack > length * gain)
        length = float(inside @ slack - slope) / max(float(inside @ gain) + curvature, 1e-300)
        if abs(length - previous) < 1e-3:
            break
    return length
