"""XGBoost's JSON and UBJSON, as `save_model` writes them."""

import json
import math
import re
import sys
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.formats.json import check_structure
from app.formats.limits import Budget, Limits
from app.formats.models import boosted
from app.formats.models.boosted import Json, Link, at, unreadable
from app.formats.models.ubjson import parse_ubjson
from core.notice import Notice, notice

_JSON = rb'(\xef\xbb\xbf)?\s*\{\s*("version"\s*:[\d\s,\[\]]*)?"learner"'
SIGNATURE = re.compile(rb"\{[iUIlL]\x00*\x07learner|" + _JSON)

_LINKS: dict[str, Link] = {
    **dict.fromkeys(("reg:squarederror", "reg:linear", "reg:squaredlogerror"), "identity"),
    **dict.fromkeys(("reg:pseudohubererror", "reg:absoluteerror"), "identity"),
    **dict.fromkeys(("reg:quantileerror", "reg:expectileerror"), "identity"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie", "survival:aft"), "exp"),
    **dict.fromkeys(("binary:logistic", "reg:logistic"), "logistic"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "softmax"),
}
_LEAF = -1


def read_xgboost(content: bytes, budget: Budget) -> tuple[Json, list[Notice]]:
    """The model's document, with warnings."""
    parse = _parse_json if re.match(_JSON, content) else parse_ubjson
    model = parse(content, budget.limits)
    learner = model["learner"]
    sizes, booster = learner["learner_model_param"], learner["gradient_booster"]
    objective = learner["objective"]["name"]
    if objective not in _LINKS:
        raise boosted.unreadable_objective("XGBoost", objective, _LINKS)
    link, outputs = _LINKS[objective], max(int(sizes["num_class"]), 1)
    if int(sizes.get("num_target", 1)) > 1 or (outputs > 1) != (link == "softmax"):
        raise unreadable("XGBoost", "several targets", "Fit a model for each.")
    budget.charge("classes", outputs)
    base = _base(sizes["base_score"], link, outputs)
    features = boosted.number_features(learner.get("feature_names"), int(sizes["num_feature"]), budget)

    # What the scikit-learn wrapper knew. XGBoost 1 saved it, and so does the client.
    wrapper = _parse_json(learner["attributes"].get("scikit_learn", "{}").encode(), budget.limits)
    missing = math.nan if wrapper.get("missing") is None else float(wrapper["missing"])
    warnings = []
    if booster["name"] == "gblinear":
        body = _linear(booster["model"]["weights"], features, base, missing, budget)
    elif booster["name"] in ("gbtree", "dart"):
        forest = booster.get("gbtree", booster)["model"]
        count = _trees_used(forest, wrapper | learner["attributes"], outputs)
        if count < len(forest["trees"]):
            warnings.append(notice("early_stopping", used=count, trees=len(forest["trees"])))
        weights = booster.get("weight_drop", forest.get("weight_drop", ()))
        reader = _TreeReader(
            features, _categories(learner, forest, model["version"], budget), missing, budget
        )
        features, trees = reader.features, forest["trees"][:count]
        scores = [None if _width(tree) > 1 else int(forest["tree_info"][i]) for i, tree in enumerate(trees)]
        nodes = [
            reader.read(tree, float(_single(weights[i])) if len(weights) else 1.0)
            for i, tree in enumerate(trees)
        ]
        body = boosted.summed(nodes, scores, base)
    else:
        raise unreadable("XGBoost", f"the booster {booster['name'][:60]!r}")
    document = boosted.document(features, link, outputs, "float32", body)
    if "classes" in document and len(wrapper.get("classes_", ())) == len(document["classes"]):
        document["classes"] = wrapper["classes_"]
    return document, warnings


def _parse_json(content: bytes, limits: Limits) -> Any:
    """Not strict, since XGBoost writes NaN."""
    check_structure(content, limits)
    return json.loads(content)


def _single(numbers: Any) -> NDArray[np.float32]:
    with np.errstate(all="ignore"):
        return np.asarray(numbers, np.float32)


def _base(text: str, link: Link, outputs: int) -> list[float]:
    """The scores before any tree. Except for a softmax, the file has them after the link."""
    base = [float(_single(float(item))) for item in text.strip("[]").split(",", outputs)]
    if len(base) not in (1, outputs):
        raise ValueError("base_score does not fit the classes")
    if link == "logistic":
        return [math.log(base[0] / (1 - base[0]))]
    return [math.log(base[0])] if link == "exp" else base * (outputs // len(base))


def _linear(weights: Any, features: list[Json], base: list[float], missing: float, budget: Budget) -> Json:
    if missing != 0 and not math.isnan(missing):
        raise unreadable("XGBoost", f"the booster gblinear with missing={missing:g}")
    budget.charge("cells", len(weights))
    table = _single(weights).astype(float).reshape(len(features) + 1, len(base))
    table[-1] += base[0]  # to every class, as XGBoost does
    *slopes, intercept = (table if len(base) > 2 else np.diff(table, prepend=0)[:, -1]).tolist()
    terms = [
        {"feature": feature["name"], "coefficient": slope, "missing": 0}
        for feature, slope in zip(features, slopes, strict=True)
    ]
    return {"linear": {"intercept": intercept, "terms": terms}}


def _trees_used(forest: Json, attributes: Json, outputs: int) -> int:
    """How many trees there are up to the best iteration."""
    count = len(forest["trees"])
    if attributes.get("best_iteration") is None:
        return count
    rounds = max(int(attributes["best_iteration"]), 0) + 1
    if len(starts := forest.get("iteration_indptr", ())):
        return int(starts[min(rounds, len(starts) - 1)])
    if parallel := forest["gbtree_model_param"].get("num_parallel_tree"):
        return rounds * outputs * int(parallel)
    if outputs > 1:  # before XGBoost 1.6. A round begins with its trees for the first class.
        return rounds * outputs * list(forest["tree_info"]).index(1)
    return int(attributes.get("best_ntree_limit", rounds))


def _width(tree: Json) -> int:
    """How many numbers a leaf holds."""
    return int(tree["tree_param"]["size_leaf_vector"])


def _categories(learner: Json, forest: Json, version: Any, budget: Budget) -> dict[int, dict[int, Any]]:
    """For each categorical column, its categories by their codes: names since XGBoost 3.1, else the codes."""
    largest = {column: -1 for column, kind in enumerate(learner.get("feature_types", ())) if kind == "c"}
    for tree in forest["trees"]:
        for node, codes in _code_sets(tree, budget).items():
            column = int(at(tree["split_indices"], node))
            largest[column] = max(largest.get(column, -1), *codes)
    named = {
        column: names
        for column, encoding in enumerate(forest.get("cats", {}).get("enc", ()))
        if (names := _names(encoding, version, budget))
    }
    for column in largest.keys() - named.keys():
        budget.charge("nodes", largest[column])
        named[column] = list(range(largest[column] + 1))
    return {column: dict(enumerate(names)) for column, names in named.items()}


def _names(encoding: Json, version: Any, budget: Budget) -> list[Any]:
    budget.charge("nodes", len(encoding["offsets" if "offsets" in encoding else "values"]))
    values = np.asarray(encoding["values"], np.int64)
    if "offsets" not in encoding:
        return list(values.tolist())
    text, ends = values.astype(np.uint8).tobytes(), list(map(int, encoding["offsets"]))
    if not text.isascii() and list(version) < [3, 4]:
        raise unreadable(
            "XGBoost",
            "names of categories that are not ASCII",
            "XGBoost before 3.4 saves them cut short. Fit it with a newer one, or rename those categories.",
        )
    if ends != sorted(ends) or min(ends, default=0) < 0:
        raise ValueError("the categories' offsets are out of order")
    return [text[start:end].decode() for start, end in pairwise(ends)]


def _code_sets(tree: Json, budget: Budget) -> dict[int, set[int]]:
    """The codes that go right at each categorical split."""
    parts = (tree.get(f"categories_{key}", ()) for key in ("nodes", "segments", "sizes"))
    sets = {}
    for node, start, size in zip(*parts, strict=True):
        codes = tree["categories"][int(start) : int(start) + int(size)]
        budget.charge("cells", len(codes) + 1)
        sets[int(node)] = set(map(int, codes))
    return sets


class _TreeReader:
    def __init__(
        self, features: list[Json], categories: dict[int, dict[int, Any]], missing: float, budget: Budget
    ) -> None:
        self.categories, self.missing, self.budget = categories, missing, budget
        gap = {"missing_value": missing} if math.isfinite(missing) else {}
        self.features = [
            boosted.as_category(feature, categories[column].values())
            if column in categories
            else feature | gap
            for column, feature in enumerate(features)
        ]

    def read(self, tree: Json, weight: float) -> list[Json]:
        """The nodes that the root reaches: pruning leaves others in the file."""
        size = len(tree["left_children"])
        self.budget.charge("nodes", max(size, 1))
        lefts, rights, columns, defaults = (
            np.asarray(tree[key], np.int64).reshape(size).tolist()
            for key in ("left_children", "right_children", "split_indices", "default_left")
        )
        conditions = _single(tree["split_conditions"]).reshape(size)
        with np.errstate(all="ignore"):  # XGBoost tests x < t
            below = np.nextafter(conditions, np.float32(-np.inf)).astype(float)
            values = (self._leaf_values(tree, conditions, rights).astype(float) * weight).tolist()
        thresholds = np.maximum(below, -sys.float_info.max).tolist()
        covers = _single(tree.get("sum_hessian", np.zeros(size)))[:size].clip(0).tolist()
        sets = _code_sets(tree, self.budget)

        nodes, order = [], [0]
        for node in order:
            if at(lefts, node) == _LEAF:
                nodes.append({"value": values[node], "cover": covers[node]})
                continue
            left, column, default = len(order), columns[node], bool(defaults[node])
            if left >= size:
                raise ValueError("a tree has a cycle")
            order += lefts[node], rights[node]
            feature = at(self.features, column)
            if node in sets:
                listed = self._listed(column, sets[node], default)
                nodes.append(boosted.split(feature, listed, left + 1, left, not default))
            else:
                nodes.append(boosted.split(feature, thresholds[node], left, left + 1, default))
        return nodes

    def _leaf_values(self, tree: Json, conditions: NDArray[np.float32], rights: list[int]) -> NDArray[Any]:
        """A value for each node, of which only the leaves' mean anything."""
        width = _width(tree)
        if width <= 1:
            return conditions
        self.budget.charge("cells", len(rights) * width)
        if "leaf_weights" not in tree:
            return _single(tree["base_weights"]).reshape(len(rights), width)
        # Since XGBoost 3.2, a leaf's right child is its row in a table of leaves.
        return _single(tree["leaf_weights"]).reshape(-1, width).take(rights, axis=0, mode="clip")

    def _listed(self, column: int, codes: set[int], default_left: bool) -> list[Any]:
        categories = self.categories[column]
        if self.missing in categories:  # that code is a gap
            codes = codes - {int(self.missing)} if default_left else codes | {int(self.missing)}
        return [categories[code] for code in sorted(codes)]
