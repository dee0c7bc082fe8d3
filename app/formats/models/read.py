"""Read an uploaded model. A file's format is told from its content, and it is parsed in a capped child."""

import gc
import json
import re
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from app.formats.json import check_structure, parse_json
from app.formats.models.options import apply_options, by_position
from app.formats.models.pmml.read import read_pmml
from app.formats.models.skops_file import SCHEMA, read_skops
from app.formats.models.ubjson import parse_ubjson
from app.formats.tree_document import read_document
from app.platform.errors import UnknownFormat
from app.platform.isolation import run_isolated
from app.platform.limits import Limits
from core.data.schema import Value
from core.errors import InputError
from core.notice import Notice
from core.sources.codecs import dump_source_model, load_source_model
from core.sources.ensemble import TreeEnsemble
from core.sources.model import SourceModel
from treegraft_models.documents import Model, Note
from treegraft_models.errors import ModelError
from treegraft_models.readers.catboost import CatBoost
from treegraft_models.readers.lightgbm import LightGBM
from treegraft_models.readers.xgboost import XGBoost

OTHER_WAY_IN = (
    "Any model can go in as a surrogate: send a table of rows with its predictions, and name their column in "
    "`prediction`, or give the Python client the fitted object and a `sample`."
)

# A few lines of a file can ask for any amount of work, so what it may cost grows with its size. A booster's
# file takes under a tenth of this time, and an ONNX linear score of 20,000 columns under a half.
_BASE_SECONDS, _BYTES_PER_SECOND = 2, 100_000
_BASE_MEMORY, _MEMORY_PER_BYTE = 64 * 2**20, 200
_DEFLATION = 3  # A skops file may be compressed.
_ONNX_READER = "app.formats.models.onnx.read"  # It is slow to import, and seldom needed.

_BOM = rb"(\xef\xbb\xbf)?"
_XML = rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff\0)?\s*<"
_OBJECT = _BOM + rb"\s*\{"  # In JSON or UBJSON.
# How each format's files begin, and something that they all contain.
_SIGNATURES = {
    "document": (_OBJECT, b'"treegraft/'),
    "skops": (rb"PK", SCHEMA.encode()),
    "LightGBM": (_BOM + rb"tree\r?\n", b""),
    "XGBoost": (_OBJECT, b"learner_model_param"),
    "CatBoost": (_OBJECT, b'"features_info"'),
    "PMML": (_XML + rb"(?s:.{0,2000}?)PMML\s", b""),
    "ONNX": (rb"\x08", b""),  # The tag of its first field, the version.
}
_SAVE_JSON = 'which is not read. Save it with save_model("model.json").'
# What else may be sent as a model, and what to do about it.
_NOT_READ = {
    rb'\s*\{\s*"name"\s*:\s*"tree"': 'a dump from LightGBM. Save the model with save_model("model.txt").',
    rb'booster\[0\]|\s*\[\s*\{\s*"nodeid"': f"a dump from XGBoost, {_SAVE_JSON}",
    rb"(?s)binf|.{0,250}\0{7}(gbtree|gblinear|dart)": f"in XGBoost's old binary format, {_SAVE_JSON}",
    rb"\{[iUIlL]\x00*\x06Config": f"XGBoost's memory snapshot, {_SAVE_JSON}",
    rb"CBM1": 'in CatBoost\'s binary format. Save it with save_model("model.json", format="json").',
    # Pickle's binary and text protocols, and then joblib's compressors.
    rb"\x80[\x02-\x05]|c[\w.]+\n\w+\n|[(\]}][dlq]|"
    rb"\x78[\x01\x5e\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ|\x5d\x00|ZF0x|\x04\x22\x4d\x18": (
        "a pickle or a joblib file, or a compressed one such as R's .rds. It was not read, because loading "
        "one can run any code. Load it on your own machine and send it with treegraft_client, or save it "
        'with skops.io.dump(model, "model.skops").'
    ),
}
_TABLE = rb"PAR1|PK(?s:.*)(xl/|content\.xml)|\xd0\xcf\x11\xe0|\$FL[23]|[^\n\0,;\t]*[,;\t][^\n\0]*\n|\s*\["


def model_format(content: bytes) -> str | None:
    """Name the format, if the content is surely a model and not a table."""
    for kind, (opening, part) in _SIGNATURES.items():
        if re.match(opening, content) and part in content:
            return kind
    return None


def _format_of(content: bytes) -> str:
    """Name the format of a file that was sent as a model, or explain why it is not read."""
    for opening, advice in _NOT_READ.items():
        if re.match(opening, content):
            raise UnknownFormat(f"The file in 'model' is {advice}")
    if kind := model_format(content):
        return kind
    # Let the readers of documents and PMML say what is wrong with other JSON and XML.
    if re.match(_OBJECT, content):
        return "document"
    if re.match(_XML, content):
        return "PMML"
    if re.match(_BOM + b"(" + _TABLE + b")", content):
        raise UnknownFormat("The file in 'model' looks like a table, which goes in 'data', with its 'label'.")
    raise UnknownFormat(
        "The file in 'model' is not a model document (JSON in UTF-8), a skops, ONNX or PMML file, nor a file "
        "from XGBoost, LightGBM or CatBoost."
    )


def read_model(
    model: Any,
    columns: Sequence[str] | None,
    limits: Limits,
    keep_names: bool = False,
    classes: Sequence[Value] = (),
    target: str | None = None,
) -> tuple[SourceModel, list[Notice]]:
    """`columns` names the model's inputs: with `keep_names`, only if it has no names of its own.

    `classes` and `target` are the upload's. They settle what a file leaves open.
    """
    notes: Sequence[Note] = ()
    try:
        kind = _format_of(model) if isinstance(model, bytes) else "document"
        if kind != "document":
            size = len(model) * (_DEFLATION if kind == "skops" else 1)
            stored, notes = run_isolated(
                _parse_file,
                *(model, kind, list(columns or ()), len(classes), target),
                limits=limits,
                subject=f"The {kind} file",
                imports=["app.formats.models.warm", *([_ONNX_READER] if kind == "ONNX" else [])],
                memory=min(_BASE_MEMORY + _MEMORY_PER_BYTE * size, 4 * limits.max_unpacked_bytes),
                cpu_seconds=_BASE_SECONDS + size // _BYTES_PER_SECOND,
            )
            found = load_source_model(stored)
    except InputError as error:
        raise type(error)(f"{error} {OTHER_WAY_IN}") from None
    if kind == "document":
        found = read_document(parse_json(model, limits) if isinstance(model, bytes) else model, limits)
    elif any(isinstance(member, TreeEnsemble) and not member.has_cover for member in found.members):
        notes = [("no_leaf_counts", {"format": kind}), *notes]
    # These formats drop unused inputs, so a model may already be named after some of `columns`.
    named = kind in ("document", "skops", "ONNX") and {f.name for f in found.features} <= set(columns or ())
    if columns and not named and not (keep_names and has_names(found)):
        found = apply_options(found, by_position(found, columns))
    return found, [Notice(*note) for note in notes]


def has_names(model: SourceModel) -> bool:
    """Readers call the inputs of a file that names none x0, x1 and so on."""
    return any(feature.name != f"x{place}" for place, feature in enumerate(model.features))


def _parse_file(
    content: bytes, kind: str, columns: list[str], classes: int, target: str | None, limits: Limits
) -> tuple[bytes, Sequence[Note]]:
    """Runs in the child. Returns the model in its stored form, and the reader's warnings."""
    gc.disable()  # The child is about to end, and a collection would only walk the model's many nodes.

    def parsed() -> Any:
        if re.match(rb"\{[iUIlL]", content):
            return parse_ubjson(content)
        check_structure(content, limits)
        return json.loads(content)  # Unlike `parse_json`, this takes the NaN that XGBoost writes.

    readers: dict[str, Callable[[], Model]] = {
        "LightGBM": lambda: LightGBM(content.decode(), range(classes)).model(),
        "XGBoost": lambda: XGBoost(parsed(), {}, quantity=target == "quantity").model(),
        "CatBoost": lambda: CatBoost(parsed()).model(),
        "PMML": lambda: read_pmml(content, limits),
        "skops": lambda: read_skops(content, columns, limits),
        "ONNX": lambda: import_module(_ONNX_READER).read_onnx(content, columns),
    }
    try:
        with np.errstate(all="ignore"):  # `read_document` refuses what is not finite.
            model = readers[kind]()
        return dump_source_model(read_document(model.document, limits)), model.notes
    except (InputError, MemoryError):
        raise
    except ModelError as error:
        raise InputError(str(error)) from None
    except RecursionError:
        raise InputError(f"The {kind} model has more steps, one within another, than can be read.") from None
    except Exception as error:  # Parts of the file are absent, of the wrong type, or inconsistent.
        cause = ascii(str(error)[:200])
        raise InputError(f"The {kind} file is damaged, or its model is incomplete: {cause}.") from error
