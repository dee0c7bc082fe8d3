"""A linear score, such as a logistic regression: link(intercept + Σ coefficient · term)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from core.data.schema import Feature
from core.numerics.arrays import Floats, Ints
from core.predictors import scores
from core.predictors.parts import Chain, Linear
from core.predictors.scores import Factors, Products
from core.sources.member import Member
from core.trees.graft import Mapping
from core.trees.nodes import pack_sets

_FACTOR_BYTES = 200


@dataclass(frozen=True, slots=True)
class Factor:
    """A function of one feature.

    It is 1 or 0 if `is_missing`, `categories` (codes) or `between` (lower end included) is set. Otherwise it
    is the number after `offset`, `log`, `center` and `power`, in that order. For a missing value it is
    `if_missing`, or what it is for the raw number `missing`.
    """

    feature: int
    is_missing: bool = False
    categories: tuple[int, ...] | None = None
    between: tuple[float | None, float | None] | None = None
    offset: float = 0.0
    log: bool = False
    center: float = 0.0
    power: float = 1.0
    missing: float | None = None
    if_missing: float | None = None

    @property
    def reads_number(self) -> bool:
        return not self.is_missing and self.categories is None

    @property
    def middle(self) -> float | None:
        """The raw number on which it is centred, if it is."""
        if not self.center:
            return None
        return (math.exp(min(self.center, 300)) if self.log else self.center) - self.offset


Term = tuple[Factor, ...]
"""The product of its factors."""


@dataclass(frozen=True, eq=False)
class LinearScore(Member):
    """Terms with their `coefficients` (terms, scores)."""

    terms: tuple[Term, ...]
    coefficients: Floats
    intercept: Floats

    @cached_property
    def factors(self) -> list[Factor]:
        return [factor for term in self.terms for factor in term]

    @property
    def nbytes(self) -> int:
        return self.coefficients.nbytes + _FACTOR_BYTES * len(self.factors)

    @cached_property
    def used_features(self) -> Ints:
        used = compress(self.terms, np.asarray(self.coefficients.any(axis=1)))
        return np.unique(np.array([factor.feature for term in used for factor in term], np.int32))

    @property
    def landmarks(self) -> tuple[Ints, Floats]:
        pairs = [(f.feature, n) for f in self.factors for n in (f.missing, f.middle, *(f.between or ()))]
        features, numbers = np.array(pairs, np.float64).reshape(-1, 2).T
        return features.astype(np.int32), numbers

    def imputed_features(self, x: Floats) -> Ints:
        """The features that take a typical value in some row, where it has none or one with no logarithm."""
        own, lows = self._own_factors, np.fmin.reduce(x, initial=np.nan)
        at_lowest = replace(own, fill=own.fill + np.nan)(lows[None])[0]
        undefined = np.isnan(at_lowest) & ~np.isnan(lows[own.columns])
        unstated = np.isnan(x[:, own.columns]).any(axis=0) & np.isnan(own.fill)
        return np.intersect1d(own.columns[unstated | undefined], self.used_features)

    def scorer(self, features: Sequence[Feature], mapping: Mapping, typical: Floats) -> Chain:
        own, columns = self._own_factors, mapping.columns[self._own_factors.columns]
        absent = columns < 0
        stand_ins = self.stand_ins(features, np.append(typical, [np.nan, np.nan])[mapping.columns])
        usual = np.nan_to_num(own(np.nan_to_num(stand_ins)[None])[0])
        for place, factor in enumerate(self.factors):
            if factor.categories is not None:
                usual[place] = len(factor.categories) / max(len(features[factor.feature].categories), 1)
        owners = np.repeat(own.columns, np.diff(own.set_start))
        factors = Factors(
            columns.clip(0),
            np.where(absent, np.int32(scores.CONSTANT), own.kinds),
            np.where(absent[:, None], usual[:, None], own.numbers),
            own.set_start,
            mapping.codes[mapping.code_start[owners] + own.set_codes],
            np.where(absent | np.isnan(own.fill), usual, own.fill),
        )
        total = Linear(self.coefficients, self.intercept)
        if len(self.factors) == len(self.terms):
            return Chain((factors, total))
        starts = np.cumsum([0, *map(len, self.terms[:-1])], dtype=np.int32)
        return Chain((factors, Products(starts), total))

    def stand_ins(self, features: Sequence[Feature], seen: Floats) -> Floats:
        """The number that stands in for each feature where a row has none, or NaN.

        It is the first that is known of: the model's typical value, the one `seen` in a task, the middle of
        the feature's range, and the centre of a factor.
        """
        typical, centres = [feature.typical for feature in features], np.full(len(features), np.nan)
        for factor in self.factors:
            if typical[factor.feature] is None:
                typical[factor.feature] = factor.missing
            if factor.middle is not None:
                centres[factor.feature] = factor.middle
        middles = np.array([[f.min, f.max] for f in features], np.float64).reshape(-1, 2).mean(axis=1)
        numbers = np.array(typical, np.float64)
        for fallback in (seen, middles, centres):
            numbers = np.where(np.isnan(numbers), fallback, numbers)
        return numbers

    @cached_property
    def _own_factors(self) -> Factors:
        return as_part(self.factors)


def as_part(factors: Sequence[Factor]) -> Factors:
    """The factors under the model's own features. They are NaN where the model does not say what they are."""
    described, places = [_describe(factor) for factor in factors], np.arange(len(factors), dtype=np.int32)
    kinds = np.array([kind for kind, _ in described], np.int32)
    numbers = np.array([numbers for _, numbers in described], np.float64).reshape(-1, 3)
    sets = pack_sets([factor.categories or () for factor in factors])
    each = Factors(places, kinds, numbers, *sets, np.full(len(factors), np.nan))
    filled = each(np.array([[factor.missing for factor in factors]], np.float64))[0].tolist()
    fill = [
        f.if_missing if f.if_missing is not None else value if f.reads_number else float(f.is_missing)
        for f, value in zip(factors, filled, strict=True)
    ]
    return replace(each, columns=np.array([f.feature for f in factors], np.int32), fill=np.array(fill, float))


def _describe(factor: Factor) -> tuple[int, tuple[float, float, float]]:
    """The factor's kind and numbers, as `Factors` takes them."""
    if not factor.reads_number:
        return scores.CONSTANT if factor.is_missing else scores.CATEGORY, (0, 0, 0)
    if factor.between is None:
        return scores.LOGARITHM if factor.log else scores.NUMBER, (factor.offset, factor.center, factor.power)
    low, high = factor.between
    return scores.BETWEEN, (-math.inf if low is None else low, math.inf if high is None else high, 0)
