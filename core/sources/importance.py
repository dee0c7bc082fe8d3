"""How much a source's model relies on each feature: its share of the variance of the model's scores."""

from collections.abc import Sequence

import numpy as np

from core.data.schema import Feature
from core.numerics.arrays import Floats, Ints, compiled
from core.predictors.parts import Chain
from core.sources.ensemble import TreeEnsemble
from core.sources.linear import LinearScore
from core.sources.model import SourceModel
from core.trees.graft import identity_mapping

_SPREAD_ROWS = 20


def feature_importance(model: SourceModel, sample: Floats | None = None) -> Floats:
    """Shares that sum to 1, or are all 0 for a constant model.

    Trees know how their training rows varied. A linear score does not, so it needs a `sample`: rows under
    its own features, with NaN where the values are unknown.
    """
    total = np.zeros(len(model.features))
    for member in model.members:
        if isinstance(member, TreeEnsemble):
            nodes = member.nodes
            variances = _split_gains(
                nodes.feature, nodes.left, nodes.right, nodes.cover, member.values, len(total)
            )
        else:
            assert sample is not None
            variances = _term_variances(member, model.features, sample)
        total += member.weight * variances / (variances.sum() or 1)
    return total / (total.sum() or 1)


@compiled
def _split_gains(feature: Ints, left: Ints, right: Ints, cover: Floats, values: Floats, width: int) -> Floats:
    """The variance that each feature's splits explain, which is scikit-learn's mean decrease in impurity."""
    gains = np.zeros(width)
    for node in range(len(feature)):
        if feature[node] >= 0:
            weight = cover[left[node]] * cover[right[node]] / cover[node]
            for k in range(values.shape[1]):
                gains[feature[node]] += weight * (values[left[node], k] - values[right[node], k]) ** 2
    return gains


def _term_variances(score: LinearScore, features: Sequence[Feature], x: Floats) -> Floats:
    """The variance of the sum of each feature's terms. One whose values are unknown gets the others' mean."""
    x = np.resize(x, (max(len(x), _SPREAD_ROWS), len(features)))
    for column in np.flatnonzero(np.isnan(x).all(axis=0)).tolist():
        feature = features[column]
        if feature.categories:
            x[:, column] = np.arange(len(x)) % len(feature.categories)
        elif feature.min is not None and feature.max is not None:
            # Most values lie well within a range, so take its middle two thirds.
            x[:, column] = feature.min + (feature.max - feature.min) * np.linspace(1 / 6, 5 / 6, len(x))
    scorer = score.scorer(features, identity_mapping(features), np.fmin.reduce(x))
    terms = Chain(scorer.parts[:-1])(x)
    places: dict[int, list[int]] = {}
    for place, term in enumerate(score.terms):
        for index in {factor.feature for factor in term}:
            places.setdefault(index, []).append(place)
    variances, used = np.zeros(len(features)), score.used_features
    for index, own in places.items():
        variances[index] = (terms[:, own] @ score.coefficients[own]).var(axis=0).sum()
    unknown = np.asarray(np.isnan(x[:, used]).all(axis=0))
    variances[used[unknown]] = 1 if unknown.all() else variances[used[~unknown]].mean()
    return variances
