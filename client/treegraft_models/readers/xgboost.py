"""XGBoost's model, parsed from the JSON or UBJSON that `save_model` writes."""

import json
import math
from itertools import pairwise
from typing import Any

import numpy as np

from treegraft_models import steps
from treegraft_models.columns import Column, Columns, ColumnSplit, Node, splits_by_column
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


class XGBoost(Booster):
    """`wrapper` has the `missing` and `classes_` of the scikit-learn class, which only XGBoost 1 saved.

    With `sparse`, the model is given sparse matrices, in which it takes a zero for a missing value.
    A survival model ranks rows by their risk. With `quantity`, it predicts a time or a hazard ratio instead.
    """

    def __init__(self, model: Json, wrapper: Json, sparse: bool = False, quantity: bool = False) -> None:
        self.learner, self.version, self.sparse = model["learner"], list(model["version"]), sparse
        sizes, objective = self.learner["learner_model_param"], self.learner["objective"]["name"]
        link, outputs = link_of(objective, _LINKS), max(int(sizes["num_class"]), 1)
        if int(sizes.get("num_target", 1)) > 1 or (outputs > 1) != (link == "softmax"):
            raise unreadable("several targets", remedy="Fit a model for each.")
        self.base = _base(sizes["base_score"], objective, outputs)
        self.link = "exp" if quantity and link == "rank" else link
        self.sign = -1 if objective == "survival:aft" and not quantity else 1  # A longer time is less risk.
        self.width, self.names = int(sizes["num_feature"]), self.learner.get("feature_names") or None
        saved = self.learner["attributes"]
        self.attributes = (wrapper or json.loads(saved.get("scikit_learn", "{}"))) | saved
        self.missing = math.nan if (missing := self.attributes.get("missing")) is None else float(missing)
        self.classes = self.attributes.get("classes_", ())
        self.notes: list[Note] = []

    def score(self, columns: list[Column]) -> Score:
        booster = self.learner["gradient_booster"]
        if booster["name"] not in ("gbtree", "dart", "gblinear"):
            raise unreadable("the booster", booster["name"])
        read = self._linear if booster["name"] == "gblinear" else self._trees
        return read(booster, columns).linked("identity", self.sign)

    def _linear(self, booster: Json, columns: list[Column]) -> Score:
        if self.missing != 0 and not math.isnan(self.missing):
            raise unreadable(f"the booster gblinear with missing={self.missing:g}")
        table = _single(booster["model"]["weights"]).reshape(len(columns) + 1, len(self.base))
        table[-1] += self.base[0]  # XGBoost adds the first to every class.
        filled = Columns([steps.fill(column, 0) for column in columns])
        return score_of([filled.weighted(own[:-1], own[-1]) for own in table.T.tolist()])

    def _trees(self, booster: Json, columns: list[Column]) -> Score:
        forest = booster.get("gbtree", booster)["model"]
        used = forest["trees"][: _trees_used(forest, self.attributes, len(self.base))]
        if len(used) < len(forest["trees"]):
            self.notes.append(("early_stopping", {"used": len(used), "trees": len(forest["trees"])}))
        weights = _single(booster.get("weight_drop", forest.get("weight_drop", ()))).tolist()
        trees = [_nodes(tree, weights[index] if weights else 1.0) for index, tree in enumerate(used)]
        splits = splits_by_column(trees)
        seen = Columns([self._column(forest, place, one, splits[place]) for place, one in enumerate(columns)])
        outputs = (None if _width(tree) > 1 else int(forest["tree_info"][i]) for i, tree in enumerate(used))
        return Score(self.base, list(map(seen.tree, trees, outputs)))

    def _column(self, forest: Json, place: int, column: Column, splits: list[ColumnSplit]) -> Column:
        """The column as the trees see it."""
        assert column.input
        codes = {code for split in splits if isinstance(split.test, frozenset) for code in split.test}
        encodings, subject = forest.get("cats", {}).get("enc", ()), {"feature": column.input.name}
        if names := len(encodings) > place and _names(encodings[place], self.version):
            column = by_code(column, names, math.inf)
        elif codes or list(self.learner.get("feature_types", ()))[place : place + 1] == ["c"]:
            table = {code: code for code in range(max(codes, default=-1) + 1)}
            column = steps.encode(column, table, math.inf, None)
            if codes and self.names:  # It came from a data frame.
                self.notes.append(("categories_by_position", subject))
        elif math.isnan(self.missing) and not self.sparse and _only_ones(splits):
            self.notes.append(("zeros_were_missing", subject))
        # In a centred column, the raw number that becomes 0 needs its own splits, which multiply the trees'
        # size. They are skipped if no split sends missing values left, since then no training row had it.
        if self.sparse:
            centred = column.line is not None and column.at(0.0) != 0
            zeros = steps.number_missing(column, 0)
            skipped = centred and not any(split.missing_left for split in splits)
            column = steps.if_missing(column, zeros.at(None)) if skipped else zeros
        if math.isfinite(self.missing):
            column = steps.number_missing(column, self.missing)
        return steps.as_float32(column)


def _single(numbers: Any) -> Any:
    """Round to float32, in which XGBoost keeps them."""
    return np.asarray(numbers, np.float32).astype(float)


def _base(text: str, objective: str, outputs: int) -> list[float]:
    """The scores before any tree. Except for a softmax, the file has them after the link."""
    base: list[float] = _single([float(item) for item in text.strip("[]").split(",", outputs)]).tolist()
    if len(base) not in (1, outputs):
        raise ValueError("base_score does not fit the classes")
    if (link := _LINKS[objective]) == "logistic" and objective != "binary:logitraw":
        return [math.log(base[0] / (1 - base[0]))]
    return [math.log(base[0])] if link in ("exp", "rank") else base * (outputs // len(base))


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
