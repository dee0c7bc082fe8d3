from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse

from app.resources.models.routes import ModelReference
from app.resources.pages.explaining import explain_rows
from app.resources.pages.home import HomeView, home_values
from app.resources.pages.rendering import render
from app.resources.pages.report import report_values
from app.resources.pages.schemas import ExplainRequest, Explanations
from app.web import examples
from app.web.answers import Json
from app.web.context import TheBody, TheCaller, TheService
from app.web.openapi import accepts, query_parameters

SECTION = "Explanations"
router = APIRouter(tags=[SECTION])


@router.get("/", include_in_schema=False)
def home(view: Annotated[HomeView, Query()], service: TheService, caller: TheCaller) -> Response:
    return render("home.html", home_values(service, caller, view))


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


@router.get("/v1/models/{name}/report", summary="Show a model in pictures", response_class=HTMLResponse)
def report(name: ModelReference, service: TheService, caller: TheCaller) -> Response:
    """A page to open in a browser. If it asks for a password, give your key."""
    return render("report.html", report_values(service, caller, name))
