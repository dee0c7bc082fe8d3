"""LightGBM's text format, as `save_model` and `model_to_string` write it."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from treegraft_models import steps
from treegraft_models.columns import Column, Columns, ColumnSplit, Node
from treegraft_models.documents import Cell, Note, Score, leaf
from treegraft_models.errors import ModelError, unreadable
from treegraft_models.floats import before
from treegraft_models.readers.boosters import Booster, at, by_code, link_of, set_bits

_LINKS = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape"), "identity"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exp"),
    **dict.fromkeys(("binary", "cross_entropy", "xentropy", "multiclassova"), "logistic"),
    "multiclass": "softmax",
}
_FIELD = re.compile(r"^(\w+)(?:=(.*))?$", re.MULTILINE)
_TREE = re.compile(r"\nTree=\d+\n")
_CATEGORICAL, _DEFAULT_LEFT = 1, 2  # Bits of a decision type. The two above them say what counts as missing.
_NOTHING_IS_MISSING, _ZERO_IS_MISSING, _NAN_IS_MISSING = range(3)
_ZERO = float(np.float32(1e-35))  # A number no larger than this is read as 0.


class LightGBM(Booster):
    """A file does not store its `classes`. With a custom loss, giving them means that it scores log-odds."""

    def __init__(self, content: str, classes: Sequence[Cell] = ()) -> None:
        text, end, self.tail = content.replace("\r\n", "\n").partition("\nend of trees")
        if not end:
            raise ModelError('The LightGBM file is cut short: it has no line "end of trees".')
        header, *blocks = (dict(_FIELD.findall(block)) for block in _TREE.split(text))
        self.width, self.outputs = int(header["max_feature_idx"]) + 1, int(header["num_class"])
        if not blocks or len(blocks) % self.outputs:
            raise ValueError(f"{len(blocks)} trees for {self.outputs} classes")
        self.link, scale, self.notes = _objective(header, self.outputs, len(classes) > 0)
        self.scale = scale * self.outputs / len(blocks) if "average_output" in header else scale
        names, self.infos = (_items(header[f"feature_{key}"], self.width, str) for key in ("names", "infos"))
        self.names = None if all(name == f"Column_{place}" for place, name in enumerate(names)) else names
        self.classes, self.categories = classes, _pandas_categories(self.tail, names, self.infos)
        self.missing: defaultdict[int, set[int]] = defaultdict(set)  # What each column takes as missing.
        self.codes: defaultdict[int, set[int]] = defaultdict(set)  # The codes that each column's splits name.
        self.rows: set[int] = set()
        self.trees = list(map(self._nodes, blocks))

    def score(self, columns: list[Column]) -> Score:
        seen = Columns([self._column(place, column) for place, column in enumerate(columns)])
        trees = [seen.tree(nodes, index % self.outputs) for index, nodes in enumerate(self.trees)]
        # Without bagging, every tree is grown on all the rows.
        whole = len(self.rows) == 1 and "\n[bagging_freq: 0]\n" in self.tail
        return Score([0.0] * self.outputs, trees, header={"rows": min(self.rows) if whole else None})

    def _column(self, place: int, column: Column) -> Column:
        """The column as the trees see it. An unseen category counts as missing."""
        info = self.infos[place]
        if categories := self.categories.get(place):
            column = by_code(column, categories, None)
        elif self.codes[place] or not (info == "none" or info.startswith("[")):
            codes = self.codes[place].union(map(int, re.findall(r"(?<![-\d])\d+", info)))
            column = steps.encode(column, {code: code for code in sorted(codes)}, None, None)
        elif column.input and column.verbatim and info != "none":
            ends = zip(("min", "max"), _range(info), strict=True)
            column.input.facts |= {key: end for key, end in ends if math.isfinite(end)}
        if _ZERO_IS_MISSING not in self.missing[place]:
            return column
        if _NAN_IS_MISSING in self.missing[place]:
            raise unreadable("trees fitted both with and without zero_as_missing")
        return steps.number_missing(column, 0)

    def _nodes(self, tree: dict[str, str]) -> list[Node]:
        """The splits come first, and then the leaves."""
        if tree.get("is_linear", "0") != "0":
            raise unreadable("linear trees")
        size = int(tree["num_leaves"])
        values = [[value * self.scale] for value in _items(tree["leaf_value"], size, float)]
        if size == 1:
            return [leaf(values[0])]
        covers = _items(tree["leaf_count"], size, int)
        self.rows.add(sum(covers))

        columns, kinds, lefts, rights = (
            _items(tree[key], size - 1, int)
            for key in ("split_feature", "decision_type", "left_child", "right_child")
        )
        thresholds, sets = _items(tree["threshold"], size - 1, float), _code_sets(tree, size)
        nodes: list[Node] = []
        for column, kind, threshold, *children in zip(columns, kinds, thresholds, lefts, rights, strict=True):
            left, right = (child if child >= 0 else size - 1 + ~child for child in children)
            if kind & _CATEGORICAL:
                self.codes[column] |= (codes := at(sets, int(threshold)))
                nodes.append(ColumnSplit(column, codes, False, left, right))
                continue
            self.missing[column].add(missing := kind >> 2)
            missing_left = threshold >= 0 if missing == _NOTHING_IS_MISSING else bool(kind & _DEFAULT_LEFT)
            threshold = before(threshold) if threshold == -_ZERO else threshold
            nodes.append(ColumnSplit(column, threshold, missing_left, left, right))
        return nodes + list(map(leaf, values, covers))


def _objective(header: dict[str, str], outputs: int, classifies: bool) -> tuple[str, float, list[Note]]:
    """The link, the factor on the sum, and any warning."""
    if header["version"] not in ("v2", "v3", "v4"):
        raise unreadable("the file version", header["version"])
    name, *settings = header.get("objective", "custom").split(" ", 4)
    if name == "custom":
        link = "softmax" if outputs > 1 else "logistic" if classifies else "identity"
        return link, 1.0, [("custom_loss", {"link": link})]
    link = link_of(name, _LINKS)
    if (outputs > 1) != name.startswith("multiclass"):
        raise ValueError(f"{outputs} outputs for the objective {name}")
    if "sqrt" in settings:
        raise unreadable("reg_sqrt")
    if "average_output" in header and header["version"] == "v2" and link != "identity":
        # Some of those releases average before the link, and some after it.
        raise unreadable("a random forest from LightGBM 2.2 or older")
    scales = [float(item.removeprefix("sigmoid:")) for item in settings if item.startswith("sigmoid:")]
    return link, math.prod(scales), []


def _items(text: str, count: int, kind: Callable[[str], Any]) -> list[Any]:
    items = text.split(" ", max(count, 0)) if text else []
    if len(items) != count:
        raise ValueError(f"a line should have {count} items")
    return list(map(kind, items))


def _range(info: str) -> tuple[float, float]:
    """The least and greatest value in a feature's entry of `feature_infos`."""
    values = [0.0] if info == "none" else [float(item) for item in info.strip("[]").split(":")]
    return min(values) if info.startswith("[") else 0.0, max(values)


def _pandas_categories(tail: str, names: list[str], infos: list[str]) -> dict[int, list[Cell]]:
    """Each list of pandas categories, by its column. The file gives only their order.

    They are not always the categorical features: an ordered category is split as a number, and whole numbers
    can be declared categorical. So take the one best alignment.
    """
    listed = re.search(r"^pandas_categorical:(.*)$", tail, re.MULTILINE)
    if not (lists := listed and json.loads(listed[1])):
        return {}
    low, high = np.array(list(map(_range, infos))).T
    whole = (low >= 0) & (low == np.floor(low)) & (high == np.floor(high))
    constant = np.array(infos) == "none"
    categorical = ~constant & ~np.char.startswith(infos, "[")
    # Only the parameters tell a constant category from a constant number.
    if declared := re.search(r"^\[categorical_feature: ([\d,]+)\]$", tail, re.MULTILINE):
        categorical[[int(place) for place in declared[1].split(",")]] = True

    totals, earlier = [], np.zeros(len(infos), np.float32)
    for size in map(len, lists):
        evidence = 8 * categorical + np.where(constant, 1 + 2 * (size <= 1), 2 * (high == size - 1))
        fits = constant | (whole & (high < size))
        totals.append(earlier + np.where(fits, evidence, -np.inf).astype(np.float32))
        earlier = np.insert(np.maximum.accumulate(totals[-1])[:-1], 0, -np.inf)

    first, last = [len(infos)], [len(infos)]
    for total in reversed(totals):
        if not np.isfinite(total[: first[-1]]).any():
            raise ValueError("pandas_categorical does not fit the features")
        first.append(int(total[: first[-1]].argmax()))
        last.append(last[-1] - 1 - int(total[: last[-1]][::-1].argmax()))
    for one, other in zip(first, last, strict=True):
        if one != other and not (constant[one] and constant[other]):
            raise ModelError(
                f"The LightGBM file does not say whether {names[one]!r} or {names[other]!r} was a pandas "
                "category. Fit it with every pandas category unordered, and no other categorical_feature."
            )
    return dict(zip(first[:0:-1], lists, strict=True))


def _code_sets(tree: dict[str, str], size: int) -> list[frozenset[int]]:
    """The codes that go left at each categorical split, from its bitset."""
    count = int(tree["num_cat"])
    if not count:
        return []
    ends = _items(tree["cat_boundaries"], min(count, size) + 1, int)
    words = _items(tree["cat_threshold"], ends[-1], int)
    if ends != sorted(ends) or ends[0]:
        raise ValueError("cat_boundaries are out of order")
    return [set_bits(words[start:end]) for start, end in pairwise(ends)]
