"""Swagger UI, from the files that fastapi-offline ships, with a plugin that makes its forms dependable."""

from importlib.resources import files

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse
from jinja2 import Template

from app.demo import examples

router = APIRouter(include_in_schema=False)

_PAGE = Template((files("app.web") / "swagger.html").read_text(encoding="utf-8"), autoescape=True)


@router.get("/docs")
async def swagger_ui(request: Request) -> HTMLResponse:
    return HTMLResponse(_PAGE.render(root=request.scope.get("root_path", ""), names=examples.OWNED_NAMES))
