"""The routes that answer with a page, and their errors, which are pages too."""

from http import HTTPStatus
from importlib.resources import files
from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Template

from app.access.caller import Caller
from app.access.policy import ANY_KEY, PREDICT, PUBLIC, ROUTES, page
from app.demo import examples
from app.registry.service import Service
from app.resources.pages.home import HomeView, home_values
from app.resources.pages.rendering import render
from app.resources.pages.report import report_values
from app.web.parameters import ModelReference
from app.web.problems import answer_error, describe_error
from app.web.routing import Router

router = Router("", "Explanations", page(PREDICT))

_SWAGGER = Template((files("app.web") / "swagger.html").read_text(encoding="utf-8"), autoescape=True)


@router.get("/", roles=page(ANY_KEY), include_in_schema=False)
def home(service: Service, caller: Caller, view: Annotated[HomeView, Query()]) -> Response:
    return render("home.html", home_values(service, caller, view))


@router.get("/v1/models/{name}/report", response_class=HTMLResponse)
def report(service: Service, caller: Caller, name: ModelReference) -> Response:
    """Show a model's report.

    This is a page to open in a browser. If the browser asks for a password, give your key.
    """
    return render("report.html", report_values(service, caller, name))


@router.get("/docs", roles=PUBLIC, include_in_schema=False)
async def swagger_ui(request: Request) -> Response:
    """Swagger UI, from the files that fastapi-offline ships, with the plugins of swagger.html."""
    return HTMLResponse(_SWAGGER.render(root=request.scope.get("root_path", ""), names=examples.OWNED_NAMES))


async def answer_error_or_page(request: Request, error: Exception) -> Response:
    """A browser gets an error page in place of a page or an unknown address. Programs get a problem."""
    route = request.scope.get("route")
    rule = route and ROUTES.get(f"GET {route.path}")
    is_page = request.method == "GET" and (not rule or rule.page)
    if not (is_page and "text/html" in request.headers.get("accept", "")):
        return await answer_error(request, error)
    status, detail, headers = describe_error(request, error)
    root = request.scope.get("root_path", "") + "/"
    response = render("error.html", {"status": HTTPStatus(status), "detail": detail, "home": root}, status)
    response.headers.update(headers or {})
    return response
