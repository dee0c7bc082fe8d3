"""Decision trees stored as flat arrays, and the operations that copy, join and summarise them."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from core.numerics.arrays import Flags, Floats, Ints, compiled

LEAF = -1
ABSENT = -2
"""The feature of a split whose column the table lacks. Rows follow both branches, weighted by cover."""


class Nodes(NamedTuple):
    """The nodes of one or more trees, tree after tree. Indices are int32, and count from the first root."""

    roots: Ints  # (trees,) where each tree begins
    feature: Ints  # (nodes,) a column, LEAF or ABSENT
    threshold: Floats  # (nodes,) values up to this go left; NaN for a split on categories
    left: Ints  # (nodes,) -1 at a leaf
    right: Ints
    missing_left: Flags  # (nodes,)
    set_start: Ints  # (nodes + 1,) node i sends set_codes[set_start[i]:set_start[i + 1]] left
    set_codes: Ints  # indices into the feature's categories
    cover: Floats  # (nodes,) the training weight that reached it: positive, and the sum of its children's

    @property
    def tree_sizes(self) -> Ints:
        return np.diff(self.roots, append=len(self.feature))

    @property
    def set_owners(self) -> Ints:
        """The node that each of `set_codes` belongs to."""
        return np.repeat(np.arange(len(self.feature)), np.diff(self.set_start))

    def codes(self, node: int) -> list[int]:
        """The categories that a node sends left."""
        return list(self.set_codes[self.set_start[node] : self.set_start[node + 1]].tolist())


class Forest(NamedTuple):
    """Trees whose mean is a prediction. `values` (nodes, outputs) is what each node predicts."""

    nodes: Nodes
    values: Floats


def pack_sets(sets: Sequence[Sequence[int]]) -> tuple[Ints, Ints]:
    """Return `set_start` and `set_codes` for these sets of codes."""
    return np.cumsum([0, *map(len, sets)], dtype=np.int32), np.fromiter(chain.from_iterable(sets), np.int32)


def as_sets(codes: Ints) -> tuple[Ints, Ints]:
    """Return `set_start` and `set_codes` for nodes that each send one category left, or none if -1."""
    return np.append(0, codes >= 0).cumsum(dtype=np.int32), codes[codes >= 0].astype(np.int32)


@compiled
def widen_thresholds(thresholds: Floats) -> Floats:
    """For each t, return the largest float64 x with float32(x) <= t."""
    widened = thresholds.copy()
    for node, threshold in enumerate(thresholds):
        if np.isfinite(threshold):
            below = np.float32(threshold)
            if below > threshold:
                below = np.nextafter(below, np.float32(-np.inf))
            above = np.nextafter(below, np.float32(np.inf))
            # Rounding treats infinity as the next float32 after the largest, 2^128.
            middle = (max(float(below), -(2.0**128)) + min(float(above), 2.0**128)) / 2
            widened[node] = np.nextafter(middle, -np.inf) if np.float32(middle) > below else middle
    return widened


@compiled
def top_down(roots: Ints, left: Ints, right: Ints) -> Ints:
    """Return every node, tree by tree and level by level. The trees must be well formed."""
    order, size = np.empty(len(left), np.int32), 0
    for root in roots:
        order[size], position, size = root, size, size + 1
        while position < size:
            node, position = order[position], position + 1
            if left[node] >= 0:
                order[size], order[size + 1], size = left[node], right[node], size + 2
    return order


@compiled
def sum_leaves_upward(roots: Ints, left: Ints, right: Ints, sums: Floats) -> None:
    """Set each split's `sums` to the sum of its children's, in place. The trees must be well formed."""
    for node in top_down(roots, left, right)[::-1]:
        if left[node] >= 0:
            for k in range(sums.shape[1]):
                sums[node, k] = sums[left[node], k] + sums[right[node], k]


def average_leaves_upward(nodes: Nodes, values: Floats) -> Floats:
    """Return `values` with each split set to the mean of its leaves, weighted by cover."""
    sums = values * nodes.cover[:, None]
    sum_leaves_upward(nodes.roots, nodes.left, nodes.right, sums)
    return np.where((nodes.feature == LEAF)[:, None], values, sums / nodes.cover[:, None])


def copy_nodes(nodes: Nodes, originals: Ints, roots: Ints, left: Ints, right: Ints) -> Nodes:
    """Build trees of a given shape, in which node i has the test and the cover of node `originals[i]`."""
    first_codes = nodes.set_start[originals]
    sizes = np.where(left < 0, 0, nodes.set_start[originals + 1] - first_codes)
    set_start = np.append(0, sizes).cumsum(dtype=np.int32)
    codes = nodes.set_codes[np.repeat(first_codes - set_start[:-1], sizes) + np.arange(set_start[-1])]
    tests = np.where(left < 0, np.int32(LEAF), nodes.feature[originals]), nodes.threshold[originals]
    missing_left, cover = nodes.missing_left[originals], nodes.cover[originals]
    return Nodes(roots, *tests, left, right, missing_left, set_start, codes, cover)


def group_trees(nodes: Nodes, groups: Ints) -> Iterator[tuple[int, Nodes, Ints]]:
    """Yield each value of `groups` (trees,), the trees that have it, and their nodes' original indices."""
    of_node = np.repeat(groups, nodes.tree_sizes)
    order = np.argsort(of_node, kind="stable")
    renumbered = np.full(len(order) + 1, -1, np.int32)  # The extra entry maps a leaf's -1 to itself.
    for members in np.split(order, np.flatnonzero(np.diff(of_node[order])) + 1):
        group, renumbered[members] = int(of_node[members[0]]), np.arange(len(members))
        shape = nodes.roots[groups == group], nodes.left[members], nodes.right[members]
        yield group, copy_nodes(nodes, members, *(renumbered[indices] for indices in shape)), members


def join_forests(forests: list[Forest]) -> Forest:
    return Forest(join_nodes([f.nodes for f in forests]), np.concatenate([f.values for f in forests]))


def join_nodes(groups: list[Nodes]) -> Nodes:
    """Concatenate groups of trees that share one schema."""
    joined = Nodes(*map(np.concatenate, zip(*groups, strict=True)))
    counts = np.array([(len(g.roots), len(g.feature), len(g.set_codes)) for g in groups], np.int32)
    (trees, sizes, _), (_, starts, code_starts) = counts.T, (counts.cumsum(axis=0, dtype=np.int32) - counts).T
    shifts = np.repeat(starts, sizes) * (joined.left >= 0)
    set_start = joined.set_start + np.repeat(code_starts, sizes + 1)
    return joined._replace(
        roots=joined.roots + np.repeat(starts, trees),
        left=joined.left + shifts,
        right=joined.right + shifts,
        set_start=np.delete(set_start, np.cumsum(sizes[:-1] + 1) - 1),  # A group ends where the next begins.
    )
