"""From a PMML file to a model document."""

import re
from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element

from app.formats.limits import Budget
from app.formats.models.boosted import Json
from app.formats.models.pmml import sums
from app.formats.models.pmml.columns import parse_cell
from app.formats.models.pmml.elements import Work, parse, parts, unreadable
from app.formats.models.pmml.fields import File, Scope
from app.formats.models.pmml.models import Classes, Reading, declared_classes, read_model, target_field
from app.formats.models.pmml.sums import ONE, Linked, Score, Sum
from app.formats.models.pmml.trees import Leaf, Tree
from core.data.schema import value_key
from core.errors import InputError
from core.notice import Notice, notice
from treegraft_client.folding.scores import output

SIGNATURE = re.compile(rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff\0)?\s*<")

_NOT_MODELS = ("Header", "MiningBuildTask", "DataDictionary", "TransformationDictionary")


def read_pmml(content: bytes, budget: Budget) -> tuple[Json, list[Notice]]:
    """The model's document, with warnings."""
    root = parse(content, budget.limits)
    models = [item for item in parts(root) if item.tag not in _NOT_MODELS]
    if len(models) != 1:
        raise InputError(f"The PMML file must hold one model, and has {len(models)}.")
    model, file, warnings = models[0], File(root, Work(budget.limits, len(content))), list[Notice]()
    scope = Scope(file).enter(model, *root.iterfind("TransformationDictionary/DerivedField"))
    prediction = read_model(model, scope)
    if isinstance(prediction, Classes):
        head, scores = _classes(prediction, model, scope)
    else:
        head, scores = _quantity(prediction, model, scope, warnings)

    links = {(s.link, s.scale, s.shift) if isinstance(s, Linked) else ("identity", 1, 0) for s in scores}
    link, *rescaling = links.pop()
    if links or rescaling != [1, 0]:
        raise unreadable("arithmetic after the link", link)
    inner = [score.inner if isinstance(score, Linked) else score for score in scores]
    if link == "exp" and len(inner) == 2:
        link, inner = "logistic", [sums.total([(-1, inner[0]), (1, inner[1])], file.budget)]
    head["link"] = "softmax" if link == "exp" and len(inner) > 2 else link
    weights: dict[Any, dict[int, float]] = {}
    for place, score in enumerate(inner):
        for part, weight in score.weights.items():
            weights.setdefault(part, {})[place] = weight
    base = output([score.weights.get(ONE, 0.0) for score in inner])
    weights.pop(ONE, None)
    if any(isinstance(part, Reading) for part in weights):
        body: Json = _trees(weights, len(inner), file.averages and link == "identity", budget) | {
            "base": base
        }
        if not any("cover" in node for node in body["trees"][0]["nodes"]):
            warnings.append(notice("no_leaf_counts", format="PMML"))
        elif model.tag == "TreeModel" and (rows := float(model.findall("Node")[0].get("recordCount", 0))) > 1:
            head["rows"] = rows
    else:
        body = {"linear": {"intercept": base, "terms": _terms(weights, len(inner), file)}}
    if file.unanswered:
        warnings.append(notice("pmml_no_prediction", features=list(file.unanswered)))
    for field, length in file.shortened:
        # A category as long as the cut stands for longer texts too, which the file does not list.
        if any(len(str(category)) >= length for category in field.categories or ()):
            raise unreadable(f"a test on only the first {length} characters of", field.name)
    return {"format": "treegraft/2", "features": _features(file)} | head | body, warnings


def _classes(prediction: Classes, model: Element, scope: Scope) -> tuple[Json, list[Score]]:
    declared = {value_key(text): text for text in declared_classes(model, scope)}
    texts = declared | {key: key for key in sorted(prediction.scores) if key not in declared}
    scope.file.budget.limits.check("classes", len(texts), "The model")
    if any(isinstance(score, Linked) for score in prediction.scores.values()):
        texts = {key: text for key, text in texts.items() if key in prediction.scores}
    keys, scores = list(texts), [prediction.scores.get(key, Sum({})) for key in texts]
    if len(keys) == 2 and prediction.whole:
        if isinstance(scores[1], Linked) and scores[1].shift:  # a link that is not symmetric
            keys, scores = keys[::-1], scores[::-1]
        scores = scores[1:]
    field = target_field(model, scope)
    kind = "string" if field is None else field.get("dataType", "string").replace("float", "double")
    return {"classes": [parse_cell(texts[key], kind) for key in keys]}, scores


def _quantity(score: Score, model: Element, scope: Scope, warnings: list[Notice]) -> tuple[Json, list[Score]]:
    """R's gbm leaves its first guess and its link to outputs, so the last such output is the answer."""
    for item in reversed(model.findall("Output/OutputField")):
        found = scope.known[name := item.attrib["name"]]
        if item.get("feature") == "transformedValue" and item.get("isFinalResult") != "false":
            if isinstance(found, Sum | Linked) and found != score:
                warnings.append(notice("pmml_output", output=name))
                score = found
                break
            if isinstance(found, InputError) and item.get("dataType") in ("double", "float"):
                raise found
    if isinstance(score, Linked) and score.link != "exp":
        warnings.append(notice("pmml_probability"))
        return {"classes": [0, 1]}, [score]
    return {"target": "quantity"}, [score]


def _features(file: File) -> list[Json]:
    return [
        field.feature | {"type": "number"}
        if field.categories is None
        else field.feature | {"type": "category", "categories": list(field.categories)}
        for name in file.declared
        if (field := file.fields.get(name))
    ]


def _terms(weights: dict[Any, dict[int, float]], width: int, file: File) -> list[Json]:
    for field in file.fields.values():
        if "missing_value" in field.feature:
            raise unreadable("a regression in which a number stands for a gap in", field.name)
    file.budget.charge("cells", len(weights) * width)
    terms = []
    for factors, by_place in weights.items():
        term: Json = {}
        for factor in reversed(factors):
            keys = {key: list(value) if key == "between" else value for key, value in factor}
            term = keys | ({"times": term} if term else {})
        terms.append(term | {"coefficient": output([by_place.get(place, 0.0) for place in range(width)])})
    return terms


def _trees(weights: dict[Any, dict[int, float]], width: int, averages: bool, budget: Budget) -> Json:
    uses: dict[Tree, list[tuple[Reading, int, float]]] = {}
    for reading, by_place in weights.items():
        if not isinstance(reading, Reading):
            raise unreadable("both trees and the terms of a regression")
        uses.setdefault(reading.tree, []).extend((reading, *pair) for pair in by_place.items())
    for tree, used in uses.items():
        budget.charge("nodes", tree.size)
        budget.charge("cells", tree.size * len(used))
    trees = [_write_tree(tree, used, width, len(uses) if averages else 1) for tree, used in uses.items()]
    return {"trees": trees, "combine": "mean" if averages else "sum"}


def _write_tree(tree: Tree, uses: Sequence[tuple[Reading, int, float]], width: int, scale: int) -> Json:
    places = {place for _, place, _ in uses}
    alone = len(places) == 1
    waiting, nodes = [tree], []
    for node in waiting:
        if isinstance(node, Leaf):
            values, shares = [0.0] * (1 if alone else width), _shares(node.node, uses[0][0])
            for reading, place, weight in uses:
                values[0 if alone else place] += scale * weight * shares.get(reading.key, 0.0)
            nodes.append({"value": output(values)} | ({} if node.cover is None else {"cover": node.cover}))
        else:
            nodes.append(node.test | {"left": len(waiting), "right": len(waiting) + 1})
            waiting += node.left, node.right
    return {"nodes": nodes} | ({"output": places.pop()} if alone and width > 1 else {})


def _shares(node: Element, reading: Reading) -> dict[str | None, float]:
    """What a leaf gives each class, or under None its number."""
    if reading.key is None:
        return {None: float(node.attrib["score"])}
    items = node.findall("ScoreDistribution")
    stated = all("probability" in item.attrib for item in items)
    shares: dict[str | None, float] = {
        value_key(item.attrib["value"]): float(item.attrib["probability" if stated else "recordCount"])
        for item in items
    }
    if (whole := sum(shares.values())) and not reading.votes:
        return {key: share / whole for key, share in shares.items()}
    return {
        value_key(node.attrib["score"]) if "score" in node.attrib else max(shares, key=shares.__getitem__): 1
    }
