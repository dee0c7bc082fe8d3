"""An ONNX model, parsed from bytes so that no external data is ever loaded."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from app.formats.limits import Budget
from app.formats.models.onnx_answers import Formula, Term
from app.formats.models.onnx_graph import Graph
from app.formats.models.onnx_operators import CannotFold
from app.formats.models.onnx_scores import class_scores, quantity_scores
from core.errors import InputError
from core.notice import Notice, notice
from treegraft_client.folding.document import fold
from treegraft_client.folding.scores import Score
from treegraft_client.folding.steps import Cell


def fold_onnx(
    content: bytes, columns: Sequence[str] | None, budget: Budget
) -> tuple[dict[str, Any], list[Notice]]:
    """The file's model document, with warnings."""
    try:
        model = onnx.ModelProto.FromString(content)
    except DecodeError:
        raise InputError("The ONNX file is damaged or cut short.") from None
    graph = Graph(model.graph, columns, budget)
    for node in model.graph.node:
        graph.run(node)
    classes, scores = _interpret(graph.answer([item.name for item in model.graph.output]), graph.classes)
    # One model may be named many times in a mean.
    sizes = (len(score.columns) + sum(len(tree.nodes) for tree in score.trees) for score in scores)
    for total in accumulate(sizes):
        budget.limits.check("nodes", total, "The model")

    warnings = []
    if any(score.trees for score in scores):
        stated = (item for node in model.graph.node for item in node.attribute)
        directed = any(any(item.ints) for item in stated if item.name == "nodes_missing_value_tracks_true")
        warnings = [notice("no_leaf_counts", format="ONNX")] + (
            [] if directed else [notice("no_missing_direction")]
        )
    return fold(graph.names, classes, scores, budget.charge), warnings


def _interpret(row: list[Formula], classes: list[Cell] | None) -> tuple[list[Cell] | None, list[Score]]:
    """What the graph's answer is: the classes, or None for a quantity, and the scores that it averages."""
    if len(row) == 1 and any(isinstance(part, Term) and part.link == "logistic" for part in row[0].parts):
        row = [Formula(1.0) + row[0].times(-1), row[0]]
    try:
        if len(row) == 1 and classes is None:
            scores = quantity_scores(row[0])
        else:
            classes = classes or list(range(len(row)))
            scores = class_scores(row) if len(row) == len(classes) > 1 else []
    except CannotFold:
        scores = []
    if not scores:
        raise InputError(
            "The ONNX model's answer is neither one quantity nor each class's probability. Models that give "
            "raw scores, such as LinearSVC, or several quantities, cannot be read."
        )
    return classes, scores
