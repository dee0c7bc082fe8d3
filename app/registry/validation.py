"""Validate a request's fields, and explain what is wrong without quoting their values."""

from collections.abc import Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from app.registry.names import PATTERN_RULES
from core.errors import InputError

Schema = TypeVar("Schema", bound=BaseModel)

_MAX_SHOWN = 5


def validate(schema: type[Schema], fields: Any, *, within: str | None = None) -> Schema:
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        errors = error.errors(include_input=False)
        message = explain(errors, within)
        if any(one["type"] == "extra_forbidden" and len(one["loc"]) == 1 for one in errors):
            message += f" The known ones are {', '.join(sorted(schema.model_fields))}."
        raise InputError(message) from None


def explain(errors: Sequence[Any], within: str | None = None) -> str:
    sentences = [_sentence(error, within) for error in errors[:_MAX_SHOWN]]
    more = [f"And {len(errors) - _MAX_SHOWN} more."] if len(errors) > _MAX_SHOWN else []
    return " ".join(sentences + more)


def _sentence(error: Any, within: str | None) -> str:
    place = ".".join(str(part)[:100] for part in ([within] if within else []) + list(error["loc"]))
    if error["type"] == "missing":
        return f"The field {place!r} is required."
    if error["type"] == "extra_forbidden":
        return f"The field {place!r} is not known here."
    pattern = error.get("ctx", {}).get("pattern")
    message: str = PATTERN_RULES.get(pattern) or error["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{place}: {message}." if place else f"{message}."
