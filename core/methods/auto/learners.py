"""Models that `auto` fits to rows: the task's own, or those that sources share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import solve

from core.data.rows import Rows
from core.methods.auto.bases import Basis
from core.numerics.arrays import Floats, Ints
from core.predictors.parts import Part, Sum, Trees
from core.trees.grow import grow_forest

LEAF_ROWS = 2
"""The fewest rows in a leaf, so that no leaf holds one row's label or marks its place."""

_SHARED_LEAVES = 500  # in one tree, roughly, which bounds the size of a model and its time to predict
_MOST_TRIED = 20
_FULL_WIDTH = 20  # with more outputs there are fewer trees, since every node holds a value for each
_POOLED_ROWS = 50_000
_RIDGE_ROWS = {"classes": 1.5, "quantity": 0.3}  # the penalty, in mean squared row lengths
_SAME_UNIT = 3.0  # labels whose deviations are within this factor are taken to share a unit


def forest(rows: Rows, trees: int, seed: int, most_leaves: int = 1000) -> Trees:
    """Extremely randomised trees. Their thresholds are random, and so lie beside no row's value."""
    width, groups = len(rows.features), int(rows.group_numbers.max()) + 1
    tried = max(int(np.sqrt(width)), min(width // 3 if rows.classes else width, _MOST_TRIED))
    leaf_rows = max(LEAF_ROWS * min(round(len(rows) / groups), 2), len(rows) // most_leaves)
    trees = -(-trees * _FULL_WIDTH // max(rows.target.width, _FULL_WIDTH))
    nodes, values = grow_forest(rows, seed, trees, leaf_rows=leaf_rows, tried=tried)
    return Trees(nodes, values / trees)


def fit_shared_rows(sources: Sequence[Rows], bases: list[Basis], trees: int, seed: int) -> tuple[Part, Part]:
    """A forest and a ridge regression on the sources' rows together. Each source has its own intercept."""
    rows, source = _pool(sources, seed)
    outputs = rows.target.outputs(rows.y)
    parts = [
        basis.linear(_ridge(_within(basis(rows.x), source), outputs, _RIDGE_ROWS[rows.target.kind]))
        for basis in bases
    ]
    ridge = Sum(tuple(parts), (1 / len(parts),) * len(parts), np.zeros(rows.target.width))
    if rows.classes:
        return forest(rows, trees, seed, _SHARED_LEAVES), ridge
    # Trees cannot follow a steady trend, so for a quantity they fit what half of the regression leaves.
    fitted = ridge(rows.x)
    errors = outputs - fitted
    rest = replace(rows, y=(fitted / 2 + _within(errors, source) + errors.mean())[:, 0])
    return Sum((forest(rest, trees, seed, _SHARED_LEAVES), ridge), (1.0, 0.5), np.zeros(1)), ridge


def _pool(sources: Sequence[Rows], seed: int) -> tuple[Rows, Ints]:
    """The rows together, and each one's source. Past the limit, only the largest sources are sampled."""
    sizes = np.sort([len(rows) for rows in sources])
    quota = int(((_POOLED_ROWS - np.cumsum(sizes) + sizes) / np.arange(len(sizes), 0, -1)).max())
    parts = [rows.sample(max(quota, 1), seed) for rows in sources]
    x, y = np.concatenate([part.x for part in parts]), np.concatenate([part.y for part in parts])
    source = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    if not parts[0].classes and (deviations := np.array([part.y.std() for part in parts])).any():
        usual = np.quantile(deviations[deviations > 0], 0.5, method="lower")
        y = y / np.where(deviations > _SAME_UNIT * usual, deviations / usual, 1)[source]
    return Rows(parts[0].features, parts[0].target, x, y), source


def _within(values: Floats, source: Ints) -> Floats:
    """Each row less the mean of its source's rows, which are adjacent."""
    sizes = np.unique(source, return_counts=True)[1]
    means = np.add.reduceat(values, np.cumsum(sizes) - sizes) / sizes[:, None]
    return values - np.repeat(means, sizes, axis=0)


def _ridge(x: Floats, y: Floats, penalty: float) -> Floats:
    """The coefficients for centred `x`, by the primal or the dual equations, whichever are fewer."""
    wide = len(x) < x.shape[1]
    gram, y = x @ x.T if wide else x.T @ x, y - y.mean(axis=0)
    gram[np.diag_indices(len(gram))] += penalty * gram.trace() / len(x) or 1
    return np.asarray(x.T @ solve(gram, y, assume_a="pos") if wide else solve(gram, x.T @ y, assume_a="pos"))
