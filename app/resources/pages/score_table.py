"""A linear score's terms, in words."""

import math
from dataclasses import dataclass

import numpy as np

from app.resources.pages.task_columns import TaskColumn, TaskColumns
from core.data.schema import Feature, Value, listed, match_values
from core.explain.spelling import spell, spell_date
from core.sources.linear import Factor
from core.sources.model import SourceModel

_MOST_TERMS = 40
_LARGEST_LOG_ODDS = 20


@dataclass(frozen=True)
class TermRow:
    """One line of a score's table. A category's odds ratio is against the `reference` category."""

    words: str
    coefficients: list[float]
    columns: list[TaskColumn]
    ratio: float | None
    reference: Value | None
    is_reference: bool


@dataclass(frozen=True)
class ScoreTable:
    """`case` is the class whose log-odds the sum is, if it is a logistic score of two classes."""

    case: Value | None
    ratio: str | None
    survival: float | None
    intercept: list[float]
    terms: list[TermRow]


def tabulate_score(
    model: SourceModel, task: TaskColumns, positive: Value | None, horizon: float
) -> ScoreTable:
    """The first terms, in the source's own order, since coefficients in different units cannot be ranked."""
    score, columns, case, sign = model.linear, task.match(model.features), None, 1
    assert score is not None
    if len(score.intercept) == 1 and score.link == "logistic" and len(model.classes) == 2:
        is_first = positive is not None and match_values([positive], model.classes)[0] == 0
        case, sign = model.classes[not is_first], -1 if is_first else 1
    ratio = "hazard" if model.baseline else None if case is None else "odds"
    coefficients = sign * score.coefficients
    # What each category adds, by the terms that ask only for categories.
    effects = [np.zeros(len(feature.categories)) for feature in model.features]
    for term, coefficient in zip(score.terms, coefficients[:, 0], strict=True):
        if len(term) == 1 and term[0].categories:
            effects[term[0].feature][list(term[0].categories)] += coefficient
    rows = []
    for term, values in zip(score.terms[:_MOST_TERMS], coefficients.tolist(), strict=False):
        change, reference, is_reference = values[0], None, False
        if len(term) == 1 and (codes := term[0].categories):
            effect = effects[term[0].feature]
            base = int(np.argmax(effect == 0))  # the first that has no term, or else the first of all
            change, is_reference = effect[codes[0]] - effect[base], base in codes
            reference = model.features[term[0].feature].categories[base]
        words = (_in_words(one, model.features[one.feature], columns[one.feature].is_date) for one in term)
        odds_ratio = math.exp(change) if ratio and abs(change) < _LARGEST_LOG_ODDS else None
        used = [columns[factor.feature] for factor in term]
        rows.append(TermRow(" × ".join(words), values, used, odds_ratio, reference, is_reference))
    return ScoreTable(
        case,
        ratio,
        math.exp(-model.baseline(horizon)) if model.baseline else None,
        (sign * score.intercept).tolist(),
        rows,
    )


def _in_words(factor: Factor, feature: Feature, is_date: bool) -> str:
    words = feature.name
    if factor.is_missing:
        return f"[{words} is missing]"
    if factor.categories is not None:
        named = listed([feature.categories[code] for code in factor.categories])
        return f"[{words} is {'' if len(factor.categories) == 1 else 'one of '}{named}]"
    if factor.between is not None:
        low, high = (
            end if end is None else spell_date(end) if is_date else spell(end) for end in factor.between
        )
        return f"[{f'{low} ≤ ' if low else ''}{words}{f' < {high}' if high else ''}]"
    words = _shifted(f"{words} in days" if is_date else words, factor.offset)
    if factor.log:
        words = f"ln{words}" if factor.offset else f"ln({words})"
    words = _shifted(words, -factor.center)
    return words if factor.power == 1 else f"{words}^{spell(factor.power)}"


def _shifted(words: str, amount: float) -> str:
    return f"({words} {'+' if amount > 0 else '−'} {abs(amount):.7g})" if amount else words
