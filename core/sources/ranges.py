"""Re-express a model so that it reads a number where it read a category, each category being a range."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from core.data.schema import UNMATCHED, Feature
from core.errors import InputError
from core.numerics.arrays import Floats, Ints
from core.sources.ensemble import TreeEnsemble
from core.sources.linear import Factor
from core.sources.model import SourceModel
from core.sources.recoding import Expansion, expand_factors
from core.trees.nodes import LEAF, Nodes, average_leaves_upward, copy_nodes, sum_leaves_upward

_MOST_ADDED_NODES = 1_000_000


class Bins(NamedTuple):
    """A number x is in bin i if edges[i] < x ≤ edges[i + 1]. The edges run from −∞ to ∞."""

    edges: Floats
    codes: Ints  # each bin's category, or UNMATCHED for one that the model does not know

    @classmethod
    def of(cls, ranges: Sequence[tuple[float, float]], codes: Sequence[int]) -> "Bins":
        """From ranges that do not overlap, each given as (above, up to and including)."""
        edges = np.unique([-math.inf, *np.ravel(ranges), math.inf])
        found = np.full(len(edges) - 1, UNMATCHED)
        found[np.searchsorted(edges, [low for low, _ in ranges])] = codes
        return cls(edges, found)

    def find(self, numbers: Floats) -> Ints:
        return np.searchsorted(self.edges, numbers) - 1


def read_as_number(model: SourceModel, feature: int, bins: Bins) -> SourceModel:
    """The model for rows in which this feature is a number, and has the category of its bin."""
    features = (Feature(f.name, "number") if i == feature else f for i, f in enumerate(model.features))
    return model.map_members(
        lambda trees: _trees(trees.as_float64(), feature, bins),
        lambda score: expand_factors(score, lambda factor: _bands(factor, feature, bins)),
    ).under(tuple(features))


def _bands(factor: Factor, feature: int, bins: Bins) -> Expansion:
    """A test of categories is a sum of tests of their ranges."""
    if factor.feature != feature or factor.categories is None:
        return [(factor, 1.0)]
    # `between` includes its lower end and not its upper one.
    ends = [math.nextafter(edge, math.inf) if math.isfinite(edge) else None for edge in bins.edges.tolist()]
    bands: Expansion = [
        (Factor(feature, between=(ends[place], ends[place + 1]), if_missing=0.0), 1.0)
        for place in np.flatnonzero(np.isin(bins.codes, factor.categories)).tolist()
    ]
    return [*bands, (Factor(feature, is_missing=True), factor.if_missing)] if factor.if_missing else bands


def _trees(trees: TreeEnsemble, feature: int, bins: Bins) -> TreeEnsemble:
    """A set of categories may be several separate ranges, so subtrees are copied. Copies share their cover.

    Surrogate splits that involve the feature are dropped.
    """
    old = trees.nodes
    origins: list[int] = []  # the old node that each new one is a copy of
    thresholds, children, roots = [], [], []
    for root in old.roots.tolist():
        roots.append(len(origins))
        waiting = [(root, 0, len(bins.edges))]
        for reach in waiting:
            node, threshold, below = _next_split(old, feature, bins, *reach)
            first = roots[-1] + len(waiting)
            origins.append(node)
            thresholds.append(threshold)
            children.append((first, first + 1) if below else (LEAF, LEAF))
            waiting += below
            if len(origins) > len(old.feature) + _MOST_ADDED_NODES:
                raise InputError("The trees would grow too large. Map fewer features to ranges.")
    origin, (left, right) = np.array(origins), np.array(children, np.int32).T.copy()
    is_listed = old.feature[old.set_owners] != feature
    starts = np.append(0, is_listed.cumsum(dtype=np.int32))[old.set_start]
    shape = np.array(roots, np.int32), left, right
    nodes = copy_nodes(old._replace(set_start=starts, set_codes=old.set_codes[is_listed]), origin, *shape)
    sums = (old.cover[:, None] if trees.counts is None else trees.counts)[origin]
    sums = sums / np.bincount(origin)[origin, None]
    sum_leaves_upward(*shape, sums)
    missing_left = nodes.missing_left & (nodes.feature != feature)
    nodes = nodes._replace(threshold=np.array(thresholds), missing_left=missing_left, cover=sums.sum(axis=1))
    surrogates = tuple(
        replace(surrogate, node=copy)
        for surrogate in trees.surrogates
        if feature not in (surrogate.feature, old.feature[surrogate.node])
        for copy in np.flatnonzero(origin == surrogate.node).tolist()
    )
    values = average_leaves_upward(nodes, trees.values[origin])
    counts = None if trees.counts is None else sums
    return replace(trees, nodes=nodes, values=values, counts=counts, surrogates=surrogates)


def _next_split(
    old: Nodes, feature: int, bins: Bins, node: int, low: int, high: int
) -> tuple[int, float, list[tuple[int, int, int]]]:
    """Find the first node from here down that is a leaf, or that divides the bins low:high.

    Return it, its new threshold, and each child with its bins. Missing values are one more bin, beyond ∞.
    """
    while old.feature[node] == feature:
        listed, takes_all = set(old.codes(node)), old.threshold[node] == math.inf
        sides = [*(takes_all or code in listed for code in bins.codes.tolist()), old.missing_left[node]]
        if (not sides[low]) in sides[low:high]:
            # The lowest bins that go one way are split off. The rest meet this node again.
            cut = sides.index(not sides[low], low)
            return node, bins.edges[cut], [(node, low, cut), (node, cut, high)]
        node = old.left[node] if sides[low] else old.right[node]
    children = () if old.feature[node] == LEAF else (old.left[node], old.right[node])
    return node, old.threshold[node], [(child, low, high) for child in children]
