"""Predictions for a task's labelled rows from models that did not see them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from core.data.rows import Rows
from core.data.target import Labels, move_outputs
from core.numerics.arrays import Flags, Floats, Ints
from core.numerics.progress import Progress, quietly
from core.predictors.model import Model

Learner = Callable[[Rows, Floats], Floats]
"""Learns from the rows, and from nothing else of the task's labels, and predicts for x."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A model's held-out predictions, under its own target. Older models lack `groups` and `measured`."""

    rows: Ints  # the position of each labelled row in the task
    y: Labels
    predictions: Floats  # (rows, outputs)
    groups: Ints | None = None
    measured: Flags | None = None  # the rows that the evidence rests on
    sites: Ints | None = None  # for a fleet, as `Rows.sites`

    def at(self, positions: Ints) -> "HeldOut":
        """The same predictions, sorted by their rows' `positions` in the task."""
        order = np.argsort(positions)
        columns: dict[str, Any] = vars(self) | {"rows": positions}
        return HeldOut(**{name: column[order] for name, column in columns.items() if column is not None})

    def independent_rows(self) -> Ints:
        """One measured row for each label in each group, since the others would add little but confidence."""
        if self.groups is None or self.measured is None:
            return np.arange(len(self.y))
        keys = np.column_stack([self.groups, self.y])[self.measured]
        return np.flatnonzero(self.measured)[np.unique(keys, axis=0, return_index=True)[1]]


def cross_predict(task: Rows, folds: Ints, learner: Learner, progress: Progress = quietly) -> Floats:
    """(rows, outputs): each row's prediction from a model that was trained on the other folds."""
    predictions = np.empty((len(task), task.target.width))
    count = int(folds.max()) + 1
    for fold in range(count):
        progress(fold / count, f"held-out evidence, fold {fold + 1} of {count}")
        predictions[folds == fold] = learner(task.take(folds != fold), task.x[folds == fold])
    return predictions


def as_learner(fit: Callable[[Rows], Model]) -> Learner:
    """For a `fit` whose models may have other categories and classes than the rows."""

    def learner(rows: Rows, x: Floats) -> Floats:
        model, asked = fit(rows), Rows(rows.features, rows.target, x, rows.target.unlabelled(len(x)))
        predictions = model.predict(asked.under(model.features).x)
        return move_outputs(predictions, model.target.match(rows.target), rows.target.width)

    return learner
