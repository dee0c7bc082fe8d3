"""A `Clip` and the `Linear` after it as one part, which never writes out the clipped columns."""

from dataclasses import dataclass

import numpy as np

from core.numerics.arrays import Floats, Ints, compiled

_BLOCK = 128


@dataclass(frozen=True, eq=False)
class Splines:
    """Σ_j clip(x[columns[j]], low[j], high[j]) · weights[j] + bias. It is never stored."""

    columns: Ints
    low: Floats
    high: Floats
    weights: Floats
    bias: Floats

    def __call__(self, x: Floats) -> Floats:
        return _sum(np.ascontiguousarray(x), self.columns, self.low, self.high, self.weights) + self.bias


def add_splines(terms: list[tuple[float, Splines]]) -> Splines:
    """Return the weighted sum, with each piece once and in order of column."""
    every = np.vstack([np.column_stack([part.columns, part.low, part.high]) for _, part in terms])
    pieces, places = np.unique(every, axis=0, return_inverse=True)
    bias = np.sum([weight * part.bias for weight, part in terms], axis=0)
    weights = np.zeros((len(pieces), len(bias)))
    np.add.at(weights, places.ravel(), np.vstack([weight * part.weights for weight, part in terms]))
    columns, low, high = pieces.T.copy()
    return Splines(columns.astype(np.int32), low, high, weights, bias)


@compiled
def _sum(x: Floats, columns: Ints, low: Floats, high: Floats, weights: Floats) -> Floats:
    out, column = np.empty((len(x), weights.shape[1])), np.empty(_BLOCK)
    for first in range(0, len(x), _BLOCK):
        rows = min(_BLOCK, len(x) - first)
        sums = np.zeros((weights.shape[1], rows))
        for j in range(len(columns)):
            if j == 0 or columns[j] != columns[j - 1]:
                for row in range(rows):
                    column[row] = x[first + row, columns[j]]
            for k in range(len(sums)):
                least, most, weight = low[j], high[j], weights[j, k]
                for row in range(rows):
                    value = least if column[row] < least else column[row]  # which keeps NaN, as np.clip does
                    sums[k, row] += weight * (most if value > most else value)
        for row in range(rows):
            for k in range(len(sums)):
                out[first + row, k] = sums[k, row]
    return out
