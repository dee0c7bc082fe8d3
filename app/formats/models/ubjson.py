"""Universal Binary JSON (ubjson.org, draft 12), which XGBoost saves by default."""

import struct
from typing import Any

import numpy as np

_NUMBERS = {
    marker.encode(): struct.Struct(f">{code}") for marker, code in zip("iUIlLdD", "bBhiqfd", strict=True)
}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def parse_ubjson(content: bytes) -> Any:
    """As from JSON, but an array of one type of number is a numpy view of `content`."""
    parser = _Parser(content)
    return parser.value(parser.take(1))


class _Parser:
    def __init__(self, content: bytes) -> None:
        self.content, self.position = content, 0

    def skip(self, size: int) -> int:
        """Step over some bytes, and say where they start."""
        if not 0 <= size <= len(self.content) - self.position:
            raise EOFError("it is cut short")
        self.position += size
        return self.position - size

    def take(self, size: int) -> bytes:
        return self.content[self.skip(size) : self.position]

    def accept(self, marker: bytes) -> bool:
        found = self.content.startswith(marker, self.position)
        self.position += found
        return found

    def length(self) -> int:
        marker = self.take(1)
        if marker not in b"iUIlL" or (length := self.value(marker)) < 0:
            raise ValueError(f"a bad length before byte {self.position}")
        return int(length)

    def value(self, marker: bytes) -> Any:
        if number := _NUMBERS.get(marker):
            return number.unpack(self.take(number.size))[0]
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        if marker in b"SC":
            return self.take(self.length() if marker == b"S" else 1).decode()
        if marker in b"[{":
            return self.container(marker == b"{")
        raise ValueError(f"an unknown type before byte {self.position}")

    def container(self, keyed: bool) -> Any:
        kind = self.take(1) if self.accept(b"$") else None
        count = self.length() if self.accept(b"#") else None
        if kind in _NUMBERS and count is not None and not keyed:
            dtype = np.dtype(_NUMBERS[kind].format)
            return np.frombuffer(self.content, dtype, count, self.skip(count * dtype.itemsize))
        keys: list[str] = []
        items: list[Any] = []
        while not (self.accept(b"}" if keyed else b"]") if count is None else len(items) == count):
            if keyed:
                keys.append(self.value(b"S"))
            items.append(self.value(kind or self.take(1)))
        return dict(zip(keys, items, strict=True)) if keyed else items
