"""Read the sources as views: predictions, and smoother versions of them. No label of the task is read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from core.data.rows import Rows
from core.data.schema import Feature
from core.data.target import Target, move_outputs
from core.methods.auto import smoothing
from core.methods.auto.bases import Basis, directions, make_bases, splines, standardizer, value_ranges
from core.methods.auto.learners import fit_shared_rows
from core.methods.auto.regression import Design
from core.methods.auto.weighting import Kind, Predictors
from core.numerics.arrays import Floats
from core.predictors.parts import Chain, Credit, Linear, Part, Sum
from core.sources.alignment import AlignedSource
from core.sources.importance import feature_importance
from core.trees.graft import graft
from core.trees.nodes import Forest

_SAMPLE_ROWS, _MIXED_ROWS, _REFERENCE_ROWS = 500, 200, 3000
_USUAL_ROWS = 500  # training rows, for a model that does not say
_SEPARATE_TREES, _POOLED_TREES = 120, 120  # for all the sources that need some, and for their pooled rows
_GUIDANCE = 0.85  # the part of a basis's variance that follows the sources' feature importance


@dataclass(frozen=True, eq=False)
class Views:
    """The functions of a row that the task's labels will weigh, under a model's schema."""

    features: tuple[Feature, ...]
    target: Target
    predictors: Predictors
    parts: list[Credit]  # two for each predictor, credited to sources by their places in the lineage
    bases: list[Basis]  # for what the sources miss

    def design(self, x: Floats) -> Design:
        views = np.array([part(x) for part in self.parts]).reshape(len(self.parts), len(x), self.target.width)
        return Design(views, [basis(x) for basis in self.bases])


def read_sources(task: Rows, lineage: Sequence[AlignedSource], weighed: Sequence[int], seed: int) -> Views:
    """The sources at the places `weighed` get views of their own. The rows of all are pooled."""
    reader = _Reader(task, lineage, weighed, seed)
    shared = np.array([len(reader.rows.get(place, ())) for place in range(len(lineage))])
    sizes = np.maximum([source.model.rows or _USUAL_ROWS for source in lineage], shared)
    # Rows count by their part of the model's training set. With all of it, a lone tree adds nothing.
    by_rows = shared / sizes * [1 if source.model.kind == "tree" else 0.5 for source in lineage]
    found: list[tuple[Kind, float, float, list[Credit]]] = []
    for place in weighed:
        source = lineage[place]
        if by_rows[place] < 1:
            pair = [Credit(part, (place,)) for part in (source.predictor, reader.smoothed(source))]
            found.append(
                ("tree" if source.model.kind == "tree" else "model", sizes[place], 1 - by_rows[place], pair)
            )
        if by_rows[place] > 0:
            found.append(("rows", sizes[place], by_rows[place], reader.from_rows([place], reader.trees_each)))
    mixed = _mixed_rows(reader.sample.x, seed)
    agreement = _agreement([a(mixed) + b(mixed) for *_, (a, b) in found], [item[2] for item in found])
    if reader.rows:
        pair = reader.from_rows(list(reader.rows), _POOLED_TREES)
        found.append(("pool", float(np.average(sizes, weights=by_rows)), by_rows.sum(), pair))

    bases = make_bases(task, reader.encoder)
    if weighed:
        importance = np.mean([_importance(lineage[place], reader.sample) for place in weighed], axis=0)
        scale = np.sqrt(1 - _GUIDANCE + _GUIDANCE * importance * len(importance))
        bases.append(replace(bases[0], scale=bases[0].scale * scale[bases[0].features]))
    kinds, numbers = tuple(item[0] for item in found), np.array([item[1:3] for item in found]).reshape(-1, 2)
    predictors = Predictors(kinds, numbers[:, 0], numbers[:, 1], agreement)
    return Views(task.features, task.target, predictors, [part for *_, pair in found for part in pair], bases)


class _Reader:
    """Makes views that share their bases, so that a model evaluates each basis once."""

    def __init__(
        self, task: Rows, lineage: Sequence[AlignedSource], weighed: Sequence[int], seed: int
    ) -> None:
        self.encoder, self.sample, self._seed = standardizer(task), task.sample(_SAMPLE_ROWS, seed), seed
        self.trees_each = max(min(_SEPARATE_TREES // max(len(weighed), 1), 40), 8)
        encoder, ends = self.encoder, value_ranges(self.encoder, task.x)
        models = [(lineage[place].model.trees, lineage[place].mapping) for place in weighed]
        if trees := [graft(model.exact_nodes, mapping) for model, mapping in models if model]:
            encoder, ends = smoothing.with_thresholds(encoder, ends, trees)
        self._splines = splines(encoder, ends)
        shared = {
            place: s.rows.under(task.features, task.target) for place, s in enumerate(lineage) if s.rows
        }
        self.rows = {place: labelled for place, rows in shared.items() if (labelled := rows.labelled())}
        self._row_bases = []
        if self.rows:
            quota = -(-_REFERENCE_ROWS // len(self.rows))
            x = np.vstack([self.sample.x, *(rows.sample(quota, seed).x for rows in self.rows.values())])
            reference = Rows(task.features, task.target, x, task.target.unlabelled(len(x)))
            encoder = standardizer(reference)
            self._row_bases = make_bases(reference, encoder) + [directions(encoder)] * bool(task.classes)

    def centred(self, part: Part) -> Floats:
        predictions = part(self.sample.x)
        return np.asarray(predictions - predictions.mean(axis=0))

    def from_rows(self, places: list[int], trees: int) -> list[Credit]:
        sources = [self.rows[place] for place in places]
        shares = np.array([len(rows) for rows in sources]) / sum(map(len, sources))
        parts = fit_shared_rows(sources, self._row_bases, trees, self._seed)
        return [Credit(part, tuple(places), tuple(shares.tolist())) for part in parts]

    def smoothed(self, source: AlignedSource) -> Part:
        """A sum of one effect for each feature, or for a lone tree also the tree with blurred thresholds."""
        model, width = source.model, self.sample.target.width
        if source.forest:
            effects = smoothing.additive(source.forest, model.node_rows, self._splines)
            if model.kind != "tree":
                return effects
            blurred = smoothing.blurred(source.forest, self.encoder, self.trees_each, self._seed)
            return Sum((effects, blurred), (0.75, 0.3), np.zeros(width))
        if model.trees:
            forest = Forest(graft(model.trees.exact_nodes, source.mapping), model.trees.values)
            scores = smoothing.additive(forest, model.node_rows, self._splines)
        elif model.linear:
            scores = model.linear.scorer(model.features, source.mapping, source.typical)
        else:
            return Sum((), (), np.zeros(width))
        # Scores go on ranking rows where probabilities saturate. They are scaled to move as far as those.
        assert isinstance(scores, Chain)
        *basis, last = scores.parts
        assert isinstance(last, Linear)
        weights = last.weights
        if model.classes:
            weights = np.hstack([-weights, weights]) if weights.shape[1] < len(source.outputs) else weights
            weights = weights - weights.mean(axis=1, keepdims=True)
        weights = move_outputs(weights, source.outputs, width)
        own, wanted = (
            np.linalg.norm(self.centred(part))
            for part in (Chain((*basis, Linear(weights, np.zeros(width)))), source.predictor)
        )
        return Chain((*basis, Linear(weights * (wanted / own if own else 0), np.zeros(width))))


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
