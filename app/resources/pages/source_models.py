"""A source's own model as a report shows it: the top of its tree, or the terms of its linear score."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from app.resources.inference.explain.subject import ExplainedModel
from core.data.rows import match_features
from core.data.schema import UNMATCHED, Feature, listed, match_values, name_key
from core.explain.profile import SourceTree
from core.explain.spelling import spell, spell_date, spell_split
from core.numerics.arrays import Flags
from core.sources.linear import Factor
from core.sources.model import SourceModel
from core.trees.nodes import LEAF

_MOST_ENDS, _MOST_DEPTH, _MOST_TERMS = 7, 4, 40
_LARGEST_LOG_RATIO = 20
_PRESENT, _MISSING = "has a value", "is missing"


class Column(NamedTuple):
    """A source's feature, as the task has it."""

    name: str
    is_absent: bool
    is_mostly_empty: bool
    is_date: bool


def _columns(subject: ExplainedModel, features: Sequence[Feature], usable: Flags) -> list[Column]:
    own = [Feature(feature.name, feature.type) for feature in subject.info["features"]]
    places = np.where(usable, match_features(features, own), UNMATCHED)
    is_empty = np.append(np.isnan(subject.profile.baseline), False)  # UNMATCHED picks the last
    dates = set(map(name_key, subject.dates))
    return [
        Column(feature.name, place == UNMATCHED, is_empty[place], name_key(feature.name) in dates)
        for feature, place in zip(features, places, strict=True)
    ]


def draw_tree(subject: ExplainedModel, tree: SourceTree) -> dict[int, dict[str, Any]]:
    """The boxes to draw, by node. A question's `children` are its yes and no nodes, and an end has none."""
    nodes, opened = tree.ensemble.nodes, _most_informative_splits(tree)
    columns, boxes = _columns(subject, tree.model.features, tree.usable), {}

    def add(node: int) -> int:
        """Add the node and those below it, and return how many ends they have."""
        label, agreeing, rows = tree.prediction_at(node)
        box: dict[str, Any] = {"label": label, "agreeing": agreeing, "children": [], "ends": 1, "asks": None}
        box["rows"] = round(rows) if rows and tree.is_counted else None
        box["is_cut_off"] = node not in opened and nodes.feature[node] != LEAF
        if node in opened:
            column, children = columns[nodes.feature[node]], [int(nodes.left[node]), int(nodes.right[node])]
            test = _question(tree, node, column.is_date)
            box |= {"asks": column, "test": test, "children": children, "ends": sum(map(add, children))}
            box["missing_is_yes"] = None if test in (_PRESENT, _MISSING) else bool(nodes.missing_left[node])
        boxes[node] = box
        return int(box["ends"])

    add(0)
    return boxes


def _most_informative_splits(tree: SourceTree) -> set[int]:
    """Starting at the root, repeatedly open the split at which the most rows are still misclassified."""
    nodes = tree.ensemble.nodes
    errors = nodes.cover * (1 - tree.ensemble.values.max(axis=1) if tree.model.classes else 1)
    depths, opened = {0: 0}, set[int]()
    while len(opened) + 1 < _MOST_ENDS:
        closed = [n for n in depths.keys() - opened if nodes.feature[n] != LEAF and depths[n] < _MOST_DEPTH]
        if not closed:
            break
        opened.add(node := max(sorted(closed), key=lambda n: round(float(errors[n]), 9)))
        depths |= dict.fromkeys((int(nodes.left[node]), int(nodes.right[node])), depths[node] + 1)
    return opened


def _question(tree: SourceTree, node: int, is_date: bool) -> str:
    nodes = tree.ensemble.nodes
    if np.isinf(threshold := float(nodes.threshold[node])):
        return _PRESENT
    if not np.isnan(threshold):
        bound, is_included = spell_split(threshold, tree.ensemble.precision, is_date=is_date)
        words = ("before", "no later than") if is_date else ("below", "at most")
        return f"{words[is_included]} {bound}"
    categories = tree.model.features[nodes.feature[node]].categories
    named = [categories[code] for code in nodes.codes(node)]
    if not named:
        return _MISSING if nodes.missing_left[node] else "is in an empty list"
    return f"is {spell(named[0])}" if len(named) == 1 else f"is one of {listed(named)}"


def tabulate_score(subject: ExplainedModel, model: SourceModel) -> dict[str, Any]:
    """The first terms, in the source's own order, since coefficients in different units cannot be ranked.

    A logistic score is shown for the positive class, its `case`. A Cox model has its baseline `survival`.
    Either gives each term a `ratio`, of odds or of hazards, which for a category is against a `reference`.
    """
    score, positive = model.linear, subject.info["positive"]
    assert score is not None
    case, sign, columns = None, 1, _columns(subject, model.features, np.ones(len(model.features), bool))
    survival = math.exp(-model.baseline(subject.info.get("horizon", 0))) if model.baseline else None
    if len(score.intercept) == 1 and score.link == "logistic" and len(model.classes) == 2:
        is_first = positive is not None and match_values([positive], model.classes)[0] == 0
        case, sign = model.classes[not is_first], -1 if is_first else 1
    coefficients, terms = sign * score.coefficients, []
    # What each category adds, by the terms that are a single indicator.
    effects = [np.zeros(len(feature.categories)) for feature in model.features]
    for term, coefficient in zip(score.terms, coefficients[:, 0], strict=True):
        if len(term) == 1 and term[0].categories:
            effects[term[0].feature][list(term[0].categories)] += coefficient
    for term, values in zip(score.terms[:_MOST_TERMS], coefficients.tolist(), strict=False):
        words = (_in_words(one, model.features[one.feature], columns[one.feature].is_date) for one in term)
        row = {"words": " × ".join(words), "coefficients": values, "reference": None, "is_reference": False}
        change = values[0]
        if len(term) == 1 and (codes := term[0].categories):
            effect, categories = effects[term[0].feature], model.features[term[0].feature].categories
            base = int(np.argmax(effect == 0))  # the first that has no term, or else the first of all
            change = effect[codes[0]] - effect[base]
            row |= {"reference": categories[base], "is_reference": base in codes}
        row["ratio"] = math.exp(change) if abs(change) < _LARGEST_LOG_RATIO else None
        terms.append(row | {"columns": [columns[factor.feature] for factor in term]})
    return {"case": case, "survival": survival, "intercept": sign * score.intercept, "terms": terms}


def _in_words(factor: Factor, feature: Feature, is_date: bool) -> str:
    words = feature.name
    if factor.is_missing:
        return f"[{words} is missing]"
    if factor.categories is not None:
        named = listed([feature.categories[code] for code in factor.categories])
        return f"[{words} is {'' if len(factor.categories) == 1 else 'one of '}{named}]"
    if factor.between is not None:
        low, high = (end is not None and (spell_date if is_date else spell)(end) for end in factor.between)
        return f"[{f'{low} ≤ ' if low else ''}{words}{f' < {high}' if high else ''}]"
    words = _shifted(f"{words} in days" if is_date else words, factor.offset)
    if factor.log:
        words = f"ln{words}" if factor.offset else f"ln({words})"
    words = _shifted(words, -factor.center)
    return words if factor.power == 1 else f"{words}^{spell(factor.power)}"


def _shifted(words: str, amount: float) -> str:
    return f"({words} {'+' if amount > 0 else '−'} {abs(amount):.7g})" if amount else words
