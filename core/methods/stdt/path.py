"""Path similarity, from two models alone: S = Σ_r V(r) · Σ_k sqrt(p_source(k | r) · p_task(k | r)).

r runs over the regions where a leaf of each tree meet, and V(r) is a region's share of the task's space. For
regression, the sum over classes becomes exp(−(a − b)² / 2 · bandwidth²) for the two predictions a and b.
"""

import zlib
from typing import NamedTuple

import numpy as np

from core.data.rows import Rows
from core.numerics.arrays import Flags, Floats, Ints, compiled, inlined
from core.numerics.threads import chunks, spread
from core.trees.nodes import ABSENT, LEAF, Forest, Nodes
from core.trees.walk import lists_category

_BOXES_PER_WALK = 64
_GO_LEFT, _GO_RIGHT, _RETURN = range(3)


class Space(NamedTuple):
    """The range of each number, and the categories. Category c of feature f is at code_start[f] + c.

    For several boxes within a space, each array but `code_start` has a column for each box.
    """

    low: Floats
    high: Floats
    has_category: Flags
    code_start: Ints


def space_of(task: Rows) -> Space:
    code_start = np.cumsum([0] + [len(feature.categories) for feature in task.features], dtype=np.int32)
    has_category = np.zeros(code_start[-1], bool)
    for column in np.flatnonzero(np.diff(code_start)):
        codes = task.x[:, column]
        has_category[code_start[column] + codes[codes >= 0].astype(np.intp)] = True
    low, high = (extreme.reduce(task.x, initial=np.nan) for extreme in (np.fmin, np.fmax))
    return Space(low, high, has_category, code_start)


def covering_points(task: Rows, space: Space) -> Floats:
    """Return a Latin hypercube in the task's space, which does not depend on the order of the columns."""
    count = int(np.clip(1_000_000 // len(task.features), 256, 2048))
    points = np.empty((count, len(task.features)))
    for f, feature in enumerate(task.features):
        rng = np.random.default_rng(zlib.crc32(feature.name.encode(errors="replace")))
        shares, low, high = (rng.permutation(count) + 0.5) / count, space.low[f], space.high[f]
        if len(codes := np.flatnonzero(space.has_category[space.code_start[f] : space.code_start[f + 1]])):
            points[:, f] = codes[(shares * len(codes)).astype(int)]
        else:
            points[:, f] = np.clip(low * (1 - shares) + high * shares, low, high)
    return points


def sampled_similarity(ours: Floats, theirs: Floats, bandwidth: float) -> float:
    """Estimate S from two models' predictions at the `covering_points`. The bandwidth is 0 for classes."""
    if bandwidth:
        return float(np.exp(-(np.minimum(np.abs(ours - theirs) / bandwidth, 50) ** 2) / 2).mean())
    return min(float(np.sqrt(ours * theirs).sum(axis=1).mean()), 1.0)


def path_similarities(
    forests: Forest, trees: Ints, outputs: Ints, task_tree: Forest, space: Space, bandwidth: float
) -> Floats:
    """Return S for each of several joined forests, which have these numbers of `trees`.

    They must be in the task's columns. `outputs` is the task's index of each of their outputs.
    """
    nodes, shared = task_tree.nodes, outputs >= 0
    splits, leaves = np.flatnonzero(nodes.feature != LEAF), np.flatnonzero(nodes.feature == LEAF)
    parent = np.full(len(nodes.feature), -1)
    parent[nodes.left[splits]] = parent[nodes.right[splits]] = splits
    ours, theirs = task_tree.values[:, outputs[shared]], forests.values.compress(shared, axis=1)
    ours, theirs = (ours, theirs) if bandwidth else (np.sqrt(ours), np.sqrt(theirs))

    def walk(part: slice) -> Floats:
        own, volume = leaves[part], np.ones(len(leaves[part]))
        copies = [whole[:, None].repeat(len(own), axis=1) for whole in space[:3]]
        _narrow_to_leaves(nodes, parent, own, boxes := Space._make([*copies, space.code_start]), volume)
        return _walk(forests.nodes, theirs, boxes, volume, ours[own].T.copy(), bandwidth)

    by_tree = sum(spread(lambda part: walk(part).sum(axis=1), chunks(len(leaves), _BOXES_PER_WALK)))
    return np.asarray(np.minimum(np.add.reduceat(by_tree, np.cumsum(trees) - trees) / trees, 1.0))


@compiled
def _narrow_to_leaves(nodes: Nodes, parent: Ints, leaves: Ints, boxes: Space, volume: Floats) -> None:
    """Cut each box and its volume, in place, by every split above its leaf."""
    low, high, has_category, code_start = boxes
    for box in range(len(leaves)):
        child = leaves[box]
        while parent[child] >= 0:
            node = parent[child]
            f, cut, is_left = nodes.feature[node], nodes.threshold[node], nodes.left[node] == child
            if f == ABSENT:
                share = nodes.cover[nodes.left[node]] / nodes.cover[node]
            elif np.isnan(cut):
                inside = listed = 0
                for at in range(code_start[f], code_start[f + 1]):
                    goes_left = lists_category(nodes.set_start, nodes.set_codes, node, at - code_start[f])
                    inside += has_category[at, box]
                    listed += has_category[at, box] * goes_left
                    has_category[at, box] &= goes_left == is_left
                share = listed / max(inside, 1)
            else:
                share = _share_below(cut, low[f, box], high[f, box])
                high[f, box] = min(high[f, box], cut if is_left else np.inf)
                low[f, box] = max(low[f, box], -np.inf if is_left else cut)
            volume[box] *= share if is_left else 1 - share
            child = node


@compiled
def _walk(
    nodes: Nodes, values: Floats, boxes: Space, box_volume: Floats, ours: Floats, bandwidth: float
) -> Floats:
    """Return the part of S for each tree and box. `ours` is the values of the boxes, as (outputs, boxes).

    A depth-first walk carries the volume that the node shares with each box, and skips a branch that meets
    none. The boxes are neighbouring leaves, so it skips most of a large tree.
    """
    roots, feature, threshold, left, right, _, set_start, set_codes, cover = nodes
    box_low, box_high, has_category, code_start = boxes
    count, size = len(box_volume), len(feature) + 1
    # The node's region: an interval for each number, and the depth at which each category left it, or 0.
    low, high = np.full(len(box_low), -np.inf), np.full(len(box_low), np.inf)
    dropped_at = np.zeros(len(has_category), np.int64)
    path, stage = np.empty(size, np.int64), np.empty(size, np.int64)
    outer_low, outer_high, volume = np.empty(size), np.empty(size), np.empty((size, count))
    share, inside, totals = np.empty(count), np.empty(count), np.zeros((len(roots), count))
    for tree in range(len(roots)):
        depth, path[1], stage[1] = 1, roots[tree], _GO_LEFT
        for box in range(count):
            volume[1, box] = box_volume[box]
        while depth > 0:
            node, step = path[depth], stage[depth]
            f, cut, stage[depth] = feature[node], threshold[node], step + 1
            if f == LEAF:
                for k in range(len(ours)):
                    theirs = values[node, k]
                    for box in range(count):
                        totals[tree, box] += volume[depth, box] * affinity(ours[k, box], theirs, bandwidth)
                step = _RETURN
            elif f == ABSENT:
                share.fill(cover[left[node]] / cover[node])
            elif np.isnan(cut):
                share.fill(0)
                inside.fill(0)
                for at in range(code_start[f], code_start[f + 1]):
                    if dropped_at[at] == 0 or dropped_at[at] == depth:
                        goes_left = lists_category(set_start, set_codes, node, at - code_start[f])
                        dropped_at[at] = 0 if step == _RETURN or goes_left == (step == _GO_LEFT) else depth
                        for box in range(count if step == _GO_LEFT else 0):
                            inside[box] += has_category[at, box]
                            share[box] += has_category[at, box] * goes_left
                for box in range(count):
                    share[box] /= max(inside[box], 1.0)
            elif step == _GO_LEFT:
                below, above = low[f], high[f]
                for box in range(count):
                    share[box] = _share_below(cut, max(below, box_low[f, box]), min(above, box_high[f, box]))
                outer_low[depth], outer_high[depth], high[f] = below, above, min(above, cut)
            else:
                low[f] = max(outer_low[depth], cut) if step == _GO_RIGHT else outer_low[depth]
                high[f] = outer_high[depth]
            if step == _RETURN:
                depth -= 1
                continue
            meets = False
            for box in range(count):  # The left branch takes its share, and the right one what is left.
                part = volume[depth, box] * (share[box] if step == _GO_LEFT else 1.0)
                volume[depth, box], volume[depth + 1, box] = volume[depth, box] - part, part
                meets |= part > 0
            if meets:
                depth += 1
                path[depth], stage[depth] = left[node] if step == _GO_LEFT else right[node], _GO_LEFT
    return totals


@inlined
def affinity(ours: float, theirs: float, bandwidth: float) -> float:
    """Compare two quantities or, if the bandwidth is 0, the square roots of two probabilities."""
    return float(np.exp(-(((ours - theirs) / bandwidth) ** 2) / 2) if bandwidth else ours * theirs)


@compiled
def _share_below(cut: float, low: float, high: float) -> float:
    """Return the share of an interval, or of a single point, that is at most `cut`."""
    if cut >= high:
        return 1.0
    return 0.0 if cut <= low else (cut / 2 - low / 2) / (high / 2 - low / 2)
