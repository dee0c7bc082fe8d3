"""Follow the raw columns through an ONNX graph: the steps before its model, the model, and those after."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

from app.formats.models.onnx.answers import OPERATORS as ANSWER_OPERATORS
from app.formats.models.onnx.models import MODELS, stated_classes
from app.formats.models.onnx.operators import (
    ANSWER,
    BOOL,
    DOUBLE,
    FLOAT,
    INTEGERS,
    OPERATORS,
    STRING,
    Attributes,
    Flow,
    Unsupported,
)
from treegraft_models import steps
from treegraft_models.columns import Columns, inputs_of, name_inputs, raw
from treegraft_models.errors import ModelError
from treegraft_models.formulas import Formula
from treegraft_models.trees import Cell

_LABEL = object()
"""The value of a tensor that holds the likeliest class."""


def read_attributes(node: onnx.NodeProto) -> Attributes:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [item.decode() for item in value] if value and isinstance(value[0], bytes) else value
        if isinstance(value, TensorProto):
            return _constant(value)
        return value.decode() if isinstance(value, bytes) else value

    return {item.name: plain(onnx.helper.get_attribute_value(item)) for item in node.attribute}


def _constant(tensor: TensorProto) -> NDArray[Any]:
    if tensor.data_location == TensorProto.EXTERNAL:
        raise ModelError("The ONNX model keeps data in another file. Save it as one file.")
    array: NDArray[Any] = numpy_helper.to_array(tensor)
    return array if array.size else array.ravel()


class Graph:
    """The value of each tensor so far: a constant, a Flow of columns or of formulas, or the label."""

    def __init__(self, graph: onnx.GraphProto, columns: Sequence[str] | None) -> None:
        if not any(node.op_type in (*MODELS, "MatMul") for node in graph.node):
            kinds = ", ".join(list(dict.fromkeys(node.op_type for node in graph.node))[:20]) or "none"
            raise ModelError(
                f"The ONNX model has no tree ensemble and no linear model. Its steps are: {kinds}."
            )
        self.classes: list[Cell] | None = None
        self.values: dict[str, Any] = {tensor.name: _constant(tensor) for tensor in graph.initializer}
        inputs = [item for item in graph.input if item.name not in self.values]
        shapes = [_input_shape(item, columns) for item in inputs]
        width = sum(map(math.prod, shapes))
        # The name of a lone input, such as X, says nothing of the column.
        named = width == len(inputs) and (width > 1 or not columns)
        names = name_inputs([item.name for item in inputs] if named else None, columns, width)
        raw_columns = list(map(raw, names))
        self.inputs, remaining = inputs_of(raw_columns), iter(raw_columns)
        for item, shape in zip(inputs, shapes, strict=True):
            own = np.array([next(remaining) for _ in range(math.prod(shape))], dtype=object)
            self.values[item.name] = _input(item, own.reshape(shape))

    def run(self, node: onnx.NodeProto) -> None:
        """Work out the values of the node's outputs."""
        inputs = [self.values[name] if name else None for name in node.input]
        attributes = read_attributes(node)
        self.classes = stated_classes(attributes) or self.classes
        try:
            if node.op_type == "ArgMax" or any(value is _LABEL for value in inputs):
                outputs = self._label(node, attributes, inputs)
            elif any(map(_is_answer, inputs)):
                outputs = self._after_model(node, attributes, inputs)
            elif node.op_type in (*MODELS, "MatMul"):
                outputs = self._model(node, attributes, inputs)
            elif node.op_type in OPERATORS:
                outputs = OPERATORS[node.op_type](attributes, *inputs)
            else:
                raise Unsupported
        except Unsupported:
            raise ModelError(
                f"The ONNX step {node.name!r} ({node.op_type}) cannot be read exactly. "
                "Imputers, scalers, one-hot and ordinal encoders, links and sigmoid calibration can. "
                "For isotonic calibration, send a skops file."
            ) from None
        self.values.update(zip(node.output, outputs if isinstance(outputs, list) else [outputs], strict=True))

    def answer(self, outputs: list[str]) -> list[Formula]:
        """The entries of the first output that has several, or else of all, since each may be one class's."""
        rows = [
            list(value.entries.flat)
            for name in dict.fromkeys(outputs)
            if _is_answer(value := self.values[name])
        ]
        return next((row for row in rows if len(row) > 1), [formula for row in rows for formula in row])

    def _model(self, node: onnx.NodeProto, attributes: Attributes, inputs: list[Any]) -> list[Any]:
        flow = inputs[0]
        if not isinstance(flow, Flow) or any(isinstance(value, Flow) for value in inputs[1:]):
            raise Unsupported
        columns = list((flow if flow.type == DOUBLE else flow.cast(FLOAT)).entries.flat)
        if node.op_type == "MatMul":
            weights = inputs[1].reshape(len(columns), -1).T.tolist()
            row = [Columns(columns).weighted(own, 0.0) for own in weights]
        else:
            row = MODELS[node.op_type](attributes, columns)
        answer = Flow(np.array([row], dtype=object), ANSWER)
        return [_LABEL, answer] if node.op_type.endswith("Classifier") else [answer]

    def _after_model(self, node: onnx.NodeProto, attributes: Attributes, inputs: list[Any]) -> Any:
        if node.op_type in (*MODELS, "MatMul"):
            raise ModelError(
                f"The ONNX step {node.name!r} ({node.op_type}) takes what another model or a MatMul gives, "
                "as after PCA. That cannot be read exactly."
            )
        flows = [value for value in inputs if isinstance(value, Flow)]
        if node.op_type not in ANSWER_OPERATORS or not all(map(_is_answer, flows)):
            raise Unsupported
        return ANSWER_OPERATORS[node.op_type](attributes, *inputs)

    def _label(self, node: onnx.NodeProto, attributes: Attributes, inputs: list[Any]) -> list[Any]:
        """The steps that name the likeliest class matter only for the names that they give."""
        if node.op_type in ("ArrayFeatureExtractor", "Gather") and isinstance(inputs[0], np.ndarray):
            self.classes = inputs[0].ravel().tolist()
        elif node.op_type == "LabelEncoder":
            keys, names = (
                attributes["keys_int64s"],
                attributes.get("values_strings") or attributes["values_int64s"],
            )
            table = dict(zip(keys, names, strict=True))
            self.classes = [table[key] for key in self.classes or sorted(table)]
        elif node.op_type not in ("ArgMax", "Cast", "Identity", "Reshape", "Squeeze"):
            raise Unsupported
        return [_LABEL]


def _is_answer(value: Any) -> bool:
    return isinstance(value, Flow) and value.type == ANSWER


def _input(item: onnx.ValueInfoProto, columns: NDArray[Any]) -> Flow:
    flow = Flow(columns, item.type.tensor_type.elem_type)
    if flow.type == FLOAT:
        return flow.each(steps.as_float32)
    if flow.type == BOOL:
        return flow.each(lambda column: steps.encode(column, {False: 0.0, True: 1.0}, None, None))
    if flow.type == STRING:
        return flow.each(lambda column: steps.as_category(column, ()))
    if flow.type not in (DOUBLE, *INTEGERS):
        kind = TensorProto.DataType.Name(flow.type)
        raise ModelError(f"The ONNX input {item.name!r} is of the type {kind}, which is not read.")
    return flow


def _input_shape(item: onnx.ValueInfoProto, columns: Sequence[str] | None) -> tuple[int, ...]:
    dims = item.type.tensor_type.shape.dim
    if len(dims) == 1:
        return (1,)
    if len(dims) > 2:
        raise ModelError(f"The ONNX input {item.name!r} is not a table: it has {len(dims)} dimensions.")
    width = (max(dims[1].dim_value, 0) if dims else 0) or len(columns or ())
    if not width:
        raise ModelError(
            f"The ONNX input {item.name!r} has no stated width. Name its columns with `columns`."
        )
    return (1, width)
