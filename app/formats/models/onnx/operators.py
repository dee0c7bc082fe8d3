"""What each ONNX operator does: to columns before the model, and to formulas after it."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from treegraft_models import steps
from treegraft_models.columns import Column
from treegraft_models.documents import Cell
from treegraft_models.formulas import Formula, Linked, Share, constant, link, normalize, total
from treegraft_models.readers.scikit.objects import as_cell

Attributes = dict[str, Any]

FLOAT, DOUBLE, STRING, BOOL = TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.STRING, TensorProto.BOOL
INTEGERS = (TensorProto.INT32, TensorProto.INT64)
PREDICTION = -1  # In place of a type, for a tensor whose entries are formulas.
_MISSING_TEXT = ("", "nan", "None")  # A tensor of text has no null, so converters write one of these.


class Unsupported(Exception):
    """The step, or this use of it, cannot be expressed in a document."""


def require(condition: object) -> None:
    if not condition:
        raise Unsupported


@dataclass(frozen=True)
class Flow:
    """A tensor that depends on the input, for a batch of one row. Its entries are columns or formulas."""

    entries: NDArray[Any]
    type: int

    def each(self, step: Callable[..., Column], *others: Any, type: int | None = None) -> "Flow":
        """Apply the step to each column, with its own entry of each of the other arrays."""
        spread = [np.broadcast_to(other, self.entries.shape).ravel().tolist() for other in others]
        found = list(map(step, self.entries.flat, *spread))
        return Flow(np.array(found, dtype=object).reshape(self.entries.shape), type or self.type)

    def compute(self, function: str, numbers: Any) -> "Flow":
        """Do arithmetic in the tensor's own precision. Converters subtract only to centre a column."""
        require(self.type in (FLOAT, DOUBLE))
        exact = self.each(_center if function == "-" else partial(steps.calculate, function), numbers)
        return exact.each(steps.as_float32) if self.type == FLOAT else exact

    def cast(self, to: int) -> "Flow":
        if to == self.type:
            return self
        require(self.type != STRING and to in (FLOAT, DOUBLE, BOOL, *INTEGERS))
        if to == BOOL:
            return self.each(lambda column: steps.lookup(column, {0: False}, True, True, "boolean"), type=to)
        if to in INTEGERS and self.type in (FLOAT, DOUBLE):
            return self.each(steps.truncate, type=to)
        return self.each(steps.as_float32, type=to) if to == FLOAT else Flow(self.entries, to)

    def as_float(self) -> "Flow":
        return self if self.type == DOUBLE else self.cast(FLOAT)


def run(name: str, attributes: Attributes, inputs: list[Any]) -> list[Any]:
    """The outputs of an operator that is not a model. Each input is a Flow, a constant array, or None."""
    if name in ("Identity", "ZipMap", "Constant"):
        return inputs or [attributes["value"]]
    flows = [value for value in inputs if isinstance(value, Flow)]
    after_model = any(flow.type == PREDICTION for flow in flows)
    require(not after_model or all(flow.type == PREDICTION for flow in flows))
    if name in _REARRANGING:
        require(isinstance(inputs[0], Flow) and len(flows) == (len(inputs) if name == "Concat" else 1))
        parts = _REARRANGING[name](attributes, *(getattr(value, "entries", value) for value in inputs))
        parts = parts if isinstance(parts, list) else [parts]
        require(all(np.shape(part)[:1] == (1,) for part in parts))  # Otherwise it mixes the rows of a batch.
        return [Flow(part, flows[0].type) for part in parts]
    if after_model:
        return [Flow(_after_model(name, attributes, list(map(_formulas, inputs))), PREDICTION)]
    if name == "Where":  # This is how an imputer of text is written.
        require([isinstance(value, Flow) for value in inputs] == [True, False, True])
        return [inputs[2].each(_replace_where, inputs[0].entries, inputs[1])]
    if name == "LabelEncoder":
        return [_label_encoder(attributes, inputs[0])]
    first, *others = inputs[::-1] if name in ("Add", "Mul") and isinstance(inputs[1], Flow) else inputs
    require(name in _ON_COLUMNS and isinstance(first, Flow) and len(flows) == 1)
    return [_ON_COLUMNS[name](attributes, first, *others)]


def _flatten(attributes: Attributes, x: Any) -> Any:
    require(attributes.get("axis", 1) == 1)
    return x.reshape(1, -1)


def _split(attributes: Attributes, x: Any, sizes: Any = None) -> Any:
    return np.split(x, np.cumsum(attributes.get("split", sizes))[:-1], attributes.get("axis", 0))


def _slice(attributes: Attributes, x: Any, *bounds: Any) -> Any:
    starts, ends, *axes = bounds or [attributes[name] for name in ("starts", "ends", "axes")]
    require(np.ravel(axes).tolist() in ([1], [-1]))
    return x[:, starts[0] : ends[0]]


_REARRANGING: dict[str, Callable[..., Any]] = {
    "Concat": lambda attributes, *parts: np.concatenate(parts, attributes["axis"]),
    "Gather": lambda attributes, x, indices: x.take(indices, attributes.get("axis", 0)),
    "ArrayFeatureExtractor": lambda _, x, indices: x.take(indices.ravel(), -1),
    "Reshape": lambda _, x, shape: x.reshape([size or x.shape[i] for i, size in enumerate(shape.tolist())]),
    "Flatten": _flatten,
    "Split": _split,
    "Slice": _slice,
}


def _center(column: Column, number: float) -> Column:
    return steps.center(column, number) if number else column


def _replace_where(column: Column, test: Column, cell: Cell) -> Column:
    return steps.choose(test, steps.constant(cell, column.type), column)


def _scaler(attributes: Attributes, flow: Flow) -> Flow:
    return flow.as_float().compute("-", attributes["offset"]).compute("*", attributes["scale"]).cast(FLOAT)


def _clip(attributes: Attributes, flow: Flow, low: Any = None, high: Any = None) -> Flow:
    low = attributes.get("min", -math.inf) if low is None else low
    return flow.each(steps.clip, low, attributes.get("max", math.inf) if high is None else high)


def _imputer(attributes: Attributes, flow: Flow) -> Flow:
    kind = "float" if "imputed_value_floats" in attributes else "int64"
    marked = flow.each(steps.marked_missing, as_cell(attributes.get(f"replaced_value_{kind}", 0)))
    return marked.each(steps.fill, list(map(as_cell, attributes[f"imputed_value_{kind}s"])))


def _one_hot_encoder(attributes: Attributes, flow: Flow) -> Flow:
    keys = attributes.get("cats_strings") or attributes["cats_int64s"]
    flow = flow if flow.type == STRING else flow.cast(TensorProto.INT64)
    encoded = [steps.one_hot(one, keys, range(len(keys)), None, _MISSING_TEXT) for one in flow.entries.flat]
    return Flow(np.array(encoded, dtype=object).reshape(*flow.entries.shape, len(keys)), FLOAT)


def _label_encoder(attributes: Attributes, source: Any) -> Any:
    kinds = {"string": (STRING, "_Unused"), "int64": (TensorProto.INT64, -1), "float": (FLOAT, 0.0)}
    stated = [
        f"{part}_{kind}s" for part in ("keys", "values") for kind in kinds if f"{part}_{kind}s" in attributes
    ]
    require(len(stated) == 2)
    table = dict(zip(*(map(as_cell, attributes[name]) for name in stated), strict=True))
    kind = stated[1].removeprefix("values_").removesuffix("s")
    default = as_cell(attributes.get(f"default_{kind}", kinds[kind][1]))
    if not isinstance(source, Flow):
        return np.array([table.get(key, default) for key in source.flat], dtype=object).reshape(source.shape)
    return source.each(lambda column: encode(column, table, default, default), type=kinds[kind][0])


def encode(column: Column, table: dict[Cell, Cell], other: Cell, missing: Cell) -> Column:
    """The category 0.1 is stored as 0.10000000149. List it as it was written, and look it up as stored."""
    if not column.verbatim or not any(isinstance(key, float) for key in table):
        return steps.encode(column, table, other, missing, _MISSING_TEXT)
    written = {key: key and (int(key) if key % 1 == 0 else float(str(np.float32(key)))) for key in table}
    listed = steps.as_category(column, written.values())
    both = {written[key]: value for key, value in table.items()} | table
    return steps.lookup(listed, both, other, table.get(None, missing), "double")


def _pool(attributes: Attributes, flow: Flow, axes: Any = None) -> Flow:
    """Infrequent categories are pooled by adding up some outputs of one encoder."""
    parts, level = flow.entries, list(flow.entries.flat)
    require(np.ravel(attributes.get("axes", axes)).tolist() in ([-1], [parts.ndim - 1]))
    require(parts.size == parts.shape[-1] and attributes.get("keepdims", 1))
    while len(level) > 1:  # Add in pairs, so that a long sum is not a deep one.
        level = [reduce(partial(steps.calculate, "+"), level[i : i + 2]) for i in range(0, len(level), 2)]
    return Flow(np.full((1,) * parts.ndim, level[0], dtype=object), flow.type)


_ON_COLUMNS: dict[str, Callable[..., Flow]] = {
    "Cast": lambda attributes, flow: flow.cast(attributes["to"]),
    "Add": lambda _, flow, numbers: flow.compute("+", numbers),
    "Sub": lambda _, flow, numbers: flow.compute("-", numbers),
    "Mul": lambda _, flow, numbers: flow.compute("*", numbers),
    "Div": lambda _, flow, numbers: flow.compute("/", numbers),
    "Scaler": _scaler,
    "Clip": _clip,
    "Imputer": _imputer,
    "OneHotEncoder": _one_hot_encoder,
    "ReduceSum": _pool,
}


def _formulas(value: Any) -> Any:
    if isinstance(value, Flow):
        return value.entries
    numbers = np.asarray(value, dtype=float)
    return np.array(list(map(constant, numbers.ravel().tolist()))).reshape(numbers.shape)


def _after_model(name: str, attributes: Attributes, arrays: list[Any]) -> Any:
    """Apply a link, a calibration or a mean to arrays of formulas."""
    first, row = arrays[0], list(arrays[0].flat)
    if name == "Cast" and attributes["to"] in (FLOAT, DOUBLE):
        return first
    if name == "Div" and len(row) > 1 and list(arrays[1].flat) == [total(row)]:
        return np.array([normalize(row)])
    if name in ("ReduceSum", "Normalizer", "Softmax"):
        axes = [formula.constant for array in arrays[1:] for formula in array.flat]
        default = [] if name == "ReduceSum" else attributes.get("axis", 1)
        require(
            first.ndim == 2 and np.ravel(axes or attributes.get("axes") or default).tolist() in ([1], [-1])
        )
        if name == "ReduceSum":
            return np.array([[total(row)]] if attributes.get("keepdims", 1) else [total(row)])
        require(name == "Softmax" or attributes.get("norm") == "L1")
        return np.array([normalize([link("exp", f) if name == "Softmax" else _nonnegative(f) for f in row])])
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    require(name in _ON_FORMULAS and attributes.get("to", BOOL) == BOOL)
    require(shape[0] == 1 and math.prod(shape) <= max(array.size for array in arrays))
    return np.frompyfunc(_ON_FORMULAS[name], len(arrays), 1)(*arrays)


def _nonnegative(formula: Formula) -> Formula:
    """The formula, if no row can make it negative."""
    subtracted = {part: weight for part, weight in formula.parts.items() if weight < 0}
    require(formula.has_nonnegative_parts and formula.constant + sum(subtracted.values()) >= -1e-6)
    require(not any(isinstance(part, Linked) and part.link == "exp" for part in subtracted))
    return formula


def _is_nonzero(formula: Formula) -> Formula:
    """Converters guard a division against a sum of zero, which links never have."""
    require(all(isinstance(part, Linked | Share) for part in _nonnegative(formula).parts))
    return constant(float(bool(formula.weights)))


_ON_FORMULAS: dict[str, Callable[..., Formula]] = {
    "Cast": _is_nonzero,
    "Not": lambda formula: _is_nonzero(formula).scaled(-1, 1),
    "Abs": _nonnegative,
    "Neg": lambda formula: formula.scaled(-1),
    "Exp": partial(link, "exp"),
    "Sigmoid": partial(link, "logistic"),
    "Reciprocal": constant(1).__truediv__,
    "Add": operator.add,
    "Sub": operator.sub,
    "Sum": lambda *formulas: total(formulas),
    "Mul": operator.mul,
    "Div": operator.truediv,
}
