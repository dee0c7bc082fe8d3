"""Did transfer help? A model beside the best that is done with no source, on held-out rows."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from core.data.rows import Rows
from core.data.schema import Value
from core.evaluation import metrics
from core.evaluation.folds import deal_folds
from core.evaluation.held_out import HeldOut, Learner, cross_predict
from core.evaluation.metrics import Difference
from core.evaluation.scores import QuantityScores, Scores, rarer_class, score_predictions
from core.numerics.arrays import Floats
from core.numerics.figures import figure, signed
from core.numerics.progress import Progress, within

CONFIDENCE = 0.9
_FEWEST_ROWS = 8
_FEWEST_UNUSUAL_ROWS = 3
_MOST_LABELS_NEEDED = 10_000
_UPWARD = 1.7

Verdict = Literal["helped", "harmed", "unclear"]


@dataclass(frozen=True)
class Evidence:
    """The model beside a `baseline` that has no source, and beside the sources as they are, on held-out rows.

    `gain` is how much lower the model's mean Brier score, or squared error, is than `target_only`'s, and
    decides the verdict. Where the baseline is `forest`, a random forest, `auc_difference` decided.
    """

    verdict: Verdict
    summary: str
    rows: int
    folds: int = 0
    model: Scores | QuantityScores | None = None
    target_only: Scores | QuantityScores | None = None
    auc_difference: Difference | None = None
    accuracy_difference: Difference | None = None
    confidence: float | None = None
    positive: Value | None = None  # the class that the curves are drawn for; None pools all classes
    baseline: Literal["auto", "forest"] = "forest"
    sources_alone: Scores | QuantityScores | None = None
    gain: Difference | None = None
    labels_needed: int | None = None  # about how many in all would settle an unclear verdict


def gather_evidence(
    task: Rows, learner: Learner, alone: Learner, sources: Learner | None, seed: int, progress: Progress
) -> tuple[Evidence, HeldOut | None]:
    """`alone` learns with no source. `sources` is their plain average, or None for a model with none."""
    places, task = np.flatnonzero(task.target.known(task.y)), task.labelled()
    unusual = len(task) - int(np.unique(task.y, return_counts=True)[1].max(initial=0))
    commonest = "outside its commonest class" if task.classes else "other than its commonest value"
    if unusual < 2 or len(task) < 4:
        summary = f"Nothing can be held out until the task has four labelled rows, two {commonest}."
        return Evidence("unclear", summary, len(task), baseline="auto"), None
    folds, truth = deal_folds(task, seed), task.target.outputs(task.y)
    ours = cross_predict(task, folds, learner, within(progress, 0, 0.7))
    theirs = cross_predict(task, folds, alone, within(progress, 0.7, 1))
    gain = _widened(metrics.loss_gain(truth, ours, theirs, CONFIDENCE))

    verdict: Verdict = "unclear"
    needed = None
    if sources is None:
        remark = ""
    elif len(task) < _FEWEST_ROWS or unusual < _FEWEST_UNUSUAL_ROWS:
        remark = (
            f"{_leaning(gain)} These rows are too few to go by: a verdict needs {_FEWEST_ROWS}, "
            f"{_FEWEST_UNUSUAL_ROWS} of them {commonest}."
        )
    elif gain.low > 0 or gain.high < 0:
        verdict, remark = "helped" if gain.low > 0 else "harmed", ""
    else:
        needed = _labels_needed(gain, len(task))
        settle = f"About {needed:,} labels in all" if needed else f"Not even {_MOST_LABELS_NEEDED:,} labels"
        remark = f"{_leaning(gain)} {settle} would settle it, if the gain stayed this size."
    return Evidence(
        verdict=verdict,
        summary=_summary(None if sources is None else verdict, task, ours, theirs, gain) + remark,
        rows=len(task),
        folds=int(folds.max()) + 1,
        model=score_predictions(task, ours),
        target_only=score_predictions(task, theirs),
        auc_difference=metrics.auc_difference(task.y, ours, theirs, CONFIDENCE) if task.classes else None,
        accuracy_difference=metrics.accuracy_difference(task.y, ours, theirs, CONFIDENCE)
        if task.classes
        else None,
        confidence=CONFIDENCE,
        positive=None if (positive := rarer_class(task)) is None else task.classes[positive],
        baseline="auto",
        sources_alone=None if sources is None else score_predictions(task, sources(task, task.x)),
        gain=gain,
        labels_needed=needed,
    ), HeldOut(places, task.y, ours)


def _widened(gain: Difference) -> Difference:
    """A few rows that are alike by chance flatter a model with no source, and so hide a gain."""
    return Difference(gain.estimate, gain.low, gain.estimate + _UPWARD * (gain.high - gain.estimate))


def _summary(verdict: Verdict | None, task: Rows, ours: Floats, theirs: Floats, gain: Difference) -> str:
    """A model with no source has no verdict to tell."""
    truth, loss = task.target.outputs(task.y), "Brier score" if task.classes else "mean squared error"
    model, alone = (metrics.squared_errors(truth, said).mean() for said in (ours, theirs))
    measured = f"on {len(task):,} held-out rows the model's {loss} was {figure(model)}"
    if verdict is None:
        return f"With no source there is no transfer to judge: {measured} (lower is better)."
    opening = {
        "helped": "Transfer helped",
        "harmed": "Transfer did harm",
        "unclear": "It is unclear whether transfer helped",
    }[verdict]
    return (
        f"{opening}: {measured}, against {figure(alone)} for auto on the task's rows alone "
        f"(lower is better; {CONFIDENCE:.0%} interval for the gain: "
        f"{signed(gain.low)} to {signed(gain.high)})."
    )


def _leaning(gain: Difference) -> str:
    way = "toward help" if gain.estimate > 0 else "toward harm" if gain.estimate else "neither way"
    return f" It leans {way}."


def _labels_needed(gain: Difference, rows: int) -> int | None:
    """The interval narrows as the root of their number. Rounded up; None if they are very many."""
    reach = gain.high - gain.estimate if gain.estimate < 0 else gain.estimate - gain.low
    if reach >= abs(gain.estimate) * math.sqrt(_MOST_LABELS_NEEDED / rows):
        return None
    needed = math.floor(rows * (reach / gain.estimate) ** 2) + 1
    step: int = 10 ** max(len(str(needed)) - 2, 1)
    return -(-needed // step) * step
