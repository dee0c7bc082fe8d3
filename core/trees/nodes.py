"""One or more decision trees, held as flat arrays."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from core.numerics.arrays import Flags, Floats, Ints, compiled

LEAF = -1
ABSENT = -2
"""In place of a column: the rows at hand lack this split's feature, so they follow both branches."""


class Nodes(NamedTuple):
    """The nodes of every tree, tree after tree. Indices are int32 and count from the first tree's root."""

    roots: Ints  # (trees,) where each tree begins
    feature: Ints  # (nodes,) a column, LEAF or ABSENT
    threshold: Floats  # (nodes,) at most this goes left; +inf: every value; NaN: a split on categories
    left: Ints  # (nodes,) -1 at a leaf
    right: Ints
    missing_left: Flags  # (nodes,)
    set_start: Ints  # (nodes + 1,) node i sends set_codes[set_start[i]:set_start[i + 1]] left
    set_codes: Ints  # indices into the feature's categories
    cover: Floats  # (nodes,) the training weight that reached it: positive, and the sum of its children's


class Forest(NamedTuple):
    """Trees whose mean is a prediction. `values` (nodes, outputs) is what each node predicts."""

    nodes: Nodes
    values: Floats


@compiled
def widen_thresholds(thresholds: Floats) -> Floats:
    """For each t, the largest float64 x with float32(x) <= t."""
    widened = thresholds.copy()
    for place in np.flatnonzero(np.isfinite(thresholds)):
        below = np.float32(thresholds[place])
        if below > thresholds[place]:
            below = np.nextafter(below, np.float32(-np.inf))
        above = np.nextafter(below, np.float32(np.inf))
        # Rounding treats infinity as the next float32 after the largest, 2^128.
        middle = (max(float(below), -(2.0**128)) + min(float(above), 2.0**128)) / 2
        widened[place] = np.nextafter(middle, -np.inf) if np.float32(middle) > below else middle
    return widened


@compiled
def top_down(roots: Ints, left: Ints, right: Ints) -> Ints:
    """Every node, parents before their children. The trees must be well formed."""
    order = np.empty(len(left), np.int32)
    size = 0
    for root in roots:
        position = size
        order[size] = root
        size += 1
        while position < size:
            node = order[position]
            position += 1
            if left[node] >= 0:
                order[size], order[size + 1] = left[node], right[node]
                size += 2
    return order


@compiled
def sum_leaves_upward(roots: Ints, left: Ints, right: Ints, sums: Floats) -> None:
    """Set each split's `sums` to the sum of its children's, in place. The trees must be well formed."""
    order = top_down(roots, left, right)
    for position in range(len(order) - 1, -1, -1):
        node = order[position]
        if left[node] >= 0:
            for k in range(sums.shape[1]):
                sums[node, k] = sums[left[node], k] + sums[right[node], k]


def average_leaves_upward(nodes: Nodes, values: Floats) -> Floats:
    """`values`, in which each split has its leaves' mean by cover."""
    leaves = nodes.feature == LEAF
    sums = values * nodes.cover[:, None]
    sum_leaves_upward(nodes.roots, nodes.left, nodes.right, sums)
    return np.where(leaves[:, None], values, sums / nodes.cover[:, None])


@compiled
def threshold_ranges(feature: Ints, threshold: Floats, width: int) -> Floats:
    """(2, width): each feature's least and greatest finite threshold, or NaN."""
    ranges = np.full((2, width), np.nan)
    for node in range(len(feature)):
        if feature[node] >= 0 and abs(threshold[node]) < 1e30:
            ranges[0, feature[node]] = np.fmin(ranges[0, feature[node]], threshold[node])
            ranges[1, feature[node]] = np.fmax(ranges[1, feature[node]], threshold[node])
    return ranges


def group_trees(nodes: Nodes, groups: Ints) -> Iterator[tuple[int, Nodes, Ints]]:
    """Each value of `groups` (trees,), the trees that have it, and where their nodes are among all."""
    of_node = np.repeat(groups, np.diff(nodes.roots, append=len(nodes.feature)))
    order, sizes = np.argsort(of_node, kind="stable"), np.diff(nodes.set_start)
    of_code, moved = (
        np.repeat(of_node, sizes),
        np.full(len(order) + 1, LEAF, np.int32),
    )  # the last is a leaf's
    for places in np.split(order, np.flatnonzero(np.diff(of_node[order])) + 1):
        group, moved[places] = int(of_node[places[0]]), np.arange(len(places))
        own = Nodes(
            moved[nodes.roots[groups == group]],
            nodes.feature[places],
            nodes.threshold[places],
            moved[nodes.left[places]],
            moved[nodes.right[places]],
            nodes.missing_left[places],
            np.cumsum(np.insert(sizes[places], 0, 0), dtype=np.int32),
            nodes.set_codes[of_code == group],
            nodes.cover[places],
        )
        yield group, own, places


def join_forests(forests: list[Forest]) -> Forest:
    return Forest(join_nodes([f.nodes for f in forests]), np.concatenate([f.values for f in forests]))


def join_nodes(groups: list[Nodes]) -> Nodes:
    """The trees of several groups, which share one schema, as one."""
    roots, feature, threshold, left, right, missing_left, set_start, set_codes, cover = zip(
        *groups, strict=True
    )
    trees, sizes, codes = (np.fromiter(map(len, part), np.int32) for part in (roots, feature, set_codes))
    starts, code_starts = (np.cumsum(counts, dtype=np.int32) - counts for counts in (sizes, codes))
    shifts = np.repeat(starts, sizes)
    children = [np.concatenate(side) for side in (left, right)]
    for side in children:
        side += shifts * (side >= 0)
    # Each group's `set_start` ends where the next one's begins.
    set_starts = np.concatenate(set_start) + np.repeat(code_starts, sizes + 1)
    return Nodes(
        np.concatenate(roots) + np.repeat(starts, trees),
        np.concatenate(feature),
        np.concatenate(threshold),
        children[0],
        children[1],
        np.concatenate(missing_left),
        np.delete(set_starts, np.cumsum(sizes[:-1] + 1) - 1),
        np.concatenate(set_codes),
        np.concatenate(cover),
    )
