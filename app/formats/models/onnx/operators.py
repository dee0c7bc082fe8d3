"""What each ONNX operator before the model does to the columns."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from treegraft_models import steps
from treegraft_models.columns import Column
from treegraft_models.trees import Cell

Attributes = dict[str, Any]

FLOAT, DOUBLE, STRING, BOOL = TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.STRING, TensorProto.BOOL
INTEGERS = (TensorProto.INT32, TensorProto.INT64)
ANSWER = -1  # In place of a type, for a tensor whose entries are formulas.
# A tensor of text has no null, so converters write a missing value in one of these ways.
_MISSING_TEXT = ("", "nan", "None")


@dataclass(frozen=True)
class Flow:
    """A tensor that depends on the input, for a batch of one row. Its entries are Columns or formulas."""

    entries: NDArray[Any]
    type: int

    def each(self, step: Callable[..., Column], *others: Any, type: int | None = None) -> "Flow":
        """Apply the step to each column, with its own entry of each of the other arrays."""
        spread = [np.broadcast_to(other, self.entries.shape).ravel().tolist() for other in others]
        found = list(map(step, self.entries.flat, *spread))
        return Flow(np.array(found, dtype=object).reshape(self.entries.shape), type or self.type)

    def compute(self, step: Callable[[Column, float], Column], constant: Any) -> "Flow":
        if self.type not in (FLOAT, DOUBLE):
            raise Unsupported
        exact = self.each(step, _fixed(constant))
        return exact.each(steps.as_float32) if self.type == FLOAT else exact

    def cast(self, to: int) -> "Flow":
        if to == self.type:
            return self
        if STRING in (to, self.type) or to not in (FLOAT, DOUBLE, BOOL, *INTEGERS):
            raise Unsupported
        if to == BOOL:
            return self.each(lambda column: steps.lookup(column, {0: False}, True, True, "boolean"), type=to)
        if to in INTEGERS and self.type in (FLOAT, DOUBLE):
            return self.each(steps.truncate, type=to)
        return self.each(steps.as_float32, type=to) if to == FLOAT else Flow(self.entries, to)


class Unsupported(Exception):
    """The step, or this use of it, has no counterpart in a source."""


def _flow(value: Any) -> Flow:
    if not isinstance(value, Flow):
        raise Unsupported
    return value


def _fixed(value: Any) -> NDArray[Any]:
    if isinstance(value, Flow):
        raise Unsupported
    return np.asarray(value)


def _rearranged(flow: Flow, entries: NDArray[Any]) -> Flow:
    if np.shape(entries)[:1] != (1,):  # it would mix the rows of a batch
        raise Unsupported
    return Flow(entries, flow.type)


def _concat(attributes: Attributes, *flows: Any) -> Flow:
    return _rearranged(flows[0], np.concatenate([_flow(flow).entries for flow in flows], attributes["axis"]))


def _gather(attributes: Attributes, flow: Flow, indices: Any) -> Flow:
    return _rearranged(flow, flow.entries.take(_fixed(indices), attributes.get("axis", 0)))


def _extract(attributes: Attributes, flow: Flow, indices: Any) -> Flow:
    return _rearranged(flow, flow.entries.take(_fixed(indices).ravel(), -1))


def _reshape(attributes: Attributes, flow: Any, shape: Any) -> Flow:
    old = _flow(flow).entries
    return _rearranged(
        flow, old.reshape([size or old.shape[i] for i, size in enumerate(_fixed(shape).tolist())])
    )


def _flatten(attributes: Attributes, flow: Any) -> Flow:
    if attributes.get("axis", 1) != 1:
        raise Unsupported
    return _rearranged(flow, _flow(flow).entries.reshape(1, -1))


def _split(attributes: Attributes, flow: Any, sizes: Any = None) -> list[Flow]:
    ends = np.cumsum(_fixed(attributes["split"] if sizes is None else sizes))[:-1]
    return [
        _rearranged(flow, part) for part in np.split(_flow(flow).entries, ends, attributes.get("axis", 0))
    ]


def _slice(attributes: Attributes, flow: Any, *bounds: Any) -> Flow:
    """`bounds` are the starts, the ends and the axes."""
    given = bounds or [attributes[name] for name in ("starts", "ends", "axes")]
    starts, ends, *rest = (_fixed(bound).tolist() for bound in given)
    if rest not in ([[1]], [[-1]]):
        raise Unsupported
    return _rearranged(flow, _flow(flow).entries[:, starts[0] : ends[0]])


def _arithmetic(function: str) -> Callable[..., Flow]:
    def run(attributes: Attributes, first: Any, second: Any) -> Flow:
        swapped = function in "+*" and isinstance(second, Flow)
        flow, constant = (second, first) if swapped else (first, second)
        return _flow(flow).compute(partial(steps.calculate, function), constant)

    return run


def _subtract(column: Column, number: float) -> Column:
    """Converters subtract only to centre a column."""
    return steps.center(column, number) if number else column


def _scaler(attributes: Attributes, flow: Any) -> Flow:
    flow = flow if _flow(flow).type == DOUBLE else flow.cast(FLOAT)
    centred = _flow(flow).compute(_subtract, attributes["offset"])
    return centred.compute(partial(steps.calculate, "*"), attributes["scale"]).cast(FLOAT)


def _clip(attributes: Attributes, flow: Any, low: Any = None, high: Any = None) -> Flow:
    low = attributes.get("min", -math.inf) if low is None else _fixed(low)
    high = attributes.get("max", math.inf) if high is None else _fixed(high)
    return _flow(flow).each(steps.clip, low, high)


def _imputer(attributes: Attributes, flow: Any) -> Flow:
    kind = "float" if "imputed_value_floats" in attributes else "int64"
    marked = _flow(flow).each(steps.marked_missing, _cell(attributes.get(f"replaced_value_{kind}", 0)))
    return marked.each(
        lambda column, value: steps.fill(column, _cell(value)), attributes[f"imputed_value_{kind}s"]
    )


def _one_hot_encoder(attributes: Attributes, flow: Any) -> Flow:
    keys = attributes.get("cats_strings") or attributes["cats_int64s"]
    flow = flow if _flow(flow).type == STRING else flow.cast(TensorProto.INT64)
    encoded = [steps.one_hot(one, keys, range(len(keys)), None, _MISSING_TEXT) for one in flow.entries.flat]
    return Flow(np.array(encoded, dtype=object).reshape(*flow.entries.shape, len(keys)), FLOAT)


def _label_encoder(attributes: Attributes, source: Any) -> Any:
    def stated(prefix: str) -> str:
        for kind in ("string", "int64", "float"):
            if f"{prefix}_{kind}s" in attributes:
                return kind
        raise Unsupported

    kind = stated("values")
    made, default = {"string": (STRING, "_Unused"), "int64": (INTEGERS[1], -1), "float": (FLOAT, 0.0)}[kind]
    default = _cell(attributes.get(f"default_{kind}", default))
    keys, values = (
        map(_cell, attributes[f"keys_{stated('keys')}s"]),
        map(_cell, attributes[f"values_{kind}s"]),
    )
    table = dict(zip(keys, values, strict=True))
    if not isinstance(source, Flow):
        return np.array([table.get(key, default) for key in source.flat], dtype=object).reshape(source.shape)
    return source.each(lambda column: encode(column, table, default, default), type=made)


def encode(column: Column, table: dict[Cell, Cell], other: Cell, missing: Cell) -> Column:
    """The category 0.1 is stored as 0.10000000149. List it as it was written, and look it up as stored."""
    if not column.verbatim or not any(isinstance(key, float) for key in table):
        return steps.encode(column, table, other, missing, _MISSING_TEXT)
    written = {key: key and (int(key) if key % 1 == 0 else float(str(np.float32(key)))) for key in table}
    listed = steps.as_category(column, written.values())
    both = {written[key]: value for key, value in table.items()} | table
    return steps.lookup(listed, both, other, table.get(None, missing), "double")


def _where(attributes: Attributes, condition: Any, filler: Any, flow: Any) -> Flow:
    """How an imputer of text is written: where the column equals a marker, a constant."""
    return _flow(flow).each(
        lambda column, test, cell: steps.choose(test, steps.constant(cell, column.type), column),
        _flow(condition).entries,
        _fixed(filler),
    )


def _reduce_sum(attributes: Attributes, flow: Any, axes: Any = None) -> Flow:
    """How infrequent categories are pooled: the sum of some outputs of one encoder."""
    parts = _flow(flow).entries
    along_row = _fixed(attributes.get("axes") if axes is None else axes).tolist() in ([-1], [parts.ndim - 1])
    if not along_row or parts.size != parts.shape[-1] or not attributes.get("keepdims", 1):
        raise Unsupported
    level = list(parts.flat)
    while len(level) > 1:  # Add in pairs, so that a long sum is not a deep one.
        level = [reduce(partial(steps.calculate, "+"), level[i : i + 2]) for i in range(0, len(level), 2)]
    return Flow(np.full((1,) * parts.ndim, level[0], dtype=object), flow.type)


def _cell(value: Cell) -> Cell:
    return None if isinstance(value, float) and math.isnan(value) else value


REARRANGING: dict[str, Callable[..., Any]] = {
    "Identity": lambda attributes, value: value,
    "Concat": _concat,
    "Gather": _gather,
    "ArrayFeatureExtractor": _extract,
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Split": _split,
    "Slice": _slice,
}
OPERATORS: dict[str, Callable[..., Any]] = {
    **REARRANGING,
    "Constant": lambda attributes: _fixed(attributes["value"]),
    "Cast": lambda attributes, flow: _flow(flow).cast(attributes["to"]),
    "Add": _arithmetic("+"),
    "Sub": lambda attributes, flow, constant: _flow(flow).compute(_subtract, constant),
    "Mul": _arithmetic("*"),
    "Div": _arithmetic("/"),
    "Scaler": _scaler,
    "Clip": _clip,
    "Imputer": _imputer,
    "OneHotEncoder": _one_hot_encoder,
    "LabelEncoder": _label_encoder,
    "Where": _where,
    "ReduceSum": _reduce_sum,
}
