"""JSON responses. They are not validated, since mypy checks their types."""

from typing import Annotated, Any

from pydantic import Field
from starlette.responses import JSONResponse
from typing_extensions import TypedDict

from app.platform.json import dump_json

Warnings = Annotated[list[str], Field(description="Non-fatal problems that were found in the request.")]


class ModelAnswer(TypedDict):
    model: str
    version: int
    warnings: Warnings


class Json(JSONResponse):
    """A JSON response, written by orjson."""

    def render(self, content: Any) -> bytes:
        return dump_json(content)
