"""Measure predictions against a table's labels, alone or beside another model's.

There is one class of outcomes for each kind of target, and they have the same methods. Intervals are at 95%,
and a figure that cannot be estimated is None.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from typing_extensions import TypedDict

from core.data.schema import Value
from core.evaluation import metrics
from core.evaluation.estimates import CONFIDENCE, Estimate, Interval, Sample
from core.evaluation.quality import Cut, decide
from core.evaluation.risks import Calibration, Threshold, calibrate, tabulate_thresholds
from core.numerics.arrays import Flags, Floats, Ints

_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Predictions:
    """One model's outputs, (rows, outputs), with its cut for a class or its intervals for a quantity.

    With `only_ranks` the outputs are scores that order rows, and not probabilities.
    """

    outputs: Floats
    cut: Cut | None = None
    intervals: Floats | None = None
    only_ranks: bool = False

    def take(self, which: Ints | Flags) -> "Predictions":
        intervals = None if self.intervals is None else self.intervals[which]
        return replace(self, outputs=self.outputs[which], intervals=intervals)


@dataclass(frozen=True)
class ClassQuality:
    """One class against the rest. `predicted` rows were given it, and its probabilities sum to `expected`."""

    label: Value
    rows: int
    predicted: int
    expected: float
    precision: float | None
    recall: float | None
    average_precision: float | None


class ClassFigures(TypedDict):
    """
    With more than two classes, `auc` is one against the rest, weighted by prevalence, and `brier` is summed
    over the classes. `confusion` has a row for each true class, and a column for each predicted one.
    `observed` is the share of rows in the `positive` class, and `predicted` is its mean probability.
    Those two, `calibration` and `thresholds` are null if there is no such class.
    """

    accuracy: float
    auc: float | None
    auc_interval: Interval | None
    brier: float
    log_loss: float
    by_class: list[ClassQuality]
    confusion: list[list[int]]
    observed: float | None
    predicted: float | None
    calibration: Calibration | None
    thresholds: list[Threshold] | None


class ClassDifferences(TypedDict):
    """Each is the evaluated model's figure less the other's, on the same rows."""

    accuracy_difference: Estimate
    auc_difference: Estimate | None
    brier_difference: Estimate | None


class RankFigures(TypedDict):
    """A score that only ranks rows has an AUC, and none of the figures that need probabilities."""

    auc: float | None
    auc_interval: Interval | None
    observed: float | None
    brier: None
    calibration: Calibration
    thresholds: None


class RankDifferences(TypedDict):
    """The evaluated model's AUC less the other's, where one of them only ranks rows."""

    auc_difference: Estimate | None


@dataclass(frozen=True, eq=False)
class ClassOutcomes:
    """The classes of some rows. `y` and `positive` are indices into `classes`."""

    y: Ints
    sample: Sample
    classes: tuple[Value, ...]
    positive: int | None

    @property
    def is_case(self) -> Flags:
        return np.asarray(self.y == self.positive)

    def take(self, which: Ints | Flags) -> "ClassOutcomes":
        return replace(self, y=self.y[which], sample=self.sample.take(which))

    def measure(self, predictions: Predictions) -> ClassFigures | RankFigures:
        y, sample, probabilities, count = self.y, self.sample, predictions.outputs, len(self.classes)
        auc, auc_interval = metrics.estimate_auc(y, probabilities, sample)
        observed = None if self.positive is None else sample.mean(self.is_case)
        if predictions.only_ranks:
            unknown = Calibration(None, None, None)
            return RankFigures(
                auc=auc,
                auc_interval=auc_interval,
                observed=observed,
                brier=None,
                calibration=unknown,
                thresholds=None,
            )
        decided = decide(probabilities, predictions.cut)
        confusion = np.bincount(y.astype(np.int64) * count + decided, minlength=count**2)
        risks = None if self.positive is None else probabilities[:, self.positive]
        return ClassFigures(
            accuracy=sample.mean(decided == y),
            auc=auc,
            auc_interval=auc_interval,
            brier=sample.mean(self._losses(predictions)),
            log_loss=metrics.log_loss(y, probabilities, sample.weights),
            by_class=[self._measure_class(k, probabilities[:, k], decided == k) for k in range(count)],
            confusion=confusion.reshape(count, count).tolist(),
            observed=observed,
            predicted=None if risks is None else sample.mean(risks),
            calibration=None if risks is None else calibrate(self.is_case, risks, sample),
            thresholds=None if risks is None else tabulate_thresholds(self.is_case, risks, sample),
        )

    def compare(self, ours: Predictions, theirs: Predictions) -> ClassDifferences | RankDifferences:
        y, sample, one_hot = self.y, self.sample, np.eye(len(self.classes))
        auc = (
            metrics.auc_difference(y, ours.outputs, theirs.outputs, CONFIDENCE, sample) if np.ptp(y) else None
        )
        if ours.only_ranks or theirs.only_ranks:
            return RankDifferences(auc_difference=auc)
        our_labels, their_labels = (one_hot[decide(one.outputs, one.cut)] for one in (ours, theirs))
        return ClassDifferences(
            accuracy_difference=metrics.accuracy_difference(y, our_labels, their_labels, CONFIDENCE, sample),
            auc_difference=auc,
            brier_difference=sample.estimate_mean(self._losses(ours) - self._losses(theirs)),
        )

    def _losses(self, predictions: Predictions) -> Floats:
        return metrics.squared_errors(np.eye(len(self.classes))[self.y], predictions.outputs)

    def _measure_class(self, k: int, probabilities: Floats, chosen: Flags) -> ClassQuality:
        from sklearn.metrics import average_precision_score

        inside, weights = self.y == k, self.sample.weights
        hits = float(weights @ (inside & chosen))
        return ClassQuality(
            label=self.classes[k],
            rows=int(inside.sum()),
            predicted=int(chosen.sum()),
            expected=float(weights @ probabilities),
            precision=hits / float(weights @ chosen) if chosen.any() else None,
            recall=hits / float(weights @ inside) if inside.any() else None,
            average_precision=float(average_precision_score(inside, probabilities, sample_weight=weights))
            if inside.any()
            else None,
        )


class QuantityFigures(TypedDict):
    """
    `coverage` is the share of labels that lie in their intervals, and `width` is the intervals' mean width.
    `observed` and `predicted` are means. In `calibration`, the intercept is their difference, and the slope
    is that of the labels on the predictions, by least squares.
    """

    rmse: float
    rmse_interval: Interval | None
    mae: float
    r2: float | None
    coverage: float | None
    width: float | None
    observed: float
    predicted: float
    calibration: Calibration


class QuantityDifferences(TypedDict):
    """Each is the evaluated model's error less the other's, on the same rows. Below 0 is better."""

    rmse_difference: Estimate | None
    mae_difference: Estimate | None


@dataclass(frozen=True, eq=False)
class QuantityOutcomes:
    """The true values of some rows."""

    y: Floats
    sample: Sample

    def take(self, which: Ints | Flags) -> "QuantityOutcomes":
        return QuantityOutcomes(self.y[which], self.sample.take(which))

    def measure(self, predictions: Predictions) -> QuantityFigures:
        y, mean, values, ends = self.y, self.sample.mean, predictions.outputs[:, 0], predictions.intervals
        losses = (y - values) ** 2
        return QuantityFigures(
            rmse=math.sqrt(mean(losses)),
            rmse_interval=self._rmse_interval(losses),
            mae=mean(np.abs(y - values)),
            r2=1 - mean(losses) / variance if np.ptp(y) and (variance := mean((y - mean(y)) ** 2)) else None,
            coverage=None if ends is None else mean((ends[:, 0] <= y) & (y <= ends[:, 1])),
            width=None if ends is None else mean(ends[:, 1] - ends[:, 0]),
            observed=mean(y),
            predicted=mean(values),
            calibration=self._calibrate(values),
        )

    def compare(self, ours: Predictions, theirs: Predictions) -> QuantityDifferences:
        first, second = (np.abs(one.outputs[:, 0] - self.y) for one in (ours, theirs))
        # √a − √b = (a − b) / (√a + √b)
        roots = math.sqrt(self.sample.mean(first**2)) + math.sqrt(self.sample.mean(second**2))
        return QuantityDifferences(
            rmse_difference=self.sample.estimate_mean((first**2 - second**2) / (roots or 1)),
            mae_difference=self.sample.estimate_mean(first - second),
        )

    def _rmse_interval(self, losses: Floats) -> Interval | None:
        """Symmetric on a log scale, since squared errors are skewed."""
        loss = self.sample.estimate_mean(losses)
        if loss is None or not loss.estimate:
            return None
        rmse, factor = math.sqrt(loss.estimate), math.exp((loss.high / loss.estimate - 1) / 2)
        return Interval(rmse / factor, rmse * factor)

    def _calibrate(self, values: Floats) -> Calibration:
        y, sample = self.y, self.sample
        centred, slope, ratio = values - sample.mean(values), None, None
        negligible = _ROUNDING * max(np.abs(y).max(), np.abs(values).max())
        if len(y) > 2 and np.ptp(values) > negligible and (variance := sample.mean(centred**2)):
            fitted = sample.mean(centred * (y - sample.mean(y))) / variance
            # The slope plus each row's influence has the slope as its mean, and gives the sandwich variance.
            slope = sample.estimate_mean(
                fitted + centred * (y - sample.mean(y) - fitted * centred) / variance
            )
        if y.min() >= 0 and sample.mean(values) > negligible:  # A ratio needs a true zero.
            ratio = sample.estimate_mean(1 + (y - values) / sample.mean(values))
        return Calibration(sample.estimate_mean(y - values), slope, ratio)


Outcomes = ClassOutcomes | QuantityOutcomes
