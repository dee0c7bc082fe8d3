"""What the task's rows say by themselves. Each model gives a shift from their mean label."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from core.data.encoding import fit_encoder
from core.data.rows import Rows
from core.evaluation.folds import deal_folds
from core.methods.auto.geometry import directions, fit_ridge
from core.numerics.arrays import Floats, Ints
from core.predictors.parts import Chain, Part, Trees
from core.trees.grow import affordable_trees, grow_forest
from core.trees.nodes import join_forests

# A quantity's trees are deeper and try more features. They cost more and differ less, so fewer will do.
_TREES, _FOLD_TREES = {"classes": 200, "quantity": 80}, {"classes": 60, "quantity": 16}
_LEAVES = 1000  # about the most in one tree, which bounds the size of a model
_LINEAR_ROWS = 2000
_PENALTY = 4.0  # of the ridge regression, in mean squared row lengths
_USUAL_CORRELATION, _PRIOR_ROWS = 0.55, 15  # of held-out predictions with labels, and its worth in rows
_MOST_GAIN = 8

Learn = Callable[[Rows, int, bool], Part]
"""From rows, a seed, and whether a rough model will do."""


@dataclass(frozen=True, eq=False)
class OwnModel:
    """A model of the task's rows: the mean label + gain · part(x). `held_out` is that, for some rows."""

    part: Part
    gain: float
    held_out: Floats


def fit(learn: Learn, rows: Rows, chosen: Ints, seed: int) -> OwnModel:
    """Fit to all the rows, and cross-validate on the `chosen` ones."""
    labels = rows.target.outputs(rows.y[chosen])
    shifts, folds = np.empty(labels.shape), deal_folds(rows.take(chosen), seed)
    for fold in np.unique(folds).tolist():
        others = rows.take(np.delete(np.arange(len(rows)), chosen[folds == fold]))
        shifts[folds == fold] = learn(others, seed + 1 + fold, True)(rows.x[chosen[folds == fold]])
    # On many features and few rows, a model that ranks well still barely moves from the mean,
    # and would be drowned in a blend. So it is amplified to the size that its correlation warrants.
    said, seen = shifts - shifts.mean(axis=0), labels - labels.mean(axis=0)
    seen_size = float(np.linalg.norm(seen))
    said_size = float(np.linalg.norm(said)) + 1e-9 * seen_size
    correlation = float(np.vdot(said, seen)) / (said_size * seen_size)
    correlation = (len(chosen) * correlation + _PRIOR_ROWS * _USUAL_CORRELATION) / (len(chosen) + _PRIOR_ROWS)
    gain = min(max(correlation * seen_size / said_size, 1), _MOST_GAIN)
    return OwnModel(learn(rows, seed, False), gain, mean_label(rows) + gain * shifts)


def mean_label(rows: Rows) -> Floats:
    """The class balance, or the mean quantity."""
    outputs, amounts = rows.target.sparse_outputs(rows.y)
    return np.asarray(np.bincount(outputs, amounts, rows.target.width) / len(rows))


def forest(rows: Rows, seed: int, rough: bool) -> Part:
    """Half Breiman's trees, and half extremely randomised ones."""
    trees = affordable_trees((_FOLD_TREES if rough else _TREES)[rows.target.kind], rows.target.width)
    leaf_rows, tried = max(len(rows) // _LEAVES, 1), None if rows.classes else max(len(rows.features) // 2, 1)
    nodes, values = join_forests(
        [
            grow_forest(rows, seed, trees // 2, extra=e, leaf_rows=leaf_rows, tried=tried)
            for e in (False, True)
        ]
    )
    return Trees(nodes, (values - mean_label(rows)) / len(nodes.roots))


def ridge(rows: Rows, seed: int, rough: bool) -> Part:
    """Ridge regression on the rows' directions."""
    rows = rows.sample(_LINEAR_ROWS, seed)
    transform = directions(fit_encoder(rows.features, rows.x, standardize=True))
    points = transform(rows.x)
    penalty = _PENALTY * float(points.var(axis=0).sum()) + 1e-9
    return Chain((transform, fit_ridge(points, rows.target.outputs(rows.y), penalty)))
