"""Read the sources as views: predictions, and smoother versions of them. No label of the task is read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from core.data.encoding import Encoder
from core.data.rows import Rows
from core.methods.auto.bases import FARTHEST, Basis, make_bases, standardizer
from core.methods.auto.distance import DistanceFromTask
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


class _Predictor(NamedTuple):
    """One entry of `Predictors`, with its two views."""

    kind: Kind
    size: float
    portion: float
    distance: float
    views: list[Credit]


def read_sources(task: Rows, lineage: Sequence[AlignedSource], weighed: Sequence[int], seed: int) -> Views:
    """The sources at the places `weighed` get views of their own. The rows of all are pooled."""
    sample, shortlist = task.sample(_SAMPLE_ROWS, seed), [lineage[j] for j in weighed]
    shared = {j: s.rows.under(task.features, task.target).labelled() for j, s in enumerate(lineage) if s.rows}
    counts = np.array([len(shared.get(j, ())) for j in range(len(lineage))])
    sizes = np.maximum([source.model.rows or _USUAL_ROWS for source in lineage], counts)
    # Rows count by their part of the model's training set. With all of it, a lone tree adds nothing.
    by_rows = counts / sizes * [1 if source.model.kind == "tree" else 0.5 for source in lineage]
    pooled = np.flatnonzero(counts).tolist()
    bases = make_bases(_reference(task, [shared[j] for j in pooled], seed))
    encoder, from_task = standardizer(task), DistanceFromTask(sample)
    smooth = Smoother(encoder, sample, shortlist)
    distances = [from_task.to_rows(shared[j]) if counts[j] else 0.0 for j in range(len(lineage))]

    def from_rows(places: list[int], trees: int) -> list[Credit]:
        shares = tuple((counts[places] / counts[places].sum()).tolist())
        parts = fit_shared_rows([shared[j] for j in places], bases, trees, seed)
        return [Credit(part, tuple(places), shares) for part in parts]

    found: list[_Predictor] = []
    for j, source in zip(weighed, shortlist, strict=True):
        if by_rows[j] < 1:
            pair = [Credit(part, (j,)) for part in (source.predictor, smooth(source))]
            found.append(
                _Predictor(source.model.kind, sizes[j], 1 - by_rows[j], from_task.to_model(source), pair)
            )
        if by_rows[j] > 0:
            pair = from_rows([j], min(max(_SEPARATE_TREES // len(weighed), 8), 40))
            found.append(_Predictor("rows", sizes[j], by_rows[j], distances[j], pair))
    agreement = _agreement(found, _mixed_rows(sample.x, seed), encoder) if found else 0.0
    if pooled:
        size, distance = np.average([sizes, distances], axis=1, weights=by_rows)
        found.append(_Predictor("pool", size, by_rows.sum(), distance, from_rows(pooled, _POOLED_TREES)))

    if shortlist and not task.classes:
        importance = np.mean([_importance(source, sample) for source in shortlist], axis=0)
        scale = np.sqrt(1 - _GUIDANCE + _GUIDANCE * importance * len(importance))
        bases = [*bases, replace(bases[0], scale=bases[0].scale * scale[bases[0].features])]
    numbers = np.array([(each.size, each.portion, each.distance) for each in found]).reshape(-1, 3).T
    kinds, features = tuple(each.kind for each in found), len(task.features) or 1
    predictors = Predictors(kinds, numbers[0], numbers[1], numbers[2], agreement, features)
    return Views(sample, predictors, [view for each in found for view in each.views], bases)


def _reference(task: Rows, shared: list[Rows], seed: int) -> Rows:
    """The task's rows and some of each source's, without labels. The bases span them all."""
    x = np.vstack([task.x, *(rows.sample(-(-_REFERENCE_ROWS // len(shared)), seed).x for rows in shared)])
    return Rows(task.features, task.target, x, task.target.unlabelled(len(x)))


def _mixed_rows(x: Floats, seed: int) -> Floats:
    """Made-up rows, each with the columns of two real ones. A few real rows would show agreement poorly."""
    rng = np.random.default_rng(seed)
    first, second = x[rng.integers(len(x), size=(2, _MIXED_ROWS))]
    return np.asarray(np.where(rng.random(first.shape) < 0.5, first, second))


def _agreement(predictors: Sequence[_Predictor], x: Floats, encoder: Encoder) -> float:
    """Sources that have learned nothing disagree with one another, which takes no label to see.

    Even those change in the same way toward unusual rows, so the correlations are partial ones, given how
    unusual a row is. A predictor's agreement with itself counts as a half, the benefit of the doubt.
    """
    given = np.column_stack([np.ones(len(x)), np.linalg.norm(encoder(x).clip(-FARTHEST, FARTHEST), axis=1)])
    predictions = np.array([each.views[0](x) + each.views[1](x) for each in predictors])
    predictions = predictions - predictions[:, :1]  # so that a constant is exactly 0
    residuals = (predictions - given @ (np.linalg.pinv(given) @ predictions)).reshape(len(predictors), -1)
    units = np.array([values / (np.linalg.norm(values) or 1) for values in residuals])
    correlations, portions = units @ units.T, [each.portion for each in predictors]
    np.fill_diagonal(correlations, 0.5)
    return float(np.average(correlations, weights=np.outer(portions, portions)))


def _importance(source: AlignedSource, sample: Rows) -> Floats:
    """The share of the source's importance that each of the task's features has."""
    shares = feature_importance(source.model, sample.under(source.model.features).x)
    columns = source.mapping.columns
    return np.bincount(columns[columns >= 0], shares[columns >= 0], len(sample.features)).astype(np.float64)
