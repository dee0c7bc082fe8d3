"""What training gives back. All but the model and its profile is plain data that can be shown as JSON."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from core.explain.profile import Profile, Similarity
from core.predictors.model import Model
from core.schema import Value
from core.source import Skipped

Progress = Callable[[float, str], None]
"""Told the share of the work that is done, and the stage that it is in."""


def quietly(done: float, stage: str) -> None:
    """For work whose progress nobody follows."""


def within(progress: Progress, start: float, end: float) -> Progress:
    """For a step that takes the work from `start` to `end`."""
    return lambda done, stage: progress(start + done * (end - start), stage)


@dataclass(frozen=True)
class SourceUse:
    """How much a source counts. `uses_rows`: the model was trained on its rows, and may hold some."""

    name: str
    version: int
    weight: float
    uses_rows: bool = False
    similarity: float | None = None


@dataclass(frozen=True)
class Rule:
    """What the θ rule decided: `single` if margin = best − mean similarity exceeds θ."""

    decision: Literal["single", "multi"]
    theta: float
    margin: float
    mean: float


@dataclass(frozen=True)
class SolverState:
    """`duality_gap` is relative to the objective, and the largest over the classes."""

    name: str
    iterations: int
    duality_gap: float
    converged: bool
    support_vectors: int
    core_set_size: int | None = None
    core_set_full: bool | None = None  # it stopped growing at `max_core_set`
    refitted: bool | None = None  # over all rows, with the core set as the basis


@dataclass(frozen=True)
class Scores:
    """Held-out quality. `roc` is (false, true positive rate); `calibration` is (said, seen, count)."""

    accuracy: float
    auc: float | None
    log_loss: float
    roc: list[tuple[float, float]]
    calibration: list[tuple[float, float, int]]


@dataclass(frozen=True)
class Difference:
    """One model's figure less another's, with an interval."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Evidence:
    """The model beside a random forest on the task's rows alone, in the same held-out folds."""

    verdict: Literal["helped", "harmed", "unclear"]
    summary: str
    rows: int
    folds: int = 0
    model: Scores | None = None
    target_only: Scores | None = None
    auc_difference: Difference | None = None
    accuracy_difference: Difference | None = None
    confidence: float | None = None
    positive: Value | None = None  # the class that the curves are drawn for; None pools all classes


@dataclass(frozen=True)
class Trained:
    """`target_weight` is how much the task's own rows count; with the sources' weights it sums to 1."""

    model: Model
    params: dict[str, Any]
    sources: list[SourceUse]
    target_weight: float
    skipped: list[Skipped]
    warnings: list[str]
    rule: Rule | None = None
    compared: list[Similarity] | None = None  # the sources that the rule saw, best first
    solver: SolverState | None = None
    evidence: Evidence | None = None
    profile: Profile | None = None  # `core.methods.train` adds it
