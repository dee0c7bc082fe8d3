"""An ONNX model, parsed from bytes so that no external data is ever loaded."""

import math
from collections.abc import Sequence

import onnx

from app.formats.models.onnx.graph import Graph
from app.formats.models.onnx.models import Frequencies
from treegraft_models.errors import ModelError
from treegraft_models.formulas import Formula, Linked, Output, Share, total
from treegraft_models.model import Model, Note
from treegraft_models.scores import class_scores, quantity_scores


def read_onnx(content: bytes, columns: Sequence[str] | None) -> Model:
    saved = onnx.ModelProto.FromString(content).graph
    graph = Graph(saved, columns)
    for node in saved.node:
        graph.run(node)
    row, classes = graph.answer([item.name for item in saved.output]), graph.classes
    if len(row) == 1 and any(isinstance(part, Linked) and part.link == "logistic" for part in row[0].parts):
        row = [row[0].scaled(-1, 1), row[0]]
    if len(row) == 1 and classes is None:
        scores = quantity_scores(row[0])
    elif len(row) == len(classes := classes or list(range(len(row)))) and _are_probabilities(row):
        scores = class_scores(row)
    else:
        raise ModelError(
            "The ONNX model's answer is neither one quantity nor each class's probability. Models that give "
            "raw scores, such as LinearSVC, or several quantities, cannot be read exactly."
        )

    notes: list[Note] = []
    if any(score.trees for score in scores):
        notes.append(("no_leaf_counts", {"format": "ONNX"}))
        stated = (item for node in saved.node for item in node.attribute)
        if not any(any(item.ints) for item in stated if item.name == "nodes_missing_value_tracks_true"):
            notes.append(("no_missing_direction", {}))
    return Model.of(graph.inputs, classes, scores, notes)


def _are_probabilities(row: list[Formula]) -> bool:
    whole = total(row)
    if len(row) == 2 and (whole.parts or not math.isclose(whole.constant, 1, abs_tol=1e-6)):
        return False
    return len(row) > 1 and all(
        isinstance(part.tree, Frequencies) if isinstance(part, Output) else isinstance(part, Linked | Share)
        for formula in row
        for part in formula.parts
    )
