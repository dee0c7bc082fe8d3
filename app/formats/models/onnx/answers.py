"""The ONNX operators that may follow a model, such as a link, a calibration or a mean."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from app.formats.models.onnx.models import Frequencies
from app.formats.models.onnx.operators import ANSWER, REARRANGING, Attributes, Flow, Unsupported
from treegraft_models.formulas import (
    Formula,
    Linked,
    Output,
    Share,
    constant,
    link,
    normalize,
    softmax,
    total,
)


def _nonnegative(formula: Formula) -> Formula:
    """The formula, if no row can make it negative."""
    least = formula.constant
    for part, weight in formula.parts.items():
        grows = isinstance(part, Linked) and part.link == "exp"
        bounded = (
            isinstance(part.tree, Frequencies) if isinstance(part, Output) else not isinstance(part, tuple)
        )
        if not bounded or (grows and weight < 0):
            raise Unsupported
        least += min(weight, 0.0)
    if least < -1e-6:
        raise Unsupported
    return formula


def _is_nonzero(formula: Formula) -> Formula:
    """Converters guard a division against a sum of zero, which links never have."""
    if not all(isinstance(part, Linked | Share) for part in _nonnegative(formula).parts):
        raise Unsupported
    return constant(float(bool(formula.weights)))


def _entries(value: Any) -> Any:
    if isinstance(value, Flow):
        return value.entries
    numbers = np.asarray(value, dtype=float)
    return np.array(list(map(constant, numbers.ravel().tolist()))).reshape(numbers.shape)


def _elementwise(function: Callable[..., Formula]) -> Callable[..., Flow]:
    def run(attributes: Attributes, *values: Any) -> Flow:
        arrays = [_entries(value) for value in values]
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        if shape[0] != 1 or math.prod(shape) > max(array.size for array in arrays):
            raise Unsupported
        return Flow(np.frompyfunc(function, len(arrays), 1)(*arrays), ANSWER)

    return run


def _across(function: Callable[[list[Formula]], list[Formula]], value: Any, axis: Any = 1) -> Flow:
    """Apply the function to the row's entries together."""
    entries = _entries(value)
    if entries.ndim != 2 or np.ravel(axis).tolist() not in ([1], [-1]):
        raise Unsupported
    return Flow(np.array([function(list(entries[0]))], dtype=object), ANSWER)


def _divide(attributes: Attributes, first: Any, second: Any) -> Flow:
    row, divisors = list(_entries(first).flat), list(_entries(second).flat)
    if len(row) > 1 and divisors == [total(row)]:
        return _across(normalize, first)
    return _elementwise(operator.truediv)(attributes, first, second)


def _reduce_sum(attributes: Attributes, value: Any, axes: Any = None) -> Flow:
    summed = _across(lambda row: [total(row)], value, attributes.get("axes") if axes is None else axes)
    return summed if attributes.get("keepdims", 1) else Flow(summed.entries[0], ANSWER)


def _normalizer(attributes: Attributes, value: Any) -> Flow:
    if attributes.get("norm") != "L1":
        raise Unsupported
    return _across(lambda row: normalize([_nonnegative(formula) for formula in row]), value)


def _cast(attributes: Attributes, value: Flow) -> Flow:
    if attributes["to"] == TensorProto.BOOL:
        return _elementwise(_is_nonzero)(attributes, value)
    if attributes["to"] not in (TensorProto.FLOAT, TensorProto.DOUBLE):
        raise Unsupported
    return value


OPERATORS: dict[str, Callable[..., Any]] = {
    **REARRANGING,
    "ZipMap": lambda attributes, value: value,
    "Cast": _cast,
    "Not": _elementwise(lambda formula: _is_nonzero(formula).scaled(-1, 1)),
    "Abs": _elementwise(_nonnegative),
    "Neg": _elementwise(lambda formula: formula.scaled(-1)),
    "Exp": _elementwise(partial(link, "exp")),
    "Sigmoid": _elementwise(partial(link, "logistic")),
    "Reciprocal": _elementwise(constant(1).__truediv__),
    "Add": _elementwise(operator.add),
    "Sub": _elementwise(operator.sub),
    "Sum": _elementwise(lambda *formulas: total(formulas)),
    "Mul": _elementwise(operator.mul),
    "Div": _divide,
    "ReduceSum": _reduce_sum,
    "Normalizer": _normalizer,
    "Softmax": lambda attributes, value: _across(softmax, value, attributes.get("axis", 1)),
}
