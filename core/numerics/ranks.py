"""Weighted mid-ranks, from which every AUC is computed."""

import numpy as np

from core.numerics.arrays import Floats, Ints, compiled


def weight_below(scores: Floats, weights: Floats) -> Floats:
    """For each of the `scores` (..., rows), the weight of the rows that score lower. A tie counts as half."""
    lines = np.ascontiguousarray(scores).reshape(-1, len(weights))
    return _weight_below(lines, lines.argsort(axis=1), weights).reshape(scores.shape)


@compiled
def _weight_below(lines: Floats, orders: Ints, weights: Floats) -> Floats:
    below = np.empty(lines.shape)
    for line in range(len(lines)):
        lower, tied, first = 0.0, 0.0, 0
        for place in range(len(weights)):
            row = orders[line, place]
            tied += weights[row]
            if place + 1 == len(weights) or lines[line, orders[line, place + 1]] != lines[line, row]:
                for other in range(first, place + 1):
                    below[line, orders[line, other]] = lower + tied / 2
                lower, tied, first = lower + tied, 0.0, place + 1
    return below
