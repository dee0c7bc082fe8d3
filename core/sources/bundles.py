"""Group aligned sources that can be handled in one pass, since a registry may hold many thousands."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from core.numerics.arrays import Floats, Ints
from core.numerics.threads import chunks
from core.sources.alignment import AlignedSource
from core.sources.pairing import Pairing
from core.trees.graft import graft
from core.trees.nodes import Forest, join_forests
from core.trees.walk import predict_forests

MOST_SOURCES = 256
"""In one pass. So many small trees stay in the processor's cache."""

_MOST_PREDICTIONS = 1_000_000


class Bundle(NamedTuple):
    """Sources of one pairing. Either each of them is a small forest, or none is."""

    places: list[int]
    sources: list[AlignedSource]

    @property
    def pairing(self) -> Pairing:
        return self.sources[0].pairing

    def joined(self) -> tuple[Forest, Ints] | None:
        """All their trees in the task's columns, and how many each source has, if they are small forests."""
        forests = [forest for one in self.sources if (forest := one.source.small_forest)]
        if not forests:
            return None
        # Ranking, and each fold, meet the bundles that screening did.
        key, known = tuple(one.source for one in self.sources), self.pairing.joined
        if key not in known:
            nodes, values = join_forests(forests)
            trees = np.array([len(forest.nodes.roots) for forest in forests])
            known[key] = Forest(graft(nodes, self.pairing.mapping), values), trees
        return known[key]

    def predict(self, x: Floats) -> Floats:
        """(sources, outputs, rows), of the sources' own classes."""
        if joined := self.joined():
            return predict_forests(*joined, x)
        return np.array([one.predict(x).T for one in self.sources], order="C")


def bundle_sources(sources: Sequence[AlignedSource], rows: int) -> Iterator[Bundle]:
    """Each bundle is small enough for its predictions of so many `rows` to be held at once."""
    groups: dict[tuple[Pairing, bool], list[int]] = defaultdict(list)
    for place, one in enumerate(sources):
        groups[one.pairing, one.source.small_forest is None].append(place)
    for (pairing, _), places in groups.items():
        most = min(max(_MOST_PREDICTIONS // (rows * len(pairing.outputs)), 1), MOST_SOURCES)
        for part in chunks(len(places), most):
            yield Bundle(places[part], [sources[place] for place in places[part]])
