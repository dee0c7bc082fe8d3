"""The records that describe a method, its needs and its result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from core.data.rows import Rows
from core.evaluation.evidence import Evidence
from core.evaluation.held_out import HeldOut
from core.explain.profile import Profile, Similarity
from core.methods.params import Params
from core.notice import Notice
from core.numerics.progress import Progress
from core.predictors.model import Model
from core.sources.alignment import AlignedSource
from core.sources.pairing import Alignment
from core.sources.performance import Performance
from core.sources.source import Skipped


@dataclass(frozen=True)
class SourceUse:
    """A source's part in a model. With `uses_rows`, the model was trained on its rows and may contain some.

    `performance` is how well the source alone predicts the task's labels. `mapping` comes from the request.
    """

    name: str
    version: int
    weight: float
    uses_rows: bool = False
    similarity: float | None = None
    alignment: Alignment | None = None
    performance: Performance | None = None
    mapping: dict[str, Any] | None = None
    surrogate: bool = False


@dataclass(frozen=True)
class Rule:
    """The θ rule's decision. It is `single` if the margin, the best similarity less the mean, exceeds θ."""

    decision: Literal["single", "multi"]
    theta: float
    margin: float
    mean: float


@dataclass(frozen=True)
class SolverState:
    """How an SVM's solver ended. `duality_gap` is relative to the objective, for the worst class."""

    name: str
    iterations: int
    duality_gap: float
    converged: bool
    support_vectors: int
    core_set_size: int | None = None
    core_set_full: bool | None = None  # it stopped growing at `max_core_set`
    refitted: bool | None = None  # over all rows, with the core set as the basis


@dataclass(frozen=True)
class Trained:
    """A trained model and its sources. `table.train` adds the evidence and the profile.

    `target_weight` is how much the task's own rows count; with the sources' weights it sums to 1.
    """

    model: Model
    refit: Callable[[Rows], Model]  # repeats every step that reads labels, on some of the task's rows
    params: dict[str, Any]
    sources: list[SourceUse]
    skipped: list[Skipped] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    target_weight: float | None = None  # None until the weights have been measured
    rule: Rule | None = None
    compared: list[Similarity] | None = None  # every source that was scored for the rule, best first
    solver: SolverState | None = None
    evidence: Evidence | None = None
    profile: Profile | None = None
    hold_out: Callable[[], HeldOut | None] = lambda: None  # makes the held-out predictions, if needed


@dataclass(frozen=True)
class Needs:
    """What a method with given parameters requires of a task and its sources."""

    classes: bool = False  # it only classifies
    labels: bool = False
    a_source: bool = False
    source_rows: bool = False  # a source that withholds them is skipped
    no_source_rows: bool = False  # it ignores the sources' rows
    source_models: bool = True  # it uses their models, and not only their rows
    blends: bool = False  # its model may be averaged with a source that has seen the task's rows
    rescales: bool = False  # it can use a source that predicts a quantity in another unit
    theta_rule: bool = False  # it also gets sources that the labels contradict, since they count in the mean
    most_rows: int | None = None  # of the task and the sources together


@dataclass(frozen=True)
class Method:
    """A way to train. Both functions take an instance of `params`, and `train` gets screened sources."""

    params: type[Params]
    train: Callable[[Rows, Sequence[AlignedSource], Any, Progress], Trained]
    needs: Callable[[Any], Needs]

    @property
    def default_needs(self) -> Needs:
        return self.needs(self.params())
