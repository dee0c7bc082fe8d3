"""The stored form of a trained model and its parts."""

from dataclasses import dataclass
from typing import Any

from core.data.codecs import read_target, write_target
from core.data.container import Codec, Fields, plain_codec
from core.data.encoding import Encoder
from core.numerics.arrays import Floats
from core.predictors.intervals import Intervals
from core.predictors.model import Model
from core.predictors.parts import Chain, Clip, Credit, Kernel, Linear, Link, Sum, Trees
from core.predictors.scores import Blank, Curve, Factors, InverseLink, Products
from core.predictors.sites import BySite
from core.trees.nodes import Nodes


@dataclass(frozen=True)
class StoredNodes:
    """Nodes as they are stored: the rows of `counts` (nodes, any width) sum to the cover."""

    nodes: Nodes
    counts: Floats

    @classmethod
    def of(cls, nodes: Nodes) -> "StoredNodes":
        return cls(nodes, nodes.cover[:, None])


def _write_nodes(stored: StoredNodes) -> Fields:
    nodes = stored.nodes
    return {
        "roots": nodes.roots,
        "feature": nodes.feature,
        "threshold": nodes.threshold,
        "left": nodes.left,
        "right": nodes.right,
        "missing_left": nodes.missing_left,
        "set_start": nodes.set_start,
        "set_codes": nodes.set_codes,
        "counts": stored.counts,
    }


def _read_nodes(f: Fields) -> StoredNodes:
    """Where there are several columns of counts, `TreeEnsemble.from_counts` sums them."""
    splits = f["feature"], f["threshold"], f["left"], f["right"], f["missing_left"]
    return StoredNodes(
        Nodes(f["roots"], *splits, f["set_start"], f["set_codes"], f["counts"][:, 0]), f["counts"]
    )


def _write_model(m: Model) -> Fields:
    return {
        "features": m.features,
        "classes": write_target(m.target),
        "predictor": m.predictor,
        "calibration": m.calibration,
        "intervals": m.intervals,
    }


CODECS: list[Codec[Any]] = [
    Codec(
        "Model",
        Model,
        _write_model,
        lambda f: Model(
            f["features"], read_target(f["classes"]), f["predictor"], f["calibration"], f.get("intervals")
        ),
    ),
    Codec("Nodes", StoredNodes, _write_nodes, _read_nodes),
    Codec(
        "Trees",
        Trees,
        lambda p: {"nodes": StoredNodes.of(p.nodes), "values": p.values, "widths": p.widths},
        lambda f: Trees(f["nodes"].nodes, f["values"], f["widths"]),
    ),
    plain_codec("Encoder", Encoder, "columns", "codes", "pivot", "knee", "fill", "centre", "scale"),
    plain_codec("Kernel", Kernel, "points", "coefficients", "bias", "gamma"),
    plain_codec("Linear", Linear, "weights", "bias"),
    plain_codec("Link", Link, "function", "knee"),
    plain_codec("Chain", Chain, "parts"),
    plain_codec("Sum", Sum, "parts", "weights", "bias"),
    plain_codec("Credit", Credit, "part", "origins", "shares"),
    plain_codec("Factors", Factors, "columns", "kinds", "numbers", "set_start", "set_codes", "gaps"),
    plain_codec("Products", Products, "starts"),
    plain_codec("Blank", Blank, "missing_values"),
    plain_codec("Curve", Curve, "x", "y"),
    plain_codec("InverseLink", InverseLink, "link", "classes", "calibration"),
    Codec(
        "Intervals",
        Intervals,
        lambda i: {"errors": i.errors, "growth": i.growth, "lowest": i.lowest, "scale": i.scale},
        lambda f: Intervals(f["errors"], f["growth"], f.get("lowest"), f.get("scale")),
    ),
    plain_codec("Clip", Clip, "columns", "low", "high"),
    plain_codec("BySite", BySite, "column", "basis", "slopes", "levels"),
]
