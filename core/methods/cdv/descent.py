"""Solve a block of the dual whose matrix is in memory, by coordinate descent and second-order steps."""

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from core.methods.cdv.dual import Dual, Matrix
from core.numerics.arrays import Floats, vectorised
from core.numerics.threads import spread

# These were tuned on the SVM parts of the speed benchmark.
_LEAST_VISITS, _VISITS_PER_ROW = 20_000, 40  # Descent gets about the time that a second-order step takes.
_OVERSHOOT = 1.4  # of each coordinate's step (successive over-relaxation)
_ADMM_STEPS, _ADMM_ITERATIONS, _ADMM_OVERSHOOT = 3, 20, 1.8


def descend(dual: Dual, block: Matrix, signs: Floats, alpha: Floats, outputs: Floats, tol: float) -> Floats:
    """Return a better α (rows, outputs) for the block's rows. A row whose sign is 0 is left out.

    `outputs` are the decision values at the given α, to which rows outside the block may contribute.
    """
    # The distance from the margin is small near the optimum, so float32 holds it to more digits.
    excess = (outputs - signs).T.astype(block.dtype, order="C")
    classes = zip(signs.T.copy(), alpha.T.copy(), excess, strict=True)
    return np.array(spread(lambda one: _solve(dual, block, *one, tol), classes)).T


def _solve(dual: Dual, block: Matrix, signs: Floats, alpha: Floats, excess: Matrix, tol: float) -> Floats:
    """Solve for one class. Descent is slow where H is flat and ADMM where it is steep, so they alternate."""
    limits = min(dual.upper, 1e300), dual.ridge, tol, _LEAST_VISITS + _VISITS_PER_ROW * len(alpha)
    solved = _descend(block, signs, alpha, excess, *limits)
    for _ in range(_ADMM_STEPS):
        if solved or not alpha.any():
            break
        gradient = signs * excess + dual.ridge * alpha
        trial = admm_step(dual, block, signs, alpha, gradient)
        trial_excess = excess + block @ ((trial - alpha) * signs).astype(block.dtype)
        solved = _descend(block, signs, trial, trial_excess, *limits)
        if (trial - alpha) @ (gradient + signs * trial_excess + dual.ridge * trial) < 0:  # the objective fell
            alpha, excess = trial, trial_excess
        else:
            solved = _descend(block, signs, alpha, excess, *limits)
    return alpha


def admm_step(dual: Dual, block: Matrix, signs: Floats, alpha: Floats, gradient: Floats) -> Floats:
    """Return an α near the block's optimum for one class, from one that is not all zero.

    The step d in α · y minimises ½ dᵀ(block + ridge · I)d + slopeᵀd over a box. ADMM alternates between the
    quadratic and the box with one Cholesky factor. Newton's method would need a new one at every bound.
    """
    rho = np.count_nonzero(alpha) / alpha.sum()  # so that ρ · α is the size of a margin
    factorise, solve = get_lapack_funcs("potrf", [block]), get_blas_funcs("trsv", [block])
    shifted = block.copy()
    shifted[np.diag_indices(len(block))] += dual.ridge + rho
    factor, failed = factorise(shifted.T, lower=True, overwrite_a=True, clean=False)
    if failed:
        return alpha.copy()
    slope = gradient * signs
    low = np.where(signs < 0, alpha - dual.upper, -alpha * signs)
    high = np.where(signs > 0, dual.upper - alpha, -alpha * signs)
    # The state is d plus its multipliers over ρ. They start as the slopes that hold rows at their bounds.
    state = np.where(np.where(slope > 0, low, high) == 0, -slope / rho, 0)
    for _ in range(_ADMM_ITERATIONS):
        step = state.clip(low, high)
        half_solved = solve(factor, (rho * (2 * step - state) - slope).astype(block.dtype), lower=True)
        state += _ADMM_OVERSHOOT * (solve(factor, half_solved, lower=True, trans=1) - step)
    return np.asarray((alpha + state.clip(low, high) * signs).clip(0, dual.upper))


@vectorised
def _descend(
    block: Matrix,
    y: Floats,
    alpha: Floats,
    excess: Matrix,
    upper: float,
    ridge: float,
    tol: float,
    visits: int,
) -> bool:
    """Sweep over the violators, in place. Return whether `tol` was reached before the visits ran out."""
    size, random = len(alpha), 1
    order, violations, curvature = np.empty(size, np.uint32), np.empty(size), np.empty(size)
    for i in range(size):
        curvature[i] = (block[i, i] + ridge) / _OVERSHOOT
    while visits > 0:
        for i in range(size):  # This loop is separate from the next so that it vectorises.
            gradient = y[i] * excess[i] + ridge * alpha[i]
            violations[i] = max(-gradient * (alpha[i] < upper), gradient * (alpha[i] > 0)) * abs(y[i])
        count, worst = 0, 0.0
        for i in range(size):
            if violations[i] > tol / 2:
                order[count], count, worst = i, count + 1, max(worst, violations[i])
        if worst <= tol:
            return True
        visits -= count + 16  # Finding the violators costs about as much as 16 visits.
        for position in range(count):
            # Shuffle each sweep, since a fixed order converges far more slowly.
            random = random * 6364136223846793005 + 1442695040888963407
            swap = position + ((((random >> 33) & 0x7FFFFFFF) * (count - position)) >> 31)
            row, order[swap] = order[swap], order[position]
            gradient = y[row] * excess[row] + ridge * alpha[row]
            value = min(max(alpha[row] - gradient / curvature[row], 0.0), upper)
            if value != alpha[row] and abs(gradient) > tol / 2:
                step = block.dtype.type((value - alpha[row]) * y[row])
                alpha[row] = value
                for j in range(size):
                    excess[j] += step * block[row, j]
    return False
