"""The models and sources that a request evaluates: loading them, and finding the target that they share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import TypeAdapter

from app.access import policy
from app.access.caller import Caller
from app.formats.tables import Plan
from app.platform.errors import Forbidden
from app.registry.model_loader import LoadedModel
from app.registry.service import Service
from app.registry.source_loader import SelectedSource
from app.resources.inference.source_predictions import load_source_plan
from app.resources.models.routes import get_model
from app.resources.sources.catalog import load_shared_source
from app.resources.sources.mapping import map_sources
from app.resources.sources.routes import get_source
from app.resources.sources.schemas import SourceInfo
from app.resources.validation.schemas import EvaluateRequest
from core.data.rows import Rows
from core.data.schema import sort_values, unmatched
from core.data.target import Classes, Events, Target
from core.errors import InputError
from core.methods.results import SourceUse
from core.sources.ranks import only_ranks
from core.sources.source import Source
from core.sources.translation import Translator

_USES = TypeAdapter(list[SourceUse])


@dataclass(frozen=True)
class LoadedSource:
    """A source, with the fields that a `LoadedModel` has. A table for it may lack the `optional` features."""

    name: str
    version: int
    label: str | None
    options: Plan
    source: Source
    info: SourceInfo
    optional: list[str]
    positive: None = None


Candidate = LoadedModel | LoadedSource


def target_of(candidate: Candidate) -> Target:
    """A source predicts its classes in sorted order."""
    if isinstance(candidate, LoadedModel):
        return candidate.model.target
    target = candidate.source.model.target
    return Classes(sort_values(target.classes)) if target.kind == "classes" else target


def load_source(service: Service, caller: Caller, name: str, beside: Candidate | None = None) -> LoadedSource:
    """A source that is compared with a model is read by that model's options, and mapped as in training."""
    source, optional = load_shared_source(service, caller, name, part="use"), list[str]()
    info = get_source(service, caller, f"{source.name}@{source.version}")
    if isinstance(beside, LoadedModel):
        uses = _USES.validate_python(get_model(service, caller, f"{beside.name}@{beside.version}")["sources"])
        use = next((use for use in uses if (use.name, use.version) == (source.name, source.version)), None)
        source, optional = _as_used_by(beside, source, use)
    if only_ranks(source.model) and not source.model.classes:
        raise InputError(
            f"{source.name} only ranks rows, so it has no errors to measure. Train a model from it with the "
            "method 'recalibrate', and validate that."
        )
    plan = beside.options if beside else load_source_plan(service, source)
    return LoadedSource(source.name, source.version, info["label"], plan, source, info, optional)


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
    service: Service, caller: Caller, first: Candidate, request: EvaluateRequest
) -> list[Candidate]:
    """A comparison reaches only what the key could evaluate directly."""
    if request.against and request.against_source:
        raise InputError("Give 'against' or 'against_source', not both. More sources can go in 'beside'.")
    sources = [name for name in (request.against_source, *(request.beside or ())) if name]
    for resource, names in (("models", request.against), ("sources", sources)):
        if names and caller.role not in policy.ROUTES[f"POST /v1/{resource}/{{name}}/evaluate"].roles:
            raise Forbidden(f"A key with the role {caller.role!r} may not evaluate {resource}.")
    models = [service.models.load(caller, request.against)] if request.against else []
    return [*models, *(load_source(service, caller, name, first) for name in sources)]


def label_target(candidates: Sequence[Candidate], request: EvaluateRequest) -> Target:
    """What the table's labels are. Times to an event can also test a candidate that predicts two classes."""
    first, targets = candidates[0], list(map(target_of, candidates))
    for other, target in zip(candidates, targets, strict=True):
        if bool(target.classes) != bool(targets[0].classes):
            raise InputError(f"Of {first.name} and {other.name}, one predicts classes and one a quantity.")
    if request.time is None and request.horizon is None and all(one.kind != "event" for one in targets):
        return targets[0]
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


def shared_target(rows: Rows, candidates: Sequence[Candidate]) -> Target:
    """The first candidate's classes, followed by any others of the table and of the other candidates."""
    if rows.target.kind != "classes":
        return rows.target
    classes, labels = rows.classes, [rows.classes[k] for k in np.unique(rows.y)]
    for candidate in candidates:
        unknown = unmatched(labels, own := target_of(candidate).classes)
        # A source of ill and well, on labels of ill and healthy, has one class under another name.
        is_misnamed = isinstance(candidate, LoadedSource) and len(own) == 2 and unmatched(own, labels)
        expected = labels if candidate is candidates[0] else rows.classes
        if (unknown and is_misnamed) or len(unmatched(expected, own)) == len(expected):
            raise InputError(
                f"The labels {unknown[:10]} are not among the classes of {candidate.name}, "
                f"{list(own[:10])}. Convert them with 'label_map'."
            )
        classes += tuple(unmatched(own, classes))
    return Classes(classes)
