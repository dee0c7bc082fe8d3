"""Constituent similarity, from both sides' rows: S = Σ_r Σ_k sqrt(P_source(r, k) · P_task(r, k)).

A region r is a pair of leaves, one from each tree, and P(r, k) is the share of a side's rows that fall in it
and have class k. For regression there is one class, and each term is scaled by the affinity of the two means.
"""

from typing import NamedTuple

import numpy as np

from core.methods.stdt.path import affinity
from core.numerics.arrays import Floats, Ints, compiled
from core.trees.graft import Mapping, graft
from core.trees.nodes import ABSENT, Nodes
from core.trees.walk import ROWS_PER_REACH, reach_leaves, reach_whole

Reach = tuple[Ints, Ints, Floats]
Regions = tuple[Ints, Ints]  # linked lists: each source leaf's first region, and (task leaf, next region)


class Side(NamedTuple):
    """The labelled rows of the task or of a source, and how to apply both trees to them."""

    x: Floats
    y: Ints  # with `amounts`, the labels as `sparse_outputs` gives them
    amounts: Floats
    classes: Ints  # the task's index of each of this side's outputs, or UNMATCHED
    source_mapping: Mapping
    task_tree: Nodes


@compiled
def constituent_similarity(source: Nodes, ours: Side, theirs: Side, bandwidth: float) -> tuple[float, float]:
    """Return S, and S with the classes ignored, each averaged over the source's trees."""
    for_ours, for_theirs = graft(source, ours.source_mapping), graft(source, theirs.source_mapping)
    divides_ours, divides_theirs, root = _divides(for_ours), _divides(for_theirs), np.int32(0)
    ours_in_task = _reach(ours.task_tree, _divides(ours.task_tree), root, ours.x)
    theirs_in_task = _reach(theirs.task_tree, _divides(theirs.task_tree), root, theirs.x)
    classes, by_class, class_blind = len(ours.classes), 0.0, 0.0
    first_region, all_pairs = np.full(len(source.feature), -1), len(source.feature) * len(ours.task_tree.left)
    for root in source.roots:
        ours_in_source, pairs = _reach(for_ours, divides_ours, root, ours.x), 0
        source_start, task_start = ours_in_source[0], ours_in_task[0]
        for row in range(len(ours.y)):
            pairs += (source_start[row + 1] - source_start[row]) * (task_start[row + 1] - task_start[row])
        regions = first_region, np.empty((min(pairs, all_pairs), 2), np.int64)
        # The last two columns are for classes that the task lacks, and for the sum of the amounts.
        mass = np.zeros((2, len(regions[1]), classes + 2))
        count = _tally(ours, 0, ours_in_source, ours_in_task, regions, mass[0], True)
        for first in range(0, len(theirs.y), ROWS_PER_REACH):
            in_source = _reach(for_theirs, divides_theirs, root, theirs.x[first : first + ROWS_PER_REACH])
            _tally(theirs, first, in_source, theirs_in_task, regions, mass[1], False)
        for r in range(count):
            our_total, their_total = 0.0, mass[1, r, classes]
            for k in range(classes):
                p, q = mass[0, r, k], mass[1, r, k]
                a, b = mass[0, r, -1] / p, mass[1, r, -1] / q
                by_class += np.sqrt(p * q) * (affinity(a, b, bandwidth) if bandwidth and p * q else 1.0)
                our_total, their_total = our_total + p, their_total + q
            class_blind += np.sqrt(our_total * their_total)
    scale = len(source.roots) * np.sqrt(len(ours.y) * len(theirs.y))
    return min(by_class / scale, 1.0), min(class_blind / scale, 1.0)


@compiled
def _divides(nodes: Nodes) -> bool:
    found = False
    for feature in nodes.feature:
        found |= feature == ABSENT
    return found


@compiled
def _reach(nodes: Nodes, divides: bool, root: np.int32, x: Floats) -> Reach:
    return reach_leaves(nodes, root, x, np.empty(0)) if divides else reach_whole(nodes, root, x)


@compiled
def _tally(
    side: Side, first: int, in_source: Reach, in_task: Reach, regions: Regions, mass: Floats, adds: bool
) -> int:
    """Add the rows of `in_source`, which begin at the side's row `first`, to the mass of their regions.

    Only regions that hold a row of the task can add to S, so only its side `adds` them. Return their number.
    """
    (source_start, source_leaves, source_shares), (task_start, task_leaves, task_shares) = in_source, in_task
    (first_region, entries), y, amounts, classes, count = regions, side.y, side.amounts, side.classes, 0
    for row in range(first, first + len(source_start) - 1):
        k = classes[y[row]] if classes[y[row]] >= 0 else mass.shape[1] - 2
        for s in range(source_start[row - first], source_start[row - first + 1]):
            for t in range(task_start[row], task_start[row + 1]):
                region = first_region[source_leaves[s]]
                while region >= 0 and entries[region, 0] != task_leaves[t]:
                    region = entries[region, 1]
                if region < 0 and adds:
                    entries[count, 0], entries[count, 1] = task_leaves[t], first_region[source_leaves[s]]
                    region = first_region[source_leaves[s]] = count
                    count += 1
                if region >= 0:
                    mass[region, k] += source_shares[s] * task_shares[t]
                    mass[region, -1] += source_shares[s] * task_shares[t] * amounts[row]
    return count
