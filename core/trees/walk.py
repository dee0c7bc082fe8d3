"""The split rule, and two loops that walk rows down trees: a general one, and a faster one for whole rows."""

import numpy as np
from numpy.typing import NDArray

from core.numerics.arrays import Flags, Floats, Ints, compiled, map_rows
from core.trees.nodes import ABSENT, LEAF, Forest, Nodes

_WALKS = 256  # that advance together

_Indices = NDArray[np.uint32]  # numba does not check an unsigned index for being negative.


@compiled
def lists_category(set_start: Ints, set_codes: Ints, node: int, code: float) -> bool:
    found = False
    for position in range(set_start[node], set_start[node + 1]):
        found |= set_codes[position] == code
    return found


@compiled
def goes_left(value: float, threshold: float, missing_left: bool, is_listed: bool) -> bool:
    """Apply the split rule. `is_listed` comes from `lists_category`, for a split whose threshold is NaN.

    The arguments are scalars, because numba counts references to every array that a loop passes on.
    """
    return bool((value <= threshold) | is_listed | (missing_left & np.isnan(value)))


@compiled
def left_share(value: float, threshold: float, missing_left: bool, is_listed: bool, width: float) -> float:
    """Return the share of a row that goes left: 0 or 1, or a smooth step within `width` of the threshold."""
    offset = (threshold - value) / width
    smooth = min(max(0.5 + offset * (0.75 - 0.25 * offset * offset), 0.0), 1.0)
    return smooth if abs(offset) < 1 else 1.0 * goes_left(value, threshold, missing_left, is_listed)


@compiled
def _walk_down(nodes: Nodes, x: Floats, rows: _Indices, at: _Indices) -> None:
    """Move each node in `at` to the leaf that its row of x reaches. No split may be ABSENT.

    The walks take turns, one step each, so that the processor neither waits for memory nor predicts a side.
    """
    _, feature, threshold, left, right, missing_left, set_start, set_codes, _ = nodes
    going, goes_on, count = np.empty(len(at), np.uint32), np.empty(len(at), np.bool_), len(at)
    for walk in range(count):
        going[walk], goes_on[walk] = walk, feature[at[walk]] != LEAF
    while count:
        # Finished walks are dropped in a separate loop, or each step would have to wait for the last.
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
def _sum_whole(nodes: Nodes, values: Floats, firsts: Ints, x: Floats) -> Floats:
    """Return (groups, rows, outputs), the sum over each group of trees, firsts[i]:firsts[i + 1]."""
    out, together = np.zeros((len(firsts) - 1, len(x), values.shape[1])), max(_WALKS // max(len(x), 1), 1)
    rows, at, roots = np.empty(_WALKS, np.uint32), np.empty(_WALKS, np.uint32), nodes.roots
    for group, sums in enumerate(out):
        for first_tree in range(firsts[group], firsts[group + 1], together):
            for first_row in range(0, len(x), _WALKS):
                walks = 0
                for tree in range(first_tree, min(first_tree + together, firsts[group + 1])):
                    for row in range(first_row, min(first_row + _WALKS, len(x))):
                        rows[walks], at[walks], walks = row, roots[tree], walks + 1
                _walk_down(nodes, x, rows[:walks], at[:walks])
                for k in range(values.shape[1]):
                    for walk in range(walks):
                        sums[rows[walk], k] += values[at[walk], k]
    return out


@compiled
def _sum_divided(nodes: Nodes, values: Floats, firsts: Ints, x: Floats, widths: Floats) -> Floats:
    """Do what `_sum_whole` does, for any trees.

    A row is divided at an ABSENT split, and within `widths[node]` of a threshold. Empty `widths` mean 0.
    """
    roots, feature, threshold, left, right, missing_left, set_start, set_codes, cover = nodes
    out = np.zeros((len(firsts) - 1, len(x), values.shape[1]))
    waiting, shares = np.empty(len(feature), np.int32), np.empty(len(feature))  # a stack
    for group in range(len(out)):
        for root in roots[firsts[group] : firsts[group + 1]]:
            for row in range(len(x)):
                waiting[0], shares[0], top = root, 1.0, 0
                while top >= 0:
                    node, share, top = waiting[top], shares[top], top - 1
                    while feature[node] != LEAF:
                        if feature[node] == ABSENT:
                            to_left = cover[left[node]] / cover[node]
                        else:
                            value, width = x[row, feature[node]], widths[node] if len(widths) else 0.0
                            is_listed = lists_category(set_start, set_codes, node, value)
                            to_left = left_share(value, threshold[node], missing_left[node], is_listed, width)
                        if 0 < to_left < 1:
                            top += 1
                            waiting[top], shares[top], share = (
                                right[node],
                                share * (1 - to_left),
                                share * to_left,
                            )
                        node = left[node] if to_left > 0 else right[node]
                    for k in range(values.shape[1]):
                        out[group, row, k] += share * values[node, k]
    return out


def sum_leaf_values(nodes: Nodes, values: Floats, x: Floats, widths: Floats | None) -> Floats:
    """Return (rows, outputs): the sum over the trees of `values` (nodes, outputs) at each row's leaves.

    `widths` is as for `_sum_divided`. Pass None if no split is ABSENT either, to take the faster loop.
    """
    trees = nodes, values, np.array((0, len(nodes.roots)))
    if widths is None:
        return map_rows(lambda rows: _sum_whole(*trees, rows)[0], x)
    return map_rows(lambda rows: _sum_divided(*trees, rows, widths)[0], x)


def predict_forest(forest: Forest, x: Floats) -> Floats:
    """Return (rows, outputs), for `x` in the forest's own columns."""
    widths = np.empty(0) if (forest.nodes.feature == ABSENT).any() else None
    return sum_leaf_values(forest.nodes, forest.values / len(forest.nodes.roots), x, widths)


def predict_forests(forests: Forest, trees: Ints, x: Floats) -> Floats:
    """Return (forests, outputs, rows), for joined forests that have these numbers of `trees`."""
    nodes, values = forests
    divides = np.logical_or.reduceat(nodes.feature == ABSENT, nodes.roots[trees.cumsum() - trees])

    def only(chosen: Flags) -> tuple[Nodes, Floats, Ints]:
        """Empty the other forests."""
        roots = nodes.roots[chosen.repeat(trees)]
        return nodes._replace(roots=roots), values, np.append(0, trees * chosen).cumsum()

    sums = _sum_whole(*only(~divides), x)
    if divides.any():
        sums += _sum_divided(*only(divides), x, np.empty(0))
    return np.ascontiguousarray(sums.transpose(0, 2, 1)) / trees[:, None, None]
