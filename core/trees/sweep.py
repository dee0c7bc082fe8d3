"""Predict many rows from many trees, by trying each split on a block of rows at once, with no branches.

A value is replaced by its rank among its column's thresholds, so a test compares 16-bit integers, dozens in
one instruction. The result equals that of `sum_leaf_values`, to the last bit.

Each leaf of a tree has a slot, and a split has the slot of its rightmost leaf. So a row starts in the root's
slot, 0, and moves only when it goes left. Splits are tried from the top down.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.numerics.arrays import Floats, Ints, compiled, inlined, map_rows
from core.numerics.simd import SHORT_LANES, at_most, equal, load, splat, store
from core.trees.nodes import LEAF, Nodes, top_down

BLOCK = SHORT_LANES
"""The number of rows that are swept together. Trying a split on fewer costs just as much."""

_MOST_STEPS = 1000  # in the mean tree. The `trees` benchmark shows where a walk becomes faster
_STEPS_PER_WALK = 10  # cost as much as one row's walk down a tree: 5 if the tree is in cache, 20 if not
_MOST_COLUMNS = 3  # for each tree. Ranking a column costs about a third of walking a tree
_LARGEST = np.iinfo(np.uint16).max  # rank or slot
_CACHE_LINE = 32  # in ranks
_TOGETHER = 4  # trees whose values are added in one pass

_Shorts = NDArray[np.uint16]


class Sweep(NamedTuple):
    """Trees as a list of steps, each of which is (column, low, span, mask, slot, jump).

    A step adds `jump` to a row's slot if `slot` equals that under `mask`, and 0 <= rank − low <= span.
    A missing value has rank 0, and any other 1 plus the number of cuts below it.
    """

    columns: Ints  # those that some split reads
    cuts: Floats  # each column's, in order
    cut_start: Ints  # (columns + 1,)
    steps: _Shorts  # (steps, 6)
    starts: Ints  # (trees + 1, 2) each tree's first step, and its first slot in `values`
    values: Floats  # (outputs, slots)

    def __call__(self, x: Floats) -> Floats:
        return map_rows(lambda rows: _run(self, rows), x)

    def beats_walking(self, rows: int) -> bool:
        return rows * len(self.starts) * _STEPS_PER_WALK >= len(self.steps)


def prepare_sweep(nodes: Nodes, values: Floats) -> Sweep | None:
    """Return None if the trees are too large to gain. No split may be ABSENT, and no node shared."""
    sizes = nodes.tree_sizes // 2
    if sizes.max() >= _LARGEST or sizes.sum() + len(nodes.set_codes) > _MOST_STEPS * len(sizes):
        return None
    on_number = np.flatnonzero((nodes.feature != LEAF) & ~np.isnan(nodes.threshold))
    columns, lanes = np.unique(nodes.feature, return_inverse=True)
    columns, lanes = columns[1:], lanes - 1  # LEAF comes first
    if not 0 < len(columns) <= min(_MOST_COLUMNS * len(sizes), _LARGEST):
        return None
    cut_lanes = lanes[np.concatenate([on_number, nodes.set_owners, nodes.set_owners])]
    # A category's code c has a rank of its own, since c − 1 and c are both cuts.
    cuts = np.concatenate([nodes.threshold[on_number], nodes.set_codes, nodes.set_codes - 1])
    distinct, places = np.unique(cuts, return_inverse=True)
    keys, ranks = np.unique(cut_lanes * len(distinct) + places, return_inverse=True)
    cut_start = np.searchsorted(keys, np.arange(len(columns) + 1) * len(distinct))
    if np.diff(cut_start).max() >= _LARGEST:
        return None
    ranks += 1 - cut_start[cut_lanes]
    highs = np.zeros(len(values), np.int64)
    highs[on_number] = ranks[: len(on_number)]
    steps, starts, leaves = _plan(nodes, lanes, highs, ranks[len(on_number) :])
    # Empty trees, whose one leaf is worth 0, fill the last group.
    starts = np.pad(starts, ((0, -len(sizes) % _TOGETHER), (0, 0)), "edge")
    table = np.append(values[leaves], np.zeros((1, values.shape[1])), axis=0).T.copy()
    return Sweep(columns, distinct[keys % len(distinct)], cut_start, steps, starts, table)


@compiled
def _plan(nodes: Nodes, lanes: Ints, highs: Ints, code_ranks: Ints) -> tuple[_Shorts, Ints, Ints]:
    """Return the steps, the starts, and the leaf in each slot."""
    roots, _, _, left, right, missing_left, set_start, set_codes, _ = nodes
    order, slots = top_down(roots, left, right), np.zeros(len(left), np.int64)
    steps = np.empty((len(left) // 2 + len(set_codes), 6), np.uint16)
    starts = np.zeros((len(roots) + 1, 2), np.int64)
    leaves = np.empty((len(left) + len(roots)) // 2, np.int64)
    count = filled = 0
    for tree, root in enumerate(roots):
        own = order[root : roots[tree + 1] if tree + 1 < len(roots) else len(left)]
        # In an oblivious tree, as CatBoost's are, one step serves all the splits of a level.
        oblivious, used = True, 1
        for place, node in enumerate(own):
            first = own[_level_width(place) - 1]
            oblivious &= (lanes[node], highs[node]) == (lanes[first], highs[first])
            oblivious &= left[node] < 0 or (highs[node] > 0 and missing_left[node] == missing_left[first])
        for place, node in enumerate(own):
            slot = slots[node]
            if left[node] < 0:
                leaves[filled + slot] = node
                continue
            jump = _level_width(place) if oblivious else used - slot
            slots[left[node]], slots[right[node]], used = slot + jump, slot, used + 1
            low = 1 - missing_left[node]
            if low <= highs[node] and not (oblivious and slot):
                count = _add(steps, count, (lanes[node], low, highs[node] - low, oblivious - 1, slot, jump))
            for rank in code_ranks[set_start[node] : set_start[node + 1]]:
                count = _add(steps, count, (lanes[node], rank, 0, -1, slot, jump))
        filled += used
        starts[tree + 1, 0], starts[tree + 1, 1] = count, filled
    return steps[:count].copy(), starts, leaves


@inlined
def _add(steps: _Shorts, count: int, step: tuple[int, ...]) -> int:
    for field, value in enumerate(step):  # Assigning the whole row takes 2 s to compile.
        steps[count, field] = value
    return count + 1


@inlined
def _level_width(place: int) -> int:
    """Return the number of nodes on this node's level, in a full tree that is numbered level by level."""
    width = 1
    while 2 * width <= place + 1:
        width *= 2
    return width


@compiled
def _run(sweep: Sweep, x: Floats) -> Floats:
    # The scratch space is aligned, because a vector that spans two cache lines takes twice as long to load.
    memory = np.zeros((len(sweep.columns) + _TOGETHER) * BLOCK + _CACHE_LINE, np.uint16)
    memory = memory[-(memory.ctypes.data // 2) % _CACHE_LINE :]
    slots, ranks = memory[: _TOGETHER * BLOCK].reshape((_TOGETHER, BLOCK)), memory[_TOGETHER * BLOCK :]
    out = np.empty((len(x), len(sweep.values)))
    for first in range(0, len(x), BLOCK):
        rows = min(BLOCK, len(x) - first)
        _rank(sweep, x[first : first + rows], ranks)
        for output, sums in enumerate(_sum_leaves(sweep, ranks, slots, rows)):
            for row in range(rows):
                out[first + row, output] = sums[row]
    return out


@compiled
def _rank(sweep: Sweep, x: Floats, ranks: _Shorts) -> None:
    column, found = np.empty(len(x)), np.empty(len(x), np.uint32)
    for lane in range(len(sweep.columns)):
        cuts = sweep.cuts[sweep.cut_start[lane] : sweep.cut_start[lane + 1]]
        for row in range(len(x)):
            column[row], found[row] = x[row, sweep.columns[lane]], 0
        size = len(cuts)
        while size:  # The binary searches advance together, so that none waits for its own last step.
            half = np.uint32((size + 1) // 2)
            for row in range(len(x)):
                found[row] += half * (cuts[np.uint32(found[row] + half - 1)] < column[row])
            size //= 2
        for row in range(len(x)):
            ranks[lane * BLOCK + row] = 0 if np.isnan(column[row]) else found[row] + 1


@compiled
def _sum_leaves(sweep: Sweep, ranks: _Shorts, slots: _Shorts, rows: int) -> Floats:
    """Return (outputs, rows). `slots` is scratch space."""
    _, _, _, steps, starts, values = sweep
    sums = np.zeros((len(values), rows))
    for first in range(0, len(starts) - 1, _TOGETHER):
        for k in range(_TOGETHER):
            at, own = splat(np.uint16(0)), steps[starts[first + k, 0] : starts[first + k + 1, 0]]
            for i in range(len(own)):
                passes = at_most(load(ranks, own[i, 0] * BLOCK) - splat(own[i, 1]), splat(own[i, 2]))
                is_here = equal(at & splat(own[i, 3]), splat(own[i, 4]))
                at = at + (is_here & passes & splat(own[i, 5]))
            store(slots, k * BLOCK, at)
        for output in range(len(values)):
            total, table = sums[output], values[output]
            a, b = table[starts[first, 1] :], table[starts[first + 1, 1] :]
            c, d = table[starts[first + 2, 1] :], table[starts[first + 3, 1] :]
            for row in range(rows):
                so_far = total[row] + a[slots[0, row]] + b[slots[1, row]]
                total[row] = so_far + c[slots[2, row]] + d[slots[3, row]]
    return sums
