"""The top of a tree, cut to a size that can be read."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from app.resources.pages.task_columns import TaskColumn, TaskColumns
from core.data.schema import Value, listed
from core.explain.profile import SourceTree
from core.explain.spelling import spell, spell_split
from core.trees.nodes import LEAF

_MOST_ENDS = 7
_MOST_DEPTH = 4
_PRESENT, _MISSING = "has a value", "is missing"


@dataclass(frozen=True)
class Box:
    """A node of the drawing: a question, whose `children` are yes and no, or an end."""

    label: Value
    agreeing: float | None
    rows: int | None  # only if the source counted them
    goes_on: bool = False  # an end of the drawing, but not of the tree
    asks: TaskColumn | None = None
    test: str = ""
    gap_says_yes: bool | None = None  # None if the question itself is whether there is a gap
    children: tuple["Box", ...] = ()

    def all(self) -> Iterator["Box"]:
        yield self
        for child in self.children:
            yield from child.all()

    @property
    def ends(self) -> int:
        return sum(not box.children for box in self.all())


def draw_tree(tree: SourceTree, task: TaskColumns) -> Box:
    nodes, opened = tree.ensemble.nodes, _most_telling(tree)
    columns = task.match(tree.model.features, tree.usable)

    def box(node: int) -> Box:
        label, agreeing, rows = tree.says(node)
        facts = label, agreeing, round(rows) if rows and tree.is_counted else None
        if node not in opened:
            return Box(*facts, goes_on=nodes.feature[node] != LEAF)
        column = columns[nodes.feature[node]]
        test, gap = _test(tree, node, column.is_date), bool(nodes.missing_left[node])
        children = box(nodes.left[node]), box(nodes.right[node])
        return Box(*facts, False, column, test, None if test in (_PRESENT, _MISSING) else gap, children)

    return box(0)


def _most_telling(tree: SourceTree) -> set[int]:
    """From the root, again and again open the split at which the most rows are still misjudged."""
    nodes = tree.ensemble.nodes
    misjudged = nodes.cover * (1 - tree.ensemble.values.max(axis=1) if tree.model.classes else 1)
    depths, opened = {0: 0}, set[int]()
    while len(opened) + 1 < _MOST_ENDS:
        closed = [n for n in depths.keys() - opened if nodes.feature[n] != LEAF and depths[n] < _MOST_DEPTH]
        if not closed:
            break
        node = max(sorted(closed), key=lambda n: round(float(misjudged[n]), 9))
        opened.add(node)
        depths |= dict.fromkeys((int(nodes.left[node]), int(nodes.right[node])), depths[node] + 1)
    return opened


def _test(tree: SourceTree, node: int, is_date: bool) -> str:
    nodes = tree.ensemble.nodes
    threshold = float(nodes.threshold[node])
    if np.isinf(threshold):
        return _PRESENT
    if not np.isnan(threshold):
        bound, is_included = spell_split(threshold, tree.ensemble.precision, is_date=is_date)
        words = ("before", "no later than") if is_date else ("below", "at most")
        return f"{words[is_included]} {bound}"
    categories = tree.model.features[nodes.feature[node]].categories
    named = [categories[code] for code in nodes.set_codes[nodes.set_start[node] : nodes.set_start[node + 1]]]
    if not named:
        return _MISSING if nodes.missing_left[node] else "is in an empty list"
    return f"is {spell(named[0])}" if len(named) == 1 else f"is one of {listed(named)}"
