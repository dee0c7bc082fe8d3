"""From an inference request to rows, and from a prediction to its response."""

import math
from functools import partial
from typing import Any, cast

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
from app.resources.inference.serving import Call
from app.resources.inference.v2.schemas import (
    InferenceRequest,
    RequestInput,
    ResponseOutput,
    TensorMetadata,
)
from app.resources.inference.v2.tensors import NARROW, as_decimals, datatype_of, read_tensors, write_tensor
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
        TensorMetadata(
            name=feature.name, datatype="FP64" if feature.type == "number" else "BYTES", shape=[-1]
        )
        for feature in model.features
    ]


def describe_outputs(model: Model, rows: int = -1) -> list[TensorMetadata]:
    if not model.classes:
        return [
            TensorMetadata(name="value", datatype="FP64", shape=[rows]),
            TensorMetadata(name="interval", datatype="FP64", shape=[rows, 2]),
        ]
    classes = dump_json(model.classes).decode()
    return [
        TensorMetadata(name="label", datatype=datatype_of(model.classes), shape=[rows]),
        TensorMetadata(
            name="probabilities",
            datatype="FP64",
            shape=[rows, len(model.classes)],
            parameters={"classes": classes},
        ),
    ]


def _read_request(
    content: bytes, json_length: str | None, limits: Limits
) -> tuple[InferenceRequest, memoryview]:
    """The request, and the binary data after it."""
    length = len(content)
    if json_length is not None:
        if not json_length.isdecimal() or len(json_length) > 18 or int(json_length) > len(content):
            raise InputError(
                "Inference-Header-Content-Length must be the length of the JSON within the body."
            )
        length = int(json_length)
    text = content[:length]
    check_structure(text, limits)
    try:
        # This parser admits NaN, which is how clients of the protocol write a missing number.
        fields = pydantic_core.from_json(text, allow_inf_nan=True)
    except ValueError as error:
        raise InputError(f"The JSON is not valid: {error}.") from None
    return validate(InferenceRequest, fields), memoryview(content)[length:]


def parse(served: LoadedModel, body: Body) -> Call:
    request, binary = _read_request(body.content(), body.headers.get(_JSON_LENGTH), served.limits)
    features = [feature.name for feature in served.model.features]
    tensors = read_tensors(request.inputs, binary, served.limits)
    if _is_matrix(request.inputs, features):
        columns = _matrix_columns(request.inputs[0], tensors[0], features)
    else:
        columns = _named_columns(request.inputs, tensors)
    count = len(next(iter(columns.values())))
    served.limits.check("rows", count, "The request")
    served.limits.check_answer(count, served.cells_per_row)
    _restore_categories(served, request.inputs, columns)
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    fields: dict[str, Any] = dict(request.parameters or {}, rows=rows)
    fields.pop("binary_data_output", None)
    respond = partial(_respond, request, describe_outputs(served.model, count))
    return Call(fields, respond, renamed=columns.keys() >= set(features), within="parameters")


def _restore_categories(
    served: LoadedModel, inputs: list[RequestInput], columns: dict[str, list[Any]]
) -> None:
    """FP32 has no 0.1, so a category in a narrow float is read as the decimal that it stands for."""
    if not served.categories or not any(tensor["datatype"] in NARROW for tensor in inputs):
        return
    datatypes = {tensor["name"]: tensor["datatype"] for tensor in inputs}
    renamed = served.options.rename or {}
    for name, values in columns.items():
        datatype = inputs[0]["datatype"] if len(inputs) == 1 else datatypes[name]
        known = served.categories.get(
            name_key(name), served.categories.get(name_key(renamed.get(name, name)))
        )
        if known is not None and datatype in NARROW:
            columns[name] = as_decimals(values, datatype, known)


def _is_matrix(inputs: list[RequestInput], features: list[str]) -> bool:
    """A lone input is the matrix, unless it is one column with a feature's name."""
    tensor = inputs[0]
    is_column = math.prod(tensor["shape"][1:]) == 1
    return len(inputs) == 1 and not (is_column and name_key(tensor["name"]) in map(name_key, features))


def _matrix_columns(tensor: RequestInput, values: list[Any], features: list[str]) -> dict[str, list[Any]]:
    width = len(features)
    if tensor["shape"][-1:] != [width] and not (width == 1 and len(tensor["shape"]) == 1):
        raise InputError(
            f"The input {tensor['name']!r} has the shape {tensor['shape']}. Send one matrix, "
            f"[rows, {width}], or an input for each feature: "
            f"{', '.join(features[:20])}{', ...' if width > 20 else ''}."
        )
    return {name: values[index::width] for index, name in enumerate(features)}


def _named_columns(inputs: list[RequestInput], tensors: list[list[Any]]) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {}
    for tensor, values in zip(inputs, tensors, strict=True):
        if tensor["name"] in columns:
            raise InputError(f"The input {tensor['name']!r} is given twice.")
        if tensor["shape"][1:] not in ([], [1]) or len(values) != len(tensors[0]):
            rows = len(tensors[0])
            raise InputError(
                f"The input {tensor['name']!r} has the shape {tensor['shape']}, not [{rows}] or [{rows}, 1]."
            )
        columns[tensor["name"]] = values
    return columns


def _respond(request: InferenceRequest, described: list[TensorMetadata], answer: Answer) -> Response:
    known = {metadata["name"]: metadata for metadata in described}
    wanted = [(output.name, output.parameters) for output in request.outputs or ()]
    all_binary = (request.parameters or {}).get("binary_data_output", False)
    outputs, blobs = [], []
    for name, own in wanted or dict.fromkeys(known).items():
        if name not in known:
            raise InputError(f"The model has no output {name!r}. It has {' and '.join(map(repr, known))}.")
        output, values = cast(ResponseOutput, {**known[name]}), answer[_FIELDS[name]]
        if unknown := values is None:
            values = np.full(output["shape"], np.nan)
        if output["datatype"] == "BYTES":
            values = [value if isinstance(value, str) else dump_json(value).decode() for value in values]
        elif isinstance(values, np.ndarray):
            values = values.ravel()
        if (own or {}).get("binary_data", all_binary):
            blobs.append(write_tensor(values, output["datatype"]))
            output["parameters"] = output.get("parameters", {}) | {"binary_data_size": len(blobs[-1])}
        else:
            # The protocol's clients read NaN, which orjson would write as null.
            data: Any = orjson.Fragment(pydantic_core.to_json(values.tolist())) if unknown else values
            output["data"] = data
        outputs.append(output)
    parameters = {"level": answer["level"]} if "level" in answer else {}
    if point := answer.get("operating_point"):
        parameters["operating_point"] = dump_json(point).decode()
    if answer["warnings"]:
        parameters["warnings"] = " ".join(answer["warnings"])
    response = {
        "model_name": answer["model"],
        "model_version": str(answer["version"]),
        **({} if request.id is None else {"id": request.id}),
        **({"parameters": parameters} if parameters else {}),
        "outputs": outputs,
    }
    document = dump_json(response)
    if not blobs:
        return Response(document, media_type=JSON)
    headers = {_JSON_LENGTH: str(len(document))}
    return Response(b"".join([document, *blobs]), 200, headers, "application/octet-stream")
