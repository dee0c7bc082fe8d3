"""XGBoost's model, parsed from the JSON or UBJSON that `save_model` writes."""

import json
import math
from collections import defaultdict
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from treegraft_models import steps
from treegraft_models.columns import Column, Columns, ColumnSplit, Node
from treegraft_models.documents import Json, Note, Score, leaf
from treegraft_models.errors import unreadable
from treegraft_models.readers.boosters import Booster, at, by_code, link_of
from treegraft_models.scores import score_of

_LINKS = {
    **dict.fromkeys(("reg:squarederror", "reg:linear", "reg:squaredlogerror"), "identity"),
    **dict.fromkeys(("reg:pseudohubererror", "reg:absoluteerror"), "identity"),
    **dict.fromkeys(("reg:quantileerror", "reg:expectileerror"), "identity"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), "exp"),
    **dict.fromkeys(("survival:cox", "survival:aft"), "rank"),
    **dict.fromkeys(("binary:logistic", "binary:logitraw", "reg:logistic"), "logistic"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "softmax"),
}
_LEAF = -1


def read_xgboost(
    model: Json, wrapper: Json | None = None, sparse: bool = False, quantity: bool = False
) -> Booster:
    """`wrapper` has the `missing` and `classes_` of the scikit-learn class, which only XGBoost 1 saved.

    With `sparse`, the model is given sparse matrices, in which it takes a zero for a missing value.
    A survival model ranks rows by their risk. With `quantity`, it predicts a time or a hazard ratio instead.
    """
    learner = model["learner"]
    sizes, booster = learner["learner_model_param"], learner["gradient_booster"]
    objective = learner["objective"]["name"]
    link, outputs = link_of(objective, _LINKS), max(int(sizes["num_class"]), 1)
    if int(sizes.get("num_target", 1)) > 1 or (outputs > 1) != (link == "softmax"):
        raise unreadable("several targets", remedy="Fit a model for each.")
    base = _base(sizes["base_score"], "identity" if objective == "binary:logitraw" else link, outputs)
    wrapper = wrapper or json.loads(learner["attributes"].get("scikit_learn", "{}"))
    missing = math.nan if wrapper.get("missing") is None else float(wrapper["missing"])
    names, notes = learner.get("feature_names") or None, list[Note]()

    if booster["name"] == "gblinear":
        if missing != 0 and not math.isnan(missing):
            raise unreadable(f"the booster gblinear with missing={missing:g}")
        score = partial(_linear, booster["model"]["weights"], base)
    elif booster["name"] in ("gbtree", "dart"):
        forest = _Forest(model, wrapper, outputs, notes)
        score = partial(forest.score, base, missing, sparse)
    else:
        raise unreadable("the booster", booster["name"])
    link = "exp" if quantity and link == "rank" else link
    sign = -1 if (objective, link) == ("survival:aft", "rank") else 1  # A longer time is a lower risk.
    labels = wrapper.get("classes_", ())

    def signed(columns: list[Column]) -> Score:
        return score(columns).linked("identity", sign)

    return Booster(int(sizes["num_feature"]), names, signed, link, outputs, labels, notes)


def _single(numbers: Any) -> Any:
    """Round to float32, in which XGBoost keeps them."""
    return np.asarray(numbers, np.float32).astype(float)


def _base(text: str, link: str, outputs: int) -> list[float]:
    """The scores before any tree. Except for a softmax, the file has them after the link."""
    base: list[float] = _single([float(item) for item in text.strip("[]").split(",", outputs)]).tolist()
    if len(base) not in (1, outputs):
        raise ValueError("base_score does not fit the classes")
    if link == "logistic":
        return [math.log(base[0] / (1 - base[0]))]
    return [math.log(base[0])] if link in ("exp", "rank") else base * (outputs // len(base))


def _linear(weights: Any, base: list[float], columns: list[Column]) -> Score:
    table = _single(weights).reshape(len(columns) + 1, len(base))
    table[-1] += base[0]  # XGBoost adds the first to every class.
    filled = Columns([steps.fill(column, 0) for column in columns])
    return score_of([filled.weighted(own[:-1], own[-1]) for own in table.T.tolist()])


class _Forest:
    def __init__(self, model: Json, wrapper: Json, outputs: int, notes: list[Note]) -> None:
        self.learner, self.version, self.notes = model["learner"], list(model["version"]), notes
        booster = self.learner["gradient_booster"]
        self.forest = forest = booster.get("gbtree", booster)["model"]
        count = _trees_used(forest, wrapper | self.learner["attributes"], outputs)
        if count < len(forest["trees"]):
            notes.append(("early_stopping", {"used": count, "trees": len(forest["trees"])}))
        weights = _single(booster.get("weight_drop", forest.get("weight_drop", ()))).tolist()
        self.trees = [
            _nodes(tree, weights[index] if weights else 1.0)
            for index, tree in enumerate(forest["trees"][:count])
        ]
        self.splits: defaultdict[int, list[ColumnSplit]] = defaultdict(list)
        for split in (node for tree in self.trees for node in tree if isinstance(node, ColumnSplit)):
            self.splits[split.column].append(split)

    def score(self, base: list[float], missing: float, sparse: bool, columns: list[Column]) -> Score:
        seen = Columns([self._column(place, one, missing, sparse) for place, one in enumerate(columns)])
        trees = [
            seen.tree(nodes, None if _width(tree) > 1 else int(self.forest["tree_info"][index]))
            for index, (nodes, tree) in enumerate(zip(self.trees, self.forest["trees"], strict=False))
        ]
        return Score(base, trees)

    def _column(self, place: int, column: Column, missing: float, sparse: bool) -> Column:
        """The column as the trees see it."""
        assert column.input
        splits, subject = self.splits[place], {"feature": column.input.name}
        codes = {code for split in splits if isinstance(split.test, frozenset) for code in split.test}
        encodings = self.forest.get("cats", {}).get("enc", ())
        if names := len(encodings) > place and _names(encodings[place], self.version):
            column = by_code(column, names, math.inf)
        elif codes or list(self.learner.get("feature_types", ()))[place : place + 1] == ["c"]:
            table = {code: code for code in range(max(codes, default=-1) + 1)}
            column = steps.encode(column, table, math.inf, None)
            if codes and self.learner.get("feature_names"):  # It came from a data frame.
                self.notes.append(("categories_by_position", subject))
        elif math.isnan(missing) and not sparse and _only_ones(splits):
            self.notes.append(("zeros_were_missing", subject))
        # One raw number is centred to exactly 0, and setting it apart multiplies the trees' size. That is
        # spared if no split has learnt a direction for missing values, since then no training row had it.
        if sparse:
            centred = column.line is not None and column.at(0.0) != 0
            zeros = steps.number_missing(column, 0)
            spared = centred and not any(split.missing_left for split in splits)
            column = steps.if_missing(column, zeros.at(None)) if spared else zeros
        return steps.as_float32(steps.number_missing(column, missing) if math.isfinite(missing) else column)


def _only_ones(splits: list[ColumnSplit]) -> bool:
    """Whether the column was only ever 1 or missing, as a dummy is in a sparse matrix.

    To separate present values from missing ones, XGBoost splits at v ± (|v| + a little), from the extreme v.
    """
    ends = [split.test for split in splits if isinstance(split.test, float)]
    return bool(ends) and all(5e-7 < end - 2 < 2e-5 or 5e-7 < -end < 2e-5 for end in ends)


def _trees_used(forest: Json, attributes: Json, outputs: int) -> int:
    """How many trees there are up to the best iteration."""
    if attributes.get("best_iteration") is None:
        return len(forest["trees"])
    rounds = max(int(attributes["best_iteration"]), 0) + 1
    if len(starts := forest.get("iteration_indptr", ())):
        return int(starts[min(rounds, len(starts) - 1)])
    if parallel := forest["gbtree_model_param"].get("num_parallel_tree"):
        return rounds * outputs * int(parallel)
    if outputs > 1:  # Before XGBoost 1.6. A round begins with its trees for the first class.
        return rounds * outputs * list(forest["tree_info"]).index(1)
    return int(attributes.get("best_ntree_limit", rounds))


def _width(tree: Json) -> int:
    """How many numbers a leaf holds."""
    return int(tree["tree_param"]["size_leaf_vector"])


def _names(encoding: Json, version: list[int]) -> list[Any]:
    """A column's categories, which XGBoost saves since 3.1."""
    values = np.asarray(encoding["values"], np.int64)
    if "offsets" not in encoding:
        return list(values.tolist())
    text, ends = values.astype(np.uint8).tobytes(), list(map(int, encoding["offsets"]))
    if not text.isascii() and version < [3, 4]:
        raise unreadable(
            "names of categories that are not ASCII",
            remedy="XGBoost before 3.4 saves them cut short. Fit it with a newer one, or rename them.",
        )
    if ends != sorted(ends) or min(ends, default=0) < 0:
        raise ValueError("the categories' offsets are out of order")
    return [text[start:end].decode() for start, end in pairwise(ends)]


def _nodes(tree: Json, weight: float) -> list[Node]:
    """The nodes that the root reaches: pruning leaves others in the file."""
    size = len(tree["left_children"])
    lefts, rights, columns, defaults = (
        np.asarray(tree[key], np.int64).reshape(size).tolist()
        for key in ("left_children", "right_children", "split_indices", "default_left")
    )
    conditions = np.asarray(tree["split_conditions"], np.float32).reshape(size)
    thresholds = np.nextafter(conditions, np.float32(-np.inf)).tolist()  # XGBoost tests x < t.
    values = (_leaf_values(tree, conditions, rights) * weight).tolist()
    covers = _single(tree.get("sum_hessian", np.zeros(size)))[:size].clip(0).tolist()
    parts = (map(int, tree.get(f"categories_{key}", ())) for key in ("nodes", "segments", "sizes"))
    going_right = {
        node: frozenset(map(int, tree["categories"][start : start + count]))
        for node, start, count in zip(*parts, strict=True)
    }

    nodes: list[Node] = []
    order = [0]
    for node in order:
        if at(lefts, node) == _LEAF:
            nodes.append(leaf(values[node], covers[node]))
            continue
        left, default = len(order), bool(defaults[node])
        if left >= size:
            raise ValueError("a tree has a cycle")
        order += lefts[node], rights[node]
        if node in going_right:
            nodes.append(ColumnSplit(columns[node], going_right[node], not default, left + 1, left))
        else:
            nodes.append(ColumnSplit(columns[node], thresholds[node], default, left, left + 1))
    return nodes


def _leaf_values(tree: Json, conditions: Any, rights: list[int]) -> Any:
    """A row of values for each node, of which only the leaves' mean anything."""
    width = _width(tree)
    if width <= 1:
        return _single(conditions)[:, None]
    if "leaf_weights" not in tree:
        return _single(tree["base_weights"]).reshape(len(rights), width)
    # Since XGBoost 3.2, a leaf's right child is its row in a table of leaves.
    return _single(tree["leaf_weights"]).reshape(-1, width).take(rights, axis=0, mode="clip")
