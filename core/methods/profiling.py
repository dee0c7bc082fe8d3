"""Making a model's profile, while its task and sources are at hand."""

from collections.abc import Sequence

import numpy as np

from core.data.disclosure import is_sparse
from core.data.rows import Rows, typical_row
from core.data.schema import Feature
from core.evaluation.held_out import HeldOut
from core.explain.importance import measure_importance, pick_rows
from core.explain.origins import tree_origins
from core.explain.profile import Profile, Similarity, SourceTree
from core.methods.results import Trained
from core.methods.stdt.scoring import rank
from core.numerics.arrays import Floats
from core.sources.alignment import AlignedSource
from core.sources.ensemble import TreeEnsemble
from core.sources.model import SourceModel
from core.trees.nodes import Nodes

SHOWN_SOURCES = 12
"""How many sources a report draws, and so how many need a similarity."""

_TASK_ROWS = 1000


def make_profile(
    trained: Trained, task: Rows, lineage: Sequence[AlignedSource], held_out: HeldOut | None
) -> Profile:
    """`lineage` is the model's sources, in their order."""
    model = trained.model
    weighted = [place for place, use in enumerate(trained.sources) if use.weight > 0]
    weighted.sort(key=lambda place: -trained.sources[place].weight)
    with_forests = [place for place in weighted if lineage[place].model.forest is not None]
    with_trees = tree_origins(model.predictor) | set(with_forests[:1])
    leading = weighted[:SHOWN_SOURCES]

    x = task.take(pick_rows(task.x, _TASK_ROWS)).under(model.features).x
    baseline = np.where(is_sparse(x), np.nan, baseline_row(model.features, x))
    return Profile(
        baseline,
        measure_importance(model, baseline, x),
        trained.compared or _similarities(task, [lineage[p] for p in leading], trained.params["seed"]),
        {place: _first_tree(lineage[place]) for place in with_forests if place in with_trees},
        {place: lineage[place].model for place in leading if lineage[place].model.linear},
        held_out,
        tuple(source.model.kind for source in lineage),
    )


def baseline_row(features: Sequence[Feature], x: Floats) -> Floats:
    """The typical row, with a gap where most rows have one."""
    return np.where(2 * np.isnan(x).sum(axis=0) > len(x), np.nan, typical_row(features, x))


def _similarities(task: Rows, sources: Sequence[AlignedSource], seed: int) -> list[Similarity]:
    """For a report on a model that did not use the θ rule."""
    rows = task.labelled().sample(_TASK_ROWS, seed=0)
    return rank(task, rows, sources, seed=seed).similarities if sources and len(rows) else []


def _first_tree(source: AlignedSource) -> SourceTree:
    model, trees = source.model, source.model.trees
    assert trees is not None
    nodes = trees.nodes
    size = int(nodes.roots[1]) if len(nodes.roots) > 1 else len(nodes.feature)
    feature = nodes.feature[:size]
    used = np.unique(feature[feature >= 0])
    first = Nodes(
        nodes.roots[:1],
        np.where(feature >= 0, np.searchsorted(used, feature), feature).astype(np.int32),
        nodes.threshold[:size],
        nodes.left[:size],
        nodes.right[:size],
        nodes.missing_left[:size],
        nodes.set_start[: size + 1],
        nodes.set_codes[: nodes.set_start[size]],
        nodes.cover[:size],
    )
    tree = TreeEnsemble(
        first,
        trees.as_mean(len(model.classes)).values[:size],
        trees.precision,
        has_cover=trees.has_cover,
        counts=None if trees.counts is None else trees.counts[:size],
        is_forest=True,
    )
    features = tuple(model.features[column] for column in used.tolist())
    shown = SourceModel(features, model.target, (tree,), model.rows)
    return SourceTree(shown, source.mapping.columns[used] >= 0, len(nodes.roots))
