"""Predict from rows, for the v1 and V2 routes and for an exported model. None of this needs the database."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from app.formats.csv_out import write_csv
from app.formats.tables import Batch, Data, RowReader
from app.formats.warnings import sentences
from app.registry.model_loader import LoadedModel
from app.resources.inference.batching import Columns
from app.resources.inference.decisions import Decision, decision_for
from app.resources.inference.schemas import PredictRequest
from app.web.uploads import TableUpload
from core.data.schema import listed
from core.evaluation.quality import decide
from core.notice import notice
from core.numerics.arrays import Floats

Answer = dict[str, Any]
"""A `Prediction` or a `QuantityPrediction`, with its numbers in arrays. orjson needs them in C order."""


@dataclass(frozen=True, eq=False)
class Prepared:
    """A request's options, ready for any rows. It must not hold its model, which would keep it alive."""

    reader: RowReader
    extrapolate: bool
    decision: Decision
    with_margins: bool
    shared: Answer  # the fields that do not depend on the rows
    warnings: list[str]

    def read(self, served: LoadedModel, table: Data) -> Batch:
        batch = self.reader.read(table, extrapolate=self.extrapolate)
        served.limits.check_answer(len(batch.x), served.cells_per_row * (2 if self.with_margins else 1))
        return batch

    def predict(self, served: LoadedModel, x: Floats) -> Columns:
        model, level, columns = served.model, self.decision.level, Columns()
        outputs, margins = model.probabilities_and_margins(x)
        if model.intervals is None:
            columns["labels"] = [model.classes[i] for i in decide(outputs, self.decision.cut).tolist()]
            columns["probabilities"] = np.ascontiguousarray(outputs)
        else:
            columns["values"] = np.ascontiguousarray(outputs[:, 0])
            if model.intervals.can_estimate(level):
                columns["intervals"] = model.intervals(columns["values"], level, x)
        if self.with_margins:
            columns["margins"] = np.ascontiguousarray(margins)
        if served.counter:
            served.counter.count(served.unusual_cells(x))
        return columns

    def answer(self, batch: Batch, columns: Columns) -> Answer:
        answer = self.shared | columns
        if "id" in batch.roles:
            answer["ids"] = batch.roles["id"]
        answer["warnings"] = self.warnings + sentences(batch.warnings) if batch.warnings else self.warnings
        return answer


def prepare(served: LoadedModel, request: PredictRequest, *, renamed: bool = False) -> Prepared:
    """`renamed` says that the columns have the names of the model's features already."""
    model, decision = served.model, decision_for(served, request)
    reader = served.reader_of_own_names if renamed else reader_for(served, request)
    shared: Answer = {"model": served.name, "version": served.version}
    warnings = list(decision.warnings)
    if model.intervals is None:
        shared["classes"] = model.classes
    else:
        shared |= {"values": None, "intervals": None, "level": decision.level}
        warnings += interval_warnings(served, decision.level)
    if decision.point:
        shared["operating_point"] = decision.point
    if request.margins and not model.has_margins:
        warnings += sentences([notice("no_margins")])
    return Prepared(
        reader, request.extrapolate, decision, request.margins and model.has_margins, shared, warnings
    )


def predict(served: LoadedModel, request: PredictRequest) -> Answer:
    prepared = prepare(served, request)
    batch = prepared.read(served, request.table())
    return prepared.answer(batch, prepared.predict(served, batch.x))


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
        answer = answer | {"intervals": np.full((len(answer["values"]), 2), np.nan)}
    header: list[str] = []
    columns: list[Any] = []
    for field, names in headings.items():
        if (cells := answer.get(field)) is not None:
            found = list(np.atleast_2d(cells.T)) if isinstance(cells, np.ndarray) else [cells]
            header += names[-len(found) :]  # two classes have one margin, which is the second's
            columns += found
    return write_csv(header, columns)
