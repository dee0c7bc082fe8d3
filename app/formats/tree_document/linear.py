"""Read a document's linear score, with errors that name the term."""

from typing import Any

import numpy as np

from app.formats.limits import Budget
from app.formats.tree_document.checks import MAX_VALUE, check_keys, list_at, number, show, stated
from app.formats.tree_document.header import Header, Outputs
from core.errors import InputError
from core.sources.linear import Factor, LinearScore, Term
from core.trees.nodes import widen_thresholds

_ANY_FACTOR = {"feature", "times", "missing", "if_missing"}
_NUMBER = {"offset", "log", "center", "power"}
_TESTS = ("is_missing", "category", "categories", "between")
_FACTOR_KEYS = {*_ANY_FACTOR, *_NUMBER, *_TESTS}


def read_linear(body: dict[str, Any], header: Header, budget: Budget) -> LinearScore:
    linear = stated(body["linear"], {"intercept", "terms"}, '"linear"')
    listed, outputs = list_at(linear, "terms", '"linear"'), Outputs(header.target)
    budget.charge("terms", len(listed))
    budget.charge("cells", len(listed) * header.target.width)
    intercept = outputs.read(linear["intercept"], '"intercept"') if "intercept" in linear else None
    terms, coefficients = [], []
    for index, item in enumerate(listed):
        try:
            term = stated(item, {*_FACTOR_KEYS, "coefficient"}, "the term")
            coefficients.append(outputs.read(term.pop("coefficient", None), '"coefficient"'))
            terms.append(_read_term(term, header, budget))
        except InputError as error:
            raise type(error)(f"Term {index}: {error}") from None
    return LinearScore(
        tuple(terms),
        np.array(coefficients).reshape(-1, outputs.width),
        np.array(intercept or [0.0] * outputs.width),
    )


def _read_term(item: dict[str, Any], header: Header, budget: Budget) -> Term:
    factors = [_read_factor(item, header)]
    while "times" in item:
        budget.charge("terms", 1)
        budget.limits.check("nesting", len(factors), "It")
        item = stated(item["times"], _FACTOR_KEYS, '"times"')
        factors.append(_read_factor(item, header))
    return tuple(factors)


def _read_factor(item: dict[str, Any], header: Header) -> Factor:
    column = header.column(item.get("feature"))
    feature = header.features[column]
    for flag in ("log", "is_missing"):
        if not isinstance(item.get(flag, False), bool):
            raise InputError(f'"{flag}" must be true or false, not {show(item[flag])}.')
        if item.get(flag) is False:
            del item[flag]
    test = next((key for key in _TESTS if key in item), None)
    if test is not None:
        check_keys(item, {*_ANY_FACTOR, test}, f'with "{test}", the term')
    if_missing = _optional(item, "if_missing")
    if test == "is_missing":
        return Factor(column, is_missing=True, if_missing=if_missing)
    if (feature.type == "category") != (test in ("category", "categories")):
        takes = "needs" if feature.type == "category" else "cannot have"
        raise InputError(f'{show(feature.name)} is a {feature.type}, so its term {takes} a "category".')

    if feature.type == "category":
        codes = header.codes(
            column, [item[test]] if test == "category" else list_at(item, "categories", "it")
        )
        if "missing" in item and if_missing is None:
            if_missing = float(header.codes(column, [item["missing"]])[0] in codes)
        return Factor(column, categories=codes, if_missing=if_missing)
    return Factor(
        column,
        between=_read_between(item["between"], header) if test else None,
        offset=_optional(item, "offset") or 0.0,
        log="log" in item,
        center=_optional(item, "center") or 0.0,
        power=number(item.get("power", 1), '"power"', MAX_VALUE),
        missing=_optional(item, "missing"),
        if_missing=if_missing,
    )


def _read_between(ends: Any, header: Header) -> tuple[float | None, float | None]:
    if not isinstance(ends, list) or len(ends) != 2:
        raise InputError('"between" must list a lower and an upper end, either of which may be null.')
    low, high = (None if end is None else number(end, 'an end of "between"', MAX_VALUE) for end in ends)
    if low is not None and high is not None and low > high:
        raise InputError('"between" must have its lower end first.')
    return (_first_to_reach(low), _first_to_reach(high)) if header.precision == "float32" else (low, high)


def _first_to_reach(end: float | None) -> float | None:
    """The least float64 that is at least `end` once it is rounded to float32."""
    return None if end is None else -float(widen_thresholds(np.array([-end]))[0])


def _optional(item: dict[str, Any], key: str) -> float | None:
    return number(item[key], f'"{key}"', MAX_VALUE) if key in item else None
