"""Predict with a source's model as it is, to check an upload or to validate it."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import sqlalchemy as sa

from app.formats.tables import Plan, RowReader
from app.formats.warnings import sentences
from app.platform.errors import NotFound
from app.platform.limits import Limits
from app.platform.tables import source_contents, sources
from app.registry.service import Service
from app.resources.inference.schemas import SourcePredictRequest
from core.data.schema import Feature, match_values, sort_values
from core.errors import InputError
from core.notice import Notice, notice
from core.numerics.arrays import Floats, Ints
from core.sources.cox import FAR_TIME
from core.sources.linear import LinearScore
from core.sources.model import SourceModel
from core.sources.ranks import as_sum, is_stated_probability, only_ranks, probability_fault
from core.sources.source import Source

_ANY = 1e300  # a range that every number lies in


def at_horizon(model: SourceModel, horizon: float | None) -> SourceModel:
    """Fix the horizon of a model of a time to an event. A baseline with only one time needs none."""
    if (kind := model.target.kind) != "event":
        if horizon is not None:
            raise InputError(f"`horizon` is for a time to an event, and the source has target={kind}.")
        return model
    if horizon is None and model.baseline:
        if len(model.baseline.times) > 1:
            raise InputError("The source predicts a time to an event. Give the `horizon` of the risk.")
        horizon = float(model.baseline.times[0])
    return model.at(horizon or 0.0)


def predict_source(
    source: Source, plan: Plan, request: SourcePredictRequest, limits: Limits
) -> dict[str, Any]:
    model = at_horizon(source.model, request.horizon)
    end = model.baseline.rough_end if model.baseline else np.inf
    if (request.horizon or 0) > FAR_TIME * end and not request.extrapolate:
        raise InputError(
            f"The `horizon` seems to be in another unit than the source's times, which end at {end:g}. "
            "Give it in their unit, or accept it with extrapolate=true."
        )
    reader = source_reader(model, request.options(plan), limits)
    batch = reader.read(request.table(), extrapolate=request.extrapolate)
    if only_ranks(model):  # It has no probabilities, so give its sums.
        model = as_sum(model)
    outputs, notices = source_outputs(model, batch.x, limits)
    head, warnings = {"model": source.name, "version": source.version}, sentences(batch.warnings + notices)
    if not model.classes:
        return head | {"values": np.ascontiguousarray(outputs[:, 0]), "warnings": warnings}
    classes = sort_values(model.classes)
    labels = [classes[index] for index in outputs.argmax(axis=1).tolist()]
    return head | {"classes": classes, "labels": labels, "probabilities": outputs, "warnings": warnings}


def load_source_plan(service: Service, source: Source) -> Plan:
    """Return the plan by which rows for a source's own model are read."""
    query = sa.select(source_contents.c.details).join(sources)
    query = query.where(sources.c.name == source.name, sources.c.version == source.version)
    with service.db.read() as connection:
        if (details := connection.scalar(query)) is None:
            raise NotFound(f"The source {source.name}@{source.version} has been deleted.")
    return Plan(**details["options"]).for_stored_form()


def source_reader(
    model: SourceModel, options: Plan, limits: Limits, optional: Collection[str] = ()
) -> RowReader:
    """Rows need only the features that the model uses, and may lack the `optional` ones."""
    features = [_unbounded(model.features[index]) for index in read_features(model)]
    plan = options.with_findings(gaps={feature.name: 1 for feature in features}, distinct={})
    return RowReader(features, plan, limits, optional=optional)


def source_outputs(model: SourceModel, read: Floats, limits: Limits) -> tuple[Floats, list[Notice]]:
    """Predict rows from `source_reader`. The classes are in sorted order."""
    limits.check("cells", len(read) * len(model.features))
    limits.check_answer(len(read), model.target.width)
    x = np.full((len(read), len(model.features)), np.nan)
    x[:, read_features(model)] = read
    scores = [member for member in model.members if isinstance(member, LinearScore)]
    imputed = sorted({index for score in scores for index in score.imputed_features(x).tolist()})
    notices = [notice("typical_values", columns=[model.features[i].name for i in imputed])] if imputed else []
    if imputed:
        model = _with_typical_score(model, x)
    if is_stated_probability(model) and (fault := probability_fault(as_sum(model).predict(x)[:, 0])):
        raise InputError(f"The source cannot predict these rows: {fault}.")
    outputs = model.predict(x)
    if model.classes:
        outputs = np.ascontiguousarray(outputs[:, match_values(sort_values(model.classes), model.classes)])
    return outputs, notices


def _with_typical_score(model: SourceModel, x: Floats) -> SourceModel:
    """A column of scores has no typical value of its own, so missing ones get the table's median."""
    score, (feature, *others) = model.linear, model.features
    if others or not score or not np.isnan(score.stand_ins(model.features, np.array([np.nan]))).all():
        return model
    if np.isnan(x).all():
        raise InputError(f"The source's prediction comes from {feature.name!r} alone, and no row has it.")
    return model.under((replace(feature, typical=float(np.nanmedian(x))),))


def read_features(model: SourceModel) -> Ints:
    return model.used_features if len(model.used_features) else np.arange(len(model.features))


def _unbounded(feature: Feature) -> Feature:
    """A model need not give a feature's range, and one with no range would be read as an empty column."""
    has_range = feature.type == "category" or None not in (feature.min, feature.max)
    return feature if has_range else replace(feature, min=-_ANY, max=_ANY)
