"""Read a PMML file. Refuse one whose exporter lost part of the model, as R's exporters do in several ways."""

import re
from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser, fromstring

from app.formats.models.pmml.fields import File, Scope, as_formula, parts
from app.formats.models.pmml.functions import parse_cell
from app.formats.models.pmml.models import Classes, declared_classes, read_model, target_field
from app.platform.limits import Limits
from core.data.schema import value_key
from treegraft_models.documents import Cell, Model, Note, Score, write_model
from treegraft_models.errors import ModelError, show, unreadable
from treegraft_models.formulas import Formula, Linked, Output, constant
from treegraft_models.scores import class_scores, quantity_scores

_NOT_MODELS = ("Header", "MiningBuildTask", "DataDictionary", "TransformationDictionary")

_R_PMML = re.compile(r"PMML Generator|Rattle|R/PMML")
_INTERCEPT = re.compile(r"intercept|const", re.IGNORECASE)
_GBM = "Segmentation/Segment/TreeModel[@algorithmName='gbm']"
_OUTPUTS = "Output/OutputField[@feature='transformedValue']"
_REFERENCES = ("field", "name", "predictorName", "offsetVariable")


def read_pmml(content: bytes, limits: Limits) -> Model:
    limits.check("nodes", content.count(b"<") - content.count(b"</"), "The model")
    root = _parse(content)
    models = [item for item in parts(root) if item.tag not in _NOT_MODELS]
    if len(models) != 1:
        raise ModelError(f"The PMML file must hold one model, and has {len(models)}.")
    model, file, notes = models[0], File(root, limits), list[Note]()
    exporter = "".join(item.get("name", "") for item in root.iterfind("Header/Application"))
    for defect in (*_lost_terms(root, model, exporter), *_lost_links(model), *_broken_trees(model, exporter)):
        raise ModelError(f"The PMML file does not hold the model that was fitted: {defect}.")
    scope = Scope(file).enter(model, *root.iterfind("TransformationDictionary/DerivedField"))
    prediction = read_model(model, scope)
    if isinstance(prediction, Formula):
        classes, scores = _quantity(prediction, model, scope, notes)
    else:
        classes, scores = _classes(prediction, model, scope)

    if model.tag == "TreeModel" and (rows := float(model.findall("Node")[0].get("recordCount", 0))) > 1:
        scores = [replace(score, header={"rows": rows}) for score in scores]
    if file.unanswered:
        notes.append(("pmml_no_prediction", {"features": list(file.unanswered)}))
    for source, length in file.shortened:
        # A category as long as the cut stands for longer texts too, which the file does not list.
        if any(len(str(category)) >= length for category in source.categories or ()):
            raise unreadable(f"a test on only the first {length} characters of", source.name)
    inputs = [file.inputs[name] for name in file.declared if name in file.inputs]
    return write_model(inputs, classes, scores, notes)


class _WithoutEntities(TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ModelError("The XML has a DOCTYPE, which PMML does not need. Delete it.")


def _parse(content: bytes) -> Element:
    try:
        root = fromstring(content, XMLParser(target=_WithoutEntities()))
    except ParseError as error:
        raise ModelError(f"The XML is not valid: {error}.") from None
    for item in root.iter():  # The namespace differs with the version of PMML.
        item.tag = item.tag.rpartition("}")[2]
    if root.tag != "PMML":
        raise ModelError(f"The model is XML, but not PMML: it opens with {show(root.tag)}.")
    return root


def _classes(prediction: Classes, model: Element, scope: Scope) -> tuple[list[Cell], list[Score]]:
    declared = {value_key(text): text for text in declared_classes(model, scope)}
    texts = declared | {key: key for key in sorted(prediction) if key not in declared}
    if not all(isinstance(part, Output) for score in prediction.values() for part in score.parts):
        texts = {key: text for key, text in texts.items() if key in prediction}
    keys = list(texts)
    second = prediction.get(keys[-1], constant(0)).parts.items()
    if len(keys) == 2 and any(
        w < 0 and isinstance(p, Linked) and p.link in ("cloglog", "exp") for p, w in second
    ):
        keys.reverse()  # These links are not symmetric, and must give the probability of the second class.
    field = target_field(model, scope)
    kind = "string" if field is None else field.get("dataType", "string").replace("float", "double")
    row = [prediction.get(key, constant(0)) for key in keys]
    return [parse_cell(texts[key], kind) for key in keys], class_scores(row)


def _quantity(
    formula: Formula, model: Element, scope: Scope, notes: list[Note]
) -> tuple[list[Cell] | None, list[Score]]:
    if model.find(_GBM) is not None:
        # R's gbm leaves its initial value to one output, and its link, if it has one, to the next.
        *earlier, name = (item.attrib["name"] for item in model.iterfind(_OUTPUTS))
        formula = as_formula(scope.get(name))
        if earlier and formula.unlinked()[0] == "identity":
            raise unreadable(f"two outputs that could be its prediction, {show(earlier[-1])} and", name)
        notes.append(("pmml_output", {"output": name}))
    if any(isinstance(part, Linked) and part.link != "exp" for part in formula.parts):
        notes.append(("pmml_probability", {}))
        return [0, 1], class_scores([formula.scaled(-1, 1), formula])
    return None, quantity_scores(formula)


def _lost_terms(root: Element, model: Element, exporter: str) -> Iterator[str]:
    if model.tag not in ("RegressionModel", "GeneralRegressionModel"):
        return
    placed = {cell.get("parameterName") for cell in model.iterfind("PPMatrix/PPCell")}
    weighted = {cell.get("parameterName") for cell in model.iterfind("*/PCell") if float(cell.get("beta", 0))}
    parameters = model.iterfind("ParameterList/Parameter")
    labels = [item.get("label", "") for item in parameters if item.get("name") in weighted - placed]
    # Only the intercept applies to every row. R labels it as such.
    is_mislabelled = labels and _R_PMML.search(exporter) and not _INTERCEPT.search(labels[0] or "const")
    if len(labels) > 1 or is_mislabelled:
        yield f"the parameter {show(labels[-1])} has no PPCell that says which rows it applies to"

    lists = ("DataField", "MiningField", "Predictor")
    used = {item.get(key) for item in root.iter() if item.tag not in lists for key in _REFERENCES}
    logical = {item.get("name") for item in root.iterfind("DataDictionary/DataField[@dataType='boolean']")}
    for item in model.iterfind("MiningSchema/MiningField"):
        name = item.attrib["name"]
        suspect = name in logical or "offset" in name or (_R_PMML.search(exporter) and name != "(weights)")
        if suspect and name not in used and item.get("usageType", "active") == "active":
            yield f"the input {show(name)} has no coefficient and is no offset"


def _lost_links(model: Element) -> Iterator[str]:
    family = model.get("distribution", "normal")
    if model.get("modelType") in ("generalLinear", "regression") and family not in ("normal", "gaussian"):
        yield f"it has the distribution {show(family)}, but no link"
    is_gbm = model.find(_GBM) is not None and model.get("functionName") == "regression"
    if is_gbm and model.find(_OUTPUTS) is None:
        yield "it has the trees of R's gbm, but neither their initial value nor their link"


def _broken_trees(model: Element, exporter: str) -> Iterator[str]:
    for node in model.iter("Node"):
        tests = [parts(child)[0] for child in node.iterfind("Node")]
        simple = [tuple(sorted(test.attrib.items())) for test in tests if test.tag == "SimplePredicate"]
        if len(simple) == len(tests) == 2 and simple[0] == simple[1]:
            yield f"both branches of a split on {show(tests[0].get('field'))} have the same condition"
        # r2pmml writes rpart's raw counts, which are its probabilities only under the default priors.
        listed = (
            node.iterfind("ScoreDistribution") if "R2PMML" in exporter and model.tag == "TreeModel" else ()
        )
        counts = {item.get("value"): float(item.get("recordCount", 0)) for item in listed}
        if counts.get(node.get("score"), 0) < max(counts.values(), default=0):
            yield "a node predicts another class than most of its rows have, and gives no probabilities"
