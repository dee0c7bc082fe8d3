"""The problem that every CDV solver solves, once for each class against the rest:

    min ½ αᵀ(H + ridge · I)α − 1ᵀα,   0 ≤ α ≤ upper
    H_il = y_i y_l · (k(x_i, x_l) + 1) · (1 + boost · [i and l are in the same source])

boost = domains / coupling. The hinge loss has upper = C and no ridge. The squared hinge has no upper
bound and ridge = 1 / 2C. The task's decision function is f(x) = Σ_i α_i y_i (k(x_i, x) + 1).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from core.errors import InputError
from core.numerics import rbf
from core.numerics.arrays import Floats, Ints, compiled
from core.numerics.threads import chunks, spread
from core.predictors.parts import TARGET, Kernel, Linear, Part

Matrix = NDArray[np.floating[Any]]

NUMERICAL_FAILURE = "The solver failed on these numbers. Set `standardize`, or use a smaller `C`."


@dataclass(frozen=True, eq=False)
class Dual:
    x: Matrix  # (rows, inputs): float32 for the RBF kernel, float64 for the linear one
    domain: Ints  # (rows,) a source's number, or TARGET; each domain's rows are consecutive
    signs: Floats  # (rows, outputs) of ±1
    gamma: float | None  # None for the linear kernel
    boost: float
    cost: float
    squared: bool = False

    def __len__(self) -> int:
        return len(self.x)

    @property
    def upper(self) -> float:
        return np.inf if self.squared else self.cost

    @property
    def ridge(self) -> float:
        return 1 / (2 * self.cost) if self.squared else 0.0

    def take(self, rows: Ints | slice) -> "Dual":
        """Return the same problem on some of the rows, which must be in order."""
        return replace(self, x=self.x[rows], domain=self.domain[rows], signs=self.signs[rows])

    def kernel_to(self, points: Matrix) -> Callable[[Matrix], Matrix]:
        """Return the function x → k(x, points)."""
        if self.gamma is None:
            return lambda x: x @ points.T
        packed = rbf.pack(points, self.gamma)
        return lambda x: rbf.kernel_matrix(x, packed)[:, : len(points)]

    def block(self, rows: Ints | slice = slice(None)) -> Matrix:
        """Return H among `rows`, without the signs."""
        x, domain = self.x[rows], self.domain[rows]
        kernel, block = self.kernel_to(x), np.empty((len(x), len(x)), x.dtype)
        # So few rows stay in the processor's cache.
        spread(lambda part: np.add(kernel(x[part]), 1, out=block[part]), chunks(len(x), 192))
        return _boosted(block, domain, self.boost)

    def outputs(self, points: Ints, coefficients: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """Return the decision values of `rows`, each in its own domain, given α · y at `points`."""

        def weights_of(domain: int) -> Floats:
            is_own = (self.domain[points] == domain) & (domain != TARGET)
            return with_bias(coefficients * (1 + self.boost * is_own)[:, None])

        return self.expand(self.x[points], weights_of, rows)

    def expand(
        self, points: Matrix | None, weights_of: Callable[[int], Floats], rows: Ints | slice = slice(None)
    ) -> Floats:
        """Return (k(x, points), 1) · weights, by each row's domain. Without points it is (x, 1) · weights."""
        x, domain = self.x[rows], self.domain[rows]
        packed = None if self.gamma is None or points is None else rbf.pack(points, self.gamma)

        def values(run: slice) -> Floats:
            w = weights_of(int(domain[run.start]))
            if packed is not None:
                return np.asarray(rbf.kernel_sums(x[run], packed, w[:-1]) + w[-1])
            return np.asarray(x[run] @ (w[:-1] if points is None else points.T @ w[:-1]) + w[-1])

        longest = len(x) if packed is None else rbf.rows_per_share(len(x), packed.tiles.size)
        return np.concatenate([*spread(values, domain_runs(domain, max(longest, 1))), weights_of(TARGET)[:0]])

    def as_part(self, points: Matrix | None, weights: Floats) -> Part:
        """Return the function that `expand` computes for these weights, as a part of a model."""
        if points is not None and len(points) and self.gamma is not None:
            return Kernel(points, weights[:-1], weights[-1], self.gamma)
        return Linear(weights[:-1] if points is None else points.T @ weights[:-1], weights[-1])

    def violations(self, alpha: Floats, outputs: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """Return how far each row is from optimal. It is negative if the gradient holds α at a bound."""
        return _violations(self.signs[rows], alpha, outputs, self.ridge, self.upper)

    def relative_gap(self, alpha: Floats, outputs: Floats) -> float:
        """Return (primal − dual) / primal, for the class where it is largest."""
        margins = self.signs * outputs
        norm, slack = (alpha * margins).sum(axis=0), np.maximum(1 - margins, 0)
        primal = norm / 2 + self.cost * (slack**2 if self.squared else slack).sum(axis=0)
        dual = alpha.sum(axis=0) - (norm + self.ridge * (alpha**2).sum(axis=0)) / 2
        return max(float(((primal - dual) / primal).max()), 0.0)


class Solution(NamedTuple):
    alpha: Floats  # (rows, outputs)
    outputs: Floats  # (rows, outputs): each row's decision values in its own domain
    iterations: int
    converged: bool


def solve_qp(dual: Dual) -> Solution:
    """Give the whole dual to a general solver. This is the reference, and is fine for small problems."""
    import qpsolvers

    x, count = dual.x.astype(np.float64), len(dual)
    kernel = x @ x.T if dual.gamma is None else np.exp(-dual.gamma * cdist(x, x, "sqeuclidean"))
    block = _boosted(kernel + 1, dual.domain, dual.boost)
    alpha, iterations, found = np.empty(dual.signs.shape), 0, True
    bounds = {"lb": np.zeros(count), "ub": np.full(count, dual.upper)}
    for k, signs in enumerate(dual.signs.T):
        matrix = block * np.outer(signs, signs) + dual.ridge * np.eye(count)
        problem = qpsolvers.Problem(matrix, -np.ones(count), **bounds)
        result = qpsolvers.solve_problem(problem, "piqp", backend="dense", eps_abs=1e-9)
        if result.x is None or not np.isfinite(result.x).all():
            raise InputError(NUMERICAL_FAILURE)
        alpha[:, k] = result.x.clip(0, dual.upper)
        iterations, found = iterations + int(result.extras["info"].iter), found and bool(result.found)
    # An interior-point method only approaches a bound.
    alpha[alpha * np.diag(block)[:, None] < 1e-7 * min(dual.cost, 1)] = 0
    outputs = block @ (alpha * dual.signs)
    # On unscaled columns, even an optimal solution can miss the solver's absolute tolerance.
    return Solution(alpha, outputs, iterations, found or dual.relative_gap(alpha, outputs) <= 1e-6)


def with_bias(coefficients: Floats) -> Floats:
    """Append the bias as a last row. The 1 that is added to the kernel makes it the coefficients' sum."""
    return np.concatenate([coefficients, coefficients.sum(axis=0, keepdims=True)])


def domain_runs(domain: Ints, longest: int) -> list[slice]:
    """Return slices that cover the rows, each within one domain."""
    edges = [0, *(np.flatnonzero(np.diff(domain)) + 1).tolist(), len(domain)]
    return [
        slice(i, min(i + longest, end)) for first, end in pairwise(edges) for i in range(first, end, longest)
    ]


def _boosted(block: Matrix, domain: Ints, boost: float) -> Matrix:
    """Multiply the entries within each source by 1 + boost, in place."""
    for run in domain_runs(domain, max(len(domain), 1)):
        if domain[run.start] != TARGET:
            block[run, run] *= 1 + boost
    return block


@compiled
def _violations(signs: Floats, alpha: Floats, outputs: Floats, ridge: float, upper: float) -> Floats:
    worst = np.full(len(alpha), -np.inf)
    for i in range(len(alpha)):
        for k in range(alpha.shape[1]):
            gradient = signs[i, k] * outputs[i, k] + ridge * alpha[i, k] - 1
            if alpha[i, k] > 0:
                worst[i] = max(worst[i], gradient)
            if alpha[i, k] < upper:
                worst[i] = max(worst[i], -gradient)
    return worst
