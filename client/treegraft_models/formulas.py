"""Arithmetic on predictions, for formats that compute theirs in steps.

A formula is a weighted sum of parts: linear terms, the outputs of trees, and links of other formulas. A
reader applies its format's steps to formulas, and `scores` recognises the result as a model.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

from treegraft_models.documents import Tree
from treegraft_models.errors import unreadable

Term = tuple[tuple[tuple[str, Any], ...], ...]
"""A product of factors. Each factor is the items of its object in a model document."""

ONE: Term = ()
_SYMMETRIC = ("logistic", "probit")  # link(−z) = 1 − link(z)


@dataclass(frozen=True)
class Output:
    """One of the numbers in a tree's leaves. The trees of a `forest` are averaged, not boosted."""

    tree: Tree
    index: int = 0
    forest: bool = False
    nonnegative: bool = False


@dataclass(frozen=True)
class Linked:
    link: str
    inner: "Formula"


@dataclass(frozen=True)
class Share:
    """One formula of `row`, divided by the sum of all."""

    row: tuple["Formula", ...]
    index: int


Part = Term | Output | Linked | Share


@dataclass(frozen=True)
class Formula:
    weights: dict[Part, float]

    @property
    def constant(self) -> float:
        return self.weights.get(ONE, 0.0)

    @cached_property
    def parts(self) -> dict[Part, float]:
        """The weights without the constant."""
        return {part: weight for part, weight in self.weights.items() if part != ONE}

    @property
    def has_nonnegative_parts(self) -> bool:
        return all(p.nonnegative if isinstance(p, Output) else not isinstance(p, tuple) for p in self.parts)

    @cached_property
    def _hash(self) -> int:
        return hash(frozenset(self.weights.items()))

    def __hash__(self) -> int:
        return self._hash

    def __add__(self, other: "Formula") -> "Formula":
        return weighted_sum([(1, self), (1, other)])

    def __sub__(self, other: "Formula") -> "Formula":
        return weighted_sum([(1, self), (-1, other)])

    def scaled(self, factor: float, shift: float = 0.0) -> "Formula":
        return weighted_sum([(factor, self), (shift, constant(1))])

    def __mul__(self, other: "Formula") -> "Formula":
        if not self.parts or not other.parts:
            return other.scaled(self.constant) if other.parts else self.scaled(other.constant)
        terms = [[(p, w) for p, w in one.weights.items() if isinstance(p, tuple)] for one in (self, other)]
        if [len(listed) for listed in terms] != [len(self.weights), len(other.weights)]:
            raise unreadable("a product of predictions")
        return weighted_sum((v * w, Formula({p + q: 1})) for p, v in terms[0] for q, w in terms[1])

    def __truediv__(self, other: "Formula") -> "Formula":
        if not other.parts:
            return self.scaled(1 / other.constant)
        if other.constant == 1 and any(isinstance(part, Linked) for part in other.parts):
            grown = other.scaled(1, -1)
            name, inner = grown.unlinked()
            if name == "exp" and self == grown:
                return link("logistic", inner)
            if name == "exp":
                return self * link("logistic", inner.scaled(-1))
        return self * _curve(other, -1)

    def unlinked(self) -> tuple[str, "Formula"]:
        """The link and the inner formula that give this one."""
        if not any(isinstance(part, Linked | Share) for part in self.parts):
            return "identity", self
        (part, weight), *others = self.parts.items()
        if isinstance(part, Linked) and not others:
            if (weight, self.constant) == (1, 0):
                return part.link, part.inner
            if (weight, self.constant) == (-1, 1) and part.link in _SYMMETRIC:
                return part.link, part.inner.scaled(-1)
            if part.link == "exp" and weight > 0 and not self.constant:
                return part.link, part.inner.scaled(1, math.log(weight))
        raise unreadable("arithmetic after its link")


def constant(number: float) -> Formula:
    return Formula({ONE: number} if number else {})


def term(**factor: Any) -> Formula:
    return Formula({(tuple(factor.items()),): 1.0})


def weighted_sum(weighted: Iterable[tuple[float, Formula]]) -> Formula:
    weights: dict[Part, float] = {}
    for factor, formula in weighted:
        for part, weight in formula.weights.items():
            weights[part] = weights.get(part, 0.0) + factor * weight
    return Formula({part: weight for part, weight in weights.items() if weight})


def total(row: Iterable[Formula]) -> Formula:
    """The sum, in which a whole row of shares counts as the constant that it is."""
    found = weighted_sum((1, formula) for formula in row)
    shares = Counter((part.row, weight) for part, weight in found.parts.items() if isinstance(part, Share))
    for (whole, weight), count in shares.items():
        if count == len(whole):
            found -= Formula({Share(whole, index): weight for index in range(count)} | {ONE: -weight})
    return found


def link(name: str, inner: Formula) -> Formula:
    """A symmetric link is written with a positive slope, so that link(z) + link(−z) is seen to be 1."""
    if name in _SYMMETRIC and next(iter(inner.parts.values()), 0) < 0:
        return link(name, inner.scaled(-1)).scaled(-1, 1)
    return inner if name == "identity" else Formula({Linked(name, inner): 1.0})


def normalize(row: Sequence[Formula]) -> list[Formula]:
    """Divide each formula by the sum of all."""
    whole, shared = total(row), tuple(row)
    if not whole.parts:
        return [formula / whole for formula in row]
    if len(row) == 2:
        (first_link, first), (second_link, second) = (formula.unlinked() for formula in row)
        if first_link == second_link == "exp":
            return [link("logistic", first - second), link("logistic", second - first)]
    return [Formula({Share(shared, index): 1.0}) for index in range(len(row))]


def softmax(row: Sequence[Formula]) -> list[Formula]:
    return normalize([link("exp", formula) for formula in row])


def calculate(function: str, inputs: Sequence[Formula]) -> Formula:
    """Apply a function, by the name that PMML gives it."""
    match function, inputs:
        case "+", [first, second]:
            return first + second
        case "-", [first, second]:
            return first - second
        case "/", [first, second]:
            return first / second
        case "*" | "product", _:
            return reduce(Formula.__mul__, inputs)
        case "sum" | "avg", _:
            return total(inputs).scaled(1 if function == "sum" else 1 / len(inputs))
        case "exp", [first]:
            return link("exp", first)
        case "pow", [first, second] if not second.parts:
            return first if second.constant == 1 else _curve(first, second.constant)
        case "sqrt", [first]:
            return _curve(first, 0.5)
        case "ln" | "log10", [first]:
            return _curve(first).scaled(1 if function == "ln" else 1 / math.log(10))
    raise unreadable("a use of the function", function)


def _curve(formula: Formula, power: float | None = None) -> Formula:
    """A power, or else the logarithm, of slope · x + level."""
    match list(formula.parts.items()):
        case [((items,), slope)] if dict(items).keys() <= {"feature", "missing"}:
            factor, offset = dict(items), formula.constant / slope
            if power is None and slope > 0:
                return term(**factor, offset=offset, log=True).scaled(1, math.log(slope))
            if power is not None and (slope > 0 or power % 1 == 0):
                return term(**factor, center=-offset, power=power).scaled(slope**power)
    raise unreadable("a power, a logarithm or a quotient of more than one number")
