"""CatBoost's model, parsed from the JSON that `save_model(path, format="json")` writes."""

from typing import Any

import numpy as np

from treegraft_models import steps
from treegraft_models.columns import Column, Columns, ColumnSplit, Node
from treegraft_models.documents import Json, Score, leaf
from treegraft_models.errors import unreadable
from treegraft_models.floats import to_float32
from treegraft_models.readers.boosters import Booster, at, link_of

_LINKS = {
    **dict.fromkeys(("RMSE", "MAE", "MAPE", "Quantile", "Expectile", "Huber", "Lq", "LogCosh"), "identity"),
    **dict.fromkeys(("Poisson", "Tweedie"), "exp"),
    **dict.fromkeys(("Logloss", "CrossEntropy", "Focal", "MultiClassOneVsAll"), "logistic"),
    "MultiClass": "softmax",
}
_HASHES = 2**32  # The file has hashes of categories, signed in one place and unsigned in another.


class CatBoost(Booster):
    def __init__(self, model: Json) -> None:
        self.saved, info, features = model, model["model_info"] or {}, model["features_info"]
        objective = info.get("params", {}).get("loss_function", {}).get("type", "unstated")
        self.link, self.classes = link_of(objective, _LINKS), _classes(info)
        if others := [key for key in ("text_features", "embedding_features") if features.get(key)]:
            raise unreadable(others[0])
        if features.get("ctrs"):
            raise unreadable(
                "target statistics of categories (CTRs)",
                remedy="Fit it with one_hot_max_size at least the largest number of categories in a column.",
            )
        self.scale, bias = model.get("scale_and_bias", (1, 0))
        outputs = len(self.classes) if objective.startswith("MultiClass") else 1
        self.base = np.broadcast_to(np.array(bias or 0, float), outputs).tolist()

        self.numbers, self.categorical = (features.get(f"{k}_features", []) for k in ("float", "categorical"))
        self.inputs = sorted(self.numbers + self.categorical, key=lambda item: item["flat_feature_index"])
        if [item["flat_feature_index"] for item in self.inputs] != list(range(len(self.inputs))):
            raise ValueError("its features are not numbered in order")
        names = [f.get("feature_id") or f.get("feature_name") or str(i) for i, f in enumerate(self.inputs)]
        self.width, self.names = len(names), None if names == list(map(str, range(len(names)))) else names
        self.texts = {one["hash"] % _HASHES: one["value"] for one in features.get("cat_features_hash") or ()}

    def score(self, columns: list[Column]) -> Score:
        seen = Columns(list(map(self._column, self.inputs, columns)))
        trees = [*map(self._oblivious, self.saved.get("oblivious_trees", ()))]
        return Score(self.base, list(map(seen.tree, trees or map(self._nested, self.saved["trees"]))))

    def _column(self, item: Json, column: Column) -> Column:
        """The column as the trees see it."""
        if "has_nans" in item:
            return steps.as_float32(column)
        hashes = [value % _HASHES for value in item.get("values") or ()]
        if column.input and not self.texts.keys() >= set(hashes):
            raise unreadable(
                "only hashes for the categories of",
                column.input.name,
                'Save it with its training rows, and send that file: save_model("model.json", format="json", '
                "pool=Pool(X, cat_features=...)). That adds the categories' names, and no rows.",
            )
        return steps.encode(column, {self.texts[hashed]: hashed for hashed in hashes}, None, None)

    def _oblivious(self, tree: Json) -> list[Node]:
        """A full tree, in the order of a heap. The last split is the root, and gives a leaf's highest bit."""
        splits = tree["splits"] or []
        values = self._values(tree["leaf_values"], 2 ** len(splits))
        nodes: list[Node] = []
        for split in reversed(splits):
            column, test, missing, left, right = self._split(split, 1, 2)
            level = range(len(nodes), 2 * len(nodes) + 1)
            nodes += [ColumnSplit(column, test, missing, 2 * node + left, 2 * node + right) for node in level]
        covers = tree.get("leaf_weights") or [0] * len(values)
        return nodes + [leaf(*pair) for pair in zip(values, covers, strict=True)]

    def _nested(self, root: Json) -> list[Node]:
        """A tree grown depthwise or leaf by leaf."""
        nodes: list[Node] = []
        order = [root]
        for node in order:
            if "split" in node:
                nodes.append(self._split(node["split"], len(order), len(order) + 1))
                order += node["left"], node["right"]
            else:
                nodes.append(leaf(self._values(node["value"], 1)[0], node.get("weight")))
        return nodes

    def _values(self, values: Any, leaves: int) -> list[list[float]]:
        return list((np.array(values, float).reshape(leaves, len(self.base)) * self.scale).tolist())

    def _split(self, split: Json, false: int, true: int) -> ColumnSplit:
        """CatBoost asks whether a number is above a border, or whether a category is a given one."""
        if split["split_type"] == "FloatFeature":
            item = at(self.numbers, split["float_feature_index"])
            missing_above = item["has_nans"] and item["nan_value_treatment"] == "AsTrue"
            border = to_float32(split["border"])
            return ColumnSplit(item["flat_feature_index"], border, not missing_above, false, true)
        if split["split_type"] == "OneHotFeature":
            column = at(self.categorical, split["cat_feature_index"])["flat_feature_index"]
            return ColumnSplit(column, frozenset([split["value"] % _HASHES]), False, true, false)
        raise unreadable("a split of the type", split["split_type"])


def _classes(info: Json) -> list[Any]:
    """The label of each score. A class that was declared, but had no rows, has no score."""
    labels = info.get("class_params") or info.get("multiclass_params") or {}
    names, places = labels.get("class_names"), labels.get("class_to_label", ())
    return [at(names, int(place)) if names else int(place) for place in places]
