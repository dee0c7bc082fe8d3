"""Simplify a predictor into fewer parts that compute the same, up to rounding. The result is never stored."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import fields

import numpy as np

from core.data.encoding import Encoder
from core.numerics.arrays import Floats
from core.predictors.parts import Chain, Clip, Credit, Linear, Link, Part, Sum, Trees
from core.predictors.scores import Factors
from core.predictors.splines import Splines, add_splines
from core.trees.nodes import join_nodes

Term = tuple[float, Part]

_FEW_NODES = 100_000  # Joining larger forests would save no time, and the copy would take memory.


def merged(part: Part) -> Part:
    """Flatten nested sums and chains, and in each sum join the terms that are alike.

    Trees become one forest, linear maps or splines one map, and a first step that chains share is taken once.
    """
    if isinstance(part, Credit):
        return merged(part.part)
    if isinstance(part, Chain):
        steps: list[Part] = []
        for member in map(merged, part.parts):
            for step in member.parts if isinstance(member, Chain) else [member]:
                if isinstance(step, Linear) and steps and isinstance(clip := steps[-1], Clip):
                    steps[-1] = add_splines([(1, Splines(**vars(clip), **vars(step)))])
                else:
                    steps.append(step)
        return steps[0] if len(steps) == 1 else Chain(tuple(steps))
    if not isinstance(part, Sum):
        return part
    bias = np.zeros(len(part.bias))
    alike: dict[object, list[Term]] = defaultdict(list)
    for place, (weight, term) in enumerate(_terms(part, 1.0, bias)):
        alike[_likeness(term) or place].append((weight, term))
    terms = [_join(group, len(bias)) if len(group) > 1 else group[0] for group in alike.values()]
    return terms[0][1] if len(terms) == 1 and terms[0][0] == 1 and not bias.any() else _sum(terms, bias)


def _terms(part: Part, weight: float, bias: Floats) -> Iterator[Term]:
    """Yield the terms of nested sums, and add their biases to `bias`."""
    if isinstance(part, Credit):
        yield from _terms(part.part, weight, bias)
    elif isinstance(part, Sum):
        bias += weight * part.bias
        for own, member in zip(part.weights, part.parts, strict=True):
            yield from _terms(member, weight * own, bias)
    elif weight:
        yield weight, merged(part)


def _likeness(part: Part) -> tuple[object, ...] | None:
    """Return a key that is equal for terms that can be joined, or None."""
    if isinstance(part, Trees) and len(part.values) <= _FEW_NODES and not part.shares_nodes:
        return len(part.widths) > 0, part.divides_rows
    if isinstance(part, Linear | Splines):
        return (type(part),)
    first = part.parts[0] if isinstance(part, Chain) and part.parts else None
    if isinstance(first, Encoder | Link | Factors):
        return type(first), *(np.asarray(getattr(first, field.name)).tobytes() for field in fields(first))
    return None


def _join(terms: list[Term], width: int) -> Term:
    if trees := [(weight, part) for weight, part in terms if isinstance(part, Trees)]:
        values = np.concatenate([weight * part.values for weight, part in trees])
        widths = np.concatenate([part.widths for _, part in trees])
        return 1.0, Trees(join_nodes([part.nodes for _, part in trees]), values, widths)
    if maps := [(weight, part) for weight, part in terms if isinstance(part, Linear)]:
        weights = np.sum([weight * part.weights for weight, part in maps], axis=0)
        return 1.0, Linear(weights, np.sum([weight * part.bias for weight, part in maps], axis=0))
    if splines := [(weight, part) for weight, part in terms if isinstance(part, Splines)]:
        return 1.0, add_splines(splines)
    chains = [(weight, part.parts) for weight, part in terms if isinstance(part, Chain)]
    rests: list[Term] = [(weight, Chain(parts[1:])) for weight, parts in chains]
    return 1.0, merged(Chain((chains[0][1][0], _sum(rests, np.zeros(width)))))


def _sum(terms: list[Term], bias: Floats) -> Sum:
    return Sum(tuple(part for _, part in terms), tuple(weight for weight, _ in terms), bias)
