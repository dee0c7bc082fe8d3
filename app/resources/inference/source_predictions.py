"""A source's own, unadapted predictions, by which its owner can check an upload."""

from dataclasses import replace
from typing import Any

import numpy as np

from app.formats.tables import Plan, RowReader
from app.formats.tables.plan import Findings
from app.formats.warnings import sentences
from app.platform.limits import Limits
from app.web.uploads import TableUpload
from core.data.schema import Feature, listed, match_values, sort_values
from core.numerics.arrays import Floats
from core.sources.linear import LinearScore
from core.sources.model import SourceModel
from core.sources.source import Source

_ANY = 1e300  # a range that every number lies in


def predict_source(source: Source, request: TableUpload, limits: Limits) -> dict[str, Any]:
    model = source.model
    x, warnings = _read(model, request, limits)
    limits.check_answer(len(x), model.target.width)
    scores = [member for member in model.members if isinstance(member, LinearScore)]
    if imputed := sorted({index for score in scores for index in score.imputed_features(x).tolist()}):
        names = listed([model.features[index].name for index in imputed])
        warnings.append(
            f"A typical value stands in for {names}, where a row has none that the score can use."
        )

    head, outputs = {"model": source.name, "version": source.version}, model.predict(x)
    if not model.classes:
        return head | {"values": np.ascontiguousarray(outputs[:, 0]), "warnings": warnings}
    classes = sort_values(model.classes)
    probabilities = np.ascontiguousarray(outputs[:, match_values(classes, model.classes)])
    labels = [classes[index] for index in probabilities.argmax(axis=1).tolist()]
    return head | {"classes": classes, "labels": labels, "probabilities": probabilities, "warnings": warnings}


def _read(model: SourceModel, request: TableUpload, limits: Limits) -> tuple[Floats, list[str]]:
    """The rows need only the features that the model uses."""
    used = model.used_features.tolist() or list(range(len(model.features)))
    features = [_unbounded(model.features[index]) for index in used]
    plan = Plan(findings=Findings(gaps={feature.name: 1 for feature in features})).with_request(request)
    batch = RowReader(features, plan, limits).read(request.table(), extrapolate=request.extrapolate)
    limits.check("cells", len(batch.x) * len(model.features))
    x = np.full((len(batch.x), len(model.features)), np.nan)
    x[:, used] = batch.x
    return x, sentences(batch.warnings)


def _unbounded(feature: Feature) -> Feature:
    """A model need not give a feature's range, and one with no range would be read as an empty column."""
    has_range = feature.type == "category" or None not in (feature.min, feature.max)
    return feature if has_range else replace(feature, min=-_ANY, max=_ANY)
