"""The rule that a row follows in a source's tree: the tests on its way to a leaf, merged by feature."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from core.data.schema import Feature, Value, name_key
from core.explain.profile import SourceTree
from core.explain.spelling import spell, spell_split
from core.numerics.arrays import Floats
from core.numerics.threads import chunks
from core.trees.graft import graft, map_schema
from core.trees.nodes import ABSENT, LEAF
from core.trees.walk import ROWS_PER_REACH, reach_leaves


@dataclass
class Condition:
    """A rule's condition on one feature. With no other field set, it only requires a value to be present."""

    feature: str
    missing: bool = False
    above: float | None = None
    at_most: float | None = None
    one_of: list[Value] | None = None
    none_of: list[Value] | None = None
    assumed: bool = False  # The task lacks the feature, so the rule follows the likelier branch.


@dataclass(frozen=True)
class LeafRule:
    """A leaf's conditions and its prediction: a class with probability `agreeing`, or a quantity.

    `rows` is the number of the source's training rows in the leaf, if known.
    """

    text: str
    conditions: list[Condition]
    label: Value
    agreeing: float | None
    rows: float | None
    trees: int  # if the source has several, this is the rule of the first


class RuleFinder:
    """Finds the rule that each row follows in one tree. `dates` names the features that are dates."""

    def __init__(self, tree: SourceTree, features: Sequence[Feature], dates: Collection[str] = ()) -> None:
        self._dates = set(map(name_key, dates))
        self._tree, nodes = tree, tree.ensemble.nodes
        mapping = map_schema(tree.model.features, features, np.ones(len(features), bool))
        mapping.columns[~tree.usable] = ABSENT
        self.grafted = graft(tree.ensemble.exact_nodes, mapping)
        splits = np.flatnonzero(nodes.feature != LEAF)
        self._parents = np.zeros(len(nodes.feature), np.int32)
        self._parents[nodes.left[splits]] = self._parents[nodes.right[splits]] = splits

    def follow(self, x: Floats) -> list[LeafRule]:
        """Return the rule of each row of `x`, which has the model's features."""
        rules = []
        for rows in chunks(len(x), ROWS_PER_REACH):
            start, leaves, shares = reach_leaves(self.grafted, np.int32(0), x[rows], np.empty(0))
            for row, first, stop in zip(x[rows], start, start[1:], strict=False):
                rules.append(self._rule(row, int(leaves[first + shares[first:stop].argmax()])))
        return rules

    def _rule(self, row: Floats, leaf: int) -> LeafRule:
        model, nodes = self._tree.model, self._tree.ensemble.nodes
        path = [leaf]
        while path[-1]:
            path.append(int(self._parents[path[-1]]))
        by_name: dict[str, Condition] = {}
        for node, child in zip(path[:0:-1], path[-2::-1], strict=False):
            feature, column = model.features[nodes.feature[node]], self.grafted.feature[node]
            assumed = bool(column == ABSENT)
            condition = by_name.setdefault(feature.name, Condition(feature.name, assumed=assumed))
            went_left, threshold = bool(child == nodes.left[node]), float(nodes.threshold[node])
            if not assumed and np.isnan(row[column]):
                condition.missing = True
            elif feature.type == "category" and not np.isinf(threshold):
                _narrow_categories(condition, [feature.categories[c] for c in nodes.codes(node)], went_left)
            else:
                _narrow_range(condition, threshold, went_left)
        conditions, precision = list(by_name.values()), self._tree.ensemble.precision
        clauses = [_in_words(one, precision, name_key(one.feature) in self._dates) for one in conditions]
        text = " and ".join(clauses) or "always"
        return LeafRule(text, conditions, *self._tree.prediction_at(leaf), self._tree.out_of)


def _narrow_range(condition: Condition, threshold: float, went_left: bool) -> None:
    if np.isinf(threshold):
        condition.missing |= not went_left
    elif went_left:
        condition.at_most = threshold if condition.at_most is None else min(condition.at_most, threshold)
    else:
        condition.above = threshold if condition.above is None else max(condition.above, threshold)


def _narrow_categories(condition: Condition, listed: list[Value], went_left: bool) -> None:
    if condition.one_of is not None:
        known = set(listed)
        condition.one_of = [value for value in condition.one_of if (value in known) == went_left]
    elif went_left:
        excluded = set(condition.none_of or ())
        condition.one_of, condition.none_of = [value for value in listed if value not in excluded], None
    else:
        condition.none_of = list(dict.fromkeys([*(condition.none_of or ()), *listed])) or None


def _in_words(condition: Condition, precision: str, is_date: bool) -> str:
    name, ends = condition.feature, (condition.above, condition.at_most)
    above, at_most = (None if end is None else spell_split(end, precision, is_date=is_date) for end in ends)
    if condition.missing:
        words = f"{name} is missing"
    elif condition.one_of is not None:
        words = f"{name} is {' or '.join(map(spell, condition.one_of))}"
    elif condition.none_of is not None:
        words = f"{name} is not {' or '.join(map(spell, condition.none_of))}"
    elif at_most is None:
        words = f"{name} is present" if above is None else f"{name} {'>' if above[1] else '≥'} {above[0]}"
    else:
        words = f"{name} {'≤' if at_most[1] else '<'} {at_most[0]}"
        words = words if above is None else f"{above[0]} {'<' if above[1] else '≤'} {words}"
    return f"{words} (assumed)" if condition.assumed else words
