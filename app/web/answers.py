"""JSON responses. They are not validated, since mypy checks their types."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field
from starlette.responses import Response
from typing_extensions import TypedDict

from app.platform.json import dump_json

Warnings = Annotated[list[str], Field(description="Non-fatal problems that were found in the request.")]


class ModelAnswer(TypedDict):
    model: str
    version: int
    warnings: Warnings


class Json(Response):
    """A JSON response, written by orjson. It sets its own headers, which Starlette is slow to work out."""

    def __init__(
        self,
        content: Any,
        status_code: int = 200,
        headers: Mapping[str, str] | None = None,
        media_type: str = "application/json",
    ) -> None:
        self.status_code, self.body, self.background = status_code, dump_json(content), None
        length = b"%d" % len(self.body)
        self.raw_headers = [(b"content-length", length), (b"content-type", media_type.encode())]
        if headers:
            self.headers.update(headers)
