"""Measure predictions against a table's labels, alone or beside another model's.

Intervals are at 95%, and a figure that cannot be estimated is None.
"""

from dataclasses import dataclass, replace
from typing import NotRequired

import numpy as np
from typing_extensions import TypedDict

from core.data.schema import Value
from core.evaluation.estimates import CONFIDENCE, Estimate, Interval
from core.evaluation.metrics import concordance
from core.evaluation.operating_point import Cut, decide
from core.evaluation.outcomes import Outcomes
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

    @property
    def labels(self) -> Ints:
        return decide(self.outputs, self.cut)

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
    outputs, width, positive = predictions.outputs, outcomes.target.width, outcomes.positive
    auc, auc_interval = outcomes.auc(outputs)
    figures = RankFigures(
        auc=auc,
        auc_interval=auc_interval,
        observed=outcomes.mean(outcomes.is_case) if positive is not None and outcomes.units else None,
        calibration=Calibration(None, None, None),
        thresholds=None,
        brier=None,
    )
    if outcomes.target.kind == "event":
        figures["concordance"] = concordance(outcomes.labels, outputs[:, 1])
    if predictions.only_ranks or not outcomes.units:
        return figures
    decided, risks = predictions.labels, None if positive is None else outputs[:, positive]
    confusion = np.bincount(outcomes.y.astype(np.int64) * width + decided, outcomes.weights, width**2)
    return {
        **figures,
        "calibration": None if risks is None else calibrate(outcomes, risks),
        "thresholds": None if risks is None else tabulate_thresholds(outcomes, risks),
        "brier": outcomes.loss(outputs),
        "accuracy": outcomes.mean(decided == outcomes.y),
        "log_loss": outcomes.log_loss(outputs),
        "by_class": [_measure_class(outcomes, k, outputs[:, k], decided == k) for k in range(width)],
        "confusion": confusion.round().astype(int).reshape(width, width).tolist(),
        "predicted": None if risks is None else float(risks.mean()),
    }


def compare(outcomes: Outcomes, ours: Predictions, theirs: Predictions) -> dict[str, Estimate | None]:
    """Our figures minus theirs, paired by row."""
    if not outcomes.target.classes:
        first, second = (np.abs(one.outputs[:, 0] - outcomes.y) for one in (ours, theirs))
        # √a − √b = (a − b) / (√a + √b)
        roots = outcomes.loss(ours.outputs) ** 0.5 + outcomes.loss(theirs.outputs) ** 0.5
        return {
            "rmse_difference": _estimate_mean(outcomes, (first**2 - second**2) / (roots or 1)),
            "mae_difference": _estimate_mean(outcomes, first - second),
        }
    auc = outcomes.auc_difference(ours.outputs, theirs.outputs) if outcomes.minority else None
    if ours.only_ranks or theirs.only_ranks or not outcomes.units:
        return {"auc_difference": auc}
    brier = outcomes.gain(theirs.outputs, ours.outputs, CONFIDENCE) if outcomes.units > 1 else None
    accuracy = outcomes.accuracy_difference(ours.labels, theirs.labels)
    return {"auc_difference": auc, "accuracy_difference": accuracy, "brier_difference": brier}


def _measure_class(outcomes: Outcomes, k: int, probabilities: Floats, chosen: Flags) -> ClassQuality:
    from sklearn.metrics import average_precision_score

    inside, weights = outcomes.y == k, outcomes.weights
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
    y, outputs, ends = outcomes.y, predictions.outputs, predictions.intervals
    rmse, margin = outcomes.loss(outputs) ** 0.5, outcomes.loss_margin(outputs, CONFIDENCE) ** 0.5
    return QuantityFigures(
        rmse=rmse,
        rmse_interval=Interval(rmse / margin, rmse * margin) if rmse and outcomes.units > 1 else None,
        mae=outcomes.mae(outputs),
        r2=outcomes.r2(outputs),
        coverage=None if ends is None else outcomes.mean((ends[:, 0] <= y) & (y <= ends[:, 1])),
        width=None if ends is None else outcomes.mean(ends[:, 1] - ends[:, 0]),
        observed=outcomes.mean(y),
        predicted=outcomes.mean(outputs[:, 0]),
        calibration=_calibrate_quantity(outcomes, outputs[:, 0]),
    )


def _calibrate_quantity(outcomes: Outcomes, values: Floats) -> Calibration:
    y, slope, ratio = outcomes.y, None, None
    centred, deviations = values - values.mean(), y - y.mean()
    negligible = _ROUNDING * max(np.abs(y).max(), np.abs(values).max())
    if len(y) > 2 and np.ptp(values) > negligible and (variance := values.var()):
        fitted = np.mean(centred * deviations) / variance
        # The slope plus each row's influence has the slope as its mean, and gives the sandwich variance.
        slope = _estimate_mean(outcomes, fitted + centred * (deviations - fitted * centred) / variance)
    if y.min() >= 0 and values.mean() > negligible:  # A ratio needs a true zero.
        ratio = _estimate_mean(outcomes, 1 + (y - values) / values.mean())
    return Calibration(_estimate_mean(outcomes, y - values), slope, ratio)


def _estimate_mean(outcomes: Outcomes, values: Floats) -> Estimate | None:
    return outcomes.estimate_mean(values) if outcomes.units > 1 else None
