"""Constituent similarity, from both sides' rows: S = Σ_r Σ_k sqrt(P_source(r, k) · P_task(r, k)).

A region r is a pair of leaves, one from each tree, and P(r, k) is the share of a side's rows that fall in it
and have class k. For regression there is one class, and each term is scaled by the affinity of the two means.
"""

from typing import NamedTuple

import numpy as np

from core.methods.stdt.path import affinity
from core.numerics.arrays import Floats, Ints, compiled, inlined, without_allocation
from core.trees.graft import Mapping, graft
from core.trees.nodes import ABSENT, LEAF, Nodes
from core.trees.walk import goes_left, lists_category

_TASK, _SOURCE = 0, 1


class Side(NamedTuple):
    """The labelled rows of the task or of a source, and how to apply both trees to them."""

    x: Floats
    y: Ints  # with `amounts`, the labels as `sparse_outputs` gives them
    amounts: Floats
    classes: Ints  # the task's index of each of this side's outputs, or UNMATCHED
    source_mapping: Mapping
    task_tree: Nodes


_Walker = tuple[Side, tuple[Nodes, Nodes], Ints]  # a side, both trees in its columns, and its rows' order


@compiled
def constituent_similarity(source: Nodes, ours: Side, theirs: Side, bandwidth: float) -> tuple[float, float]:
    """Return S, and S with the classes ignored, each averaged over the source's trees."""
    most, scale = len(source.left) + len(ours.task_tree.left), np.sqrt(len(ours.y) * len(theirs.y))
    return _sum_regions(
        (ours, (ours.task_tree, graft(source, ours.source_mapping)), np.arange(len(ours.y))),
        (theirs, (theirs.task_tree, graft(source, theirs.source_mapping)), np.arange(len(theirs.y))),
        (np.empty((most, 6), np.intp), np.full(most, 1 / scale / len(source.roots))),
        np.empty((2, len(ours.classes) + 1, 2)),
        bandwidth,
    )


@without_allocation
def _sum_regions(
    ours: _Walker, theirs: _Walker, stack: tuple[Ints, Floats], sums: Floats, bandwidth: float
) -> tuple[float, float]:
    """Send both sides' rows down the task's tree, and from each of its leaves down the source's trees.

    A node has our rows a:b and their rows c:d, each counting as `share`. Without both, it is skipped.
    """
    (waiting, shares), (_, trees, _), by_class, class_blind = stack, ours, 0.0, 0.0

    def push(top: int, share: float, which: int, node: int, a: int, b: int, c: int, d: int) -> int:
        entry, shares[top] = waiting[top], share
        entry[0], entry[1], entry[2], entry[3], entry[4], entry[5] = which, node, a, b, c, d
        return top + ((a < b) & (c < d))

    top = push(0, shares[0], _TASK, 0, 0, len(ours[0].y), 0, len(theirs[0].y))
    while top:
        top -= 1
        (which, node, a, b, c, d), share = waiting[top], shares[top]
        tree = trees[which]
        if tree.feature[node] == ABSENT:
            for child in (tree.left[node], tree.right[node]):
                top = push(top, share * tree.cover[child] / tree.cover[node], which, child, a, b, c, d)
        elif tree.feature[node] != LEAF:
            m, n = _partition(ours, which, node, a, b), _partition(theirs, which, node, c, d)
            top = push(top, share, which, tree.left[node], a, m, c, n)
            top = push(top, share, which, tree.right[node], m, b, n, d)
        elif which == _TASK:
            for root in trees[_SOURCE].roots:
                top = push(top, share, _SOURCE, root, a, b, c, d)
        else:
            _tally(ours, a, b, sums[0])
            _tally(theirs, c, d, sums[1])
            for k in range(len(ours[0].classes)):
                p, q = sums[0, k, 0], sums[1, k, 0]
                if p * q:
                    likeness = affinity(sums[0, k, 1] / p, sums[1, k, 1] / q, bandwidth)
                    by_class += share * np.sqrt(p * q) * likeness
            class_blind += share * np.sqrt((b - a) * (d - c))
    return min(by_class, 1.0), min(class_blind, 1.0)


@inlined
def _partition(walker: _Walker, which: int, node: int, first: int, stop: int) -> int:
    """Move those of the rows first:stop that go left to the front, and return where the others begin."""
    side, trees, rows = walker
    _, feature, threshold, _, _, missing_left, set_start, set_codes, _ = trees[which]
    # Indices are unsigned, which numba does not check for being negative.
    column, cut, front = side.x[:, feature[node]], threshold[node], np.uintp(first)
    for place in range(np.uintp(first), np.uintp(stop)):
        row, value = rows[place], column[np.uintp(rows[place])]
        rows[place], rows[front] = rows[front], row
        is_listed = np.isnan(cut) and lists_category(set_start, set_codes, node, value)
        front += np.uintp(goes_left(value, cut, missing_left[node], is_listed))
    return int(np.intp(front))


@inlined
def _tally(walker: _Walker, first: int, stop: int, sums: Floats) -> None:
    """Count the rows of each class, and sum their amounts. Classes that the task lacks come last."""
    side, _, rows = walker
    sums.fill(0)
    for place in range(first, stop):
        sums[side.classes[side.y[rows[place]]], 0] += 1
        sums[side.classes[side.y[rows[place]]], 1] += side.amounts[rows[place]]
