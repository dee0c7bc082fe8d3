"""Measure predictions against a table's labels, alone or beside another model's.

Intervals are at 95%, and a figure that cannot be estimated is None.
"""

import math
from dataclasses import dataclass, replace
from typing import NotRequired

import numpy as np
from typing_extensions import TypedDict

from core.data.schema import Value
from core.evaluation import metrics
from core.evaluation.estimates import CONFIDENCE, Estimate, Interval, Sample
from core.evaluation.operating_point import Cut, decide
from core.evaluation.outcomes import Outcomes
from core.evaluation.risks import Calibration, Threshold, calibrate, tabulate_thresholds
from core.evaluation.scores import score_quantities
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


class RankFigures(TypedDict):
    """
    `observed` is the share of rows in the `positive` class. A score that only ranks rows has no `brier`,
    `calibration` or `thresholds`. For a time to an event, `observed` is the Kaplan–Meier risk by the horizon,
    and `concordance` is Harrell's, over all follow-up. If nobody reached the horizon, the rest are null.
    """

    auc: float | None
    auc_interval: Interval | None
    observed: float | None
    calibration: Calibration | None
    thresholds: list[Threshold] | None
    brier: float | None
    concordance: NotRequired[float | None]


class ClassFigures(RankFigures):
    """
    With more than two classes, `auc` is one against the rest, weighted by prevalence, and `brier` is summed
    over the classes. `confusion` has a row for each true class, and a column for each predicted one.
    `predicted` is the mean probability of the `positive` class. It, `observed`, `calibration` and
    `thresholds` are null if there is no such class. For a time to an event, counts allow for censoring.
    """

    accuracy: float
    log_loss: float
    by_class: list[ClassQuality]
    confusion: list[list[int]]
    predicted: float | None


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


def measure(outcomes: Outcomes, predictions: Predictions) -> ClassFigures | RankFigures | QuantityFigures:
    if not outcomes.target.classes:
        return _measure_quantity(outcomes, predictions)
    y, sample, outputs, width = outcomes.y, outcomes.sample, predictions.outputs, outcomes.target.width
    auc, auc_interval = metrics.estimate_auc(y, outputs, sample)
    figures = RankFigures(
        auc=auc,
        auc_interval=auc_interval,
        observed=sample.mean(outcomes.is_case) if outcomes.positive is not None and sample.units else None,
        calibration=Calibration(None, None, None),
        thresholds=None,
        brier=None,
    )
    if outcomes.target.kind == "event":
        figures["concordance"] = metrics.concordance(outcomes.labels, outputs[:, 1])
    if predictions.only_ranks or not sample.units:
        return figures
    decided = decide(outputs, predictions.cut)
    confusion = np.bincount(y.astype(np.int64) * width + decided, sample.weights, width**2)
    risks = None if outcomes.positive is None else outputs[:, outcomes.positive]
    return {
        **figures,
        "calibration": None if risks is None else calibrate(outcomes.is_case, risks, sample),
        "thresholds": None if risks is None else tabulate_thresholds(outcomes.is_case, risks, sample),
        "brier": outcomes.loss(outputs),
        "accuracy": sample.mean(decided == y),
        "log_loss": metrics.log_loss(y, outputs, sample.weights),
        "by_class": [_measure_class(outcomes, k, outputs[:, k], decided == k) for k in range(width)],
        "confusion": confusion.round().astype(int).reshape(width, width).tolist(),
        "predicted": None if risks is None else float(risks.mean()),
    }


def compare(outcomes: Outcomes, ours: Predictions, theirs: Predictions) -> dict[str, Estimate | None]:
    """Our figures minus theirs, paired by row."""
    y, sample = outcomes.y, outcomes.sample
    if not outcomes.target.classes:
        first, second = (np.abs(one.outputs[:, 0] - y) for one in (ours, theirs))
        # √a − √b = (a − b) / (√a + √b)
        roots = math.sqrt(sample.mean(first**2)) + math.sqrt(sample.mean(second**2))
        return {
            "rmse_difference": _estimate_mean(sample, (first**2 - second**2) / (roots or 1)),
            "mae_difference": _estimate_mean(sample, first - second),
        }
    auc = None
    if metrics.count_minority(y, sample):
        auc = metrics.auc_difference(y, ours.outputs, theirs.outputs, CONFIDENCE, sample)
    if ours.only_ranks or theirs.only_ranks or not sample.units:
        return {"auc_difference": auc}
    brier = outcomes.gain(theirs.outputs, ours.outputs, CONFIDENCE)
    our_labels, their_labels = (decide(one.outputs, one.cut) for one in (ours, theirs))
    return {
        "auc_difference": auc,
        "accuracy_difference": metrics.accuracy_difference(y, our_labels, their_labels, CONFIDENCE, sample),
        "brier_difference": brier if sample.units > 1 else None,
    }


def _measure_class(outcomes: Outcomes, k: int, probabilities: Floats, chosen: Flags) -> ClassQuality:
    from sklearn.metrics import average_precision_score

    inside, weights = outcomes.y == k, outcomes.sample.weights
    hits, true, predicted = (float(weights @ rows) for rows in (inside & chosen, inside, chosen))
    average = float(average_precision_score(inside, probabilities, sample_weight=weights)) if true else None
    return ClassQuality(
        label=outcomes.target.classes[k],
        rows=round(true),
        predicted=int(chosen.sum()),
        expected=float(probabilities.sum()),
        precision=hits / predicted if predicted else None,
        recall=hits / true if true else None,
        average_precision=average,
    )


def _measure_quantity(outcomes: Outcomes, predictions: Predictions) -> QuantityFigures:
    y, sample, values, ends = outcomes.y, outcomes.sample, predictions.outputs[:, 0], predictions.intervals
    scores, interval = score_quantities(outcomes, predictions.outputs), None
    if (loss := _estimate_mean(sample, (y - values) ** 2)) and loss.estimate:
        factor = math.exp((loss.high / loss.estimate - 1) / 2)  # on a log scale, as squared errors are skewed
        interval = Interval(scores.rmse / factor, scores.rmse * factor)
    return QuantityFigures(
        rmse=scores.rmse,
        rmse_interval=interval,
        mae=scores.mae,
        r2=scores.r2,
        coverage=None if ends is None else sample.mean((ends[:, 0] <= y) & (y <= ends[:, 1])),
        width=None if ends is None else sample.mean(ends[:, 1] - ends[:, 0]),
        observed=sample.mean(y),
        predicted=sample.mean(values),
        calibration=_calibrate_quantity(y, values, sample),
    )


def _calibrate_quantity(y: Floats, values: Floats, sample: Sample) -> Calibration:
    centred, deviations, slope, ratio = values - sample.mean(values), y - sample.mean(y), None, None
    negligible = _ROUNDING * max(np.abs(y).max(), np.abs(values).max())
    if len(y) > 2 and np.ptp(values) > negligible and (variance := sample.mean(centred**2)):
        fitted = sample.mean(centred * deviations) / variance
        # The slope plus each row's influence has the slope as its mean, and gives the sandwich variance.
        slope = _estimate_mean(sample, fitted + centred * (deviations - fitted * centred) / variance)
    if y.min() >= 0 and sample.mean(values) > negligible:  # A ratio needs a true zero.
        ratio = _estimate_mean(sample, 1 + (y - values) / sample.mean(values))
    return Calibration(_estimate_mean(sample, y - values), slope, ratio)


def _estimate_mean(sample: Sample, values: Floats) -> Estimate | None:
    return sample.estimate_mean(values) if sample.units > 1 else None
