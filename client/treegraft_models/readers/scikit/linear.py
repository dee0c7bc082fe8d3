"""scikit-learn's linear and generalised linear models, and scikit-survival's Cox models, as scores."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from treegraft_models.columns import Column, Columns
from treegraft_models.documents import Score
from treegraft_models.errors import ModelError
from treegraft_models.readers.scikit.objects import Responses, class_name, classes_of, version
from treegraft_models.scores import cox_score, score_of

_REGRESSORS = (
    *("LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV"),
    *("Lars", "LarsCV", "LassoLars", "LassoLarsCV", "LassoLarsIC"),
    *("OrthogonalMatchingPursuit", "OrthogonalMatchingPursuitCV", "BayesianRidge", "ARDRegression"),
    *("HuberRegressor", "QuantileRegressor", "TheilSenRegressor", "SGDRegressor", "LinearSVR"),
    *("PoissonRegressor", "GammaRegressor", "TweedieRegressor"),
)
_WITHOUT_PROBABILITIES = ("LinearSVC", "RidgeClassifier", "RidgeClassifierCV", "Perceptron")


def coefficients(model: Any) -> list[list[float]]:
    """The model's weights, with a row for each output."""
    if not hasattr(model.coef_, "tolist"):
        raise ModelError(f"The {class_name(model)} has sparse coefficients. Call its densify() first.")
    return list(model.coef_.reshape(-1, model.coef_.shape[-1]).astype(float).tolist())


def _score(model: Any, columns: list[Column]) -> Score:
    weights, intercept = coefficients(model), model.intercept_
    classes = len(classes_of(model) or ())
    if len(weights) != (classes if classes > 2 else 1):
        raise ModelError(f"The {class_name(model)} predicts several labels at once. Fit it on one.")
    base = intercept.ravel().tolist() if hasattr(intercept, "ravel") else [float(intercept)]
    intercepts = base * len(weights) if len(base) == 1 else base
    return score_of(list(map(Columns(columns).weighted, weights, intercepts)))


def _regressor(model: Any, columns: list[Column]) -> Responses:
    kind, score = class_name(model), _score(model, columns)
    logarithmic = kind in ("PoissonRegressor", "GammaRegressor") or (
        kind == "TweedieRegressor" and (model.link == "log" or (model.link == "auto" and model.power > 0))
    )
    return Responses(score.linked("exp") if logarithmic else score)


def _logistic_regression(model: Any, columns: list[Column]) -> Responses:
    score = _score(model, columns)
    scheme = getattr(model, "multi_class", "auto")  # a parameter until version 1.8
    if len(score.base) == 1:
        return Responses(score.linked("logistic", 2.0 if scheme == "multinomial" else 1.0), score)
    binary_solvers = ("liblinear",) if version(model) >= (1, 6) else ("liblinear", "newton-cholesky")
    one_against_rest = scheme == "ovr" or (scheme != "multinomial" and model.solver in binary_solvers)
    return Responses(score.linked("logistic" if one_against_rest else "softmax"), score)


def _discriminant_analysis(model: Any, columns: list[Column]) -> Responses:
    score = _score(model, columns)
    return Responses(score.linked("logistic" if len(score.base) == 1 else "softmax"), score)


def _sgd_classifier(model: Any, columns: list[Column]) -> Responses:
    score = _score(model, columns)
    if model.loss == "modified_huber":
        return Responses(replace(score, calibration=[{"x": [-1, 1], "y": [0, 1]}] * len(score.base)), score)
    return Responses(score.linked("logistic") if model.loss in ("log_loss", "log") else None, score)


def _cox(model: Any, columns: list[Column]) -> Responses:
    """scikit-survival's Cox models. Of a Coxnet's path of penalties, `predict` takes the last."""
    if hasattr(model, "offset_"):
        weights, intercept = model.coef_[:, -1], -float(model.offset_[-1])
        baseline = (model._baseline_models or [None])[-1]
    else:
        weights, intercept, baseline = model.coef_, 0.0, model._baseline_model
    score = score_of([Columns(columns).weighted(weights.tolist(), intercept)], "rank")
    if baseline is None:
        return Responses(score)
    hazard = baseline.cum_baseline_hazard_
    return Responses(cox_score(score, hazard.x, hazard.y, stepwise=True))


READERS: dict[str, Callable[[Any, list[Column]], Responses]] = {
    "LogisticRegression": _logistic_regression,
    "LogisticRegressionCV": _logistic_regression,
    "LinearDiscriminantAnalysis": _discriminant_analysis,
    "SGDClassifier": _sgd_classifier,
    "sksurv.linear_model.coxph.CoxPHSurvivalAnalysis": _cox,
    "sksurv.linear_model.coxnet.CoxnetSurvivalAnalysis": _cox,
    **dict.fromkeys(_WITHOUT_PROBABILITIES, lambda model, columns: Responses(None, _score(model, columns))),
    **dict.fromkeys(_REGRESSORS, _regressor),
}
