"""Which columns each of scikit-learn's feature selectors keeps.

A selector saves its scores and not its choice, so the choice is made again here, by the same rules.
"""

import math
import sys
from statistics import fmean, median
from typing import Any

from treegraft_models.errors import ModelError
from treegraft_models.readers.scikit.linear import coefficients
from treegraft_models.readers.scikit.objects import StandIn, class_name

_UNIVARIATE = {
    "SelectKBest": ("k_best", "k"),
    "SelectPercentile": ("percentile", "percentile"),
    "SelectFpr": ("fpr", "alpha"),
    "SelectFdr": ("fdr", "alpha"),
    "SelectFwe": ("fwe", "alpha"),
}
SELECTORS = (
    *("VarianceThreshold", "GenericUnivariateSelect", "SelectFromModel"),
    *("RFE", "RFECV", "SequentialFeatureSelector", *_UNIVARIATE),
)


def selected(step: Any, width: int) -> list[int]:
    """The positions of those of `width` columns that the selector keeps, in order."""
    kind = class_name(step)
    if not isinstance(step, StandIn):
        return [int(index) for index in step.get_support(indices=True)]
    saved: Any = step
    if kind in _UNIVARIATE:
        mode, parameter = _UNIVARIATE[kind]
        return sorted(_univariate(saved, mode, getattr(saved, parameter)))
    if kind == "GenericUnivariateSelect":
        return sorted(_univariate(saved, saved.mode, saved.param))
    if kind == "SelectFromModel":
        return sorted(_from_model(saved, width))
    return _positions(saved.variances_ > saved.threshold if kind == "VarianceThreshold" else saved.support_)


def _positions(mask: Any) -> list[int]:
    return list(mask.nonzero()[0].tolist())


def _univariate(step: Any, mode: str, parameter: Any) -> list[int]:
    if mode in ("fpr", "fwe"):
        return _positions(step.pvalues_ < parameter / (len(step.pvalues_) if mode == "fwe" else 1))
    if mode == "fdr":
        rising = sorted(p for p in step.pvalues_.tolist() if not math.isnan(p))
        passed = [p for rank, p in enumerate(rising, 1) if p <= parameter / len(step.pvalues_) * rank]
        return _positions(step.pvalues_ <= max(passed, default=-1))

    scores = [-sys.float_info.max if math.isnan(score) else score for score in step.scores_.tolist()]
    order = sorted(range(len(scores)), key=scores.__getitem__)
    if parameter == 0:
        return []
    if mode == "k_best":
        return order if parameter == "all" else order[-parameter:]
    if parameter == 100:
        return order
    place = (len(scores) - 1) * ((100 - parameter) / 100)
    below, above = scores[order[math.floor(place)]], scores[order[math.ceil(place)]]
    threshold = below + (above - below) * (place % 1)
    kept = [index for index, score in enumerate(scores) if score > threshold]
    ties = [index for index, score in enumerate(scores) if score == threshold]
    return kept + ties[: int(len(scores) * parameter / 100) - len(kept)]


def _from_model(step: Any, width: int) -> list[int]:
    model = getattr(step, "estimator_", step.estimator)
    if step.importance_getter != "auto":
        raise _client_only("has an importance_getter")
    scores, threshold = _importances(model, step.norm_order, width), step.threshold
    if threshold is None:
        ratio = getattr(model, "l1_ratio_", getattr(model, "l1_ratio", None))
        kind = class_name(model)
        pure: Any = kind.startswith(("ElasticNet", "LogisticRegression")) and ratio is not None and ratio == 1
        lasso = "Lasso" in kind or getattr(model, "penalty", None) == "l1"
        threshold = 1e-5 if lasso or (pure.all() if hasattr(pure, "all") else pure) else "mean"
    if isinstance(threshold, str):
        factor, _, average = threshold.rpartition("*")
        threshold = float(factor or 1) * (median(scores) if average.strip() == "median" else fmean(scores))
    best = sorted(range(len(scores)), key=lambda index: -scores[index])
    return [i for i in best[: getattr(step, "max_features_", step.max_features)] if scores[i] >= threshold]


def _importances(model: Any, order: float, width: int) -> list[float]:
    """The norms of a linear model's weights, or the mean decreases in impurity of a tree or forest."""
    if hasattr(model, "coef_"):
        sizes = [[abs(weight) for weight in weights] for weights in zip(*coefficients(model), strict=True)]
        return [max(own) if order == math.inf else sum(w**order for w in own) ** (1 / order) for own in sizes]
    if not class_name(model).startswith(("DecisionTree", "ExtraTree", "RandomForest")):
        raise _client_only(f"takes its importances from a {class_name(model)}")
    totals = dict.fromkeys(range(width), 0.0)
    for tree in getattr(model, "estimators_", [model]):
        nodes = tree.tree_["nodes"]
        impurity, splits = nodes["impurity"] * nodes["weighted_n_node_samples"], nodes["left_child"] >= 0
        gains = (impurity - impurity[nodes["left_child"]] - impurity[nodes["right_child"]])[splits]
        for column, gain in zip(nodes["feature"][splits].tolist(), gains / (gains.sum() or 1), strict=True):
            totals[column] += float(gain)
    whole = sum(totals.values()) or 1
    return [total / whole for total in totals.values()]


def _client_only(why: str) -> ModelError:
    return ModelError(
        f"The SelectFromModel {why}, so a file does not tell which columns it keeps. "
        "Send the fitted model through the client."
    )
