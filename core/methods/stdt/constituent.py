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
    # Only regions that hold a row of the task can add to S. Each source leaf has a linked list of them.
    first_region = np.full(len(source.feature), -1, np.int64)
    for root in source.roots:
        ours_in_source = _reach(for_ours, divides_ours, root, ours.x)
        regions = _list_regions(ours_in_source, ours_in_task, first_region, len(ours.task_tree.feature))
        # The last two columns are for classes that the task lacks, and for the sum of the amounts.
        our_mass, their_mass = np.zeros((len(regions), classes + 2)), np.zeros((len(regions), classes + 2))
        _tally(ours, 0, ours_in_source, ours_in_task, (first_region, regions), our_mass)
        for first in range(0, len(theirs.y), ROWS_PER_REACH):
            in_source = _reach(for_theirs, divides_theirs, root, theirs.x[first : first + ROWS_PER_REACH])
            _tally(theirs, first, in_source, theirs_in_task, (first_region, regions), their_mass)
        for r in range(len(regions)):
            our_total, their_total = 0.0, their_mass[r, classes]
            for k in range(classes):
                p, q = our_mass[r, k], their_mass[r, k]
                a, b = our_mass[r, -1] / p, their_mass[r, -1] / q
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
def _list_regions(in_source: Reach, in_task: Reach, first_region: Ints, task_nodes: int) -> Ints:
    """Return a row of (task leaf, next region) for each pair of leaves that some row reaches."""
    (source_start, source_leaves, _), (task_start, task_leaves, _) = in_source, in_task
    most = min(len(source_leaves), len(first_region)) * min(len(task_leaves), task_nodes)
    pairs = count = 0
    for row in range(len(source_start) - 1):
        pairs += (source_start[row + 1] - source_start[row]) * (task_start[row + 1] - task_start[row])
    regions = np.empty((min(pairs, most), 2), np.int64)
    for row in range(len(source_start) - 1):
        for s in range(source_start[row], source_start[row + 1]):
            for t in range(task_start[row], task_start[row + 1]):
                region = first_region[source_leaves[s]]
                while region >= 0 and regions[region, 0] != task_leaves[t]:
                    region = regions[region, 1]
                if region < 0:
                    regions[count, 0], regions[count, 1] = task_leaves[t], first_region[source_leaves[s]]
                    first_region[source_leaves[s]], count = count, count + 1
    return regions[:count]


@compiled
def _tally(
    side: Side, first: int, in_source: Reach, in_task: Reach, lists: tuple[Ints, Ints], mass: Floats
) -> None:
    """Add the rows of `in_source`, which begin at the side's row `first`, to the mass of their regions."""
    (source_start, source_leaves, source_shares), (task_start, task_leaves, task_shares) = in_source, in_task
    (first_region, regions), y, amounts, classes = lists, side.y, side.amounts, side.classes
    for row in range(first, first + len(source_start) - 1):
        k = classes[y[row]] if classes[y[row]] >= 0 else mass.shape[1] - 2
        for s in range(source_start[row - first], source_start[row - first + 1]):
            for t in range(task_start[row], task_start[row + 1]):
                region = first_region[source_leaves[s]]
                while region >= 0 and regions[region, 0] != task_leaves[t]:
                    region = regions[region, 1]
                if region >= 0:
                    mass[region, k] += source_shares[s] * task_shares[t]
                    mass[region, -1] += source_shares[s] * task_shares[t] * amounts[row]
