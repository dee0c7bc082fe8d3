"""The protocol's routes."""

from importlib.metadata import version as installed_version

from fastapi import APIRouter, Request, Response

from app.demo import examples
from app.registry.versions import MODELS
from app.resources.inference.serving import read_request, serve
from app.resources.inference.v2 import schemas
from app.resources.inference.v2.infer import describe_inputs, describe_outputs, parse
from app.web.answers import Json
from app.web.context import REFERENCE, TheCaller, TheService
from app.web.openapi import accepts, path_parameter
from app.web.problems import declared

SECTION = "Open Inference Protocol"
router = APIRouter(prefix="/v2", tags=[SECTION])


@router.get("", summary="Server metadata", response_model=schemas.ServerMetadata)
def v2_server_metadata() -> Response:
    extensions = ["binary_tensor_data"]
    return Json(
        schemas.ServerMetadata(
            name="treegraft", version=installed_version("treegraft"), extensions=extensions
        )
    )


@router.get("/health/live", summary="Server live", response_model=schemas.ServerState)
async def v2_server_live() -> Response:
    return Json(schemas.ServerState(live=True))


@router.get(
    "/health/ready", summary="Server ready", response_model=schemas.ServerState, responses=declared(503)
)
def v2_server_ready(service: TheService) -> Response:
    service.db.refresh()
    return Json(schemas.ServerState(live=True, ready=True))


def model_metadata(request: Request, service: TheService, caller: TheCaller) -> Response:
    served = service.models.load(caller, _reference(request))
    with service.db.read() as connection:
        versions = sorted(record.version for record in MODELS.covered_by(connection, caller, served.name))
    metadata = schemas.ModelMetadata(
        name=served.name,
        versions=[str(version) for version in versions],
        platform="treegraft_safetensors",
        inputs=describe_inputs(served.model),
        outputs=describe_outputs(served.model),
    )
    return Json(metadata)


async def model_ready(request: Request, service: TheService, caller: TheCaller) -> Response:
    served = await service.models.get(caller, _reference(request))
    return Json(schemas.ModelState(name=served.name, ready=True))


async def infer_route(request: Request) -> Response:
    """Send an input for each feature, or one matrix with the features in the metadata's order."""
    served, body = await read_request(request, _reference(request))
    return await serve(served, body, parse)


def _reference(request: Request) -> str:
    return "@".join(request.path_params.values())  # The name, and the version if the path has one.


def _add_model_routes(path: str, suffix: str, *parameters: dict[str, object]) -> None:
    extra = {"parameters": [path_parameter("name", examples.MODEL, REFERENCE), *parameters]}
    infer_extra = accepts(schemas.InferenceRequest, examples.INFER) | extra
    for method, ending, summary, endpoint, answer, openapi in (
        ("GET", "", "Model metadata", model_metadata, schemas.ModelMetadata, extra),
        ("GET", "/ready", "Model ready", model_ready, schemas.ModelState, extra),
        ("POST", "/infer", "Infer", infer_route, schemas.InferenceResponse, infer_extra),
    ):
        router.add_api_route(
            path + ending,
            endpoint,
            methods=[method],
            name=f"v2 {summary}{suffix}".lower().replace(" ", "_"),
            summary=summary + suffix,
            response_model=answer,
            openapi_extra=openapi,
        )


_VERSION = path_parameter("version", "1", "A version or an alias.")
_add_model_routes("/models/{name}", "")
_add_model_routes("/models/{name}/versions/{version}", " by version", _VERSION)
