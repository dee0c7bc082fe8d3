"""Predictions for a task's labelled rows from models that did not see them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from core.data.rows import Rows
from core.data.target import Labels, Target, move_outputs
from core.evaluation.outcomes import Outcomes
from core.numerics.arrays import Flags, Floats, Ints
from core.numerics.progress import Progress, quietly
from core.predictors.model import Model

Learner = Callable[[Rows, Floats], Floats]
"""Fits a model to the rows, using no other label of the task, and returns its predictions for x."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A model's held-out predictions, under its own target. Older models lack `groups` and `measured`."""

    rows: Ints  # the position of each labelled row in the task
    y: Labels
    predictions: Floats  # (rows, outputs)
    groups: Ints | None = None
    measured: Flags | None = None  # the rows that the evidence rests on
    sites: Ints | None = None  # for a fleet, as `Rows.sites`

    def take(self, which: Ints | Flags) -> "HeldOut":
        return HeldOut(**{name: column[which] for name, column in vars(self).items() if column is not None})

    def at(self, positions: Ints) -> "HeldOut":
        """The same predictions, sorted by their rows' `positions` in the task."""
        return replace(self, rows=positions).take(np.argsort(positions))

    def sample(self) -> "HeldOut":
        """The rows that the evidence rests on."""
        return self if self.measured is None else self.take(self.measured)

    def risks(self, target: Target, positive: int) -> tuple[Flags, Floats, Floats]:
        """Whether each row is a case, its risk and its weight, for choosing a threshold.

        A group gives one row of each class, since the others would add little but false confidence.
        """
        sample = self.sample()
        outcomes = Outcomes.of(target, sample.y, sample.groups, positive)
        known = np.flatnonzero(outcomes.known)
        keys = np.column_stack([outcomes.clusters, outcomes.y])[known]
        rows = known[np.unique(keys, axis=0, return_index=True)[1]]
        return outcomes.is_case[rows], sample.predictions[rows, positive], outcomes.weights[rows]


def cross_predict(task: Rows, folds: Ints, learner: Learner, progress: Progress = quietly) -> Floats:
    """(rows, outputs): each row's prediction from a model that was trained on the other folds."""
    predictions = np.empty((len(task), task.target.width))
    count = int(folds.max(initial=-1)) + 1
    for fold in range(count):
        progress(fold / count, f"held-out evidence, fold {fold + 1} of {count}")
        predictions[folds == fold] = learner(task.take(folds != fold), task.x[folds == fold])
    return predictions


def predict_under(model: Model, rows: Rows) -> Floats:
    """Predict rows that may have other categories and classes than the model, in the rows' own classes."""
    predictions = model.predict(rows.under(model.features).x)
    return move_outputs(predictions, model.target.match(rows.target), rows.target.width)


def as_learner(fit: Callable[[Rows], Model]) -> Learner:
    return lambda rows, x: predict_under(fit(rows), replace(rows, x=x, y=rows.target.unlabelled(len(x))))
