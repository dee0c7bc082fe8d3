"""Recognise the formulas that a reader has worked out as scores, which a document can express."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from treegraft_models.documents import Json, Score, Tree, as_list, leaf
from treegraft_models.errors import unreadable
from treegraft_models.formulas import Formula, Linked, Output, Part, Share, Term, constant

_TOLERANCE = 1e-6  # Files store the weights of a mean as float32.
_INSTANT = 1e-9  # How long a jump in a baseline takes, as a share of its time.


def score_of(outputs: Sequence[Formula], link: str = "identity") -> Score:
    """The score with these outputs before its link. They are sums of terms, or sums of trees."""
    terms: dict[Term, list[float]] = {}
    uses: dict[Tree, list[tuple[Output, int, float]]] = {}
    for place, formula in enumerate(outputs):
        for part, weight in formula.parts.items():
            if isinstance(part, Output):
                uses.setdefault(part.tree, []).append((part, place, weight))
            elif isinstance(part, tuple):
                if part not in terms:
                    terms[part] = [0.0] * len(outputs)
                terms[part][place] = weight
            else:
                raise unreadable("a link within a link")
    if terms and uses:
        raise unreadable("both trees and linear terms under one link")
    forest = all(used[0][0].forest for used in uses.values())
    return Score(
        [formula.constant for formula in outputs],
        [_mixed(tree, used, len(outputs), len(uses) if forest else 1) for tree, used in uses.items()],
        [(_nested(factors), weights) for factors, weights in terms.items()],
        combine="mean" if forest else "sum",
        link=link,
    )


def quantity_scores(formula: Formula) -> list[Score]:
    """The scores whose mean is the formula: one for its terms, one for its trees, and one for each link."""
    groups: dict[Any, dict[Part, float]] = {}
    for part, weight in formula.parts.items():
        groups.setdefault(part if isinstance(part, Linked) else type(part), {})[part] = weight
    if formula.constant or not groups:
        groups.setdefault(Output if Output in groups else tuple, {})[()] = formula.constant
    return [_member([Formula(weights).scaled(len(groups))]) for weights in groups.values()]


def class_scores(row: Sequence[Formula]) -> list[Score]:
    """The scores whose mean is the row, which has each class's probability."""
    linked = [[item for item in one.parts.items() if isinstance(item[0], Linked | Share)] for one in row]
    if len(row) == 2 and not any(isinstance(part, Share) for part, _ in linked[1]):
        row, linked = row[1:], linked[1:]
    if len(set(map(len, linked))) > 1:
        raise unreadable("classes with different links")
    scores = []
    for items in zip(*linked, strict=True):
        weight = abs(items[0][1])
        # A part that is subtracted is subtracted from 1.
        member = [Formula({part: 1}) if by > 0 else constant(1) - Formula({part: 1}) for part, by in items]
        if len(row) > 1 and not isinstance(items[0][0], Share):
            raise unreadable("probabilities that do not add up to 1")
        scores.append(replace(_member(member), weight=weight))
        row = [whole - own.scaled(weight) for whole, own in zip(row, member, strict=True)]
    rest = 1 - sum(score.weight for score in scores)
    if rest > _TOLERANCE:
        return [*scores, replace(score_of([formula.scaled(1 / rest) for formula in row]), weight=rest)]
    if rest < -_TOLERANCE or any(one.parts or abs(one.constant) > _TOLERANCE for one in row):
        raise unreadable("arithmetic after its link")
    return scores


def cox_score(score: Score, times: Any, hazards: Any, stepwise: bool) -> Score:
    """A log relative hazard, with its cumulative baseline hazard at these times.

    A document's baseline is linear between its points, so a step needs a point on each side. Before the first
    time, lifelines and scikit-survival both give its hazard.
    """
    knots = np.unique([times[-1] * _INSTANT, *times, *(times * (1 - _INSTANT) if stepwise else ())])
    knots = knots[knots > 0]
    steps = hazards[(np.searchsorted(times, knots, "right") - 1).clip(0)]
    levels = steps if stepwise else np.interp(knots, times, hazards)
    needed = np.pad(levels[2:] > levels[:-2], 1, constant_values=True)
    # The baseline may be for a row that is far from any real one, where survival rounds to 0 or 1.
    scale = 1.0 if 1e-3 < levels[-1] < 100 else levels[-1]
    points = zip(knots[needed].tolist(), np.exp(-levels[needed] / scale).tolist(), strict=True)
    header = score.header | {"baseline": [{"time": time, "survival": left} for time, left in points]}
    return replace(score.rescaled([1.0], [float(np.log(scale))]), link="rank", header=header)


def _member(outputs: Sequence[Formula]) -> Score:
    """The score that has these outputs after its link."""
    shares = [part for formula in outputs for part in formula.weights if isinstance(part, Share)]
    if shares and set(outputs) == {Formula({Share(shares[0].row, k): 1}) for k in range(len(shares[0].row))}:
        outputs = [share.row[share.index] for share in shares]  # A source divides them by their sum.
    links, inner = zip(*(formula.unlinked() for formula in outputs), strict=True)
    if len(set(links)) > 1:
        raise unreadable("classes with different links")
    return score_of(inner, "softmax" if links[0] == "exp" and len(outputs) > 1 else links[0])


def _nested(factors: Term) -> Json:
    factor = {key: list(value) if key == "between" else value for key, value in factors[0]}
    return factor | ({"times": _nested(factors[1:])} if factors[1:] else {})


def _mixed(tree: Tree, uses: Sequence[tuple[Output, int, float]], width: int, scale: int) -> Tree:
    """The tree whose leaves hold what `tree` adds to each output."""
    places = {place for _, place, _ in uses}
    alone = len(places) == 1

    def mix(node: Json) -> Json:
        own, values = as_list(node["value"]), [0.0] * (1 if alone else width)
        for output, place, weight in uses:
            values[0 if alone else place] += scale * weight * own[output.index]
        return leaf(values, node.get("cover"))

    nodes = [node if "left" in node else mix(node) for node in tree.nodes]
    return Tree(nodes, places.pop() if alone and width > 1 else None)
