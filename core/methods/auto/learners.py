"""Models that `auto` fits to rows: the task's own, or those that sources share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import solve

from core.data.rows import Rows
from core.methods.auto.bases import Basis
from core.numerics.arrays import Floats
from core.predictors.parts import Part, Sum, Trees
from core.trees.grow import grow_forest

_LEAF_ROWS = 2  # the fewest, so that no leaf holds one row's label or marks its place
_MOST_TRIED = 20
_FULL_WIDTH = 20  # with more outputs there are fewer trees, since every node holds a value for each
_POOLED_ROWS = 50_000
_PENALTIES = {"classes": 2.0, "quantity": 0.3}  # of a ridge regression, in mean squared row lengths
_SAME_UNIT = 3.0  # labels whose deviations are within this factor are taken to share a unit


def forest(rows: Rows, trees: int, seed: int, most_leaves: int = 500) -> Trees:
    """Extremely randomised trees. Their thresholds are random, and so lie beside no row's value."""
    width, groups = len(rows.features), int(rows.group_numbers.max()) + 1
    tried = max(int(np.sqrt(width)), min(width // 3 if rows.classes else width, _MOST_TRIED))
    leaf_rows = max(_LEAF_ROWS * min(round(len(rows) / groups), 2), len(rows) // most_leaves)
    trees = -(-trees * _FULL_WIDTH // max(rows.target.width, _FULL_WIDTH))
    nodes, values = grow_forest(rows, seed, trees, leaf_rows=leaf_rows, tried=tried)
    return Trees(nodes, values / trees)


def ridge(sites: Sequence[Rows], bases: Sequence[Basis]) -> Part:
    """How the labels depart from their site's mean: the mean of a ridge regression on each basis."""
    target, parts, bias = sites[0].target, [], np.zeros(sites[0].target.width)
    y = _centred([target.outputs(rows.y) for rows in sites])
    for basis in bases:
        columns = [basis(rows.x) for rows in sites]
        x = _centred(columns)
        wide = len(x) < x.shape[1]  # Solve the primal or the dual equations, whichever are fewer.
        gram = x @ x.T if wide else x.T @ x
        gram[np.diag_indices(len(gram))] += _PENALTIES[target.kind] * gram.trace() / len(x) or 1
        slopes = x.T @ solve(gram, y, assume_a="pos") if wide else solve(gram, x.T @ y, assume_a="pos")
        parts.append(basis.linear(slopes))
        bias -= sum(values.sum(axis=0) for values in columns) @ slopes / len(x)
    return Sum(tuple(parts), (1 / len(parts),) * len(parts), bias / len(parts))


def fit_shared_rows(sites: Sequence[Rows], bases: list[Basis], trees: int, seed: int) -> tuple[Part, Part]:
    """A forest and a ridge regression on the sources' rows together."""
    sites = _comparable(sites, seed)
    line, x, y = ridge(sites, bases), np.vstack([s.x for s in sites]), np.hstack([s.y for s in sites])
    rows = Rows(sites[0].features, sites[0].target, x, y)
    if rows.classes:
        return forest(rows, trees, seed), line
    # Trees cannot follow a steady trend, so for a quantity they fit what half of the regression leaves.
    errors = _centred([site.y - line(site.x)[:, 0] for site in sites])
    rest = replace(rows, y=y.mean() + line(x)[:, 0] / 2 + errors)
    return Sum((forest(rest, trees, seed), line), (1.0, 0.5), np.zeros(1)), line


def _comparable(sites: Sequence[Rows], seed: int) -> list[Rows]:
    """Bring a quantity's labels to one unit. Past the limit on rows, only the largest sites are sampled."""
    sizes = np.sort([len(rows) for rows in sites])
    quota = int(((_POOLED_ROWS - np.cumsum(sizes) + sizes) / np.arange(len(sizes), 0, -1)).max())
    sites = [rows.sample(max(quota, 1), seed) for rows in sites]
    if sites[0].classes or not (deviations := np.array([rows.y.std() for rows in sites])).any():
        return sites
    ratios = deviations / np.quantile(deviations[deviations > 0], 0.5, method="lower")
    return [replace(s, y=s.y / r) if r > _SAME_UNIT else s for s, r in zip(sites, ratios, strict=True)]


def _centred(blocks: list[Floats]) -> Floats:
    return np.concatenate([block - block.mean(axis=0) for block in blocks])
