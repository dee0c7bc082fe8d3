"""Measure what a model relies on, while its task and sources are still at hand."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from core.data.disclosure import is_sparse
from core.data.rows import Rows, typical_row
from core.data.schema import Feature
from core.evaluation.held_out import HeldOut
from core.explain.explainer import whole
from core.explain.importance import measure_importance, pick_rows
from core.explain.origins import switchboards, tree_origins
from core.explain.profile import Profile, SourceTree
from core.explain.shapley import shapley
from core.methods.results import Trained
from core.methods.stdt.scoring import Comparer, rank
from core.numerics.arrays import Floats
from core.sources.alignment import AlignedSource
from core.sources.ensemble import TreeEnsemble
from core.sources.model import SourceModel
from core.trees.nodes import copy_nodes

SHOWN_SOURCES = 12
"""How many sources a report draws, and so how many need a similarity."""

_TASK_ROWS = 1000


def with_weights(trained: Trained, task: Rows) -> Trained:
    """Unless the method states its weights, measure each source's share of how the predictions vary."""
    if not trained.sources:
        return replace(trained, target_weight=1.0)
    if trained.target_weight is not None:
        return trained
    model, origins = trained.model, len(trained.sources) + 1
    task = task.sample(_TASK_ROWS, seed=0).under(model.features)
    baseline, off, on = baseline_row(model.features, task.x), np.zeros(origins), np.ones(origins)
    # With many sources or classes, use fewer rows and estimate the Shapley values.
    count, pairs = int(np.clip(4000 // (origins * model.target.width), 8, 60)), None if origins <= 8 else 2
    boards = switchboards(whole(model), baseline, task.sample(count, seed=0).x, origins)
    sizes = np.abs([shapley(board, off, on, pairs)[0] for board in boards]).sum(axis=(0, 2))
    if not sizes.any():  # Every row gets the same prediction.
        sizes[:-1] = 1
    *weights, own = (sizes / sizes.sum()).tolist()
    sources = [replace(use, weight=weight) for use, weight in zip(trained.sources, weights, strict=True)]
    return replace(trained, sources=sources, target_weight=own)


def fit_comparer(task: Rows, seed: int) -> Comparer:
    return Comparer(task, task.labelled().sample(_TASK_ROWS, seed=0), seed)


def make_profile(
    trained: Trained,
    task: Rows,
    used: Sequence[AlignedSource],
    held_out: HeldOut | None,
    comparer: Callable[[], Comparer],
) -> Profile:
    """Collect what reports and explanations need. `used` is the model's sources, in its order."""
    model, weights = trained.model, [use.weight for use in trained.sources]
    by_weight = sorted(np.flatnonzero(weights).tolist(), key=lambda place: -weights[place])
    with_forests = [place for place in by_weight if used[place].model.forest is not None]
    with_trees, shown = tree_origins(model.predictor) | set(with_forests[:1]), by_weight[:SHOWN_SOURCES]
    compared = trained.compared or []
    if not compared and shown and len(task.labelled()):
        compared = rank(comparer(), [used[place] for place in shown]).similarities
    x = task.take(pick_rows(task.x, _TASK_ROWS)).under(model.features).x
    baseline = np.where(is_sparse(x), np.nan, baseline_row(model.features, x))
    return Profile(
        baseline,
        measure_importance(model, baseline, x),
        compared,
        {place: _first_tree(used[place]) for place in with_forests if place in with_trees},
        {place: used[place].model for place in shown if used[place].model.linear},
        held_out,
        tuple(source.model.kind for source in used),
    )


def baseline_row(features: Sequence[Feature], x: Floats) -> Floats:
    """Return the typical row, with a missing value where most rows have one."""
    return np.where(2 * np.isnan(x).sum(axis=0) > len(x), np.nan, typical_row(features, x))


def _first_tree(source: AlignedSource) -> SourceTree:
    """Return a source's first tree as a model of its own, with only the features that it splits on."""
    model, trees = source.model, source.model.trees
    assert trees is not None
    nodes, own = trees.nodes, np.arange(trees.nodes.tree_sizes[0])
    first = copy_nodes(nodes, own, nodes.roots[:1], nodes.left[own], nodes.right[own])
    splits = first.feature >= 0
    columns, first.feature[splits] = np.unique(first.feature[splits], return_inverse=True)
    values = trees.as_mean(len(model.classes)).values[own]
    tree = TreeEnsemble(first, values, trees.precision, has_cover=trees.has_cover, is_forest=True)
    tree = replace(tree, counts=None if trees.counts is None else trees.counts[own])
    shown = SourceModel(tuple(model.features[c] for c in columns), model.target, (tree,), model.rows)
    return SourceTree(shown, source.mapping.columns[columns] >= 0, len(nodes.roots))
