"""Read a PMML file."""

from xml.etree.ElementTree import Element

from app.formats.models.pmml.defects import refuse_defects
from app.formats.models.pmml.elements import parse, parts
from app.formats.models.pmml.fields import File, Scope, as_formula
from app.formats.models.pmml.functions import parse_cell
from app.formats.models.pmml.models import Classes, declared_classes, read_model, target_field
from app.platform.limits import Limits
from core.data.schema import value_key
from treegraft_models.documents import Cell, Model, Note, Score, write_model
from treegraft_models.errors import ModelError, unreadable
from treegraft_models.formulas import Formula, Linked, Output, constant
from treegraft_models.scores import class_scores, quantity_scores

_NOT_MODELS = ("Header", "MiningBuildTask", "DataDictionary", "TransformationDictionary")


def read_pmml(content: bytes, limits: Limits) -> Model:
    root = parse(content, limits)
    models = [item for item in parts(root) if item.tag not in _NOT_MODELS]
    if len(models) != 1:
        raise ModelError(f"The PMML file must hold one model, and has {len(models)}.")
    model, file, notes = models[0], File(root, limits), list[Note]()
    refuse_defects(root, model)
    scope = Scope(file).enter(model, *root.iterfind("TransformationDictionary/DerivedField"))
    prediction = read_model(model, scope)
    if isinstance(prediction, Formula):
        classes, scores = _quantity(prediction, model, scope, notes)
    else:
        classes, scores = _classes(prediction, model, scope)

    inputs = [file.inputs[name] for name in file.declared if name in file.inputs]
    described = write_model(inputs, classes, scores, notes)
    leaves = [node for tree in scores[0].trees[:1] for node in tree.nodes if "value" in node]
    if leaves and not any("cover" in node for node in leaves):
        notes.append(("no_leaf_counts", {"format": "PMML"}))
    elif model.tag == "TreeModel" and (rows := float(model.findall("Node")[0].get("recordCount", 0))) > 1:
        described.document["rows"] = rows
    if file.unanswered:
        notes.append(("pmml_no_prediction", {"features": list(file.unanswered)}))
    for source, length in file.shortened:
        # A category as long as the cut stands for longer texts too, which the file does not list.
        if any(len(str(category)) >= length for category in source.categories or ()):
            raise unreadable(f"a test on only the first {length} characters of", source.name)
    return described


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
    if model.find("Segmentation/Segment/TreeModel[@algorithmName='gbm']") is not None:
        # R's gbm leaves its initial value and its link to outputs, of which the last is its prediction.
        name = model.findall("Output/OutputField[@feature='transformedValue']")[-1].attrib["name"]
        formula = as_formula(scope.get(name))
        notes.append(("pmml_output", {"output": name}))
    if any(isinstance(part, Linked) and part.link != "exp" for part in formula.parts):
        notes.append(("pmml_probability", {}))
        return [0, 1], class_scores([formula.scaled(-1, 1), formula])
    return None, quantity_scores(formula)
