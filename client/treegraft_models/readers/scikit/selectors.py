"""Which columns each of scikit-learn's feature selectors keeps.

A selector saves its scores and not its choice, so for a file the choice is made again, by the same rules.
"""

from typing import Any

import numpy as np

from treegraft_models.errors import ModelError
from treegraft_models.floats import LARGEST
from treegraft_models.readers.scikit.linear import coefficients
from treegraft_models.readers.scikit.objects import StandIn, class_name

_UNIVARIATE = {
    "SelectKBest": ("k_best", "k"),
    "SelectPercentile": ("percentile", "percentile"),
    "SelectFpr": ("fpr", "alpha"),
    "SelectFdr": ("fdr", "alpha"),
    "SelectFwe": ("fwe", "alpha"),
    "GenericUnivariateSelect": (None, "param"),
}
SELECTORS = (
    "VarianceThreshold",
    "SelectFromModel",
    "RFE",
    "RFECV",
    "SequentialFeatureSelector",
    *_UNIVARIATE,
)


def support(step: Any, width: int) -> Any:
    """Whether the selector keeps each of `width` columns."""
    kind, is_saved = class_name(step), isinstance(step, StandIn)
    if not is_saved:
        return step.get_support()
    if kind in _UNIVARIATE:
        mode, parameter = _UNIVARIATE[kind]
        return _univariate(step, mode or step.mode, getattr(step, parameter), width)
    if kind == "SelectFromModel":
        return _from_model(step, width)
    return step.variances_ > step.threshold if kind == "VarianceThreshold" else step.support_


def _univariate(step: Any, mode: str, parameter: Any, width: int) -> Any:
    if mode in ("fpr", "fwe"):
        return step.pvalues_ < parameter / (width if mode == "fwe" else 1)
    if mode == "fdr":
        rising = np.sort(step.pvalues_)
        return step.pvalues_ <= rising[rising <= parameter / width * np.arange(1, width + 1)].max(initial=-1)
    scores = np.where(np.isnan(step.scores_), -LARGEST, step.scores_)
    if mode == "k_best":
        return scores.argsort(kind="stable").argsort() >= (0 if parameter == "all" else width - parameter)
    threshold = np.percentile(scores, 100 - parameter)
    kept, ties = scores > threshold, scores == threshold
    return kept | (ties & (ties.cumsum() <= int(width * parameter / 100) - kept.sum()))


def _from_model(step: Any, width: int) -> Any:
    model, threshold = getattr(step, "estimator_", step.estimator), step.threshold
    kind = class_name(model)
    if step.importance_getter == "auto" and hasattr(model, "coef_"):
        scores = np.linalg.norm(coefficients(model), step.norm_order, axis=0)
    elif step.importance_getter == "auto" and kind.startswith(("DecisionTree", "ExtraTree", "RandomForest")):
        scores = _impurity_decreases(model, width)
    else:
        raise ModelError(
            f"The file does not tell which columns a SelectFromModel keeps with a {kind}, or with an "
            "importance_getter. Send the fitted model through the client."
        )
    if threshold is None:
        ratio = getattr(model, "l1_ratio_", getattr(model, "l1_ratio", None))
        is_lasso = kind.startswith(("ElasticNet", "LogisticRegression")) and np.all(ratio == 1)
        threshold = 1e-5 if is_lasso or "Lasso" in kind or getattr(model, "penalty", None) == "l1" else "mean"
    if isinstance(threshold, str):
        factor, _, average = threshold.rpartition("*")
        threshold = float(factor or 1) * (np.median(scores) if average.strip() == "median" else scores.mean())
    most = getattr(step, "max_features_", step.max_features)
    ranks = (-scores).argsort(kind="stable").argsort()
    return (scores >= threshold) & (ranks < (width if most is None else most))


def _impurity_decreases(model: Any, width: int) -> Any:
    totals = np.zeros(width)
    for tree in getattr(model, "estimators_", [model]):
        nodes = tree.tree_["nodes"]
        impurity, splits = nodes["impurity"] * nodes["weighted_n_node_samples"], nodes["left_child"] >= 0
        gains = (impurity - impurity[nodes["left_child"]] - impurity[nodes["right_child"]])[splits]
        np.add.at(totals, nodes["feature"][splits], gains / (gains.sum() or 1))
    return totals / (totals.sum() or 1)
