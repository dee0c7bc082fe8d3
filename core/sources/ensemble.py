"""A tree, a forest or a boosted model: link(base + the mean or the sum of its trees' leaf values)."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, astuple, dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from core.data.schema import Feature
from core.numerics.arrays import Floats, Ints
from core.predictors.parts import Chain, Linear, Part, Sum, Trees
from core.predictors.scores import InverseLink
from core.sources.member import Member
from core.trees.graft import Mapping, graft
from core.trees.nodes import Nodes, group_trees, pack_sets, widen_thresholds
from core.trees.surrogates import Surrogate, with_surrogates

Precision = Literal["float32", "float64"]

_FEW_SCORES = 8  # whose values take about twice the memory of the nodes themselves
_ROUNDING = 1e-5  # of probabilities that a file holds as float32


@dataclass(frozen=True, eq=False)
class TreeEnsemble(Member):
    """Trees, with each node's scores in `values` (nodes, scores): at a split, its leaves' mean by cover.

    A number is rounded to `precision` before it meets a threshold.
    """

    nodes: Nodes
    values: Floats
    precision: Precision = "float64"
    _: KW_ONLY
    combine: Literal["mean", "sum"] = "mean"
    base: Floats | None = None
    surrogates: tuple[Surrogate, ...] = ()
    has_cover: bool = True  # if not, every leaf's cover stands at 1
    counts: Floats | None = None  # (nodes, classes), if that is how the site gave values and cover
    is_forest: bool = False  # each tree makes a prediction, and the ensemble's is their plain mean
    outputs: Ints | None = None  # (trees,) if each adds to one of `base`'s scores, and has one value a node

    @classmethod
    def from_counts(
        cls, nodes: Nodes, counts: Floats, precision: Precision = "float64", **fields: Any
    ) -> "TreeEnsemble":
        """The mean of the leaves' class frequencies. `counts`, for every node, also gives the cover."""
        cover = counts @ np.ones(counts.shape[1])
        nodes, values = Nodes(*nodes[:-1], cover), counts / cover[:, None]
        return cls(nodes, values, precision, counts=counts, is_forest=True, **fields)

    def imported(self, classes: int) -> "TreeEnsemble":
        """The ensemble with `is_forest` decided. `classes` is their number, or 0 for a quantity."""
        if self.counts is not None or self.link != "identity" or self.calibration:
            return self
        if not classes:  # a forest that was written as a sum cannot be told from boosting
            return replace(self, is_forest=self.combine == "mean" or len(self.nodes.roots) == 1)
        # Leaves that are not probabilities become so only after their mean is taken.
        leaves = self._leaves_of_mean
        change = InverseLink("identity", classes)(leaves)[:, -leaves.shape[1] :] - leaves
        return replace(self, is_forest=bool(np.abs(change).max() <= _ROUNDING))

    def as_mean(self, classes: int) -> "TreeEnsemble":
        """A forest, with its predictions as `values`, whichever way its file wrote them."""
        if self.counts is not None:
            return self
        values = InverseLink("identity", classes)(self._leaves_of_mean)
        return replace(self, values=values, combine="mean", base=None)

    @property
    def _leaves_of_mean(self) -> Floats:
        times = len(self.nodes.roots) if self.combine == "sum" else 1
        return self.values * times + (0 if self.base is None else self.base)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.nodes) + self.values.nbytes * (2 - (self.counts is None))

    @property
    def used_features(self) -> Ints:
        used = np.unique(self.nodes.feature[self.nodes.feature >= 0])
        if not self.surrogates:
            return used
        return np.union1d(used, [surrogate.feature for surrogate in self.surrogates]).astype(np.int32)

    @property
    def landmarks(self) -> tuple[Ints, Floats]:
        return self.nodes.feature, self.nodes.threshold

    @cached_property
    def exact_nodes(self) -> Nodes:
        """The nodes, with thresholds that send a float64 value where `precision` says that it goes."""
        return self.as_float64().nodes

    def as_float64(self) -> "TreeEnsemble":
        """The same trees, with no rounding of values."""
        if self.precision == "float64":
            return self
        widened = self.change_splits(
            lambda nodes: nodes._replace(threshold=widen_thresholds(nodes.threshold))
        )
        return replace(widened, precision="float64")

    def change_splits(self, change: Callable[[Nodes], Nodes]) -> "TreeEnsemble":
        """Change the tests of the splits and of their surrogates. `change` may swap a split's children."""
        nodes = change(self.nodes)
        if not self.surrogates:
            return replace(self, nodes=nodes)
        # Each surrogate stands as a split whose left child is 1 if it agrees with the split that it replaces.
        owners, features, thresholds, sets, agrees = zip(*map(astuple, self.surrogates), strict=True)
        sides = np.array(agrees, np.int32)
        splits = np.array(features, np.int32), np.array(thresholds, np.float64), sides, 1 - sides
        tests = change(Nodes(nodes.roots, *splits, np.zeros(len(sides), bool), *pack_sets(sets), nodes.cover))
        codes = [tuple(tests.codes(place)) for place in range(len(sides))]
        goes_left = (tests.left == (nodes.left == self.nodes.left)[list(owners)]).tolist()
        surrogates = map(
            Surrogate, owners, tests.feature.tolist(), tests.threshold.tolist(), codes, goes_left
        )
        return replace(self, nodes=nodes, surrogates=tuple(surrogates))

    @property
    def counted_rows(self) -> float | None:
        """The size of the training set, if the leaves' counts give it."""
        return float(self.nodes.cover[0]) if self.counts is not None and self._cover_is_rows else None

    def node_rows(self, training_rows: float | None) -> Floats | None:
        """About how many training rows reached each node, if that is known."""
        nodes = self.nodes
        if self.counts is not None or training_rows is None or not self.has_cover:
            return nodes.cover if self.has_cover and self._cover_is_rows else None
        return nodes.cover * training_rows / float(nodes.cover[nodes.roots].mean())

    @property
    def _cover_is_rows(self) -> bool:
        """Shares, such as 0.05 and 0.95, come to at most 1 a leaf. Counts of rows come to more."""
        return bool(self.nodes.cover[0] > 1.001 * (self.nodes.tree_sizes[0] + 1) / 2)

    @cached_property
    def expanded(self) -> "TreeEnsemble | None":
        """The ensemble with a value for every score at every node, unless that would multiply its size."""
        if self.outputs is None or self.base is None:
            return self
        if len(self.base) > _FEW_SCORES:
            return None
        outputs = np.repeat(self.outputs, self.nodes.tree_sizes)
        return replace(self, values=self.values * np.eye(len(self.base))[outputs], outputs=None)

    def scorer(self, features: Sequence[Feature], mapping: Mapping, typical: Floats) -> Part:
        """A function from rows in the mapping's second schema to the scores."""
        if self.expanded and self.expanded is not self:
            return self.expanded.scorer(features, mapping, typical)
        trees, nodes = len(self.nodes.roots), self.exact_nodes
        values = self.values / (trees if self.combine == "mean" or self.counts is not None else 1)
        if self.outputs is not None and self.base is not None:
            units = np.eye(len(self.base))
            parts = tuple(
                Chain((Trees(graft(own, mapping), values[places]), Linear(units[[output]], units[0] * 0)))
                for output, own, places in group_trees(nodes, self.outputs)
            )
            return Sum(parts, (1.0,) * len(parts), self.base)
        if self.base is not None:
            values = values + self.base / trees
        if self.surrogates:
            nodes = with_surrogates(nodes, self.as_float64().surrogates)
            values = np.pad(values, ((0, len(nodes.feature) - len(values)), (0, 0)))
        return Trees(graft(nodes, mapping), values)
