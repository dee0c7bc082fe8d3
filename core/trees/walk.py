"""The split rule, and the two loops that walk rows down trees by it: whole, or divided among leaves."""

import numpy as np
from numpy.typing import NDArray

from core.numerics.arrays import Floats, Ints, compiled
from core.numerics.threads import chunks, spread
from core.trees.nodes import ABSENT, LEAF, Forest, Nodes

ROWS_PER_REACH = 256
"""A row may be divided among most of a tree's leaves, so `reach_leaves` is given this many at a time."""

_ROWS_PER_CHUNK = 2048
_WALKS = 256  # taken together

_Places = NDArray[np.uint32]  # an unsigned index needs no test for counting from the end


@compiled
def lists_category(set_start: Ints, set_codes: Ints, node: int, code: float) -> bool:
    found = False
    for position in range(set_start[node], set_start[node + 1]):
        found |= set_codes[position] == code
    return found


@compiled
def goes_left(value: float, threshold: float, missing_left: bool, is_listed: bool) -> bool:
    """The split rule. `is_listed` comes from `lists_category`. Such a split has a NaN threshold.

    It takes only scalars, since a compiled loop counts the references to each array that it passes on.
    """
    return bool((value <= threshold) | is_listed | (missing_left & np.isnan(value)))


@compiled
def left_share(value: float, threshold: float, missing_left: bool, is_listed: bool, width: float) -> float:
    """The share of a row that goes left: all or none, but a smooth step within `width` of the threshold."""
    offset = (threshold - value) / width
    smooth = min(max(0.5 + offset * (0.75 - 0.25 * offset * offset), 0.0), 1.0)
    return smooth if abs(offset) < 1 else 1.0 * goes_left(value, threshold, missing_left, is_listed)


@compiled
def reach_leaves(nodes: Nodes, root: np.int32, x: Floats, widths: Floats) -> tuple[Ints, Ints, Floats]:
    """Where each row ends up in one tree: row i has shares[start[i]:start[i + 1]] in those `leaves`.

    A row is divided at an ABSENT split, by cover, and within `widths[node]` of a threshold,
    by a smooth step. Pass no widths for sharp splits.
    """
    _, feature, threshold, left, right, missing_left, set_start, set_codes, cover = nodes
    start = np.zeros(len(x) + 1, np.int64)
    leaves, shares = np.empty(len(x) + 16, np.int32), np.empty(len(x) + 16)
    waiting, waiting_shares = np.empty(len(feature), np.int32), np.empty(len(feature))
    row = 0
    while row < len(x):
        # Growing the arrays only out here keeps reference counting out of the inner loops.
        size = start[row]
        while row < len(x) and size < len(leaves):
            waiting[0], waiting_shares[0], depth = root, 1.0, 1
            while depth > 0 and size < len(leaves):
                depth -= 1
                node, share = waiting[depth], waiting_shares[depth]
                while feature[node] != LEAF:
                    if feature[node] == ABSENT:
                        to_left = cover[left[node]] / cover[node]
                    else:
                        value, width = x[row, feature[node]], widths[node] if len(widths) else 0.0
                        is_listed = lists_category(set_start, set_codes, node, value)
                        to_left = left_share(value, threshold[node], missing_left[node], is_listed, width)
                    if 0 < to_left < 1:
                        waiting[depth], waiting_shares[depth] = right[node], share * (1 - to_left)
                        depth += 1
                        share *= to_left
                    node = left[node] if to_left > 0 else right[node]
                leaves[size], shares[size] = node, share
                size += 1
            if depth == 0:
                row += 1
                start[row] = size
        if row < len(x):
            leaves, shares = np.concatenate((leaves, leaves)), np.concatenate((shares, shares))
    return start, leaves[: start[-1]], shares[: start[-1]]


@compiled
def _add_divided(nodes: Nodes, values: Floats, widths: Floats, x: Floats, out: Floats) -> None:
    for root in nodes.roots:
        for first in range(0, len(x), ROWS_PER_REACH):
            start, leaves, shares = reach_leaves(nodes, root, x[first : first + ROWS_PER_REACH], widths)
            for row in range(len(start) - 1):
                for position in range(start[row], start[row + 1]):
                    for k in range(values.shape[1]):
                        out[first + row, k] += shares[position] * values[leaves[position], k]


@compiled
def _walk_down(nodes: Nodes, x: Floats, rows: _Places, at: _Places) -> None:
    """Move each node in `at` to the leaf that its row of x reaches. No split may be ABSENT.

    The walks step in turn, so that none waits for memory, and the side that it takes is not a branch.
    """
    _, feature, threshold, left, right, missing_left, set_start, set_codes, _ = nodes
    going, goes_on, count = np.empty(len(at), np.uint32), np.empty(len(at), np.bool_), len(at)
    for walk in range(count):
        going[walk], goes_on[walk] = walk, feature[at[walk]] != LEAF
    while count:
        # A loop of its own: a store to a place that depends on a step would hold up the next step.
        kept = 0
        for position in range(count):
            going[np.uintp(kept)], kept = going[position], kept + goes_on[position]
        count = kept
        for position in range(count):
            place = going[position]
            node = at[place]
            value, cut = x[rows[place], np.uint32(feature[node])], threshold[node]
            is_listed = np.isnan(cut) and lists_category(set_start, set_codes, node, value)
            to_left = goes_left(value, cut, missing_left[node], is_listed)
            at[place] = child = np.uint32(right[node] + (left[node] - right[node]) * to_left)
            goes_on[position] = feature[child] != LEAF


@compiled
def reach_whole(nodes: Nodes, root: np.int32, x: Floats) -> tuple[Ints, Ints, Floats]:
    """A faster `reach_leaves`, for sharp splits of which none is ABSENT."""
    leaves = np.full(len(x), root, np.uint32)
    _walk_down(nodes, x, np.arange(len(x)).astype(np.uint32), leaves)
    return np.arange(len(x) + 1), leaves.astype(np.int32), np.ones(len(x))


@compiled
def _add_whole(nodes: Nodes, values: Floats, x: Floats, out: Floats) -> None:
    """Few rows go down several trees together."""
    roots, trees = nodes.roots, max(_WALKS // max(len(x), 1), 1)
    rows, at = np.empty(_WALKS, np.uint32), np.empty(_WALKS, np.uint32)
    for first_tree in range(0, len(roots), trees):
        for first_row in range(0, len(x), _WALKS):
            walks = 0
            for tree in range(first_tree, min(first_tree + trees, len(roots))):
                for row in range(first_row, min(first_row + _WALKS, len(x))):
                    rows[walks], at[walks] = row, roots[tree]
                    walks += 1
            _walk_down(nodes, x, rows[:walks], at[:walks])
            for k in range(values.shape[1]):
                for walk in range(walks):
                    out[rows[walk], k] += values[at[walk], k]


def sum_leaf_values(nodes: Nodes, values: Floats, x: Floats, widths: Floats | None) -> Floats:
    """(rows, outputs): the sum over the trees of `values` (nodes, outputs) at each row's leaves.

    `widths` is as for `reach_leaves`. None promises that no split is ABSENT, and takes a faster loop.
    """
    out = np.zeros((len(x), values.shape[1]))

    def add(rows: slice) -> None:
        if widths is None:
            _add_whole(nodes, values, x[rows], out[rows])
        else:
            _add_divided(nodes, values, widths, x[rows], out[rows])

    spread(add, chunks(len(x), _ROWS_PER_CHUNK))
    return out


@compiled
def predict_forests(forests: Forest, trees: Ints, x: Floats) -> Floats:
    """(forests, outputs, rows), for joined forests that have these numbers of `trees`."""
    nodes, values = forests
    out, first = np.zeros((len(trees), len(x), values.shape[1])), 0
    ends = np.append(nodes.roots[1:], len(values))
    for forest, count in enumerate(trees):
        own = Nodes(nodes.roots[first : first + count], *nodes[1:])
        if (nodes.feature[own.roots[0] : ends[first + count - 1]] == ABSENT).any():
            _add_divided(own, values, np.empty(0), x, out[forest])
        else:
            _add_whole(own, values, x, out[forest])
        first += count
    return np.ascontiguousarray(out.transpose(0, 2, 1)) / trees.reshape(-1, 1, 1)


def predict_forest(forest: Forest, x: Floats) -> Floats:
    """(rows, outputs), for `x` under the forest's own columns."""
    widths = np.empty(0) if (forest.nodes.feature == ABSENT).any() else None
    return sum_leaf_values(forest.nodes, forest.values / len(forest.nodes.roots), x, widths)
