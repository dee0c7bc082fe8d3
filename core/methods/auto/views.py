"""Read the sources as views: predictions, and smoother versions of them. No label of the task is read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from core.data.rows import Rows
from core.methods.auto.bases import Basis, make_bases, standardizer
from core.methods.auto.learners import fit_shared_rows
from core.methods.auto.regression import Design
from core.methods.auto.smoothing import Smoother
from core.methods.auto.weighting import Kind, Predictors
from core.numerics.arrays import Floats
from core.predictors.parts import Credit
from core.sources.alignment import AlignedSource
from core.sources.importance import feature_importance

_SAMPLE_ROWS, _MIXED_ROWS, _REFERENCE_ROWS = 500, 200, 3000
_USUAL_ROWS = 500  # training rows, for a model that does not say
_SEPARATE_TREES, _POOLED_TREES = 110, 80  # for all the sources that need some, and for their pooled rows
_GUIDANCE = 0.85  # the part of a basis's variance that follows the sources' feature importance


class Views(NamedTuple):
    """The functions of a row that the task's labels will weigh."""

    sample: Rows  # of the task, under the model's schema
    predictors: Predictors
    parts: list[Credit]  # two for each predictor, credited to sources by their places in the lineage
    bases: list[Basis]  # for what the sources miss

    def design(self, x: Floats) -> Design:
        views = np.array([part(x) for part in self.parts]).reshape(-1, len(x), self.sample.target.width)
        return Design(views, [basis(x) for basis in self.bases])


def read_sources(task: Rows, lineage: Sequence[AlignedSource], weighed: Sequence[int], seed: int) -> Views:
    """The sources at the places `weighed` get views of their own. The rows of all are pooled."""
    sample, encoder = task.sample(_SAMPLE_ROWS, seed), standardizer(task)
    shortlist, trees = [lineage[j] for j in weighed], min(max(_SEPARATE_TREES // (len(weighed) or 1), 8), 40)
    smooth = Smoother(encoder, sample, shortlist, trees, seed)
    shared = {j: s.rows.under(task.features, task.target).labelled() for j, s in enumerate(lineage) if s.rows}
    counts = np.array([len(shared.get(j, ())) for j in range(len(lineage))])
    sizes = np.maximum([source.model.rows or _USUAL_ROWS for source in lineage], counts)
    # Rows count by their part of the model's training set. With all of it, a lone tree adds nothing.
    by_rows = counts / sizes * [1 if source.model.kind == "tree" else 0.5 for source in lineage]
    pooled = np.flatnonzero(counts).tolist()
    row_bases = _row_bases(sample, [shared[j] for j in pooled], seed) if pooled else []

    def from_rows(places: list[int], trees: int) -> list[Credit]:
        shares = tuple((counts[places] / counts[places].sum()).tolist())
        parts = fit_shared_rows([shared[j] for j in places], row_bases, trees, seed)
        return [Credit(part, tuple(places), shares) for part in parts]

    found: list[tuple[Kind, float, float, list[Credit]]] = []
    for j, source in zip(weighed, shortlist, strict=True):
        if by_rows[j] < 1:
            pair = [Credit(part, (j,)) for part in (source.predictor, smooth(source))]
            found.append(("tree" if source.model.kind == "tree" else "model", sizes[j], 1 - by_rows[j], pair))
        if by_rows[j] > 0:
            found.append(("rows", sizes[j], by_rows[j], from_rows([j], trees)))
    mixed = _mixed_rows(sample.x, seed)
    agreement = _agreement([a(mixed) + b(mixed) for *_, (a, b) in found], [item[2] for item in found])
    if pooled:
        size = float(np.average(sizes, weights=by_rows))
        found.append(("pool", size, by_rows.sum(), from_rows(pooled, _POOLED_TREES)))

    bases = make_bases(task, encoder)
    if shortlist and not task.classes:
        importance = np.mean([_importance(source, sample) for source in shortlist], axis=0)
        scale = np.sqrt(1 - _GUIDANCE + _GUIDANCE * importance * len(importance))
        bases.append(replace(bases[0], scale=bases[0].scale * scale[bases[0].features]))
    kinds, numbers = tuple(item[0] for item in found), np.array([item[1:3] for item in found]).reshape(-1, 2)
    predictors = Predictors(kinds, numbers[:, 0], numbers[:, 1], agreement, len(task.features) or 1)
    return Views(sample, predictors, [part for *_, pair in found for part in pair], bases)


def _row_bases(sample: Rows, shared: list[Rows], seed: int) -> list[Basis]:
    """Bases that span the task's rows and the sources'. All the models of rows share them."""
    quota = -(-_REFERENCE_ROWS // len(shared))
    x = np.vstack([sample.x, *(rows.sample(quota, seed).x for rows in shared)])
    reference = Rows(sample.features, sample.target, x, sample.target.unlabelled(len(x)))
    return make_bases(reference, standardizer(reference))


def _mixed_rows(x: Floats, seed: int) -> Floats:
    """Made-up rows, each with the columns of two real ones. A few real rows would show agreement poorly."""
    rng = np.random.default_rng(seed)
    first, second = x[rng.integers(len(x), size=(2, _MIXED_ROWS))]
    return np.asarray(np.where(rng.random(first.shape) < 0.5, first, second))


def _agreement(predictions: Sequence[Floats], portions: Sequence[float]) -> float:
    """Sources that have learned nothing disagree with one another, which takes no label to see.

    A predictor's agreement with itself counts as a half, so a lone source is given the benefit of the doubt.
    """
    if not predictions:
        return 0.0
    centred = [(values - values.mean(axis=0)).ravel() for values in predictions]
    units = np.array([values / (np.linalg.norm(values) or 1) for values in centred])
    correlations = units @ units.T
    np.fill_diagonal(correlations, 0.5)
    return float(np.average(correlations, weights=np.outer(portions, portions)))


def _importance(source: AlignedSource, sample: Rows) -> Floats:
    """The share of the source's importance that each of the task's features has."""
    shares = feature_importance(source.model, sample.under(source.model.features).x)
    columns = source.mapping.columns
    return np.bincount(columns[columns >= 0], shares[columns >= 0], len(sample.features)).astype(np.float64)
