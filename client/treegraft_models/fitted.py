"""A fitted object on the caller's machine: read it exactly, or ask it for predictions."""

import json
import sys
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from treegraft_models.documents import Model
from treegraft_models.errors import ModelError
from treegraft_models.readers.regressions import read_lifelines, read_statsmodels
from treegraft_models.readers.scikit.estimators import read_booster, read_estimator
from treegraft_models.readers.scikit.objects import library_of
from treegraft_models.readers.scikit.transformers import flatten

_HAZARD_SIGNS = {"survival:cox": 1, "survival:aft": -1}  # XGBoost predicts a hazard ratio, or a time.
_LEAST_HAZARD = 1e-9


def read_fitted(fitted: Any, columns: Sequence[str] | None, missing_stated: bool = False) -> Model:
    """`columns` names the inputs of a model that was fitted without column names."""
    name, library = type(fitted).__name__, library_of(fitted)
    try:
        with np.errstate(all="ignore"):
            if library == "lifelines":
                model = read_lifelines(fitted)
            else:
                model = (read_statsmodels if library == "statsmodels" else read_estimator)(fitted, columns)
        json.dumps(model.document, allow_nan=False)
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(
            f"The {name} is not fitted, has numbers that are not finite, or is of an unknown kind or version."
        ) from error
    notes = dict(model.notes)
    if "zeros_were_missing" in notes and not missing_stated:
        raise ModelError(
            "The model was fitted on a sparse matrix, where XGBoost takes a zero for a missing value. "
            "Pass `missing_values=[0]`."
        )
    if note := notes.get("categories_by_position"):
        raise ModelError(
            f"The model does not name the categories of {note['feature']!r}, as XGBoost does since 3.1."
        )
    return model


def is_survival(fitted: Any) -> bool:
    last = flatten("model", fitted)[-1][1]
    library = library_of(last)
    return library in ("lifelines", "sksurv") or (library == "xgboost" and _objective(last) in _HAZARD_SIGNS)


def predict(fitted: Any, table: Any, horizons: Sequence[float] = ()) -> Any:
    """The object's own predictions, as (rows, outputs): one number, or each class's probability.

    A survival model gives its risk by each of `horizons`, or without them a score that rises with the risk.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They would be about rows that the caller never sees.
        *steps, (_, last) = flatten("model", fitted) or [("model", fitted)]
        library = library_of(last)
        if library not in _PREDICTORS:
            return _as_rows(_plain(fitted, table))
        for _, step in steps:
            table = step.transform(table)
        if horizons and library == "lifelines":
            return 1 - _as_rows(last.predict_survival_function(table, times=horizons).T)
        if horizons:  # scikit-survival's own survival is 1 for every row where its baseline rounds to 1.
            return -np.expm1([-hazard(horizons) for hazard in last.predict_cumulative_hazard_function(table)])
        found = _as_rows(_PREDICTORS[library](last, table))
    return found / found.sum(axis=1, keepdims=True) if found.shape[1] > 1 else found


def _as_rows(found: Any) -> Any:
    return np.asarray(found, float).reshape(len(found), -1)


def _plain(model: Any, table: Any) -> Any:
    return (getattr(model, "predict_proba", None) or getattr(model, "predict", model))(table)


def _softmax(scores: Any) -> Any:
    scores = np.column_stack([np.zeros(len(scores)), scores]) if np.ndim(scores) == 1 else scores
    return np.exp(scores - scores.max(axis=1, keepdims=True))


def _objective(model: Any) -> str:
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    return str(json.loads(booster.save_config())["learner"]["objective"]["name"])


def _xgboost(model: Any, table: Any) -> Any:
    objective = _objective(model)
    is_raw = objective in ("binary:logitraw", "multi:softmax", *_HAZARD_SIGNS)
    if hasattr(model, "get_booster"):
        found = model.predict(table, True) if is_raw else _plain(model, table)
    else:
        rounds = (0, int(model.attr("best_iteration") or -1) + 1)
        matrix = sys.modules["xgboost"].DMatrix(table, enable_categorical=True)
        found = model.predict(matrix, is_raw, iteration_range=rounds, validate_features=False)
    if objective in _HAZARD_SIGNS:
        return found * _HAZARD_SIGNS[objective]
    return _softmax(found) if is_raw else found


def _lightgbm(model: Any, table: Any) -> Any:
    has_own_loss = callable(getattr(model, "objective", None)) and hasattr(model, "classes_")
    return _softmax(_plain(model, table)) if has_own_loss else _plain(model, table)


def _catboost(model: Any, table: Any) -> Any:
    if type(model).__name__ != "CatBoost":
        return _plain(model, table)
    kinds = {"identity": "RawFormulaVal", "exp": "Exponent"}
    return model.predict(table, kinds.get(read_booster(model).link, "Probability"))


def _lifelines(model: Any, table: Any) -> Any:
    """The log of the cumulative hazard at a middling time."""
    table = table.reset_index(drop=True)
    if not hasattr(model, "predict_survival_function"):
        return model.predict_log_partial_hazard(table)
    # With strata, the rows come back in another order.
    survivals = model.predict_survival_function(table, times=[np.median(model.durations)])[table.index]
    return np.log(-np.log(survivals.iloc[len(survivals) // 2].clip(_LEAST_HAZARD, 1 - _LEAST_HAZARD)))


def _scikit_survival(model: Any, table: Any) -> Any:
    found = model.predict(table)
    if type(model).__name__.endswith(("Tree", "Trees", "Forest")):  # These predict numbers of events.
        return np.log1p(found)
    return found if getattr(model, "_predict_risk_score", True) else -np.arcsinh(found)  # These are times.


_PREDICTORS = {
    "xgboost": _xgboost,
    "lightgbm": _lightgbm,
    "catboost": _catboost,
    "lifelines": _lifelines,
    "sksurv": _scikit_survival,
}


def as_table(columns: dict[Any, Any], framed: bool) -> Any:
    """A pandas data frame if one is wanted and can be had, and otherwise an array."""
    if framed and find_spec("pandas"):
        import pandas as pd

        return pd.DataFrame(columns)
    kind = object if any(values.dtype == object for values in columns.values()) else float
    return np.column_stack([values.astype(kind) for values in columns.values()])
