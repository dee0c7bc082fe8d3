"""Path similarity, from two trees alone: S = Σ_r V(r) · Σ_k sqrt(p_source(k | r) · p_target(k | r)).

r runs over the overlay of the trees, and V(r) is its share of the task's space.
"""

from typing import NamedTuple

import numpy as np

from core.data.rows import Rows
from core.numerics.arrays import Flags, Floats, Ints, compiled, inlined
from core.trees.graft import Mapping, graft
from core.trees.nodes import ABSENT, LEAF, Forest, Nodes
from core.trees.walk import lists_category

_ENTER, _GO_RIGHT, _LEAVE = 0, 1, 2


class Space(NamedTuple):
    """The range of the task's values. It shows category c of feature f if shown[code_start[f] + c]."""

    low: Floats
    high: Floats
    code_start: Ints
    shown: Flags


def space_of(task: Rows) -> Space:
    code_start = np.cumsum([0] + [len(feature.categories) for feature in task.features], dtype=np.int32)
    shown = np.zeros(code_start[-1], bool)
    for index, feature in enumerate(task.features):
        if feature.categories:
            codes = task.x[:, index]
            shown[code_start[index] + codes[codes >= 0].astype(np.intp)] = True
    low, high = (extreme.reduce(task.x, initial=np.nan) for extreme in (np.fmin, np.fmax))
    return Space(low, high, code_start, shown)


@compiled
def path_similarity(
    source: Nodes,
    values: Floats,
    to_task: Mapping,
    outputs: Ints,
    target: Forest,
    space: Space,
    bandwidth: float,
) -> float:
    """The mean over the source's trees. `outputs` gives the target's index of each column of `values`.

    One depth-first walk goes down the source tree and, from each leaf, on down the target tree, keeping
    the region that it is in. Branches that miss the region are never entered.
    """
    nodes = _stack_trees(graft(source, to_task), target.nodes)
    roots, feature, threshold, left, right, _, set_start, set_codes, cover = nodes
    target_root, target_values = roots[-1], target.values
    low, high, code_start = space.low.copy(), space.high.copy(), space.code_start
    # The depth at which a category left the region: 0 for one that is still in it.
    dropped_at = np.where(space.shown, 0, -1)
    path, stage = np.empty(len(feature) + 1, np.int32), np.empty(len(feature) + 1, np.int8)
    volume, share = np.empty(len(path)), np.empty(len(path))
    outer_low, outer_high = np.empty(len(path)), np.empty(len(path))
    total, source_leaf = 0.0, 0
    for root in source.roots:
        depth, path[1], stage[1], volume[1] = 1, root, _ENTER, 1.0
        while depth > 0:
            node = path[depth]
            f = feature[node]
            if f == LEAF:
                if node < target_root:
                    source_leaf, path[depth] = node, target_root
                    continue
                for k in range(len(outputs)):
                    if outputs[k] >= 0:
                        theirs, ours = values[source_leaf, k], target_values[node - target_root, outputs[k]]
                        total += volume[depth] * affinity(ours, theirs, bandwidth)
                depth -= 1
                continue
            step, cut = stage[depth], threshold[node]
            stage[depth] += 1
            if f == ABSENT:
                share[depth] = cover[left[node]] / cover[node]
            elif np.isnan(cut):
                inside = listed = 0
                for code in range(code_start[f + 1] - code_start[f]):
                    at = code_start[f] + code
                    if dropped_at[at] == 0 or dropped_at[at] == depth:
                        goes_left = lists_category(set_start, set_codes, node, code)
                        inside, listed = inside + 1, listed + goes_left
                        dropped_at[at] = 0 if step == _LEAVE or goes_left == (step == _ENTER) else depth
                share[depth] = listed / max(inside, 1)
            elif step == _ENTER:
                outer_low[depth], outer_high[depth] = low[f], high[f]
                share[depth] = share_below(cut, low[f], high[f])
                high[f] = min(high[f], cut)
            else:
                low[f] = max(outer_low[depth], cut) if step == _GO_RIGHT else outer_low[depth]
                high[f] = outer_high[depth]
            if step == _LEAVE:
                depth -= 1
            elif (part := share[depth] if step == _ENTER else 1 - share[depth]) > 0:
                depth += 1
                path[depth] = left[node] if step == _ENTER else right[node]
                stage[depth], volume[depth] = _ENTER, volume[depth - 1] * part
    return min(total / len(source.roots), 1.0)


@inlined
def affinity(ours: float, theirs: float, bandwidth: float) -> float:
    """One output's term: of two probabilities or, with a `bandwidth`, of two quantities."""
    return float(np.exp(-(((ours - theirs) / bandwidth) ** 2) / 2) if bandwidth else np.sqrt(ours * theirs))


@compiled
def share_below(cut: float, low: float, high: float) -> float:
    """The share of an interval, or of a single point, that is at most `cut`."""
    if cut >= high:
        return 1.0
    return 0.0 if cut <= low else (cut / 2 - low / 2) / (high / 2 - low / 2)


@compiled
def _stack_trees(source: Nodes, target: Nodes) -> Nodes:
    """The target tree after the source's."""
    shift, code_shift = np.int32(len(source.feature)), np.int32(len(source.set_codes))
    return Nodes(
        _joined(source.roots, target.roots, shift),
        _joined(source.feature, target.feature, np.int32(0)),
        np.concatenate((source.threshold, target.threshold)),
        _joined(source.left, target.left, shift),
        _joined(source.right, target.right, shift),
        np.concatenate((source.missing_left, target.missing_left)),
        _joined(source.set_start[:-1], target.set_start, code_shift),
        _joined(source.set_codes, target.set_codes, np.int32(0)),
        np.concatenate((source.cover, target.cover)),
    )


@compiled
def _joined(first: Ints, second: Ints, shift: np.int32) -> Ints:
    joined = np.empty(len(first) + len(second), np.int32)
    for position in range(len(joined)):
        joined[position] = first[position] if position < len(first) else second[position - len(first)] + shift
    return joined
