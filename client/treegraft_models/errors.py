"""The one error that readers and the builder raise."""

import reprlib
from typing import Any


class ModelError(ValueError):
    """The model is invalid, or cannot be read exactly."""


def unreadable(what: str, name: Any = None, remedy: str = "") -> ModelError:
    """The error for a model that has something, such as a kind of split, which a source cannot express."""
    named = what if name is None else f"{what} {show(name)}"
    return ModelError(f"The model has {named}, which cannot be read exactly. {remedy}".strip())


def show(value: Any) -> str:
    """Quote a value from the model for a message, and shorten it."""
    if value is None:
        return "null"
    return repr(value[:100]) if isinstance(value, str) else reprlib.repr(value)[:200]
