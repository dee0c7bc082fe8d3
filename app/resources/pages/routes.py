from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse

from app.resources.inference.explain.routes import SECTION
from app.resources.pages.home import HomeView, home_values
from app.resources.pages.rendering import render
from app.resources.pages.report import report_values
from app.web.context import ModelReference, TheCaller, TheService

router = APIRouter(tags=[SECTION])


@router.get("/", include_in_schema=False)
def home(view: Annotated[HomeView, Query()], service: TheService, caller: TheCaller) -> Response:
    return render("home.html", home_values(service, caller, view))


@router.get("/v1/models/{name}/report", summary="Show a model in pictures", response_class=HTMLResponse)
def report(name: ModelReference, service: TheService, caller: TheCaller) -> Response:
    """A page to open in a browser. If it asks for a password, give your key."""
    return render("report.html", report_values(service, caller, name))
