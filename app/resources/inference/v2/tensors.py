"""Read and write tensors as flat lists of values, in JSON or the binary extension's little-endian bytes."""

import math
import struct
from collections.abc import Container, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from app.platform.json import dump_json
from app.resources.inference.v2.schemas import Datatype, RequestInput
from core.data.schema import Value
from core.errors import InputError

_LENGTH = struct.Struct("<I")
_INFINITIES = {math.inf, -math.inf}


def numpy_type(datatype: Datatype) -> np.dtype[Any]:
    name = "object" if datatype == "BYTES" else datatype.lower().replace("fp", "float")
    return np.dtype(name).newbyteorder("<")


def datatype_of(classes: Sequence[Value]) -> Datatype:
    """Return the type that can hold all of these classes."""
    kinds = {type(value) for value in classes}
    if kinds == {bool}:
        return "BOOL"
    if kinds == {int} and all(abs(int(value)) < 2**63 for value in classes):
        return "INT64"
    return "FP64" if float in kinds and kinds <= {int, float} else "BYTES"


def as_datatype(labels: Sequence[Value], datatype: Datatype) -> Sequence[Value]:
    """Among text, a label of another type is written as JSON."""
    if datatype != "BYTES":
        return labels
    return [label if isinstance(label, str) else dump_json(label).decode() for label in labels]


def read_tensors(
    inputs: list[RequestInput], counts: list[int], data: list[Any], binary: memoryview
) -> list[Any]:
    """Return the table's cells row by row, from each input's `data` or the `binary` after the JSON."""
    try:  # Most requests have only flat lists of the right lengths. A nested list cannot be hashed.
        is_flat = not binary and list(map(list.__len__, data)) == counts
        if is_flat and _INFINITIES.isdisjoint(cells := _row_by_row(data)):
            return cells
    except TypeError:
        pass
    tensors = []
    for tensor, count, given in zip(inputs, counts, data, strict=True):
        name, size = tensor["name"], (tensor.get("parameters") or {}).get("binary_data_size")
        if size is None:
            own = _from_json(tensor, given)
        elif isinstance(size, int) and 0 <= size <= len(binary):
            own, binary = _from_bytes(tensor, binary[:size], count + 1), binary[size:]
        else:
            raise InputError(f"The binary_data_size of {name!r} does not fit the {len(binary)} bytes left.")
        if len(own) != count:
            found = "more" if size and len(own) > count else len(own)
            raise InputError(f"The input {name!r} has the shape {tensor['shape']}, but {found} values.")
        if math.inf in own or -math.inf in own:
            raise InputError(f"The input {name!r} has an infinite value. Send NaN for a missing one.")
        tensors.append(own)
    if binary:
        raise InputError(f"The body has {len(binary)} bytes of binary data that belong to no input.")
    return _row_by_row(tensors)


def _row_by_row(tensors: list[list[Any]]) -> list[Any]:
    """A single input is a matrix, which is in that order already. Several are a column each."""
    return tensors[0] if len(tensors) == 1 else list(chain.from_iterable(zip(*tensors, strict=True)))


def as_decimals(values: list[Any], datatype: Datatype, known: Container[Value]) -> list[Any]:
    """Replace each fraction that is not `known` with the shortest decimal that rounds to it in this type."""
    narrow = numpy_type(datatype).type
    fractions = {value for value in values if type(value) is float and value % 1 and value not in known}
    with np.errstate(over="ignore"):
        meant = {value: float(str(narrow(value))) for value in fractions if float(narrow(value)) == value}
    return [meant.get(value, value) if type(value) is float else value for value in values]


def write_tensor(values: Any, datatype: Datatype) -> bytes:
    if datatype != "BYTES":
        return np.asarray(values, numpy_type(datatype)).tobytes()
    return b"".join(_LENGTH.pack(len(text)) + text for text in map(str.encode, values))


def _from_json(tensor: RequestInput, data: Any) -> list[Any]:
    name, shape = tensor["name"], tensor["shape"]
    if not isinstance(data, list):
        raise InputError(f"The input {name!r} has no data. Give a list of values.")
    if not data or not isinstance(data[0], list):
        return data
    if not all(isinstance(row, list) and [len(row)] == shape[1:] for row in data):
        raise InputError(f"The rows of the input {name!r} do not have its shape, {shape}.")
    return list(chain.from_iterable(data))


def _from_bytes(tensor: RequestInput, data: memoryview, most: int) -> list[Any]:
    datatype = tensor["datatype"]
    try:
        if datatype == "BYTES":
            return list(islice(_texts(data), most))
        return list(np.frombuffer(data, numpy_type(datatype))[:most].tolist())
    except (ValueError, struct.error):
        expected = "UTF-8 texts, each after its length" if datatype == "BYTES" else f"{datatype} values"
        raise InputError(f"The binary data of {tensor['name']!r} are not {expected}.") from None


def _texts(data: memoryview) -> Iterator[str]:
    while data:
        end = _LENGTH.size + _LENGTH.unpack_from(data)[0]
        if end > len(data):
            raise ValueError("The last text is cut short.")
        yield str(data[_LENGTH.size : end], "utf-8")
        data = data[end:]
