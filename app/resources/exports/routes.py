from typing import Annotated

from fastapi import APIRouter, Query, Response

from app.resources.exports import service as exports
from app.resources.models.routes import SECTION, ModelReference
from app.web.context import TheCaller, TheService
from app.web.problems import declared

router = APIRouter(prefix="/v1/models")

_FILE = "application/octet-stream"


@router.get(
    "/{name}/export",
    summary="Download a model that contains no rows",
    tags=[SECTION],
    response_class=Response,
    responses={200: {"content": {_FILE: {"schema": {"type": "string", "format": "binary"}}}}} | declared(409),
)
def export_model(
    name: ModelReference,
    service: TheService,
    caller: TheCaller,
    format: Annotated[exports.Format, Query(description="Plain onnxruntime runs `onnx`.")] = "safetensors",
    level: Annotated[
        float | None, Query(gt=0, lt=1, description="Of an ONNX file's `interval`. The default is 0.9.")
    ] = None,
    extrapolate: Annotated[
        bool,
        Query(description="Let an ONNX file answer, not give NaN, for values that look like another unit."),
    ] = False,
) -> Response:
    """A file that is data only. `treegraft predict` takes either format, with no server."""
    file_name, content = exports.export_model(service, caller, name, format, level, extrapolate)
    return Response(content, 200, {"Content-Disposition": f'attachment; filename="{file_name}"'}, _FILE)
