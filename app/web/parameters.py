"""The path and query parameters that several resources share."""

from typing import Annotated, Any

from fastapi import Path, Query

from app.demo import examples
from app.registry.names import NAME_PATTERN, REFERENCE_PATTERN

REFERENCE = "`name` for the latest version, `name@3` for a version, or `name@production` for an alias."
EVERY_VERSION = "`name` for every version, or `name@3` or `name@alias` for one."
FORCE = "Delete it even if an alias points at it."
_DELETE_MODELS = "Whether to delete the models that may contain the rows. Required if there are any."


def name_in_path(example: str, description: str | None = None, pattern: str | None = NAME_PATTERN) -> Any:
    return Path(pattern=pattern, description=description, openapi_examples={example: {"value": example}})


def reference_in_path(example: str, description: str = REFERENCE) -> Any:
    return name_in_path(example, description, REFERENCE_PATTERN)


ModelName = Annotated[str, name_in_path(examples.MODEL)]
ModelReference = Annotated[str, reference_in_path(examples.MODEL)]
# For the fast routes, whose paths FastAPI does not validate. A malformed reference is not found.
UncheckedModelReference = Annotated[str, name_in_path(examples.MODEL, REFERENCE, None)]
DeleteModels = Annotated[bool | None, Query(description=_DELETE_MODELS)]
