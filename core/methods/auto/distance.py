"""How far the task's rows lie from those that a source was trained on. It needs no label.

A distance is the share of the features' variance that lies between the two sites, less what chance would
give. So it is about 0 between samples of one population, and at most about 1.
"""

import numpy as np

from core.data.encoding import fit_encoder
from core.data.rows import Rows
from core.numerics.arrays import Floats, compiled
from core.sources.alignment import AlignedSource
from core.trees.graft import graft
from core.trees.nodes import Nodes
from core.trees.walk import goes_left, lists_category

USUAL_DISTANCE = 0.07  # which is assumed of a model that tells nothing of its rows
_TREES, _LEAST_VARIANCE = 25, 0.15


class DistanceFromTask:
    """Measures the covariate shift between a task's rows and each source."""

    def __init__(self, task: Rows) -> None:
        self._x, self._encoder = task.x, fit_encoder(task.features, task.x, standardize=False, centre=False)
        encoded = self._encoder(task.x)
        self._means, self._variances = encoded.mean(axis=0), encoded.var(axis=0)

    def to_rows(self, rows: Rows) -> float:
        return self._between(self._encoder(rows.x).mean(axis=0)) - 1 / len(rows)

    def to_model(self, source: AlignedSource) -> float:
        """By its trees' counts of training rows, or by its linear score's typical values."""
        model = source.model
        if model.trees and model.trees.has_cover:
            return _at_splits(graft(model.trees.exact_nodes, source.mapping), model.node_rows, self._x)
        typical = np.full(self._x.shape[1], np.nan)
        if model.linear:
            features, numbers = model.linear.landmarks
            columns = source.mapping.columns[features]
            known = (columns >= 0) & ~np.isnan(numbers)
            typical[columns[known]] = numbers[known]
        return self._between(typical[self._encoder.columns])

    def _between(self, means: Floats) -> float:
        """The distance to a site whose encoded features have these means. NaN marks an unknown one."""
        known = ~np.isnan(means) & (self._variances > 0)
        squares = (self._means - means)[known] ** 2
        shares = squares / (squares + self._variances[known])
        return float(shares.mean() - 1 / len(self._x)) if known.any() else USUAL_DISTANCE


def _at_splits(nodes: Nodes, trained: Floats | None, x: Floats) -> float:
    """Compare the share of the task's rows that each split sends left with that of its training rows."""
    reached = _count_rows(nodes, x)
    splits = np.flatnonzero((nodes.feature >= 0) & (reached > 1))
    count, left = reached[splits], nodes.left[splits]
    expected = nodes.cover[left] / nodes.cover[splits]
    variance = expected * (1 - expected)
    chance = variance * (1 + (0 if trained is None else count / trained[splits]))
    excess = count * (reached[left] / count - expected) ** 2 - chance
    return float(excess.sum() / (count @ variance.clip(_LEAST_VARIANCE))) if len(splits) else USUAL_DISTANCE


@compiled
def _count_rows(nodes: Nodes, x: Floats) -> Floats:
    """How many rows reach each node of the first trees. They stop at a feature that the task lacks."""
    roots, feature, threshold, left, right, missing_left, set_start, set_codes, _ = nodes
    reached = np.zeros(len(feature))
    for root in roots[:_TREES]:
        reached[root] = len(x)
        for row in range(len(x)):
            node = root
            while feature[node] >= 0:
                value = x[row, feature[node]]
                is_listed = lists_category(set_start, set_codes, node, value)
                to_left = goes_left(value, threshold[node], missing_left[node], is_listed)
                node = left[node] if to_left else right[node]
                reached[node] += 1
    return reached
