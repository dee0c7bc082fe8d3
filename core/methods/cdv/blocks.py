"""The exact solver for large duals, which never forms all of H.

Each step solves a block of rows for each group of sources, and then updates every row's decision values.
Rows that are firmly at a bound are set aside until the rest are solved ("shrinking"). All classes share the
blocks, and so the kernel work. The constants were tuned on the SVM parts of the speed benchmark.
"""

import numpy as np
from numpy.random import Generator

from core.methods.cdv.descent import LARGEST_BLOCK, descend
from core.methods.cdv.dual import Dual, Solution
from core.numerics.arrays import Flags, Floats, Ints
from core.numerics.progress import Progress, quietly
from core.predictors.parts import TARGET

_SMALLEST_BLOCK = 768
_SHRINK_DISTANCE = 2.0  # Set a row aside if it is this many typical violations away from violating,
_SHRINK_BELOW = 0.7  # provided that less than this share of the rows stay,
_SHRUNK_REDUCTION = 1000  # and look at it again when the worst violation has fallen by this factor.
_BLOCK_REDUCTION = 50  # A block is solved until its violations are this much smaller than the worst.
_GROUP_FREE_ROWS = 250  # A source with fewer rows between the bounds shares a block with the next.
_LEAST_BOOST = 0.3  # Below this, the sources are too tightly coupled to be solved in turn.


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
    size = min(max(2 * len(free), _SMALLEST_BLOCK), LARGEST_BLOCK)
    if len(violations) <= size:
        return np.arange(len(violations))
    priority = np.where(violations > 0, violations**2 / rng.exponential(size=len(violations)), violations)
    priority[free[np.argsort(-priority[free], kind="stable")[: size * 3 // 4]]] = np.inf
    return np.sort(np.argpartition(-priority, size)[:size])
