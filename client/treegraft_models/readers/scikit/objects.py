"""What is asked of any scikit-learn object, live or saved: its class, its version, its values as cells."""

import math
import re
import sys
from typing import Any, NamedTuple

from treegraft_models.errors import ModelError
from treegraft_models.scores import Score
from treegraft_models.trees import Cell


class StandIn:
    """Has the attributes of an object of the class `saved_class`, such as "sklearn.pipeline.Pipeline"."""

    saved_class: str


class Responses(NamedTuple):
    """An estimator's `predict_proba` (a regressor's `predict`) and `decision_function`, if it has them."""

    prediction: Score | None
    decision: Score | None = None


def class_path(thing: Any) -> str:
    return (
        thing.saved_class
        if isinstance(thing, StandIn)
        else f"{type(thing).__module__}.{type(thing).__name__}"
    )


def class_name(thing: Any) -> str:
    """The class's name, with its module unless it is scikit-learn's own: a subclass may do anything."""
    path = class_path(thing)
    return path.rpartition(".")[2] if path.startswith("sklearn.") else path


def classes_of(estimator: Any) -> list[Cell] | None:
    """A classifier's classes, or None. Some versions save a RidgeClassifier's only in its binarizer."""
    holder = estimator if hasattr(estimator, "classes_") else getattr(estimator, "_label_binarizer", None)
    classes = getattr(holder, "classes_", None)
    return None if classes is None else as_cells(classes)


def input_count(step: Any) -> int:
    """How many columns a step takes. A SelectFromModel leaves that to its estimator."""
    if class_name(step) == "SelectFromModel":
        step = getattr(step, "estimator_", step.estimator)
    return int(step.n_features_in_)


def version(estimator: Any) -> tuple[int, ...]:
    """The major and minor version of the scikit-learn that saved the estimator, or that runs it."""
    saved = isinstance(estimator, StandIn)
    text = vars(sys.modules["sklearn"])["__version__"] if not saved else estimator._sklearn_version
    return tuple(map(int, re.findall(r"\d+", text)[:2]))


def as_cells(array: Any) -> list[Cell]:
    if array.dtype.kind in "mM":
        raise ModelError("The model has dates as classes or categories. Write them as text first.")
    return [as_cell(item) for item in array.tolist()]


def as_cell(value: Any) -> Cell:
    value = value.item() if hasattr(value, "dtype") else value
    if (
        value is None
        or class_name(value).endswith(".NAType")
        or (isinstance(value, float) and math.isnan(value))
    ):
        return None
    if not isinstance(value, str | int | float):
        raise ModelError(f"A class or category is a {class_name(value)}, not text, a number or a boolean.")
    return value
