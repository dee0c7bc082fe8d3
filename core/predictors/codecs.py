"""The stored form of a trained model and its parts."""

from typing import Any, NamedTuple

from core.data.codecs import TARGET
from core.data.container import Codec, Converted, Fields, plain_codec
from core.data.encoding import Encoder
from core.numerics.arrays import Floats
from core.predictors.intervals import Intervals
from core.predictors.model import Model
from core.predictors.parts import Chain, Clip, Credit, Kernel, Linear, Link, Sum, Trees
from core.predictors.scores import Blank, Curve, Factors, InverseLink, Products
from core.predictors.sites import BySite
from core.trees.nodes import Nodes

_NODE_KEYS = "roots", "feature", "threshold", "left", "right", "missing_left", "set_start", "set_codes"


class StoredNodes(NamedTuple):
    """Nodes as they are stored. The rows of `counts` (nodes, any width) sum to the cover."""

    nodes: Nodes  # When loaded, their cover is the first column of `counts`.
    counts: Floats

    @classmethod
    def of(cls, nodes: Nodes) -> "StoredNodes":
        return cls(nodes, nodes.cover[:, None])


def _write_nodes(stored: StoredNodes) -> Fields:
    return {key: getattr(stored.nodes, key) for key in _NODE_KEYS} | {"counts": stored.counts}


def _read_nodes(fields: Fields) -> StoredNodes:
    counts = fields.pop("counts")
    return StoredNodes(Nodes(**fields, cover=counts[:, 0]), counts)


_NODES = Converted("nodes", StoredNodes.of, lambda stored: stored.nodes)

CODECS: list[Codec[Any]] = [
    Codec("Nodes", StoredNodes, _write_nodes, _read_nodes),
    plain_codec("Model", Model, "features", "predictor", "calibration", "intervals", classes=TARGET),
    plain_codec("Trees", Trees, "values", "widths", nodes=_NODES),
    plain_codec("Encoder", Encoder, "columns", "codes", "pivot", "knee", "fill", "centre", "scale"),
    plain_codec("Kernel", Kernel, "points", "coefficients", "bias", "gamma"),
    plain_codec("Linear", Linear, "weights", "bias"),
    plain_codec("Link", Link, "function", "knee"),
    plain_codec("Chain", Chain, "parts"),
    plain_codec("Sum", Sum, "parts", "weights", "bias"),
    plain_codec("Credit", Credit, "part", "origins", "shares"),
    plain_codec("Factors", Factors, "columns", "kinds", "numbers", "set_start", "set_codes", gaps="fill"),
    plain_codec("Products", Products, "starts"),
    plain_codec("Blank", Blank, "missing_values"),
    plain_codec("Curve", Curve, "x", "y"),
    plain_codec("InverseLink", InverseLink, "link", "classes", "calibration"),
    plain_codec("Intervals", Intervals, "errors", "growth", "lowest", "scale", guess=None),
    plain_codec("Clip", Clip, "columns", "low", "high"),
    plain_codec("BySite", BySite, "column", "basis", "slopes", "levels"),
]
