"""Routes that validate a model or a source on a labelled table."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import Request, Response

from app.access.caller import Caller
from app.access.policy import PREDICT, UPLOAD
from app.demo import examples
from app.registry.service import Service
from app.resources.inference.schemas import DECISIONS
from app.resources.pages.rendering import render
from app.resources.validation.candidates import load_source
from app.resources.validation.report import report_values
from app.resources.validation.schemas import EvaluateRequest, Evaluation, QuantityEvaluation, RankEvaluation
from app.resources.validation.service import Validation, validate
from app.web.answers import Json
from app.web.bodies import JSON
from app.web.openapi import Accepts
from app.web.parameters import ModelReference, reference_in_path
from app.web.routing import Router

router = Router("/v1", "Validation", PREDICT)

_HTML = "text/html"
_ANSWERS: dict[str, Any] = {
    "response_model": Evaluation | QuantityEvaluation | RankEvaluation,
    "responses": {200: {"content": {_HTML: {"schema": {"type": "string"}}}}},
}
_IN_QUERY = "label", "by", "against", "against_source"
_TABLE = Accepts(examples.VALIDATE, ["data"], examples.LABELLED_CSV, query_example={"label": examples.LABEL})
_FOR_MODEL = replace(_TABLE, in_query=[*_IN_QUERY, *DECISIONS])
_FOR_SOURCE = replace(_TABLE, in_query=[*_IN_QUERY, "positive", "threshold", "time", "horizon"])


@router.post("/models/{name}/evaluate", **_ANSWERS)
def evaluate_model(
    service: Service,
    caller: Caller,
    name: ModelReference,
    body: Annotated[EvaluateRequest, _FOR_MODEL],
    http: Request,
) -> Response:
    """Validate a model on a labelled table.

    It measures discrimination, calibration and net benefit, or a quantity's errors, with 95% intervals. Rows
    that the model was trained on are left out. With `Accept: text/html` the answer is a printable report.
    """
    return _respond(validate(service, caller, service.models.load(caller, name), body), http)


@router.post("/sources/{name}/evaluate", roles=UPLOAD, **_ANSWERS)
def evaluate_source(
    service: Service,
    caller: Caller,
    name: Annotated[str, reference_in_path(examples.OWN_SOURCE)],
    body: Annotated[EvaluateRequest, _FOR_SOURCE],
    http: Request,
) -> Response:
    """Validate a source as it is.

    This gives the same figures and report for another site's model, before it is adapted.
    """
    return _respond(validate(service, caller, load_source(service, caller, name, None), body), http)


def _respond(validation: Validation, http: Request) -> Response:
    """In JSON or HTML, whichever the request lists first."""
    if _HTML in http.headers.get("accept", "").partition(JSON)[0]:
        return render("validation.html", report_values(validation))
    return Json(validation.answer())
