"""Convert between the builder's description of a model and the record that the service predicts with."""

from dataclasses import asdict
from typing import Any

import numpy as np

from app.formats.limits import Limits
from core.data.follow_up import Baseline
from core.data.schema import UNMATCHED, Feature, value_key
from core.data.target import Classes, empty_target
from core.predictors.scores import Curve
from core.sources.ensemble import Precision, TreeEnsemble
from core.sources.linear import Factor, LinearScore
from core.sources.model import AnyMember, SourceModel
from core.trees.nodes import LEAF, Nodes, average_leaves_upward, sum_leaves_upward
from core.trees.surrogates import Surrogate
from treegraft_models import description, document
from treegraft_models.builder import build
from treegraft_models.description import NODE, UNSTATED, Description, Trees, arrays_of
from treegraft_models.model import Model
from treegraft_models.scores import Json

_FEATURE_NUMBERS = ("min", "max", "typical", "missing_value")
_LEAST_COVER = 1e-30
_EMPTY_LEAF = 1e-9  # The cover of a leaf that no row reached, as a share of the mean leaf's.


def describe(model: Model, limits: Limits) -> Description:
    """Validate a model within the service's limits, and by its rule for when two categories are one."""
    return build(model, value_key, lambda limit, count: limits.check(limit, count, "The model"))


def to_source_model(described: Description) -> SourceModel:
    header = described["header"]
    classes, outputs = tuple(header.get("classes", ())), None
    if "outputs" in header:
        places = {value_key(value): place for place, value in enumerate(classes)}
        outputs = tuple(
            UNMATCHED if value is None else places[value_key(value)] for value in header["outputs"]
        )
    return SourceModel.of(
        tuple(map(_to_feature, header["features"])),
        Classes(classes) if classes else empty_target(header["target"]),
        *(_to_member(member, header["precision"]) for member in described["members"]),
        rows=header.get("rows"),
        outputs=outputs,
        surrogate=header.get("surrogate", {}).get("mean_difference"),
        baseline=_to_baseline(header["baseline"]) if "baseline" in header else None,
    )


def _to_baseline(points: list[Json]) -> Baseline:
    times, survivals = np.array([(point["time"], point["survival"]) for point in points], np.float64).T.copy()
    return Baseline(times, -np.log(survivals))


def _to_feature(item: Json) -> Feature:
    coded = item["type"] == "category" and item.get("coded", False)
    if item["type"] == "category" and not coded:
        return Feature(item["name"], "category", tuple(item["categories"]))
    numbers: Json = {key: item.get(key) for key in _FEATURE_NUMBERS}
    return Feature(item["name"], "number", coded=coded, **numbers)


def _to_member(member: description.Member, precision: Precision) -> AnyMember:
    base, trees = np.array(member["base"]), member["trees"]
    curves = tuple(Curve(np.array(x), np.array(y)) for x, y in member["calibration"])
    shared: dict[str, Any] = {"link": member["link"], "calibration": curves, "weight": member["weight"]}
    if trees is None:
        terms = tuple(tuple(Factor(**factor) for factor in term) for term, _ in member["terms"])
        coefficients = np.array([weights for _, weights in member["terms"]]).reshape(-1, len(base))
        return LinearScore(terms, coefficients, base, **shared)

    shared["surrogates"] = tuple(Surrogate(*fields) for fields in trees["surrogates"])
    table, at_leaves = arrays_of(trees)
    leaves = table["feature"] == LEAF
    if trees["counted"]:
        return TreeEnsemble.from_counts(*_to_nodes(trees, table, at_leaves), precision, **shared)
    cover = table["cover"][leaves]
    has_cover = bool((reached := cover >= _LEAST_COVER).any())
    cover[~reached] = max(_EMPTY_LEAF * cover.mean(), _LEAST_COVER) if has_cover else 1
    nodes, _ = _to_nodes(trees, table, cover[:, None])
    values = np.zeros((len(table), at_leaves.shape[1]))
    values[leaves] = at_leaves
    shared |= {"combine": trees["combine"], "has_cover": has_cover}
    if trees["outputs"] is not None:
        shared["outputs"] = np.array(trees["outputs"], np.int32)
    known = base.any() or "outputs" in shared
    return TreeEnsemble(
        nodes, average_leaves_upward(nodes, values), precision, base=base if known else None, **shared
    )


def _to_nodes(trees: Trees, table: Any, at_leaves: Any) -> tuple[Nodes, Any]:
    """The nodes, and for each the sums over its leaves of `at_leaves`, whose rows add up to the cover."""
    feature, threshold, left, right = (table[key].copy() for key in ("feature", "threshold", "left", "right"))
    roots, sums = np.array(trees["roots"], np.int32), np.zeros((len(table), at_leaves.shape[1]))
    sums[feature == LEAF] = at_leaves
    sum_leaves_upward(roots, left, right, sums)
    cover, side = sums.sum(axis=1), table["missing_left"]
    missing_left = np.where(side == UNSTATED, cover[left] > cover[right], side == 1)
    sets = np.insert(table["codes_end"], 0, 0), np.array(trees["codes"], np.int32)
    return Nodes(roots, feature, threshold, left, right, missing_left, *sets, cover), sums


def write_document(model: SourceModel) -> Json:
    # Ends of `between` are held for float64 values, so beside a linear score thresholds are written so too.
    rounds = all(isinstance(one, TreeEnsemble) and one.precision == "float32" for one in model.members)
    header: Json = {"precision": "float32" if rounds else "float64"}
    header["features"] = [write_feature(feature) for feature in model.features]
    header |= (
        {"classes": list(model.classes)} if model.target.kind == "classes" else {"target": model.target.kind}
    )
    if model.baseline:
        # Rounding to 15 digits gives back a survival as it was typed.
        points = zip(model.baseline.times.tolist(), np.exp(-model.baseline.hazards), strict=True)
        header["baseline"] = [{"time": time, "survival": float(f"{left:.15g}")} for time, left in points]
    if model.rows is not None:
        header["rows"] = int(model.rows) if model.rows % 1 == 0 else model.rows
    if model.outputs is not None:
        header["outputs"] = [None if k == UNMATCHED else model.classes[k] for k in model.outputs]
    if model.surrogate is not None:
        header["surrogate"] = {"mean_difference": model.surrogate}
    return document.write({"header": header, "members": [_describe(one, rounds) for one in model.members]})


def write_feature(feature: Feature) -> Json:
    written: Json = {"name": feature.name, "type": feature.type}
    if feature.type == "category":
        return written | {"categories": list(feature.categories)}
    if feature.coded:
        written |= {"type": "category", "categories": [], "coded": True}
    return written | {key: n for key in _FEATURE_NUMBERS if (n := getattr(feature, key)) is not None}


def _describe(member: AnyMember, rounds: bool) -> description.Member:
    curves = [(x.tolist(), y.tolist()) for x, y in member.calibration]
    described = description.Member(
        base=[], trees=None, terms=[], link=member.link, calibration=curves, weight=member.weight
    )
    if isinstance(member, LinearScore):
        terms = [list(map(asdict, term)) for term in member.terms]
        described["base"] = member.intercept.tolist()
        described["terms"] = list(zip(terms, member.coefficients.tolist(), strict=True))
    elif isinstance(member, TreeEnsemble):
        described["base"] = [] if member.base is None else member.base.tolist()
        described["trees"] = _describe_trees(member if rounds else member.as_float64())
    return described


def _describe_trees(trees: TreeEnsemble) -> Trees:
    nodes = trees.nodes
    table = np.rec.fromarrays([*nodes[1:6], nodes.set_start[1:], nodes.cover * trees.has_cover], NODE)
    return {
        "roots": nodes.roots.tolist(),
        "nodes": table,
        "codes": nodes.set_codes.tolist(),
        "values": (trees.values if trees.counts is None else trees.counts)[nodes.feature == LEAF],
        "outputs": None if trees.outputs is None else trees.outputs.tolist(),
        "surrogates": [(s.node, s.feature, s.threshold, s.codes, s.goes_left) for s in trees.surrogates],
        "counted": trees.counts is not None,
        "combine": trees.combine,
    }
