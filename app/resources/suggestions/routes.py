from typing import Annotated

from fastapi import APIRouter, Response

from app.demo import examples
from app.resources.suggestions.service import Suggestions, SuggestionsWanted, suggest_rows
from app.web.answers import Json
from app.web.context import TheBody, TheCaller, TheService, reference_in_path
from app.web.openapi import accepts
from app.web.problems import declared

router = APIRouter(prefix="/v1/models")


@router.post(
    "/{name}/suggestions",
    summary="Choose the rows to label next",
    tags=["Retraining"],
    response_model=Suggestions,
    responses=declared(409),
    openapi_extra=accepts(SuggestionsWanted, {"count": 10}),
)
def suggest(
    name: Annotated[str, reference_in_path(examples.MODEL)],
    body: TheBody,
    service: TheService,
    caller: TheCaller,
) -> Response:
    """The unlabelled rows of the model's task that would teach it most. For the task's owner alone."""
    return Json(suggest_rows(service, caller, name, body.parse(SuggestionsWanted)))
