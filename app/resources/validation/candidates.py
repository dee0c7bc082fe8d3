"""The models and sources that a request evaluates, behind one interface."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from pydantic import TypeAdapter

from app.access import policy
from app.access.caller import Caller
from app.formats.tables import Plan, RowReader
from app.platform.errors import Forbidden
from app.platform.limits import Limits
from app.registry.model_loader import LoadedModel
from app.registry.service import Service
from app.registry.source_loader import SelectedSource
from app.resources.inference.decisions import Decision, decision_for
from app.resources.inference.predicting import reader_for
from app.resources.inference.source_predictions import (
    load_source_plan,
    read_features,
    source_outputs,
    source_reader,
)
from app.resources.models.service import get_model
from app.resources.sources.mapping import map_sources
from app.resources.sources.schemas import SourceInfo
from app.resources.sources.service import get_source, load_shared_source
from app.resources.validation.schemas import EvaluateRequest
from core.data.rows import Rows
from core.data.schema import Value, sort_values
from core.data.target import Classes, Target
from core.errors import InputError
from core.evaluation.positive import positive_class
from core.evaluation.quality import Cut
from core.methods.results import SourceUse
from core.notice import Notice, notice
from core.numerics.arrays import Floats
from core.sources.alignment import main_feature_in_other_unit
from core.sources.magnitudes import roughly
from core.sources.model import SourceModel
from core.sources.ranks import as_sum, only_ranks
from core.sources.source import Source
from core.sources.translation import Translator

_UNIT_ROWS = 200  # spread over the table
_USES = TypeAdapter(list[SourceUse])


@dataclass(frozen=True)
class Candidate(ABC):
    """Something to evaluate. `label` and `positive` are its defaults for those fields of a request."""

    kind: ClassVar[str]
    name: str
    version: int
    owner: str
    target: Target
    label: str | None
    positive: Value | None
    options: Plan
    is_surrogate: bool
    only_ranks: bool

    @abstractmethod
    def reader(self, request: EvaluateRequest) -> RowReader: ...

    @abstractmethod
    def predict(self, x: Floats) -> tuple[Floats, list[Notice]]:
        """Return the outputs of `target` for rows from `reader`, and any warnings."""

    @abstractmethod
    def decide(self, request: EvaluateRequest) -> Decision: ...


@dataclass(frozen=True)
class ModelCandidate(Candidate):
    kind = "model"
    served: LoadedModel

    def reader(self, request: EvaluateRequest) -> RowReader:
        return reader_for(self.served, request)

    def predict(self, x: Floats) -> tuple[Floats, list[Notice]]:
        return self.served.model.predict(x), []

    def decide(self, request: EvaluateRequest) -> Decision:
        return decision_for(self.served, request)


@dataclass(frozen=True)
class SourceCandidate(Candidate):
    kind = "source"
    info: SourceInfo
    source: Source
    limits: Limits
    optional: list[str]  # the features that the table may lack

    @property
    def model(self) -> SourceModel:
        return self.source.model

    def check_units(self, x: Floats) -> None:
        """The reader checks only the ranges that a source declares, and most declare none."""
        whole = np.full((min(len(x), _UNIT_ROWS), len(self.model.features)), np.nan)
        whole[:, read_features(self.model)] = x[np.linspace(0, len(x) - 1, len(whole)).astype(int)]
        if found := main_feature_in_other_unit(self.source, whole):
            column, ratio = found
            raise InputError(
                f"The column {column!r} seems to be in another unit: it is about {roughly(ratio)} times what "
                f"{self.name} expects. Convert it with `units`, or send extrapolate=true if it is meant."
            )

    def reader(self, request: EvaluateRequest) -> RowReader:
        return source_reader(self.model, request.options(self.options), self.limits, self.optional)

    def predict(self, x: Floats) -> tuple[Floats, list[Notice]]:
        outputs, notices = source_outputs(
            as_sum(self.model) if self.only_ranks else self.model, x, self.limits
        )
        if self.only_ranks:  # A higher sum favours the model's second class.
            outputs = np.hstack([-outputs, outputs])[:, self.target.match(self.model.target)]
        empty = [self.model.features[i].name for i in read_features(self.model)[np.isnan(x).all(axis=0)]]
        if empty:
            notices.append(notice("features_without_values", columns=empty))
        return outputs, [*notices, notice("surrogate_evaluated")] if self.is_surrogate else notices

    def decide(self, request: EvaluateRequest) -> Decision:
        for field in ("sensitivity", "specificity", "level"):
            if getattr(request, field) is not None:
                raise InputError(
                    f"{field!r} needs held-out predictions, which only a trained model has. "
                    f"{self.name} is a source: give a 'threshold' instead, or train a model from it."
                )
        if self.only_ranks and request.threshold is not None:
            raise InputError(f"A 'threshold' is a probability, and {self.name} only ranks rows.")
        if request.threshold is None and request.positive is None:
            return Decision()
        if not self.target.classes:
            raise InputError(
                f"'positive' and 'threshold' are for classes, and {self.name} estimates a quantity."
            )
        if (positive := positive_class(self.target.classes, request.positive)) is None:
            raise InputError("A 'threshold' needs 'positive', the class that it applies to.")
        return Decision(Cut(positive) if request.threshold is None else Cut(positive, request.threshold))


def load_model_candidate(service: Service, caller: Caller, reference: str) -> Candidate:
    _require_role(caller, "models")
    served = service.models.load(caller, reference)
    return ModelCandidate(
        name=served.name,
        version=served.version,
        owner=served.owner,
        target=served.model.target,
        label=served.label,
        positive=served.positive,
        options=served.options,
        is_surrogate=False,
        only_ranks=False,
        served=served,
    )


def load_source_candidate(
    service: Service, caller: Caller, reference: str, beside: Candidate | None = None
) -> Candidate:
    """A source that is compared with a model is read by that model's options, and mapped as it was."""
    _require_role(caller, "sources")
    source, optional = load_shared_source(service, caller, reference, part="use"), list[str]()
    info = get_source(service, caller, f"{source.name}@{source.version}")
    if isinstance(beside, ModelCandidate):
        source, optional = _as_used_by(beside, source, _use_of(service, caller, beside, source))
    model = source.model
    if only_ranks(model) and not model.classes:
        raise InputError(
            f"{source.name} only ranks rows, so it has no errors to measure. Train a model from it with the "
            "method 'recalibrate', and validate that."
        )
    return SourceCandidate(
        name=source.name,
        version=source.version,
        owner=info["owner"],
        target=Classes(sort_values(model.classes)) if model.classes else model.target,
        label=info["label"],
        positive=None,
        options=beside.options if beside else load_source_plan(service, source),
        is_surrogate=model.surrogate is not None,
        only_ranks=only_ranks(model),
        info=info,
        source=source,
        limits=service.settings,
        optional=optional,
    )


def _as_used_by(model: ModelCandidate, source: Source, use: SourceUse | None) -> tuple[Source, list[str]]:
    """The source in the terms of the model's task, and the features that it had to do without."""
    own = model.served.model
    task = Rows(own.features, own.target, np.empty((0, len(own.features))), own.target.unlabelled(0))
    chosen = SelectedSource(source.name, source.version, 0, False, use.mapping if use else None)
    source = Translator(task).translate(map_sources([source], [chosen], task, model.label)[0])
    if not use or not use.alignment:
        return source, []
    # The table's column of that name is in another unit or coding, so the source must not read it.
    unread = {name: f"{name} (mismatched)" for name in use.alignment.mismatched}
    features = tuple(replace(f, name=unread.get(f.name, f.name)) for f in source.model.features)
    return replace(source, model=source.model.under(features)), [*use.alignment.missing, *unread.values()]


def _use_of(service: Service, caller: Caller, model: Candidate, source: Source) -> SourceUse | None:
    uses = _USES.validate_python(get_model(service, caller, f"{model.name}@{model.version}")["sources"])
    return next((use for use in uses if (use.name, use.version) == (source.name, source.version)), None)


def _require_role(caller: Caller, resource: str) -> None:
    """A comparison must not reach what the key could not evaluate directly."""
    if caller.role not in policy.ROUTES[f"POST /v1/{resource}/{{name}}/evaluate"].roles:
        raise Forbidden(f"A key with the role {caller.role!r} may not evaluate {resource}.")
