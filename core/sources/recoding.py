"""Re-express a model so that it reads categories where it read numbers, or other categories."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from core.data.schema import Feature
from core.errors import InputError
from core.numerics.arrays import Flags, Floats, Ints, compiled
from core.sources.ensemble import TreeEnsemble
from core.sources.linear import Factor, LinearScore, Term, factor_values
from core.sources.member import Member
from core.sources.model import SourceModel
from core.trees.surrogates import Surrogate
from core.trees.walk import lists_category

_MOST_ADDED = 200_000  # terms
_MOST_TESTS = 50_000_000  # splits times categories

Expansion = list[tuple[Factor | None, float]]
"""Factors, with their weights, that add up to another. None is the constant 1."""


@dataclass(frozen=True)
class Lookup:
    """How one of a model's inputs follows from a category `feature`.

    It is `values[i]` for the category `codes[i]`, `other` for any other, and `gap` for a missing value. If
    `other` is NaN, the model has no input for those: they go right in a tree, and are typical in a score.
    """

    feature: Feature
    codes: Sequence[int]
    values: Sequence[float]
    other: float = math.nan
    gap: float = math.nan


class _Table(NamedTuple):
    """Input f has the entries start[f]:start[f + 1], if it is `looked_up`, and moves to `columns[f]`."""

    columns: Ints
    looked_up: Flags
    start: Ints
    codes: Ints
    values: Floats
    other: Floats
    gap: Floats


class _Tests(NamedTuple):
    """The tests of splits, as in `Nodes`."""

    feature: Ints
    threshold: Floats
    set_start: Ints
    set_codes: Ints
    missing_left: Flags


class Recoding:
    """Applies `lookups`, by input, to models of `width` inputs. Inputs may share one new feature."""

    def __init__(self, lookups: dict[int, Lookup], width: int) -> None:
        self.lookups = lookups
        places: dict[str | int, int] = {}
        keys = (lookups[f].feature.name if f in lookups else f for f in range(width))
        self.columns = [places.setdefault(key, len(places)) for key in keys]

    def features(self, old: Sequence[Feature]) -> tuple[Feature, ...]:
        new = (self.lookups[f].feature if f in self.lookups else feature for f, feature in enumerate(old))
        return tuple(dict(zip(self.columns, new, strict=True)).values())

    def __call__(self, model: SourceModel) -> SourceModel:
        def recode(member: Member) -> Member:
            if isinstance(member, TreeEnsemble):
                return self._trees(member, np.array([f.missing_value for f in model.features], np.float64))
            assert isinstance(member, LinearScore)
            return expand_factors(member, lambda factor: self._expand(factor, model.features[factor.feature]))

        return model.map_members(recode).under(self.features(model.features))

    @cached_property
    def _table(self) -> _Table:
        nothing = Lookup(Feature("", "category"), (), ())
        lookups = [self.lookups.get(f, nothing) for f in range(len(self.columns))]
        return _Table(
            np.array(self.columns, np.int32),
            np.array([lookup is not nothing for lookup in lookups]),
            np.cumsum([0, *(len(lookup.codes) for lookup in lookups)], dtype=np.int32),
            np.array([code for lookup in lookups for code in lookup.codes], np.int32),
            np.array([value for lookup in lookups for value in lookup.values], np.float64),
            np.array([lookup.other for lookup in lookups], np.float64),
            np.array([lookup.gap for lookup in lookups], np.float64),
        )

    def _trees(self, model: TreeEnsemble, missing_values: Floats) -> TreeEnsemble:
        nodes = model.nodes
        old = _Tests(nodes.feature, nodes.threshold, nodes.set_start, nodes.set_codes, nodes.missing_left)
        tests, swapped = self._tests(old, model.exact_nodes.threshold, missing_values)
        left, right = np.where(swapped, nodes.right, nodes.left), np.where(swapped, nodes.left, nodes.right)
        surrogates = self._surrogates(model, swapped, missing_values) if model.surrogates else ()
        return replace(
            model, nodes=nodes._replace(left=left, right=right, **tests._asdict()), surrogates=surrogates
        )

    def _surrogates(
        self, model: TreeEnsemble, swapped_nodes: Flags, missing_values: Floats
    ) -> tuple[Surrogate, ...]:
        listed = model.surrogates
        old = _Tests(
            np.array([s.feature for s in listed], np.int32),
            np.array([s.threshold for s in listed], np.float64),
            np.cumsum([0, *(len(s.codes) for s in listed)], dtype=np.int32),
            np.array([code for s in listed for code in s.codes], np.int32),
            np.zeros(len(listed), bool),
        )
        exact = np.array([s.threshold for s in model.as_float64().surrogates])
        tests, swapped = self._tests(old, exact, missing_values)
        sets = np.split(tests.set_codes, tests.set_start[1:-1])
        return tuple(
            Surrogate(
                s.node,
                feature,
                threshold,
                tuple(codes.tolist()),
                bool(s.goes_left ^ swap ^ swapped_nodes[s.node]),
            )
            for s, feature, threshold, codes, swap in zip(
                listed, tests.feature.tolist(), tests.threshold.tolist(), sets, swapped, strict=True
            )
        )

    def _tests(self, old: _Tests, exact: Floats, missing_values: Floats) -> tuple[_Tests, Flags]:
        table = self._table
        size = int(np.diff(table.start)[old.feature[old.feature >= 0]].sum())
        if size > _MOST_TESTS:
            raise InputError("The model has too many splits to list these categories in each.")
        tests, swapped, torn = _recode_tests(old, exact, missing_values, table, size)
        if torn >= 0:
            owner = int(np.searchsorted(table.start, torn, side="right")) - 1
            raise _torn_error(self.lookups[owner], table.codes[torn])
        return tests, swapped

    def _expand(self, factor: Factor, feature: Feature) -> Expansion:
        """A factor that is looked up becomes a sum of tests."""
        column, lookup = self.columns[factor.feature], self.lookups.get(factor.feature)
        if lookup is None:
            return [(replace(factor, feature=column), 1.0)]
        inputs = np.array([feature.typical, lookup.other, lookup.gap, *lookup.values], float)
        typical, other, gap, *values = factor_values(factor, inputs).tolist()
        if math.isnan(inputs[0]) or math.isnan(typical):
            known = [value for value in values if not math.isnan(value)]
            typical = sum(known) / max(len(known), 1)
        if math.isnan(lookup.other):
            other = typical if factor.reads_number else 0.0
        other, gap, *values = (typical if math.isnan(value) else value for value in (other, gap, *values))
        by_code: dict[int, float] = {}
        groups: dict[float, dict[int, None]] = {}
        for code, value in zip(lookup.codes, values, strict=True):
            if by_code.setdefault(code, value) != value:
                raise _torn_error(lookup, code)
            groups.setdefault(value, {})[code] = None
        parts: Expansion = [
            *((Factor(column, categories=tuple(codes)), value - other) for value, codes in groups.items()),
            (Factor(column, is_missing=True), gap - other),
            (None, other),
        ]
        return [part for part in parts if part[1]]


def expand_factors(score: LinearScore, expand: Callable[[Factor], Expansion]) -> LinearScore:
    """Replace each factor with a sum of others, and multiply out the products."""
    weights: dict[Term, Floats] = {(): score.intercept}
    room = len(score.terms) + _MOST_ADDED
    for term, coefficient in zip(score.terms, score.coefficients, strict=True):
        sums = list(map(expand, term))
        if (room := room - math.prod(map(len, sums))) < 0:
            raise InputError("The score would need too many terms for these categories.")
        for parts in product(*sums):
            new = tuple(factor for factor, _ in parts if factor is not None)
            weights[new] = weights.get(new, 0.0) + coefficient * math.prod(by for _, by in parts)
    intercept = weights.pop(())
    coefficients = np.array(list(weights.values())).reshape(-1, len(intercept))
    return replace(score, terms=tuple(weights), coefficients=coefficients, intercept=intercept)


def _torn_error(lookup: Lookup, code: int) -> InputError:
    return InputError(
        f"value_map merges values of {lookup.feature.name!r} into {lookup.feature.categories[code]!r}, "
        "but the model sends them different ways. Merge them before the model is fitted."
    )


@compiled
def _goes_left(tests: _Tests, exact: Floats, node: int, value: float, missing_value: float) -> bool:
    if np.isnan(value) or value == missing_value:
        return bool(tests.missing_left[node])
    if np.isnan(exact[node]):
        return lists_category(tests.set_start, tests.set_codes, node, value)
    return bool(value <= exact[node])


@compiled
def _recode_tests(
    old: _Tests, exact: Floats, missing_values: Floats, table: _Table, size: int
) -> tuple[_Tests, Flags, int]:
    """The new tests; which have swapped sides, so that other categories go right; and a torn entry, or -1.

    An entry is torn if an earlier one has its code and goes the other way.
    """
    feature, threshold, missing_left = old.feature.copy(), old.threshold.copy(), old.missing_left.copy()
    set_start, set_codes = np.zeros_like(old.set_start), np.empty(len(old.set_codes) + size, np.int32)
    swapped, count, torn, width = np.zeros_like(missing_left), 0, -1, 0
    for code in table.codes:
        width = max(width, code + 1)
    seen_at, seen_left = np.full(width, -1), np.zeros(width, np.bool_)
    for node, f in enumerate(old.feature):
        if f >= 0 and table.looked_up[f]:
            gap = missing_values[f]
            swap = not np.isnan(table.other[f]) and _goes_left(old, exact, node, table.other[f], gap)
            swapped[node], threshold[node] = swap, np.nan
            missing_left[node] = _goes_left(old, exact, node, table.gap[f], gap) != swap
            for entry in range(table.start[f], table.start[f + 1]):
                code, left = (
                    table.codes[entry],
                    _goes_left(old, exact, node, table.values[entry], gap) != swap,
                )
                if seen_at[code] == node:
                    torn = entry if seen_left[code] != left else torn
                elif left:
                    set_codes[count], count = code, count + 1
                seen_at[code], seen_left[code] = node, left
        else:
            for position in range(old.set_start[node], old.set_start[node + 1]):
                set_codes[count], count = old.set_codes[position], count + 1
        feature[node], set_start[node + 1] = table.columns[f] if f >= 0 else f, count
    return _Tests(feature, threshold, set_start, set_codes[:count].copy(), missing_left), swapped, torn
