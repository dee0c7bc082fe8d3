"""Refuse a file that shows that its exporter lost part of the model. R's exporters do so in several ways."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from app.formats.models.pmml.elements import parts
from treegraft_models.errors import ModelError, show

_R_PMML = re.compile(r"PMML Generator|Rattle|R/PMML")
_INTERCEPT = re.compile(r"intercept|const", re.IGNORECASE)
_REFERENCES = ("field", "name", "predictorName", "offsetVariable")


def refuse_defects(root: Element, model: Element) -> None:
    exporter = "".join(item.get("name", "") for item in root.iterfind("Header/Application"))
    for found in (_lost_terms(root, model, exporter), _lost_links(model), _broken_trees(model, exporter)):
        for defect in found:
            raise ModelError(f"The PMML file does not hold the model that was fitted: {defect}.")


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
    is_gbm = model.find("Segmentation/Segment/TreeModel[@algorithmName='gbm']") is not None
    outputs = model.find("Output/OutputField[@feature='transformedValue']")
    if is_gbm and model.get("functionName") == "regression" and outputs is None:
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
