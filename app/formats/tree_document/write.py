"""Write a source's model as a treegraft/2 document."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from itertools import repeat
from typing import Any

import numpy as np

from core.data.schema import UNMATCHED, Feature
from core.numerics.arrays import Flags
from core.sources.ensemble import TreeEnsemble
from core.sources.linear import Factor, LinearScore
from core.sources.model import SourceModel
from core.trees.nodes import LEAF
from treegraft_models.documents import Json, Score, Tree, leaf, write_scores

_SIDES = {True: "left", False: "right"}


def write_document(model: SourceModel, encode: Callable[[list[Json]], Any] = list) -> Json:
    """`encode` is given each tree's nodes in turn. If it makes JSON of them, they are never all in memory."""
    # The ends of `between` are stored for float64 values, so beside a linear score thresholds must be too.
    rounds = all(isinstance(one, TreeEnsemble) and one.precision == "float32" for one in model.members)
    document: Json = {"format": "treegraft/2", "precision": "float32" if rounds else "float64"}
    document["features"] = [write_feature(feature) for feature in model.features]
    kind = model.target.kind
    document |= {"classes": list(model.classes)} if kind == "classes" else {"target": kind}
    if model.rows is not None:
        document["rows"] = int(model.rows) if model.rows % 1 == 0 else model.rows
    if model.outputs is not None:
        document["outputs"] = [None if k == UNMATCHED else model.classes[k] for k in model.outputs]
    if model.surrogate is not None:
        document["surrogate"] = {"mean_difference": model.surrogate}
    if model.baseline:  # Rounding to 15 digits gives back a survival as it was typed.
        points = zip(model.baseline.times.tolist(), np.exp(-model.baseline.hazards), strict=True)
        document["baseline"] = [{"time": time, "survival": float(f"{left:.15g}")} for time, left in points]

    scores = []
    for member in model.members:
        curves = [{"x": x.tolist(), "y": y.tolist()} for x, y in member.calibration]
        shared: Json = {"link": member.link, "calibration": curves, "weight": member.weight}
        if isinstance(member, LinearScore):
            factors = (_term(term, model.features) for term in member.terms)
            terms = list(zip(factors, member.coefficients.tolist(), strict=True))
            scores.append(Score(member.intercept.tolist(), terms=terms, **shared))
        elif isinstance(member, TreeEnsemble):
            base = [] if member.base is None else member.base.tolist()
            nodes = map(encode, _trees(member if rounds else member.as_float64(), model.features))
            outputs = repeat(None) if member.outputs is None else member.outputs.tolist()
            scores.append(Score(base, list(map(Tree, nodes, outputs)), combine=member.combine, **shared))
    return write_scores(document, scores)


def write_feature(feature: Feature) -> Json:
    written: Json = {"name": feature.name, "type": feature.type}
    if feature.type == "category":
        return written | {"categories": list(feature.categories)}
    if feature.coded:
        written |= {"type": "category", "categories": [], "coded": True}
    numbers = {key: getattr(feature, key) for key in ("min", "max", "typical", "missing_value")}
    return written | {key: number for key, number in numbers.items() if number is not None}


def _term(factors: Sequence[Factor], features: Sequence[Feature]) -> Json:
    factor, feature = factors[0], features[factors[0].feature]
    written = {f.name: value for f in fields(factor) if (value := getattr(factor, f.name)) != f.default}
    written["feature"] = feature.name
    if "categories" in written:
        named = [feature.categories[code] for code in written.pop("categories")]
        written |= {"category": named[0]} if len(named) == 1 else {"categories": named}
    if "between" in written:
        written["between"] = list(written["between"])
    return written | ({"times": _term(factors[1:], features)} if factors[1:] else {})


def _test(feature: Feature, threshold: float, codes: Sequence[int]) -> Json:
    if math.isnan(threshold):
        return {"feature": feature.name, "categories": [feature.categories[code] for code in codes]}
    return {"feature": feature.name, "threshold": threshold if threshold < math.inf else None}


def _trees(trees: TreeEnsemble, features: Sequence[Feature]) -> Iterator[list[Json]]:
    """Yield each tree's nodes."""
    is_leaf = trees.nodes.feature == LEAF
    splits, leaves = _splits(trees, features), _leaves(trees, is_leaf)
    for flags in np.split(is_leaf, trees.nodes.roots[1:]):
        yield [next(leaves if flag else splits) for flag in flags.tolist()]


def _splits(trees: TreeEnsemble, features: Sequence[Feature]) -> Iterator[Json]:
    surrogates = defaultdict(list)
    for one in trees.surrogates:
        test = _test(features[one.feature], one.threshold, one.codes)
        surrogates[one.node].append(test | {"goes": _SIDES[one.goes_left]})
    nodes = trees.nodes
    places, root = np.flatnonzero(nodes.feature != LEAF), np.repeat(nodes.roots, nodes.tree_sizes)
    arrays = nodes.feature, nodes.threshold, nodes.missing_left, nodes.left - root, nodes.right - root
    rows = zip(places.tolist(), *(array[places].tolist() for array in arrays), strict=True)
    for node, column, threshold, missing_left, left, right in rows:
        split = _test(features[column], threshold, nodes.codes(node) if math.isnan(threshold) else ())
        if node in surrogates:
            split["surrogates"] = surrogates[node]
        split["missing"], split["left"], split["right"] = _SIDES[missing_left], left, right
        yield split


def _leaves(trees: TreeEnsemble, is_leaf: Flags) -> Iterator[Json]:
    if trees.counts is not None:
        counts = trees.counts[is_leaf]
        return ({"counts": row.tolist()} for row in (counts if (counts % 1).any() else counts.astype(int)))
    covers = trees.nodes.cover[is_leaf].tolist() if trees.has_cover else repeat(None)
    return map(leaf, map(np.ndarray.tolist, trees.values[is_leaf]), covers)


def text_length(model: SourceModel) -> int:
    """At most how many characters its document spends on repeating names and categories."""
    tests, categories = np.zeros((2, len(model.features)), int)
    for member in model.members:
        if isinstance(member, LinearScore):
            listed = [(factor.feature, factor.categories or ()) for factor in member.factors]
        else:
            listed, columns = [(one.feature, one.codes) for one in member.surrogates], member.nodes.feature
            tests += np.bincount(columns[columns != LEAF], minlength=len(tests))
            categories += np.bincount(columns[member.nodes.set_owners], minlength=len(tests))
        for column, codes in listed:
            tests[column] += 1
            categories[column] += len(codes)
    longest = [max(map(len, map(str, feature.categories)), default=0) for feature in model.features]
    return int(tests @ [len(feature.name) for feature in model.features] + categories @ longest)
