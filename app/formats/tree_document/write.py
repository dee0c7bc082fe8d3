"""Write a source's model as a treegraft/2 document."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields
from itertools import pairwise

import numpy as np

from core.data.schema import UNMATCHED, Feature
from core.sources.ensemble import TreeEnsemble
from core.sources.linear import Factor, LinearScore
from core.sources.model import SourceModel
from core.trees.nodes import LEAF
from treegraft_models.documents import Json, Score, Tree, leaf, write_scores


def write_document(model: SourceModel) -> Json:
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
            trees = _trees(member if rounds else member.as_float64(), model.features)
            scores.append(Score(base, trees, combine=member.combine, **shared))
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


def _trees(trees: TreeEnsemble, features: Sequence[Feature]) -> list[Tree]:
    roots, columns, thresholds, lefts, rights, missing_left, starts, codes, covers = (
        array.tolist() for array in trees.nodes
    )
    values = (trees.values if trees.counts is None else trees.counts)[trees.nodes.feature == LEAF]
    is_whole = trees.counts is not None and not (values % 1).any()
    leaves = iter((values.astype(int) if is_whole else values).tolist())
    surrogates = defaultdict(list)
    for one in trees.surrogates:
        test = _test(features[one.feature], one.threshold, one.codes)
        surrogates[one.node].append(test | {"goes": "left" if one.goes_left else "right"})

    def write_node(node: int, root: int) -> Json:
        if columns[node] == LEAF and trees.counts is not None:
            return {"counts": next(leaves)}
        if columns[node] == LEAF:
            return leaf(next(leaves), covers[node] if trees.has_cover else None)
        split = _test(features[columns[node]], thresholds[node], codes[starts[node] : starts[node + 1]])
        if node in surrogates:
            split["surrogates"] = surrogates[node]
        split["missing"] = "left" if missing_left[node] else "right"
        split["left"], split["right"] = lefts[node] - root, rights[node] - root
        return split

    outputs = [None] * len(roots) if trees.outputs is None else trees.outputs.tolist()
    return [
        Tree([write_node(node, root) for node in range(root, end)], output)
        for (root, end), output in zip(pairwise([*roots, len(columns)]), outputs, strict=True)
    ]
