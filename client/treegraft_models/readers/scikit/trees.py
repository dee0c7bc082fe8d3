"""scikit-learn's trees, forests and gradient boosting, as scores."""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np

from treegraft_models.columns import Column, Columns, ColumnSplit, Node
from treegraft_models.documents import Json, Score, leaf
from treegraft_models.errors import ModelError, unreadable
from treegraft_models.readers.boosters import set_bits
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
_BITSET, _HASHED = 1, 2  # The values of `split_kind`, which is 0 for a threshold.
_LOSSES = {
    **dict.fromkeys(("squared_error", "absolute_error", "huber", "quantile"), "identity"),
    **dict.fromkeys(("poisson", "gamma"), "exp"),
    **dict.fromkeys(("log_loss", "deviance", "exponential", "auto"), "logistic"),
    **dict.fromkeys(("binary_crossentropy", "categorical_crossentropy"), "logistic"),
}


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
    """The tree's saved state. Unlike its properties, this has every field of its nodes."""
    tree = estimator.tree_
    return tree if isinstance(tree, dict) else dict(tree.__getstate__())


def _forest(model: Any, columns: list[Column]) -> Responses:
    """A forest, or a single tree."""
    if model.n_outputs_ != 1:
        raise ModelError(f"The {class_name(model)} predicts several labels at once. Fit it on one.")
    seen = Columns(list(map(as_float32, _encoded(model, columns, "categorical"))))
    alone, classifies = hasattr(model, "tree_"), class_name(model).endswith("Classifier")
    trees = [seen.tree(_nodes(tree, classifies)) for tree in ([model] if alone else model.estimators_)]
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
    base = (_initial_score(model, outputs) / factor).tolist()
    return _boosted(model, Score(base, trees, header=header), factor)


def _boosted(model: Any, score: Score, factor: float = 1.0) -> Responses:
    """Apply the link of the model's loss."""
    if (link := _LOSSES.get(model.loss)) is None:
        raise unreadable("the loss", model.loss if isinstance(model.loss, str) else class_name(model.loss))
    return Responses(score.linked("softmax" if len(score.base) > 1 else link, factor), score)


def _initial_score(model: Any, outputs: int) -> Any:
    """The constant that the `init` estimator predicts, before the link."""
    start = model.init_
    if start == "zero":
        return np.zeros(outputs)
    if class_name(start) == "DummyRegressor":
        return start.constant_.ravel()
    if class_name(start) != "DummyClassifier" or start.strategy != "prior":
        raise unreadable("the `init` estimator", class_name(start), "Fit it with the default one.")
    logs = np.log(start.class_prior_.clip(EPSILON, 1 - EPSILON))
    if outputs == 1:
        return logs[1:] - logs[0]
    return logs - logs.mean() if version(model) >= (1, 4) else logs


def _histogram_boosting(model: Any, columns: list[Column]) -> Responses:
    columns = _encoded(model, columns, "encoder")
    if getattr(model, "_preprocessor", None) is not None:  # it moves the categorical columns first
        flags = model.is_categorical_.tolist()
        columns = [columns[i] for i in sorted(range(len(columns)), key=lambda i: not flags[i])]
    seen, stages = Columns(columns), model._predictors
    trees = [seen.tree(_histogram_nodes(tree), k) for stage in stages for k, tree in enumerate(stage)]
    header = {"rows": int(stages[0][0].nodes["count"][0])}
    return _boosted(model, Score(model._baseline_prediction.ravel().tolist(), trees, header=header))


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
    nodes = _known(state["nodes"], _NODE_FIELDS)
    is_leaf, fields = nodes["left_child"] < 0, nodes.dtype.names
    splits = nodes[~is_leaf]
    values, covers = state["values"][is_leaf, 0], nodes["weighted_n_node_samples"][is_leaf]
    leaves: Iterator[Json] = map(leaf, (values * rate).tolist(), covers.tolist())
    if classifies:  # A leaf holds shares since version 1.4, and counts before it.
        counts = np.nan_to_num(values / values.sum(axis=1, keepdims=True)) * covers[:, None]
        is_whole = np.allclose(counts, counts.round(), rtol=1e-12, atol=0)
        leaves = ({"counts": row} for row in (counts.round().astype(int) if is_whole else counts).tolist())

    # Before version 1.3 a tree has no direction for missing values, and before 1.10 no categories.
    tests = splits["threshold"].tolist()
    for place in np.flatnonzero(splits["split_kind"]) if "split_kind" in fields else ():
        if (kind := int(splits["split_kind"][place])) not in (_BITSET, _HASHED):
            raise unreadable("a tree with the unknown split_kind", kind)
        words = splits["left_cat_bitset"][place]
        tests[place] = set_bits(words) if kind == _BITSET else _HashedSet(int(words[0]))
    missing = (splits["missing_go_to_left"] > 0).tolist() if "missing_go_to_left" in fields else repeat(None)
    columns, lefts, rights = (splits[key].tolist() for key in ("feature", "left_child", "right_child"))
    written = map(ColumnSplit, columns, tests, missing, lefts, rights)
    return [next(leaves) if flag else next(written) for flag in is_leaf.tolist()]


def _histogram_nodes(predictor: Any) -> list[Node]:
    def read(node: Json) -> Node:
        if node["is_leaf"]:
            return leaf([node["value"]], node["count"])
        bitsets = predictor.raw_left_cat_bitsets
        test = set_bits(bitsets[node["bitset_idx"]]) if node["is_categorical"] else node["num_threshold"]
        return ColumnSplit(
            node["feature_idx"], test, node["missing_go_to_left"] > 0, node["left"], node["right"]
        )

    nodes = _known(predictor.nodes, _HISTOGRAM_NODE_FIELDS)
    return [read(dict(zip(nodes.dtype.names, row, strict=True))) for row in nodes.tolist()]


def _known(nodes: Any, fields: Set[str]) -> Any:
    """Refuse nodes that use a field from a later version of scikit-learn."""
    if unknown := [name for name in nodes.dtype.names if name not in fields and nodes[name].any()]:
        raise unreadable("a tree with the unknown node field", unknown[0])
    return nodes


def _root_rows(estimator: Any) -> int:
    return int(_tree_state(estimator)["nodes"]["n_node_samples"][0])


_FAMILIES = dict.fromkeys(("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees"), _forest)
_FAMILIES |= {"GradientBoosting": _gradient_boosting, "HistGradientBoosting": _histogram_boosting}
READERS = {name + task: reader for name, reader in _FAMILIES.items() for task in ("Classifier", "Regressor")}
