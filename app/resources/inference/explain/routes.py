from fastapi import APIRouter, Response

from app.demo import examples
from app.resources.inference.explain.schemas import ExplainRequest, Explanations
from app.resources.inference.explain.service import explain_rows
from app.resources.models.routes import ModelReference
from app.web.answers import Json
from app.web.context import TheBody, TheCaller, TheService
from app.web.openapi import accepts, query_parameters

SECTION = "Explanations"
router = APIRouter(tags=[SECTION])


@router.post(
    "/v1/models/{name}/explain",
    summary="Say what each source and feature contributed",
    response_model=Explanations,
    openapi_extra=accepts(
        ExplainRequest, examples.PREDICT, files=["data"], csv_example=examples.UNLABELLED_CSV
    )
    | {"parameters": query_parameters(ExplainRequest, "top")},
)
def explain(name: ModelReference, body: TheBody, service: TheService, caller: TheCaller) -> Response:
    """
    For each row, two breakdowns of how its probabilities differ from those of a typical row of the task,
    and the rule that it follows in each source's tree. At most 1,000 rows, and fewer for a large model.
    """
    return Json(explain_rows(service, caller, name, body.parse(ExplainRequest)))
