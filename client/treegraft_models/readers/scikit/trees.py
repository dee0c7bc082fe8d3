"""scikit-learn's trees, forests and gradient boosting, as scores."""

import math
from collections.abc import Container, Set
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from treegraft_models.columns import Column, Columns, ColumnSplit, Node
from treegraft_models.documents import Json, Score, leaf
from treegraft_models.errors import ModelError, unreadable
from treegraft_models.readers.scikit.objects import EPSILON, Responses, class_name, version
from treegraft_models.readers.scikit.transformers import transform
from treegraft_models.steps import as_float32

CATEGORY_ENCODERS = ("_preprocessor", "_categorical_encoder")
"""The attributes in which a model keeps the encoder of its `categorical_features`."""

_NODE_FIELDS = {
    *("left_child", "right_child", "feature", "threshold", "missing_go_to_left"),
    *("split_kind", "left_cat_bitset", "impurity", "n_node_samples", "weighted_n_node_samples"),
}
_HISTOGRAM_NODE_FIELDS = {
    *("left", "right", "feature_idx", "num_threshold", "missing_go_to_left", "is_leaf", "value"),
    *("is_categorical", "bitset_idx", "count", "gain", "depth", "bin_threshold"),
}
_TREE_PARTS = {"nodes", "values", "max_depth", "node_count"}
_NUMERIC, _BITSET, _HASHED = range(3)  # the values of `split_kind`
_WORDS = 8  # in a bitset


@dataclass(frozen=True)
class _Bitset:
    """The category codes whose bits are set, in words of 32 bits."""

    words: tuple[int, ...]

    def __contains__(self, code: Any) -> bool:
        return bool(self.words[int(code) // 32] >> int(code) % 32 & 1)


@dataclass(frozen=True)
class _HashedSet:
    """An extra tree's random half of the category codes: those whose "lowbias32" hash is odd."""

    seed: int

    def __contains__(self, code: Any) -> bool:
        bits = self.seed ^ int(code)
        bits = (bits ^ bits >> 16) * 0x7FEB352D % 2**32
        bits = (bits ^ bits >> 15) * 0x846CA68B % 2**32
        return bool((bits ^ bits >> 16) & 1)


def _tree_state(estimator: Any) -> dict[str, Any]:
    """What a tree is saved as. Unlike its properties, that shows every field of its nodes."""
    tree = estimator.tree_
    return tree if isinstance(tree, dict) else dict(tree.__getstate__())


def _forest(model: Any, columns: list[Column]) -> Responses:
    """A forest, or a single tree."""
    if model.n_outputs_ != 1:
        raise ModelError(f"The {class_name(model)} predicts several labels at once. Fit it on one.")
    seen = Columns(list(map(as_float32, _encoded(model, columns, "categorical"))))
    alone, classifies = hasattr(model, "tree_"), class_name(model).endswith("Classifier")
    trees = [
        seen.tree(_nodes(estimator, classifies)) for estimator in ([model] if alone else model.estimators_)
    ]
    outputs = len(model.classes_) if classifies and len(model.classes_) > 2 else 1
    rows = _root_rows(model) if alone else getattr(model, "_n_samples", None)
    return Responses(Score([0.0] * outputs, trees, combine="mean", header={"rows": rows}))


def _gradient_boosting(model: Any, columns: list[Column]) -> Responses:
    if any(getattr(model, name, None) is not None for name in ("is_categorical_", *CATEGORY_ENCODERS)):
        raise unreadable("categorical features in a", class_name(model))
    stages, seen = model.estimators_.tolist(), Columns(list(map(as_float32, columns)))
    rate, outputs = float(model.learning_rate), len(stages[0])
    trees = [seen.tree(_nodes(tree, False, rate), k) for stage in stages for k, tree in enumerate(stage)]
    factor = 2.0 if model.loss == "exponential" else 1.0
    header = {"rows": _root_rows(stages[0][0]) if model.subsample == 1 else None}
    score = Score([start / factor for start in _initial_score(model, outputs)], trees, header=header)
    if class_name(model).endswith("Regressor"):
        _check_loss(model, ("squared_error", "absolute_error", "huber", "quantile"))
        return Responses(score)
    _check_loss(model, ("log_loss", "deviance", "exponential"))
    return Responses(score.linked("logistic" if outputs == 1 else "softmax", factor), score)


def _initial_score(model: Any, outputs: int) -> list[float]:
    """The constant that the `init` estimator predicts, before the link."""
    start = model.init_
    if start == "zero":
        return [0.0] * outputs
    if class_name(start) == "DummyRegressor":
        return [float(start.constant_.item())]
    if class_name(start) != "DummyClassifier" or start.strategy != "prior":
        raise unreadable("the `init` estimator", class_name(start), "Fit it with the default one.")
    shares = [min(max(share, EPSILON), 1 - EPSILON) for share in start.class_prior_.tolist()]
    if outputs == 1:
        return [math.log(shares[1] / (1 - shares[1]))]
    logs = [math.log(share) for share in shares]
    center = fmean(logs) if version(model) >= (1, 4) else 0.0
    return [log - center for log in logs]


def _histogram_boosting(model: Any, columns: list[Column]) -> Responses:
    columns = _encoded(model, columns, "encoder")
    if getattr(model, "_preprocessor", None) is not None:  # it moves the categorical columns first
        flags = model.is_categorical_.tolist()
        columns = [columns[i] for i in sorted(range(len(columns)), key=lambda i: not flags[i])]
    seen = Columns(columns)
    trees = [
        seen.tree(_histogram_nodes(tree), k) for stage in model._predictors for k, tree in enumerate(stage)
    ]
    base = model._baseline_prediction.ravel().tolist()
    rows = int(model._predictors[0][0].nodes["count"][0])
    score = Score(base, trees, header={"rows": rows})
    if class_name(model).endswith("Regressor"):
        _check_loss(model, ("squared_error", "absolute_error", "quantile", "poisson", "gamma"))
        return Responses(score.linked("exp") if model.loss in ("poisson", "gamma") else score)
    _check_loss(model, ("log_loss", "auto", "binary_crossentropy", "categorical_crossentropy"))
    return Responses(score.linked("logistic" if len(base) == 1 else "softmax"), score)


def _encoded(model: Any, columns: list[Column], encoder: str) -> list[Column]:
    """The columns, with those in `categorical_features` put through the model's own encoder."""
    flags, inner = getattr(model, "is_categorical_", None), getattr(model, "_preprocessor", None)
    if flags is None and inner is None:
        return columns
    steps = [(name, step) for name, step, _ in getattr(inner, "transformers_", ()) if name == encoder]
    if flags is None or not steps:
        raise ModelError(
            f"The {class_name(model)} has categorical features, but no list of their categories. Send the "
            "whole forest if it is a tree of one; otherwise fit it again with scikit-learn 1.4 or later."
        )
    marked = list(zip(columns, flags.tolist(), strict=True))
    codes = iter(transform(steps, [column for column, flag in marked if flag])[0])
    return [next(codes, column) if flag else column for column, flag in marked]


def _nodes(estimator: Any, classifies: bool, rate: float = 1.0) -> list[Node]:
    state = _tree_state(estimator)
    if unknown := state.keys() - _TREE_PARTS:
        raise unreadable("a tree with the unknown attribute", min(unknown))
    fields = _node_fields(state["nodes"], _NODE_FIELDS)
    # Before version 1.3 a tree has no direction for missing values, and before 1.10 no categories.
    missing, kinds = fields.get("missing_go_to_left"), fields.get("split_kind")
    values = (state["values"][:, 0] * rate).tolist()

    def test(node: int) -> float | Container[float]:
        if kinds is None or kinds[node] == _NUMERIC:
            return float(fields["threshold"][node])
        if kinds[node] not in (_BITSET, _HASHED):
            raise unreadable("a tree with the unknown split_kind", kinds[node])
        words = state["nodes"]["left_cat_bitset"][node][:_WORDS].tolist()
        return _Bitset(tuple(words)) if kinds[node] == _BITSET else _HashedSet(words[0])

    def read_leaf(node: int) -> Json:
        cover = fields["weighted_n_node_samples"][node]
        if not classifies:
            return leaf(values[node], cover)
        # A classifier's leaf holds shares since version 1.4, and counts before it.
        total = sum(values[node]) or 1
        counts = (value / total * cover for value in values[node])
        return {"counts": [round(n) if abs(n - round(n)) <= 1e-12 * n else n for n in counts]}

    links = zip(fields["feature"], fields["left_child"], fields["right_child"], strict=True)
    return [
        ColumnSplit(column, test(node), None if missing is None else bool(missing[node]), left, right)
        if left >= 0
        else read_leaf(node)
        for node, (column, left, right) in enumerate(links)
    ]


def _histogram_nodes(predictor: Any) -> list[Node]:
    fields = _node_fields(predictor.nodes, _HISTOGRAM_NODE_FIELDS)

    def describe(node: int) -> Node:
        if fields["is_leaf"][node]:
            return leaf([fields["value"][node]], fields["count"][node])
        test = fields["num_threshold"][node]
        if fields["is_categorical"][node]:
            test = _Bitset(
                tuple(predictor.raw_left_cat_bitsets[fields["bitset_idx"][node]][:_WORDS].tolist())
            )
        column, missing_left = fields["feature_idx"][node], bool(fields["missing_go_to_left"][node])
        return ColumnSplit(column, test, missing_left, fields["left"][node], fields["right"][node])

    return [describe(node) for node in range(len(predictor.nodes))]


def _node_fields(nodes: Any, known: Set[str]) -> dict[str, list[Any]]:
    """The fields that hold one number for each node. One that is not known, and is in use, is refused."""
    names = nodes.dtype.names
    for name in names:
        if name not in known and nodes[name].any():
            raise unreadable("a tree with the unknown node field", name)
    return {name: nodes[name].tolist() for name in names if name in known and nodes[name].ndim == 1}


def _root_rows(estimator: Any) -> int:
    return int(_tree_state(estimator)["nodes"]["n_node_samples"][0])


def _check_loss(model: Any, known: tuple[str, ...]) -> None:
    if model.loss not in known:
        raise unreadable("the loss", model.loss if isinstance(model.loss, str) else class_name(model.loss))


_FAMILIES = dict.fromkeys(("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees"), _forest)
_FAMILIES |= {"GradientBoosting": _gradient_boosting, "HistGradientBoosting": _histogram_boosting}
READERS = {name + task: reader for name, reader in _FAMILIES.items() for task in ("Classifier", "Regressor")}
