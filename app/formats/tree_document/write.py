"""Write a model as a treegraft/2 document."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from app.formats.tree_document.header import FEATURE_NUMBERS
from core.data.schema import UNMATCHED, Feature
from core.numerics.arrays import Floats, Ints
from core.sources.ensemble import TreeEnsemble
from core.sources.linear import Factor, LinearScore, Term
from core.sources.member import Member
from core.sources.model import SourceModel

Json = dict[str, Any]


def write_document(model: SourceModel) -> Json:
    # Ends of `between` are held for float64 values, so beside a linear score thresholds are written so too.
    rounds = all(isinstance(m, TreeEnsemble) and m.precision == "float32" for m in model.members)
    document: Json = {"format": "treegraft/2"}
    document["precision"] = "float32" if rounds else "float64"
    document["features"] = [write_feature(feature) for feature in model.features]
    document |= {"classes": list(model.classes)} if model.classes else {"target": "quantity"}
    if model.rows is not None:
        document["rows"] = int(model.rows) if model.rows % 1 == 0 else model.rows
    if model.outputs is not None:
        document["outputs"] = [None if k == UNMATCHED else model.classes[k] for k in model.outputs]
    bodies = [_write_member(member, model.features, exact=not rounds) for member in model.members]
    if len(bodies) == 1:
        return document | bodies[0]
    return document | {"mean": [b | {"weight": m.weight} for b, m in zip(bodies, model.members, strict=True)]}


def write_feature(feature: Feature) -> Json:
    written: Json = {"name": feature.name, "type": feature.type}
    if feature.type == "category":
        return written | {"categories": list(feature.categories)}
    if feature.coded:
        written |= {"type": "category", "categories": [], "coded": True}
    return written | {key: n for key in FEATURE_NUMBERS if (n := getattr(feature, key)) is not None}


def _write_member(model: Member, features: Sequence[Feature], exact: bool) -> Json:
    assert isinstance(model, LinearScore | TreeEnsemble)
    if isinstance(model, LinearScore):
        pairs = zip(model.terms, _outputs(model.coefficients), strict=True)
        terms = [_write_term(term, features) | {"coefficient": value} for term, value in pairs]
        body: Json = {"linear": {"intercept": _outputs(model.intercept[None])[0], "terms": terms}}
    else:
        body = {"trees": _write_trees(model.as_float64() if exact else model, features)}
        if model.combine != "mean":
            body["combine"] = model.combine
        if model.base is not None:
            body["base"] = _outputs(model.base[None])[0]
    if model.link != "identity" or isinstance(model, LinearScore):
        body["link"] = model.link
    if model.calibration:
        body["calibration"] = [{"x": x.tolist(), "y": y.tolist()} for x, y in model.calibration]
    return body


def _outputs(values: Floats) -> list[Any]:
    """An output for each row: one number stands alone."""
    return list((values[:, 0] if values.shape[1] == 1 else values).tolist())


def _write_term(term: Term, features: Sequence[Feature]) -> Json:
    written: Json = {}
    for factor in reversed(term):
        written = _write_factor(factor, features[factor.feature]) | ({"times": written} if written else {})
    return written


def _write_factor(factor: Factor, feature: Feature) -> Json:
    written: Json = {"feature": feature.name}
    if factor.categories is not None:
        named = [feature.categories[code] for code in factor.categories]
        written |= {"category": named[0]} if len(named) == 1 else {"categories": named}
    if factor.between is not None:
        written["between"] = list(factor.between)
    plain = Factor(factor.feature)
    for key in ("is_missing", "offset", "log", "center", "power", "missing", "if_missing"):
        if getattr(factor, key) != getattr(plain, key):
            written[key] = getattr(factor, key)
    return written


def _write_trees(model: TreeEnsemble, features: Sequence[Feature]) -> list[Json]:
    nodes = model.nodes
    columns, thresholds = nodes.feature.tolist(), nodes.threshold.tolist()
    left, right, missing_left = nodes.left.tolist(), nodes.right.tolist(), nodes.missing_left.tolist()
    set_start, set_codes = nodes.set_start.tolist(), nodes.set_codes.tolist()
    surrogates: dict[int, list[Json]] = {}
    for s in model.surrogates:
        test = _write_test(features[s.feature], s.threshold, s.codes)
        surrogates.setdefault(s.node, []).append(test | {"goes": "left" if s.goes_left else "right"})

    def write_split(node: int, root: int) -> Json:
        codes = set_codes[set_start[node] : set_start[node + 1]]
        written = _write_test(features[columns[node]], thresholds[node], codes)
        if node in surrogates:
            written["surrogates"] = surrogates[node]
        written["missing"] = "left" if missing_left[node] else "right"
        written["left"], written["right"] = left[node] - root, right[node] - root
        return written

    def write_tree(root: int, end: int) -> Json:
        leaves, head = _write_leaves(model, root + np.flatnonzero(nodes.left[root:end] < 0))
        leaves.reverse()
        return head | {
            "nodes": [leaves.pop() if left[n] < 0 else write_split(n, root) for n in range(root, end)]
        }

    roots = nodes.roots.tolist()
    return list(map(write_tree, roots, [*roots[1:], len(left)]))


def _write_test(feature: Feature, threshold: float, codes: Sequence[int]) -> Json:
    if math.isnan(threshold):
        return {"feature": feature.name, "categories": [feature.categories[code] for code in codes]}
    return {"feature": feature.name, "threshold": threshold if threshold < math.inf else None}


def _write_leaves(model: TreeEnsemble, leaves: Ints) -> tuple[list[Json], Json]:
    """The leaves of one tree, and its `output` if they concern one class of several."""
    if model.counts is not None:
        counts = model.counts[leaves]
        return [
            {"counts": row} for row in (counts if (counts % 1).any() else counts.astype(int)).tolist()
        ], {}
    values, head = model.values[leaves], {}
    if (
        values.shape[1] > 1
        and model.combine == "sum"
        and len(used := np.flatnonzero(values.any(axis=0))) == 1
    ):
        values, head = values[:, used], {"output": int(used[0])}
    if not model.has_cover:
        return [{"value": value} for value in _outputs(values)], head
    pairs = zip(_outputs(values), model.nodes.cover[leaves].tolist(), strict=True)
    return [{"value": value, "cover": cover} for value, cover in pairs], head
