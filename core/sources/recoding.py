"""Re-express a model so that it reads categories where it read numbers, or other categories."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from core.data.schema import Feature
from core.errors import InputError
from core.numerics.arrays import Floats
from core.sources.ensemble import Precision
from core.sources.linear import Factor, LinearScore, Term, as_part
from core.sources.model import SourceModel
from core.trees.nodes import ABSENT, LEAF, Nodes

_MOST_ADDED = 200_000  # terms
_MOST_TESTS = 50_000_000  # splits times categories
_PAIR = 2**26  # more than any feature has categories

Expansion = list[tuple[Factor | None, float]]
"""Factors, with their weights, that add up to another. None is the constant 1."""


@dataclass(frozen=True)
class Lookup:
    """How one of a model's inputs follows from a category `feature`.

    It is `values[i]` for the category `codes[i]`, `other` for any other, and `missing` for a missing value.
    If `other` is NaN, the model has no input for those: they go right in a tree, and are typical in a score.
    """

    feature: Feature
    codes: Sequence[int]
    values: Sequence[float]
    other: float = math.nan
    missing: float = math.nan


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
        missing_values = np.array([feature.missing_value for feature in model.features], np.float64)
        return model.map_members(
            lambda trees: trees.change_splits(partial(self._splits, missing_values, trees.precision)),
            lambda score: expand_factors(score, lambda f: self._expand(f, model.features[f.feature])),
        ).under(self.features(model.features))

    def _splits(self, missing_values: Floats, precision: Precision, nodes: Nodes) -> Nodes:
        """A split on an input that is looked up lists the categories that go left, and others go right."""
        feature, threshold, missing_left = nodes.feature, nodes.threshold.copy(), nodes.missing_left.copy()
        left, right = nodes.left.copy(), nodes.right.copy()
        # A pair of a node and a category is one number.
        old_pairs = nodes.set_owners * _PAIR + nodes.set_codes
        pairs = [old_pairs[~np.isin(feature[nodes.set_owners], list(self.lookups))]]
        order = np.argsort(feature, kind="stable")
        starts = np.searchsorted(feature[order], np.arange(len(self.columns) + 1))
        for index, lookup in self.lookups.items():
            if not len(own := order[starts[index] : starts[index + 1]]):
                continue
            if len(own) * len(lookup.codes) > _MOST_TESTS:
                raise InputError("The model has too many splits to list these categories in each.")
            values = np.array([lookup.other, lookup.missing, *lookup.values])
            sides = values.astype(precision) <= threshold[own, None]
            if np.isnan(threshold[own]).any():
                sides |= np.isin(own[:, None] * _PAIR + values, old_pairs)
            sides = np.where(
                np.isnan(values) | (values == missing_values[index]), missing_left[own, None], sides
            )
            swapped = sides[:, 0] & ~np.isnan(lookup.other)
            sides ^= swapped[:, None]
            left[own[swapped]], right[own[swapped]] = right[own[swapped]], left[own[swapped]]
            threshold[own], missing_left[own] = np.nan, sides[:, 1]
            listed, sides = own[:, None] * _PAIR + np.array(lookup.codes, int), sides[:, 2:]
            if len(set(lookup.codes)) < len(lookup.codes):
                for pair in np.intersect1d(listed[sides], listed[~sides])[:1]:
                    raise _split_merge_error(lookup, pair % _PAIR)
            pairs.append(listed[sides])
        owners, codes = np.divmod(np.unique(np.concatenate(pairs)), _PAIR)
        sets = np.searchsorted(owners, np.arange(len(feature) + 1)).astype(np.int32), codes.astype(np.int32)
        feature = np.array([*self.columns, ABSENT, LEAF], np.int32)[feature]
        return Nodes(nodes.roots, feature, threshold, left, right, missing_left, *sets, nodes.cover)

    def _expand(self, factor: Factor, feature: Feature) -> Expansion:
        """A factor that is looked up becomes a sum of tests."""
        column, lookup = self.columns[factor.feature], self.lookups.get(factor.feature)
        if lookup is None:
            return [(replace(factor, feature=column), 1.0)]
        inputs = np.array([feature.typical, lookup.other, lookup.missing, *lookup.values], float)
        part = as_part([replace(factor, feature=0)])
        typical, other, missing, *values = part(inputs[:, None])[:, 0].tolist()
        if math.isnan(inputs[0]) or math.isnan(typical):
            known = [value for value in values if not math.isnan(value)]
            typical = sum(known) / max(len(known), 1)
        if math.isnan(lookup.other):
            other = typical if factor.reads_number else 0.0
        other, missing, *values = (
            typical if math.isnan(value) else value for value in (other, missing, *values)
        )
        by_code: dict[int, float] = {}
        groups: dict[float, dict[int, None]] = {}
        for code, value in zip(lookup.codes, values, strict=True):
            if by_code.setdefault(code, value) != value:
                raise _split_merge_error(lookup, code)
            groups.setdefault(value, {})[code] = None
        parts: Expansion = [
            *((Factor(column, categories=tuple(codes)), value - other) for value, codes in groups.items()),
            (Factor(column, is_missing=True), missing - other),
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


def _split_merge_error(lookup: Lookup, code: int) -> InputError:
    return InputError(
        f"value_map merges values of {lookup.feature.name!r} into {lookup.feature.categories[code]!r}, "
        "but the model sends them different ways. Merge them before the model is fitted."
    )
