"""The core vector machine, which solves the squared-hinge dual as a minimum enclosing ball.

With H̃ = H + I/2C, the ball's problem is ρ = min βᵀH̃β over the simplex. Its solution is β = ρα, where α
solves the squared-hinge dual and ρ = 1/Σα, so the core set is solved in that form. With η the largest
entry of H̃'s diagonal, the squared radius is η − ρ, and row i is at squared distance η + ρ − 2ρ(H̃α)_i.
"""

from typing import NamedTuple

import numpy as np

from core.methods.cdv.blocks import solve_blocks
from core.methods.cdv.dual import Dual
from core.numerics.arrays import Floats, Ints
from core.numerics.progress import Progress
from core.predictors.parts import TARGET

_SAMPLE_ROWS = 4096  # that are searched before all of them are
_SMALLEST_BATCH, _MAX_ROUNDS = 32, 60
_STEPS = 12  # of the solver in a round. Where they are not enough, the refit finishes the work far sooner.


class CoreSet(NamedTuple):
    rows: Ints  # in order
    alpha: Floats  # (all rows, outputs), and 0 outside the core set
    rounds: int
    encloses: bool  # whether every row lies in the (1 + ε) ball


def find_core_set(dual: Dual, epsilon: float, capacity: int, seed: int, progress: Progress) -> CoreSet:
    """Grow one core set for all classes, each of which has its own ball."""
    norms = np.einsum("ij,ij->i", dual.x, dual.x) if dual.gamma is None else 1.0
    eta = float(((norms + 1) * (1 + dual.boost * (dual.domain != TARGET))).max() + dual.ridge)
    rng, alpha, rounds = np.random.default_rng(seed), np.zeros(dual.signs.shape), 0
    # The model is for the task, so its rows are added first and never dropped.
    own = rng.permutation(np.flatnonzero(dual.domain == TARGET))[: min(capacity // 4, 4 * _SMALLEST_BATCH)]
    rows = np.union1d(own, rng.integers(len(dual), size=1))
    while True:
        rounds += 1
        progress(len(rows) / capacity, f"growing the core set: {len(rows)} rows")
        start = alpha[rows], dual.outputs(rows, alpha[rows] * dual.signs[rows], rows)
        alpha[rows] = solve_blocks(dual.take(rows), 2e-4, start, max_steps=_STEPS + len(rows) // 100).alpha
        outside = _rows_outside(dual, rows, alpha[rows], epsilon, eta, rng)
        if len(outside) and len(rows) == capacity:
            needed = alpha[rows].any(axis=1) | np.isin(rows, own)
            rows = rows[needed] if (~needed).sum() >= min(len(outside), capacity // 10) else rows
        if not len(outside) or len(rows) == capacity or rounds == _MAX_ROUNDS:
            return CoreSet(rows, alpha, rounds, encloses=not len(outside))
        rows = np.union1d(rows, outside[: min(max(len(rows) // 3, _SMALLEST_BATCH), capacity - len(rows))])


def _rows_outside(
    dual: Dual, rows: Ints, alpha: Floats, epsilon: float, eta: float, rng: np.random.Generator
) -> Ints:
    """Return rows outside the (1 + ε) ball, farthest first, from a sample or, if it has few, from all."""
    rho = 1 / alpha.sum(axis=0).clip(1 / eta)
    least_margin = 1 - epsilon * (2 + epsilon) * (eta - rho) / (2 * rho)
    for size in (_SAMPLE_ROWS, len(dual)):
        candidates = np.setdiff1d(rng.choice(len(dual), min(size, len(dual)), replace=False), rows)
        margins = dual.signs[candidates] * dual.outputs(rows, alpha * dual.signs[rows], candidates)
        beyond = (rho * (least_margin - margins)).max(axis=1)
        if (count := int((beyond > 0).sum())) >= _SMALLEST_BATCH or size >= len(dual):
            break
    return candidates[np.argsort(-beyond, kind="stable")[:count]]
