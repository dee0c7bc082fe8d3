"""Did transfer help? Compare a model with the best model that has no source, on held-out rows."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from core.data.rows import Rows
from core.data.schema import Value, listed
from core.data.target import Classes, Events
from core.evaluation.estimates import Estimate
from core.evaluation.folds import FOLDS, deal_folds
from core.evaluation.held_out import HeldOut, Learner, cross_predict
from core.evaluation.outcomes import Outcomes
from core.evaluation.positive import positive_class
from core.evaluation.risks import calibration_points, roc_points
from core.evaluation.suggested import random_sample
from core.numerics.arrays import Flags, Floats
from core.numerics.figures import figure, signed
from core.numerics.progress import Progress, within

CONFIDENCE = 0.9
# The fewest groups in all, and with another label than the commonest. A row with no group counts as one.
_FEWEST_FOR_FIGURES = 4, 2
FEWEST_FOR_VERDICT = 8, 3
_MOST_LABELS_NEEDED = 10_000
# With this many labels there are three folds. That halves the work, and each model still has plenty.
_MANY_LABELS = 5000
# Folds share their training rows, so a standard error is this many times the usual one (Nadeau and Bengio).
_CORRECTION = math.sqrt(1 + FOLDS / (FOLDS - 1))
# Useless sources can lower the loss just by making a model more cautious. So `helped` also needs this z-score
# for the sources' agreement with the labels, or for the rise in the model's. It is the usual one for 2.5%.
_LEAST_Z = 1.96

Verdict = Literal["helped", "harmed", "unclear"]
_OPENINGS = {"helped": "Transfer helped", "harmed": "Transfer did harm"}
_UNCLEAR = "It is unclear whether transfer helped"


@dataclass(frozen=True)
class Scores:
    """Figures for classes.

    `roc` has (false positive rate, true positive rate) and `calibration` has (predicted, observed, rows).
    Accuracy, AUC and the ROC curve are left out if the rows are not a random sample.
    """

    accuracy: float | None
    auc: float | None
    log_loss: float
    roc: list[tuple[float, float]]
    calibration: list[tuple[float, float, int]]
    brier: float | None = None


@dataclass(frozen=True)
class QuantityScores:
    """Figures for a quantity. `r2` is null if the labels are all equal, or are not a random sample."""

    rmse: float
    mae: float
    r2: float | None


@dataclass(frozen=True)
class Evidence:
    """The model beside a `baseline` that has no source, and beside the sources as they are, on held-out rows.

    `gain` is how much lower the model's mean Brier score, or squared error, is than `target_only`'s, and
    decides the verdict. `gain_over_sources` is the same against `sources_alone`. Where the baseline is
    `forest`, a random forest, `auc_difference` decided. `seen_by` names the sources that seem to have been
    trained on the task's rows, and which the figures leave out.
    """

    verdict: Verdict
    summary: str
    rows: int
    folds: int = 0
    model: Scores | QuantityScores | None = None
    target_only: Scores | QuantityScores | None = None
    auc_difference: Estimate | None = None
    accuracy_difference: Estimate | None = None
    confidence: float | None = None
    positive: Value | None = None  # the class of the curves
    baseline: Literal["auto", "forest"] = "auto"
    sources_alone: Scores | QuantityScores | None = None
    gain: Estimate | None = None
    gain_over_sources: Estimate | None = None
    labels_needed: int | None = None  # about how many in all would settle an unclear verdict
    seen_by: list[str] = field(default_factory=list)


class Rivals(NamedTuple):
    """What is compared: the model's method, `auto` with no source, and the sources' average if it has any."""

    model: Learner
    target_only: Learner
    sources_alone: Learner | None


def gather_evidence(
    task: Rows, rivals: Rivals, suggested: Flags, seed: int, progress: Progress
) -> tuple[Evidence, HeldOut | None]:
    """`task` has only labelled rows, and `suggested` marks those that active learning chose."""
    sample = random_sample(task.y, suggested)
    measured = np.ones(len(task), bool) if sample is None else sample
    rows = task.take(measured)
    outcomes = Outcomes.of(task.target, rows.y, rows.groups, positive_class(task.classes, task.positive))
    if lacking := _lacking(outcomes, _FEWEST_FOR_FIGURES):
        summary = f"The model cannot be tested until the task has {lacking}."
        return Evidence("unclear", summary, len(task)), None
    folds = deal_folds(task, seed, FOLDS if len(task) < _MANY_LABELS else 3)
    ours = theirs = cross_predict(task, folds, rivals.model, within(progress, 0, 0.7))
    if rivals.target_only is not rivals.model:
        theirs = cross_predict(task, folds, rivals.target_only, within(progress, 0.7, 1))
    sources = rivals.sources_alone(task, rows.x) if rivals.sources_alone else None
    evidence = _compare(outcomes, ours[measured], theirs[measured], sources, is_random=sample is not None)
    sites = None if task.site is None else task.sites
    held_out = HeldOut(np.arange(len(task)), task.y, ours, task.group_numbers, measured, sites)
    return replace(evidence, folds=int(folds.max()) + 1), held_out


def with_leak(evidence: Evidence | None, seen_by: list[str], rows: int) -> Evidence:
    """Name the sources that have seen the task's `rows`. `evidence` is that of the model without them."""
    seems, it = ("seems", "it") if len(seen_by) == 1 else ("seem", "them")
    leak = f"{listed(seen_by)} {seems} to have been trained on the task's rows, so those cannot test {it}."
    if evidence is None:
        return Evidence("unclear", f"{_UNCLEAR}. {leak}", rows, seen_by=seen_by)
    summary = f"{leak} The figures are those of the model without {it}. {evidence.summary}"
    return replace(evidence, summary=summary, seen_by=seen_by)


def _compare(
    outcomes: Outcomes, ours: Floats, theirs: Floats, sources: Floats | None, is_random: bool
) -> Evidence:
    """Rates need a random sample. The losses and the verdict do not, since both sides meet the same rows."""
    rows, classes = len(outcomes.y), outcomes.target.classes
    gain, measure = _gain(outcomes, ours, theirs), "Brier score" if classes else "mean squared error"
    result = f"on {rows:,} held-out rows the model's {measure} was {figure(outcomes.loss(ours))}"
    evidence = Evidence(
        verdict="unclear",
        summary=f"With no source there is no transfer to judge: {result} (lower is better).",
        rows=rows,
        model=_score(outcomes, ours, is_random),
        target_only=_score(outcomes, theirs, is_random),
        confidence=CONFIDENCE,
        positive=None if outcomes.positive is None else classes[outcomes.positive],
        gain=gain,
    )
    if classes and is_random:
        auc = outcomes.auc_difference(ours, theirs, CONFIDENCE)
        accuracy = outcomes.accuracy_difference(ours.argmax(axis=1), theirs.argmax(axis=1), CONFIDENCE)
        evidence = replace(evidence, auc_difference=auc, accuracy_difference=accuracy)
    if sources is None:
        return evidence
    truth = outcomes.target.outputs(outcomes.labels)
    is_informed = max(_z(truth, sources), _z(truth, ours) - _z(truth, theirs)) > _LEAST_Z
    verdict, needed, remark = _decide(outcomes, _paired_gain(outcomes, ours, theirs), is_informed)
    summary = (
        f"{_OPENINGS.get(verdict, _UNCLEAR)}: {result}, against {figure(outcomes.loss(theirs))} for auto on "
        f"the task's rows alone (lower is better; {CONFIDENCE:.0%} interval for the gain: "
        f"{signed(gain.low)} to {signed(gain.high)}). {remark}"
    )
    return replace(
        evidence,
        verdict=verdict,
        summary=summary.strip(),
        sources_alone=_score(outcomes, sources, is_random),
        gain_over_sources=_gain(outcomes, ours, sources),
        labels_needed=needed,
    )


def _score(outcomes: Outcomes, outputs: Floats, is_random: bool) -> Scores | QuantityScores:
    """The curves are for the positive class. Without one, for the second of two, or pooled over more."""
    loss, y = outcomes.loss(outputs), outcomes.y
    if not outcomes.target.classes:
        return QuantityScores(loss**0.5, outcomes.mae(outputs), outcomes.r2(outputs) if is_random else None)
    positive = 1 if outcomes.positive is None else outcomes.positive
    drawn, risks = replace(outcomes, positive=positive), outputs[:, positive]
    if outcomes.positive is None and outcomes.target.width > 2:
        is_case, risks = (y[:, None] == np.unique(y)).ravel(), outputs[:, np.unique(y)].ravel()
        drawn = Outcomes.of(Classes((False, True)), is_case.astype(int), positive=1)
    return Scores(
        accuracy=outcomes.mean(outputs.argmax(axis=1) == y) if is_random else None,
        auc=outcomes.auc(outputs)[0] if is_random else None,
        log_loss=outcomes.log_loss(outputs),
        roc=roc_points(drawn, risks) if is_random and drawn.is_case.any() else [],
        calibration=calibration_points(drawn, risks),
        brier=loss,
    )


def _paired_gain(outcomes: Outcomes, ours: Floats, theirs: Floats) -> Estimate:
    """Student's interval, with the correction on its upper arm.

    Rows that are alike by chance favour the rival, and the folds cannot show that. No such luck favours a
    source, which was fitted elsewhere.
    """
    gain = outcomes.gain(ours, theirs, CONFIDENCE)
    return replace(gain, high=gain.estimate + _CORRECTION * (gain.high - gain.estimate))


def _gain(outcomes: Outcomes, ours: Floats, theirs: Floats) -> Estimate:
    """A gain is a share of the rival's loss, times that loss. Its interval is the product of their intervals.

    A few rows can misjudge the loss severalfold. That changes the gain's size, but never its sign.
    """
    gain, worst = _paired_gain(outcomes, ours, theirs), outcomes.worst_loss
    margin = outcomes.loss_margin(theirs, CONFIDENCE) ** _CORRECTION
    high = min(gain.high, outcomes.loss(theirs))  # No model gains more than the whole loss.
    ends = np.outer([gain.low, high], [1 / margin, margin]).clip(-worst, worst)
    return Estimate(gain.estimate, float(ends.min()), float(ends.max()))


def _decide(outcomes: Outcomes, gain: Estimate, is_informed: bool) -> tuple[Verdict, int | None, str]:
    """The verdict. If it is unclear, also the labels that would settle it, and a remark for the summary."""
    way = "toward help" if gain.estimate > 0 else "toward harm" if gain.estimate else "neither way"
    if lacking := _lacking(outcomes, FEWEST_FOR_VERDICT):
        return "unclear", None, f"It leans {way}. These rows are too few: a verdict needs {lacking}."
    if gain.low > 0 and not is_informed:
        return "unclear", None, "It did better, but the rows do not show that the sources predict them."
    if gain.low > 0 or gain.high < 0:
        return "helped" if gain.low > 0 else "harmed", None, ""
    needed = _labels_needed(gain, len(outcomes.y))
    settle = f"About {needed:,} labels in all" if needed else f"Not even {_MOST_LABELS_NEEDED:,} labels"
    return "unclear", needed, f"It leans {way}. {settle} would settle it, if the gain stayed this size."


def _z(truth: Floats, predictions: Floats) -> float:
    """The covariance of labels and predictions, in standard deviations of what shuffled labels would give."""
    labels, outputs = ((each - each.mean(axis=0)) / (np.ptp(each) or 1) for each in (truth, predictions))
    variance = ((labels.T @ labels) * (outputs.T @ outputs)).sum() / (len(truth) - 1)
    return float((labels * outputs).sum() / math.sqrt(variance)) if variance > 0 else 0.0


def _lacking(outcomes: Outcomes, fewest: tuple[int, int]) -> str | None:
    """What the rows would need in order to have these numbers of groups, or None if they have them."""
    y, groups = outcomes.y[outcomes.known], outcomes.clusters
    if outcomes.units >= fewest[0]:
        labels, counts = np.unique(y, return_counts=True)
        if len(np.unique(groups[outcomes.known][y != labels[counts.argmax()]])) >= fewest[1]:
            return None
    unit = "labelled rows" if len(np.unique(groups)) == len(groups) else "groups of labelled rows"
    if isinstance(target := outcomes.target, Events):
        events = int(outcomes.y.sum())
        return (
            f"{fewest[0]} {unit} whose outcome at the horizon ({target.horizon:g}) is known, among them "
            f"{fewest[1]} with the event and {fewest[1]} followed that long without it; so far there are "
            f"{events:,} and {max(len(y) - events, 0):,}"
        )
    unusual = "outside its commonest class" if target.classes else "other than its commonest value"
    return f"{fewest[0]} {unit}, {fewest[1]} of them {unusual}"


def _labels_needed(gain: Estimate, rows: int) -> int | None:
    """The interval narrows as the root of their number. Rounded up; None if they are very many."""
    reach = gain.high - gain.estimate if gain.estimate < 0 else gain.estimate - gain.low
    if reach >= abs(gain.estimate) * math.sqrt(_MOST_LABELS_NEEDED / rows):
        return None
    needed = math.floor(rows * (reach / gain.estimate) ** 2) + 1
    step: int = 10 ** max(len(str(needed)) - 2, 1)
    return -(-needed // step) * step
