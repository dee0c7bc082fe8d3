"""Solve a block of the dual whose part of H is in memory, for each class in turn.

In terms of β = α · y, the problem is a convex quadratic over a box. Its matrix is the block plus ridge · I,
and its gradient is the decision value − y + ridge · β.
"""

from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from core.methods.cdv.dual import Dual, Matrix
from core.numerics.arrays import Floats, inlined, vectorised
from core.numerics.threads import spread

LARGEST_BLOCK = 4096
"""The most rows in a block. It is a power of two, for `_ranked`."""

_LEAST_STEPS, _STEPS_PER_ROW = 2000, 4  # Pair steps get about the time that a second-order step takes.
_ADMM_STEPS, _ADMM_ITERATIONS, _ADMM_OVERSHOOT = 3, 20, 1.8
_UNBOUNDED = 1e30  # Compiled code must not see an infinity.
_LEAST_CURVATURE = 1e-6  # of the diagonal. Less than this is rounding error in float32.


def descend(dual: Dual, block: Matrix, signs: Floats, alpha: Floats, outputs: Floats, tol: float) -> Floats:
    """Return a better α (rows, outputs) for a block, given its part of H. A row with sign 0 is left out.

    `outputs` are the decision values at the given α, to which rows outside the block may contribute.
    """
    assert len(block) <= LARGEST_BLOCK
    betas, ends = (alpha * signs).T.copy(), signs.T.copy() * min(dual.upper, _UNBOUNDED)
    # The gradient is small near the optimum, so float32 holds it to more digits than the decision value.
    gradients = ((outputs - signs).T + dual.ridge * betas).astype(block.dtype, order="C")
    classes = zip(betas, gradients, ends.clip(None, 0), ends.clip(0, None), strict=True)
    return np.abs(np.column_stack(spread(lambda one: _solve(block, dual.ridge, tol, *one), classes)))


def _solve(
    block: Matrix, ridge: float, tol: float, beta: Floats, gradient: Matrix, low: Floats, high: Floats
) -> Floats:
    """Pair steps are slow where H is flat, as with a large C, and ADMM where it is steep. They alternate."""
    fixed = low, high, ridge, tol, _LEAST_STEPS + _STEPS_PER_ROW * len(beta)
    solved = _step_pairs(block, beta, gradient, *fixed)
    for _ in range(_ADMM_STEPS):
        if solved or not beta.any():
            break
        trial = admm_step(block, beta, gradient, low, high, ridge)
        change = (trial - beta).astype(block.dtype)
        trial_gradient = gradient + block @ change + ridge * change
        solved = _step_pairs(block, trial, trial_gradient, *fixed)
        if (trial - beta) @ (gradient + trial_gradient) < 0:  # The objective fell.
            beta, gradient = trial, trial_gradient
        else:
            solved = _step_pairs(block, beta, gradient, *fixed)
    return beta


def admm_step(
    block: Matrix, beta: Floats, gradient: Matrix, low: Floats, high: Floats, ridge: float
) -> Floats:
    """Return a β near the optimum, from one that is not all zero.

    ADMM alternates between the quadratic and the box with one Cholesky factor. Newton's method would need a
    new one at every bound.
    """
    rho = np.count_nonzero(beta) / np.abs(beta).sum()  # so that ρ · β is the size of a margin
    factorise, solve = get_lapack_funcs("potrf", [block]), get_blas_funcs("trsv", [block])
    shifted = block.copy()
    shifted[np.diag_indices(len(block))] += ridge + rho
    factor, failed = factorise(shifted.T, lower=True, overwrite_a=True, clean=False)
    if failed:
        return beta.copy()
    # The state is the step plus its multipliers over ρ. They start as the slopes that hold rows at bounds.
    state = np.where(np.where(gradient > 0, low, high) == beta, -gradient / rho, 0)
    down, up = low - beta, high - beta
    for _ in range(_ADMM_ITERATIONS):
        step = state.clip(down, up)
        half_solved = solve(factor, (rho * (2 * step - state) - gradient).astype(block.dtype), lower=True)
        state += _ADMM_OVERSHOOT * (solve(factor, half_solved, lower=True, trans=1) - step)
    return np.asarray((beta + state).clip(low, high))


@inlined
def _ranked(score: Any, row: int) -> np.int32:
    """Put the row in the score's lowest bits. The maximum of these vectorises, and an argmax does not."""
    return np.int32(np.float32(score).view(np.int32) & -LARGEST_BLOCK | row)


@vectorised
def _step_pairs(
    block: Matrix,
    beta: Floats,
    gradient: Matrix,
    low: Floats,
    high: Floats,
    ridge: float,
    tol: float,
    steps: int,
) -> bool:
    """Optimise two rows at a time, in place. Return whether `tol` was reached before the steps ran out.

    Row i is the worst violator, and j the row with which it gains most. Similar rows can only move far in
    opposite directions, so this takes far fewer steps than moving one row at a time.
    """
    size, real = len(beta), block.dtype.type
    down, up, diagonal = np.empty_like(gradient), np.empty_like(gradient), np.empty_like(gradient)
    for k in range(size):
        down[k], up[k], diagonal[k] = low[k] - beta[k], high[k] - beta[k], block[k, k] + ridge
    i = j = np.uintp(0)
    move_i = move_j = zero = real(0)
    while True:
        worst = np.int32(0)
        for k in range(size):
            gradient[k] += move_i * block[i, k] + move_j * block[j, k]
            room = down[k] if gradient[k] > zero else up[k]
            worst = max(worst, _ranked(abs(gradient[k]) if room != zero else zero, k))
        i = np.uintp(worst % LARGEST_BLOCK)
        if (solved := worst < LARGEST_BLOCK or abs(gradient[i]) <= tol) or not steps:
            return bool(solved)

        best, alone, inverse = np.int32(0), -gradient[i] / diagonal[i], real(1) / diagonal[i]
        for k in range(size):
            # Row k moves by t, with i following it as far as its bounds allow.
            cross = block[i, k]
            curvature = max(diagonal[k] - cross * cross * inverse, diagonal[k] * real(_LEAST_CURVATURE))
            t = min(max(-(gradient[k] + cross * alone) / curvature, down[k]), up[k])
            s = min(max(alone - cross * inverse * t, down[i]), up[i])
            rise = t * (gradient[k] + real(0.5) * diagonal[k] * t + cross * s)
            rise += s * (gradient[i] + real(0.5) * diagonal[i] * s)
            best = max(best, _ranked(-rise if k != i else zero, k))
        j, steps = np.uintp(best % LARGEST_BLOCK), steps - 1

        # If a bound stops either row, the other is optimised again. With no partner, i moves alone.
        cross, (least, most) = np.float64(block[i, j]), (low[j], high[j]) if j != i else (beta[j], beta[j])
        curvature = max(diagonal[j] - cross * cross / diagonal[i], diagonal[j] * _LEAST_CURVATURE)
        new_j = min(max(beta[j] - (gradient[j] + cross * alone) / curvature, least), most)
        new_i = min(max(beta[i] - (gradient[i] + cross * (new_j - beta[j])) / diagonal[i], low[i]), high[i])
        new_j = min(max(beta[j] - (gradient[j] + cross * (new_i - beta[i])) / diagonal[j], least), most)
        move_i, move_j = real(new_i - beta[i]), real(new_j - beta[j])
        for row, new, move in ((j, new_j, move_j), (i, new_i, move_i)):
            beta[row], down[row], up[row] = new, low[row] - new, high[row] - new
            gradient[row] += ridge * move
