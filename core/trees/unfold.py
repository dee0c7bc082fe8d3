"""Rewrite trees that have ABSENT splits as more trees that have none, so that the fast loops can run them.

A row follows both branches of an ABSENT split, so a tree is the sum of two: itself with the left branch in
the split's place, and the right branch behind copies of the splits that lead to it.
"""

import numpy as np

from core.numerics.arrays import Floats, Ints, compiled
from core.trees.nodes import ABSENT, LEAF, Nodes, copy_nodes, top_down

_MOST_GROWTH = 8  # in nodes. A long chain of splits could otherwise grow with the square of its length
_ZERO = -1  # The origin of a new leaf that adds nothing.


def unfold_absent(nodes: Nodes, values: Floats) -> tuple[Nodes, Floats] | None:
    """Return trees and values with the same sum, or None if too large. No node may be shared."""
    roots, (origin, left, right), shares = _unfold(nodes, _MOST_GROWTH * len(values))
    if not len(roots):
        return None
    return copy_nodes(nodes, origin, roots, left, right), np.append(shares, 0)[origin, None] * values[origin]


@compiled
def _unfold(nodes: Nodes, most: int) -> tuple[Ints, Ints, Floats]:
    """Return the new roots; each new node's origin and children; and the share of a row at each old node."""
    roots, feature, _, left, right, _, _, _, cover = nodes
    parent, shares = np.full(len(left), -1), np.ones(len(left))
    for node in top_down(roots, left, right):
        if feature[node] != LEAF:
            parent[left[node]] = parent[right[node]] = node
            shares[left[node]] = shares[right[node]] = shares[node]
        if feature[node] == ABSENT:
            shares[left[node]] *= cover[left[node]] / cover[node]
            shares[right[node]] *= 1 - cover[left[node]] / cover[node]

    starts = np.concatenate((roots, right[feature == ABSENT]))
    new_roots, table = np.empty(len(starts), np.int32), np.empty((3, most + 2 * len(left)), np.int32)
    origin, new_left, new_right = table[0], table[1], table[2]
    size = 0
    for tree, start in enumerate(starts):
        if size > most:
            return new_roots[:0], table[:, :0].copy(), shares
        new_roots[tree], below = size, start
        while parent[below] >= 0:  # A row that leaves the path to `start` ends in a leaf that adds nothing.
            split = parent[below]
            if feature[split] != ABSENT:
                origin[size], origin[size + 1] = split, _ZERO
                new_left[size + 1] = new_right[size + 1] = -1
                on_left = left[split] == below
                new_left[size], new_right[size] = size + 1 + on_left, size + 2 - on_left
                size += 2
            below = split
        origin[size], place, size = start, size, size + 1
        while place < size:
            while feature[origin[place]] == ABSENT:
                origin[place] = left[origin[place]]
            new_left[place] = new_right[place] = -1
            if feature[origin[place]] != LEAF:
                origin[size], origin[size + 1] = left[origin[place]], right[origin[place]]
                new_left[place], new_right[place], size = size, size + 1, size + 2
            place += 1
    return new_roots, table[:, :size].copy(), shares
