"""Read a model document. treegraft/1 is a subset of treegraft/2, so one reader serves both."""

import math
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from app.formats.limits import Limits
from app.formats.tree_document.schemas import TreeDocument
from app.formats.tree_document.source_model import describe, to_source_model
from core.errors import InputError
from core.sources.model import SourceModel
from treegraft_models.errors import ModelError, show
from treegraft_models.floats import widen
from treegraft_models.model import Model
from treegraft_models.scores import Curve, Json, Score
from treegraft_models.trees import Leaf, Split, Test, Tree

_DOCUMENT = TypeAdapter(TreeDocument)
_HEADER = {"format", "precision", "features", "classes", "target", "rows", "outputs", "surrogate", "baseline"}
_PLACES = {"mean": "Model {} of the mean:", "trees": "Tree {},", "nodes": "node {}:", "terms": "Term {}:"}
_PLACES |= {"features": "Feature {}:", "baseline": "Point {} of the baseline:"}


def read_document(document: Any, limits: Limits) -> SourceModel:
    try:
        checked = _DOCUMENT.validate_python(_stated(document) if isinstance(document, dict) else document)
        return to_source_model(describe(_read(dict(checked)), limits))
    except ValidationError as error:
        raise InputError(_explain(error.errors()[-1], document)) from None
    except ModelError as error:
        raise InputError(str(error)) from None


def _explain(error: ErrorDetails, part: Any) -> str:
    """Name the place as the builder does."""
    places, key = [], "model"
    for step in error["loc"]:
        if isinstance(step, int) and key in _PLACES:
            places.append(_PLACES[key].format(step))
        if isinstance(part, dict) and (step in part or step is error["loc"][-1]):
            key, part = str(step), part.get(step)
        elif isinstance(part, list) and isinstance(step, int):
            part = part[step]
    place = " ".join(places).rstrip(",:") or "The model document"
    if error["type"] == "recursion_loop":
        return f'{place}: "{key}" is nested too deeply.'
    if error["type"] == "extra_forbidden":
        return f"{place}: it cannot have {show(key)}."
    if error["type"] == "missing":
        return f'{place}: it needs "{key}".'
    return f'{place}: "{key[:60]}" {error["msg"].removeprefix("Input ")}, not {show(error["input"])}.'


def _stated(item: Any) -> Json:
    return {key: value for key, value in item.items() if value is not None}


def _only(body: Json, keys: set[str], subject: str) -> None:
    if others := body.keys() - keys:
        raise ModelError(f"{subject} cannot have {min(others)!r}.")


def _read(document: Json) -> Model:
    classes = document.get("classes", [])
    if (target := document.get("target", "classes")) != "classes":
        if classes or "outputs" in document:
            raise ModelError(f'With "target": "{target}", the model cannot have "classes".')
        classes = None
    body = {key: value for key, value in document.items() if key not in _HEADER}
    if "mean" in body:
        _only(body, {"mean"}, 'Beside "mean", the document')
    scores = [_score(_stated(member), document) for member in body.get("mean", [body])]
    header: Json = {
        key: document[key] for key in ("rows", "outputs", "surrogate", "baseline") if key in document
    }
    header |= {"target": target} if target == "event" else {}
    return Model([_stated(vars(feature)) for feature in document["features"]], classes, scores, header)


def _output(value: float | list[float]) -> list[float]:
    return value if isinstance(value, list) else [value]


def _score(body: Json, document: Json) -> Score:
    classes, float32 = (
        len(document.get("outputs") or document.get("classes", ())),
        document.get("precision") == "float32",
    )
    shared = {
        "weight": body.pop("weight", 1),
        "calibration": [Curve(**one) for one in body.pop("calibration", ())],
    }
    if "linear" in body:
        _only(body, {"linear", "link"}, "A linear score")
        linear = _stated(body["linear"])
        terms = [(_factor(term, float32), _output(term["coefficient"])) for term in linear["terms"]]
        width = len(terms[0][1]) if terms else 1 if classes < 3 else classes
        base = _output(linear.get("intercept", [0.0] * width))
        link = "identity" if not classes else "logistic" if len(base) == 1 else "softmax"
        return Score(base, terms=terms, link=body.get("link", link), **shared)
    if not body.get("trees"):
        raise ModelError('The model needs at least one tree in "trees", or a "linear" score.')

    first: Json = next((node for node in body["trees"][0]["nodes"] if "feature" not in node), {})
    if (counted := "counts" in first) and (
        document.get("target", "classes") != "classes"
        or "base" in body
        or shared["calibration"]
        or body.get("link", "identity") != "identity"
    ):
        raise ModelError(
            'For a quantity or an event, or with a "base", "link" or "calibration", leaves take a "value".'
        )
    trees = [
        Tree(
            [_node(node, counted, float32, f"Tree {t}, node", n) for n, node in enumerate(tree["nodes"])],
            tree.get("output"),
        )
        for t, tree in enumerate(body["trees"])
    ]
    alone = classes < 3 and trees[0].output is None and len(_output(first.get("value", [0, 0]))) == 1
    base = _output(body.get("base", [0.0] * (1 if alone else max(classes, 1))))
    combine, link = body.get("combine", "mean"), body.get("link", "identity")
    return Score(base, trees, combine=combine, link=link, counted=counted, **shared)


def _node(node: Json, counted: bool, float32: bool, tree: str, index: int) -> Split | Leaf:
    try:
        if "feature" not in node:
            if ("counts" in node) != counted:
                raise ModelError('every leaf must have "counts", or every leaf a "value".')
            return Leaf(node["counts"]) if counted else Leaf(_output(node["value"]), node.get("cover"))
        surrogates = [(_test(one, float32), one["goes"] == "left") for one in node.get("surrogates") or ()]
        missing_left = node.get("missing") and node["missing"] == "left"
        return Split(_test(node, float32), node["left"], node["right"], missing_left, surrogates)
    except ModelError as error:
        raise ModelError(f"{tree} {index}: {error}") from None


def _test(item: Json, float32: bool) -> Test:
    threshold, categories = item.get("threshold"), item.get("categories")
    if ("threshold" not in item) if categories is None else (threshold is not None):
        raise ModelError('a split needs either a "threshold" or "categories".')
    return Test(item["feature"], math.inf if threshold is None else threshold, categories, float32)


def _factor(item: Json, float32: bool) -> Json:
    factor = _stated(item)
    if float32 and "between" in factor:  # The least float64 that reaches each end once it is rounded.
        factor["between"] = [None if end is None else -widen(-end) for end in factor["between"]]
    return factor | ({"times": _factor(factor["times"], float32)} if "times" in factor else {})
