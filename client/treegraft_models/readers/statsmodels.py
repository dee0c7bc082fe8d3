"""statsmodels' regressions, fitted on arrays, on data frames or with a patsy formula."""

import ast
import math
import re
from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Any

from treegraft_models import formulas, steps
from treegraft_models.columns import Column, Columns, inputs_of, name_inputs, raw
from treegraft_models.errors import unreadable
from treegraft_models.formulas import Formula
from treegraft_models.model import Model
from treegraft_models.scores import score_of
from treegraft_models.trees import Cell

_MODELS = {
    **dict.fromkeys(("OLS", "WLS", "GLS", "RLM", "QuantReg"), "identity"),
    **{"Logit": "logistic", "Probit": "probit", "Poisson": "exp", "NegativeBinomial": "exp"},
}
_GLM_LINKS = {
    "identity": "identity",
    "log": "exp",
    "logit": "logistic",
    "probit": "probit",
    "cloglog": "cloglog",
}
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "pow"}
_FUNCTIONS = {"log": "ln", "log10": "log10", "sqrt": "sqrt", "power": "pow"}


def is_result(fitted: Any) -> bool:
    return type(fitted).__module__.startswith("statsmodels.")


def read_statsmodels(result: Any, columns: Sequence[str] | None) -> Model:
    """What the result's `predict` gives for new rows, which is without any offset or exposure."""
    model, kind = result.model, type(result.model).__name__
    if kind in ("GLM", "GEE"):
        name = type(model.family.link).__name__
        link = _GLM_LINKS.get(name.lower())
    else:
        name, link = kind, _MODELS.get(kind)
    classes = result_classes(result)
    if link is None or (link not in ("identity", "exp") and not classes):
        raise unreadable("the kind or link", name)

    design = getattr(model.data, "design_info", None) or getattr(model.data, "model_spec", None)
    inputs, terms = _plain_terms(model, columns) if design is None else _Design(design).terms()
    weights = result.params.tolist()[: len(terms)]  # A dispersion may follow them.
    score = score_of([formulas.weighted_sum(zip(weights, terms, strict=True))], link)
    described = Model.of(inputs_of(inputs), classes, [score])
    described.header["rows"] = int(model.df_resid + model.df_model + 1)
    return described


def result_classes(result: Any) -> list[Cell] | None:
    """The classes of a model of a binary label, or else None.

    A formula turns a categorical label into two columns, and the model predicts the first.
    """
    model: Any = getattr(result, "model", None)
    if type(getattr(model, "family", model)).__name__ not in ("Binomial", "Logit", "Probit"):
        return None
    names = model.endog_names if isinstance(model.endog_names, list) else []
    found = [match[1] for name in names if (match := re.fullmatch(r".+?\[(.*)\]", name))]
    return (
        [{"True": True, "False": False}.get(name, name) for name in found[::-1]]
        if len(found) == 2
        else [0, 1]
    )


def _plain_terms(model: Any, given: Sequence[str] | None) -> tuple[list[Column], list[Formula]]:
    """Each column is a term. The intercept's column of ones, whatever its name, is not a feature."""
    names = list(map(str, model.data.xnames))[: model.data.orig_exog.shape[-1]]
    place = model.data.const_idx
    intercept = names[place] if place is not None and (model.exog[:, place] == 1).all() else None
    own = [name for name in names if name != intercept]
    renamed = iter(name_inputs(own if hasattr(model.data.orig_exog, "columns") else None, given, len(own)))
    columns = [raw(name if name == intercept else next(renamed)) for name in names]
    for name, column, mean in zip(names, columns, model.exog.mean(axis=0).tolist(), strict=True):
        assert column.input
        column.input.facts["typical"], column.input.used = float(f"{mean:.3g}"), name != intercept
    return columns, [
        one.formula if name != intercept else formulas.constant(1)
        for name, one in zip(names, columns, strict=True)
    ]


class _Design:
    """Follows patsy's account of how it makes each column of the design matrix."""

    def __init__(self, design: Any) -> None:
        if not hasattr(design, "term_codings"):
            raise unreadable("a formula that patsy did not compile")
        self.design = design
        self.columns: dict[str, Column] = {}

    def terms(self) -> tuple[list[Column], list[Formula]]:
        terms = []
        for coding in (coding for codings in self.design.term_codings.values() for coding in codings):
            factors = [
                self._factor(factor, coding.contrast_matrices.get(factor)) for factor in coding.factors
            ]
            # The first factor's columns change fastest.
            terms += [
                reduce(Formula.__mul__, each[::-1], formulas.constant(1)) for each in product(*factors[::-1])
            ]
        Columns(columns := list(self.columns.values()))
        return columns, terms

    def _factor(self, factor: Any, contrast: Any) -> list[Formula]:
        code = ast.parse(factor.name(), mode="eval").body
        if contrast is None:
            return [self._number(code)]
        if isinstance(code, ast.Call) and ast.unparse(code.func) == "C":
            code = code.args[0]
        levels = [
            one.item() if hasattr(one, "item") else one for one in self.design.factor_infos[factor].categories
        ]
        tables = (dict(zip(levels, values, strict=True)) for values in contrast.matrix.T.tolist())
        return [steps.encode(self._column(code), table, 0.0, None).formula for table in tables]

    def _column(self, code: ast.expr) -> Column:
        match code:
            case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
                return self.columns.setdefault(name, raw(name, name))
        raise unreadable("the term", ast.unparse(code))

    def _number(self, code: ast.expr) -> Formula:
        match code:
            case ast.Constant(int(number) | float(number)):
                return formulas.constant(number)
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return formulas.calculate(
                    _OPERATORS[type(operator)], [self._number(left), self._number(right)]
                )
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), [first, *others], []) if name != "Q":
                inputs = [self._number(argument) for argument in (first, *others)]
                if name == "I":
                    return inputs[0]
                if name == "log1p":
                    return formulas.calculate("ln", [inputs[0].scaled(1, 1)])
                if name == "log2":
                    return formulas.calculate("ln", inputs).scaled(1 / math.log(2))
                if name in _FUNCTIONS:
                    return formulas.calculate(_FUNCTIONS[name], inputs)
        return self._column(code).formula
