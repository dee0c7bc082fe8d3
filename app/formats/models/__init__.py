"""Models from other programs. Every file is read as data, so that no upload can run code."""

from app.formats.models.naming import has_names, name_classes
from app.formats.models.options import apply_options, check_options
from app.formats.models.read import read_model

__all__ = [
    "apply_options",
    "check_options",
    "has_names",
    "name_classes",
    "read_model",
]
