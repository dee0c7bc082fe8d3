"""The stored form of a trained model and its parts."""

from dataclasses import dataclass
from typing import Any

from core.data.codecs import read_target, write_target
from core.data.container import Codec, Fields
from core.data.encoding import Encoder
from core.numerics.arrays import Floats
from core.predictors.intervals import Intervals
from core.predictors.model import Model
from core.predictors.parts import Chain, Clip, Credit, Kernel, Linear, Link, Sum, Trees
from core.predictors.scores import Blank, Curve, Factors, InverseLink, Products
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
    } | ({} if m.intervals is None else {"intervals": m.intervals})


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
    Codec(
        "Encoder",
        Encoder,
        lambda p: {
            "columns": p.columns,
            "codes": p.codes,
            "pivot": p.pivot,
            "knee": p.knee,
            "fill": p.fill,
            "centre": p.centre,
            "scale": p.scale,
        },
        lambda f: Encoder(
            f["columns"], f["codes"], f["pivot"], f["knee"], f["fill"], f["centre"], f["scale"]
        ),
    ),
    Codec(
        "Kernel",
        Kernel,
        lambda p: {"points": p.points, "coefficients": p.coefficients, "bias": p.bias, "gamma": p.gamma},
        lambda f: Kernel(f["points"], f["coefficients"], f["bias"], f["gamma"]),
    ),
    Codec(
        "Linear",
        Linear,
        lambda p: {"weights": p.weights, "bias": p.bias},
        lambda f: Linear(f["weights"], f["bias"]),
    ),
    Codec(
        "Link",
        Link,
        lambda p: {"function": p.function, "knee": p.knee},
        lambda f: Link(f["function"], f["knee"]),
    ),
    Codec("Chain", Chain, lambda p: {"parts": p.parts}, lambda f: Chain(f["parts"])),
    Codec(
        "Sum",
        Sum,
        lambda p: {"parts": p.parts, "weights": p.weights, "bias": p.bias},
        lambda f: Sum(f["parts"], f["weights"], f["bias"]),
    ),
    Codec(
        "Credit",
        Credit,
        lambda p: {"part": p.part, "origins": p.origins, "shares": p.shares},
        lambda f: Credit(f["part"], f["origins"], f["shares"]),
    ),
    Codec(
        "Factors",
        Factors,
        lambda p: {
            "columns": p.columns,
            "kinds": p.kinds,
            "numbers": p.numbers,
            "set_start": p.set_start,
            "set_codes": p.set_codes,
            "gaps": p.gaps,
        },
        lambda f: Factors(f["columns"], f["kinds"], f["numbers"], f["set_start"], f["set_codes"], f["gaps"]),
        since=2,
    ),
    Codec("Products", Products, lambda p: {"starts": p.starts}, lambda f: Products(f["starts"]), since=2),
    Codec(
        "Blank",
        Blank,
        lambda p: {"missing_values": p.missing_values},
        lambda f: Blank(f["missing_values"]),
        since=2,
    ),
    Codec("Curve", Curve, lambda c: {"x": c.x, "y": c.y}, lambda f: Curve(f["x"], f["y"]), since=2),
    Codec(
        "InverseLink",
        InverseLink,
        lambda p: {"link": p.link, "classes": p.classes, "calibration": p.calibration},
        lambda f: InverseLink(f["link"], f["classes"], f["calibration"]),
        since=2,
    ),
    Codec(
        "Intervals",
        Intervals,
        lambda i: {"errors": i.errors, "growth": i.growth, "lowest": i.lowest},
        lambda f: Intervals(f["errors"], f["growth"], f.get("lowest")),
        since=3,
    ),
    Codec(
        "Clip", Clip, lambda p: {"low": p.low, "high": p.high}, lambda f: Clip(f["low"], f["high"]), since=3
    ),
]
