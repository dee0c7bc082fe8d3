"""A linear score's terms, in words."""

from dataclasses import dataclass

from app.resources.pages.task_columns import TaskColumn, TaskColumns
from core.data.schema import Feature, listed
from core.explain.rules import spell, spell_date
from core.sources.linear import Factor
from core.sources.model import SourceModel

_MOST_TERMS = 40


@dataclass(frozen=True)
class TermRow:
    """One line of a score's table."""

    words: str
    coefficients: list[float]
    columns: list[TaskColumn]


def list_terms(model: SourceModel, task: TaskColumns) -> list[TermRow]:
    """The first terms, in the source's own order, since coefficients in different units cannot be ranked."""
    score, columns = model.linear, task.match(model.features)
    assert score is not None
    return [
        TermRow(
            " × ".join(
                _in_words(one, model.features[one.feature], columns[one.feature].is_date) for one in term
            ),
            coefficients.tolist(),
            [columns[factor.feature] for factor in term],
        )
        for term, coefficients in zip(score.terms[:_MOST_TERMS], score.coefficients, strict=False)
    ]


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
    return f"({words} {'+' if amount > 0 else '−'} {spell(abs(amount))})" if amount else words
