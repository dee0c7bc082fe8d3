"""What is asked of any scikit-learn object, live or saved: its class, its version, its values as cells."""

import re
import sys
from typing import Any, NamedTuple

from treegraft_models.documents import Cell, Score
from treegraft_models.errors import ModelError

EPSILON = 2.0**-52
BOOSTERS = ("xgboost", "lightgbm", "catboost")
_LIBRARIES = (*BOOSTERS, "statsmodels", "lifelines", "sksurv")


class StandIn:
    """Has the attributes of an object of the class `saved_class`, such as "sklearn.pipeline.Pipeline"."""

    saved_class: str


class Responses(NamedTuple):
    """An estimator's `predict_proba` (a regressor's `predict`) and `decision_function`, if it has them."""

    prediction: Score | None
    decision: Score | None = None


def class_path(thing: Any) -> str:
    kind = type(thing)
    return thing.saved_class if isinstance(thing, StandIn) else f"{kind.__module__}.{kind.__name__}"


def library_of(model: Any) -> str:
    """The package of a live object's class or of its base class, if it needs special handling, or else ""."""
    packages = (kind.__module__.partition(".")[0] for kind in type(model).__mro__)
    return next((package for package in packages if package in _LIBRARIES), "")


def class_name(thing: Any) -> str:
    """The class's name, with its module unless it is scikit-learn's own: a subclass may do anything."""
    path = class_path(thing)
    return path.rpartition(".")[2] if path.startswith("sklearn.") else path


def classes_of(estimator: Any) -> list[Cell] | None:
    """A classifier's classes, or None. Some versions save a RidgeClassifier's only in its binarizer."""
    holder = estimator if hasattr(estimator, "classes_") else getattr(estimator, "_label_binarizer", None)
    classes = getattr(holder, "classes_", None)
    return None if classes is None else as_cells(classes)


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
    if value is None or class_name(value).endswith(".NAType") or value != value:  # NaN differs from itself.
        return None
    if not isinstance(value, str | int | float):
        raise ModelError(f"A class or category is a {class_name(value)}, not text, a number or a boolean.")
    return value
