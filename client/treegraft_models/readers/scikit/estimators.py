"""Find the estimator inside pipelines, searches and calibrators, and choose its reader."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from treegraft_models.columns import Column, inputs_of, name_inputs, raw_columns
from treegraft_models.errors import ModelError
from treegraft_models.model import Model
from treegraft_models.readers.live_boosters import library_of, read_booster
from treegraft_models.readers.scikit import linear, trees
from treegraft_models.readers.scikit.calibration import calibrate
from treegraft_models.readers.scikit.objects import (
    Responses,
    StandIn,
    class_name,
    class_path,
    classes_of,
    input_count,
)
from treegraft_models.readers.scikit.transformers import check_step, flatten, transform
from treegraft_models.scores import Curve, Score

_READERS: dict[str, Callable[[Any, list[Column]], Responses]] = trees.READERS | linear.READERS
_CALIBRATED, _TRANSFORMED = "CalibratedClassifierCV", "TransformedTargetRegressor"
_TRANSFORMER_MODULES = tuple(
    f"sklearn.{name}." for name in ("compose", "impute", "pipeline", "preprocessing")
)
_LABEL_ENCODERS = ("_label_encoder", "_label_binarizer")
_LESS_ONE = Curve([0.0, 1e30], [-1.0, 1e30])


def read_estimator(model: Any, given: Sequence[str] | None) -> Model:
    """Read a live or saved model. `given` names the inputs of one that was fitted without column names."""
    first, (_, last) = _first_step(model), _split(model)
    if library_of(first):
        booster = read_booster(first)
        own, width = booster.names, booster.width
        if first is last:  # It stands alone, so it is named as its file would be.
            return booster.model(name_inputs(own, given, width) if given else None)
    else:
        own, width = getattr(first, "feature_names_in_", None), input_count(first)
    own = None if own is None else list(map(str, own))
    inputs = raw_columns(name_inputs(own, given, width), own)
    estimator, seen, sparse = _prepare(model, inputs, False)

    if class_name(estimator) == _CALIBRATED:
        scores = [_calibrated(estimator, fit, seen, sparse) for fit in estimator.calibrated_classifiers_]
    elif class_name(estimator) == _TRANSFORMED:
        scores = [_transformed(estimator, seen, sparse)]
    else:
        scores = [_prediction(estimator, seen, sparse)]
    # A booster's regressor may have a logistic link, and then predicts the probability of a 1.
    classes = classes_of(estimator) or ([0, 1] if scores[0].link == "logistic" else None)
    return Model.of(inputs_of(inputs), classes, scores)


def score_on(model: Any, columns: list[Column]) -> Score:
    """What a plain estimator or pipeline predicts from these columns."""
    return _prediction(*_prepare(model, columns, False))


def _split(model: Any) -> tuple[list[tuple[str, Any]], Any]:
    """The steps before the estimator, and the estimator, which is fitted and of a kind that is read."""
    *steps, (_, estimator) = flatten("model", model) or [("model", model)]
    kind = class_name(estimator)
    if library_of(estimator):
        return steps, estimator
    if kind not in (*_READERS, _CALIBRATED, _TRANSFORMED):
        raise ModelError(
            f"The model is a {kind}, which cannot be read exactly. From scikit-learn these can: trees, "
            "forests, gradient boosting, linear and generalised linear models, and their calibrations."
        )
    if not any(
        hasattr(estimator, name) for name in ("n_features_in_", "calibrated_classifiers_", "regressor_")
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


def _prepare(model: Any, columns: list[Column], sparse: bool) -> tuple[Any, list[Column], bool]:
    """The estimator, the columns that it sees, and whether they are a sparse matrix."""
    steps, estimator = _split(model)
    return estimator, *transform(steps, columns, sparse)


def _responses(estimator: Any, columns: list[Column], sparse: bool) -> Responses:
    if library_of(estimator):
        booster = read_booster(estimator, sparse)
        score = booster.score(columns)
        return Responses(
            score.linked(booster.link), score if hasattr(estimator, "decision_function") else None
        )
    kind = class_name(estimator)
    if kind not in _READERS:
        raise ModelError(f"A {kind} cannot be read inside another one.")
    if len(columns) != estimator.n_features_in_:
        raise ModelError(
            f"The pipeline gives {len(columns)} columns, but its model takes {estimator.n_features_in_}."
        )
    known = _LABEL_ENCODERS + (trees.CATEGORY_ENCODERS if kind in trees.READERS else ())
    # This is how a new version of scikit-learn comes to transform columns inside an estimator.
    for name, part in vars(estimator).items():
        private = name.startswith("_") and name not in known
        if private and class_path(part).startswith(_TRANSFORMER_MODULES):
            raise ModelError(
                f"The {kind} holds a {class_name(part)} as {name!r}, which this version of Treegraft "
                "does not know, and which may change its predictions."
            )
    return _READERS[kind](estimator, columns)


def _prediction(estimator: Any, columns: list[Column], sparse: bool) -> Score:
    score = _responses(estimator, columns, sparse).prediction
    if score is None:
        raise ModelError(
            f"The {class_name(estimator)} gives no probabilities. Put it in a {_CALIBRATED}, and send that."
        )
    return score


def _calibrated(calibrator: Any, fit: Any, columns: list[Column], sparse: bool) -> Score:
    """One of the pairs of a classifier and its calibration that a CalibratedClassifierCV averages."""
    estimator, columns, sparse = _prepare(fit.estimator, columns, sparse)
    responses = _responses(estimator, columns, sparse)
    if len(classes_of(estimator) or ()) != len(calibrator.classes_):
        raise ModelError(
            f"One fold of the {_CALIBRATED} lacked a class. Fit it with fewer folds, or with ensemble=False."
        )
    return calibrate(calibrator, fit, responses)


def _transformed(model: Any, columns: list[Column], sparse: bool) -> Score:
    """A regressor that was fitted on its label's logarithm, or on its standardised label."""
    estimator, columns, sparse = _prepare(model.regressor_, columns, sparse)
    score, back = _prediction(estimator, columns, sparse), model.transformer_
    if score.link == "identity" and class_name(back) == "StandardScaler":
        factors = back.scale_.tolist() if back.with_std else [1.0]
        return score.rescaled(factors, back.mean_.tolist() if back.with_mean else None)
    inverse = _numpy_name(back.inverse_func) if class_name(back) == "FunctionTransformer" else None
    if score.link != "identity" or inverse not in ("exp", "expm1"):
        raise ModelError(
            f"A {_TRANSFORMED} can be read only where its inverse_func is numpy.exp or numpy.expm1, "
            "or its transformer is a StandardScaler, and its regressor has no link of its own."
        )
    return replace(score.linked("exp"), calibration=[_LESS_ONE] if inverse == "expm1" else ())


def _numpy_name(function: Any) -> str | None:
    saved = isinstance(function, StandIn)
    module, name = type(function).__module__, getattr(function, "__name__", "")
    path = class_path(function) if saved else f"{module}.{name}"
    return path.rpartition(".")[2] if path.startswith("numpy.") else None
