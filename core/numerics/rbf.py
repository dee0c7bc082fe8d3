"""The Gaussian kernel exp(−gamma · ‖x − p‖²) in float32 vector code.

The distances from six rows to a vector of points are summed in registers. A group of them is exponentiated
and weighted while it is still in the cache. A row's result does not depend on the other rows in the batch.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from core.numerics.arrays import Floats, Singles, compiled, inlined
from core.numerics.simd import (
    LANES,
    ROUNDER,
    WIDE_LANES,
    load,
    load_wide,
    maximum,
    splat,
    splat_wide,
    store,
    sum_lanes,
    times_power_of_two,
)
from core.numerics.threads import chunks, spread, thread_budget

_ROWS = 6  # Their sums hide a multiplication's latency, and take 12 registers.
_GROUP_CELLS = 1 << 16  # of points, to be kept in the cache
_GROUP_TILES = 64  # at most, which also bounds the length of a float32 sum
_WORK_PER_THREAD = 4_000_000  # multiplications, below which another thread costs more than it saves

# 2^r = 1 + r · (c1 + r · (c2 + ...)) for |r| <= 1/2: a minimax fit, with a relative error of 1e-7.
_C1, _C2, _C3, _C4, _C5 = 0.69314698, 0.24022242, 0.05550734, 0.00967152, 0.00132647
# ‖x‖² + ‖p‖² − 2 x·p is half the work of subtracting, but loses digits as gamma · ‖p‖² grows past this.
_SAFE_EXPONENT = 128
_LEAST_EXPONENT = -40  # 2^-40 is as good as 0, and keeps products clear of slow subnormal numbers


class Points(NamedTuple):
    """Points laid out for the loops, with zeros after the last."""

    tiles: Singles  # (tiles, features, WIDE_LANES) of −2 · rate · p or, to subtract, of p
    norms: Singles  # (tiles, 1, WIDE_LANES) of rate · ‖p‖²
    rate: float  # the kernel is 2^(rate · distance)
    subtract: bool  # whether distances must be sums of squared differences


def pack(points: Singles, gamma: float) -> Points:
    norms, rate = np.einsum("ij,ij->i", points, points), -gamma / math.log(2)
    subtract = gamma * float(norms.max(initial=0)) > _SAFE_EXPONENT
    tiles = _tiled(np.ascontiguousarray(points), 1.0 if subtract else -2 * rate, WIDE_LANES)
    return Points(tiles, _tiled(norms.reshape(-1, 1), rate, WIDE_LANES), rate, subtract)


def kernel_matrix(x: Singles, points: Points) -> Singles:
    """Return (rows, tiles · WIDE_LANES). The columns past the last point are padding."""
    x, out = np.ascontiguousarray(x), np.empty((len(x), points.norms.size), np.float32)
    spread(lambda rows: _fill(x[rows], points, out[rows]), _shares(len(x), points.tiles))
    return out


def kernel_sums(x: Singles, points: Points, coefficients: Floats) -> Floats:
    """Return (rows, outputs): Σ_p k(x, p) · coefficients[p], without the kernel matrix."""
    x, out = np.ascontiguousarray(x), np.zeros((len(x), coefficients.shape[1]))
    weights = _tiled(coefficients.astype(np.float32, order="C"), 1.0, LANES)
    spread(lambda rows: _sum(x[rows], points, weights, out[rows]), _shares(len(x), points.tiles))
    return out


def rows_per_share(rows: int, work_per_row: int) -> int:
    """Return how many rows to give a thread at a time."""
    pieces = min(thread_budget(), rows * work_per_row // _WORK_PER_THREAD + 1)
    return min(max(-(-rows // pieces), 1), 4096)


def _shares(rows: int, tiles: Singles) -> list[slice]:
    return chunks(rows, rows_per_share(rows, tiles.size))


@compiled
def _tiled(points: Singles, factor: float, lanes: int) -> Singles:
    """Return `factor · points` as (tiles, features, lanes), padded with zeros."""
    tiles = np.zeros((-(-len(points) // lanes), points.shape[1], lanes), np.float32)
    for i in range(len(points)):
        tile, lane = divmod(i, lanes)
        for f in range(points.shape[1]):
            tiles[tile, f, lane] = factor * points[i, f]
    return tiles


@compiled
def _norms(x: Singles, rate: float) -> Singles:
    norms = np.empty(len(x), np.float32)
    for i in range(len(x)):
        total = 0.0
        for f in range(x.shape[1]):
            total += x[i, f] * x[i, f]
        norms[i] = rate * total
    return norms


@inlined
def _group_size(tiles: Singles) -> int:
    return int(min(max(_GROUP_CELLS // (LANES * max(tiles.shape[1], 1)), 1), _GROUP_TILES))


@inlined
def _power_of_two(exponent: Any) -> Any:
    exponent = maximum(exponent, splat(_LEAST_EXPONENT))
    rounded = exponent + splat(ROUNDER)
    r = exponent - (rounded - splat(ROUNDER))
    tail = splat(_C2) + r * (splat(_C3) + r * (splat(_C4) + r * splat(_C5)))
    return times_power_of_two(splat(1) + r * (splat(_C1) + r * tail), rounded)


@compiled
def _exponents(
    x: Singles, x_norms: Singles, first: int, points: Points, start: int, stop: int, out: Singles
) -> None:
    """Store rate · distance from six rows to the points from start · LANES to stop · LANES.

    Each row of `out` has a spare vector at either end, which a wide tile may overlap. The last row pads x.
    The loop calls no function that takes an array: numba would count references to it, at half the speed.
    """
    (tiles, norms, rate, subtract), stride = points, out.shape[1]
    last, width = len(x) - 1, x.shape[1]
    i0, i1 = np.uintp(first), np.uintp(min(first + 1, last))
    i2, i3 = np.uintp(min(first + 2, last)), np.uintp(min(first + 3, last))
    i4, i5 = np.uintp(min(first + 4, last)), np.uintp(min(first + 5, last))
    for tile in range(start * LANES // WIDE_LANES, -(-stop * LANES // WIDE_LANES)):
        if subtract:
            s0 = s1 = s2 = s3 = s4 = s5 = splat_wide(0)
            for f in range(width):
                p = load_wide(tiles, (tile * width + f) * WIDE_LANES)
                d0, d1 = p - splat_wide(x[i0, f]), p - splat_wide(x[i1, f])
                d2, d3 = p - splat_wide(x[i2, f]), p - splat_wide(x[i3, f])
                d4, d5 = p - splat_wide(x[i4, f]), p - splat_wide(x[i5, f])
                s0, s1, s2 = s0 + d0 * d0, s1 + d1 * d1, s2 + d2 * d2
                s3, s4, s5 = s3 + d3 * d3, s4 + d4 * d4, s5 + d5 * d5
            scale = splat_wide(rate)
            s0, s1, s2, s3, s4, s5 = s0 * scale, s1 * scale, s2 * scale, s3 * scale, s4 * scale, s5 * scale
        else:
            norm = load_wide(norms, tile * WIDE_LANES)
            s0, s1 = norm + splat_wide(x_norms[i0]), norm + splat_wide(x_norms[i1])
            s2, s3 = norm + splat_wide(x_norms[i2]), norm + splat_wide(x_norms[i3])
            s4, s5 = norm + splat_wide(x_norms[i4]), norm + splat_wide(x_norms[i5])
            for f in range(width):
                p = load_wide(tiles, (tile * width + f) * WIDE_LANES)
                s0, s1 = s0 + p * splat_wide(x[i0, f]), s1 + p * splat_wide(x[i1, f])
                s2, s3 = s2 + p * splat_wide(x[i2, f]), s3 + p * splat_wide(x[i3, f])
                s4, s5 = s4 + p * splat_wide(x[i4, f]), s5 + p * splat_wide(x[i5, f])
        at = tile * WIDE_LANES - (start - 1) * LANES
        store(out, at, s0)
        store(out, at + stride, s1)
        store(out, at + 2 * stride, s2)
        store(out, at + 3 * stride, s3)
        store(out, at + 4 * stride, s4)
        store(out, at + 5 * stride, s5)


@compiled
def _fill(x: Singles, points: Points, out: Singles) -> None:
    tiles, x_norms = points.tiles, _norms(x, points.rate)
    group, stride = _group_size(tiles), out.shape[1]
    exponents = np.empty((_ROWS, (group + 2) * LANES), np.float32)
    for start in range(0, stride // LANES, group):
        count = min(group, stride // LANES - start)
        for first in range(0, len(x), _ROWS):
            _exponents(x, x_norms, first, points, start, start + count, exponents)
            for row in range(min(_ROWS, len(x) - first)):
                for tile in range(count):
                    kernel = _power_of_two(load(exponents, (row * (group + 2) + 1 + tile) * LANES))
                    store(out, (first + row) * stride + (start + tile) * LANES, kernel)


@compiled
def _sum(x: Singles, points: Points, weights: Singles, out: Floats) -> None:
    tiles, x_norms = points.tiles, _norms(x, points.rate)
    group, outputs = _group_size(tiles), out.shape[1]
    values = np.empty((_ROWS, (group + 2) * LANES), np.float32)
    for start in range(0, len(weights), group):
        count = min(group, len(weights) - start)
        for first in range(0, len(x), _ROWS):
            _exponents(x, x_norms, first, points, start, start + count, values)
            for row in range(min(_ROWS, len(x) - first)):
                total, offset = splat(0), row * (group + 2) + 1
                for tile in range(count):
                    at = (offset + tile) * LANES
                    kernel = _power_of_two(load(values, at))
                    store(values, at, kernel)
                    total = total + kernel * load(weights, (start + tile) * outputs * LANES)
                out[first + row, 0] += sum_lanes(total)
                for k in range(1, outputs):
                    total = splat(0)
                    for tile in range(count):
                        weight = load(weights, ((start + tile) * outputs + k) * LANES)
                        total = total + load(values, (offset + tile) * LANES) * weight
                    out[first + row, k] += sum_lanes(total)
