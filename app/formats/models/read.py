"""Read an uploaded model: a file in any format, or a parsed document."""

from collections.abc import Sequence
from typing import Any

from app.formats.json import parse_json
from app.formats.limits import Limits
from app.formats.models.files import format_of, parse_file
from app.formats.models.naming import has_names, name_inputs
from app.formats.tree_document import read_document
from app.formats.tree_document.source_model import to_source_model
from app.platform.isolation import run_isolated
from core.data.schema import Value
from core.errors import InputError
from core.notice import Notice
from core.sources.model import SourceModel

OTHER_WAY_IN = (
    "Any model can go in as a surrogate: send a table of rows with its predictions, and name their column in "
    "`prediction`, or give the Python client the fitted object and a `sample`."
)

# A few lines of a file can ask for any amount of work, so what it may cost grows with its size. A booster's
# file takes under a tenth of this time, and an ONNX linear score of 20,000 columns under a half.
_BASE_SECONDS, _BYTES_PER_SECOND = 2, 100_000
_BASE_MEMORY, _MEMORY_PER_BYTE = 64 * 2**20, 200
_DEFLATION = 3  # A skops file may be compressed.


def read_model(
    model: Any,
    columns: Sequence[str] | None,
    limits: Limits,
    keep_names: bool = False,
    classes: Sequence[Value] = (),
) -> tuple[SourceModel, list[Notice]]:
    """`columns` names the model's inputs: with `keep_names`, only if it has no names of its own."""
    kind, notices = "document", list[Notice]()
    try:
        if isinstance(model, bytes) and (kind := format_of(model)) != "document":
            found, notices = _read_file(model, kind, columns, classes, limits)
    except InputError as error:
        raise type(error)(f"{error} {OTHER_WAY_IN}") from None
    if kind == "document":
        found = read_document(parse_json(model, limits) if isinstance(model, bytes) else model, limits)
    # These leave out the inputs that the model does not use, and may have been made with the same `columns`.
    named = kind in ("document", "skops", "ONNX") and {f.name for f in found.features} <= set(columns or ())
    if columns and not named and not (keep_names and has_names(found)):
        found = name_inputs(found, columns)
    return found, notices


def _read_file(
    content: bytes, kind: str, columns: Sequence[str] | None, classes: Sequence[Value], limits: Limits
) -> tuple[SourceModel, list[Notice]]:
    size = len(content) * (_DEFLATION if kind == "skops" else 1)
    described, notes = run_isolated(
        parse_file,
        content,
        kind,
        list(columns or ()),
        list(classes),
        limits=limits,
        subject=f"The {kind} file",
        imports=["app.formats.models.onnx.read"] if kind == "ONNX" else [],
        memory=min(_BASE_MEMORY + _MEMORY_PER_BYTE * size, 4 * limits.max_unpacked_bytes),
        cpu_seconds=_BASE_SECONDS + size // _BYTES_PER_SECOND,
    )
    return to_source_model(described), [Notice(*note) for note in notes]
