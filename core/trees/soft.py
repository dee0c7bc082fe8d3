"""Rows down trees with soft splits, a block at a time: most rows have a share in most of such a tree.

It gives what `sum_leaf_values` does, to the last bit. Only `auto` models from before 0.3.0 have such trees.
"""

import numpy as np

from core.numerics.arrays import Floats, compiled
from core.numerics.threads import chunks, spread
from core.trees.nodes import ABSENT, LEAF, Nodes
from core.trees.walk import left_share

_BLOCK, _ROWS_PER_CHUNK = 128, 2048


def sum_soft_leaves(nodes: Nodes, values: Floats, x: Floats, widths: Floats) -> Floats:
    """(rows, outputs). `widths` has one for each node."""
    out = np.zeros((len(x), values.shape[1]))
    spread(lambda rows: _add(nodes, values, widths, x[rows], out[rows]), chunks(len(x), _ROWS_PER_CHUNK))
    return out


@compiled
def _add(nodes: Nodes, values: Floats, widths: Floats, x: Floats, out: Floats) -> None:
    roots, feature, threshold, left, right, missing_left, set_start, set_codes, cover = nodes
    block = max(min(_BLOCK, len(x)), 1)
    # A stack of nodes, with each row's share. A branch adds at most one to it, so its depth is a tree's.
    waiting = np.empty(np.diff(np.append(roots, len(feature))).max() // 2 + 2, np.int32)
    shares, goes_left = np.empty((len(waiting), block)), np.empty(block)
    used, places = np.empty(len(feature), np.int32), np.full(x.shape[1] + 1, -1, np.int32)
    count = 0
    for tested in feature:
        if tested >= 0 and places[tested] < 0:
            used[count], places[tested] = tested, count
            count += 1
    columns = np.empty((count, block))
    for first in range(0, len(x), block):
        rows = min(block, len(x) - first)
        for row in range(rows):
            for place in range(count):
                columns[place, row] = x[first + row, np.uintp(used[place])]
        sums = np.zeros((values.shape[1], rows))
        for root in roots:
            waiting[0], top = root, 0
            for row in range(rows):
                shares[0, row] = 1
            while top >= 0:
                node, at = waiting[top], np.uintp(top)
                if feature[node] == LEAF:
                    for k in range(values.shape[1]):
                        worth = values[node, k]
                        for row in range(rows if worth else 0):
                            sums[k, row] += shares[at, row] * worth
                    top -= 1
                    continue
                column, cut, width = np.uintp(places[max(feature[node], 0)]), threshold[node], widths[node]
                gap = missing_left[node]
                if feature[node] == ABSENT:
                    goes_left[:] = cover[left[node]] / cover[node]
                else:
                    for row in range(rows):
                        goes_left[row] = left_share(columns[column, row], cut, gap, False, width)
                    for code in set_codes[set_start[node] : set_start[node + 1]]:
                        for row in range(rows):
                            goes_left[row] = 1.0 if columns[column, row] == code else goes_left[row]
                some_left, above = False, np.uintp(top + 1)
                for row in range(rows):
                    shares[above, row] = shares[at, row] * goes_left[row]
                    some_left |= shares[above, row] > 0
                some_right = False
                for row in range(rows):
                    shares[at, row] *= 1 - goes_left[row]
                    some_right |= shares[at, row] > 0
                if some_left and some_right:
                    waiting[at], waiting[above], top = right[node], left[node], top + 1
                elif some_left:
                    waiting[at] = left[node]
                    for row in range(rows):
                        shares[at, row] = shares[above, row]
                else:
                    waiting[at] = right[node]
        out[first : first + rows] = sums.T
