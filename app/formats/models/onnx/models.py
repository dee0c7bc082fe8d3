"""The ONNX operators that are models: tree ensembles and linear scores."""

import math
from collections import defaultdict
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from app.formats.models.onnx.operators import Attributes, encode, require
from treegraft_models.columns import Column, Columns, ColumnSplit, splits_by_column
from treegraft_models.documents import Cell, leaf
from treegraft_models.errors import ModelError, unreadable
from treegraft_models.formulas import Formula, Output, link, softmax
from treegraft_models.readers.boosters import at

Weights = dict[int, float]
"""A leaf: what it adds to each output that it names."""
RawTree = list[ColumnSplit | Weights]
Nodes = dict[Any, ColumnSplit | Weights]
"""Every tree's nodes, by the keys with which splits name their children."""

# How the operator TreeEnsemble numbers what the older ones spell out.
_MODES = [f"BRANCH_{test}" for test in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER")]
_AGGREGATES = ["AVERAGE", "SUM", "MIN", "MAX"]
_TOLERANCE = 1e-4  # of a leaf's frequencies, which are stored as float32
_DISPUTED_TRANSFORM = (
    "The ONNX trees have a post_transform on which onnxruntime and the standard disagree. "
    "Write it as a Sigmoid or Softmax step after them."
)


def _transformed(attributes: Attributes, row: list[Formula]) -> list[Formula]:
    transform = attributes.get("post_transform", "NONE")
    require(transform in ("NONE", "LOGISTIC", "SOFTMAX"))
    if transform == "SOFTMAX":
        return softmax(row)
    return [link("logistic", formula) for formula in row] if transform == "LOGISTIC" else row


def stated_classes(attributes: Attributes) -> list[Cell] | None:
    names = ("classlabels_strings", "classlabels_int64s", "classlabels_ints")
    return next((attributes[name] for name in names if attributes.get(name)), None)


def _linear(attributes: Attributes, columns: list[Column]) -> list[Formula]:
    weights = np.reshape(attributes["coefficients"], (-1, len(columns)))
    require(len(weights) > 1 or len(stated_classes(attributes) or ()) != 2)  # Runtimes disagree on that.
    intercepts = np.broadcast_to(attributes.get("intercepts") or 0.0, len(weights)).tolist()
    return _transformed(attributes, list(map(Columns(columns).weighted, weights.tolist(), intercepts)))


def _numbers(attributes: Attributes, name: str) -> list[float]:
    """An attribute that is a list of float32, or a tensor of float64."""
    tensor = attributes.get(f"{name}_as_tensor")
    return list(attributes.get(name, []) if tensor is None else tensor.tolist())


def _listed_ensemble(attributes: Attributes, columns: list[Column]) -> list[Formula]:
    """TreeEnsembleClassifier and TreeEnsembleRegressor, which list each node with its tree."""
    classes = stated_classes(attributes)
    prefix = "target" if classes is None else "class"
    leaves: defaultdict[tuple[int, int], Weights] = defaultdict(dict)
    places = (attributes[f"{prefix}_{name}"] for name in ("treeids", "nodeids", "ids"))
    for tree, node, output, weight in zip(*places, _numbers(attributes, f"{prefix}_weights"), strict=True):
        leaves[tree, node][output] = leaves[tree, node].get(output, 0.0) + weight

    nodes: Nodes = {}
    roots: dict[int, tuple[int, int]] = {}  # A tree's root is the first of its nodes in the file.
    names = ("treeids", "nodeids", "modes", "featureids", "truenodeids", "falsenodeids")
    fields = [*(attributes[f"nodes_{name}"] for name in names), _numbers(attributes, "nodes_values")]
    fields.append(attributes.get("nodes_missing_value_tracks_true") or [0] * len(fields[0]))
    for tree, node, mode, column, true, false, value, missing_true in zip(*fields, strict=True):
        if (key := (tree, node)) in nodes:
            raise ModelError(f"Tree {tree}, node {node}: the ONNX model lists it twice.")
        roots.setdefault(tree, key)
        children = [(tree, true), (tree, false)]
        nodes[key] = leaves[key] if mode == "LEAF" else _split(mode, column, [value], missing_true, children)
    outputs = attributes["n_targets"] if classes is None else len(classes)
    if outputs == 1 and attributes.get("post_transform", "NONE") != "NONE":
        raise ModelError(_DISPUTED_TRANSFORM)
    return _ensemble(attributes, columns, [_take_tree(nodes, root) for root in roots.values()], outputs)


def _linked_ensemble(attributes: Attributes, columns: list[Column]) -> list[Formula]:
    """TreeEnsemble (ai.onnx.ml 5), which lists splits and leaves apart, and gives each tree's root."""
    if attributes.get("post_transform"):
        raise ModelError(_DISPUTED_TRANSFORM)
    members = attributes.get("membership_values", np.empty(0))  # NaN ends each set.
    sets = (part[~np.isnan(part)].tolist() for part in np.split(members, np.flatnonzero(np.isnan(members))))
    leaves = zip(attributes["leaf_targetids"], attributes["leaf_weights"].tolist(), strict=True)
    nodes: Nodes = {(True, index): {output: weight} for index, (output, weight) in enumerate(leaves)}
    names = ("featureids", "trueleafs", "truenodeids", "falseleafs", "falsenodeids")
    fields = [attributes["nodes_modes"].tolist(), attributes["nodes_splits"].tolist()]
    fields.append(attributes.get("nodes_missing_value_tracks_true") or [0] * len(fields[0]))
    fields += [attributes[f"nodes_{name}"] for name in names]
    for index, (mode, value, missing_true, column, *sides) in enumerate(zip(*fields, strict=True)):
        children = [tuple(sides[:2]), tuple(sides[2:])]
        values = next(sets, []) if _MODES[mode] == "BRANCH_MEMBER" else [value]
        split = _split(_MODES[mode], column, values, missing_true, children)
        # A tree of one leaf is written as a split whose branches both go to it.
        nodes[False, index] = nodes[children[0]] if children[0] == children[1] and sides[0] else split
    trees = [_take_tree(nodes, (False, root)) for root in attributes["tree_roots"]]
    spelt = {"aggregate_function": _AGGREGATES[attributes.get("aggregate_function", 1)]}
    return _ensemble(spelt, columns, trees, attributes["n_targets"])


def _take_tree(nodes: Nodes, root: Any) -> RawTree:
    """Number the nodes under the root. Its splits are removed from `nodes`, so none can be reached twice."""
    tree: RawTree = []
    order = [root]
    for key in order:
        if key not in nodes:
            raise ModelError(f"Node {key[1]} of a tree is reached twice, or is not in the ONNX model.")
        if isinstance(node := nodes[key], dict):
            tree.append(node)
            continue
        del nodes[key]
        column, test, missing_left, left, right = node
        if isinstance(test, frozenset):  # A set of categories may be a chain of tests that share a child.
            members = set(test)
            while isinstance(link := nodes.get(right), ColumnSplit) and isinstance(link.test, frozenset):
                if (link.column, link.left) != (column, left):
                    break
                del nodes[right]
                members |= link.test
                missing_left, right = missing_left or link.missing_left, link.right
            test = frozenset(members)
        tree.append(ColumnSplit(column, test, missing_left, len(order), len(order) + 1))
        order += left, right
    return tree


def _split(
    mode: str, column: int, values: list[float], missing_true: int, children: list[Any]
) -> ColumnSplit:
    """`children` are where a row goes if the test is true, and if it is false."""
    if mode not in _MODES:
        raise unreadable("the test", mode)
    test: float | Container[float]
    if mode in ("BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER"):
        test = frozenset(values)
    else:
        test = math.nextafter(values[0], -math.inf) if mode in ("BRANCH_LT", "BRANCH_GTE") else values[0]
    true_is_left = mode not in ("BRANCH_GT", "BRANCH_GTE", "BRANCH_NEQ")
    left, right = children if true_is_left else children[::-1]
    # A missing value equals nothing, so it passes the test "not equal" whatever the node says.
    goes_true = bool(missing_true) or mode == "BRANCH_NEQ"
    return ColumnSplit(column, test, goes_true == true_is_left, left, right)


def _ensemble(
    attributes: Attributes, columns: list[Column], trees: list[RawTree], outputs: int
) -> list[Formula]:
    transform, base = attributes.get("post_transform", "NONE"), _numbers(attributes, "base_values")
    aggregate = attributes.get("aggregate_function", "SUM")
    if aggregate not in ("SUM", "AVERAGE"):
        raise unreadable("trees that are combined by", aggregate, "SUM and AVERAGE can be.")
    leaves = [node for tree in trees for node in tree if isinstance(node, dict)]
    named = {output for weights in leaves for output in weights}
    base_sizes = (0, 1, outputs) if outputs == 2 else (0, outputs)
    if not all(0 <= k < outputs for k in named) or len(base) not in base_sizes:
        raise ValueError("the trees' outputs are not those that it states")
    scale, seen = 1 / len(trees) if aggregate == "AVERAGE" else 1.0, Columns(_with_categories(columns, trees))

    # With two classes, one weight may stand alone. It is the second class's, whichever id it carries.
    lone = outputs == 2 and len(named) == 1

    def is_frequencies(weights: tuple[float, ...]) -> bool:
        """Whether the leaf holds the classes' frequencies, divided by the number of trees in a forest."""
        shares = [weight * scale * len(trees) for weight in weights]
        rest = 1 - sum(shares)
        return min([*shares, rest]) > -_TOLERANCE and (lone or rest < _TOLERANCE)

    is_plain = outputs > 1 and transform == "NONE" and not any(base)
    is_forest = is_plain and all(map(is_frequencies, {tuple(weights.values()) for weights in leaves}))
    sums: list[dict[Any, float]] = [{} for _ in range(outputs)]
    for tree in trees:  # As a rule, a boosted tree adds to one class alone.
        own = sorted(named if is_forest else {k for node in tree if isinstance(node, dict) for k in node})
        nodes = [leaf([node.get(k, 0.0) for k in own]) if isinstance(node, dict) else node for node in tree]
        converted = seen.tree(nodes)
        for index, output in enumerate(own):
            sums[output][Output(converted, index, is_forest or aggregate == "AVERAGE", is_forest)] = scale
    row = list(map(Formula, sums))
    if is_forest and outputs == 2:
        return [row[max(named)].scaled(-1, 1), row[max(named)]]
    if outputs != 2:
        return _transformed(attributes, list(map(Formula.scaled, row, [1] * outputs, base or [0] * outputs)))

    # Runtimes disagree on two base values, and on a softmax of one weight.
    require(len(base) < 2 and transform != "SOFTMAX" if lone else not any(base))
    if lone:
        second = row[named.pop()].scaled(1, sum(base))
    elif all(weights.get(0, 0.0) == -weights.get(1, 0.0) for weights in leaves):
        second = row[1]
    else:
        return _transformed(attributes, row)
    return _transformed(attributes, [second.scaled(-1), second])


def _with_categories(columns: list[Column], trees: list[RawTree]) -> list[Column]:
    """A column of numbers that the trees test for equality holds the codes of categories."""
    coded = list(columns)
    for index, splits in splits_by_column(trees).items():
        sets = [split.test for split in splits if isinstance(split.test, frozenset)]
        if sets and (column := at(columns, index)).line and column.input:
            if len(sets) < len(splits):
                raise unreadable("tests both for equality and against thresholds on", column.input.name)
            codes = sorted(filter(math.isfinite, set().union(*sets)))
            coded[index] = encode(column, {code: code for code in codes}, math.inf, None)
    return coded


MODELS: dict[str, Callable[[Attributes, list[Column]], list[Formula]]] = {
    "TreeEnsembleClassifier": _listed_ensemble,
    "TreeEnsembleRegressor": _listed_ensemble,
    "TreeEnsemble": _linked_ensemble,
    "LinearClassifier": _linear,
    "LinearRegressor": _linear,
}
