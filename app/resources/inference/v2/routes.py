"""The protocol's routes."""

from importlib.metadata import version as installed_version
from typing import Annotated

from fastapi import Response

from app.access.caller import Caller
from app.access.policy import ANY_KEY, PREDICT, PUBLIC
from app.demo import examples
from app.registry.service import Service
from app.registry.versions import MODELS
from app.resources.inference.serving import serve
from app.resources.inference.v2 import schemas
from app.resources.inference.v2.infer import Inference, describe_inputs, describe_outputs
from app.web.bodies import Body
from app.web.openapi import Accepts
from app.web.parameters import UncheckedModelReference, name_in_path
from app.web.routing import Router

router = Router("/v2", "Open Inference Protocol", PREDICT)

Name = UncheckedModelReference
Version = Annotated[str, name_in_path("1", "A version or an alias.", None)]
Tensors = Annotated[Body, Accepts(examples.INFER, schema=schemas.InferenceRequest)]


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


@router.get("/models/{name}")
def v2_model_metadata(service: Service, caller: Caller, name: Name) -> schemas.ModelMetadata:
    """Model metadata."""
    served = service.models.load(caller, name)
    with service.db.read() as connection:
        versions = sorted(record.version for record in MODELS.covered_by(connection, caller, served.name))
    return schemas.ModelMetadata(
        name=served.name,
        versions=[str(version) for version in versions],
        platform="treegraft_safetensors",
        inputs=describe_inputs(served.model),
        outputs=describe_outputs(served.model),
    )


@router.get("/models/{name}/ready")
async def v2_model_ready(service: Service, caller: Caller, name: Name) -> schemas.ModelState:
    """Model ready."""
    return {"name": (await service.models.get(caller, name)).name, "ready": True}


@router.post("/models/{name}/infer", fast=True, response_model=schemas.InferenceResponse)
async def v2_infer(service: Service, caller: Caller, name: Name, body: Tensors) -> Response:
    """Infer.

    Send an input for each feature, or one matrix of them in the metadata's order.
    """
    return await serve(await service.models.get(caller, name), body, Inference)


@router.get("/models/{name}/versions/{version}")
def v2_model_metadata_by_version(
    service: Service, caller: Caller, name: Name, version: Version
) -> schemas.ModelMetadata:
    """Model metadata by version."""
    return v2_model_metadata(service, caller, f"{name}@{version}")


@router.get("/models/{name}/versions/{version}/ready")
async def v2_model_ready_by_version(
    service: Service, caller: Caller, name: Name, version: Version
) -> schemas.ModelState:
    """Model ready by version."""
    return await v2_model_ready(service, caller, f"{name}@{version}")


@router.post("/models/{name}/versions/{version}/infer", fast=True, response_model=schemas.InferenceResponse)
async def v2_infer_by_version(
    service: Service, caller: Caller, name: Name, version: Version, body: Tensors
) -> Response:
    """Infer by version."""
    return await v2_infer(service, caller, f"{name}@{version}", body)
