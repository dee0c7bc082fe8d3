"""Evaluate a model on a labelled table, alone or against another."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from app.access import policy
from app.access.caller import Caller
from app.formats.warnings import sentences
from app.platform.errors import Forbidden
from app.registry.model_loader import LoadedModel
from app.registry.service import Service
from app.registry.task_summary import load_summary
from app.resources.inference.decisions import Decision, decision_for
from app.resources.inference.predicting import interval_warnings, read_rows, reader_for
from app.resources.inference.schemas import (
    Comparison,
    EvaluateRequest,
    Evaluation,
    Performance,
    QuantityComparison,
    QuantityEvaluation,
    QuantityPerformance,
)
from core.data.rows import Rows
from core.data.schema import UNMATCHED, Value, match_values
from core.errors import InputError
from core.evaluation.fingerprints import known_rows
from core.evaluation.metrics import error_differences
from core.evaluation.quality import CONFIDENCE, Quality, compare, measure
from core.evaluation.scores import score_quantities
from core.numerics.arrays import Floats

_LARGEST_LABEL = 1e50  # so that the variance of squared errors is finite


class Rival(NamedTuple):
    """The model to compare with, the labelled rows under its features, and how it is to decide."""

    served: LoadedModel
    x: Floats
    decision: Decision


def evaluate(
    service: Service, caller: Caller, served: LoadedModel, request: EvaluateRequest
) -> Evaluation | QuantityEvaluation:
    other = None if request.against is None else service.models.load(caller, request.against)
    label = served.label if request.label is None else request.label
    if label is None:
        raise InputError("The field 'label' is required, since the model's task named none.")
    decision, target = decision_for(served, request), served.model.target
    reader = reader_for(served, request)
    batch = reader.read_labelled(request.table(), label, target, extrapolate=request.extrapolate)
    rows, warnings = batch.rows, sentences(batch.warnings)
    known = rows.target.known(rows.y)
    if not known.any():
        raise InputError(f"No row has a label in the column {label!r}.")
    labelled, rival = rows.take(known), None
    warnings += _trained_on(service, caller, served, labelled)
    if other is not None:
        if other.model.target.kind != target.kind:
            raise InputError(f"Of {served.name} and {other.name}, one predicts classes and one a quantity.")
        batch_of_other = read_rows(other, request)
        x, other_warnings = batch_of_other.x, sentences(batch_of_other.warnings)
        if len(x) != len(rows):
            raise InputError(f"The two models' options read the table as {len(rows)} and as {len(x)} rows.")
        rival = Rival(other, x[known], decision_for(other, request) if decision.point else decision)
        theirs = Rows(other.model.features, rows.target, rival.x, labelled.y)
        other_warnings = [*other_warnings, *rival.decision.warnings]
        warnings += _trained_on(service, caller, other, theirs)
        warnings += [f"{other.name}: {warning}" for warning in other_warnings if warning not in warnings]
    evaluation = (
        _evaluate_quantity(served, labelled, rival, decision.level, warnings)
        if target.kind == "quantity"
        else _evaluate_classes(served, labelled, rival, decision, warnings)
    )
    evaluation["warnings"] = list(dict.fromkeys([*decision.warnings, *evaluation["warnings"]]))
    return evaluation


def _trained_on(service: Service, caller: Caller, served: LoadedModel, rows: Rows) -> list[str]:
    """A warning, for those who may see the task's rows. Anyone else could learn from it who is among them."""
    try:
        policy.require_own_rows(caller, served.name, served.owner)
    except Forbidden:
        return []
    summary, target = load_summary(service.db, served), served.model.target
    count = summary and int(
        known_rows(summary.labelled, replace(rows, y=rows.target.relabel(rows.y, target))).sum()
    )
    if not count:
        return []
    return [
        f"{served.name} was trained on {count:,} of these {len(rows):,} rows, or on rows just like them. "
        "That flatters its figures: use rows that it has not seen.",
        *sentences(served.caveats),
    ]


def _evaluate_quantity(
    served: LoadedModel, rows: Rows, rival: Rival | None, level: float, warnings: list[str]
) -> QuantityEvaluation:
    if np.abs(rows.y).max() > _LARGEST_LABEL:
        raise InputError(
            f"A label is beyond ±{_LARGEST_LABEL:g}. Correct it, or list it in `missing_values`."
        )
    ours, performance, shortfall = _estimate(served, rows.x, rows.y, level)
    evaluation = cast(
        QuantityEvaluation,
        {**performance, "rows": len(rows), "level": level, "warnings": warnings + shortfall},
    )
    if rival is not None:
        theirs, performance, shortfall = _estimate(rival.served, rival.x, rows.y, level)
        rmse, mae = error_differences(rows.y, ours, theirs, CONFIDENCE)
        evaluation["against"] = QuantityComparison(
            **performance, rmse_difference=rmse, mae_difference=mae, confidence=CONFIDENCE
        )
        evaluation["warnings"] += [f"{rival.served.name}: {warning}" for warning in shortfall]
    return evaluation


def _estimate(
    served: LoadedModel, x: Floats, y: Floats, level: float
) -> tuple[Floats, QuantityPerformance, list[str]]:
    """The values, their quality, and warnings about the intervals."""
    intervals = served.model.intervals
    assert intervals is not None
    values = served.model.predict(x)[:, 0]
    (low, high), scores = intervals(values, level).T, score_quantities(y, values)
    performance = QuantityPerformance(
        model=served.name,
        version=served.version,
        rmse=scores.rmse,
        mae=scores.mae,
        r2=scores.r2,
        coverage=float(((low <= y) & (y <= high)).mean()) if intervals.can_estimate(level) else None,
        width=float((high - low).mean()) if intervals.can_estimate(level) else None,
    )
    return values, performance, interval_warnings(served, level)


def _evaluate_classes(
    served: LoadedModel, rows: Rows, rival: Rival | None, decision: Decision, warnings: list[str]
) -> Evaluation:
    y, classes = rows.y, rows.classes
    _check_shares_a_class(served, tuple(classes[k] for k in np.unique(y)))
    if rival is not None:
        _check_shares_a_class(rival.served, classes)
        classes += _lacking(rival.served.model.classes, classes)
    served.limits.check_answer(len(y), len(classes))  # the probabilities are held, though not sent
    ours = _probabilities(served, rows.x, classes)
    performance = _performance(served, measure(y, ours, classes, decision.cut), decision)
    evaluation = cast(Evaluation, {**performance, "rows": len(y), "classes": classes, "warnings": warnings})
    if rival is not None:
        theirs = _probabilities(rival.served, rival.x, classes)
        cut = rival.decision.cut
        if cut and decision.cut:  # its own threshold, with the class at its place among `classes`
            cut = replace(cut, positive=decision.cut.positive)
        accuracy, auc = compare(y, ours, theirs, decision.cut, cut)
        evaluation["against"] = Comparison(
            **_performance(rival.served, measure(y, theirs, classes, cut), rival.decision),
            accuracy_difference=accuracy,
            auc_difference=auc,
            confidence=CONFIDENCE,
        )
    return evaluation


def _lacking(values: tuple[Value, ...], known: tuple[Value, ...]) -> tuple[Value, ...]:
    found = match_values(values, known)
    return tuple(value for value, index in zip(values, found, strict=True) if index == UNMATCHED)


def _check_shares_a_class(served: LoadedModel, labels: tuple[Value, ...]) -> None:
    if _lacking(labels, served.model.classes) == labels:
        raise InputError(
            f"The labels {list(labels[:10])} are not among the classes of {served.name}, "
            f"{list(served.model.classes[:10])}. Use 'label_map' to line them up."
        )


def _probabilities(served: LoadedModel, x: Floats, classes: tuple[Value, ...]) -> Floats:
    """(rows, classes), where `classes` include the model's. It gives the others no chance."""
    probabilities = np.zeros((len(x), len(classes)))
    columns = match_values(served.model.classes, classes)
    np.add.at(probabilities.T, columns, served.model.predict(x).T)
    return probabilities


def _performance(served: LoadedModel, quality: Quality, decision: Decision) -> Performance:
    performance = Performance(
        model=served.name,
        version=served.version,
        accuracy=quality.accuracy,
        auc=quality.auc,
        log_loss=quality.log_loss,
        by_class=quality.by_class,
        confusion=quality.confusion,
    )
    if decision.point:
        performance["operating_point"] = decision.point
    return performance
