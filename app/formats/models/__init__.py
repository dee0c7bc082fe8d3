"""Models from other programs. Every file is read as data, so that no upload can run code."""

from app.formats.models.check import check_model
from app.formats.models.options import (
    OPEN_QUESTIONS,
    apply_options,
    check_options,
    has_names,
    mark_missing,
    name_classes,
    settle_questions,
)
from app.formats.models.read import model_format, read_model
from app.formats.models.stand_ins import score_column, surrogate_of_table

__all__ = [
    "OPEN_QUESTIONS",
    "apply_options",
    "check_model",
    "check_options",
    "has_names",
    "mark_missing",
    "model_format",
    "name_classes",
    "read_model",
    "score_column",
    "settle_questions",
    "surrogate_of_table",
]
