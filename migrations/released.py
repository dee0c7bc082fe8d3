"""Read what releases 0.1.0 and 0.2.0 stored. Migrations use this, since the product's own code may change."""

import json
import re
import unicodedata
import zlib
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,39})(\.[0-9]{1,40})?([eE][+-][0-9]{1,2})?")
_CODE = re.compile(r"-?[0-9]+\.[0-9]+0")
_DAMAGE = (safetensors.SafetensorError, LookupError, TypeError, ValueError)


class Damaged(Exception):
    """A stored file cannot be read. One such file must not stop an upgrade."""


class Column(NamedTuple):
    name: str
    type: str
    categories: list[Any]


class Table(NamedTuple):
    """A task's rows. A category or a class is its index in its column's list, and NaN is a missing value."""

    features: list[Column]
    label: Column
    x: Any
    labels: Any


def read_table(content: bytes) -> Table:
    features, label, fields, arrays = _read(content)
    try:
        x, y = (arrays[fields[name]["array"]] for name in "xy")
    except _DAMAGE as error:
        raise Damaged from error
    return Table(features, label, x, np.where(y < 0, np.nan, y) if label.type == "category" else y)


def read_model_columns(content: bytes) -> tuple[list[Column], Column]:
    """Return a trained model's features and label."""
    return _read(content)[:2]


def _read(content: bytes) -> tuple[list[Column], Column, dict[str, Any], dict[str, Any]]:
    """A file is safetensors arrays, one of which is a JSON outline of its content."""
    try:
        arrays, checksum = safetensors.numpy.load(content), 0
        for key in sorted(arrays.keys() - {"checksum"}):
            checksum = zlib.crc32(arrays[key].tobytes(), checksum)
        if "checksum" in arrays and arrays["checksum"][0] != checksum:  # Release 0.1.0 wrote none.
            raise Damaged
        fields = json.loads(arrays["outline"].tobytes())["content"]["fields"]
        stored = [feature["fields"] for feature in fields["features"]]
        features = [Column(one["name"], one["type"], one.get("categories", [])) for one in stored]
        classes = fields["classes"] if isinstance(fields["classes"], list) else None  # or it is a quantity
    except _DAMAGE as error:
        raise Damaged from error
    label = Column("label", "number", []) if classes is None else Column("label", "category", classes)
    return features, label, fields, arrays


def value_key(value: Any) -> str:
    """Equal for values that are one class or category: 1, 1.0 and "1", but not "01", nor the code "1.10"."""
    if isinstance(value, bool):
        return "true" if value else "false"
    text = unicodedata.normalize("NFC", str(value).strip())
    if not _NUMBER.fullmatch(text) or (isinstance(value, str) and _CODE.fullmatch(text)):
        return text
    digits = f"{Decimal(text):f}"
    digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
    return "0" if digits == "-0" else digits
