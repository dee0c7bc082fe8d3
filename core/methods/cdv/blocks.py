"""The exact solver for large duals, which never forms all of H.

Each step solves a block of rows for each group of sources, and then updates every row's decision values.
Rows that are firmly at a bound are set aside until the rest are solved ("shrinking"). All classes share the
blocks, and so the kernel work. The constants were tuned on the SVM parts of the speed benchmark.
"""

import numpy as np
from numpy.random import Generator
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from core.methods.cdv.dual import Dual, Matrix, Solution
from core.numerics.arrays import Flags, Floats, Ints, vectorised
from core.numerics.progress import Progress, quietly
from core.numerics.threads import spread
from core.predictors.parts import TARGET

_SMALLEST_BLOCK, _LARGEST_BLOCK = 768, 4096
_SHRINK_DISTANCE = 2.0  # Set a row aside if it is this many typical violations away from violating,
_SHRINK_BELOW = 0.7  # provided that less than this share of the rows stay,
_SHRUNK_REDUCTION = 1000  # and look at it again when the worst violation has fallen by this factor.
_BLOCK_REDUCTION = 20  # A block is solved until its violations are this much smaller than the worst.
_GROUP_FREE_ROWS = 250  # A source with fewer rows between the bounds shares a block with the next.
_LEAST_BOOST = 0.3  # Below this, the sources are too tightly coupled to be solved in turn.
_LEAST_VISITS, _VISITS_PER_ROW = 20_000, 40  # Descent gets about the time that a second-order step takes.
_OVERSHOOT, _FINE_TOL = 1.4, 0.01  # Longer steps (over-relaxation) reach a fine tolerance sooner.
_ADMM_STEPS, _ADMM_ITERATIONS, _ADMM_OVERSHOOT = 3, 20, 1.8


def solve_blocks(
    dual: Dual,
    tol: float,
    start: tuple[Floats, Floats] | None = None,
    progress: Progress = quietly,
    max_steps: int | None = None,
) -> Solution:
    """Solve until no violation exceeds `tol`. `start` is an α and its decision values."""
    alpha, outputs = np.zeros((2, *dual.signs.shape)) if start is None else np.array(start)
    limit = 300 + len(dual) // 50 if max_steps is None else max_steps
    steps, done, rng = 0, 0.0, np.random.default_rng(0)

    def solve(dual: Dual, alpha: Floats, outputs: Floats, goal: float) -> bool:
        nonlocal steps, done
        while True:
            violations = dual.violations(alpha, outputs)
            if (worst := float(violations.max())) <= goal or steps >= limit:
                return worst <= goal
            stays = violations > -_SHRINK_DISTANCE * np.quantile(violations[violations > 0], 0.9)
            if stays.mean() < _SHRINK_BELOW:
                rows = np.flatnonzero(stays)
                new_alpha, new_outputs = alpha[rows], outputs[rows]
                solve(dual.take(rows), new_alpha, new_outputs, max(worst / _SHRUNK_REDUCTION, goal))
                _move(dual, alpha, outputs, rows, new_alpha, np.flatnonzero(~stays))
                outputs[rows] = new_outputs
            else:
                steps, done = steps + 1, max(done, np.log(worst) / np.log(min(tol, 0.5)))
                progress(min(done, 1.0), f"solving, step {steps}")
                _step(dual, alpha, outputs, worst, tol, rng)

    converged = solve(dual, alpha, outputs, tol)
    return Solution(alpha, outputs, steps, converged)


def _step(dual: Dual, alpha: Floats, outputs: Floats, worst: float, tol: float, rng: Generator) -> None:
    free = np.asarray(((alpha > 0) & (alpha < dual.upper)).any(axis=1))
    for group in _groups(dual, free):
        if (violations := dual.violations(alpha[group], outputs[group], group)).max() > tol / 2:
            rows = group[_choose_block(np.flatnonzero(free[group]), violations, rng)]
            # A block is worth solving exactly only if no row outside it will undo the work.
            exactly = len(rows) == len(dual) and worst < 100 * tol
            goal = tol / 2 if exactly else max(tol / 2, worst / _BLOCK_REDUCTION)
            better = descend(dual, dual.block(rows), dual.signs[rows], alpha[rows], outputs[rows], goal)
            _move(dual, alpha, outputs, rows, better, slice(None))


def _move(dual: Dual, alpha: Floats, outputs: Floats, rows: Ints, new: Floats, update: Ints | slice) -> None:
    """Set α at `rows` to `new`, and update the decision values of the rows in `update`."""
    change = (new - alpha[rows]) * dual.signs[rows]
    alpha[rows], moved = new, change.any(axis=1)
    outputs[update] += dual.outputs(rows[moved], change[moved], update)


def _groups(dual: Dual, free: Flags) -> list[Ints]:
    """Split the sources into groups, and return each group's rows together with the task's.

    A source's offset ties its rows more closely to each other than to the rest. So solving the sources in
    turn takes few rounds, however large C is, and their blocks are far cheaper than one for all.
    """
    own = dual.domain == TARGET
    counts = np.bincount(dual.domain[free & ~own]).tolist() if dual.boost >= _LEAST_BOOST else []
    firsts, held, left = [], 0, sum(counts)
    for source, count in enumerate(counts):
        if min(held, left) >= _GROUP_FREE_ROWS:
            firsts.append(source)
            held = 0
        held, left = held + count, left - count
    group = np.searchsorted(firsts, dual.domain, side="right")
    return [np.flatnonzero((group == number) | own) for number in range(len(firsts) + 1)]


def _choose_block(free: Ints, violations: Floats, rng: Generator) -> Ints:
    """Take the rows between the bounds first, since they let others move without shifting the function.

    Draw the rest in proportion to their squared violations. The worst violators alone are so alike that
    they all push the function one way, and can hardly move.
    """
    size = min(max(2 * len(free), _SMALLEST_BLOCK), _LARGEST_BLOCK)
    if len(violations) <= size:
        return np.arange(len(violations))
    priority = np.where(violations > 0, violations**2 / rng.exponential(size=len(violations)), violations)
    priority[free[np.argsort(-priority[free], kind="stable")[: size * 3 // 4]]] = np.inf
    return np.sort(np.argpartition(-priority, size)[:size])


def descend(dual: Dual, block: Matrix, signs: Floats, alpha: Floats, outputs: Floats, tol: float) -> Floats:
    """Return a better α (rows, outputs) for a block, given its part of H. A row with sign 0 is left out.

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
        curvature[i] = (block[i, i] + ridge) / (_OVERSHOOT if tol < _FINE_TOL else 1.0)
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
