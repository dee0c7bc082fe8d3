"""Turn an inference request into rows, and a prediction into its response.

A client's requests usually differ only in their data and id. The rest is validated once, as a `_Layout`.
"""

import math
from contextlib import suppress
from functools import partial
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
from app.resources.inference.predicting import Answer
from app.resources.inference.serving import SMALL_BODY, Call, remember
from app.resources.inference.v2.schemas import InferenceRequest, RequestInput, TensorMetadata
from app.resources.inference.v2.tensors import (
    as_datatype,
    as_decimals,
    datatype_of,
    read_tensors,
    write_tensor,
)
from app.web.bodies import JSON, Body
from core.data.schema import name_key
from core.errors import InputError
from core.predictors.model import Model

_JSON_LENGTH = "inference-header-content-length"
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


def parse(served: LoadedModel, body: Body) -> Call:
    content = body.content()
    length = body.headers.get(_JSON_LENGTH, str(len(content)))
    if not length.isdecimal() or len(length) > 18 or (end := int(length)) > len(content):
        raise InputError("Inference-Header-Content-Length must be the length of the JSON within the body.")
    request, is_strict = _load_json(content[:end], served.limits)
    try:
        data = [tensor.pop("data", None) for tensor in request["inputs"]]
        identifier = request.pop("id") if isinstance(request.get("id"), str) else None
        key = orjson.dumps(request) if is_strict else repr(request)
    except (AttributeError, KeyError, TypeError):
        validate(InferenceRequest, request)
        raise InputError("The JSON is nested too deeply.") from None
    layout = remember(served, key, lambda: _Layout(served, validate(InferenceRequest, request)))
    rows = layout.rows(read_tensors(layout.inputs, layout.counts, data, memoryview(content)[end:]))
    respond = partial(layout.respond, identifier)
    return Call(dict(layout.options, rows=rows), respond, layout.renamed, "parameters")


def _load_json(text: bytes, limits: Limits) -> tuple[Any, bool]:
    """Also return whether it is strict JSON. The protocol's clients write a missing number as NaN."""
    if len(text) < SMALL_BODY:
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(text), True
    check_structure(text, limits)
    try:
        return pydantic_core.from_json(text, allow_inf_nan=True), False
    except ValueError as error:
        raise InputError(f"The JSON is not valid: {error}.") from None


class _Layout:
    """Where a request has each cell of the table, and which outputs it wants in what form."""

    def __init__(self, served: LoadedModel, request: InferenceRequest) -> None:
        features, limits = [feature.name for feature in served.model.features], served.limits
        self.inputs, self.options = request.inputs, dict(request.parameters or {})
        self.counts = [math.prod(tensor["shape"]) for tensor in self.inputs]
        limits.check("columns", len(self.inputs), "The request")
        limits.check("cells", sum(self.counts), "The request")
        is_matrix = _is_matrix(self.inputs, features)
        self._columns = features if is_matrix else _column_names(self.inputs)
        self.renamed, width = set(self._columns) >= set(features), len(self._columns)
        limits.check("rows", count := sum(self.counts) // width, "The request")
        limits.check_answer(count, served.cells_per_row)
        # A matrix comes row by row, and separate inputs column by column.
        self._count, self._row_step, self._column_step = (count, width, 1) if is_matrix else (count, 1, count)
        columns = [_strided(j * self._column_step, count, self._row_step) for j in range(width)]

        self._narrow = []  # FP32 has no 0.1, so a category in it is read as the decimal that it stands for.
        renames, tensors = served.options.rename or {}, self.inputs * (width if is_matrix else 1)
        for name, cells, tensor in zip(self._columns, columns, tensors, strict=True):
            known = served.categories.get(
                name_key(name), served.categories.get(name_key(renames.get(name, name)))
            )
            if known is not None and tensor["datatype"] in ("FP16", "FP32"):
                self._narrow.append((cells, tensor["datatype"], known))

        described = {output["name"]: output for output in describe_outputs(served.model, count)}
        wanted = [(output.name, output.parameters) for output in request.outputs or ()]
        all_binary, self._outputs = self.options.pop("binary_data_output", False), []
        for name, parameters in wanted or dict.fromkeys(described).items():
            if name not in described:
                listed = " and ".join(map(repr, described))
                raise InputError(f"The model has no output {name!r}. It has {listed}.")
            self._outputs.append((described[name], (parameters or {}).get("binary_data", all_binary)))

    def rows(self, values: list[Any]) -> list[dict[str, Any]]:
        for cells, datatype, known in self._narrow:
            values[cells] = as_decimals(values[cells], datatype, known)
        columns, step = self._columns, self._column_step
        if self._count == 1:
            return [dict(zip(columns, values, strict=True))]
        rows = (values[_strided(row * self._row_step, len(columns), step)] for row in range(self._count))
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def respond(self, identifier: str | None, answer: Answer) -> Response:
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
        response = {
            "model_name": answer["model"],
            "model_version": str(answer["version"]),
            "outputs": outputs,
        }
        if identifier is not None:
            response["id"] = identifier
        document = dump_json(response | {"parameters": parameters} if parameters else response)
        if not blobs:
            return Response(document, media_type=JSON)
        headers = {_JSON_LENGTH: str(len(document))}
        return Response(b"".join([document, *blobs]), 200, headers, "application/octet-stream")


def _strided(first: int, count: int, step: int) -> slice:
    return slice(first, first + count * step, step)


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
