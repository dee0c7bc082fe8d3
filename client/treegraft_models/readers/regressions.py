"""statsmodels' regressions and lifelines' Cox model, fitted on plain columns or with a formula."""

import ast
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product
from typing import Any

from treegraft_models import steps
from treegraft_models.columns import Column, inputs_of, name_inputs, raw
from treegraft_models.documents import Cell, Model, write_model
from treegraft_models.errors import unreadable
from treegraft_models.formulas import Formula, calculate, constant, term, weighted_sum
from treegraft_models.readers.scikit.objects import as_cell
from treegraft_models.scores import cox_score, score_of

_LINKS = {
    **dict.fromkeys(("ols", "wls", "gls", "rlm", "quantreg", "identity"), "identity"),
    **dict.fromkeys(("poisson", "negativebinomial", "log"), "exp"),
    **{"logit": "logistic", "probit": "probit", "cloglog": "cloglog"},
}
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "pow"}
_FUNCTIONS = {"log": "ln", "log10": "log10", "sqrt": "sqrt", "power": "pow", "I": "sum"}


def read_statsmodels(result: Any, columns: Sequence[str] | None) -> Model:
    """Read what the result's `predict` gives for new rows, which is without any offset or exposure."""
    model, data, classes, design = result.model, result.model.data, result_classes(result), _Design()
    name = type(model.family.link if type(model).__name__ in ("GLM", "GEE") else model).__name__
    link = None if name == "NegativeBinomial" and hasattr(model, "family") else _LINKS.get(name.lower())
    if link is None or (link not in ("identity", "exp") and not classes):
        raise unreadable("the kind or link", name)

    if compiled := getattr(data, "design_info", None) or getattr(data, "model_spec", None):
        terms = design.terms(compiled)
    else:
        names = list(map(str, data.xnames))[: data.orig_exog.shape[-1]]
        has_ones = data.const_idx is not None and (model.exog[:, data.const_idx] == 1).all()
        own = [name for place, name in enumerate(names) if not has_ones or place != data.const_idx]
        renamed = iter(name_inputs(own if hasattr(data.orig_exog, "columns") else None, columns, len(own)))
        names = [next(renamed) if name in own else name for name in names]
        terms = list(map(design.plain, names, model.exog.mean(axis=0).tolist()))
        if has_ones:  # The intercept's column is an input, whatever its name, but not a feature.
            terms[data.const_idx] = constant(1)
            inputs_of(design.columns.values())[data.const_idx].used = False
    weights = result.params.tolist()[: len(terms)]  # A dispersion may follow them.
    score = score_of([weighted_sum(zip(weights, terms, strict=True))], link)
    header = {"rows": int(model.df_resid + model.df_model + 1)}
    return write_model(inputs_of(design.columns.values()), classes, [replace(score, header=header)])


def result_classes(result: Any) -> list[Cell] | None:
    """The classes of a statsmodels model of a binary label, or else None.

    A formula turns a categorical label into two columns, and the model predicts the first.
    """
    model: Any = getattr(result, "model", None)
    if type(getattr(model, "family", model)).__name__ not in ("Binomial", "Logit", "Probit"):
        return None
    names = model.endog_names if isinstance(model.endog_names, list) else []
    found = [match[1] for name in names[::-1] if (match := re.fullmatch(r".+?\[(.*)\]", name))]
    return [{"True": True, "False": False}.get(name, name) for name in found] if len(found) == 2 else [0, 1]


def read_lifelines(fitter: Any) -> Model:
    """Read a CoxPHFitter. lifelines interpolates its baseline linearly, as a document does."""
    if (kind := type(fitter).__name__) != "CoxPHFitter":
        raise unreadable("time-varying features" if kind == "CoxTimeVaryingFitter" else f"the class {kind}")
    if fitter.strata is not None:
        raise unreadable("a baseline for each of its strata", remedy="Fit one model for each stratum.")
    if fitter.baseline_estimation_method != "breslow":
        raise unreadable("the baseline_estimation_method", fitter.baseline_estimation_method)
    design, compiled, means = _Design(), fitter.regressors.mappings["beta_"], fitter._norm_mean
    if isinstance(compiled, list):
        terms = {name: design.plain(name, means[name]) for name in compiled}
    else:
        terms = dict(zip(compiled.column_names, design.terms(compiled), strict=True))
    total = weighted_sum(
        (by, terms[name].scaled(1, -float(means[name]))) for name, by in fitter.params_.items()
    )
    hazards = fitter.baseline_cumulative_hazard_.iloc[:, 0]
    score = replace(score_of([total]), header={"rows": len(fitter.durations)})
    score = cox_score(score, hazards.index.to_numpy(float), hazards.to_numpy(float), stepwise=False)
    return write_model(inputs_of(design.columns.values()), None, [score])


class _Design:
    """Works out each column of a design matrix as terms on the raw `columns`."""

    def __init__(self) -> None:
        self.columns: dict[str, Column] = {}

    def column(self, name: str) -> Column:
        column = self.columns.setdefault(name, raw(name, name))
        inputs_of([column])[0].used = True
        return column

    def plain(self, name: str, mean: float) -> Formula:
        inputs_of([self.column(name)])[0].facts["typical"] = float(f"{mean:.3g}")
        return self.column(name).formula

    def terms(self, compiled: Any) -> list[Formula]:
        """Follow a formula as patsy or formulaic compiled it."""
        if hasattr(compiled, "term_codings"):
            listed = (coding for codings in compiled.term_codings.values() for coding in codings)
            products = [[self._patsy(compiled, one, factor) for factor in one.factors] for one in listed]
        else:
            listed = (scoped for one in compiled.structure for scoped in one.scoped_terms)
            products = [
                [[constant(one.scale)], *(self._formulaic(compiled, factor) for factor in one.factors)]
                for one in listed
            ]
        # The first factor's columns change fastest.
        combinations = (each[::-1] for factors in products for each in product(*factors[::-1]))
        return [reduce(Formula.__mul__, each, constant(1)) for each in combinations]

    def _patsy(self, design: Any, coding: Any, factor: Any) -> list[Formula]:
        if (contrast := coding.contrast_matrices.get(factor)) is None:
            return [self._number(_parse(factor.name()))]
        return self._categorical(factor.name(), design.factor_infos[factor].categories, contrast.matrix)

    def _formulaic(self, spec: Any, scoped: Any) -> list[Formula]:
        text, state = scoped.factor.expr, spec.encoder_state[scoped.factor.expr][1]
        code = re.sub(r"`([^`]*)`", lambda quoted: f"Q({quoted[1]!r})", text)
        code = f"Q({text!r})" if scoped.factor.factor.eval_method.value == "lookup" else code
        if "contrasts" in state:
            matrix = state["contrasts"].get_coding_matrix(reduced_rank=scoped.reduced)
            return self._categorical(code, state["categories"], matrix.to_numpy())
        match _parse(code), spec.transform_state.get(text):
            case ast.Call(ast.Name("center" | "scale" | "standardize"), [inner]), {"center": c, "scale": s}:
                return [self._number(inner).scaled(1, -float(c or 0)).scaled(1 / float(s or 1))]
        return [self._number(_parse(code))]

    def _categorical(self, text: str, levels: Iterable[Any], contrasts: Any) -> list[Formula]:
        code = _parse(text)
        code = code.args[0] if isinstance(code, ast.Call) and ast.unparse(code.func) == "C" else code
        tables = (dict(zip(map(as_cell, levels), values, strict=True)) for values in contrasts.T.tolist())
        return [steps.encode(self._named(code), table, 0.0, None).formula for table in tables]

    def _named(self, code: ast.expr) -> Column:
        match code:
            case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
                return self.column(name)
        raise unreadable("the term", ast.unparse(code))

    def _number(self, code: ast.expr) -> Formula:
        match code:
            case ast.Constant(int(number) | float(number)):
                return constant(number)
            case ast.UnaryOp(ast.USub(), operand):
                return self._number(operand).scaled(-1)
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return calculate(_OPERATORS[type(operator)], [self._number(left), self._number(right)])
            case ast.Compare(
                left, [ast.Gt() | ast.GtE() | ast.Lt() | ast.LtE() as test], [ast.Constant() as n]
            ):
                bound = self._number(n).constant  # An interval includes only its lower end.
                end = math.nextafter(bound, math.inf) if isinstance(test, ast.Gt | ast.LtE) else bound
                interval = (end, None) if isinstance(test, ast.Gt | ast.GtE) else (None, end)
                return term(feature=inputs_of([self._named(left)])[0].name, between=interval, if_missing=0)
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), [first, *others], []):
                if name == "log1p":
                    return calculate("ln", [self._number(first).scaled(1, 1)])
                if name == "log2":
                    return calculate("ln", [self._number(first)]).scaled(1 / math.log(2))
                if name in _FUNCTIONS:
                    return calculate(_FUNCTIONS[name], list(map(self._number, [first, *others])))
        return self._named(code).formula


def _parse(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body
