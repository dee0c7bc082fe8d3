"""Path similarity for many small trees, with the task's tree held as one box for each leaf.

A source's tree is walked once, carrying the volume that the node shares with every box. That fills the
vector units, but meets every pair of leaves: for large trees, `path_similarity` is the faster.
"""

from typing import NamedTuple

import numpy as np

from core.methods.stdt.path import Space, affinity, share_below
from core.numerics.arrays import Floats, Ints, compiled, inlined
from core.trees.nodes import ABSENT, LEAF, Forest, Nodes
from core.trees.walk import lists_category


class Boxes(NamedTuple):
    """The leaves of the task's tree. Each array but the first has a column for each."""

    code_start: Ints
    volume: Floats
    low: Floats  # (features, leaves)
    high: Floats
    shown: Floats  # (categories, leaves): 1 where the box has the category
    values: Floats  # (outputs, leaves)


def boxes_of(target: Forest, space: Space) -> Boxes:
    nodes, leaves = target.nodes, []
    stack = [(0, space.low, space.high, space.shown, 1.0)]
    while stack:
        node, low, high, shown, volume = stack.pop()
        if (f := nodes.feature[node]) == LEAF:
            leaves.append((volume, low, high, shown, target.values[node]))
            continue
        left_high, right_low, left_shown, right_shown = high.copy(), low.copy(), shown.copy(), shown.copy()
        if f == ABSENT:
            share = nodes.cover[nodes.left[node]] / nodes.cover[node]
        elif np.isnan(cut := nodes.threshold[node]):
            own = slice(space.code_start[f], space.code_start[f + 1])
            codes = nodes.set_codes[nodes.set_start[node] : nodes.set_start[node + 1]]
            listed = np.isin(np.arange(own.stop - own.start), codes)
            left_shown[own] &= listed
            right_shown[own] &= ~listed
            share = left_shown[own].sum() / max(shown[own].sum(), 1)
        else:
            share = share_below(cut, low[f], high[f])
            left_high[f], right_low[f] = min(high[f], cut), max(low[f], cut)
        stack.append((nodes.left[node], low, left_high, left_shown, volume * share))
        stack.append((nodes.right[node], right_low, high, right_shown, volume * (1 - share)))
    arrays = (np.array(each, np.float64).T.copy() for each in zip(*leaves, strict=True))
    return Boxes(space.code_start, *arrays)


def box_similarities(forests: Forest, trees: Ints, outputs: Ints, boxes: Boxes, bandwidth: float) -> Floats:
    """The path similarity of joined forests, which are in the task's columns and have so many `trees`."""
    nodes, values = forests
    if not bandwidth:  # The loop then only multiplies, to get the affinity of two probabilities.
        values, boxes = np.sqrt(values), boxes._replace(values=np.sqrt(boxes.values))
    by_tree = _by_tree(nodes, values, outputs, boxes, bandwidth, nodes.tree_sizes.max())
    return np.asarray(np.minimum(np.add.reduceat(by_tree, np.cumsum(trees) - trees) / trees, 1.0))


@compiled
def _by_tree(
    nodes: Nodes, theirs: Floats, outputs: Ints, boxes: Boxes, bandwidth: float, most: int
) -> Floats:
    roots, feature, threshold, left, right, _, set_start, set_codes, cover = nodes
    code_start, box_volume, box_low, box_high, box_shown, ours = boxes
    count = len(box_volume)
    parent, similarities = np.full(len(feature), -1, np.int32), np.empty(len(roots))
    # A stack of nodes, and the volume that each shares with each box.
    stack, volume = np.empty(most, np.int32), np.empty((most, count))
    share, inside, total = np.empty(count), np.empty(count), np.empty(count)
    for tree, root in enumerate(roots):
        top, stack[0] = 0, root
        for box in range(count):
            volume[0, box], total[box] = box_volume[box], 0.0
        while top >= 0:
            node = stack[top]
            f, cut = feature[node], threshold[node]
            if f == LEAF:
                for k in range(len(outputs)):
                    output, value = outputs[k], theirs[node, k]
                    if output >= 0 and bandwidth:
                        for box in range(count):
                            total[box] += volume[top, box] * affinity(ours[output, box], value, bandwidth)
                    elif output >= 0:
                        for box in range(count):
                            total[box] += volume[top, box] * ours[output, box] * value
                top -= 1
                continue
            if f == ABSENT:
                share[:] = cover[left[node]] / cover[node]
            elif np.isnan(cut):
                share[:], inside[:] = 0.0, 0.0
                for code in range(code_start[f + 1] - code_start[f]):
                    if _reaches(parent, feature, left, set_start, set_codes, node, code):
                        goes_left = lists_category(set_start, set_codes, node, code)
                        for box in range(count):
                            inside[box] += box_shown[code_start[f] + code, box]
                            share[box] += box_shown[code_start[f] + code, box] * goes_left
                for box in range(count):
                    share[box] /= max(inside[box], 1.0)
            else:
                low, high = _interval(parent, feature, left, threshold, node)
                for box in range(count):
                    share[box] = share_below(cut, max(low, box_low[f, box]), min(high, box_high[f, box]))
            for box in range(count):
                volume[top + 1, box] = volume[top, box] * share[box]
            for box in range(count):
                volume[top, box] *= 1 - share[box]
            stack[top], stack[top + 1] = right[node], left[node]
            parent[left[node]] = parent[right[node]] = node
            top += 1
        similarities[tree] = total.sum()
    return similarities


@inlined
def _interval(parent: Ints, feature: Ints, left: Ints, threshold: Floats, node: int) -> tuple[float, float]:
    """The values of a split's feature that reach it."""
    f, low, high = feature[node], -np.inf, np.inf
    while parent[node] >= 0:
        above = parent[node]
        if feature[above] == f and left[above] == node:
            high = min(high, threshold[above])
        elif feature[above] == f:
            low = max(low, threshold[above])
        node = above
    return low, high


@inlined
def _reaches(
    parent: Ints, feature: Ints, left: Ints, set_start: Ints, set_codes: Ints, node: int, code: int
) -> bool:
    """Whether a category of a split's feature reaches it."""
    f, reaches = feature[node], True
    while parent[node] >= 0:
        above = parent[node]
        if feature[above] == f:
            reaches &= lists_category(set_start, set_codes, above, code) == (left[above] == node)
        node = above
    return reaches
