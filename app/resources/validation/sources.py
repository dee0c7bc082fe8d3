"""A source as something to validate: loading it, reading a table for it, and its unadapted predictions."""

from dataclasses import dataclass, replace

import numpy as np
from pydantic import TypeAdapter

from app.access.caller import Caller
from app.formats.tables import Plan
from app.platform.limits import Limits
from app.registry.model_loader import LoadedModel
from app.registry.service import Service
from app.registry.source_loader import SelectedSource
from app.resources.inference.source_predictions import load_source_plan, read_features, source_outputs
from app.resources.models.routes import get_model
from app.resources.sources.mapping import map_sources
from app.resources.sources.schemas import SourceInfo
from app.resources.sources.service import get_source, load_shared_source
from core.data.rows import Rows
from core.data.schema import sort_values
from core.data.target import Classes, Events, Target
from core.errors import InputError
from core.evaluation.outcomes import Outcomes
from core.methods.results import SourceUse
from core.notice import Notice, notice
from core.numerics.arrays import Floats
from core.sources.alignment import main_feature_in_other_unit
from core.sources.cox import other_time_unit
from core.sources.magnitudes import roughly
from core.sources.ranks import as_sum, only_ranks
from core.sources.source import Source
from core.sources.translation import Translator

_UNIT_ROWS = 200  # spread over the table
_FAR = 5  # Follow-up of this many horizons, with this many times too few events, means another unit of time.
_USES = TypeAdapter(list[SourceUse])


@dataclass(frozen=True)
class SharedSource:
    """A source with the options that read a table for it. The table may lack the `optional` features."""

    source: Source
    info: SourceInfo
    options: Plan
    optional: list[str]

    @property
    def target(self) -> Target:
        """That of its predictions, whose classes are sorted."""
        target = self.source.model.target
        return Classes(sort_values(target.classes)) if target.kind == "classes" else target

    def predict(
        self, x: Floats, outcomes: Outcomes, limits: Limits, extrapolate: bool
    ) -> tuple[Floats, list[Notice]]:
        model = self.source.model
        if model.target.kind == "event" and isinstance(outcomes.target, Events):
            model = model.at(outcomes.target.horizon)
        outputs, notices = source_outputs(as_sum(model) if only_ranks(model) else model, x, limits)
        if only_ranks(model):  # A higher sum favours the model's second class.
            outputs = np.hstack([-outputs, outputs])[:, self.target.match(model.target)]
        if not extrapolate:
            self._check_units(x)
            self._check_times(outputs[:, -1], outcomes)
        if empty := [model.features[i].name for i in read_features(model)[np.isnan(x).all(axis=0)]]:
            notices.append(notice("features_without_values", columns=empty))
        return outputs, notices if model.surrogate is None else [*notices, notice("surrogate_evaluated")]

    def _check_units(self, x: Floats) -> None:
        """The reader checks only the ranges that a source declares, and most declare none."""
        whole = np.full((min(len(x), _UNIT_ROWS), len(self.source.model.features)), np.nan)
        whole[:, read_features(self.source.model)] = x[np.linspace(0, len(x) - 1, len(whole)).astype(int)]
        if found := main_feature_in_other_unit(self.source, whole):
            column, ratio = found
            raise InputError(
                f"The column {column!r} seems to be in another unit: it is about {roughly(ratio)} times what "
                f"{self.source.name} expects. Convert it with `units`, or accept it with extrapolate=true."
            )

    def _check_times(self, risks: Floats, outcomes: Outcomes) -> None:
        """The horizon may be in the table's unit and not the source's, or the other way round."""
        if not (baseline := self.source.model.baseline) or not isinstance(outcomes.target, Events):
            return
        horizon, median = outcomes.target.horizon, np.median(np.abs(outcomes.labels))
        is_too_long = median > _FAR * horizon and risks.sum() > _FAR * (outcomes.y.sum() + 1)
        if is_too_long or other_time_unit(baseline, horizon, risks, outcomes.labels):
            raise InputError(
                f"The times seem to be in another unit than those of {self.source.name}, which end at "
                f"{baseline.times[-1]:g}: the horizon is {horizon:g}, and the median time is {median:g}. "
                "Give `horizon` in the source's unit and convert the `time` column with `units`, or send "
                "extrapolate=true if they are right."
            )


def load_source(
    service: Service, caller: Caller, reference: str, beside: LoadedModel | SharedSource | None = None
) -> SharedSource:
    """A source that is compared with a model is read by that model's options, and mapped as in training."""
    source, optional = load_shared_source(service, caller, reference, part="use"), list[str]()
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
    return SharedSource(
        source, info, beside.options if beside else load_source_plan(service, source), optional
    )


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
