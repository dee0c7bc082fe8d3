"""Turn an inference request into rows, and a prediction into its response.

A client's requests usually differ only in their data and id. The rest is validated once, as a `_Layout`.
"""

import math
from itertools import cycle
from typing import Any

import numpy as np
import orjson
import pydantic_core
from starlette.responses import Response

from app.formats.json import check_structure
from app.platform.json import dump_json
from app.platform.limits import Limits
from app.registry.model_loader import LoadedModel
from app.registry.validation import validate
from app.resources.inference.predicting import Answer, cells_per_row
from app.resources.inference.serving import SMALL_BODY, Call, remember
from app.resources.inference.v2.schemas import InferenceRequest, RequestInput, TensorMetadata
from app.resources.inference.v2.tensors import (
    as_datatype,
    as_decimals,
    datatype_of,
    read_tensors,
    write_tensor,
)
from app.web.answers import Json
from app.web.bodies import Body
from core.data.schema import name_key
from core.errors import InputError
from core.predictors.model import Model

_JSON_LENGTH = "inference-header-content-length"
_NO_BYTES = memoryview(b"")
# Each output, with the field of a v1 answer that holds it.
_FIELDS = {"label": "labels", "probabilities": "probabilities", "value": "values", "interval": "intervals"}


def describe_inputs(model: Model) -> list[TensorMetadata]:
    """Categories are text, whatever their JSON type, since only text and floats can be missing."""
    return [
        TensorMetadata(name=f.name, datatype="FP64" if f.type == "number" else "BYTES", shape=[-1])
        for f in model.features
    ]


def describe_outputs(model: Model, rows: int = -1) -> list[TensorMetadata]:
    if not model.classes:
        return [
            TensorMetadata(name="value", datatype="FP64", shape=[rows]),
            TensorMetadata(name="interval", datatype="FP64", shape=[rows, 2]),
        ]
    shape, classes = [rows, len(model.classes)], dump_json(model.classes).decode()
    return [
        TensorMetadata(name="label", datatype=datatype_of(model.classes), shape=[rows]),
        TensorMetadata(name="probabilities", datatype="FP64", shape=shape, parameters={"classes": classes}),
    ]


class Inference(Call):
    within = "parameters"

    def __init__(self, served: LoadedModel, body: Body) -> None:
        text, binary = _split(body)
        request, is_strict = _load_json(text, served.limits)
        try:
            data = [tensor.pop("data", None) for tensor in request["inputs"]]
            self._id = request.pop("id") if isinstance(request.get("id"), str) else None
            key = orjson.dumps(request) if is_strict else repr(request).encode()
        except (AttributeError, KeyError, TypeError):
            validate(InferenceRequest, request)
            raise InputError("The JSON is nested too deeply.") from None
        layout = remember(served, key, lambda: _Layout(served, validate(InferenceRequest, request)))
        self.rows, self.options, self._outputs = layout.rows(data, binary), layout.options, layout.outputs
        self.key, self.renamed = layout.key, layout.renamed

    def respond(self, answer: Answer) -> Response:
        outputs, blobs = [], []
        for output, is_binary in self._outputs:
            if is_unknown := (values := answer[_FIELDS[output["name"]]]) is None:
                values = np.full(output["shape"], np.nan)
            values = as_datatype(values, output["datatype"]) if type(values) is list else values.ravel()
            if is_binary:
                blobs.append(write_tensor(values, output["datatype"]))
                size = {"binary_data_size": len(blobs[-1])}
                outputs.append({**output, "parameters": output.get("parameters", {}) | size})
            else:  # The protocol's clients expect NaN, which orjson would write as null.
                data = orjson.Fragment(pydantic_core.to_json(list(values))) if is_unknown else values
                outputs.append({**output, "data": data})
        parameters = {"level": answer["level"]} if "level" in answer else {}
        if point := answer.get("operating_point"):
            parameters["operating_point"] = dump_json(point).decode()
        if answer["warnings"]:
            parameters["warnings"] = " ".join(answer["warnings"])
        head = {"model_name": answer["model"], "model_version": str(answer["version"]), "outputs": outputs}
        if self._id is not None:
            head["id"] = self._id
        if parameters:
            head["parameters"] = parameters
        if not blobs:
            return Json(head)
        headers = {_JSON_LENGTH: str(len(text := dump_json(head)))}
        return Response(b"".join([text, *blobs]), 200, headers, "application/octet-stream")


def _split(body: Body) -> tuple[bytes, memoryview]:
    """Return the request's JSON, and the binary data after it."""
    content = body.content()
    if (length := body.headers.get(_JSON_LENGTH)) is None:
        return content, _NO_BYTES
    if not length.isdecimal() or len(length) > 18 or (end := int(length)) > len(content):
        raise InputError("Inference-Header-Content-Length must be the length of the JSON within the body.")
    return content[:end], memoryview(content)[end:]


def _load_json(text: bytes, limits: Limits) -> tuple[Any, bool]:
    """Also return whether it is strict JSON. The protocol's clients write a missing number as NaN."""
    if len(text) < SMALL_BODY:
        try:
            return orjson.loads(text), True
        except orjson.JSONDecodeError:
            pass
    check_structure(text, limits)
    try:
        return pydantic_core.from_json(text, allow_inf_nan=True), False
    except ValueError as error:
        raise InputError(f"The JSON is not valid: {error}.") from None


class _Layout:
    """The columns of a request's table, its options, and which outputs it wants in what form."""

    def __init__(self, served: LoadedModel, request: InferenceRequest) -> None:
        model, limits, self._inputs = served.model, served.limits, request.inputs
        self._counts = [math.prod(tensor["shape"]) for tensor in self._inputs]
        limits.check("columns", len(self._inputs), "The request")
        limits.check("cells", sum(self._counts), "The request")
        features = [feature.name for feature in model.features]
        self._columns = features if _is_matrix(self._inputs, features) else _column_names(self._inputs)
        limits.check("rows", count := sum(self._counts) // len(self._columns), "The request")
        limits.check_answer(count, cells_per_row(model))

        self._narrow = []  # FP32 has no 0.1, so a category in it is read as the decimal that it stands for.
        categories = {name_key(one.name): one.categories for one in model.features if one.type == "category"}
        renames = served.options.rename or {}
        for column, (name, tensor) in enumerate(zip(self._columns, cycle(self._inputs))):
            known = categories.get(name_key(name), categories.get(name_key(renames.get(name, name))))
            if known is not None and tensor["datatype"] in ("FP16", "FP32"):
                self._narrow.append((column, tensor["datatype"], set(known)))

        self.options, self.renamed = dict(request.parameters or {}), set(self._columns) >= set(features)
        all_binary = self.options.pop("binary_data_output", False)
        self.key, self.outputs = repr((self.options, self.renamed)), []
        described = {output["name"]: output for output in describe_outputs(model, count)}
        wanted = [(output.name, output.parameters) for output in request.outputs or ()]
        for name, parameters in wanted or dict.fromkeys(described).items():
            if name not in described:
                listed = " and ".join(map(repr, described))
                raise InputError(f"The model has no output {name!r}. It has {listed}.")
            self.outputs.append((described[name], (parameters or {}).get("binary_data", all_binary)))

    def rows(self, data: list[Any], binary: memoryview) -> list[dict[str, Any]]:
        cells, names = read_tensors(self._inputs, self._counts, data, binary), self._columns
        width = len(names)
        for column, datatype, known in self._narrow:
            cells[column::width] = as_decimals(cells[column::width], datatype, known)
        return [dict(zip(names, cells[at : at + width], strict=True)) for at in range(0, len(cells), width)]


def _is_matrix(inputs: list[RequestInput], features: list[str]) -> bool:
    """A single input is a matrix of all the features, unless it is one column with a feature's name."""
    name, shape, width = inputs[0]["name"], inputs[0]["shape"], len(features)
    if len(inputs) > 1 or (math.prod(shape[1:]) == 1 and name_key(name) in map(name_key, features)):
        return False
    if shape[-1:] != [width] and not (width == 1 and len(shape) == 1):
        raise InputError(
            f"The input {name!r} has the shape {shape}. Send one matrix, [rows, {width}], "
            f"or an input for each feature: {', '.join(features[:20])}{', ...' if width > 20 else ''}."
        )
    return True


def _column_names(inputs: list[RequestInput]) -> list[str]:
    rows, names = math.prod(inputs[0]["shape"]), dict[str, None]()
    for tensor in inputs:
        name, shape = tensor["name"], tensor["shape"]
        if name in names:
            raise InputError(f"The input {name!r} is given twice.")
        if shape[1:] not in ([], [1]) or math.prod(shape) != rows:
            raise InputError(f"The input {name!r} has the shape {shape}, not [{rows}] or [{rows}, 1].")
        names[name] = None
    return list(names)
