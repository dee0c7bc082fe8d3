"""The models and sources that a request evaluates: load them, and predict the table in its labels' terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter

from app.access import policy
from app.access.caller import Caller
from app.formats.tables import RowReader
from app.formats.warnings import sentences
from app.platform.errors import Forbidden
from app.registry.model_loader import LoadedModel
from app.registry.service import Service
from app.registry.source_loader import SelectedSource
from app.resources.inference.predicting import Decision, decision_for, interval_warnings, reader_for
from app.resources.inference.source_predictions import (
    load_source_plan,
    read_features,
    source_outputs,
    source_reader,
)
from app.resources.models.routes import get_model
from app.resources.sources.mapping import map_sources
from app.resources.sources.routes import get_source
from app.resources.sources.schemas import SourceInfo
from app.resources.sources.storing import load_shared_source
from app.resources.validation.schemas import EvaluateRequest
from core.data.rows import Rows
from core.data.schema import match_values, sort_values, unmatched
from core.data.target import Classes, Events, Target, move_outputs
from core.errors import InputError
from core.evaluation.operating_point import Cut, OperatingPoint
from core.evaluation.outcomes import Outcomes
from core.evaluation.positive import positive_class, stored_positive
from core.evaluation.risks import count_certain_errors
from core.evaluation.validation import Predictions
from core.methods.results import SourceUse
from core.notice import Notice, notice
from core.numerics.arrays import Floats, Ints
from core.predictors.model import Model
from core.sources.alignment import main_feature_in_other_unit
from core.sources.cox import other_time_unit
from core.sources.magnitudes import roughly
from core.sources.ranks import as_sum, only_ranks
from core.sources.source import Source
from core.sources.translation import Translator

_USES = TypeAdapter(list[SourceUse])

LARGEST_VALUE = 1e50  # so that the variance of squared errors is finite
_UNIT_ROWS = 200  # spread over the table


@dataclass(frozen=True, kw_only=True)
class LoadedSource(LoadedModel):
    """A source, as a model that has no held-out predictions. A table may lack its `optional` features."""

    source: Source
    info: SourceInfo
    optional: list[str]


def reader_of(one: LoadedModel, request: EvaluateRequest) -> RowReader:
    if isinstance(one, LoadedSource):
        return source_reader(one.source.model, request.options(one.options), one.limits, one.optional)
    return reader_for(one, request)


def load_source(service: Service, caller: Caller, name: str, first: LoadedModel | None) -> LoadedSource:
    """A source that is compared with a model is read by that model's options, and mapped as in training."""
    source, optional = load_shared_source(service, caller, name, part="use"), list[str]()
    info = get_source(service, caller, f"{source.name}@{source.version}")
    if first and not isinstance(first, LoadedSource):
        uses = _USES.validate_python(get_model(service, caller, f"{first.name}@{first.version}")["sources"])
        use = next((use for use in uses if (use.name, use.version) == (source.name, source.version)), None)
        source, optional = _as_used_by(first, source, use)
    if only_ranks(own := source.model) and not own.classes:
        raise InputError(
            f"{source.name} only ranks rows, so it has no errors to measure. Train a model from it with the "
            "method 'recalibrate', and validate that."
        )
    plan = first.options if first else load_source_plan(service, source)
    served = source.name, source.version, Model(own.features, own.target, own.predict), plan, service.settings
    return LoadedSource(*served, label=info["label"], source=source, info=info, optional=optional)


def _as_used_by(served: LoadedModel, source: Source, use: SourceUse | None) -> tuple[Source, list[str]]:
    """The source in the terms of the model's task, and the features that it had to do without."""
    own = served.model
    task = Rows(own.features, own.target, np.empty((0, len(own.features))), own.target.unlabelled(0))
    chosen = SelectedSource(source.name, source.version, 0, False, use.mapping if use else None)
    source = Translator(task).translate(map_sources([source], [chosen], task, served.label)[0])
    if not use or not use.alignment:
        return source, []
    # The table's column of that name is in another unit or coding, so the source must not read it.
    unread = {name: f"{name} (mismatched)" for name in use.alignment.mismatched}
    features = tuple(replace(f, name=unread.get(f.name, f.name)) for f in source.model.features)
    return replace(source, model=source.model.under(features)), [*use.alignment.missing, *unread.values()]


def load_rivals(
    service: Service, caller: Caller, first: LoadedModel, request: EvaluateRequest
) -> list[LoadedModel]:
    """A comparison reaches only what the key could evaluate directly."""
    if request.against and request.against_source:
        raise InputError("Give 'against' or 'against_source', not both. More sources can go in 'beside'.")
    sources = [name for name in (request.against_source, *(request.beside or ())) if name]
    for resource, names in (("models", request.against), ("sources", sources)):
        if names and caller.role not in policy.ROUTES[f"POST /v1/{resource}/{{name}}/evaluate"].roles:
            raise Forbidden(f"A key with the role {caller.role!r} may not evaluate {resource}.")
    models = [service.models.load(caller, request.against)] if request.against else []
    return [*models, *(load_source(service, caller, name, first) for name in sources)]


def label_target(candidates: Sequence[LoadedModel], request: EvaluateRequest) -> Target:
    """What the table's labels are. Times to an event can also test a candidate that predicts two classes."""
    first, targets = candidates[0], [one.model.target for one in candidates]
    for other, target in zip(candidates, targets, strict=True):
        if bool(target.classes) != bool(targets[0].classes):
            raise InputError(f"Of {first.name} and {other.name}, one predicts classes and one a quantity.")
    if request.time is None and request.horizon is None and all(one.kind != "event" for one in targets):
        return targets[0].unite([])  # which sorts any classes
    if not targets[0].classes:
        raise InputError(f"`time` and `horizon` are for events, and {first.name} predicts a quantity.")
    # A source has no horizon of its own, unless its baseline has a single time.
    horizons = {request.horizon or 0, *(one.horizon for one in targets if isinstance(one, Events))} - {0}
    baseline = isinstance(first, LoadedSource) and first.source.model.baseline
    if not horizons and baseline and len(baseline.times) == 1:
        horizons = {float(baseline.times[0])}
    if not horizons:
        raise InputError("Give `horizon`, the time by which the risk is measured, with the `time` column.")
    if (low := min(horizons)) != (high := max(horizons)):
        raise InputError(f"The horizons {low:g} and {high:g} differ. A model predicts only for its task's.")
    return Events(horizon=low)


def shared_target(rows: Rows, candidates: Sequence[LoadedModel]) -> Target:
    """The first candidate's classes, followed by any others of the table and of the other candidates."""
    if rows.target.kind != "classes":
        return rows.target
    classes, labels = rows.classes, [rows.classes[k] for k in np.unique(rows.y)]
    for candidate in candidates:
        unknown = unmatched(labels, own := candidate.model.classes)
        # A model of ill and well, on labels of ill and healthy, has one class under another name. But a
        # rival model may have been trained on other classes than the first.
        is_rival_model = candidate is not candidates[0] and not isinstance(candidate, LoadedSource)
        is_misnamed = len(own) == 2 and unknown and unmatched(own, labels) and not is_rival_model
        expected = labels if candidate is candidates[0] else rows.classes
        if is_misnamed or len(unmatched(expected, own)) == len(expected):
            raise InputError(
                f"The labels {unknown[:10]} are not among the classes of {candidate.name}, "
                f"{list(own[:10])}. Convert them with 'label_map'."
            )
        classes += tuple(unmatched(own, classes))
    return Classes(classes)


class Entry(NamedTuple):
    """A candidate's predictions, and the operating point that its cut was chosen for."""

    candidate: LoadedModel
    predictions: Predictions
    warnings: list[str]
    point: OperatingPoint | None = None


def decide(candidate: LoadedModel, request: EvaluateRequest, target: Target) -> Decision:
    """The threshold, operating point or level that the request asks for. `target` is that of the labels."""
    if isinstance(candidate, LoadedSource):
        if request.sensitivity or request.specificity or request.level:
            raise InputError(
                f"{candidate.name} is a source, so it has no held-out predictions for a 'sensitivity', "
                "'specificity' or 'level'. Give a 'threshold' instead, or train a model from it."
            )
        if request.threshold is not None and only_ranks(candidate.source.model):
            raise InputError(f"A 'threshold' is a probability, and {candidate.name} only ranks rows.")
    if target.kind == "event":
        event = candidate.model.classes[_places(candidate, target, request).argmax()]
        request = request.model_copy(update={"positive": event})
    return decision_for(candidate, request)


def predict(
    candidate: LoadedModel, x: Floats, outcomes: Outcomes, first: Decision, request: EvaluateRequest
) -> Entry:
    """`first` is the first candidate's decision. Another model finds its own threshold for the same aim."""
    target, positive, level, is_rank = outcomes.target, outcomes.positive, first.level, False
    if isinstance(candidate, LoadedSource):
        outputs, notices = _predict_source(candidate, x, target)
        is_rank = only_ranks(candidate.source.model)
        if not request.extrapolate:
            _check_units(candidate.source, x, outputs[:, -1], outcomes)
    else:
        outputs, notices = candidate.model.predict(x), []
    if not (np.abs(outputs) <= LARGEST_VALUE).all():
        raise InputError(f"{candidate.name} predicts beyond ±{LARGEST_VALUE:g}. Check the table's units.")
    outputs = move_outputs(outputs, _places(candidate, target, request), target.width)
    if intervals := candidate.model.intervals:
        ends = intervals(outputs[:, 0], level, x) if intervals.can_estimate(level) else None
        return Entry(candidate, Predictions(outputs, intervals=ends), interval_warnings(candidate, level))
    if is_rank or positive is None:
        return Entry(candidate, Predictions(outputs, only_ranks=is_rank), sentences(notices))
    own = Decision(first.cut)
    if first.point and not isinstance(candidate, LoadedSource):
        named = request.positive if target.kind == "event" else target.classes[positive]
        own = decide(candidate, request.model_copy(update={"positive": named}), target)
    if rows := count_certain_errors(outcomes, outputs[:, positive]):
        notices.append(notice("certain_errors", rows=rows))
    predictions = Predictions(outputs, own.cut and Cut(positive, own.cut.threshold))
    return Entry(candidate, predictions, [*own.warnings, *sentences(notices)], own.point)


def _places(candidate: LoadedModel, target: Target, request: EvaluateRequest) -> Ints:
    """The place of each of the candidate's outputs among the target's."""
    own = candidate.model.target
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


def _predict_source(loaded: LoadedSource, x: Floats, target: Target) -> tuple[Floats, list[Notice]]:
    """The outputs are in the order of the source's own classes."""
    model = loaded.source.model
    if model.target.kind == "event" and isinstance(target, Events):
        model = model.at(target.horizon)
    outputs, notices = source_outputs(as_sum(model) if only_ranks(model) else model, x, loaded.limits)
    if only_ranks(model):  # A higher sum favours the model's second class.
        outputs = np.hstack([-outputs, outputs])
    elif model.classes:
        outputs = outputs[:, match_values(model.classes, sort_values(model.classes))]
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
        horizon, median = outcomes.target.horizon, np.median(np.abs(outcomes.labels))
        if other_time_unit(baseline, horizon, risks, outcomes.labels):
            raise InputError(
                f"The times seem to be in another unit than those of {source.name}, which end at "
                f"{baseline.rough_end:g}: the horizon is {horizon:g}, and the median time is {median:g}. "
                "Give `horizon` in the source's unit and convert the `time` column with `units`, or accept "
                "them with extrapolate=true."
            )
