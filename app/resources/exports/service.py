"""Which models may leave the service, and as what."""

from typing import Any, Literal

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from app.access import policy
from app.access.caller import Caller
from app.formats.exported import Exported
from app.formats.warnings import load_notices
from app.platform.database import Record
from app.platform.errors import Conflict, Forbidden
from app.platform.json import dump_json
from app.platform.tables import model_contents
from app.registry.model_files import read_file
from app.registry.model_loader import find_model
from app.registry.service import Service
from app.resources.inference.decisions import Decision
from app.resources.inference.v2.tensors import datatype_of
from app.resources.models.service import CATALOG
from core.data.schema import Value
from core.errors import InputError
from core.evaluation.suggested import caveats_of

Format = Literal["safetensors", "onnx"]


def export_model(
    service: Service, caller: Caller, reference: str, format: Format, level: float | None, extrapolate: bool
) -> tuple[str, bytes]:
    """A file name, and the model with the plan by which its rows are read."""
    with service.db.read() as connection:
        record = find_model(connection, caller, reference)
        _check_sources(connection, caller, record)
        query = sa.select(model_contents.c.details, model_contents.c.contains_rows)
        details, contains_rows = connection.execute(query.where(model_contents.c.model_id == record.id)).one()
        if contains_rows:
            raise Conflict(
                "The model contains training rows, so it cannot be exported. Train it again, with auto: "
                "the SVMs keep rows as support vectors, and auto kept some before version 0.3.0."
            )
        predictor = read_file(connection, record.id, "predictor")
    caveats = caveats_of(load_notices(details["warnings"]))
    exported = Exported(predictor, record.name, record.version, details["options"], caveats)
    if level is not None and (format != "onnx" or exported.model.intervals is None):
        raise InputError("'level' is only for the intervals of a quantity, in the format onnx.")
    if extrapolate and format != "onnx":
        raise InputError("'extrapolate' is only for the format onnx. Otherwise, give it when you predict.")
    file_name = f"{record.name}-{record.version}.{format}"
    if format == "onnx":
        return file_name, exported.as_onnx(
            _labels(exported.model.classes), level or Decision().level, extrapolate=extrapolate
        )
    return file_name, exported.as_safetensors()


def _check_sources(connection: sa.Connection, caller: Caller, record: Record) -> None:
    if holders := [use["name"] for use in CATALOG.show(connection, record)["sources"] if use["uses_rows"]]:
        raise Conflict(
            f"The model was trained on the rows of {', '.join(holders[:10])}, so it cannot be exported. "
            'Train with auto and the params {"portable": true}, or with stdt.'
        )
    if hidden := policy.hidden_trees(connection, caller, record.id):
        raise Forbidden(
            f"The model holds the trees of {', '.join(hidden[:10])}, which are not shared with "
            f"{caller.name}, so it cannot be exported."
        )


def _labels(classes: tuple[Value, ...]) -> NDArray[Any]:
    """The classes, in the type that V2 gives them."""
    if (datatype := datatype_of(classes)) != "BYTES":
        return np.array(classes, {"BOOL": bool, "INT64": np.int64, "FP64": np.float64}[datatype])
    return np.array(
        [value if isinstance(value, str) else dump_json(value).decode() for value in classes], object
    )
