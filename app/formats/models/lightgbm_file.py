"""LightGBM's text format, as `save_model` and `model_to_string` write it."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from app.formats.json import parse_json
from app.formats.limits import Budget
from app.formats.models import boosted
from app.formats.models.boosted import Json, Link, at, unreadable
from core.errors import InputError
from core.notice import Notice, notice

SIGNATURE = re.compile(rb"(\xef\xbb\xbf)?tree\r?\n")

_LINKS: dict[str, Link] = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape"), "identity"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exp"),
    **dict.fromkeys(("binary", "cross_entropy", "xentropy", "multiclassova"), "logistic"),
    "multiclass": "softmax",
}
_FIELD = re.compile(
    r"^(version|num_class|max_feature_idx|objective|average_output|feature_names|feature_infos|num_leaves"
    r"|num_cat|split_feature|threshold|decision_type|left_child|right_child|leaf_value|leaf_count"
    r"|cat_boundaries|cat_threshold|is_linear)(?:=(.*))?$",
    re.MULTILINE,
)
_TREE = re.compile(r"\nTree=\d+\n")
_CATEGORICAL, _DEFAULT_LEFT = 1, 2  # bits of a decision type; the two above them hold its kind of gap
_NO_GAPS, _ZERO_IS_GAP, _NAN_IS_GAP = range(3)
_ZERO = float(np.float32(1e-35))  # a number no larger than this is read as 0


def read_lightgbm(content: bytes, budget: Budget) -> tuple[Json, list[Notice]]:
    """The model's document, with warnings."""
    text, end, tail = content.decode().replace("\r\n", "\n").partition("\nend of trees")
    if not end:
        raise InputError('The LightGBM file is cut short: it has no line "end of trees".')
    budget.limits.check("nodes", text.count("\nTree="), "The model")
    head, *blocks = _TREE.split(text)
    header = _fields(head)
    objective, link, scale = _objective(header)
    outputs = int(header["num_class"])
    budget.charge("classes", outputs)
    if not blocks or len(blocks) % outputs or (outputs > 1) != objective.startswith("multiclass"):
        raise ValueError(f"{len(blocks)} trees for {outputs} classes")
    if "average_output" in header:
        scale *= outputs / len(blocks)

    reader = _TreeReader(_features(header, tail, budget), scale, budget)
    trees = [reader.read(block) for block in blocks]
    reader.mark_zeros()
    body = boosted.summed(trees, [i % outputs for i in range(len(trees))], [0.0] * outputs)
    # Without bagging, every tree is grown on all the rows.
    if len(reader.rows) == 1 and re.search(r"^\[bagging_freq: 0\]$", tail, re.MULTILINE):
        body["rows"] = reader.rows.pop()
    warnings = [notice("one_against_rest")] if objective == "multiclassova" else []
    return boosted.document(reader.features, link, outputs, "float64", body), warnings


def _fields(block: str) -> dict[str, str]:
    return {match[1]: match[2] or "" for match in _FIELD.finditer(block)}


def _objective(header: dict[str, str]) -> tuple[str, Link, float]:
    """Its name, its link, and the factor on the sum."""
    if header["version"] not in ("v2", "v3", "v4"):
        raise unreadable("LightGBM", f"the file version {header['version'][:20]!r}")
    name, *settings = header.get("objective", "custom").split(" ", 4)
    if name not in _LINKS:
        raise boosted.unreadable_objective("LightGBM", name, _LINKS)
    if "sqrt" in settings:
        raise unreadable("LightGBM", "reg_sqrt", "Fit it without.")
    if name == "multiclassova" and header["num_class"] == "2":
        raise unreadable("LightGBM", "multiclassova on two classes", "Fit it with the objective binary.")
    if "average_output" in header and header["version"] == "v2" and _LINKS[name] != "identity":
        # Some of those releases average before the link, and some after it.
        raise unreadable("LightGBM", "a random forest from LightGBM 2.2 or older", "Fit it with a newer one.")
    scales = [float(item.removeprefix("sigmoid:")) for item in settings if item.startswith("sigmoid:")]
    return name, _LINKS[name], math.prod(scales)


def _items(text: str, count: int, kind: Callable[[str], Any]) -> list[Any]:
    items = text.split(" ", max(count, 0)) if text else []
    if len(items) != count:
        raise ValueError(f"a line should have {count} items")
    return list(map(kind, items))


def _features(header: dict[str, str], tail: str, budget: Budget) -> list[tuple[Json, dict[int, Any]]]:
    """Each feature, with its categories by their codes."""
    count = int(header["max_feature_idx"]) + 1
    budget.limits.check("columns", count, "The model")
    names = _items(header["feature_names"], count, str)
    unnamed = all(name == f"Column_{i}" for i, name in enumerate(names))
    features = boosted.number_features(None if unnamed else names, count, budget)
    codes: list[dict[int, Any]] = [{} for _ in features]
    for column, info in enumerate(_items(header["feature_infos"], count, str)):
        if info.startswith("["):
            ends = zip(("min", "max"), map(float, info[1:-1].split(":", 1)), strict=True)
            features[column] |= {key: end for key, end in ends if math.isfinite(end)}
        elif info != "none":
            budget.charge("nodes", info.count(":"))
            codes[column] = {code: code for code in sorted(map(int, info.split(":"))) if code >= 0}

    listed = re.search(r"^pandas_categorical:(.*)$", tail, re.MULTILINE)
    if lists := listed and parse_json(listed[1].encode(), budget.limits):
        budget.charge("cells", len(lists) * count)
        budget.charge("nodes", sum(map(len, lists)))
        for column, categories in zip(_named_columns(lists, features, codes), lists, strict=True):
            codes[column] = dict(enumerate(categories))
    return [
        (boosted.as_category(feature, named.values()) if named else feature, named)
        for feature, named in zip(features, codes, strict=True)
    ]


def _named_columns(lists: list[list[Any]], features: list[Json], codes: list[dict[int, Any]]) -> list[int]:
    """The column of each list of pandas categories. The file gives only their order.

    They are not always the categorical features: an ordered category is split as a number, a constant
    one has no type, and whole numbers can be declared categorical. So take the one best alignment.
    """
    low, high = (np.array([feature.get(end, 0.0) for feature in features]) for end in ("min", "max"))
    high += [max(listed, default=0) for listed in codes]
    whole = (low >= 0) & (low == np.floor(low)) & (high == np.floor(high))
    categorical = np.array([bool(listed) for listed in codes])
    constant = ~categorical & (high == 0)

    totals, before = [], np.zeros(len(features), np.float32)
    for size in map(len, lists):
        evidence = np.where(constant, 1 + 2 * (size <= 1), 4 * categorical + 2 * (high == size - 1))
        fits = constant | (whole & (high < size))
        totals.append(before + np.where(fits, evidence, -np.inf).astype(np.float32))
        before = np.insert(np.maximum.accumulate(totals[-1])[:-1], 0, -np.inf)

    first, last = [len(features)], [len(features)]
    for total in reversed(totals):
        if not np.isfinite(total[: first[-1]]).any():
            raise ValueError("pandas_categorical does not fit the features")
        first.append(int(total[: first[-1]].argmax()))
        last.append(last[-1] - 1 - int(total[: last[-1]][::-1].argmax()))
    for one, other in zip(first, last, strict=True):
        if one != other and not (constant[one] and constant[other]):
            raise InputError(
                f"The LightGBM file does not say whether {features[one]['name']!r} or "
                f"{features[other]['name']!r} was a pandas category. Fit it with every pandas category "
                "unordered, and with no other categorical_feature."
            )
    return first[:0:-1]


class _TreeReader:
    """Reads one tree after another. A tree's splits come first among its nodes, and then its leaves."""

    def __init__(self, inputs: list[tuple[Json, dict[int, Any]]], scale: float, budget: Budget) -> None:
        self.inputs, self.scale, self.budget = inputs, scale, budget
        self.features = [feature for feature, _ in inputs]
        self.gaps: defaultdict[int, set[int]] = defaultdict(set)  # the columns split with each kind of gap
        self.rows: set[int] = set()

    def read(self, block: str) -> list[Json]:
        tree = _fields(block)
        if tree.get("is_linear", "0") != "0":
            raise unreadable("LightGBM", "linear trees", "Fit it without linear_tree.")
        size = int(tree["num_leaves"])
        self.budget.charge("nodes", 2 * size - 1)
        values = _items(tree["leaf_value"], size, float)
        if size == 1:
            return [{"value": values[0] * self.scale}]
        covers = _items(tree["leaf_count"], size, int)
        self.rows.add(sum(covers))

        columns, kinds, lefts, rights = (
            _items(tree[key], size - 1, int)
            for key in ("split_feature", "decision_type", "left_child", "right_child")
        )
        thresholds, sets = _items(tree["threshold"], size - 1, float), self._code_sets(tree, size)
        nodes = []
        for column, kind, threshold, *children in zip(columns, kinds, thresholds, lefts, rights, strict=True):
            left, right = (child if child >= 0 else size - 1 + ~child for child in children)
            feature, categories = at(self.inputs, column)
            if kind & _CATEGORICAL:
                codes = at(sets, int(threshold))
                self.budget.charge("cells", len(codes))
                nodes.append(boosted.split(feature, [categories[code] for code in codes], left, right, False))
            else:
                nodes.append(self._number_split(column, kind, threshold, left, right))
        return nodes + [
            {"value": value * self.scale, "cover": cover} for value, cover in zip(values, covers, strict=True)
        ]

    def _code_sets(self, tree: dict[str, str], size: int) -> list[list[int]]:
        """The codes that go left at each categorical split, from its bitset."""
        count = int(tree["num_cat"])
        if not count:
            return []
        ends = _items(tree["cat_boundaries"], min(count, size) + 1, int)
        self.budget.charge("cells", ends[-1])
        words = np.array(_items(tree["cat_threshold"], ends[-1], int), "<u4")
        if ends != sorted(ends) or ends[0]:
            raise ValueError("cat_boundaries are out of order")
        self.budget.charge("cells", int(np.bitwise_count(words).sum()))
        bitsets = np.split(words, ends[1:-1])
        return [
            np.unpackbits(bits.view(np.uint8), bitorder="little").nonzero()[0].tolist() for bits in bitsets
        ]

    def _number_split(self, column: int, kind: int, threshold: float, left: int, right: int) -> Json:
        feature, categories = self.inputs[column]
        gap = kind >> 2
        missing_left = threshold >= 0 if gap == _NO_GAPS else bool(kind & _DEFAULT_LEFT)
        if not categories:
            self.gaps[gap].add(column)
            threshold = math.nextafter(threshold, -1) if threshold == -_ZERO else threshold
            return boosted.split(feature, threshold, left, right, missing_left)
        # An ordered category. One that is unseen counts as a gap, so list those that part from the gaps.
        self.budget.charge("cells", len(categories))
        listed = [
            category
            for code, category in categories.items()
            if (code <= threshold) != missing_left and (code or gap != _ZERO_IS_GAP)
        ]
        return boosted.split(feature, listed, *((right, left) if missing_left else (left, right)), False)

    def mark_zeros(self) -> None:
        """Under zero_as_missing, 0 is a gap."""
        if self.gaps[_ZERO_IS_GAP] & self.gaps[_NAN_IS_GAP]:
            raise unreadable("LightGBM", "trees fitted both with and without zero_as_missing")
        for column in self.gaps[_ZERO_IS_GAP]:
            self.features[column]["missing_value"] = 0
