"""The rule that a row follows in a source's tree: the tests on its way to a leaf, merged by feature."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from core.data.schema import Feature, Value, name_key
from core.explain.profile import SourceTree
from core.explain.spelling import spell, spell_split
from core.numerics.arrays import Floats
from core.trees.graft import graft, map_schema
from core.trees.nodes import ABSENT, LEAF, Nodes
from core.trees.walk import goes_left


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
        self._tree, self._dates = tree, set(map(name_key, dates))
        mapping = map_schema(tree.model.features, features, np.ones(len(features), bool))
        mapping.columns[~tree.usable] = ABSENT
        self.grafted = graft(tree.ensemble.exact_nodes, mapping)

    def follow(self, row: Floats) -> LeafRule:
        """Return the rule of a row that has the model's features."""
        nodes, node, by_name = self._tree.ensemble.nodes, 0, dict[str, Condition]()
        while nodes.feature[node] != LEAF:
            feature, column = self._tree.model.features[nodes.feature[node]], self.grafted.feature[node]
            assumed, threshold = bool(column == ABSENT), float(nodes.threshold[node])
            went_left = _goes_left(self.grafted, node, row)
            condition = by_name.setdefault(feature.name, Condition(feature.name, assumed=assumed))
            if not assumed and np.isnan(row[column]):
                condition.missing = True
            elif feature.type == "category" and not np.isinf(threshold):
                _narrow_categories(condition, [feature.categories[c] for c in nodes.codes(node)], went_left)
            else:
                _narrow_range(condition, threshold, went_left)
            node = nodes.left[node] if went_left else nodes.right[node]
        conditions, precision = list(by_name.values()), self._tree.ensemble.precision
        clauses = [_in_words(one, precision, name_key(one.feature) in self._dates) for one in conditions]
        text = " and ".join(clauses) or "always"
        return LeafRule(text, conditions, *self._tree.prediction_at(node), self._tree.out_of)


def _goes_left(nodes: Nodes, node: int, row: Floats) -> bool:
    if (column := nodes.feature[node]) == ABSENT:
        return bool(nodes.cover[nodes.left[node]] >= nodes.cover[nodes.right[node]])
    is_listed = row[column] in nodes.codes(node)
    return goes_left(row[column], nodes.threshold[node], nodes.missing_left[node], is_listed)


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
