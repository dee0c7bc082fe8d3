"""Tell a model file's format from its content, and parse it. `read` runs this in a capped child process."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from app.formats.errors import UnknownFormat
from app.formats.json import check_structure
from app.formats.limits import Limits
from app.formats.models.pmml.read import read_pmml
from app.formats.models.skops_file import SCHEMA, read_skops
from app.formats.models.ubjson import parse_ubjson
from app.formats.tree_document.source_model import describe
from core.errors import InputError
from treegraft_models.description import Description
from treegraft_models.errors import ModelError
from treegraft_models.model import Model, Note
from treegraft_models.readers.catboost import read_catboost
from treegraft_models.readers.lightgbm import read_lightgbm
from treegraft_models.readers.xgboost import read_xgboost

_BOM = rb"(\xef\xbb\xbf)?"
_XML = rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff\0)?\s*<"
_SIGNATURES = {
    "LightGBM": _BOM + rb"tree\r?\n",
    "XGBoost": rb"\{[iUIlL]\x00*\x07learner|" + _BOM + rb'\s*\{\s*("version"\s*:[\d\s,\[\]]*)?"learner"',
    "CatBoost": _BOM + rb'\s*\{\s*"(ctr_data|features_info|model_info|oblivious_trees)"',
    "PMML": _XML + rb"(?s:.{0,2000}?)PMML\s",
    "ONNX": rb"\x08",  # the tag of its first field, the version
    "document": _BOM + rb'\s*\{(?s:.*?)"format"\s*:\s*"treegraft/',
}
# Other files that those libraries write, each with the call that gives a readable one.
_NEAR_MISSES = (
    (rb'\s*\{\s*"name"\s*:\s*"tree"', "a dump from LightGBM", 'save_model("model.txt")'),
    (rb'booster\[0\]|\s*\[\s*\{\s*"nodeid"', "a dump from XGBoost", 'save_model("model.json")'),
    (
        rb"(?s)binf|.{0,250}\0{7}(gbtree|gblinear|dart)",
        "in XGBoost's old binary format",
        'save_model("model.json")',
    ),
    (rb"\{[iUIlL]\x00*\x06Config", "XGBoost's memory snapshot", 'save_model("model.json")'),
    (rb"CBM1", "in CatBoost's binary format", 'save_model("model.json", format="json")'),
)
_PICKLE = (
    rb"\x80[\x02-\x05]|c[\w.]+\n\w+\n|[(\]}][dlq]"  # binary and text protocols
    rb"|\x78[\x01\x5e\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ|\x5d\x00|ZF0x|\x04\x22\x4d\x18"  # joblib's compressors
)
_TABLE = (
    rb"PAR1|PK(?s:.*)(xl/|content\.xml)|\xd0\xcf\x11\xe0|\$FL[23]|[^\n\0]*[,;\t][^\n\0]*\n|"
    + _BOM
    + rb"\s*\["
)


def model_format(content: bytes) -> str | None:
    """Name the format, if the content is surely a model and not a table."""
    if content.startswith(b"PK"):
        return "skops" if SCHEMA.encode() in content else None
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, content)), None)


def format_of(content: bytes) -> str:
    """Name the format of what was sent as a model, or refuse a file that is in none."""
    if kind := model_format(content):
        return kind
    for opening, what, call in _NEAR_MISSES:
        if re.match(opening, content):
            raise UnknownFormat(f"The model is {what}, which is not read. Save it with {call}.")
    # Their own readers say what is wrong with these.
    if re.match(_BOM + rb"\s*\{", content):
        return "document"
    if re.match(_XML, content):
        return "PMML"
    if re.match(_PICKLE, content):
        raise UnknownFormat(
            "The model looks like a pickle or a joblib file, or a compressed one such as R's .rds. It was "
            "not read, because loading one can run any code. Load it on your own machine and send it with "
            'treegraft_client, or save it with skops.io.dump(model, "model.skops").'
        )
    if re.match(_TABLE, content):
        raise UnknownFormat("The file in 'model' looks like a table, which goes in 'data', with its 'label'.")
    raise UnknownFormat(
        "The file in 'model' is not a model document (JSON in UTF-8), a skops, ONNX or PMML file, nor a file "
        "from XGBoost, LightGBM or CatBoost."
    )


def parse_file(
    content: bytes, kind: str, columns: Sequence[str] | None, classes: Sequence[Any], limits: Limits
) -> tuple[Description, Sequence[Note]]:
    """`columns` names the inputs of a skops or ONNX file, whose readers leave out those that are not used."""

    def parse_json() -> Any:
        """Not strict, since XGBoost writes NaN."""
        check_structure(content, limits)
        return json.loads(content)

    def read_onnx() -> Model:
        from app.formats.models.onnx.read import read_onnx  # Slow to import, and seldom needed.

        return read_onnx(content, columns)

    is_binary = re.match(rb"\{[iUIlL]", content)
    readers: dict[str, Callable[[], Model]] = {
        "LightGBM": lambda: read_lightgbm(content.decode(), range(len(classes))).model(),
        "XGBoost": lambda: read_xgboost(parse_ubjson(content) if is_binary else parse_json()).model(),
        "CatBoost": lambda: read_catboost(parse_json()).model(),
        "PMML": lambda: read_pmml(content, limits),
        "skops": lambda: read_skops(content, columns, limits),
        "ONNX": read_onnx,
    }
    try:
        with np.errstate(all="ignore"):  # The builder refuses what is not finite.
            model = readers[kind]()
            return describe(model, limits), model.notes
    except (InputError, MemoryError):
        raise
    except ModelError as error:
        raise InputError(str(error)) from None
    except RecursionError:
        raise InputError(f"The {kind} model has more steps, one within another, than can be read.") from None
    except Exception as error:  # Its parts are absent, of another type, or at odds with each other.
        cause = ascii(str(error)[:200])
        raise InputError(f"The {kind} file is damaged, or its model is incomplete: {cause}.") from error
