"""A fitted XGBoost, LightGBM or CatBoost object, read through the file that its own library saves."""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from treegraft_models.errors import ModelError, unreadable
from treegraft_models.readers.boosters import Booster
from treegraft_models.readers.catboost import read_catboost
from treegraft_models.readers.lightgbm import read_lightgbm
from treegraft_models.readers.xgboost import read_xgboost


def library_of(model: Any) -> str | None:
    packages = (kind.__module__.partition(".")[0] for kind in type(model).__mro__)
    return next((package for package in packages if package in ("xgboost", "lightgbm", "catboost")), None)


def read_booster(model: Any, sparse: bool = False) -> Booster:
    """`sparse` says that the model is given sparse matrices."""
    library = library_of(model)
    is_fitted = getattr(model, "is_fitted" if library == "catboost" else "__sklearn_is_fitted__", None)
    if is_fitted and not is_fitted():
        raise ModelError(f"The {type(model).__name__} is not fitted.")
    if library == "catboost":
        with tempfile.TemporaryDirectory() as folder:
            model.save_model(path := str(Path(folder, "model.json")), format="json")
            return read_catboost(json.loads(Path(path).read_bytes()))
    classes = model.classes_.tolist() if hasattr(model, "classes_") else []
    if library == "lightgbm":
        return read_lightgbm(getattr(model, "booster_", model).model_to_string(), classes)
    if not hasattr(model, "save_raw") and not hasattr(model, "get_booster"):
        raise unreadable("the class", type(model).__name__)
    saved = (model.get_booster() if hasattr(model, "get_booster") else model).save_raw("json")
    return read_xgboost(
        json.loads(saved), {"missing": getattr(model, "missing", None), "classes_": classes}, sparse
    )


def predict_booster(model: Any, table: Any) -> Any:
    """Its predictions, with probabilities in place of raw scores or labels."""
    library = library_of(model)
    if library == "xgboost":
        own = model.get_booster() if hasattr(model, "get_booster") else model
        objective = json.loads(own.save_config())["learner"]["objective"]["name"]
        is_raw = objective in ("binary:logitraw", "multi:softmax")
        if own is model:
            rounds = (0, int(model.attr("best_iteration") or -1) + 1)
            matrix = sys.modules[library].DMatrix(table, enable_categorical=True)
            found = model.predict(matrix, is_raw, iteration_range=rounds, validate_features=False)
        else:
            found = (
                model.predict(table, True)
                if is_raw
                else getattr(model, "predict_proba", model.predict)(table)
            )
    elif library == "catboost" and type(model).__name__ == "CatBoost":
        kinds = {"identity": "RawFormulaVal", "exp": "Exponent"}
        found, is_raw = model.predict(table, kinds.get(read_booster(model).link, "Probability")), False
    else:
        found = getattr(model, "predict_proba", model.predict)(table)
        is_raw = callable(getattr(model, "objective", None)) and hasattr(model, "classes_")
    if is_raw:
        found = np.column_stack([np.zeros(len(found)), found]) if np.ndim(found) == 1 else found
        found = np.exp(found - found.max(axis=1, keepdims=True))
    return found / found.sum(axis=1, keepdims=True) if np.ndim(found) == 2 and found.shape[1] > 1 else found
