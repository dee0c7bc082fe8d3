"""Predict from rows with a request's threshold or interval level, for v1, V2 and an exported model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from app.formats.csv_out import write_csv
from app.formats.tables import Batch, Data, RowReader
from app.formats.warnings import sentences
from app.platform.limits import CELL_BYTES
from app.registry.model_loader import LoadedModel
from app.resources.inference.schemas import DEFAULT_LEVEL, Decisions, PredictRequest
from app.web.uploads import TableUpload
from core.data.schema import listed
from core.errors import InputError
from core.evaluation.drift import UnusualCells
from core.evaluation.operating_point import Aim, Cut, OperatingPoint, choose_operating_point, decide
from core.evaluation.positive import positive_class
from core.notice import notice
from core.numerics.arrays import Floats
from core.predictors.model import Model

Answer = dict[str, Any]
"""A `Prediction` or a `QuantityPrediction`, with its numbers in arrays. orjson needs them in C order."""


@dataclass(frozen=True)
class Decision:
    """`cut` is for classes, with the operating `point` that set it, if any. `level` is for regression."""

    cut: Cut | None = None
    point: OperatingPoint | None = None
    level: float = DEFAULT_LEVEL
    warnings: Sequence[str] = ()


def decision_for(served: LoadedModel, request: Decisions) -> Decision:
    classes = served.model.classes
    given = [name for name in ("threshold", *get_args(Aim)) if getattr(request, name) is not None]
    if not classes:
        if given or request.positive is not None:
            name = given[0] if given else "positive"
            raise InputError(f"{name!r} is for classes, and {served.name} estimates a quantity.")
        return Decision(level=request.level or DEFAULT_LEVEL)
    if request.level is not None:
        raise InputError(f"'level' is for the intervals of a quantity, and {served.name} predicts classes.")
    if len(given) > 1:
        raise InputError(f"Give {given[0]!r} or {given[1]!r}, not both: each determines the other.")
    if request.positive is None and not given:
        return Decision()
    index = positive_class(classes, served.positive if request.positive is None else request.positive)
    if index is None:
        raise InputError(f"A {given[0]!r} needs 'positive', the class that it applies to.")
    for aim in get_args(Aim):
        if aim in given:
            return _aim(served, index, aim, getattr(request, aim))
    return Decision(Cut(index) if request.threshold is None else Cut(index, request.threshold))


def _aim(served: LoadedModel, positive: int, aim: Aim, wanted: float) -> Decision:
    if (held_out := served.held_out) is None:
        raise InputError(
            f"A {aim!r} needs held-out predictions, and {served.name} has none. It was trained on too few "
            "labels, with `evaluate: false` or only on sources that had seen the task's rows, or it is an "
            "old model or an exported file. Give a 'threshold' instead."
        )
    cases, scores, weights = held_out.risks(served.model.target, positive)
    point, warnings = choose_operating_point(cases, scores, aim, wanted, weights)
    if served.caveats:
        point, warnings = OperatingPoint(point.threshold, None, None), list(served.caveats)
    return Decision(Cut(positive, point.threshold), point, warnings=sentences(warnings))


class Prepared:
    """A request's options, ready for any rows. `renamed` says that the columns have the features' names."""

    def __init__(self, served: LoadedModel, request: PredictRequest, *, renamed: bool = False) -> None:
        model, decision = served.model, decision_for(served, request)
        self._model, self._decision, self._limits = model, decision, served.limits
        self._counter, self._unusual_cells = served.counter, UnusualCells(model.features)
        self._reader = served.reader_of_own_names if renamed else reader_for(served, request)
        self._extrapolate, self._with_margins = request.extrapolate, request.margins and model.has_margins
        self._cells_per_row = cells_per_row(model) * (2 if self._with_margins else 1)
        self._classes, self._warnings = np.array(model.classes, object), list(decision.warnings)
        self._shared: Answer = {"model": served.name, "version": served.version}
        if model.intervals is None:
            self._shared["classes"] = model.classes
        else:
            self._shared |= {"values": None, "intervals": None, "level": decision.level}
            self._warnings += interval_warnings(served, decision.level)
        if decision.point:
            self._shared["operating_point"] = decision.point
        if request.margins and not model.has_margins:
            self._warnings += sentences([notice("no_margins")])

    def run(self, table: Data) -> Answer:
        batch = self.read(table)
        return self.answer(batch, self.predict(batch.x))

    def read(self, table: Data) -> Batch:
        batch = self._reader.read(table, extrapolate=self._extrapolate)
        self._limits.check_answer(len(batch.x), self._cells_per_row)
        return batch

    def predict(self, x: Floats) -> Answer:
        """Return the fields that have an item for each row."""
        model, level, columns = self._model, self._decision.level, Answer()
        outputs, margins = model.probabilities_and_margins(x)
        if model.intervals is None:
            columns["labels"] = self._classes[decide(outputs, self._decision.cut)].tolist()
            columns["probabilities"] = np.ascontiguousarray(outputs)
        else:
            columns["values"] = np.ascontiguousarray(outputs[:, 0])
            if model.intervals.can_estimate(level):
                columns["intervals"] = model.intervals(columns["values"], level, x)
        if self._with_margins:
            columns["margins"] = np.ascontiguousarray(margins)
        if self._counter:
            self._counter.count(self._unusual_cells(x))
        return columns

    def answer(self, batch: Batch, columns: Answer) -> Answer:
        answer = self._shared | columns
        if "id" in batch.roles:
            answer["ids"] = batch.roles["id"]
        answer["warnings"] = self._warnings + sentences(batch.warnings) if batch.warnings else self._warnings
        return answer


def predict(served: LoadedModel, request: PredictRequest) -> Answer:
    return Prepared(served, request).run(request.table())


def cells_per_row(model: Model) -> int:
    """Return a row's size in a response: its outputs and longest label, or a value and its interval."""
    if not model.classes:
        return 3
    return model.target.width + max(len(str(label)) for label in model.classes) // CELL_BYTES


def interval_warnings(served: LoadedModel, level: float) -> list[str]:
    shortfall = served.model.intervals and served.model.intervals.shortfall(level)
    return ([shortfall] if shortfall else []) + sentences(served.caveats)


def reader_for(served: LoadedModel, request: TableUpload) -> RowReader:
    options = request.options(served.options)
    if options is served.options:
        return served.reader
    return RowReader(served.model.features, options, served.limits)


def as_csv(answer: Answer) -> bytes:
    """Write a model's or a source's answer with a line for each row."""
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
            header += names[-len(found) :]  # Two classes have one margin, which is for the second.
            columns += found
    return write_csv(header, columns)
