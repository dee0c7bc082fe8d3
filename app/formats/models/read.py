"""Tell a model file's format from its content, and read it."""

import io
import re
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from app.formats.errors import UnknownFormat
from app.formats.json import parse_json
from app.formats.limits import Budget, Limits
from app.formats.models import catboost_file, lightgbm_file, pmml, xgboost_file
from app.formats.models.naming import has_names, name_inputs
from app.formats.models.skops_file import SCHEMA, fold_skops
from app.formats.tree_document import read_document
from core.errors import InputError
from core.notice import Notice
from core.sources.model import SourceModel
from treegraft_client.errors import UnsupportedModel

_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*[{\[]")
_DOCUMENT = re.compile(rb'"format"\s*:\s*"treegraft')
_ZIP = b"PK"
_ONNX = b"\x08"  # the tag of its first field, the version
_PICKLE = re.compile(
    rb"\x80[\x02-\x05]|c[\w.]+\n\w+\n|[(\]}][dlq]"  # binary and text protocols
    rb"|\x78[\x01\x5e\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ|\x5d\x00|ZF0x|\x04\x22\x4d\x18"  # joblib's compressors
)
_READERS = (
    ("LightGBM", lightgbm_file.SIGNATURE, lightgbm_file.read_lightgbm),
    ("XGBoost", xgboost_file.SIGNATURE, xgboost_file.read_xgboost),
    ("CatBoost", catboost_file.SIGNATURE, catboost_file.read_catboost),
    ("PMML", pmml.SIGNATURE, pmml.read_pmml),
)
# Other files that those libraries write, each with the call that gives a readable one.
_NEAR_MISSES = (
    (rb'\s*\{\s*"name"\s*:\s*"tree"', "a dump from LightGBM", 'save_model("model.txt")'),
    (rb'booster\[0\]|\s*\[\s*\{\s*"nodeid"', "a dump from XGBoost", 'save_model("model.json")'),
    (rb"binf", "in XGBoost's old binary format", 'save_model("model.json")'),
    (rb"CBM1", "in CatBoost's binary format", 'save_model("model.json", format="json")'),
)
_HOW_TO_EXPORT = (
    'Save the model with skops.io.dump(model, "model.skops"), convert it to ONNX, '
    "or make a tree document with treegraft_client.tree_document(model)."
)
# What comes of a file whose parts are absent, of another type or at odds with each other.
_DAMAGE = (
    *(ArithmeticError, AttributeError, LookupError, RuntimeError, StopIteration, TypeError, ValueError),
    *(EOFError, SyntaxError, struct.error, tokenize.TokenError, zipfile.BadZipFile, zlib.error),
)


def read_model(
    content: bytes, columns: Sequence[str] | None, limits: Limits, keep_names: bool = False
) -> tuple[SourceModel, list[Notice]]:
    """The model in a file, with warnings.

    `columns` names its inputs: with `keep_names`, only if the file does not.
    """
    document, warnings = _as_document(content, columns, limits)
    if content.startswith((_ZIP, _ONNX)):  # their readers take `columns`, and leave out unused inputs
        return read_document(document, limits), warnings
    if _DOCUMENT.search(content):
        return read_named_document(document, columns, limits, keep_names)
    model = read_document(document, limits)
    if columns and not (keep_names and has_names(model)):
        model = name_inputs(model, columns)
    return model, warnings


def read_named_document(
    document: Any, columns: Sequence[str] | None, limits: Limits, keep_names: bool = False
) -> tuple[SourceModel, list[Notice]]:
    """As `read_model`. A document that was made with these `columns` may lack some of them."""
    model = read_document(document, limits)
    if not columns or {feature.name for feature in model.features} <= set(columns):
        return model, []
    if has_names(model) and keep_names:
        return model, []
    return name_inputs(model, columns), []


def _as_document(content: bytes, columns: Sequence[str] | None, limits: Limits) -> tuple[Any, list[Notice]]:
    for kind, signature, read in _READERS:
        if signature.match(content):
            with _reading(kind):
                return read(content, Budget(limits))
    for opening, what, call in _NEAR_MISSES:
        if re.match(opening, content):
            raise UnknownFormat(f"The model is {what}, which is not read. Save it with {call}.")
    if _JSON.match(content):
        return parse_json(content, limits), []
    if content.startswith(_ZIP):
        with _reading("skops"), zipfile.ZipFile(io.BytesIO(content)) as archive:
            if SCHEMA in archive.namelist():
                return fold_skops(archive, columns, Budget(limits)), []
    if content.startswith(_ONNX):
        from app.formats.models import onnx_file  # slow to import, and seldom needed

        with _reading("ONNX"):
            return onnx_file.fold_onnx(content, columns, Budget(limits))
    if _PICKLE.match(content):
        raise UnknownFormat(
            "The model looks like a pickle or joblib file, plain or compressed. "
            f"It was not read, because loading one can run any code. {_HOW_TO_EXPORT}"
        )
    raise UnknownFormat(
        "The model is not a tree document (JSON in UTF-8), a skops, ONNX or PMML file, "
        f"nor a file from XGBoost, LightGBM or CatBoost. {_HOW_TO_EXPORT}"
    )


@contextmanager
def _reading(kind: str) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):  # what is not finite is refused with the document
            yield
    except InputError:
        raise
    except UnsupportedModel as error:
        raise InputError(str(error)) from None
    except _DAMAGE as error:
        cause = ascii(str(error)[:200])
        raise InputError(f"The {kind} file is damaged, or its model is incomplete: {cause}.") from error
