"""Translate each part of a predictor into ONNX nodes. `core.predictors` defines what each must compute.

A `Kernel` has no translation. Its points are training rows, so it is never exported.
"""

import numpy as np

from app.formats.onnx_export import functions
from app.formats.onnx_export.graph import DOUBLE, INT, Tensor, code_keys, listed_keys
from app.formats.onnx_export.trees import translate_trees
from core.data.encoding import Encoder
from core.predictors import scores
from core.predictors.parts import Chain, Clip, Credit, Linear, Link, Part, Sum, Trees
from core.predictors.scores import LARGEST, LARGEST_EXPONENT, Blank, Factors, InverseLink, Products
from core.predictors.sites import BySite
from core.predictors.splines import Splines

_LARGEST_ENCODED = 1e15


def translate(part: Part, x: Tensor, width: int) -> Tensor:
    """Add the nodes that compute `part(x)`, for an `x` with `width` columns."""
    match part:
        case Credit():
            return translate(part.part, x, width)
        case Chain():
            for step in part.parts:
                x, width = translate(step, x, width), step(np.zeros((1, width))).shape[1]
            return x
        case Sum():  # Each weight is a column, or onnxruntime might fold it into a MatMul as a float32.
            terms = zip(np.array(part.weights, float), part.parts, strict=True)
            return sum((translate(term, x, width) * x.repeat([w]) for w, term in terms), x.repeat(part.bias))
        case Linear() | Splines() if not len(part.weights):  # An empty MatMul gives garbage in version 1.16.
            return x.repeat(part.bias)
        case Linear():
            return x @ part.weights + part.bias
        case Splines():  # onnxruntime gathers the rows of a matrix much faster than its columns.
            pieces = x.op("Transpose").op("Gather", part.columns).clip(part.low[:, None], part.high[:, None])
            return x.graph.op("MatMul", part.weights.T, pieces).op("Transpose") + part.bias
        case Clip():
            return x.columns(part.columns).clip(part.low, part.high)
        case Blank():
            return x.equals(part.missing_values).where(np.nan, x)
        case Link(function="softmax"):
            return functions.softmax(x)
        case Link(function="unit_length"):
            return x / (x.op("ReduceSumSquare", [1]).op("Sqrt") + 1e-12)
        case Link():
            return functions.log_softplus(x / float(part.knee)) + float(np.log(part.knee))
        case Trees():
            return translate_trees(part, x)
        case BySite():
            return _by_site(part, x, width)
        case Encoder():
            return _encoder(part, x)
        case Factors():
            return _factors(part, x)
        case Products():
            return _products(part, x, width)
        case InverseLink():
            return _inverse_link(part, x, width)
    raise TypeError(f"There is no translation for {type(part).__name__}.")


def _by_site(part: BySite, x: Tensor, width: int) -> Tensor:
    codes = x.columns(part.column)
    sites = (codes >= 0.0).where(codes, len(part.levels) - 1.0).cast(INT)
    if not part.slopes.size:
        return sites.pick(part.levels)
    terms = translate(part.basis, x, width).op("Unsqueeze", [2]) * sites.pick(part.slopes)
    return terms.op("ReduceSum", [1], keepdims=0) + sites.pick(part.levels)


def _encoder(part: Encoder, x: Tensor) -> Tensor:
    raw, bent = x.columns(part.columns), part.knee > 0
    values = raw - part.pivot
    values = x.graph.constant(bent).where(functions.asinh(values / np.where(bent, part.knee, 1)), values)
    values = raw.is_nan().where(part.fill, values)
    values = x.graph.constant(part.codes >= 0).where(raw.equals(part.codes * 1.0).cast(DOUBLE), values)
    return ((values.clip(-1e300, 1e300) - part.centre) * part.scale).clip(-_LARGEST_ENCODED, _LARGEST_ENCODED)


def _factors(part: Factors, x: Tensor) -> Tensor:
    def of_kind(kind: int) -> Tensor:
        return x.graph.constant(part.kinds == kind)

    value, (a, b, c) = x.columns(part.columns), part.numbers.T
    moved, missing = value + a, value.is_nan()
    result = of_kind(scores.LOGARITHM).where((moved > 0.0).where(moved.op("Log"), np.nan), moved) - b
    result = of_kind(scores.BETWEEN).where(((value >= a) & (value < b)).cast(DOUBLE), result.op("Pow", c))
    codes = (of_kind(scores.CATEGORY) & ~missing).where(value, 0.0).cast(INT)
    is_listed = code_keys(np.arange(len(a)), codes).is_among(listed_keys(part.set_start, part.set_codes))
    result = of_kind(scores.CONSTANT).where(a, of_kind(scores.CATEGORY).where(is_listed, result))
    return (missing | result.is_nan()).where(part.fill, result.clip(-LARGEST, LARGEST))


def _products(part: Products, x: Tensor, width: int) -> Tensor:
    """Multiply by the next factor of every product in turn. Those that have ended take a column of ones."""
    ends, padded = np.append(part.starts[1:], width), x.op("Concat", x.repeat([1.0]), axis=1)
    products = x.columns(part.starts)
    for factor in range(1, (ends - part.starts).max(initial=0)):
        products *= padded.columns(np.where(part.starts + factor < ends, part.starts + factor, width))
    return products.is_nan().where(0.0, products.clip(-LARGEST, LARGEST))


def _inverse_link(part: InverseLink, x: Tensor, width: int) -> Tensor:
    is_single = part.classes == 2 and width == 1
    match "logistic" if is_single and part.link == "softmax" else part.link:
        case "softmax":
            x = functions.softmax(x)
        case "logistic":
            x = 1.0 / (1.0 + x.op("Neg").op("Min", 700.0).op("Exp"))
        case "probit":
            x = functions.normal_cdf(x)
        case "exp":
            x = x.op("Min", LARGEST_EXPONENT).op("Exp")
        case "cloglog":
            hazard = x.op("Min", LARGEST_EXPONENT).op("Exp")
            x = (hazard < 1e-8).where(hazard, 1.0 - hazard.op("Neg").op("Exp"))
    if part.calibration:
        curves = [functions.interpolate(x.columns([k]), curve) for k, curve in enumerate(part.calibration)]
        x = x.graph.op("Concat", *curves, axis=1)
    if not part.classes:
        return x
    if is_single:
        return (1.0 - x).op("Concat", x, axis=1).clip(0.0, 1.0)
    totals = x.op("Max", 0.0).op("ReduceSum", [1])
    return (totals > 0.0).where(x.op("Max", 0.0) / totals, 1 / part.classes)
