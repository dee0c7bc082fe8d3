"""Swagger UI, from the files that fastapi-offline ships, with the plugins of swagger.html."""

from importlib.resources import files

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Template

from app.access.policy import PUBLIC
from app.demo import examples
from app.web.routing import Router

router = Router("", "Start here", PUBLIC)

_PAGE = Template((files("app.web") / "swagger.html").read_text(encoding="utf-8"), autoescape=True)


@router.get("/docs", include_in_schema=False)
async def swagger_ui(request: Request) -> Response:
    return HTMLResponse(_PAGE.render(root=request.scope.get("root_path", ""), names=examples.OWNED_NAMES))
