"""The whole graph: inputs, the predictor and outputs."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from app.formats.onnx_export.functions import interpolate
from app.formats.onnx_export.graph import DOUBLE, INT, ML, Graph, Tensor
from app.formats.onnx_export.inputs import describe_input, read_inputs
from app.formats.onnx_export.parts import translate
from app.formats.tables import Plan
from core.predictors.model import Model

_IR_VERSION, _OPSETS = 10, {"": 18, ML: 3}
_ROWS_PER_TURN = 256


def write_onnx(model: Model, plan: Plan, labels: NDArray[Any], level: float) -> onnx.ModelProto:
    """`labels` has what to say for each class, and `level` is that of a quantity's intervals."""
    names = [feature.name for feature in model.features]
    graph = Graph(names)
    said = _predict(model, read_inputs(graph, model.features, plan))
    outputs: Mapping[str, tuple[Tensor, int, list[int]]]
    if model.intervals is None:
        label = said.op("ArgMax", axis=1, keepdims=0).pick(labels)
        outputs = {
            "label": (label, helper.np_dtype_to_tensor_dtype(labels.dtype), []),
            "probabilities": (said, DOUBLE, [len(labels)]),
        }
    else:
        reach = interpolate(said, model.intervals.growth) * model.intervals.quantile(level)
        ends = (said - reach).op("Concat", said + reach, axis=1)
        if (lowest := model.intervals.lowest) is not None:
            ends = (ends < lowest).where(lowest, ends)  # unlike Max, this keeps NaN in every runtime
        outputs = {
            "value": (said.op("Reshape", [-1]), DOUBLE, []),
            "interval": (ends, DOUBLE, [2]),
        }
    described = []
    for name, (tensor, kind, shape) in outputs.items():
        described.append(helper.make_tensor_value_info(_unused(name, names), kind, ["rows", *shape]))
        graph.nodes.append(helper.make_node("Identity", [tensor.name], [described[-1].name]))
    inputs = [describe_input(feature) for feature in model.features]
    return helper.make_model(
        helper.make_graph(graph.nodes, "treegraft", inputs, described, graph.constants),
        producer_name="treegraft",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
    )


def _predict(model: Model, x: Tensor) -> Tensor:
    """A few rows at a time, since each takes memory for every tree and every kernel point."""

    def step(start: Tensor, done: Tensor) -> tuple[Tensor, list[Tensor]]:
        end = start + _ROWS_PER_TURN
        said = translate(model.predictor, x.op("Slice", start, end, [0]))
        if model.calibration is not None:
            said = translate(model.calibration, said)
        return (end < x.rows()).op("Squeeze"), [end, done.op("Concat", said, axis=0)]

    state = [(INT, [0]), (DOUBLE, np.empty((0, model.target.width)))]
    return x.graph.loop((x.rows() > 0).op("Squeeze"), state, step)[1]


def _unused(name: str, taken: Container[str]) -> str:
    """An input and an output cannot share a name."""
    while name in taken:
        name += "_"
    return name
