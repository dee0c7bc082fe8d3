"""Tensors as flat lists of values, from and to JSON or the binary extension's little-endian bytes."""

import math
import struct
from collections.abc import Container, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from app.platform.limits import Limits
from app.resources.inference.v2.schemas import Datatype, RequestInput
from core.data.schema import Value
from core.errors import InputError

NARROW = {"FP16", "FP32"}

_LENGTH = struct.Struct("<I")


def _dtype(datatype: Datatype) -> np.dtype[Any]:
    return np.dtype(datatype.lower().replace("fp", "float")).newbyteorder("<")


def datatype_of(values: Sequence[Value]) -> Datatype:
    """The type that holds all of these classes or categories."""
    kinds = {type(value) for value in values}
    if kinds == {bool}:
        return "BOOL"
    if kinds == {int} and all(abs(int(value)) < 2**63 for value in values):
        return "INT64"
    return "FP64" if float in kinds and kinds <= {int, float} else "BYTES"


def read_tensors(inputs: Sequence[RequestInput], binary: memoryview, limits: Limits) -> list[list[Any]]:
    """Each input's values, with NaN or None for a missing one. `binary` is what follows the JSON."""
    counts, tensors = [math.prod(tensor["shape"]) for tensor in inputs], []
    limits.check("columns", len(inputs), "The request")
    limits.check("cells", sum(counts), "The request")
    for tensor, count in zip(inputs, counts, strict=True):
        size = (tensor.get("parameters") or {}).get("binary_data_size")
        if size is None:
            values = _from_json(tensor)
        elif isinstance(size, int) and 0 <= size <= len(binary):
            values, binary = _from_bytes(tensor, binary[:size]), binary[size:]
        else:
            raise InputError(
                f"The binary_data_size of {tensor['name']!r} does not fit the {len(binary)} bytes left."
            )
        if len(values) != count:
            found = "more" if size and len(values) > count else len(values)
            raise InputError(
                f"The input {tensor['name']!r} has the shape {tensor['shape']}, but {found} values."
            )
        if math.inf in values or -math.inf in values:
            raise InputError(
                f"The input {tensor['name']!r} has an infinite value. Send NaN for a missing one."
            )
        tensors.append(values)
    if len(binary):
        raise InputError(f"The body has {len(binary)} bytes of binary data that belong to no input.")
    return tensors


def as_decimals(values: list[Any], datatype: Datatype, known: Container[Value]) -> list[Any]:
    """Each fraction that is not `known` becomes the shortest decimal that rounds to it in this type."""
    narrow = _dtype(datatype).type
    fractions = {value for value in values if type(value) is float and value % 1 and value not in known}
    with np.errstate(over="ignore"):
        meant = {value: float(str(narrow(value))) for value in fractions if float(narrow(value)) == value}
    return [meant.get(value, value) if type(value) is float else value for value in values]


def write_tensor(values: Any, datatype: Datatype) -> bytes:
    if datatype != "BYTES":
        return np.asarray(values, _dtype(datatype)).tobytes()
    return b"".join(_LENGTH.pack(len(text)) + text for text in map(str.encode, values))


def _from_json(tensor: RequestInput) -> list[Any]:
    if (data := tensor.get("data")) is None:
        raise InputError(f"The input {tensor['name']!r} has no data.")
    if not data or not isinstance(data[0], list):
        return data
    if not all(isinstance(row, list) and [len(row)] == tensor["shape"][1:] for row in data):
        raise InputError(
            f"The rows of the input {tensor['name']!r} do not have its shape, {tensor['shape']}."
        )
    return [value for row in data for value in row]


def _from_bytes(tensor: RequestInput, data: memoryview) -> list[Any]:
    most = math.prod(tensor["shape"]) + 1  # enough to tell that there are too many
    try:
        if tensor["datatype"] == "BYTES":
            return list(islice(_texts(data), most))
        values: list[Any] = np.frombuffer(data, _dtype(tensor["datatype"]))[:most].tolist()
    except (ValueError, struct.error):
        what = (
            "UTF-8 texts, each after its length"
            if tensor["datatype"] == "BYTES"
            else f"{tensor['datatype']} values"
        )
        raise InputError(f"The binary data of {tensor['name']!r} are not {what}.") from None
    return values


def _texts(data: memoryview) -> Iterator[str]:
    end = 0
    while end < len(data):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(data, end)[0]
        if end > len(data):
            raise ValueError("The last text is cut short.")
        yield str(data[start:end], "utf-8")
