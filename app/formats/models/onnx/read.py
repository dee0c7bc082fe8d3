"""Follow the raw columns through an ONNX graph: the steps before its model, the model, and those after."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from app.formats.models.onnx.models import MODELS, stated_classes
from app.formats.models.onnx.operators import PREDICTION, Attributes, Flow, Unsupported, require, run
from treegraft_models import steps
from treegraft_models.columns import Columns, inputs_of, name_inputs, raw
from treegraft_models.documents import Cell, Model, Note, write_model
from treegraft_models.errors import ModelError, unreadable
from treegraft_models.formulas import Formula, Linked, total
from treegraft_models.scores import class_scores, quantity_scores

_MODELS = (*MODELS, "MatMul")
_LABEL = object()
"""The value of a tensor that holds the likeliest class."""


def read_onnx(content: bytes, columns: Sequence[str] | None) -> Model:
    saved = onnx.ModelProto.FromString(content).graph  # Unlike onnx.load, this never opens another file.
    if not any(node.op_type in _MODELS for node in saved.node):
        kinds = ", ".join(list(dict.fromkeys(node.op_type for node in saved.node))[:20]) or "none"
        raise ModelError(f"The ONNX model has no tree ensemble and no linear model. Its steps are: {kinds}.")
    graph = _Graph(saved, columns)
    # Take the first output that has several entries, or else all of them, since each may be one class's.
    outputs = (graph.values[name] for name in dict.fromkeys(item.name for item in saved.output))
    rows = [list(value.entries.flat) for value in outputs if _is_prediction(value)]
    row = next((row for row in rows if len(row) > 1), [formula for row in rows for formula in row])

    if len(row) == 1 and any(isinstance(part, Linked) and part.link == "logistic" for part in row[0].parts):
        row = [row[0].scaled(-1, 1), row[0]]
    if len(row) == 1 and graph.classes is None:
        classes, scores = None, quantity_scores(row[0])
    elif len(row) == len(classes := graph.classes or list(range(len(row)))) and _are_probabilities(row):
        scores = class_scores(row)
    else:
        raise ModelError(
            "The ONNX model's output is neither one quantity nor each class's probability. Models that give "
            "raw scores, such as LinearSVC, or several quantities, cannot be read exactly."
        )

    stated = (item for node in saved.node for item in node.attribute)
    has_direction = any(any(item.ints) for item in stated if item.name == "nodes_missing_value_tracks_true")
    notes: list[Note] = [("no_missing_direction", {})]
    is_silent = any(score.trees for score in scores) and not has_direction
    return write_model(graph.inputs, classes, scores, notes if is_silent else [])


def _is_prediction(value: Any) -> bool:
    return isinstance(value, Flow) and value.type == PREDICTION


def _are_probabilities(row: list[Formula]) -> bool:
    if len(row) == 2 and (total(row).parts or not math.isclose(total(row).constant, 1, abs_tol=1e-6)):
        return False
    return len(row) > 1 and all(formula.has_nonnegative_parts for formula in row)


def _plain(value: Any) -> Any:
    """An attribute or a constant, with arrays for tensors and text for bytes."""
    if isinstance(value, TensorProto):
        if value.data_location == TensorProto.EXTERNAL:
            raise ModelError("The ONNX model keeps data in another file. Save it as one file.")
        array = numpy_helper.to_array(value)
        return array if array.size else array.ravel()
    if isinstance(value, list) and value and isinstance(value[0], bytes):
        return [item.decode() for item in value]
    return value.decode() if isinstance(value, bytes) else value


class _Graph:
    """Works out the value of each tensor: a constant, a Flow of columns or of formulas, or the label."""

    def __init__(self, graph: onnx.GraphProto, columns: Sequence[str] | None) -> None:
        self.classes: list[Cell] | None = None
        self.values = {tensor.name: _plain(tensor) for tensor in graph.initializer}
        inputs = [item for item in graph.input if item.name not in self.values]
        shapes = [_input_shape(item, columns) for item in inputs]
        width = sum(map(math.prod, shapes))
        # The name of a lone input, such as X, says nothing of the column.
        named = width == len(inputs) and (width > 1 or not columns)
        raws = list(map(raw, name_inputs([item.name for item in inputs] if named else None, columns, width)))
        self.inputs, remaining = inputs_of(raws), iter(raws)
        for item, shape in zip(inputs, shapes, strict=True):
            self.values[item.name] = _input(item, np.reshape(list[Any](islice(remaining, shape[-1])), shape))
        for node in graph.node:
            try:
                self.values.update(zip(node.output, self._outputs(node), strict=True))
            except Unsupported:
                raise ModelError(
                    f"The ONNX step {node.name!r} ({node.op_type}) cannot be read exactly. "
                    "Imputers, scalers, one-hot and ordinal encoders, links and sigmoid calibration can. "
                    "For isotonic calibration, send a skops file."
                ) from None

    def _outputs(self, node: onnx.NodeProto) -> list[Any]:
        kind, inputs = node.op_type, list[Any](self.values[name] if name else None for name in node.input)
        attributes = {item.name: _plain(onnx.helper.get_attribute_value(item)) for item in node.attribute}
        self.classes = stated_classes(attributes) or self.classes
        if kind == "ArgMax" or any(value is _LABEL for value in inputs):
            self._name_classes(kind, attributes, inputs)
            return [_LABEL]
        if kind not in _MODELS:
            return run(kind, attributes, inputs)
        if any(map(_is_prediction, inputs)):
            raise unreadable("the output of another model or a MatMul, as after PCA, going into a", kind)
        require(isinstance(inputs[0], Flow) and not any(isinstance(value, Flow) for value in inputs[1:]))
        columns = list(inputs[0].as_float().entries.flat)
        if kind == "MatMul":
            row = [
                Columns(columns).weighted(own, 0.0) for own in inputs[1].reshape(len(columns), -1).T.tolist()
            ]
        else:
            row = MODELS[kind](attributes, columns)
        prediction = Flow(np.array([row], dtype=object), PREDICTION)
        return [_LABEL, prediction] if kind.endswith("Classifier") else [prediction]

    def _name_classes(self, kind: str, attributes: Attributes, inputs: list[Any]) -> None:
        """The steps that find the likeliest class matter only for the names that they give."""
        if kind in ("ArrayFeatureExtractor", "Gather") and isinstance(inputs[0], np.ndarray):
            self.classes = inputs[0].ravel().tolist()
        elif kind == "LabelEncoder":
            names = attributes.get("values_strings") or attributes["values_int64s"]
            table = dict(zip(attributes["keys_int64s"], names, strict=True))
            self.classes = [table[key] for key in self.classes or sorted(table)]
        else:
            require(kind in ("ArgMax", "Cast", "Identity", "Reshape", "Squeeze"))


def _input(item: onnx.ValueInfoProto, columns: Any) -> Flow:
    flow = Flow(columns, item.type.tensor_type.elem_type)
    if flow.type == TensorProto.FLOAT:
        return flow.each(steps.as_float32)
    if flow.type == TensorProto.BOOL:
        return flow.each(lambda column: steps.encode(column, {False: 0.0, True: 1.0}, None, None))
    if flow.type == TensorProto.STRING:
        return flow.each(lambda column: steps.as_category(column, ()))
    if flow.type not in (TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64):
        raise unreadable(f"an input of the type {TensorProto.DataType.Name(flow.type)},", item.name)
    return flow


def _input_shape(item: onnx.ValueInfoProto, columns: Sequence[str] | None) -> tuple[int, ...]:
    dims = item.type.tensor_type.shape.dim
    if len(dims) == 1:
        return (1,)
    if len(dims) > 2:
        raise ModelError(f"The ONNX input {item.name!r} is not a table: it has {len(dims)} dimensions.")
    if width := (max(dims[1].dim_value, 0) if dims else 0) or len(columns or ()):
        return (1, width)
    raise ModelError(f"The ONNX input {item.name!r} has no stated width. Name its columns with `columns`.")
