"""Follow the raw columns through the steps of an ONNX graph that come before its trees."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

from app.formats.models.budget import Budget
from app.formats.models.onnx_operators import (
    BOOL,
    DOUBLE,
    FLOAT,
    INTEGERS,
    OPERATORS,
    STRING,
    Attributes,
    CannotFold,
    Flow,
    most_outputs,
)
from core.errors import InputError
from treegraft_client.folding.steps import (
    Column,
    Float32,
    Lookup,
    name_inputs,
)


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
        raise InputError("The ONNX model keeps data in another file. Save it as one file.")
    array: NDArray[Any] = numpy_helper.to_array(tensor)
    return array if array.size else array.ravel()


class Graph:
    def __init__(self, graph: onnx.GraphProto, columns: Sequence[str] | None, budget: Budget) -> None:
        self.budget = budget
        self.values: dict[str, Any] = {tensor.name: _constant(tensor) for tensor in graph.initializer}
        inputs = [item for item in graph.input if item.name not in self.values]
        shapes = [_input_shape(item, columns) for item in inputs]
        width = sum(map(math.prod, shapes))
        budget.charge("columns", width)
        # The name of a lone input, such as X, says nothing of the column.
        named = width == len(inputs) and (width > 1 or not columns)
        self.names = name_inputs([item.name for item in inputs] if named else None, columns, width)

        names = iter(self.names)
        for item, shape in zip(inputs, shapes, strict=True):
            raw = np.array([Column(next(names)) for _ in range(math.prod(shape))], dtype=object)
            self.values[item.name] = _input(item, raw.reshape(shape))

    def columns(self, name: str) -> list[Column]:
        """The columns of a tensor, as the trees compare them."""
        flow = self.values[name]
        return list((flow if flow.type == DOUBLE else flow.cast(FLOAT)).columns.flat)

    def run(self, node: onnx.NodeProto) -> None:
        try:
            if node.op_type not in OPERATORS:
                raise CannotFold
            inputs = [self.values[name] if name else None for name in node.input]
            attributes = read_attributes(node)
            self.budget.charge("nodes", most_outputs(node.op_type, attributes, inputs))
            outputs = OPERATORS[node.op_type](attributes, *inputs)
        except CannotFold:
            raise InputError(
                f"The ONNX step {node.name!r} ({node.op_type}) cannot be folded into the splits. "
                "Imputers, scalers, and one-hot and ordinal encoders can."
            ) from None
        self.values.update(zip(node.output, outputs if isinstance(outputs, list) else [outputs], strict=True))


def _input(item: onnx.ValueInfoProto, columns: NDArray[Any]) -> Flow:
    flow = Flow(columns, item.type.tensor_type.elem_type)
    if flow.type == FLOAT:
        return flow.each(lambda: [Float32()])
    if flow.type == BOOL:
        return flow.each(lambda: [Lookup([False, True], {False: 0.0, True: 1.0}, None)])
    if flow.type not in (DOUBLE, STRING, *INTEGERS):
        kind = TensorProto.DataType.Name(flow.type)
        raise InputError(f"The ONNX input {item.name!r} is of the type {kind}, which is not read.")
    return flow


def _input_shape(item: onnx.ValueInfoProto, columns: Sequence[str] | None) -> tuple[int, ...]:
    dims = item.type.tensor_type.shape.dim
    if len(dims) == 1:
        return (1,)
    if len(dims) > 2:
        raise InputError(f"The ONNX input {item.name!r} is not a table: it has {len(dims)} dimensions.")
    width = (max(dims[1].dim_value, 0) if dims else 0) or len(columns or ())
    if not width:
        raise InputError(
            f"The ONNX input {item.name!r} has no stated width. Name its columns with `columns`."
        )
    return (1, width)
