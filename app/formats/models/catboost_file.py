"""CatBoost's JSON, as `save_model(path, format="json")` writes it."""

import re
from typing import Any

import numpy as np

from app.formats.json import parse_json
from app.formats.limits import Budget
from app.formats.models import boosted
from app.formats.models.boosted import Json, Link, at, unreadable
from core.notice import Notice, notice

SIGNATURE = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"(ctr_data|features_info|model_info|oblivious_trees)"')

_LINKS: dict[str, Link] = {
    **dict.fromkeys(("RMSE", "MAE", "MAPE", "Quantile", "Expectile", "Huber", "Lq", "LogCosh"), "identity"),
    **dict.fromkeys(("Poisson", "Tweedie"), "exp"),
    **dict.fromkeys(("Logloss", "CrossEntropy", "Focal", "MultiClassOneVsAll"), "logistic"),
    "MultiClass": "softmax",
}


def read_catboost(content: bytes, budget: Budget) -> tuple[Json, list[Notice]]:
    """The model's document, with warnings."""
    model = parse_json(content, budget.limits)
    info = model["model_info"] or {}
    objective = info.get("params", {}).get("loss_function", {}).get("type", "unstated")
    if objective not in _LINKS:
        raise boosted.unreadable_objective("CatBoost", objective, _LINKS)
    classes = _classes(info)
    outputs = len(classes) if objective.startswith("MultiClass") else 1
    budget.charge("classes", outputs)
    if objective == "MultiClassOneVsAll" and outputs == 2:
        raise unreadable("CatBoost", "MultiClassOneVsAll on two classes", "Fit it with Logloss.")

    scale, bias = model.get("scale_and_bias", (1, 0))
    base = np.broadcast_to(np.array(bias or 0, float), outputs).tolist()
    reader = _TreeReader(model["features_info"], outputs, float(scale), budget)
    if "oblivious_trees" in model:
        trees = [reader.oblivious(tree) for tree in model["oblivious_trees"]]
    else:
        trees = [reader.nested(tree) for tree in model["trees"]]
    body = boosted.summed(trees, [None] * len(trees), base)
    document = boosted.document(reader.features, _LINKS[objective], outputs, "float32", body)
    if classes and "classes" in document:
        document["classes"] = classes
    return document, [notice("one_against_rest")] if objective == "MultiClassOneVsAll" else []


def _classes(info: Json) -> list[Any]:
    """The label of each score. A class that was declared, but had no rows, has no score."""
    labels = info.get("class_params") or info.get("multiclass_params") or {}
    names, places = labels.get("class_names"), labels.get("class_to_label", ())
    return [at(names, int(place)) if names else int(place) for place in places]


class _TreeReader:
    def __init__(self, info: Json, outputs: int, scale: float, budget: Budget) -> None:
        self.outputs, self.scale, self.budget = outputs, scale, budget
        if others := sorted(key for key in ("text_features", "embedding_features") if info.get(key)):
            raise unreadable("CatBoost", others[0])
        self.numbers, self.categorical = info.get("float_features", []), info.get("categorical_features", [])
        inputs = sorted(self.numbers + self.categorical, key=lambda item: item["flat_feature_index"])
        if [item["flat_feature_index"] for item in inputs] != list(range(len(inputs))):
            raise ValueError("its features are not numbered in order")
        names = [
            item.get("feature_id") or item.get("feature_name") or str(i) for i, item in enumerate(inputs)
        ]
        unnamed = all(name == str(i) for i, name in enumerate(names))
        self.features = boosted.number_features(None if unnamed else names, len(names), budget)
        if info.get("ctrs"):
            raise unreadable(
                "CatBoost",
                "target statistics of categories (CTRs)",
                "Fit it with one_hot_max_size at least the largest number of categories in a column.",
            )

        # The file has hashes, signed in one place and unsigned in another.
        self.names = {item["hash"] % 2**32: item["value"] for item in info.get("cat_features_hash") or ()}
        for item in self.categorical:
            column, hashes = item["flat_feature_index"], item.get("values") or ()
            if hashes and not self.names:
                raise unreadable(
                    "CatBoost",
                    f"only hashes for the categories of {names[column][:100]!r}",
                    'Save it with its rows, and send that file: save_model("model.json", format="json", '
                    "pool=Pool(X, cat_features=...)). That adds the categories' names, and no rows.",
                )
            self.features[column] = boosted.as_category(self.features[column], map(self._name, hashes))

    def _name(self, hashed: int) -> Any:
        if hashed % 2**32 not in self.names:
            raise unreadable(
                "CatBoost", "a category without a name", "Save it with its training rows as pool."
            )
        return self.names[hashed % 2**32]

    def oblivious(self, tree: Json) -> list[Json]:
        """A full tree, in the order of a heap. The last split is the root, and gives a leaf's highest bit."""
        splits = tree["splits"] or []
        leaves = 2 ** min(len(splits), 64)
        self.budget.charge("nodes", 2 * leaves - 1)
        nodes: list[Json] = []
        for split in reversed(splits):
            template = self._split(split, 0, 1)
            left, right, first = template["left"], template["right"], len(nodes)
            nodes += [
                template | {"left": 2 * node + 1 + left, "right": 2 * node + 1 + right}
                for node in range(first, 2 * first + 1)
            ]
        values, covers = self._values(tree["leaf_values"], leaves), tree.get("leaf_weights") or [0] * leaves
        return nodes + [{"value": value, "cover": cover} for value, cover in zip(values, covers, strict=True)]

    def nested(self, root: Json) -> list[Json]:
        """A tree grown depthwise or leaf by leaf."""
        nodes, order = [], [root]
        for node in order:
            self.budget.charge("nodes", 1)
            if "split" in node:
                nodes.append(self._split(node["split"], len(order), len(order) + 1))
                order += node["left"], node["right"]
            else:
                nodes.append({"value": self._values(node["value"], 1)[0], "cover": node.get("weight", 0)})
        return nodes

    def _values(self, values: Any, leaves: int) -> list[Any]:
        self.budget.charge("cells", leaves * self.outputs)
        shape = (leaves, self.outputs) if self.outputs > 1 else (leaves,)
        return list((np.array(values, float).reshape(shape) * self.scale).tolist())

    def _split(self, split: Json, false: int, true: int) -> Json:
        """CatBoost asks whether a number is above a border, or whether a category is a given one."""
        if split["split_type"] == "FloatFeature":
            item = at(self.numbers, split["float_feature_index"])
            gaps_above = item["has_nans"] and item["nan_value_treatment"] == "AsTrue"
            border = float(np.float32(split["border"]))
            return boosted.split(
                self.features[item["flat_feature_index"]], border, false, true, not gaps_above
            )
        if split["split_type"] == "OneHotFeature":
            feature = self.features[at(self.categorical, split["cat_feature_index"])["flat_feature_index"]]
            return boosted.split(feature, [self._name(split["value"])], true, false, False)
        raise unreadable("CatBoost", f"a split of the type {split['split_type'][:60]!r}")
