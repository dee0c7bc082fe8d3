"""The service's answers. They are plain dictionaries, and may have more keys than are listed here."""

from typing import Any, Literal, NotRequired, TypedDict

Value = str | bool | int | float
Json = dict[str, Any]
Target = Literal["classes", "quantity"]


class Feature(TypedDict):
    name: str
    type: Literal["number", "category"]
    categories: NotRequired[list[Value]]
    min: NotRequired[float]
    max: NotRequired[float]


class Version(TypedDict):
    name: str
    version: int


class Checked(TypedDict):
    rows: int
    largest_difference: float


class Surrogate(TypedDict):
    mean_difference: float


class SourceSummary(Version):
    aliases: list[str]
    data: Literal["available", "withheld"]
    description: str
    tags: list[str]
    kind: Literal["tree", "forest", "boosted", "linear", "mean"]
    target: Target
    classes: list[Value]
    checked: Checked | None
    surrogate: Surrogate | None
    trees: int
    rows: int | None


class Source(SourceSummary):
    features: list[Feature]
    warnings: list[str]


class Sharing(TypedDict):
    use: list[str]
    rows: list[str]
    model: list[str]
    warnings: NotRequired[list[str]]


class Holder(Version):
    owner: str


class Withdrawal(TypedDict):
    name: str
    versions: list[int]
    models: list[Holder]
    models_deleted: bool
    jobs: list[str]


class Identity(TypedDict):
    owner: str
    role: Literal["predict", "upload", "train", "admin"]
    key: str | None


class Event(TypedDict):
    id: int
    at: str
    actor: str
    key: str | None
    action: str
    kind: str
    name: str
    details: Json


class TaskSummary(TypedDict):
    name: str
    label: str | None
    target: Target
    rows: int
    labelled: int
    classes: list[Value]
    positive: Value | None


class Task(TaskSummary):
    features: list[Feature]
    warnings: list[str]


class TaskRow(TypedDict):
    id: Value
    label: Value | None
    values: dict[str, Value | None]


class HeldOutRow(TypedDict):
    id: Value
    label: Value
    probabilities: NotRequired[list[float]]
    value: NotRequired[float]


class Site(TypedDict):
    site: Value | None
    labelled: int
    observed: float | None
    predicted: float | None
    brier: NotRequired[float | None]
    rmse: NotRequired[float | None]
    interval: dict[str, float] | None
    worse: bool


class Alignment(TypedDict):
    matched: list[str]
    missing: list[str]
    mismatched: list[str]


class SourcePerformance(TypedDict, total=False):
    auc: float | None
    brier: float
    rmse: float


class Scored(Version):
    basis: Literal["constituent", "path"]
    similarity: float
    weight: float
    path_similarity: float
    constituent_similarity: float | None
    region_similarity: float | None
    alignment: Alignment
    performance: SourcePerformance
    warnings: list[str]


class Skipped(Version):
    reason: str


class Scores(TypedDict):
    decision: Literal["single", "multi"]
    theta: float
    margin: float
    sources: list[Scored]
    skipped: list[Skipped]


class Promotion(TypedDict):
    promoted: bool
    reason: str


class Policy(TypedDict):
    name: str
    retrain_after: int
    alias: str
    keep: int | None
    task: str
    request: Json
    owners: list[str]
    new_labels: int
    suspended: bool
    warnings: list[str]


class Webhook(TypedDict):
    id: str
    url: str
    events: list[str]
    state: Literal["active", "suspended", "disabled"]
    pending: int
    last_error: str | None
    secret: NotRequired[str]


class Job(TypedDict):
    id: str
    state: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: float
    stage: str
    error: str | None
    model: Version
    promotion: NotRequired[Promotion | None]
    created_at: str
    started_at: str | None
    finished_at: str | None


class Weighted(Version):
    weight: float
    alignment: NotRequired[Alignment]
    performance: NotRequired[SourcePerformance | None]
    mapping: NotRequired[Json | None]
    surrogate: NotRequired[bool]


class ModelSummary(Version):
    aliases: list[str]
    task: str
    method: str
    params: Json
    target: Target
    classes: list[Value]
    positive: Value | None
    verdict: Literal["helped", "harmed", "unclear"] | None


class Model(ModelSummary):
    features: list[Feature]
    sources: list[Weighted]
    target_weight: float
    skipped: list[Skipped]
    evidence: Json | None
    solver: Json | None
    warnings: list[str]


class Estimate(TypedDict):
    estimate: float
    low: float
    high: float


class Rate(Estimate):
    """A share of rows, with its interval."""


class Difference(Estimate):
    """One model's figure less another's, with its interval."""


class OperatingPoint(TypedDict):
    """What to expect on new rows of the threshold that the service chose. Suggested labels give no rates."""

    threshold: float
    sensitivity: Rate | None
    specificity: Rate | None
    confidence: float


class SourcePredictions(TypedDict):
    """`classes`, `labels` and `probabilities`; or, for a quantity, `values`."""

    model: str
    version: int
    classes: NotRequired[list[Value]]
    labels: NotRequired[list[Value]]
    probabilities: NotRequired[list[list[float]]]
    values: NotRequired[list[float]]
    warnings: list[str]


class Predictions(SourcePredictions):
    """A quantity's `values` come with `intervals` at a `level`, or None if the labels were too few."""

    ids: NotRequired[list[Value | None]]
    margins: NotRequired[list[list[float]]]
    operating_point: NotRequired[OperatingPoint]
    intervals: NotRequired[list[list[float]] | None]
    level: NotRequired[float]


class ClassQuality(TypedDict):
    label: Value
    rows: int
    precision: float | None
    recall: float | None
    average_precision: float | None


class Interval(TypedDict):
    low: float
    high: float


class Calibration(TypedDict):
    intercept: Estimate | None
    slope: Estimate | None
    observed_expected: Estimate | None


class Figures(TypedDict):
    """`rmse` and what follows it are for a quantity, and the other optional figures for classes."""

    observed: float | None
    predicted: NotRequired[float | None]
    calibration: Calibration | None
    accuracy: NotRequired[float]
    auc: NotRequired[float | None]
    auc_interval: NotRequired[Interval | None]
    brier: NotRequired[float | None]
    log_loss: NotRequired[float]
    by_class: NotRequired[list[ClassQuality]]
    thresholds: NotRequired[list[dict[str, float | None]] | None]
    rmse: NotRequired[float]
    rmse_interval: NotRequired[Interval | None]
    mae: NotRequired[float]
    r2: NotRequired[float | None]
    coverage: NotRequired[float | None]
    width: NotRequired[float | None]


class Performance(Figures):
    model: str
    version: int
    operating_point: NotRequired[OperatingPoint]


class Comparison(Performance):
    """Another model or source. Each difference is the evaluated one's figure less this one's."""

    accuracy_difference: NotRequired[Difference]
    auc_difference: NotRequired[Difference | None]
    brier_difference: NotRequired[Difference | None]
    rmse_difference: NotRequired[Difference | None]
    mae_difference: NotRequired[Difference | None]
    confidence: float


class Results(Figures):
    rows: int
    positive: NotRequired[Value | None]
    against: NotRequired[Comparison]
    beside: NotRequired[list[Comparison]]


class Subgroup(Results):
    value: Value | None


class Evaluation(Performance, Results):
    level: NotRequired[float]
    groups: NotRequired[list[Subgroup]]
    left_out: int | None
    warnings: list[str]


class ColumnDrift(TypedDict):
    name: str
    drifted: bool
    p_value: float
    distance: float
    change: Literal["lower", "higher", "other categories", "more gaps", "fewer gaps"] | None
    out_of_range: int
    missing: int
    unseen: int


class SiteDrift(TypedDict):
    site: Value
    rows: int
    task_rows: int
    drifted: list[str]


class Drift(TypedDict):
    model: str
    version: int
    rows: int
    task_rows: int
    drifted: list[str]
    features: list[ColumnDrift]
    sites: NotRequired[list[SiteDrift]]
    warnings: list[str]
