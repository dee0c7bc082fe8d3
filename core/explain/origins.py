"""Attribute a model's parts to their origins: one of its sources, or the task's own rows."""

import numpy as np

from core.numerics.arrays import Floats
from core.predictors.merging import merged
from core.predictors.parts import TARGET, Chain, Credit, Linear, Part, Sum, Trees, within


def switchboards(part: Part, baseline: Floats, x: Floats, origins: int) -> list[Part]:
    """For each row, return `part` as a function of one switch for each origin. The task's is the last.

    A term sees the baseline while its origin's switch is 0, and the row when it is 1. A term with several
    origins moves by the shares of those that are on.
    """
    return list(map(merged, _switched(part, np.vstack([baseline, x]), origins)))


def tree_origins(part: Part) -> set[int]:
    """Return the sources that have trees of their own in `part`."""
    return {
        credit.origins[0]
        for credit in within(part)
        if isinstance(credit, Credit) and len(credit.origins) == 1
        if any(isinstance(member, Trees) for member in within(credit))
    } - {TARGET}


def source_contributions(part: Part, x: Floats) -> list[Floats]:
    """Return the output for `x` of each term that was learned from sources."""
    if isinstance(part, Sum):
        terms = zip(part.parts, part.weights, strict=True)
        return [weight * output for term, weight in terms for output in source_contributions(term, x)]
    if isinstance(part, Chain) and (first := _first_credited(part)) is not None:
        return source_contributions(part.parts[first], Chain(part.parts[:first])(x))
    return [part(x)] if isinstance(part, Credit) and part.origins != (TARGET,) else []


def _switched(part: Part, x: Floats, origins: int) -> list[Part]:
    """The first row of `x` is the baseline, and each of the others gets a part."""
    if isinstance(part, Sum):
        terms = [_switched(term, x, origins) for term in part.parts]
        return [Sum(tuple(term[row] for term in terms), part.weights, part.bias) for row in range(len(x) - 1)]
    if isinstance(part, Chain) and (first := _first_credited(part)) is not None:
        credited = _switched(part.parts[first], Chain(part.parts[:first])(x), origins)
        return [Chain((one, *part.parts[first + 1 :])) for one in credited]
    credit = part if isinstance(part, Credit) else Credit(part, (TARGET,))
    before, *afters = credit(x)
    shares = np.zeros((origins, 1))
    np.add.at(shares[:, 0], list(credit.origins), np.divide(credit.shares, sum(credit.shares)))
    return [Linear(shares * (after - before), before) for after in afters]


def _first_credited(chain: Chain) -> int | None:
    """Return the index of the first step that contains a `Credit`."""
    credited = (any(isinstance(part, Credit) for part in within(step)) for step in chain.parts)
    return next((index for index, found in enumerate(credited) if found), None)
