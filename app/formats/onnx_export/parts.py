"""A translation for each part of a predictor. What each must compute is in `core.predictors`.

A `Kernel` has none: its points are training rows, so it is never exported.
"""

from functools import reduce, singledispatch

import numpy as np

from app.formats.onnx_export import functions
from app.formats.onnx_export.graph import DOUBLE, INT, Tensor, code_keys, listed_keys
from app.formats.onnx_export.trees import translate_trees
from core.data.encoding import Encoder
from core.predictors import scores
from core.predictors.parts import Chain, Clip, Credit, Linear, Link, Part, Sum, Trees
from core.predictors.scores import Blank, Factors, InverseLink, LinkName, Products
from core.predictors.sites import BySite
from core.predictors.splines import Splines

_LARGEST_ENCODED, _LARGEST_FACTOR, _LARGEST_EXPONENT = 1e15, 1e50, 300.0


@singledispatch
def translate(part: Part, x: Tensor) -> Tensor:
    """The nodes that compute `part(x)`."""
    raise TypeError(f"There is no translation for {type(part).__name__}.")


translate.register(Trees, translate_trees)


@translate.register
def _credit(part: Credit, x: Tensor) -> Tensor:
    return translate(part.part, x)


@translate.register
def _chain(part: Chain, x: Tensor) -> Tensor:
    return reduce(lambda value, member: translate(member, value), part.parts, x)


@translate.register
def _sum(part: Sum, x: Tensor) -> Tensor:
    total = x.repeat(part.bias)
    for weight, member in zip(part.weights, part.parts, strict=True):
        total = total + _times(translate(member, x), weight)
    return total


def _times(x: Tensor, factor: float) -> Tensor:
    """As a column, since onnxruntime may fold a lone factor into a MatMul in single precision."""
    return x * x.repeat(np.array([factor], np.float64))


@translate.register
def _linear(part: Linear, x: Tensor) -> Tensor:
    """With no inputs, the MatMul of onnxruntime 1.16 would leave its result uninitialised."""
    return x @ part.weights + part.bias if len(part.weights) else x.repeat(part.bias)


@translate.register
def _clip(part: Clip, x: Tensor) -> Tensor:
    return x.columns(part.columns).op("Max", part.low).op("Min", part.high)


@translate.register
def _splines(part: Splines, x: Tensor) -> Tensor:
    """By columns, since onnxruntime gathers the rows of a matrix much faster than its columns."""
    if not len(part.columns):
        return x.repeat(part.bias)
    pieces = (
        x.op("Transpose")
        .op("Gather", part.columns)
        .op("Max", part.low[:, None])
        .op("Min", part.high[:, None])
    )
    return x.graph.op("MatMul", part.weights.T, pieces).op("Transpose") + part.bias


@translate.register
def _by_site(part: BySite, x: Tensor) -> Tensor:
    codes = x.columns(part.column)
    sites = (codes >= 0.0).where(codes, len(part.levels) - 1.0).cast(INT)
    if not part.slopes.size:
        return sites.pick(part.levels)
    terms = translate(part.basis, x).op("Unsqueeze", [2]) * sites.pick(part.slopes)
    return terms.op("ReduceSum", [1], keepdims=0) + sites.pick(part.levels)


@translate.register
def _link(part: Link, x: Tensor) -> Tensor:
    if part.function == "softmax":
        return functions.softmax(x)
    if part.function == "unit_length":
        return x / (x.op("ReduceSumSquare", [1]).op("Sqrt") + 1e-12)
    return functions.log_softplus(x / float(part.knee)) + float(np.log(part.knee))


@translate.register
def _encoder(part: Encoder, x: Tensor) -> Tensor:
    raw, bent = x.columns(part.columns), part.knee > 0
    values = raw - part.pivot
    values = x.graph.constant(bent).where(functions.asinh(values / np.where(bent, part.knee, 1)), values)
    values = raw.is_nan().where(part.fill, values)
    values = x.graph.constant(part.codes >= 0).where(raw.equals(part.codes * 1.0).cast(DOUBLE), values)
    return ((values.clip(-1e300, 1e300) - part.centre) * part.scale).clip(-_LARGEST_ENCODED, _LARGEST_ENCODED)


@translate.register
def _blank(part: Blank, x: Tensor) -> Tensor:
    return x.equals(part.missing_values).where(np.nan, x)


@translate.register
def _factors(part: Factors, x: Tensor) -> Tensor:
    def of_kind(kind: int) -> Tensor:
        return x.graph.constant(part.kinds == kind)

    value, (a, b, c) = x.columns(part.columns), part.numbers.T
    moved, gap = value + a, value.is_nan()
    result = of_kind(scores.LOGARITHM).where((moved > 0.0).where(moved.op("Log"), np.nan), moved) - b
    result = result.op("Pow", c)
    result = of_kind(scores.BETWEEN).where(((value >= a) & (value < b)).cast(DOUBLE), result)
    codes = (of_kind(scores.CATEGORY) & gap.op("Not")).where(value, 0.0).cast(INT)
    keys = code_keys(np.arange(len(a), dtype=np.int64), codes)
    result = of_kind(scores.CATEGORY).where(
        keys.is_among(listed_keys(part.set_start, part.set_codes)), result
    )
    result = of_kind(scores.CONSTANT).where(a, result)
    return (gap | result.is_nan()).where(part.gaps, result.clip(-_LARGEST_FACTOR, _LARGEST_FACTOR))


@translate.register
def _products(part: Products, x: Tensor) -> Tensor:
    """The last product's length is not stored, so a loop multiplies until every product has ended."""
    ends = x.graph.op("Concat", part.starts[1:], width := x.op("Shape", start=1), axis=0)
    padded = x.op("Concat", x.repeat([1.0]), axis=1)

    def step(places: Tensor, so_far: Tensor) -> tuple[Tensor, list[Tensor]]:
        factors = padded.columns((places < ends).where(places, width))
        goes_on = (ends - places).op("ReduceMax", keepdims=0) > 1
        return goes_on, [places + 1, so_far * factors]

    state = [(INT, part.starts), (DOUBLE, x.repeat(np.ones(len(part.starts))))]
    products = x.graph.loop(x.graph.constant(True), state, step)[1]
    return products.is_nan().where(0.0, products.clip(-_LARGEST_FACTOR, _LARGEST_FACTOR))


@translate.register
def _inverse_link(part: InverseLink, x: Tensor) -> Tensor:
    """Whether two classes have one score or two is not stored, so the graph looks."""
    graph = x.graph
    lone = x.op("Shape", start=1).equals([1 if part.classes == 2 else 0])
    if part.classes == 2 and part.link == "softmax":
        x = lone.where(functions.logistic(x), functions.softmax(x))
    else:
        x = _invert(part.link, x)
    if part.calibration:
        curves = [functions.interpolate(x.columns([k]), curve) for k, curve in enumerate(part.calibration)]
        x = graph.op("Concat", *curves, axis=1)
    if not part.classes:
        return x
    totals = x.op("Max", 0.0).op("ReduceSum", [1])
    shares = (totals > 0.0).where(x.op("Max", 0.0) / totals, 1 / part.classes)
    if part.classes != 2:
        return shares
    return lone.where((np.array([1.0, 0.0]) + x * np.array([-1.0, 1.0])).clip(0, 1), shares)


def _invert(link: LinkName, x: Tensor) -> Tensor:
    match link:
        case "identity":
            return x
        case "softmax":
            return functions.softmax(x)
        case "logistic":
            return functions.logistic(x)
        case "probit":
            return functions.normal_cdf(x)
    grown = x.op("Min", _LARGEST_EXPONENT).op("Exp")
    return grown if link == "exp" else (grown < 1e-8).where(grown, 1.0 - grown.op("Neg").op("Exp"))
