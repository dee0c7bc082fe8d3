"""A fitted object on the caller's machine: read it exactly, and ask it for predictions."""

import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from treegraft_models.errors import ModelError
from treegraft_models.model import Model
from treegraft_models.readers.live_boosters import library_of, predict_booster
from treegraft_models.readers.scikit import read_estimator
from treegraft_models.readers.scikit.transformers import flatten
from treegraft_models.readers.statsmodels import is_result, read_statsmodels


def read_fitted(fitted: Any, columns: Sequence[str] | None, missing_stated: bool = False) -> Model:
    """`columns` names the inputs of a model that was fitted without column names."""
    try:
        with np.errstate(all="ignore"):  # The builder refuses what is not finite.
            model = (read_statsmodels if is_result(fitted) else read_estimator)(fitted, columns)
    except ModelError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ModelError(
            f"The {type(fitted).__name__} is not fitted, or is of an unknown version."
        ) from error
    for code, values in model.notes:
        if code == "zeros_were_missing" and not missing_stated:
            raise ModelError(
                "The model was fitted on a sparse matrix, where XGBoost takes a zero for a missing value. "
                "Pass `missing_values=[0]`."
            )
        if code == "categories_by_position":
            raise ModelError(
                f"The model does not name the categories of {values['feature']!r}, as XGBoost does since 3.1."
            )
    return model


def predict(fitted: Any, table: Any) -> Any:
    """The object's own predictions, as (rows, outputs): one number, or each class's probability."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They would be about rows that the caller never sees.
        steps = flatten("model", fitted) if hasattr(fitted, "predict") else []
        if steps and library_of(steps[-1][1]):
            for _, step in steps[:-1]:
                table = step.transform(table)
            found = predict_booster(steps[-1][1], table)
        elif hasattr(fitted, "predict_proba"):
            found = fitted.predict_proba(table)
        else:
            found = getattr(fitted, "predict", fitted)(table)
    found = np.asarray(found, float)
    return found.reshape(len(found), -1)


def as_table(columns: dict[Any, Any], framed: bool) -> Any:
    """A pandas data frame if one is wanted and can be had, and otherwise an array."""
    if framed and find_spec("pandas"):
        import pandas as pd

        return pd.DataFrame(columns)
    kind = object if any(values.dtype == object for values in columns.values()) else float
    return np.column_stack([values.astype(kind) for values in columns.values()])
