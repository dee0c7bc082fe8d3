"""The models and sources that a request evaluates, the target that they share, and their predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.access import policy
from app.access.caller import Caller
from app.formats.warnings import sentences
from app.platform.errors import Forbidden
from app.platform.limits import Limits
from app.registry.model_loader import LoadedModel
from app.registry.service import Service
from app.resources.inference.decisions import Decision, decision_for
from app.resources.inference.predicting import interval_warnings
from app.resources.sources.schemas import SourceInfo
from app.resources.validation.schemas import EvaluateRequest
from app.resources.validation.sources import SharedSource, load_source
from core.data.rows import Rows
from core.data.schema import UNMATCHED, Value, match_values
from core.data.target import Classes, Events, Target, move_outputs
from core.errors import InputError
from core.evaluation.operating_point import Cut, OperatingPoint
from core.evaluation.outcomes import Outcomes
from core.evaluation.positive import positive_class, stored_positive
from core.evaluation.risks import count_certain_errors
from core.evaluation.validation import Predictions
from core.notice import Notice, notice
from core.numerics.arrays import Floats, Ints
from core.sources.ranks import only_ranks

LARGEST_VALUE = 1e50  # so that the variance of squared errors is finite


@dataclass(frozen=True)
class Candidate:
    """A model or a source. `label` and `positive` are its defaults for those fields of a request."""

    name: str
    version: int
    owner: str
    target: Target
    label: str | None
    positive: Value | None
    loaded: LoadedModel | SharedSource

    @property
    def source(self) -> SourceInfo | None:
        return self.loaded.info if isinstance(self.loaded, SharedSource) else None

    @property
    def only_ranks(self) -> bool:
        return isinstance(self.loaded, SharedSource) and only_ranks(self.loaded.source.model)


def load_candidate(
    service: Service, caller: Caller, resource: str, reference: str, beside: Candidate | None = None
) -> Candidate:
    """`resource` is "models" or "sources". A comparison reaches only what the key could evaluate directly."""
    if caller.role not in policy.ROUTES[f"POST /v1/{resource}/{{name}}/evaluate"].roles:
        raise Forbidden(f"A key with the role {caller.role!r} may not evaluate {resource}.")
    if resource == "models":
        own = service.models.load(caller, reference)
        return Candidate(own.name, own.version, own.owner, own.model.target, own.label, own.positive, own)
    shared = load_source(service, caller, reference, beside.loaded if beside else None)
    info = shared.info
    return Candidate(info["name"], info["version"], info["owner"], shared.target, info["label"], None, shared)


def label_target(candidates: Sequence[Candidate], request: EvaluateRequest) -> Target:
    """What the table's labels are. Times to an event can also test a candidate that predicts two classes."""
    first, targets = candidates[0], [one.target for one in candidates]
    for other in candidates:
        if bool(other.target.classes) != bool(first.target.classes):
            raise InputError(f"Of {first.name} and {other.name}, one predicts classes and one a quantity.")
    if request.time is None and request.horizon is None and all(one.kind != "event" for one in targets):
        return first.target
    if not first.target.classes:
        raise InputError(
            f"`time` and `horizon` are for a time to an event, and {first.name} predicts a quantity."
        )
    # A source has no horizon of its own, unless its baseline has a single time.
    horizons = {request.horizon or 0, *(one.horizon for one in targets if isinstance(one, Events))} - {0}
    baseline = isinstance(first.loaded, SharedSource) and first.loaded.source.model.baseline
    if not horizons and baseline and len(baseline.times) == 1:
        horizons = {float(baseline.times[0])}
    if not horizons:
        raise InputError(f"Give `horizon`, the time by which {first.name} is to predict the event.")
    if len(horizons) > 1:
        raise InputError(
            f"The horizons {min(horizons):g} and {max(horizons):g} differ. A model predicts the risk only by "
            "its own task's horizon."
        )
    return Events(horizon=horizons.pop())


def shared_target(rows: Rows, candidates: Sequence[Candidate]) -> Target:
    """The first candidate's classes, followed by any others of the table and of the other candidates."""
    if rows.target.kind != "classes":
        return rows.target
    classes, labels = rows.classes, [rows.classes[k] for k in np.unique(rows.y)]
    for candidate in candidates:
        own = candidate.target.classes
        unknown = _lacking(labels, own)
        # A source of ill and well, on labels of ill and healthy, has one class under another name.
        is_misnamed = candidate.source and len(own) == 2 and unknown and _lacking(own, labels)
        expected = labels if candidate is candidates[0] else rows.classes
        if is_misnamed or len(_lacking(expected, own)) == len(expected):
            raise InputError(
                f"The labels {list(unknown[:10])} are not among the classes of {candidate.name}, "
                f"{list(own[:10])}. Convert them with 'label_map'."
            )
        classes += _lacking(own, classes)
    return Classes(classes)


def _lacking(values: Sequence[Value], known: Sequence[Value]) -> tuple[Value, ...]:
    return tuple(
        v for v, place in zip(values, match_values(values, known), strict=True) if place == UNMATCHED
    )


def _places(candidate: Candidate, target: Target, request: EvaluateRequest) -> Ints:
    """The place of each of the candidate's outputs among the target's."""
    if target.kind != "event" or candidate.target.kind == "event":
        return candidate.target.match(target)
    classes = candidate.target.classes
    named = stored_positive(classes, request.positive)
    event = positive_class(classes, candidate.positive if named is None else named)
    if event is None or len(classes) != 2:
        raise InputError(
            f"To be tested on times, {candidate.name} needs two classes, and 'positive' must name "
            f"the one that is the event. It has {list(classes[:10])}."
        )
    return np.array([1 - event, event], np.int32)


def decide(candidate: Candidate, request: EvaluateRequest, outcomes: Outcomes) -> Decision:
    """The threshold, operating point or level that the request asks of this candidate."""
    if outcomes.target.kind == "event":
        event = _places(candidate, outcomes.target, request).argmax()
        request = request.model_copy(update={"positive": candidate.target.classes[event]})
    if isinstance(candidate.loaded, LoadedModel):
        return decision_for(candidate.loaded, request)
    for field in ("sensitivity", "specificity", "level"):
        if getattr(request, field) is not None:
            raise InputError(
                f"{field!r} needs held-out predictions, which only a trained model has. "
                f"{candidate.name} is a source: give a 'threshold' instead, or train a model from it."
            )
    if request.threshold is None and request.positive is None:
        return Decision()
    if candidate.only_ranks and request.threshold is not None:
        raise InputError(f"A 'threshold' is a probability, and {candidate.name} only ranks rows.")
    if not candidate.target.classes:
        raise InputError(
            f"'positive' and 'threshold' are for classes, and {candidate.name} predicts a quantity."
        )
    if (positive := positive_class(candidate.target.classes, request.positive)) is None:
        raise InputError("A 'threshold' needs 'positive', the class that it applies to.")
    return Decision(Cut(positive) if request.threshold is None else Cut(positive, request.threshold))


@dataclass(frozen=True)
class Entry:
    """One candidate's predictions, and the operating point that its cut was chosen for."""

    candidate: Candidate
    predictions: Predictions
    point: OperatingPoint | None = None

    def heading(self) -> dict[str, Any]:
        heading = {"model": self.candidate.name, "version": self.candidate.version}
        return heading | {"operating_point": self.point} if self.point else heading


def predict(
    candidate: Candidate,
    x: Floats,
    outcomes: Outcomes,
    decision: Decision,
    request: EvaluateRequest,
    limits: Limits,
) -> tuple[Entry, list[str]]:
    """`decision` is the first candidate's. Another model finds a threshold of its own for the same aim."""
    loaded, target, positive = candidate.loaded, outcomes.target, outcomes.positive
    served = loaded if isinstance(loaded, LoadedModel) else None
    if isinstance(loaded, LoadedModel):
        outputs, notices = loaded.model.predict(x), list[Notice]()
    else:
        outputs, notices = loaded.predict(x, outcomes, limits, request.extrapolate)
    if not (np.abs(outputs) <= LARGEST_VALUE).all():
        raise InputError(
            f"{candidate.name} predicts a value beyond ±{LARGEST_VALUE:g}. Check the table's units."
        )
    outputs = move_outputs(outputs, _places(candidate, target, request), target.width)
    if not target.classes:
        intervals, level = served and served.model.intervals, decision.level
        ends = intervals(outputs[:, 0], level, x) if intervals and intervals.can_estimate(level) else None
        warnings = sentences(notices) + (interval_warnings(served, level) if served else [])
        return Entry(candidate, Predictions(outputs, intervals=ends)), warnings
    if candidate.only_ranks or positive is None:
        return Entry(candidate, Predictions(outputs, only_ranks=candidate.only_ranks)), sentences(notices)
    own = Decision(decision.cut)
    if decision.point and served:
        named = request.positive if target.kind == "event" else target.classes[positive]
        own = decide(candidate, request.model_copy(update={"positive": named}), outcomes)
    if rows := count_certain_errors(outcomes.is_case[outcomes.known], outputs[outcomes.known, positive]):
        notices.append(notice("certain_errors", rows=rows))
    predictions = Predictions(outputs, own.cut and Cut(positive, own.cut.threshold))
    return Entry(candidate, predictions, own.point), [*own.warnings, *sentences(notices)]
