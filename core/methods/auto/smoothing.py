"""Smoother versions of the sources' models, which often carry to another site better than the models do."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from core.data.disclosure import is_sparse
from core.data.encoding import Encoder, fit_encoder
from core.data.rows import Rows
from core.data.schema import Feature
from core.data.target import move_outputs
from core.methods.auto.bases import Basis, splines, value_ranges
from core.numerics.arrays import Floats, Ints
from core.predictors.parts import Chain, Clip, Linear, Part, Sum
from core.sources.alignment import AlignedSource
from core.sources.linear import Term
from core.trees.graft import graft
from core.trees.nodes import Forest, Nodes, join_nodes

_STEP_WIDTH = 1.8  # in standard deviations, on either side of a threshold
_FARTHEST_STEP = 2.0
_SHRINKAGE_ROWS = 20


class Smoother:
    """Its views share one basis, so that a model evaluates it once."""

    def __init__(self, encoder: Encoder, task: Rows, sources: Sequence[AlignedSource]) -> None:
        self._task = task
        ends = value_ranges(encoder, task.x)
        if trees := [graft(s.model.trees.exact_nodes, s.mapping) for s in sources if s.model.trees]:
            encoder, ends = _with_thresholds(encoder, ends, join_nodes(trees))
        self._splines = splines(encoder, ends)

    def __call__(self, source: AlignedSource) -> Part:
        """For trees, a sum of one effect for each feature. For a linear score, a more robust one."""
        model, zeros = source.model, np.zeros(self._task.target.width)
        if trees := model.trees:
            forest = Forest(graft(trees.exact_nodes, source.mapping), (model.forest or trees).values)
            scores = additive(forest, model.node_rows, self._splines)
        elif model.linear:
            scorer = model.linear.scorer(model.features, source.mapping, source.typical)
            scores = _compressed(scorer, model.linear.terms, self._task)
        else:
            return Sum((), (), zeros)
        # Scores go on ranking rows where probabilities saturate. They are scaled to move as far as those.
        *basis, last = scores.parts
        assert isinstance(last, Linear)
        weights = last.weights
        if model.classes:
            weights = np.hstack([-weights, weights]) if weights.shape[1] < len(source.outputs) else weights
            weights = weights - weights.mean(axis=1, keepdims=True)
        weights = move_outputs(weights, source.outputs, len(zeros))
        own = (Chain(tuple(basis))(self._task.x) @ weights).var(axis=0).sum()
        wanted = source.predictor(self._task.x).var(axis=0).sum()
        return Chain((*basis, Linear(weights * np.sqrt(wanted / own if own else 0), zeros)))


def _compressed(score: Chain, terms: Sequence[Term], task: Rows) -> Chain:
    """A linear score with the long tails of its terms compressed. Each keeps its standard deviation."""
    *first, last = score.parts
    values = Chain(tuple(first))(np.where(is_sparse(task.x), np.nan, task.x))
    encoder = fit_encoder([Feature("", "number")] * len(terms), values, standardize=True)
    # A category's indicator has no tail, and compressing it would only cost a logarithm in every prediction.
    has_tail = np.array([any(factor.reads_number for factor in term) for term in terms], bool)
    scale = np.where(has_tail & (encoder.scale > 0), encoder.scale * values.std(axis=0), 1)
    return Chain((*first, replace(encoder, knee=encoder.knee * has_tail, scale=scale), last))


def _with_thresholds(encoder: Encoder, ends: Floats, nodes: Nodes) -> tuple[Encoder, Floats]:
    """Give a scale to each number that is constant in the task, such as a word that its few rows lack.

    It is centred on the trees' median threshold, and 0 lies at one end of its range.
    """
    feature, threshold = nodes.feature, nodes.threshold
    known = (feature >= 0) & np.isfinite(threshold)
    order = np.lexsort((threshold[known], feature[known]))
    first, last = (np.searchsorted(feature[known][order], encoder.columns, s) for s in ("left", "right"))
    middle = np.append(threshold[known][order], 0)[(first + last) // 2]
    new = (encoder.scale == 0) & (last > first)
    scale = np.where(new, _FARTHEST_STEP / np.abs(middle).clip(1e-30), encoder.scale)
    zeroed = {name: np.where(new, 0, getattr(encoder, name)) for name in ("knee", "fill", "centre")}
    encoder = replace(encoder, pivot=np.where(new, middle, encoder.pivot), scale=scale, **zeroed)
    return encoder, np.where(new, [[-_FARTHEST_STEP], [_FARTHEST_STEP]], ends)


def additive(forest: Forest, rows: Floats | None, basis: Basis) -> Chain:
    """Every split as a smooth step that applies to all rows, weighted by the share of rows that it saw.

    A tree consults a feature only on some paths. Here the evidence of all its features adds up. `rows` are
    the training rows at each node, and `basis` is of splines.
    """
    (nodes, values), (encoder, clip) = forest, basis.part.parts
    assert isinstance(encoder, Encoder)
    assert isinstance(clip, Clip)
    roots = nodes.roots[np.searchsorted(nodes.roots, np.arange(len(values)), "right") - 1]
    weight = nodes.cover / nodes.cover[roots] / len(nodes.roots)
    if rows is not None:
        weight = weight * rows / (rows + _SHRINKAGE_ROWS)
    gains = weight[:, None] * (values[nodes.left] - values[nodes.right])
    slopes = np.zeros((len(clip.columns), values.shape[1]))

    splits, outputs, centres = _number_splits(nodes, encoder)
    first, count = np.searchsorted(clip.columns, outputs), np.bincount(clip.columns)[outputs]
    for piece in range(count.max(initial=0)):
        low, high = clip.low[first + piece], clip.high[first + piece]
        offsets = (centres.clip(-_FARTHEST_STEP, _FARTHEST_STEP) - np.array([low, high])) / _STEP_WIDTH
        at_low, at_high = np.sin(offsets.clip(-1, 1) * np.pi / 2) / 2
        np.add.at(slopes, first + piece, ((at_high - at_low) / (high - low))[:, None] * gains[splits])

    owners = np.repeat(np.arange(len(values)), np.diff(nodes.set_start))
    listed, outputs = _outputs_of(encoder, nodes.feature[owners], nodes.set_codes)
    effects = gains[owners[listed]] / encoder.scale[outputs, None]
    np.add.at(slopes, np.searchsorted(clip.columns, outputs), effects)
    return basis.linear(slopes / basis.scale[:, None])


def _number_splits(nodes: Nodes, encoder: Encoder) -> tuple[Ints, Ints, Floats]:
    """The splits on numbers that have a scale, each with its output of the encoder and encoded threshold."""
    splits = np.flatnonzero(np.isfinite(nodes.threshold))
    found, outputs = _outputs_of(encoder, nodes.feature[splits], np.full(len(splits), -1))
    splits = splits[found]
    arrays = {name: array[outputs] for name, array in vars(encoder).items()}
    each = replace(Encoder(**arrays), columns=np.arange(len(splits), dtype=np.int32))
    return splits, outputs, each(nodes.threshold[None, splits])[0]


def _outputs_of(encoder: Encoder, features: Ints, codes: Ints) -> tuple[Ints, Ints]:
    """Which of these pairs of a feature and a code the encoder has a scaled output for, and those outputs."""
    keys, wanted = (
        f.astype(np.int64) * 2**32 + c for f, c in ((encoder.columns, encoder.codes), (features, codes))
    )
    outputs = np.searchsorted(keys, wanted)
    found = np.flatnonzero(np.isin(wanted, keys[encoder.scale > 0]))
    return found, outputs[found]
