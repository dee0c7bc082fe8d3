"""Routes that validate a model or a source on a labelled table."""

from typing import Annotated, Any

from fastapi import APIRouter, Response

from app.access.caller import Caller
from app.demo import examples, penguins
from app.registry.service import Service
from app.resources.inference.schemas import DECISIONS
from app.resources.pages.rendering import render
from app.resources.validation.candidates import Candidate, load_candidate
from app.resources.validation.report import report_values
from app.resources.validation.schemas import EvaluateRequest, Evaluation, QuantityEvaluation, RankEvaluation
from app.resources.validation.service import validate
from app.web.answers import Json
from app.web.bodies import JSON, Body
from app.web.context import ModelReference, TheBody, TheCaller, TheService, reference_in_path
from app.web.openapi import accepts, query_parameters

SECTION = "Validation"
router = APIRouter(prefix="/v1", tags=[SECTION])

_HTML = "text/html"


def _evaluation(summary: str, *in_query: str) -> dict[str, Any]:
    """What the two routes declare."""
    body = accepts(EvaluateRequest, examples.VALIDATE, files=["data"], csv_example=examples.LABELLED_CSV)
    label, *others = query_parameters(EvaluateRequest, "label", "by", "against", "against_source", *in_query)
    return {
        "summary": summary,
        "response_model": Evaluation | QuantityEvaluation | RankEvaluation,
        "responses": {200: {"content": {_HTML: {"schema": {"type": "string"}}}}},
        "openapi_extra": body | {"parameters": [label | {"example": penguins.LABEL}, *others]},
    }


@router.post(
    "/models/{name}/evaluate",
    **_evaluation("Validate a model on a labelled table", *DECISIONS),
)
def evaluate_model(name: ModelReference, body: TheBody, service: TheService, caller: TheCaller) -> Response:
    """
    Discrimination, calibration and net benefit, or a quantity's errors, with 95% intervals. Rows that the
    model was trained on are left out. With `Accept: text/html` the answer is a report to print or pass on.
    """
    return _evaluate(service, caller, load_candidate(service, caller, "models", name), body)


@router.post(
    "/sources/{name}/evaluate",
    **_evaluation("Validate a source as it is", "positive", "threshold", "time", "horizon"),
)
def evaluate_source(
    name: Annotated[str, reference_in_path(examples.OWN_SOURCE)],
    body: TheBody,
    service: TheService,
    caller: TheCaller,
) -> Response:
    """The same figures and report for another site's model, before anything is adapted."""
    return _evaluate(service, caller, load_candidate(service, caller, "sources", name), body)


def _evaluate(service: Service, caller: Caller, subject: Candidate, body: Body) -> Response:
    """In JSON or HTML, whichever the request lists first."""
    validation = validate(service, caller, subject, body.parse(EvaluateRequest))
    if _HTML in body.headers.get("accept", "").partition(JSON)[0]:
        return render("validation.html", report_values(validation))
    return Json(validation.answer())
