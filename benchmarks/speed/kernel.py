"""Compare the Gaussian kernel's loop with NumPy's float32 matrix product."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.speed.run import Result, Run, faster, timed
from core.numerics import rbf
from core.numerics.arrays import Singles
from core.numerics.threads import limit_threads, thread_budget

_ROWS, _POINTS = 4096, 1024
_WIDE = 1024  # features, at which the matrix product runs at its full speed


def against_matrix_product(run: Run) -> Iterator[Result]:
    """Use one thread. The product only multiplies; the kernel also takes exponentials and sums them."""
    threads = thread_budget()
    limit_threads(1)
    try:
        peak = _product_seconds(run.size(_ROWS), _WIDE) / _WIDE
        results = [_compare(run.size(_ROWS), width, peak * width) for width in (17, 128)]
    finally:
        limit_threads(threads)
    yield from results


def _compare(rows: int, width: int, at_peak: float) -> Result:
    x, points, gamma = _normal(rows, width), _normal(_POINTS, width), 0.5 / width
    packed, coefficients = rbf.pack(points, gamma), np.full((_POINTS, 1), 1 / _POINTS)
    seconds, sums = timed(lambda: rbf.kernel_sums(x, packed, coefficients), 51)
    error = np.abs(sums - np.exp(-gamma * cdist(x, points, "sqeuclidean")) @ coefficients).max()
    notes = f"{at_peak / seconds:.0%} of the product's speed at {_WIDE:,} features; error {error:.0e}"
    work = f"Kernel sums, {rows:,} × {_POINTS:,} × {width} features"
    return faster(work, seconds, "the matrix product alone", _product_seconds(rows, width), notes=notes)


def _product_seconds(rows: int, width: int) -> float:
    x, points, out = _normal(rows, width), _normal(_POINTS, width), np.empty((rows, _POINTS), np.float32)
    return timed(lambda: np.matmul(x, points.T, out=out), 11)[0]


def _normal(rows: int, width: int) -> Singles:
    return np.random.default_rng(rows).standard_normal((rows, width), np.float32)
