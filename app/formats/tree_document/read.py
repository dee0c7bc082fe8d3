"""From a document to a model. treegraft/1 is a subset of treegraft/2, so one reader serves both."""

from dataclasses import replace
from typing import Any, get_args

import numpy as np

from app.formats.limits import Budget, Limits
from app.formats.tree_document.checks import (
    MAX_VALUE,
    check_keys,
    choice,
    distinct_values,
    is_value,
    list_at,
    number,
    stated,
    weight,
)
from app.formats.tree_document.header import DOCUMENT, Header
from app.formats.tree_document.linear import read_linear
from app.formats.tree_document.schemas import FORMATS
from app.formats.tree_document.trees import read_trees
from core.data.schema import UNMATCHED, value_key
from core.errors import InputError
from core.predictors.scores import Curve, LinkName
from core.sources.ensemble import TreeEnsemble
from core.sources.linear import LinearScore
from core.sources.member import Member
from core.sources.model import SourceModel

MAX_MEMBERS = 1000

_HEADER_KEYS = {"format", "precision", "features", "classes", "target", "rows"}
_LINEAR_KEYS = {"linear", "link", "calibration"}
_TREES_KEYS = {"trees", "combine", "base", "link", "calibration"}
_BODY_KEYS = _LINEAR_KEYS | _TREES_KEYS


def read_document(document: Any, limits: Limits) -> SourceModel:
    """Check every part of a parsed document, and build its model."""
    if not isinstance(document, dict) or document.get("format") not in FORMATS:
        raise InputError(f'{DOCUMENT} must be a JSON object whose "format" is {" or ".join(FORMATS)}.')
    document = stated(document, {*_HEADER_KEYS, *_BODY_KEYS, "mean", "outputs"}, DOCUMENT)
    if "outputs" in document:
        return _read_merged(document, limits)
    header, budget = Header(document, limits), Budget(limits)
    body = {key: value for key, value in document.items() if key not in _HEADER_KEYS}
    members = _read_mean(body, header, budget) if "mean" in body else [_read_member(body, header, budget)]
    return SourceModel.of(header.features, header.target, *members, rows=header.rows)


def _read_merged(document: dict[str, Any], limits: Limits) -> SourceModel:
    classes, outputs = distinct_values(document, "classes", DOCUMENT), list_at(document, "outputs", DOCUMENT)
    limits.check("classes", len(outputs), "The model")
    known = {value_key(value): place for place, value in enumerate(classes)}
    places = [known.get(value_key(value), UNMATCHED) if is_value(value) else UNMATCHED for value in outputs]
    if not classes or places.count(UNMATCHED) > outputs.count(None) or set(known.values()) - set(places):
        raise InputError(
            '"outputs" must name each of the "classes" at least once, and nothing else but null.'
        )
    whole = read_document(document | {"classes": list(range(len(outputs))), "outputs": None}, limits)
    return whole.merge_classes(classes, places)


def _read_mean(body: dict[str, Any], header: Header, budget: Budget) -> list[Member]:
    check_keys(body, {"mean"}, 'Beside "mean", the document')
    listed = list_at(body, "mean", DOCUMENT)
    if not 0 < len(listed) <= MAX_MEMBERS:
        raise InputError(f'"mean" takes 1 to {MAX_MEMBERS:,} models, not {len(listed):,}.')
    members = []
    for index, item in enumerate(listed):
        try:
            member = stated(item, {*_BODY_KEYS, "weight"}, "It")
            share = weight(member.pop("weight", 1), '"weight"')
            members.append(replace(_read_member(member, header, budget), weight=share))
        except InputError as error:
            raise type(error)(f"Model {index} of the mean: {error}") from None
    if not any(member.weight for member in members):
        raise InputError('The weights in "mean" are all zero.')
    return members


def _read_member(body: dict[str, Any], header: Header, budget: Budget) -> Member:
    model: LinearScore | TreeEnsemble
    classes, links = header.target.classes, get_args(LinkName)
    if "linear" in body:
        check_keys(body, _LINEAR_KEYS, "A linear score")
        model = read_linear(body, header, budget)
        width = len(model.intercept)
        if classes and "link" not in body:
            body["link"] = "logistic" if width == 1 else "softmax"
    elif "trees" in body:
        model = read_trees(body, header, budget)
        width = model.values.shape[1]
        if model.counts is not None:
            links = ("identity",)
    else:
        raise InputError(f'{DOCUMENT} needs a list of "trees", or a "linear" score.')
    link = choice(body, "link", [name for name in links if classes or name != "softmax"], DOCUMENT)
    if "calibration" not in body:
        return replace(model, link=link)
    curves = list_at(body, "calibration", DOCUMENT)
    if len(curves) != width:
        raise InputError(f'"calibration" must list one curve for each output, that is, {width}.')
    return replace(model, link=link, calibration=tuple(_read_curve(curve, budget) for curve in curves))


def _read_curve(item: Any, budget: Budget) -> Curve:
    subject = 'A curve in "calibration"'
    curve = stated(item, {"x", "y"}, subject)
    listed = [list_at(curve, key, subject) for key in "xy"]
    budget.charge("nodes", max(map(len, listed)))
    x, y = (np.array([number(n, 'A point in "calibration"', MAX_VALUE) for n in part]) for part in listed)
    if not 0 < len(x) == len(y) or (np.diff(x) < 0).any():
        raise InputError(f'{subject} needs one "y" for each "x", and "x" in increasing order.')
    return Curve(x, y)
