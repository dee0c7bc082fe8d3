from typing import Annotated

from fastapi import APIRouter, Response

from app.demo import examples
from app.resources.policies import service as policies
from app.resources.policies.schemas import NewPolicy, Policy
from app.web.answers import Json
from app.web.context import TheBody, TheCaller, TheService, TheWriter, name_in_path
from app.web.openapi import accepts
from app.web.problems import declared

SECTION = "Retraining"
router = APIRouter(prefix="/v1/models/{name}/policy", tags=[SECTION])

ModelName = Annotated[str, name_in_path(examples.MODEL)]


@router.put(
    "",
    summary="Retrain a model as labels arrive",
    response_model=Policy,
    responses=declared(409),
    openapi_extra=accepts(NewPolicy, {"retrain_after": 10, "alias": "production"}),
)
def set_policy(name: ModelName, body: TheBody, service: TheService, caller: TheWriter) -> Response:
    """It stores the latest version's task and request. A job's `promotion` says whether the alias moved."""
    return Json(policies.set_policy(service, caller, name, body.parse(NewPolicy)))


@router.get("", summary="Show a model's policy", response_model=Policy)
def get_policy(name: ModelName, service: TheService, caller: TheCaller) -> Response:
    return Json(policies.get_policy(service, caller, name))


@router.delete("", summary="Drop a model's policy", status_code=204)
def drop_policy(name: ModelName, service: TheService, caller: TheWriter) -> None:
    """A retraining that has begun still gives its version, but moves no alias."""
    policies.drop_policy(service, caller, name)
