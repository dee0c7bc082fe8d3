"""Write an exported model in either format, and read it back.

A safetensors export is the stored model, with its name and its reading plan as metadata. An ONNX export is a
graph for other programs. It also carries the safetensors one, compressed, so that we need no ONNX runtime.
"""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import orjson
import safetensors.numpy
from numpy.typing import NDArray

from app.formats.tables import Plan
from app.formats.warnings import load_notices, sentences
from core.errors import InputError
from core.notice import Notice
from core.predictors.model import Model
from core.storage import load_model

_KEY = "treegraft"
_LARGEST = 2**31 - 1  # bytes, of a protobuf message


@dataclass(frozen=True)
class Exported:
    """A stored model, with its stored plan. The earliest exports have only the model."""

    stored: bytes
    name: str | None = None
    version: int = 0
    plan: dict[str, Any] | None = None
    caveats: Sequence[Notice] = ()  # These apply to every figure from its held-out rows.

    @cached_property
    def model(self) -> Model:
        return load_model(self.stored)

    @cached_property
    def options(self) -> Plan:
        return Plan.model_validate(self.plan or {})

    def as_safetensors(self) -> bytes:
        about = orjson.dumps(
            {"name": self.name, "version": self.version, "plan": self.plan, "caveats": self.caveats}
        )
        return safetensors.numpy.save(safetensors.numpy.load(self.stored), {_KEY: about.decode()})

    def as_onnx(self, labels: NDArray[Any], level: float, *, extrapolate: bool) -> bytes:
        """The arguments are those of `write_onnx`."""
        from app.formats.onnx_export.model import write_onnx

        model = self.model
        written = write_onnx(model, self.options, labels, level, extrapolate=extrapolate)
        shortfall = model.intervals and model.intervals.shortfall(level)
        metadata = {
            "model": f"{self.name}@{self.version}",
            **({"classes": model.classes} if model.intervals is None else {"level": level}),
            "categories": {f.name: f.categories for f in model.features if f.type == "category"},
            "plan": self.plan,
            "warnings": ([shortfall] if shortfall else []) + sentences(self.caveats),
        }
        for key, value in metadata.items():
            written.metadata_props.add(key=key, value=orjson.dumps(value).decode())
        packed = base64.b64encode(zlib.compress(self.as_safetensors(), 1))
        # Runtimes skip the graph's metadata, whereas they would keep a copy of the model's.
        written.graph.metadata_props.add(key=_KEY, value=packed.decode())
        if written.ByteSize() > _LARGEST:
            raise InputError("The model is too large for an ONNX file, which holds 2 GB. Use safetensors.")
        return bytes(written.SerializeToString())


def read_exported(content: bytes) -> Exported:
    try:
        stored = content if content[8:9] == b"{" else _carried_by_onnx(content)
        header = orjson.loads(stored[8 : 8 + int.from_bytes(stored[:8], "little")])
        about = orjson.loads(header.get("__metadata__", {}).get(_KEY, "{}"))
        exported = Exported(stored, **about | {"caveats": load_notices(about.get("caveats", ()))})
        _ = exported.options
    except (AttributeError, LookupError, TypeError, ValueError, zlib.error):
        raise InputError("The file is damaged, or is not a model that Treegraft exported.") from None
    return exported


def _carried_by_onnx(content: bytes) -> bytes:
    import onnx
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    try:
        entries = onnx.load_model_from_string(content).graph.metadata_props
    except DecodeError as error:
        raise ValueError from error
    packed = base64.b64decode({entry.key: entry.value for entry in entries}[_KEY])
    return zlib.decompressobj().decompress(packed, _LARGEST)
