"""The service's answers, which are plain dictionaries.

`make client-types` writes this file from the service's schemas, so do not edit it.
"""

from typing import Any, Literal, NotRequired, TypedDict

Value = str | bool | int | float
Json = dict[str, Any]


class Version(TypedDict):
    name: str
    version: int


class SourceSummary(Version):
    aliases: list[str]
    data: Literal["available", "withheld"]
    description: str
    tags: list[str]
    kind: Literal["tree", "forest", "boosted", "linear", "mean"]
    target: Literal["classes", "quantity", "event"]
    classes: list[Value]
    checked: Json | None
    surrogate: Json | None
    trees: int
    nodes: int
    rows: int | None
    group: NotRequired[str]
    owner: str
    created_at: str


class Feature(TypedDict):
    name: str
    type: Literal["number", "category"]
    min: NotRequired[float | None]
    max: NotRequired[float | None]
    categories: NotRequired[list[Value] | None]
    typical: NotRequired[float | None]
    missing_value: NotRequired[float | None]
    coded: NotRequired[bool | None]


class Source(SourceSummary):
    features: list[Feature]
    label: str | None
    options: Json
    warnings: list[str]


class Sharing(TypedDict):
    use: NotRequired[list[str]]
    rows: NotRequired[list[str]]
    model: NotRequired[list[str]]
    warnings: NotRequired[list[str]]


class Holder(Version):
    owner: str


class Withdrawal(TypedDict):
    name: str
    versions: list[int]
    models: list[Holder]
    models_deleted: bool
    jobs: list[str]


class TaskSummary(TypedDict):
    name: str
    label: str | None
    target: Literal["classes", "quantity", "event"]
    horizon: NotRequired[float]
    rows: int
    labelled: int
    classes: list[Value]
    positive: Value | None
    class_counts: list[int]
    owner: str
    created_at: str
    updated_at: str


class Task(TaskSummary):
    features: list[Feature]
    options: Json
    warnings: list[str]


class TaskRow(TypedDict):
    id: Value
    label: Value | None
    time: NotRequired[Value | None]
    values: dict[str, Value | None]


class Scored(Version):
    basis: Literal["constituent", "path"]
    similarity: float
    weight: float
    path_similarity: float
    constituent_similarity: float | None
    region_similarity: float | None
    alignment: Json
    performance: Json
    warnings: list[str]


class Skipped(Version):
    reason: str


class Scores(TypedDict):
    decision: Literal["single", "multi"]
    theta: float
    margin: float
    mean: float
    sources: list[Scored]
    skipped: list[Skipped]


class Promotion(TypedDict):
    promoted: bool
    reason: str


class Job(TypedDict):
    id: str
    state: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: float
    stage: str
    error: str | None
    model: Version
    task: str
    method: str
    owner: str
    promotion: Promotion | None
    created_at: str
    started_at: str | None
    finished_at: str | None


class ModelSummary(Version):
    aliases: list[str]
    task: str
    method: str
    job: str
    params: Json
    target: Literal["classes", "quantity", "event"]
    horizon: NotRequired[float]
    classes: list[Value]
    positive: Value | None
    verdict: Literal["helped", "harmed", "unclear"] | None
    owner: str
    created_at: str


class Weighted(Version):
    weight: float
    uses_rows: NotRequired[bool]
    similarity: NotRequired[float | None]
    alignment: NotRequired[Json | None]
    performance: NotRequired[Json | None]
    mapping: NotRequired[Json | None]
    surrogate: NotRequired[bool]


class Model(ModelSummary):
    features: list[Feature]
    label: str | None
    options: Json
    sources: list[Weighted]
    target_weight: float
    skipped: list[Skipped]
    rule: Json | None
    solver: Json | None
    evidence: Json | None
    warnings: list[str]


class HeldOutRow(TypedDict):
    id: Value
    label: Value
    time: NotRequired[float]
    probabilities: NotRequired[list[float]]
    value: NotRequired[float]


class Site(TypedDict):
    brier: NotRequired[float | None]
    rmse: NotRequired[float | None]
    site: Value | None
    labelled: int
    observed: float | None
    predicted: float | None
    interval: Json | None
    worse: bool


class SourcePredictions(TypedDict):
    model: str
    version: int
    warnings: list[str]
    classes: NotRequired[list[Value]]
    labels: NotRequired[list[Value]]
    probabilities: NotRequired[list[list[float]]]
    values: NotRequired[list[float]]


class Rate(TypedDict):
    estimate: float
    low: float
    high: float


class OperatingPoint(TypedDict):
    threshold: float
    sensitivity: Rate | None
    specificity: Rate | None
    confidence: NotRequired[float]


class Predictions(SourcePredictions):
    ids: NotRequired[list[Value | None]]
    margins: NotRequired[list[list[float]]]
    operating_point: NotRequired[OperatingPoint]
    intervals: NotRequired[list[list[float]] | None]
    level: NotRequired[float]


class ClassQuality(TypedDict):
    label: Value
    rows: int
    predicted: int
    expected: float
    precision: float | None
    recall: float | None
    average_precision: float | None


class Performance(TypedDict):
    model: str
    version: int
    operating_point: NotRequired[OperatingPoint]
    auc: NotRequired[float | None]
    auc_interval: NotRequired[Json | None]
    observed: float | None
    calibration: Json | None
    thresholds: NotRequired[list[Json] | None]
    brier: NotRequired[float | None]
    concordance: NotRequired[float | None]
    accuracy: NotRequired[float]
    log_loss: NotRequired[float]
    by_class: NotRequired[list[ClassQuality]]
    confusion: NotRequired[list[list[int]]]
    predicted: NotRequired[float | None]
    rmse: NotRequired[float]
    rmse_interval: NotRequired[Json | None]
    mae: NotRequired[float]
    r2: NotRequired[float | None]
    coverage: NotRequired[float | None]
    width: NotRequired[float | None]


class Difference(Rate):
    pass


class Comparison(Performance):
    auc_difference: NotRequired[Difference | None]
    confidence: float
    accuracy_difference: NotRequired[Difference]
    brier_difference: NotRequired[Difference | None]
    rmse_difference: NotRequired[Difference | None]
    mae_difference: NotRequired[Difference | None]


class Evaluation(Performance):
    left_out: int | None
    warnings: list[str]
    rows: int
    positive: NotRequired[Value | None]
    cases: NotRequired[int | None]
    censored: NotRequired[int]
    against: NotRequired[Comparison]
    beside: NotRequired[list[Comparison]]
    classes: NotRequired[list[Value]]
    horizon: NotRequired[float]
    groups: NotRequired[list[Json]]
    level: NotRequired[float]


class ColumnDrift(TypedDict):
    name: str
    drifted: bool
    p_value: float
    distance: float
    change: Literal["more gaps", "fewer gaps", "other categories", "lower", "higher"] | None
    out_of_range: int
    missing: int
    unseen: int


class Drift(TypedDict):
    model: str
    version: int
    warnings: list[str]
    rows: int
    task_rows: int
    false_alarms: float
    drifted: list[str]
    features: list[ColumnDrift]
    sites: NotRequired[list[Json]]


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
    events: list[Literal["job.succeeded", "job.failed", "job.cancelled", "alias.moved"]]
    state: Literal["active", "suspended", "disabled"]
    pending: int
    last_error: str | None
    owner: str
    created_at: str
    secret: NotRequired[str]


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
    kind: Literal["source", "task", "model", "key", "webhook"]
    name: str
    details: Json
