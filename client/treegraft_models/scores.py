"""A score is what a model's trees or terms add up to, with its link. A model is a mean of scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from treegraft_models.errors import unreadable
from treegraft_models.formulas import Formula, Linked, Output, Part, Share, Term, constant
from treegraft_models.trees import Leaf, Tree

Json = dict[str, Any]

_TOLERANCE = 1e-6  # Files store the weights of a mean as float32.


class Curve(NamedTuple):
    """A piecewise-linear map through the points (x, y), flat past its ends."""

    x: list[float]
    y: list[float]


@dataclass(frozen=True)
class Score:
    """calibration(link(base + scale · z)), where z comes from `trees`, or else from `terms`.

    There is one output for a quantity or for the second of two classes, and otherwise one for each class.
    `base`, `scale`, `calibration` and each term's coefficients have an entry for each output.
    """

    base: Sequence[float]
    trees: Sequence[Tree] = ()
    terms: Sequence[tuple[Json, Sequence[float]]] = ()
    """Each term as a document writes it, and its coefficients."""
    scale: Sequence[float] | None = None
    combine: str = "sum"
    link: str = "identity"
    calibration: Sequence[Curve] = ()
    counted: bool = False
    """Whether the leaves' values are their numbers of rows in each class, of which they predict the share."""
    weight: float = 1.0
    rows: float | None = None

    def rescaled(self, factors: Sequence[float], shifts: Sequence[float] | None = None) -> "Score":
        """Multiply and shift each output before the link."""
        shifts, scale = shifts or [0.0] * len(factors), self.scale or [1.0] * len(factors)
        return replace(
            self,
            base=[base * by + shift for base, by, shift in zip(self.base, factors, shifts, strict=True)],
            scale=[own * by for own, by in zip(scale, factors, strict=True)],
        )

    def linked(self, link: str, factor: float = 1.0) -> "Score":
        """Multiply the score by `factor`, and then put it through `link`."""
        return replace(self.rescaled([factor] * len(self.base)), link=link)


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
    return dict(factors[0]) | ({"times": _nested(factors[1:])} if factors[1:] else {})


def _mixed(tree: Tree, uses: Sequence[tuple[Output, int, float]], width: int, scale: int) -> Tree:
    """The tree whose leaves hold what `tree` adds to each output."""
    places = {place for _, place, _ in uses}
    alone = len(places) == 1

    def mix(leaf: Leaf) -> Leaf:
        values = [0.0] * (1 if alone else width)
        for output, place, weight in uses:
            values[0 if alone else place] += scale * weight * leaf.value[output.index]
        return Leaf(values, leaf.cover)

    nodes = [mix(node) if isinstance(node, Leaf) else node for node in tree.nodes]
    return Tree(nodes, places.pop() if alone and width > 1 else None)
