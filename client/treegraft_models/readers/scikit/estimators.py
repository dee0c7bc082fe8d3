"""Find the estimator inside pipelines, searches and calibrators, and choose its reader."""

import json
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from treegraft_models.columns import Column, inputs_of, name_inputs, raw_columns
from treegraft_models.documents import Model, Score, write_model
from treegraft_models.errors import ModelError, unreadable
from treegraft_models.readers.boosters import Booster
from treegraft_models.readers.catboost import CatBoost
from treegraft_models.readers.lightgbm import LightGBM
from treegraft_models.readers.scikit import linear, trees
from treegraft_models.readers.scikit.calibration import calibrate
from treegraft_models.readers.scikit.objects import (
    BOOSTERS,
    Responses,
    StandIn,
    class_name,
    class_path,
    classes_of,
    library_of,
)
from treegraft_models.readers.scikit.transformers import check_step, flatten, transform
from treegraft_models.readers.xgboost import XGBoost

_READERS: dict[str, Callable[[Any, list[Column]], Responses]] = trees.READERS | linear.READERS
_CALIBRATED, _TRANSFORMED = "CalibratedClassifierCV", "TransformedTargetRegressor"
_TRANSFORMER_MODULES = ("sklearn.compose.", "sklearn.impute.", "sklearn.pipeline.", "sklearn.preprocessing.")
_LABEL_ENCODERS = ("_label_encoder", "_label_binarizer")
_LESS_ONE = {"x": [0.0, 1e30], "y": [-1.0, 1e30]}


def read_estimator(model: Any, given: Sequence[str] | None) -> Model:
    """Read a live or saved model. `given` names the inputs of one that was fitted without column names."""
    first, (steps, estimator) = _first_step(model), _split(model)
    if library_of(first) in BOOSTERS:
        booster = read_booster(first)
        own, width = booster.names, booster.width
        if first is estimator:  # It stands alone, so it is named as its file would be.
            return booster.model(name_inputs(own, given, width) if given else None)
    else:
        own = getattr(first, "feature_names_in_", None)
        is_wrapper = class_name(first) == "SelectFromModel"  # Only its estimator counts the columns.
        width = int((getattr(first, "estimator_", first.estimator) if is_wrapper else first).n_features_in_)
    own = None if own is None else list(map(str, own))
    inputs = raw_columns(name_inputs(own, given, width), own)
    seen, sparse = transform(steps, inputs)

    if class_name(estimator) == _CALIBRATED:
        fits = estimator.calibrated_classifiers_
        if any(len(classes_of(_split(fit.estimator)[1]) or ()) != len(estimator.classes_) for fit in fits):
            raise ModelError(
                f"A fold of the {_CALIBRATED} lacked a class. Use fewer folds, or ensemble=False."
            )
        scores = [calibrate(estimator, fit, _responses(fit.estimator, seen, sparse)) for fit in fits]
    elif class_name(estimator) == _TRANSFORMED:
        scores = [_untransformed(score_on(estimator.regressor_, seen, sparse), estimator.transformer_)]
    else:
        scores = [score_on(estimator, seen, sparse)]
    return write_model(inputs_of(inputs), classes_of(estimator), scores)


def score_on(model: Any, columns: list[Column], sparse: bool = False) -> Score:
    """What a plain estimator or pipeline predicts from these columns, which may be a sparse matrix."""
    if score := _responses(model, columns, sparse).prediction:
        return score
    raise ModelError(
        f"The {class_name(model)} gives no probabilities. Put it in a {_CALIBRATED}, and send that."
    )


def read_booster(model: Any, sparse: bool = False) -> Booster:
    """Read a live XGBoost, LightGBM or CatBoost object, through the file that its own library saves."""
    library = library_of(model)
    if library == "catboost":
        with tempfile.TemporaryDirectory() as folder:
            model.save_model(path := str(Path(folder, "model.json")), format="json")
            return CatBoost(json.loads(Path(path).read_bytes()))
    classes = model.classes_.tolist() if hasattr(model, "classes_") else []
    if library == "lightgbm":
        return LightGBM(getattr(model, "booster_", model).model_to_string(), classes)
    saved = json.loads((model.get_booster() if hasattr(model, "get_booster") else model).save_raw("json"))
    return XGBoost(saved, {"missing": getattr(model, "missing", None), "classes_": classes}, sparse)


def _split(model: Any) -> tuple[list[tuple[str, Any]], Any]:
    """The steps before the estimator, and the estimator, which is fitted and of a kind that is read."""
    *steps, (_, estimator) = flatten("model", model) or [("model", model)]
    kind = class_name(estimator)
    if library_of(estimator) in BOOSTERS:
        return steps, estimator
    if kind not in (*_READERS, _CALIBRATED, _TRANSFORMED):
        raise ModelError(
            f"The model is a {kind}, which cannot be read exactly. From scikit-learn these can: trees, "
            "forests, gradient boosting, linear and generalised linear models, and their calibrations."
        )
    if not any(
        hasattr(estimator, key) for key in ("n_features_in_", "calibrated_classifiers_", "regressor_")
    ):
        raise ModelError(f"The {kind} is not fitted.")
    return steps, estimator


def _first_step(model: Any) -> Any:
    """The step or estimator that takes the raw columns."""
    steps, estimator = _split(model)
    if steps:
        check_step(*steps[0])
        return steps[0][1]
    if class_name(estimator) == _CALIBRATED:
        return _first_step(estimator.calibrated_classifiers_[0].estimator)
    return _first_step(estimator.regressor_) if class_name(estimator) == _TRANSFORMED else estimator


def _responses(model: Any, columns: list[Column], sparse: bool) -> Responses:
    steps, estimator = _split(model)
    (columns, sparse), kind = transform(steps, columns, sparse), class_name(estimator)
    if library_of(estimator) in BOOSTERS:
        booster = read_booster(estimator, sparse)
        score = booster.score(columns)
        return Responses(
            score.linked(booster.link), score if hasattr(estimator, "decision_function") else None
        )
    if kind not in _READERS:
        raise ModelError(f"A {kind} cannot be read inside another one.")
    if len(columns) != (width := estimator.n_features_in_):
        raise ModelError(f"The pipeline gives {len(columns)} columns, but its model takes {width}.")
    # A new version of scikit-learn may transform columns inside an estimator, as it did for categories.
    known = _LABEL_ENCODERS + (trees.CATEGORY_ENCODERS if kind in trees.READERS else ())
    for name, part in vars(estimator).items():
        if name.startswith("_") and name not in known and class_path(part).startswith(_TRANSFORMER_MODULES):
            raise unreadable(f"a {kind} with an unknown {class_name(part)} in", name)
    return _READERS[kind](estimator, columns)


def _untransformed(score: Score, back: Any) -> Score:
    """The label itself, from a regressor that was fitted on its logarithm or its standard score."""
    if score.link == "identity" and class_name(back) == "StandardScaler":
        factors = back.scale_.tolist() if back.with_std else [1.0]
        return score.rescaled(factors, back.mean_.tolist() if back.with_mean else None)
    function = back.inverse_func if class_name(back) == "FunctionTransformer" else None
    live_path = f"{type(function).__module__}.{getattr(function, '__name__', '')}"
    path = (class_path(function) if isinstance(function, StandIn) else live_path).split(".")
    if score.link != "identity" or path[0] != "numpy" or path[-1] not in ("exp", "expm1"):
        raise ModelError(
            f"A {_TRANSFORMED} can be read only where its inverse_func is numpy.exp or numpy.expm1, "
            "or its transformer is a StandardScaler, and its regressor has no link of its own."
        )
    return replace(score.linked("exp"), calibration=[_LESS_ONE] if path[-1] == "expm1" else ())
