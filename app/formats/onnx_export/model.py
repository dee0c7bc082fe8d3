"""Write a trained model as an ONNX graph, whose arithmetic is all in double precision.

`inputs` and `spellings` read a tensor for each feature into the model's matrix, `parts` and `trees` translate
what is computed from it, and this module adds the outputs.
"""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from app.formats.onnx_export.functions import interpolate
from app.formats.onnx_export.graph import DOUBLE, ML, Graph, Tensor
from app.formats.onnx_export.inputs import describe_input, read_inputs
from app.formats.onnx_export.parts import translate
from app.formats.tables import Plan
from core.predictors.merging import merged
from core.predictors.model import Model

_IR_VERSION, _OPSETS = 8, {"": 18, ML: 3}
_MOST_ROWS_PER_CHUNK = 1024
_NO_LABEL = {"O": "", "f": np.nan, "i": np.iinfo(np.int64).min, "b": False}  # by the kind of NumPy type


def write_onnx(
    model: Model, plan: Plan, labels: NDArray[Any], level: float, *, extrapolate: bool = False
) -> onnx.ModelProto:
    """`labels` has the label of each class, and `level` is that of a regression's intervals."""
    names = [feature.name for feature in model.features]
    graph = Graph(names)
    x, refused = read_inputs(graph, model.features, plan, extrapolate=extrapolate)
    predicted = _predict(model, x)
    answers = refused.where(np.nan, predicted)
    if model.intervals is None:
        best = refused.where(len(labels), predicted.op("ArgMax", axis=1)).op("Reshape", [-1])
        label = best.pick(np.append(labels, np.array([_NO_LABEL[labels.dtype.kind]], labels.dtype)))
        kind = helper.np_dtype_to_tensor_dtype(labels.dtype)
        outputs = {"label": (label, kind, []), "probabilities": (answers, DOUBLE, [len(labels)])}
    else:
        reach = interpolate(predicted, model.intervals.growth) * model.intervals.quantile(level)
        if model.intervals.scale is not None:
            reach = reach * translate(model.intervals.scale, x, len(names))
        ends = (answers - reach).op("Concat", answers + reach, axis=1)
        if (lowest := model.intervals.lowest) is not None:
            ends = (ends < lowest).where(lowest, ends)  # unlike Max, this keeps NaN in every runtime
        outputs = {"value": (answers.op("Reshape", [-1]), DOUBLE, []), "interval": (ends, DOUBLE, [2])}
    described = []
    for name, (tensor, kind, shape) in outputs.items():
        while name in names:  # An input and an output cannot share a name.
            name += "_"
        described.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))
        graph.nodes.append(helper.make_node("Identity", [tensor.name], [name]))
    inputs = [describe_input(feature) for feature in model.features]
    return helper.make_model(
        helper.make_graph(graph.nodes, "treegraft", inputs, described, list(graph.constants.values())),
        producer_name="treegraft",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
    )


def _predict(model: Model, x: Tensor) -> Tensor:
    """Predict in chunks of equal size, so that the intermediate results stay in the cache."""
    width, matrix = len(model.features), [(DOUBLE, [None, None])]
    chunks = x.rows() / _MOST_ROWS_PER_CHUNK + 1
    padded = x.op("Pad", x.graph.op("Concat", [0, 0], chunks - x.rows().op("Mod", chunks), [0], axis=0))
    stack = padded.op("Reshape", chunks.op("Concat", [-1, width], axis=0))
    body = x.graph.subgraph(lambda rows: [translate(merged(model.predictor), rows, width)], matrix, matrix)
    outputs = stack.op("Scan", body=body, num_scan_inputs=1).op("Reshape", [-1, model.target.width])
    return outputs.op("Slice", [0], x.rows())
