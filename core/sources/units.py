"""Re-express a model in other units: new = old · times + plus, where times is positive."""

import math
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from core.data.schema import Feature
from core.errors import InputError
from core.numerics.arrays import Floats
from core.predictors.scores import Curve
from core.sources.linear import Factor, LinearScore
from core.sources.model import AnyMember, SourceModel
from core.sources.recoding import Expansion, expand_factors
from core.trees.nodes import Nodes

_SLACK = 1e-14  # 37 · 1.8 + 32 is not quite the 98.6 that someone types
_LARGEST = 1e50
_FAR = 1e30


class Conversion(NamedTuple):
    """A change of unit."""

    times: float
    plus: float

    def of(self, value: float) -> float:
        return _checked(value * self.times + self.plus)

    def of_threshold(self, threshold: float) -> float:
        """For `value <= threshold`. The round number at the edge, on either side of it, stays on its side."""
        if not abs(threshold) < _FAR:
            return threshold
        includes_edge = len(repr(threshold)) <= len(repr(math.nextafter(threshold, math.inf)))
        edge, slack = self.of(threshold), self.slack(threshold)
        return edge + slack if includes_edge else math.nextafter(edge - slack, -math.inf)

    def slack(self, value: float) -> float:
        return _SLACK * (abs(value * self.times) + abs(self.plus))


def convert_features(model: SourceModel, conversions: dict[int, Conversion]) -> SourceModel:
    """The model for rows whose number features, by index, have been converted."""
    features = (_feature(f, conversions[i]) if i in conversions else f for i, f in enumerate(model.features))
    return model.map_members(
        lambda trees: trees.as_float64().change_splits(partial(_thresholds, conversions)),
        partial(_score, conversions),
    ).under(tuple(features))


def convert_quantity(model: SourceModel, unit: Conversion) -> SourceModel:
    """The model that predicts its quantity converted, or that has its baseline's times converted."""
    if model.target.kind == "event":
        if unit.plus:
            raise InputError("`units` can multiply times, but not add to them: they count from 0.")
        baseline = model.baseline
        return replace(
            model, baseline=baseline and replace(baseline, times=_scaled(baseline.times, unit.times))
        )

    def convert(member: AnyMember) -> AnyMember:
        if member.calibration or member.link != "identity":
            # Every other link gives a positive number.
            x, y = member.calibration[0] if member.calibration else [np.array([0, _FAR])] * 2
            return replace(member, calibration=(Curve(x, _scaled(y, unit.times) + unit.of(0)),))
        if isinstance(member, LinearScore):
            intercept = np.array([unit.of(member.intercept[0])])
            return replace(member, coefficients=_scaled(member.coefficients, unit.times), intercept=intercept)
        base = np.array([unit.of(0 if member.base is None else member.base[0])])
        return replace(member, values=_scaled(member.values, unit.times), base=base)

    return model.map_members(convert, convert)


def _feature(feature: Feature, unit: Conversion) -> Feature:
    numbers = feature.min, feature.max, feature.typical, feature.missing_value
    low, high, typical, missing_value = (None if n is None else unit.of(n) for n in numbers)
    return replace(feature, min=low, max=high, typical=typical, missing_value=missing_value)


def _thresholds(conversions: dict[int, Conversion], nodes: Nodes) -> Nodes:
    convert = cache(lambda feature, threshold: conversions[feature].of_threshold(threshold))
    own, thresholds = np.isin(nodes.feature, list(conversions)), nodes.threshold.copy()
    thresholds[own] = list(map(convert, nodes.feature[own].tolist(), thresholds[own].tolist()))
    return nodes._replace(threshold=thresholds)


def _score(conversions: dict[int, Conversion], score: LinearScore) -> LinearScore:
    converted = expand_factors(score, lambda factor: _factor(factor, conversions.get(factor.feature)))
    _checked(np.abs(converted.coefficients).max(initial=0))
    return converted


def _factor(factor: Factor, unit: Conversion | None) -> Expansion:
    """The old factor, as a multiple of one of the converted number."""
    if unit is None:
        return [(factor, 1.0)]
    if factor.missing is not None:
        factor = replace(factor, missing=unit.of(factor.missing))
    if factor.between is not None:
        low, high = (None if end is None else unit.of(end) - unit.slack(end) for end in factor.between)
        return [(replace(factor, between=(low, high)), 1.0)]
    if not factor.reads_number:
        return [(factor, 1.0)]
    if factor.log:
        offset = _checked(factor.offset * unit.times - unit.plus)
        return [(replace(factor, offset=offset, center=factor.center + math.log(unit.times)), 1.0)]
    _checked(math.exp(min(abs(factor.power * math.log(unit.times)), 700)))
    growth = unit.times**factor.power
    if_missing = None if factor.if_missing is None else _checked(factor.if_missing * growth)
    center = unit.of(factor.center - factor.offset)
    return [(replace(factor, offset=0.0, center=center, if_missing=if_missing), 1 / growth)]


def _scaled(values: Floats, times: float) -> Floats:
    _checked(float(np.abs(values).max(initial=0)) * times)
    return values * times


def _checked(number: float) -> float:
    if not abs(number) <= _LARGEST:
        raise InputError("`units` would make the model's numbers too large.")
    return float(number)
