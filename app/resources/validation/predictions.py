"""Each candidate's predictions for the table, in the terms of its labels."""

from typing import NamedTuple

import numpy as np

from app.formats.warnings import sentences
from app.platform.limits import Limits
from app.registry.model_loader import LoadedModel
from app.resources.inference.decisions import Decision, decision_for
from app.resources.inference.predicting import interval_warnings
from app.resources.inference.source_predictions import read_features, source_outputs
from app.resources.validation.candidates import Candidate, LoadedSource, target_of
from app.resources.validation.schemas import EvaluateRequest
from core.data.target import Events, Target, move_outputs
from core.errors import InputError
from core.evaluation.operating_point import Cut, OperatingPoint
from core.evaluation.outcomes import Outcomes
from core.evaluation.positive import check_positive, positive_class, stored_positive
from core.evaluation.risks import count_certain_errors
from core.evaluation.validation import Predictions
from core.notice import Notice, notice
from core.numerics.arrays import Floats, Ints
from core.sources.alignment import main_feature_in_other_unit
from core.sources.cox import other_time_unit
from core.sources.magnitudes import roughly
from core.sources.ranks import as_sum, only_ranks
from core.sources.source import Source

LARGEST_VALUE = 1e50  # so that the variance of squared errors is finite
_UNIT_ROWS = 200  # spread over the table
_FAR = 5  # Follow-up of this many horizons, with this many times too few events, means another unit of time.


class Entry(NamedTuple):
    """A candidate's predictions, and the operating point that its cut was chosen for."""

    candidate: Candidate
    predictions: Predictions
    warnings: list[str]
    point: OperatingPoint | None = None


def decide(candidate: Candidate, request: EvaluateRequest, target: Target) -> Decision:
    """The threshold, operating point or level that the request asks for. `target` is that of the labels."""
    own = target_of(candidate)
    if target.kind == "event":
        event = own.classes[_places(candidate, target, request).argmax()]
        request = request.model_copy(update={"positive": event})
    if isinstance(candidate, LoadedModel):
        return decision_for(candidate, request)
    for field in ("sensitivity", "specificity", "level"):
        if getattr(request, field) is not None:
            raise InputError(
                f"{field!r} needs held-out predictions, which only a trained model has. "
                f"{candidate.name} is a source: give a 'threshold' instead, or train a model from it."
            )
    if request.threshold is None and request.positive is None:
        return Decision()
    if request.threshold is not None and (only_ranks(candidate.source.model) or not own.classes):
        raise InputError(f"A 'threshold' is a probability, and {candidate.name} does not predict one.")
    check_positive(own, request.positive)
    if (positive := positive_class(own.classes, request.positive)) is None:
        raise InputError("A 'threshold' needs 'positive', the class that it applies to.")
    return Decision(Cut(positive) if request.threshold is None else Cut(positive, request.threshold))


def predict(
    candidate: Candidate,
    x: Floats,
    outcomes: Outcomes,
    first: Decision,
    request: EvaluateRequest,
    limits: Limits,
) -> Entry:
    """`first` is the first candidate's decision. Another model finds its own threshold for the same aim."""
    target, positive, served, is_rank = outcomes.target, outcomes.positive, None, False
    if isinstance(candidate, LoadedModel):
        served, outputs, notices = candidate, candidate.model.predict(x), list[Notice]()
    else:
        outputs, notices = _predict_source(candidate, x, target, limits)
        is_rank = only_ranks(candidate.source.model)
        if not request.extrapolate:
            _check_units(candidate.source, x, outputs[:, -1], outcomes)
    if not (np.abs(outputs) <= LARGEST_VALUE).all():
        raise InputError(f"{candidate.name} predicts beyond ±{LARGEST_VALUE:g}. Check the table's units.")
    outputs = move_outputs(outputs, _places(candidate, target, request), target.width)
    if served and not target.classes:
        intervals, level = served.model.intervals, first.level
        ends = intervals(outputs[:, 0], level, x) if intervals and intervals.can_estimate(level) else None
        return Entry(candidate, Predictions(outputs, intervals=ends), interval_warnings(served, level))
    if is_rank or positive is None:
        return Entry(candidate, Predictions(outputs, only_ranks=is_rank), sentences(notices))
    own = Decision(first.cut)
    if first.point and served:
        named = request.positive if target.kind == "event" else target.classes[positive]
        own = decide(served, request.model_copy(update={"positive": named}), target)
    if rows := count_certain_errors(outcomes.is_case[outcomes.known], outputs[outcomes.known, positive]):
        notices.append(notice("certain_errors", rows=rows))
    predictions = Predictions(outputs, own.cut and Cut(positive, own.cut.threshold))
    return Entry(candidate, predictions, [*own.warnings, *sentences(notices)], own.point)


def _places(candidate: Candidate, target: Target, request: EvaluateRequest) -> Ints:
    """The place of each of the candidate's outputs among the target's."""
    own = target_of(candidate)
    if target.kind != "event" or own.kind == "event":
        return own.match(target)
    named = stored_positive(own.classes, request.positive)
    event = positive_class(own.classes, candidate.positive if named is None else named)
    if event is None or own.width != 2:
        raise InputError(
            f"To be tested on times, {candidate.name} needs two classes, and 'positive' must name the one "
            f"that is the event. It has {list(own.classes[:10])}."
        )
    return np.array([1 - event, event], np.int32)


def _predict_source(
    loaded: LoadedSource, x: Floats, target: Target, limits: Limits
) -> tuple[Floats, list[Notice]]:
    model = loaded.source.model
    if model.target.kind == "event" and isinstance(target, Events):
        model = model.at(target.horizon)
    outputs, notices = source_outputs(as_sum(model) if only_ranks(model) else model, x, limits)
    if only_ranks(model):  # A higher sum favours the model's second class.
        outputs = np.hstack([-outputs, outputs])[:, target_of(loaded).match(model.target)]
    if empty := [model.features[i].name for i in read_features(model)[np.isnan(x).all(axis=0)]]:
        notices.append(notice("features_without_values", columns=empty))
    return outputs, notices if model.surrogate is None else [*notices, notice("surrogate_evaluated")]


def _check_units(source: Source, x: Floats, risks: Floats, outcomes: Outcomes) -> None:
    """The reader checks only the ranges that a source declares, and most declare none."""
    whole = np.full((min(len(x), _UNIT_ROWS), len(source.model.features)), np.nan)
    whole[:, read_features(source.model)] = x[np.linspace(0, len(x) - 1, len(whole)).astype(int)]
    if found := main_feature_in_other_unit(source, whole):
        column, ratio = found
        raise InputError(
            f"The column {column!r} seems to be in another unit: it is about {roughly(ratio)} times what "
            f"{source.name} expects. Convert it with `units`, or accept it with extrapolate=true."
        )
    if (baseline := source.model.baseline) and isinstance(outcomes.target, Events):
        # The horizon may be in the source's unit and not the table's, or the other way round.
        horizon, median = outcomes.target.horizon, np.median(np.abs(outcomes.labels))
        is_too_long = median > _FAR * horizon and risks.sum() > _FAR * (outcomes.y.sum() + 1)
        if is_too_long or other_time_unit(baseline, horizon, risks, outcomes.labels):
            raise InputError(
                f"The times seem to be in another unit than those of {source.name}, which end at "
                f"{baseline.times[-1]:g}: the horizon is {horizon:g}, and the median time is {median:g}. "
                "Give `horizon` in the source's unit and convert the `time` column with `units`, or accept "
                "them with extrapolate=true."
            )
