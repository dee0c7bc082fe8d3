"""Universal Binary JSON (ubjson.org, draft 12), which XGBoost saves by default."""

import io
import struct
from typing import Any

import numpy as np

_NUMBERS = {
    marker.encode(): struct.Struct(f">{code}") for marker, code in zip("iUIlLdD", "bBhiqfd", strict=True)
}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def parse_ubjson(content: bytes) -> Any:
    """As from JSON, but an array of one type of number is a NumPy array."""
    file = io.BytesIO(content)

    def take(size: int) -> bytes:
        if not 0 <= size <= len(content) - file.tell():
            raise EOFError("it is cut short")
        return file.read(size)

    def accept(marker: bytes) -> bool:
        return content.startswith(marker, file.tell()) and bool(take(1))

    def value(marker: bytes) -> Any:
        if number := _NUMBERS.get(marker):
            return number.unpack(take(number.size))[0]
        if marker in b"SC":
            return take(value(take(1)) if marker == b"S" else 1).decode()
        return container(marker == b"{") if marker in b"[{" else _CONSTANTS[marker]

    def container(is_object: bool) -> Any:
        kind = take(1) if accept(b"$") else None
        count = value(take(1)) if accept(b"#") else None
        if kind in _NUMBERS and count is not None and not is_object:
            return np.frombuffer(take(count * _NUMBERS[kind].size), _NUMBERS[kind].format)
        pairs: list[tuple[Any, Any]] = []
        while not (accept(b"}" if is_object else b"]") if count is None else len(pairs) == count):
            pairs.append((is_object and value(b"S"), value(kind or take(1))))
        return dict(pairs) if is_object else [item for _, item in pairs]

    return value(take(1))
