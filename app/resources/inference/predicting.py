"""Predict from rows, for the v1 and V2 routes and for an exported model. None of this needs the database."""

from typing import Any

import numpy as np

from app.formats.csv_out import write_csv
from app.formats.tables import Batch, RowReader
from app.formats.warnings import sentence, sentences
from app.registry.model_loader import LoadedModel
from app.resources.inference.batching import predict_together
from app.resources.inference.decisions import Decision, decision_for
from app.resources.inference.schemas import PredictRequest
from app.web.uploads import JsonRows, TableUpload
from core.data.schema import listed
from core.evaluation.quality import decide
from core.notice import notice
from core.numerics.arrays import Floats

SMALL_BODY = 32 * 1024
SMALL_BATCH = 8
"""A request within both is answered on the event loop, where it costs less than a thread would."""

Answer = dict[str, Any]
"""A `Prediction` or a `QuantityPrediction`, with its numbers in arrays. orjson needs them in C order."""

_USUAL = Decision()


def predict_rows(served: LoadedModel, batch: Batch, decision: Decision, with_margins: bool = False) -> Answer:
    served.limits.check_answer(len(batch.x), served.cells_per_row * (2 if with_margins else 1))
    outputs, margins = served.model.probabilities_and_margins(batch.x)
    return _answer(served, batch, outputs, decision, margins if with_margins else None)


async def predict_few(served: LoadedModel, rows: JsonRows) -> Answer:
    """As `predict_rows` with no option, on the event loop."""
    batch = served.reader.read(rows)
    served.limits.check_answer(len(batch.x), served.cells_per_row)
    return _answer(served, batch, await predict_together(served.model, batch.x), _USUAL, None)


def _answer(
    served: LoadedModel, batch: Batch, outputs: Floats, decision: Decision, margins: Floats | None
) -> Answer:
    model, warnings = served.model, sentences(batch.warnings) if batch.warnings else []
    answer: Answer = {"model": served.name, "version": served.version}
    if model.intervals is None:
        answer["classes"] = model.classes
        answer["labels"] = [model.classes[index] for index in decide(outputs, decision.cut).tolist()]
        answer["probabilities"] = np.ascontiguousarray(outputs)
    else:
        answer["values"] = np.ascontiguousarray(outputs[:, 0])
        known = model.intervals.can_estimate(decision.level)
        answer["intervals"] = model.intervals(answer["values"], decision.level) if known else None
        answer["level"] = decision.level
        warnings = interval_warnings(served, decision.level) + warnings
    if margins is not None:
        answer["margins"] = np.ascontiguousarray(margins)
    if decision.point:
        answer["operating_point"], warnings = decision.point, [*decision.warnings, *warnings]
    answer["warnings"] = warnings
    if "id" in batch.roles:
        answer["ids"] = batch.roles["id"]
    if served.counter:
        served.counter.count(served.unusual_cells(batch.x))
    return answer


def predict(served: LoadedModel, request: PredictRequest) -> Answer:
    with_margins = request.margins and served.model.has_margins
    answer = predict_rows(served, read_rows(served, request), decision_for(served, request), with_margins)
    if request.margins and not with_margins:
        answer["warnings"] = [*answer["warnings"], sentence(notice("no_margins"))]
    return answer


def interval_warnings(served: LoadedModel, level: float) -> list[str]:
    shortfall = served.model.intervals and served.model.intervals.shortfall(level)
    return ([shortfall] if shortfall else []) + sentences(served.caveats)


def reader_for(served: LoadedModel, request: TableUpload) -> RowReader:
    options = request.options(served.options)
    return served.reader if options is served.options else served.reader_with(options)


def read_rows(served: LoadedModel, request: TableUpload) -> Batch:
    return reader_for(served, request).read(request.table(), extrapolate=request.extrapolate)


def as_csv(answer: Answer) -> bytes:
    """A model's or a source's answer, with a line for each row."""
    classes = [listed([value]) for value in answer.get("classes", ())]
    headings = {
        "ids": ["id"],
        "labels": ["label"],
        "probabilities": [f"probability_{name}" for name in classes],
        "margins": [f"margin_{name}" for name in classes],
        "values": ["value"],
        "intervals": ["low", "high"],
    }
    if answer.get("intervals", ()) is None:
        answer = answer | {"intervals": np.full((len(answer["values"]), 2), None)}
    header: list[str] = []
    columns: list[list[Any]] = []
    for field, names in headings.items():
        if (cells := answer.get(field)) is not None:
            found = np.atleast_2d(cells.T).tolist() if isinstance(cells, np.ndarray) else [cells]
            header += names[-len(found) :]  # two classes have one margin, which is the second's
            columns += found
    return write_csv(header, zip(*columns, strict=True))
