"""The ONNX operators that are models: tree ensembles and linear scores."""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.formats.models.onnx.operators import Attributes, Unsupported, encode
from treegraft_models.columns import Column, Columns, ColumnSplit
from treegraft_models.errors import ModelError
from treegraft_models.formulas import Formula, Output, link, softmax
from treegraft_models.trees import Cell, Leaf, Tree

Weights = dict[int, float]
"""A leaf: what it adds to each output that it names."""
RawTree = list[ColumnSplit | Weights]

# How the operator TreeEnsemble numbers what the older ones spell out.
_MODES = [f"BRANCH_{test}" for test in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER")]
_AGGREGATES = ["AVERAGE", "SUM", "MIN", "MAX"]
_TOLERANCE = 1e-4  # of a leaf's frequencies, which are stored as float32
_DISPUTED_TRANSFORM = (
    "The ONNX trees have a post_transform on which onnxruntime and the standard disagree. "
    "Write it as a Sigmoid or Softmax step after them."
)


class Frequencies(Tree):
    """A tree of a forest, whose leaves hold the classes' frequencies."""


def _transformed(attributes: Attributes, row: list[Formula]) -> list[Formula]:
    transform = attributes.get("post_transform", "NONE")
    if transform not in ("NONE", "LOGISTIC", "SOFTMAX"):
        raise Unsupported
    if transform == "SOFTMAX":
        return softmax(row)
    return [link("logistic", formula) for formula in row] if transform == "LOGISTIC" else row


def stated_classes(attributes: Attributes) -> list[Cell] | None:
    names = ("classlabels_strings", "classlabels_int64s", "classlabels_ints")
    return next((attributes[name] for name in names if attributes.get(name)), None)


def _linear(attributes: Attributes, columns: list[Column]) -> list[Formula]:
    weights = np.reshape(attributes["coefficients"], (-1, len(columns)))
    if len(weights) == 1 and len(stated_classes(attributes) or ()) == 2:
        raise Unsupported  # runtimes disagree on what one row means for two classes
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
    tree_ids, node_ids = attributes["nodes_treeids"], attributes["nodes_nodeids"]

    # A tree's root is the first of its nodes in the file.
    places: defaultdict[int, dict[int, int]] = defaultdict(dict)
    for tree, node in zip(tree_ids, node_ids, strict=True):
        if node in places[tree]:
            raise ModelError(f"Tree {tree}, node {node}: the ONNX model lists it twice.")
        places[tree][node] = len(places[tree])

    leaves: defaultdict[tuple[int, int], Weights] = defaultdict(dict)
    for tree, node, output, weight in zip(
        *(attributes[f"{prefix}_{name}"] for name in ("treeids", "nodeids", "ids")),
        _numbers(attributes, f"{prefix}_weights"),
        strict=True,
    ):
        leaves[tree, node][output] = leaves[tree, node].get(output, 0.0) + weight

    trees: dict[int, RawTree] = {tree: [] for tree in places}
    for tree, node, mode, column, value, missing_true, *children in zip(
        tree_ids,
        node_ids,
        attributes["nodes_modes"],
        attributes["nodes_featureids"],
        _numbers(attributes, "nodes_values"),
        attributes.get("nodes_missing_value_tracks_true") or [0] * len(node_ids),
        attributes["nodes_truenodeids"],
        attributes["nodes_falsenodeids"],
        strict=True,
    ):
        if mode == "LEAF":
            trees[tree].append(leaves[tree, node])
        elif all(child in places[tree] for child in children):
            trees[tree].append(
                _split(mode, column, [value], missing_true, [places[tree][c] for c in children])
            )
        else:
            raise ModelError(f"Tree {tree}, node {node}: a child is not in the ONNX model.")
    outputs = attributes["n_targets"] if classes is None else len(classes)
    if outputs == 1 and attributes.get("post_transform", "NONE") != "NONE":
        raise ModelError(_DISPUTED_TRANSFORM)
    return _ensemble(attributes, columns, [_join_chains(tree) for tree in trees.values()], outputs)


def _join_chains(tree: RawTree) -> RawTree:
    """A set of categories is written as a chain of equality tests that share a child. Make it one split."""
    joined: dict[int, ColumnSplit | Weights] = dict(enumerate(tree))
    for place in range(len(tree)):
        node = joined.get(place)
        if not isinstance(node, ColumnSplit) or not isinstance(node.test, frozenset):
            continue
        members = set(node.test)
        while (
            node.right not in (0, place)
            and isinstance(link := joined.get(node.right), ColumnSplit)
            and isinstance(link.test, frozenset)
            and (link.column, link.left, len(link.test)) == (node.column, node.left, 1)
        ):
            del joined[node.right]
            members |= link.test
            node = node._replace(right=link.right, missing_left=node.missing_left or link.missing_left)
        joined[place] = node._replace(test=frozenset(members))
    places = {old: new for new, old in enumerate(joined)}
    return [
        node._replace(left=places[node.left], right=places[node.right])
        if isinstance(node, ColumnSplit)
        else node
        for node in joined.values()
    ]


def _linked_ensemble(attributes: Attributes, columns: list[Column]) -> list[Formula]:
    """TreeEnsemble (ai.onnx.ml 5), which lists splits and leaves apart, and gives each tree's root."""
    if attributes.get("post_transform"):
        raise ModelError(_DISPUTED_TRANSFORM)
    modes = [_MODES[mode] for mode in attributes["nodes_modes"].tolist()]
    members = _member_sets(attributes.get("membership_values", np.empty(0)))
    values = [
        next(members, []) if mode == "BRANCH_MEMBER" else [value]
        for mode, value in zip(modes, attributes["nodes_splits"].tolist(), strict=True)
    ]
    missing_true = attributes.get("nodes_missing_value_tracks_true") or [0] * len(modes)
    leaves = list(zip(attributes["leaf_targetids"], attributes["leaf_weights"].tolist(), strict=True))

    trees: list[RawTree] = []
    unvisited = set(range(len(modes)))
    for root in attributes["tree_roots"]:
        tree: RawTree = []
        waiting = [(root, 0)]
        for node, is_leaf in waiting:
            if is_leaf and 0 <= node < len(leaves):
                tree.append(dict([leaves[node]]))
                continue
            if is_leaf or node not in unvisited:
                raise ModelError(
                    f"Tree {len(trees)}: node {node} is reached twice, or is not in the ONNX model."
                )
            unvisited.remove(node)
            branches = [
                (attributes[f"nodes_{side}nodeids"][node], attributes[f"nodes_{side}leafs"][node])
                for side in ("true", "false")
            ]
            if (
                node == root and branches[0] == branches[1] and branches[0][1]
            ):  # how a tree of one leaf is written
                waiting.append(branches[0])
                continue
            column, children = attributes["nodes_featureids"][node], [len(waiting), len(waiting) + 1]
            tree.append(_split(modes[node], column, values[node], missing_true[node], children))
            waiting += branches
        trees.append(tree)
    spelt = {"aggregate_function": _AGGREGATES[attributes.get("aggregate_function", 1)]}
    return _ensemble(spelt, columns, trees, attributes["n_targets"])


def _member_sets(values: NDArray[Any]) -> Iterator[list[float]]:
    """The sets in a list where NaN ends each."""
    for part in np.split(values, np.flatnonzero(np.isnan(values))):
        yield part[~np.isnan(part)].tolist()


def _split(
    mode: str, column: int, values: list[float], missing_true: int, children: list[int]
) -> ColumnSplit:
    """`children` are where a row goes if the test is true, and if it is false."""
    if mode not in _MODES:
        raise ModelError(f"The ONNX test {mode[:50]!r} is not known.")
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
        raise ModelError(
            f"The ONNX trees are combined by {aggregate[:50]}. Only SUM and AVERAGE can be read."
        )
    leaves = [node for tree in trees for node in tree if isinstance(node, dict)]
    named = {output for leaf in leaves for output in leaf}
    if not all(0 <= k < outputs for k in named) or len(base) not in (
        0,
        1 if outputs <= 2 else outputs,
        outputs,
    ):
        raise ValueError("the trees' outputs are not those that it states")
    scale, seen = 1 / len(trees) if aggregate == "AVERAGE" else 1.0, Columns(_with_categories(columns, trees))

    def convert(tree: RawTree, value: Callable[[Weights], Sequence[float]]) -> Tree:
        return seen.tree([Leaf(value(node)) if isinstance(node, dict) else node for node in tree])

    # With two classes, one weight may stand alone. It is the second class's, whichever id it carries.
    lone, whole = outputs == 2 and len(named) == 1, scale * len(trees)

    def shares(leaf: Weights) -> list[float]:
        second = sum(leaf.values()) * whole
        return [1 - second, second] if lone else [leaf.get(k, 0.0) * whole for k in range(outputs)]

    def are_frequencies(leaf: Weights) -> bool:
        return min(shares(leaf)) > -_TOLERANCE and abs(sum(shares(leaf)) - 1) < _TOLERANCE

    if outputs > 1 and transform == "NONE" and not any(base) and all(map(are_frequencies, leaves)):
        forest = [
            Frequencies(convert(tree, lambda leaf: _without_noise(shares(leaf))).nodes) for tree in trees
        ]
        row = [Formula({Output(tree, k, True): 1 / len(forest) for tree in forest}) for k in range(outputs)]
        return [row[1].scaled(-1, 1), row[1]] if outputs == 2 else row

    sums: list[dict[Any, float]] = [{} for _ in range(outputs)]
    for tree in trees:  # As a rule, a boosted tree adds to one class alone.
        own = sorted({output for node in tree if isinstance(node, dict) for output in node})
        converted = convert(tree, lambda leaf: [leaf.get(output, 0.0) for output in own])  # noqa: B023
        for index, output in enumerate(own):
            sums[output][Output(converted, index, aggregate == "AVERAGE")] = scale
    row = list(map(Formula, sums))
    if outputs != 2:
        return _transformed(attributes, list(map(Formula.scaled, row, [1] * outputs, base or [0] * outputs)))

    # Runtimes disagree on two base values, and on a softmax of one weight.
    if lone and len(base) < 2 and transform != "SOFTMAX":
        second = row[named.pop()].scaled(1, sum(base))
    elif lone or any(base):
        raise Unsupported
    elif all(leaf.get(0, 0.0) == -leaf.get(1, 0.0) for leaf in leaves):
        second = row[1]
    else:
        return _transformed(attributes, row)
    return _transformed(attributes, [second.scaled(-1), second])


def _without_noise(shares: list[float]) -> list[float]:
    """Undo float32's noise, so that a pure leaf is pure again."""
    return [min(max(round(p, 7), 0.0), 1.0) if abs(p - round(p)) > 2e-7 else round(p) for p in shares]


def _with_categories(columns: list[Column], trees: list[RawTree]) -> list[Column]:
    """A column of numbers that the trees test for equality holds the codes of categories."""
    codes: defaultdict[int, set[float]] = defaultdict(set)
    compared = set()
    for split in (node for tree in trees for node in tree if isinstance(node, ColumnSplit)):
        if isinstance(split.test, frozenset):
            codes[split.column] |= {code for code in split.test if math.isfinite(code)}
        else:
            compared.add(split.column)

    def coded(index: int, column: Column) -> Column:
        if index not in codes or not column.line or not column.input:
            return column
        if index in compared:
            raise ModelError(
                f"The ONNX trees test {column.input.name!r} both for equality and against thresholds."
            )
        return encode(column, {code: code for code in sorted(codes[index])}, math.inf, None)

    return [coded(index, column) for index, column in enumerate(columns)]


MODELS: dict[str, Callable[[Attributes, list[Column]], list[Formula]]] = {
    "TreeEnsembleClassifier": _listed_ensemble,
    "TreeEnsembleRegressor": _listed_ensemble,
    "TreeEnsemble": _linked_ensemble,
    "LinearClassifier": _linear,
    "LinearRegressor": _linear,
}
