"""The file that everything is stored in: safetensors arrays, one of which is a JSON outline.

The outline is {"format": n, "content": ...}. In it, {"array": key} stands for an array, a list for a tuple,
and {"kind": tag, "fields": {...}} for an object that has a codec. Loading builds nothing else.
"""

import json
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import safetensors.numpy

from core.errors import InputError

FORMAT = 3
"""The format that is written. It and every earlier one can be read."""

Stored = TypeVar("Stored")
Fields = dict[str, Any]

_NESTED = (list, dict)
_DAMAGE = (safetensors.SafetensorError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


@dataclass(frozen=True)
class Codec(Generic[Stored]):
    """How one kind of object is stored. Its `tag` and its fields' keys are the format: never change them.

    A codec without `write` reads what earlier releases stored.
    """

    tag: str
    type: type[Stored]
    write: Callable[[Stored], Fields] | None
    read: Callable[[Fields], Stored]


class Converted(NamedTuple):
    """An attribute that is stored in another form."""

    attribute: str
    write: Callable[[Any], Any] = lambda value: value
    read: Callable[[Any], Any] = lambda value: value


def plain_codec(tag: str, kind: type[Stored], *keys: str, **others: str | Converted | None) -> Codec[Stored]:
    """Store the attributes in `keys` under their own names, and the others as `key="attribute"`.

    An attribute that a file lacks takes its default, so a key can be added later. A key that is
    given as None is one that earlier releases stored, and is ignored.
    """
    given = {key: key for key in keys} | others
    stored = {key: Converted(one) if isinstance(one, str) else one for key, one in given.items() if one}

    def write(item: Stored) -> Fields:
        return {key: one.write(getattr(item, one.attribute)) for key, one in stored.items()}

    def read(fields: Fields) -> Stored:
        return kind(**{stored[k].attribute: stored[k].read(value) for k, value in fields.items() if given[k]})

    return Codec(tag, kind, write, read)


class Container:
    """Writes and reads objects with a set of codecs."""

    def __init__(self, codecs: Sequence[Codec[Any]]) -> None:
        self._readers = {codec.tag: codec.read for codec in codecs}
        self._writers = {codec.type: (codec.tag, codec.write) for codec in codecs if codec.write}

    def dump(self, content: object) -> bytes:
        arrays: dict[str, Any] = {}

        def outline(item: Any) -> Any:
            if item is None or isinstance(item, str | int | float):
                return item
            if isinstance(item, np.ndarray):
                arrays[key := str(len(arrays))] = np.ascontiguousarray(item)
                return {"array": key}
            if type(item) is tuple:
                return [outline(member) for member in item]
            tag, write = self._writers[type(item)]
            return {"kind": tag, "fields": {key: outline(value) for key, value in write(item).items()}}

        stored = {"format": FORMAT, "content": outline(content)}
        text = json.dumps(stored, separators=(",", ":"), allow_nan=False)
        arrays["outline"] = np.frombuffer(text.encode(), np.uint8)
        return safetensors.numpy.save(arrays | {"checksum": np.array([_checksum(arrays)], np.uint32)})

    def load(self, content: bytes, expected: type[Stored], noun: str) -> Stored:
        try:
            result = self._build(safetensors.numpy.load(content))
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(f"The stored {noun} is damaged, or is not a Treegraft file.") from error
        if not isinstance(result, expected):
            raise InputError(f"Expected a stored {noun}, and found a {type(result).__name__}.")
        return result

    def _build(self, arrays: dict[str, Any]) -> object:
        stated = arrays.pop("checksum", None)  # the earliest files have none
        if stated is not None and stated[0] != _checksum(arrays):
            raise ValueError("The checksum differs.")
        stored, readers = json.loads(arrays["outline"].tobytes()), self._readers
        if stored["format"] > FORMAT:
            raise InputError(
                f"This was stored in format {stored['format']} by a newer Treegraft. Upgrade to open it."
            )

        def build(item: Any) -> Any:
            """`item` is a list or an object. Most members are plain values, which skip the recursive call."""
            if type(item) is list:
                return tuple([build(member) if type(member) in _NESTED else member for member in item])
            if "array" in item:
                return arrays[item["array"]]
            fields = item["fields"]
            for name, member in fields.items():
                if type(member) in _NESTED:
                    fields[name] = build(member)
            return readers[item["kind"]](fields)

        return build(stored["content"])


def _checksum(arrays: dict[str, Any]) -> int:
    checksum = 0
    for key in sorted(arrays):
        checksum = zlib.crc32(arrays[key], checksum)
    return checksum
