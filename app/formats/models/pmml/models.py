"""What each kind of PMML model predicts, as formulas."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element

from app.formats.models.pmml.fields import Scope, Value, as_formula, parts
from app.formats.models.pmml.functions import read_cell
from app.formats.models.pmml.trees import read_tree
from core.data.schema import value_key
from treegraft_models import formulas, steps
from treegraft_models.errors import ModelError, unreadable
from treegraft_models.formulas import Formula, Output, constant, weighted_sum

_LINKS = {"none": "identity", "identity": "identity", "logit": "logistic", "exp": "exp", "log": "exp"}
_LINKS |= {"probit": "probit", "cloglog": "cloglog"}


Classes = dict[str, Formula]
"""Each class's probability, by its `value_key`."""

Prediction = Formula | Classes


def read_model(model: Element, scope: Scope, combined: str = "") -> Prediction:
    """`scope` is the model's own, and gains its outputs. `combined` is the method of its segmentation."""
    function = model.get("functionName")
    if model.tag not in ("TreeModel", "MiningModel", "RegressionModel", "GeneralRegressionModel"):
        raise unreadable("a model of the kind", model.tag)
    if function not in ("classification", "regression"):
        raise unreadable("the functionName", function or "")
    if model.get("isScorable") == "false":
        raise ModelError("The PMML model says that it is not for scoring (isScorable).")
    classifies = function == "classification"
    if model.tag == "TreeModel":
        prediction = _tree(model, scope, classifies, combined)
    elif combined == "majorityvote":
        raise unreadable("a vote among models of the kind", model.tag)
    elif model.tag == "MiningModel":
        prediction = _segments(model.findall("Segmentation")[0], scope)
    else:
        prediction = (_regression if model.tag == "RegressionModel" else _general)(model, scope, classifies)
    if classifies == isinstance(prediction, Formula):
        raise unreadable("segments that do not fit the functionName", function)
    if isinstance(prediction, Formula):
        for target in model.findall("Targets/Target")[:1]:
            _refuse_attributes(target, "min", "max", "castInteger")
            by, plus = float(target.get("rescaleFactor", 1)), float(target.get("rescaleConstant", 0))
            prediction = prediction.scaled(by, plus)
    for item in model.iterfind("Output/OutputField"):
        try:
            scope.known[item.attrib["name"]] = _output(item, prediction, scope)
        except ModelError as error:  # it matters only if something uses this output
            scope.known[item.attrib["name"]] = error
    return prediction


def _refuse_attributes(element: Element, *names: str) -> None:
    for name in element.attrib.keys() & names:
        raise unreadable(f"a {element.tag} with", name)


def _output(item: Element, prediction: Prediction, scope: Scope) -> Value:
    feature = item.get("feature", "predictedValue")
    if feature == "transformedValue" and parts(item):
        return scope.derived(item)
    if "segmentId" not in item.attrib:
        if isinstance(prediction, Formula) and feature == "predictedValue":
            return prediction
        shares = {} if isinstance(prediction, Formula) else prediction
        if feature == "probability" and (key := value_key(item.get("value", ""))) in shares:
            return shares[key]
    raise unreadable("a use of the output", item.attrib["name"])


def _tree(model: Element, scope: Scope, classifies: bool, combined: str) -> Prediction:
    averaged = combined in ("average", "majorityvote")
    if not classifies:
        tree = read_tree(model, scope, lambda node: [float(node.attrib["score"])])
        return Formula({Output(tree, 0, averaged): 1})
    named = [item.attrib["value"] for item in model.iter("ScoreDistribution")]
    named += [node.attrib["score"] for node in model.iter("Node") if "score" in node.attrib]
    keys = dict.fromkeys(map(value_key, dict.fromkeys(named)))
    # R's rpart writes its probabilities as confidences. Under priors, they differ from its counts.
    stated = "confidence" if model.get("algorithmName") == "rpart" else "probability"

    def shares(node: Element) -> list[float]:
        items = node.findall("ScoreDistribution")
        kinds = ("probability", stated, "recordCount")
        attribute = next(kind for kind in kinds if all(kind in item.attrib for item in items))
        found = {value_key(item.attrib["value"]): float(item.attrib[attribute]) for item in items}
        if combined == "majorityvote" or not any(found.values()):
            found = {value_key(node.get("score") or max(found, key=found.__getitem__)): 1}
        whole = sum(found.values())
        return [found.get(key, 0.0) / whole for key in keys]

    tree = read_tree(model, scope, shares)
    return {key: Formula({Output(tree, index, averaged): 1}) for index, key in enumerate(keys)}


def _segments(segmentation: Element, scope: Scope) -> Prediction:
    method = segmentation.attrib["multipleModelMethod"].removeprefix("x-")
    plain = method.removeprefix("weighted").lower()
    if plain not in ("sum", "average", "majorityvote", "modelchain", "selectfirst"):
        raise unreadable("the multipleModelMethod", method)
    if "skipSegment" in (segmentation.get(f"{prefix}missingPredictionTreatment") for prefix in ("", "x-")):
        raise unreadable("the missingPredictionTreatment", "skipSegment")
    found: list[tuple[float, Prediction]] = []
    for segment in segmentation.iterfind("Segment"):
        condition, model, *others = parts(segment)
        if condition.tag != "True" or others:
            raise unreadable("a segment with a condition or a varying weight")
        inner = scope.enter(model)
        weight = float(segment.get("weight", 1)) if method.startswith("weighted") else 1.0
        found.append((weight, read_model(model, inner, plain)))
        if plain == "modelchain":
            for item in model.iterfind("Output/OutputField"):
                scope.known[item.attrib["name"]] = inner.known[item.attrib["name"]]
    if plain in ("modelchain", "selectfirst"):
        return found[-1 if plain == "modelchain" else 0][1]
    whole = 1.0 if plain == "sum" else sum(weight for weight, _ in found)
    numbers = [(weight / whole, one) for weight, one in found if isinstance(one, Formula)]
    if len(numbers) == len(found) and plain != "majorityvote":
        return weighted_sum(numbers)
    shares: dict[str, list[tuple[float, Formula]]] = {}
    for weight, one in found:
        if isinstance(one, Formula):
            raise unreadable("quantities among the segments of a classifier")
        for key, score in one.items():
            shares.setdefault(key, []).append((weight / whole, score))
    return {key: weighted_sum(weighted) for key, weighted in shares.items()}


def _link(name: str, score: Formula) -> Formula:
    if name not in _LINKS:
        raise unreadable("the link", name)
    return formulas.link(_LINKS[name], score)


def _normalized(scores: Classes) -> Classes:
    return dict(zip(scores, formulas.normalize(list(scores.values())), strict=True))


def _power(scope: Scope, name: str, exponent: str) -> Formula:
    value, power = scope.get(name), float(exponent)
    return as_formula(value if power == 1 else scope.call("pow", value, steps.constant(power)))


def _indicator(scope: Scope, name: str, text: str) -> Formula:
    column = scope.column(name)
    return steps.lookup(column, {read_cell(column, text): 1.0}, 0.0, 0.0, "double").formula


def _product(factors: Iterable[Formula]) -> Formula:
    return formulas.calculate("product", [constant(1), *factors])


def _table(table: Element, scope: Scope) -> Formula:
    terms = []
    for item in parts(table):
        if item.tag == "NumericPredictor":
            score = _power(scope, item.attrib["name"], item.get("exponent", "1"))
        elif item.tag == "CategoricalPredictor":
            score = _indicator(scope, item.attrib["name"], item.attrib["value"])
        elif item.tag == "PredictorTerm":
            score = _product(as_formula(scope.expression(part)) for part in parts(item))
        else:
            raise unreadable("the predictor", item.tag)
        terms.append((float(item.attrib["coefficient"]), score))
    return weighted_sum(terms).scaled(1, float(table.get("intercept", 0)))


def _regression(model: Element, scope: Scope, classifies: bool) -> Prediction:
    method, tables = model.get("normalizationMethod", "none"), model.findall("RegressionTable")
    if not classifies:
        return _link("logit" if method == "softmax" else method, _table(tables[0], scope))
    scores = {value_key(table.attrib["targetCategory"]): _table(table, scope) for table in tables}
    if method in ("softmax", "simplemax"):
        link = "exp" if method == "softmax" else "none"
        return _normalized({key: _link(link, score) for key, score in scores.items()})
    *keys, last = scores
    if len(keys) > 1 and method != "none":
        raise unreadable("more than two classes under the normalizationMethod", method)
    return _with_rest({key: _link(method, scores[key]) for key in keys}, last)


def _with_rest(scores: Classes, last: str) -> Classes:
    return scores | {last: formulas.total(scores.values()).scaled(-1, 1)}


def _general(model: Element, scope: Scope, classifies: bool) -> Prediction:
    kind = model.attrib["modelType"]
    if kind not in ("regression", "generalLinear", "generalizedLinear", "multinomialLogistic"):
        raise unreadable("the modelType", kind)
    _refuse_attributes(model, "trialsVariable", "trialsValue")
    if model.find("FactorList/Predictor/Matrix") is not None:
        raise unreadable("a contrast matrix")
    categorical = {item.attrib["name"] for item in model.iterfind("FactorList/Predictor")}
    factors: dict[str, list[Formula]] = {item.attrib["name"]: [] for item in model.iterfind("*/Parameter")}
    for cell in model.iterfind("PPMatrix/PPCell"):
        _refuse_attributes(cell, "targetCategory")
        name = cell.attrib["predictorName"]
        read = _indicator if name in categorical else _power
        factors[cell.attrib["parameterName"]].append(read(scope, name, cell.attrib["value"]))
    terms = {name: _product(listed) for name, listed in factors.items()}
    by_class: dict[str, list[tuple[float, Formula]]] = {}
    for cell in model.iterfind("ParamMatrix/PCell"):
        key = value_key(cell.attrib["targetCategory"]) if classifies else ""
        by_class.setdefault(key, []).append((float(cell.attrib["beta"]), terms[cell.attrib["parameterName"]]))
    variable = model.get("offsetVariable")
    offset = as_formula(scope.get(variable)) if variable else constant(float(model.get("offsetValue", 0)))
    links = {"generalizedLinear": model.get("linkFunction", ""), "multinomialLogistic": "exp"}
    link = links.get(kind, "none")
    if link == "power":
        link = {0.0: "log", 1.0: "none"}.get(float(model.attrib["linkParameter"]), link)
    scores = {key: _link(link, weighted_sum(listed) + offset) for key, listed in by_class.items()}
    if not classifies:
        return scores[""]
    named = [*declared_classes(model, scope), *filter(None, [model.get("targetReferenceCategory")])]
    others = [key for key in dict.fromkeys(map(value_key, named)) if key not in scores]
    if kind == "multinomialLogistic":
        return _normalized(scores | dict.fromkeys(others, _link("exp", constant(0))))
    if len(scores) != 1 or len(others) != 1:
        raise unreadable("other than two classes under the modelType", kind)
    return _with_rest(scores, others[0])


def target_field(model: Element, scope: Scope) -> Element | None:
    fields = model.iterfind("MiningSchema/MiningField")
    names = [item.attrib["name"] for item in fields if item.get("usageType") in ("target", "predicted")]
    if len(names) > 1:
        raise unreadable("a second target,", names[1])
    return scope.file.declared.get(names[0]) if names else None


def declared_classes(model: Element, scope: Scope) -> list[str]:
    field = target_field(model, scope)
    values = () if field is None else field.iterfind("Value")
    return [item.attrib["value"] for item in values if item.get("property", "valid") == "valid"]
