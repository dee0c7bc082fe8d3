"""Did transfer help? Compare a model with the best model that has no source, on held-out rows."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from core.data.rows import Rows
from core.data.schema import Value, listed
from core.evaluation import metrics
from core.evaluation.estimates import Estimate, Sample
from core.evaluation.folds import deal_folds
from core.evaluation.held_out import HeldOut, Learner, cross_predict
from core.evaluation.positive import positive_class
from core.evaluation.scores import QuantityScores, Scores, score_predictions
from core.evaluation.suggested import random_sample
from core.numerics.arrays import Flags, Floats
from core.numerics.figures import figure, signed
from core.numerics.progress import Progress, within

CONFIDENCE = 0.9
# The fewest groups in all, and with another label than the commonest. A row with no group counts as one.
_FEWEST_FOR_FIGURES = 4, 2
FEWEST_FOR_VERDICT = 8, 3
_MOST_LABELS_NEEDED = 10_000
# Rows that are alike by chance favour the model with no source, so the true gain lies above Student's
# interval twice as often as below it. The accuracy benchmark's misses balance with an upper arm this long.
_UPPER_ARM = 1.7
# Useless sources can lower the loss just by making a model more cautious. So `helped` also needs this z-score
# for the sources' agreement with the labels, or for the rise in the model's. It is the usual one for 2.5%.
_LEAST_Z = 1.96

Verdict = Literal["helped", "harmed", "unclear"]


@dataclass(frozen=True)
class Evidence:
    """The model beside a `baseline` that has no source, and beside the sources as they are, on held-out rows.

    `gain` is how much lower the model's mean Brier score, or squared error, is than `target_only`'s, and
    decides the verdict. `gain_over_sources` is the same against `sources_alone`. Where the baseline is
    `forest`, a random forest, `auc_difference` decided. `seen_by` names the sources that seem to have been
    trained on the task's rows, which no figure gives any credit to.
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
    positive: Value | None = None  # the class of the curves; see `score_predictions`
    baseline: Literal["auto", "forest"] = "auto"
    sources_alone: Scores | QuantityScores | None = None
    gain: Estimate | None = None
    gain_over_sources: Estimate | None = None
    labels_needed: int | None = None  # about how many in all would settle an unclear verdict
    seen_by: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Rivals:
    """What is compared: the model's method, `auto` with no source, and the sources' average if it has any."""

    model: Learner
    target_only: Learner
    sources_alone: Learner | None


def gather_evidence(
    task: Rows, rivals: Rivals, suggested: Flags, seed: int, progress: Progress
) -> tuple[Evidence, HeldOut | None]:
    """`task` has only labelled rows, and `suggested` marks those that active learning chose."""
    if not _has(task, _FEWEST_FOR_FIGURES):
        summary = f"Nothing can be held out until the task has {_describe(task, _FEWEST_FOR_FIGURES)}."
        return Evidence("unclear", summary, len(task)), None
    folds = deal_folds(task, seed)
    ours = theirs = cross_predict(task, folds, rivals.model, within(progress, 0, 0.7))
    if rivals.target_only is not rivals.model:
        theirs = cross_predict(task, folds, rivals.target_only, within(progress, 0.7, 1))

    sample = random_sample(task.y, suggested)
    measured = np.ones(len(task), bool) if sample is None else sample
    rows = task.take(measured)
    sources = rivals.sources_alone(task, rows.x) if rivals.sources_alone else None
    evidence = _compare(rows, ours[measured], theirs[measured], sources)
    evidence = replace(_without_rates(evidence) if sample is None else evidence, folds=int(folds.max()) + 1)
    sites = None if task.site is None else task.sites
    return evidence, HeldOut(np.arange(len(task)), task.y, ours, task.group_numbers, measured, sites)


def with_leak(evidence: Evidence | None, seen_by: list[str], rows: int) -> Evidence:
    """Name the sources that have seen the task's `rows`. `evidence` is that of the model without them."""
    seems, it = ("seems", "it") if len(seen_by) == 1 else ("seem", "them")
    leak = f"{listed(seen_by)} {seems} to have been trained on the task's rows, so those cannot test {it}."
    if evidence is None:
        return Evidence("unclear", f"It is unclear whether transfer helped. {leak}", rows, seen_by=seen_by)
    return replace(
        evidence,
        summary=f"{leak} The figures are those of the model without {it}. {evidence.summary}",
        seen_by=seen_by,
    )


def _compare(rows: Rows, ours: Floats, theirs: Floats, sources: Floats | None) -> Evidence:
    truth, groups = rows.target.outputs(rows.y), rows.group_numbers
    sample, index = Sample.of(len(rows), groups), positive_class(rows.classes, rows.positive)
    gain = metrics.loss_gain(truth, ours, theirs, CONFIDENCE, groups)
    gain = replace(gain, high=gain.estimate + _UPPER_ARM * (gain.high - gain.estimate))
    loss, loss_alone = (metrics.squared_errors(truth, each).mean() for each in (ours, theirs))
    measure = "Brier score" if rows.classes else "mean squared error"
    result = f"on {len(rows):,} held-out rows the model's {measure} was {figure(loss)}"
    evidence = Evidence(
        verdict="unclear",
        summary=f"With no source there is no transfer to judge: {result} (lower is better).",
        rows=len(rows),
        model=score_predictions(rows, ours, index),
        target_only=score_predictions(rows, theirs, index),
        confidence=CONFIDENCE,
        positive=None if index is None else rows.classes[index],
        gain=gain,
    )
    if rows.classes:
        evidence = replace(
            evidence,
            auc_difference=metrics.auc_difference(rows.y, ours, theirs, CONFIDENCE, sample),
            accuracy_difference=metrics.accuracy_difference(rows.y, ours, theirs, CONFIDENCE, sample),
        )
    if sources is None:
        return evidence
    is_informed = max(_z(truth, sources), _z(truth, ours) - _z(truth, theirs)) > _LEAST_Z
    verdict, needed, remark = _decide(rows, gain, is_informed)
    opening = {
        "helped": "Transfer helped",
        "harmed": "Transfer did harm",
        "unclear": "It is unclear whether transfer helped",
    }[verdict]
    return replace(
        evidence,
        verdict=verdict,
        summary=f"{opening}: {result}, against {figure(loss_alone)} for auto on the task's rows alone (lower "
        f"is better; {CONFIDENCE:.0%} interval for the gain: {signed(gain.low)} to {signed(gain.high)})."
        + remark,
        sources_alone=score_predictions(rows, sources, index),
        gain_over_sources=metrics.loss_gain(truth, ours, sources, CONFIDENCE, groups),
        labels_needed=needed,
    )


def _decide(rows: Rows, gain: Estimate, is_informed: bool) -> tuple[Verdict, int | None, str]:
    """The verdict. If it is unclear, also the labels that would settle it, and a remark for the summary."""
    way = "toward help" if gain.estimate > 0 else "toward harm" if gain.estimate else "neither way"
    if not _has(rows, FEWEST_FOR_VERDICT):
        needs = _describe(rows, FEWEST_FOR_VERDICT)
        return "unclear", None, f" It leans {way}. These rows are too few: a verdict needs {needs}."
    if gain.low > 0 and not is_informed:
        return (
            "unclear",
            None,
            " The model did better, but these rows do not show that the sources predict them.",
        )
    if gain.low > 0 or gain.high < 0:
        return "helped" if gain.low > 0 else "harmed", None, ""
    needed = _labels_needed(gain, len(rows))
    settle = f"About {needed:,} labels in all" if needed else f"Not even {_MOST_LABELS_NEEDED:,} labels"
    return "unclear", needed, f" It leans {way}. {settle} would settle it, if the gain stayed this size."


def _z(truth: Floats, predictions: Floats) -> float:
    """The covariance of labels and predictions, in standard deviations of what shuffled labels would give."""
    labels, outputs = ((each - each.mean(axis=0)) / (np.ptp(each) or 1) for each in (truth, predictions))
    variance = ((labels.T @ labels) * (outputs.T @ outputs)).sum() / (len(truth) - 1)
    return float((labels * outputs).sum() / math.sqrt(variance)) if variance > 0 else 0.0


def _has(rows: Rows, fewest: tuple[int, int]) -> bool:
    if not len(rows):
        return False
    labels, counts = np.unique(rows.y, return_counts=True)
    groups = rows.group_numbers
    unusual = np.unique(groups[rows.y != labels[counts.argmax()]])
    return bool(groups.max() + 1 >= fewest[0] and len(unusual) >= fewest[1])


def _describe(rows: Rows, fewest: tuple[int, int]) -> str:
    unit = "labelled rows" if len(np.unique(rows.group_numbers)) == len(rows) else "groups of labelled rows"
    unusual = "outside its commonest class" if rows.classes else "other than its commonest value"
    return f"{fewest[0]} {unit}, {fewest[1]} of them {unusual}"


def _without_rates(evidence: Evidence) -> Evidence:
    """The losses and the verdict stay, since both sides of the comparison meet the same rows."""
    return replace(
        evidence,
        model=evidence.model and evidence.model.without_rates(),
        target_only=evidence.target_only and evidence.target_only.without_rates(),
        sources_alone=evidence.sources_alone and evidence.sources_alone.without_rates(),
        auc_difference=None,
        accuracy_difference=None,
    )


def _labels_needed(gain: Estimate, rows: int) -> int | None:
    """The interval narrows as the root of their number. Rounded up; None if they are very many."""
    reach = gain.high - gain.estimate if gain.estimate < 0 else gain.estimate - gain.low
    if reach >= abs(gain.estimate) * math.sqrt(_MOST_LABELS_NEEDED / rows):
        return None
    needed = math.floor(rows * (reach / gain.estimate) ** 2) + 1
    step: int = 10 ** max(len(str(needed)) - 2, 1)
    return -(-needed // step) * step
