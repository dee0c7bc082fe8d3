"""Read a document's trees, with errors that name the tree and the node."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from app.formats.limits import Budget
from app.formats.tree_document.checks import (
    MAX_VALUE,
    check_keys,
    choice,
    list_at,
    number,
    show,
    stated,
    weight,
)
from app.formats.tree_document.header import DOCUMENT, Header, Outputs
from core.errors import InputError
from core.numerics.arrays import Floats
from core.sources.ensemble import TreeEnsemble
from core.trees.nodes import LEAF, Nodes, average_leaves_upward, sum_leaves_upward
from core.trees.surrogates import Surrogate

_SPLIT_KEYS = {"feature", "threshold", "categories", "missing", "left", "right", "surrogates"}
_SURROGATE_KEYS = {"feature", "threshold", "categories", "goes"}
_LEAF_KEYS = {"value", "cover"}
_UNSTATED = -1
_LEAST_COVER = 1e-30
_EMPTY_LEAF = 1e-9  # the cover of a leaf that no row reached, as a share of the mean leaf's


def read_trees(body: dict[str, Any], header: Header, budget: Budget) -> TreeEnsemble:
    """The trees with their `combine` and `base`. The nodes keep their order."""
    trees = [_tree(tree, index) for index, tree in enumerate(list_at(body, "trees", DOCUMENT))]
    if not trees:
        raise InputError(f"{DOCUMENT} needs at least one tree.")
    size = sum(len(tree["nodes"]) for tree in trees)
    budget.charge("nodes", size)
    budget.charge("cells", (size + len(trees)) // 2 * header.target.width)

    reader = _NodeReader(header, budget)
    for index, tree in enumerate(trees):
        reader.add_tree(index, tree)
    model = reader.finish()
    if model.counts is not None and body.keys() & {"base", "calibration"}:
        raise InputError('With a "base" or a "calibration", leaves take a "value", not "counts".')
    return replace(
        model,
        combine=choice(body, "combine", ("mean", "sum"), DOCUMENT),
        base=np.array(reader.outputs.read(body["base"], '"base"')) if "base" in body else None,
        surrogates=tuple(reader.surrogates),
    )


def _tree(tree: Any, index: int) -> dict[str, Any]:
    nodes = tree.get("nodes") if isinstance(tree, dict) else None
    if not isinstance(nodes, list) or not nodes:
        raise InputError(f'Tree {index} must be an object with at least one node in "nodes".')
    return stated(tree, {"nodes", "output"}, f"Tree {index}")


class _NodeReader:
    """Gathers the nodes of one tree after another."""

    def __init__(self, header: Header, budget: Budget) -> None:
        self.header, self.budget, self.outputs = header, budget, Outputs(header.target)
        self.roots: list[int] = []
        # For each node: its column, threshold, children (counted from its own root), and side for gaps.
        self.table: list[tuple[int, float, int, int, int]] = []
        self.set_start = [0]
        self.set_codes: list[int] = []
        self.surrogates: list[Surrogate] = []
        self.counts: list[list[float]] = []
        self.values: list[float] = []  # leaf after leaf
        self.cover: list[float] = []

    def add_tree(self, position: int, tree: dict[str, Any]) -> None:
        root, nodes, output = len(self.table), tree["nodes"], tree.get("output")
        self.roots.append(root)
        if output is not None:
            width = self.header.target.width
            if type(output) is not int or not 0 <= output < width:
                raise InputError(f'Tree {position} has the "output" {show(output)}, not 0 to {width - 1}.')
            self.outputs.fix(width, f'Tree {position}, with its "output", and the others')
        for index, node in enumerate(nodes):
            try:
                if not isinstance(node, dict):
                    raise InputError("a node must be an object.")
                if "value" in node or "counts" in node:
                    self._add_leaf(node, output)
                else:
                    self._add_split(node, len(nodes))
            except InputError as error:
                raise type(error)(f"Tree {position}, node {index}: {error}") from None
            self.set_start.append(len(self.set_codes))
        _check_shape(position, [row[2:4] for row in self.table[root:]])

    def _add_leaf(self, node: dict[str, Any], output: int | None) -> None:
        if "counts" in node:
            self._add_counts(node, output)
        else:
            check_keys(node, _LEAF_KEYS, "the leaf")
            if output is None:
                self.values += self.outputs.read(node["value"], '"value"')
            else:
                values = [0.0] * self.header.target.width
                values[output] = number(node["value"], '"value"', MAX_VALUE)
                self.values += values
            self.cover.append(0.0 if node.get("cover") is None else weight(node["cover"], '"cover"'))
        if self.counts and self.cover:
            raise InputError('every leaf must have "counts", or every leaf a "value".')
        self.table.append((LEAF, math.nan, LEAF, LEAF, False))

    def _add_counts(self, node: dict[str, Any], output: int | None) -> None:
        check_keys(node, {"counts"}, "the leaf")
        counts, classes = node["counts"], len(self.header.target.classes)
        if not classes or output is not None:
            raise InputError('for a quantity or one "output", a leaf takes a "value", not "counts".')
        if not isinstance(counts, list) or len(counts) != classes:
            raise InputError(f'"counts" must list one number for each of the {classes} classes.')
        for count in counts:
            weight(count, '"counts"')
        if not any(counts):
            raise InputError('"counts" are all zero.')
        self.counts.append(counts)

    def _add_split(self, node: dict[str, Any], size: int) -> None:
        check_keys(node, _SPLIT_KEYS, "the node")
        if "feature" not in node:
            raise InputError('a node needs "counts", a "value", or the name of a "feature" to split on.')
        column, threshold, codes = self._test(node)
        for side in ("left", "right"):
            child = node.get(side)
            if type(child) is not int or not 0 <= child < size:
                raise InputError(f'the "{side}" child is {show(child)}, but the nodes are 0 to {size - 1}.')
        missing = node.get("missing")
        if missing not in ("left", "right", None):
            raise InputError(f'"missing" is {show(missing)}, not "left" or "right".')
        if node.get("surrogates") is not None:
            self._add_surrogates(list_at(node, "surrogates", "the node"))
        self.set_codes += codes
        direction = _UNSTATED if missing is None else missing == "left"
        self.table.append((column, threshold, node["left"], node["right"], direction))

    def _add_surrogates(self, surrogates: list[Any]) -> None:
        self.budget.charge("nodes", len(surrogates))
        for item in surrogates:
            if stated(item, _SURROGATE_KEYS, "a surrogate").get("goes") not in ("left", "right"):
                raise InputError('a surrogate needs "goes": "left" or "right".')
            self.surrogates.append(Surrogate(len(self.table), *self._test(item), item["goes"] == "left"))

    def _test(self, node: dict[str, Any]) -> tuple[int, float, tuple[int, ...]]:
        """The column, the threshold and the category codes."""
        name, threshold, categories = node.get("feature"), node.get("threshold"), node.get("categories")
        column = self.header.column(name)
        if threshold is None and categories is None and "threshold" in node:
            return column, math.inf, ()
        if self.header.features[column].type == "number":
            if threshold is None or categories is not None:
                raise InputError(
                    f'{show(name)} is a number, so its split takes a "threshold", not "categories".'
                )
            return column, number(threshold, '"threshold"'), ()
        if not isinstance(categories, list) or threshold is not None:
            raise InputError(
                f'{show(name)} is a category, so its split takes "categories", not a "threshold".'
            )
        return column, math.nan, self.header.codes(column, categories)

    def finish(self) -> TreeEnsemble:
        header = self.header
        if self.counts:
            nodes, counts = self._nodes(np.array(self.counts, np.float64))
            return TreeEnsemble.from_counts(nodes, counts, header.precision)
        cover = np.array(self.cover)
        reached = cover >= _LEAST_COVER
        has_cover = bool(reached.any())
        cover[~reached] = max(_EMPTY_LEAF * cover.mean(), _LEAST_COVER) if has_cover else 1
        nodes, _ = self._nodes(cover[:, None])
        values = np.zeros((len(nodes.feature), self.outputs.width))
        values[nodes.feature == LEAF] = np.reshape(self.values, (len(cover), -1))
        values = average_leaves_upward(nodes, values)
        return TreeEnsemble(nodes, values, header.precision, has_cover=has_cover)

    def _nodes(self, at_leaves: Floats) -> tuple[Nodes, Floats]:
        """The nodes, and for each the sums over its leaves of `at_leaves`, whose rows add up to the cover."""
        roots, table = np.array(self.roots, np.int32), np.array(self.table, np.float64).T
        feature, left, right, side = (table[row].astype(np.int32) for row in (0, 2, 3, 4))
        leaves = feature == LEAF
        offsets = np.repeat(roots, np.diff(roots, append=len(feature))) * ~leaves
        left, right = left + offsets, right + offsets

        sums = np.zeros((len(feature), at_leaves.shape[1]))
        sums[leaves] = at_leaves
        sum_leaves_upward(roots, left, right, sums)
        cover = sums.sum(axis=1)
        missing_left = np.where(side == _UNSTATED, cover[left] > cover[right], side == 1)
        sets = np.array(self.set_start, np.int32), np.array(self.set_codes, np.int32)
        return Nodes(roots, feature, table[1].copy(), left, right, missing_left, *sets, cover), sums


def _check_shape(tree: int, children: list[tuple[int, int]]) -> None:
    """Every node must be reached from the root by exactly one path."""
    reached = [True] + [False] * (len(children) - 1)
    waiting = [0]
    for node in waiting:
        for child in children[node]:
            if child == LEAF:
                break
            if reached[child]:
                raise InputError(
                    f"Tree {tree}, node {node}: its child, node {child}, is reached twice. "
                    "A tree has no cycle and no shared node."
                )
            reached[child] = True
            waiting.append(child)
    if len(waiting) < len(children):
        raise InputError(f"Tree {tree}, node {reached.index(False)}: it is unreachable from the root.")
