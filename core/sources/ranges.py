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


class _Reach(NamedTuple):
    """A node of the old trees, and the values that reach it: bins[low:high], and perhaps missing ones."""

    node: int
    low: int
    high: int
    missing: bool


class _Split(NamedTuple):
    threshold: float
    missing_left: bool
    left: _Reach
    right: _Reach


def _trees(trees: TreeEnsemble, feature: int, bins: Bins) -> TreeEnsemble:
    """A set of categories may be several separate ranges, so subtrees are copied. Copies share their cover.

    Surrogate splits that involve the feature are dropped.
    """
    old = trees.nodes
    origins: list[int] = []  # the old node that each new one is a copy of
    thresholds, missing_left, children, roots = [], [], [], []
    for root in old.roots.tolist():
        roots.append(len(origins))
        waiting = [_Reach(root, 0, len(bins.codes), True)]
        for reach in waiting:
            node, split = _next_split(old, feature, bins, reach)
            first = roots[-1] + len(waiting)
            origins.append(node)
            thresholds.append(split.threshold if split else old.threshold[node])
            missing_left.append(bool(split and split.missing_left))
            children.append((first, first + 1) if split else (LEAF, LEAF))
            waiting += [split.left, split.right] if split else []
            if len(origins) > len(old.feature) + _MOST_ADDED_NODES:
                raise InputError(
                    "The trees would grow too large with these ranges. Map fewer features to ranges."
                )
    origin, (left, right) = np.array(origins), np.array(children, np.int32).T.copy()
    is_listed = old.feature[old.set_owners] != feature
    starts = np.append(0, is_listed.cumsum(dtype=np.int32))[old.set_start]
    shape = np.array(roots, np.int32), left, right
    nodes = copy_nodes(old._replace(set_start=starts, set_codes=old.set_codes[is_listed]), origin, *shape)
    sums = (old.cover[:, None] if trees.counts is None else trees.counts)[origin]
    sums = sums / np.bincount(origin)[origin, None]
    sum_leaves_upward(*shape, sums)
    nodes = nodes._replace(
        threshold=np.array(thresholds), missing_left=np.array(missing_left), cover=sums.sum(axis=1)
    )
    surrogates = tuple(
        replace(surrogate, node=copy)
        for surrogate in trees.surrogates
        if feature not in (surrogate.feature, old.feature[surrogate.node])
        for copy in np.flatnonzero(origin == surrogate.node).tolist()
    )
    values = average_leaves_upward(nodes, trees.values[origin])
    counts = None if trees.counts is None else sums
    return replace(trees, nodes=nodes, values=values, counts=counts, surrogates=surrogates)


def _next_split(old: Nodes, feature: int, bins: Bins, reach: _Reach) -> tuple[int, _Split | None]:
    """The first node from here down that is a leaf, or that divides the values which reach it, and how."""
    node, low, high, missing = reach
    while old.feature[node] != LEAF:
        left, right, missing_left = int(old.left[node]), int(old.right[node]), bool(old.missing_left[node])
        if old.feature[node] != feature:
            below = _Reach(left, low, high, missing), _Reach(right, low, high, missing)
            return node, _Split(old.threshold[node], missing_left, *below)
        listed = set(old.codes(node))
        sides = [code in listed or old.threshold[node] == math.inf for code in bins.codes[low:high].tolist()]
        side = sides[0] if sides else missing_left
        # The lowest bins that go one way are split off. The rest meet this node again.
        cut = low + sides.index(not side) if (not side) in sides else high
        follows, child = missing_left == side, left if side else right
        if cut < high or (missing and not follows):
            below = (
                _Reach(child, low, cut, missing and follows),
                _Reach(node, cut, high, missing and not follows),
            )
            return node, _Split(bins.edges[cut], follows, *below)
        node = child
    return node, None
