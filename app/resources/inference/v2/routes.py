"""The protocol's routes."""

from importlib.metadata import version as installed_version
from typing import Any

from fastapi import Request, Response

from app.access.caller import Caller
from app.access.policy import ANY_KEY, PREDICT, PUBLIC
from app.demo import examples
from app.registry.service import Service
from app.registry.versions import MODELS
from app.resources.inference.serving import read_request, serve
from app.resources.inference.v2 import schemas
from app.resources.inference.v2.infer import describe_inputs, describe_outputs, parse
from app.web.openapi import Accepts, path_parameter
from app.web.parameters import REFERENCE
from app.web.routing import Router

router = Router("/v2", "Open Inference Protocol", PREDICT)


@router.get("", roles=ANY_KEY)
def v2_server_metadata() -> schemas.ServerMetadata:
    """Server metadata."""
    return {
        "name": "treegraft",
        "version": installed_version("treegraft"),
        "extensions": ["binary_tensor_data"],
    }


@router.get("/health/live", roles=PUBLIC)
async def v2_server_live() -> schemas.ServerState:
    """Server live."""
    return {"live": True}


@router.get("/health/ready", roles=PUBLIC, errors=[503])
def v2_server_ready(service: Service) -> schemas.ServerState:
    """Server ready."""
    service.db.refresh()
    return {"live": True, "ready": True}


def model_metadata(request: Request, service: Service, caller: Caller) -> schemas.ModelMetadata:
    served = service.models.load(caller, _reference(request))
    with service.db.read() as connection:
        versions = sorted(record.version for record in MODELS.covered_by(connection, caller, served.name))
    return schemas.ModelMetadata(
        name=served.name,
        versions=[str(version) for version in versions],
        platform="treegraft_safetensors",
        inputs=describe_inputs(served.model),
        outputs=describe_outputs(served.model),
    )


async def model_ready(request: Request, service: Service, caller: Caller) -> schemas.ModelState:
    return {"name": (await service.models.get(caller, _reference(request))).name, "ready": True}


async def infer_route(request: Request) -> Response:
    served, body = await read_request(request, _reference(request))
    return await serve(served, body, parse)


def _reference(request: Request) -> str:
    return "@".join(request.path_params.values())  # The name, and the version if the path has one.


def _add_model_routes(path: str, suffix: str, *parameters: dict[str, object]) -> None:
    def named(summary: str, body: dict[str, Any]) -> dict[str, Any]:
        extra = body | {"parameters": [path_parameter("name", examples.MODEL, REFERENCE), *parameters]}
        name = f"v2 {summary}{suffix}".lower().replace(" ", "_")
        return {"name": name, "summary": summary + suffix, "openapi_extra": extra}

    router.get(path, **named("Model metadata", {}))(model_metadata)
    router.get(f"{path}/ready", **named("Model ready", {}))(model_ready)
    router.post(
        f"{path}/infer",
        fast=True,
        description="Send an input for each feature, or one matrix of them in the metadata's order.",
        response_model=schemas.InferenceResponse,
        **named("Infer", Accepts(examples.INFER).describe(schemas.InferenceRequest)),
    )(infer_route)


_VERSION = path_parameter("version", "1", "A version or an alias.")
_add_model_routes("/models/{name}", "")
_add_model_routes("/models/{name}/versions/{version}", " by version", _VERSION)
