"""The route that exports a model, and the rules on which models may leave the service."""

from typing import Annotated, Literal

import numpy as np
import sqlalchemy as sa
from fastapi import Query, Response

from app.access import policy
from app.access.caller import Caller
from app.formats.exported import Exported
from app.formats.warnings import load_notices
from app.platform.errors import Conflict, Forbidden
from app.platform.tables import model_contents
from app.registry.model_files import read_file
from app.registry.model_loader import find_model
from app.registry.service import Service
from app.registry.versions import MODELS
from app.resources.inference.schemas import DEFAULT_LEVEL
from app.resources.inference.v2.tensors import as_datatype, datatype_of, numpy_type
from app.web.parameters import ModelReference
from app.web.routing import Router
from core.data.schema import listed
from core.errors import InputError
from core.evaluation.suggested import caveats_of

router = Router("/v1/models", "Models", policy.TRAIN)

_FILE = "application/octet-stream"
_CONTENT = {_FILE: {"schema": {"type": "string", "format": "binary"}}}
_FORMAT = Query(description="`onnx` runs in onnxruntime, without Treegraft.")
_LEVEL = Query(gt=0, lt=1, description="The coverage of an ONNX file's `interval`. The default is 0.9.")
_EXTRAPOLATE = Query(description="Let an ONNX file answer, and not give NaN, for values in another unit.")


@router.get("/{name}/export", errors=[409], response_class=Response, responses={200: {"content": _CONTENT}})
def export_model(
    name: ModelReference,
    service: Service,
    caller: Caller,
    format: Annotated[Literal["safetensors", "onnx"], _FORMAT] = "safetensors",
    level: Annotated[float | None, _LEVEL] = None,
    extrapolate: Annotated[bool, _EXTRAPOLATE] = False,
) -> Response:
    """Download a model that contains no rows.

    The file contains only data. `treegraft predict` runs either format, with no server.
    """
    with service.db.read() as connection:
        exported = _load(connection, caller, name)
    if level is not None and (format != "onnx" or exported.model.intervals is None):
        raise InputError("'level' is only for the intervals of a quantity, in the format onnx.")
    if extrapolate and format != "onnx":
        raise InputError("'extrapolate' is only for the format onnx. Otherwise, give it when you predict.")
    if format == "onnx":
        datatype = datatype_of(exported.model.classes)  # The labels have the type that V2 gives them.
        labels = np.array(as_datatype(exported.model.classes, datatype), numpy_type(datatype))
        content = exported.as_onnx(labels, level or DEFAULT_LEVEL, extrapolate=extrapolate)
    else:
        content = exported.as_safetensors()
    disposition = f'attachment; filename="{exported.name}-{exported.version}.{format}"'
    return Response(content, 200, {"Content-Disposition": disposition}, _FILE)


def _load(connection: sa.Connection, caller: Caller, reference: str) -> Exported:
    record = find_model(connection, caller, reference)
    if holders := [use["name"] for use in MODELS.show(connection, record)["sources"] if use["uses_rows"]]:
        raise Conflict(
            f"The model was trained on the rows of {listed(holders)}, so it cannot be exported. "
            'Train with auto and the params {"portable": true}, or with stdt.'
        )
    if hidden := policy.hidden_trees(connection, caller, record.id):
        raise Forbidden(
            f"The model holds the trees of {listed(hidden)}, which are not shared with "
            f"{caller.name}, so it cannot be exported."
        )
    query = sa.select(model_contents.c.details, model_contents.c.contains_rows).filter_by(model_id=record.id)
    details, contains_rows = connection.execute(query).one()
    if contains_rows:
        raise Conflict(
            "The model contains training rows, so it cannot be exported. Train it again, with auto: "
            "the SVMs keep rows as support vectors, and auto kept some before version 0.3.0."
        )
    stored = read_file(connection, record.id, "predictor")
    caveats = caveats_of(load_notices(details["warnings"]))
    return Exported(stored, record.name, record.version, details["options"], caveats)
