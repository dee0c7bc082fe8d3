"""Make a model that is a weighted mean of the sources' own predictions."""

from collections.abc import Sequence

import numpy as np

from core.data.rows import Rows
from core.predictors.intervals import fit_intervals
from core.predictors.model import Model
from core.predictors.parts import Credit, Sum
from core.sources.alignment import AlignedSource, model_schema


def mixture(task: Rows, weights: dict[AlignedSource, float]) -> Model:
    features, target = model_schema(task, weights)
    parts = [source.under(features, target).predictor for source in weights]
    credited = tuple(Credit(part, (origin,)) for origin, part in enumerate(parts))
    total = Sum(credited, tuple(weights.values()), np.zeros(target.width))
    if target.classes:
        return Model(features, target, total)
    # No source has seen the task's labels, so its errors on them are as good as held out.
    rows = task.labelled().sample(2000, seed=0).under(features)
    return Model(features, target, total, intervals=fit_intervals(rows.y, total(rows.x)[:, 0]))


def average(task: Rows, sources: Sequence[AlignedSource]) -> Model:
    return mixture(task, dict.fromkeys(sources, 1 / len(sources)))
