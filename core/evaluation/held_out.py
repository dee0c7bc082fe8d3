"""Predictions for a task's labelled rows from models that did not see them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from core.data.rows import Rows
from core.data.target import Labels, move_outputs
from core.numerics.arrays import Floats, Ints
from core.numerics.progress import Progress, quietly
from core.predictors.model import Model

Learner = Callable[[Rows, Floats], Floats]
"""Learns from the rows, and from nothing else of the task's labels, and predicts for x."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A model's held-out predictions, under its own target."""

    rows: Ints  # the place of each labelled row in the task
    y: Labels
    predictions: Floats  # (rows, outputs)

    def at(self, positions: Ints) -> "HeldOut":
        """The same predictions, in order, for a task in which row i is at `positions[i]`."""
        order = np.argsort(positions[self.rows])
        return HeldOut(positions[self.rows][order], self.y[order], self.predictions[order])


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
        said = model.predict(asked.under(model.features).x)
        return move_outputs(said, model.target.match(rows.target), rows.target.width)

    return learner
