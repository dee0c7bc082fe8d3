"""A quantity whose labels and sources are never negative, such as a count, gets no negative prediction."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from core.data.rows import Rows
from core.methods.results import Trained
from core.predictors.model import Model
from core.predictors.parts import Chain, Clip
from core.sources.alignment import AlignedSource

_PROBE_ROWS = 200
_STRAY_SHARE = 0.25  # of a task's rows, on which a linear or boosted model of counts may dip below zero


def keep_nonnegative(trained: Trained, task: Rows, sources: Sequence[AlignedSource]) -> Trained:
    """Clip the model and its refits at zero, if neither the labels nor the sources that it uses go below."""
    if trained.model.intervals is None or (task.y < 0).any():
        return trained
    if any(_goes_negative(source, task) for source in sources):
        return trained
    return replace(trained, model=_clipped(trained.model), refit=lambda rows: _clipped(trained.refit(rows)))


def _goes_negative(source: AlignedSource, task: Rows) -> bool:
    model = source.model
    if source.rows is not None and (source.rows.y < 0).any():
        return True
    if model.forest is not None:
        return bool((model.forest.values < 0).any())
    predictions = source.predictor(task.sample(_PROBE_ROWS, seed=0).x)
    return bool((predictions < 0).mean() > _STRAY_SHARE)


def _clipped(model: Model) -> Model:
    return replace(
        model,
        predictor=Chain((model.predictor, Clip(np.zeros(1, np.int32), np.zeros(1), np.full(1, np.inf)))),
        intervals=model.intervals and replace(model.intervals, lowest=0.0),
    )
