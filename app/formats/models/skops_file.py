"""A skops file, read as data: a zip of one JSON description and the arrays that it names.

None of the objects that it describes is built, and no module that it names is imported.
"""

import io
import json
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.format import read_array

from app.formats.json import parse_json
from app.platform.limits import Limits
from core.errors import InputError
from treegraft_models.documents import Model
from treegraft_models.readers.scikit.estimators import read_estimator
from treegraft_models.readers.scikit.objects import StandIn

SCHEMA = "schema.json"


def read_skops(content: bytes, columns: Sequence[str] | None, limits: Limits) -> Model:
    saved = _SkopsFile(zipfile.ZipFile(io.BytesIO(content)), limits)
    return read_estimator(saved.decode(parse_json(saved.read(SCHEMA), limits)), columns)


class _SkopsFile:
    def __init__(self, archive: zipfile.ZipFile, limits: Limits) -> None:
        self.archive, self.limits, self.unpacked = archive, limits, 0

    def read(self, name: str) -> bytes:
        member = self.archive.getinfo(name)
        # With the other methods, zipfile unpacks any amount before it looks at the stated size.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError("The skops file must be saved with no compression, or with ZIP_DEFLATED.")
        self.unpacked += member.file_size
        self.limits.check("unpacked_bytes", self.unpacked, "The model")
        with self.archive.open(member) as file:
            return file.read(member.file_size)

    def decode(self, state: dict[str, Any]) -> Any:
        match state["__loader__"]:
            case "JsonNode":
                self.limits.check("nodes", state["content"].count(","), "The model")  # It holds one value.
                return json.loads(state["content"])
            case "ListNode" | "TupleNode":
                return [self.decode(item) for item in state["content"]]
            case "DictNode":
                return {key: self.decode(item) for key, item in state["content"].items()}
            case "NdArrayNode" if state["type"] == "json":
                return np.fromiter(map(self.decode, state["content"]), dtype=object)  # rows are lists
            case "NdArrayNode":
                return self._array(state["file"])
            case "TreeNode":
                return self.decode(state["content"])
        return _Saved(state, self)

    def _array(self, name: str) -> Any:
        array = read_array(io.BytesIO(self.read(name)), allow_pickle=False)
        # Only leaf values have three dimensions. Any other entry costs about as much as a node.
        self.limits.check("cells" if array.ndim == 3 else "nodes", array.size, "The model")
        return array[()]


class _Saved(StandIn):
    """Decodes an attribute when it is first asked for, so most of the file is never unpacked."""

    def __init__(self, state: dict[str, Any], file: _SkopsFile) -> None:
        self.saved_class = f"{state['__module__']}.{state['__class__']}"
        self._file = file
        content = state.get("content")
        has_attributes = isinstance(content, dict) and content.get("__loader__") == "DictNode"
        self._attributes = state["content"]["content"] if has_attributes else {}
        # The objects that it holds cost nothing yet, and are put where `vars` finds them.
        for name, item in self._attributes.items():
            if item["__loader__"] == "ObjectNode" and name not in vars(self):
                vars(self)[name] = _Saved(item, file)

    def __getattr__(self, name: str) -> Any:
        if name not in self._attributes:
            raise AttributeError(f"{self.saved_class} has no {name}")
        value = vars(self)[name] = self._file.decode(self._attributes[name])
        return value
