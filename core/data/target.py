"""What is to be predicted: one of some classes, a quantity, or an event by a horizon.

A prediction has one output for each class, its probability, or one output for a quantity. Most of the
mathematics works on outputs, and need not know which kind it has.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, cast

import numpy as np
from numpy.typing import NDArray

from core.data.follow_up import expected_outcomes
from core.data.schema import UNMATCHED, Value, match_values, recode, unite
from core.numerics.arrays import Flags, Floats, Ints

UNLABELLED = -1

_LEAST_PROBABILITY, _LEAST_IMPURITY = 1e-3, 0.02

Labels = NDArray[Any]
"""For each row, an int32 index into the classes or UNLABELLED, or a float64 quantity, signed time or NaN."""

TargetKind = Literal["classes", "quantity", "event"]


@dataclass(frozen=True)
class Classes:
    """The target of a classifier. The classes need not be sorted."""

    classes: tuple[Value, ...]
    kind: ClassVar[TargetKind] = "classes"
    least_noise: ClassVar[float] = 1.0  # labels' worth of variance that no fit is believed to explain
    steepest: ClassVar[float] = 3.0  # the most that another site's predictions may be amplified

    @property
    def width(self) -> int:
        """The number of outputs."""
        return len(self.classes)

    def unlabelled(self, rows: int) -> Labels:
        return np.full(rows, UNLABELLED, np.int32)

    def known(self, y: Labels) -> Flags:
        return np.asarray(y != UNLABELLED)

    def sparse_outputs(self, y: Labels) -> tuple[Ints, Floats]:
        """Each label's only output that is not zero, and its value."""
        return y, np.ones(len(y))

    def outputs(self, y: Labels) -> Floats:
        """(rows, outputs): the predictions that would be exactly right."""
        return np.asarray(y[:, None] == np.arange(self.width), np.float64)

    @property
    def freedom(self) -> int:
        """How many of the outputs can vary independently."""
        return max(self.width - 1, 1)

    def log_likelihood(self, y: Labels, predictions: Floats, weights: Floats) -> Floats:
        """Of weighted labels, for each of several sets of `predictions` (sets, rows, outputs)."""
        return np.asarray(np.log(predictions[:, np.arange(len(y)), y].clip(_LEAST_PROBABILITY)) @ weights)

    def smoothed(self, mean: Floats, count: float) -> Floats:
        """The expected outputs, given their `mean` over `count` labels. No class is left impossible."""
        return (count * mean + 1 / self.width) / (count + 1)

    def variance(self, mean: Floats, count: float, observed: float) -> float:
        """Of a label, summed over the outputs. For classes it follows from their frequencies."""
        return _impurity(self.smoothed(mean, count))

    def information(self, mean: Floats, count: float) -> float:
        """What a label is worth, from 0 to 1. With a rare class, only its few cases are informative."""
        return min(2 * self.variance(mean, count, 0), 1)

    def slope(self, old: Floats, new: Floats) -> float:
        """How much further a given change in the odds moves the outputs at the level `new` than at `old`."""
        return min(_impurity(new) / _impurity(old), self.steepest)

    def match(self, other: "Target") -> Ints:
        """Each output's place among those of `other`, or UNMATCHED."""
        return match_values(self.classes, other.classes)

    def relabel(self, y: Labels, other: "Target") -> Labels:
        """The same labels under `other`. A class that it lacks becomes no label."""
        return recode(y, self.match(other)) if other.kind == self.kind else other.unlabelled(len(y))

    def unite(self, others: Iterable["Target"]) -> "Target":
        return Classes(unite([self.classes, *(other.classes for other in others)]))


class _NumericLabels:
    """The methods of a target whose labels are numbers, with NaN for none."""

    def unlabelled(self, rows: int) -> Labels:
        return np.full(rows, np.nan)

    def known(self, y: Labels) -> Flags:
        return np.asarray(~np.isnan(y))

    def relabel(self, y: Labels, other: "Target") -> Labels:
        return y if isinstance(other, type(self)) else other.unlabelled(len(y))

    def unite(self, others: Iterable["Target"]) -> "Target":
        return cast(Target, self)


@dataclass(frozen=True)
class Quantity(_NumericLabels):
    """The target of a regression. Its methods are those of `Classes`."""

    kind: ClassVar[TargetKind] = "quantity"
    classes: ClassVar[tuple[Value, ...]] = ()
    width: ClassVar[int] = 1
    freedom: ClassVar[int] = 1
    least_noise: ClassVar[float] = 0.02
    steepest: ClassVar[float] = np.inf  # they may be in any unit

    def sparse_outputs(self, y: Labels) -> tuple[Ints, Floats]:
        return np.zeros(len(y), np.int32), np.ascontiguousarray(y)

    def outputs(self, y: Labels) -> Floats:
        return y[:, None].astype(np.float64)

    def log_likelihood(self, y: Labels, predictions: Floats, weights: Floats) -> Floats:
        """Normal errors, of the variance that fits each set best."""
        squares = (predictions[..., 0] - y) ** 2 @ weights
        return np.asarray(-weights.sum() / 2 * np.log(squares + np.finfo(float).tiny))

    def smoothed(self, mean: Floats, count: float) -> Floats:
        return mean

    def variance(self, mean: Floats, count: float, observed: float) -> float:
        return observed or 1.0

    def information(self, mean: Floats, count: float) -> float:
        return 1.0

    def slope(self, old: Floats, new: Floats) -> float:
        return 1.0

    def match(self, other: "Target") -> Ints:
        return np.array([0 if other.kind == self.kind else UNMATCHED], np.int32)


@dataclass(frozen=True)
class Events(_NumericLabels, Classes):
    """Whether an event happens by the `horizon`. It is predicted as two classes are.

    Its labels are signed times: see `follow_up`. A source has no horizon until it meets a task.
    """

    classes: tuple[Value, ...] = (False, True)
    horizon: float = 0.0
    kind: ClassVar[TargetKind] = "event"

    def sparse_outputs(self, y: Labels) -> tuple[Ints, Floats]:
        return (y > 0).astype(np.int32), np.ascontiguousarray(y)

    def outputs(self, y: Labels) -> Floats:
        """A row that was censored before the horizon has the risk that remained, by all of `y`."""
        outcomes = expected_outcomes(y, self.horizon)
        return np.column_stack([1 - outcomes, outcomes])


Target = Classes | Quantity


def empty_target(kind: TargetKind, horizon: float | None = None) -> Target:
    """A target of this kind, before any label is seen."""
    if kind == "event":
        return Events(horizon=horizon or 0.0)
    return Quantity() if kind == "quantity" else Classes(())


def _impurity(frequencies: Floats) -> float:
    return max(1 - float(frequencies @ frequencies), _LEAST_IMPURITY)


def move_outputs(outputs: Floats, places: Ints, width: int) -> Floats:
    """Add each column of `outputs` to its place among `width` columns. UNMATCHED ones are left out."""
    moved = np.zeros((len(outputs), width + 1))
    for column, place in enumerate(places.tolist()):
        moved[:, place] += outputs[:, column]
    return np.ascontiguousarray(moved[:, :width])
