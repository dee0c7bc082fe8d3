"""Request and response schemas of the task routes."""

from datetime import datetime
from typing import Annotated, Any, Literal, NotRequired

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from app.formats.options import Scalar
from app.formats.tree_document import DocumentFeature
from app.registry.names import Name
from app.registry.paging import CURSOR, Paging
from app.resources.sources.schemas import TARGET, Selection
from app.web.answers import Warnings
from app.web.uploads import Horizon, TableUpload
from core.data.schema import Value
from core.data.target import TargetKind
from core.methods.params import DEFAULT_THETA, DEFAULT_TOP, Basis
from core.sources.pairing import Alignment
from core.sources.performance import Performance
from core.sources.source import Skipped


class TaskRows(TableUpload):
    label: str | None = Field(None, description="The label column, if it differs from the task's.")
    target: TargetKind | None = Field(None, description="If given, it must match the task's target.")
    horizon: Horizon = Field(
        None, description="With `target=event`, the `time` by which to predict the risk."
    )
    positive: Scalar | None = Field(None, description="The positive class, for all metrics and charts.")


class NewTask(TaskRows):
    name: Name
    label: str | None = Field(None, description="The label column. Leave it out if there is none yet.")
    target: TargetKind = Field("classes", description=TARGET)


class TaskPaging(Paging):
    cursor: Name | None = Field(None, description=CURSOR)


class RowFilter(Paging):
    labelled: bool | None = Field(None, description="List only labelled rows, or only unlabelled ones.")


class TaskRow(TypedDict):
    id: Value
    label: Value | None
    time: NotRequired[Annotated[Value | None, Field(description="Only with `target=event`.")]]
    values: Annotated[
        dict[str, Value | None], Field(description="They can be sent back to the task unchanged.")
    ]


class RowLabel(BaseModel, extra="forbid"):
    id: Scalar
    label: Scalar | None = Field(description="Null removes the label.")
    time: Scalar | None = Field(None, description="The time of the event, or of the end of follow-up.")


class NewLabels(BaseModel, extra="forbid"):
    labels: list[RowLabel] = Field(min_length=1, fail_fast=True)
    extrapolate: bool = Field(
        False, description="Accept labels and times that look like another unit or coding."
    )


class TaskSummary(TypedDict):
    name: str
    label: str | None
    target: TargetKind
    horizon: NotRequired[Annotated[float, Field(description="Only with `target=event`.")]]
    rows: Annotated[int, Field(description="How many rows are stored.")]
    labelled: Annotated[int, Field(description="How many of them have a label.")]
    classes: list[Value]
    positive: Annotated[Value | None, Field(description="The positive class, if there is one.")]
    class_counts: list[int]
    owner: str
    created_at: datetime
    updated_at: datetime


class TaskInfo(TaskSummary):
    features: list[DocumentFeature]
    options: Annotated[dict[str, Any], Field(description="How tables for this task and its models are read.")]
    warnings: Warnings


class ScoreRequest(Selection):
    theta: float = Field(
        DEFAULT_THETA, ge=0, le=1, description="The best source is used alone if it leads the mean by more."
    )
    basis: Basis = Field("auto", description="How similarity is measured.")
    top: int = Field(DEFAULT_TOP, ge=1, description="How many of the best sources the θ rule looks at.")
    limit: int | None = Field(None, ge=0, description="How many sources to list. It changes no result.")


class Scored(TypedDict):
    name: str
    version: int
    basis: Literal["constituent", "path"]
    similarity: float
    weight: Annotated[float, Field(description="From the θ rule, or 0 if the labels contradict the source.")]
    path_similarity: float
    constituent_similarity: float | None
    region_similarity: float | None
    alignment: Alignment
    performance: Annotated[Performance, Field(description="How well the source predicts the task's labels.")]
    warnings: Warnings


class SourceScores(TypedDict):
    decision: Literal["single", "multi"]
    theta: float
    margin: Annotated[float, Field(description="The best similarity minus the mean.")]
    mean: Annotated[float, Field(description="The mean similarity of the `top` best sources.")]
    sources: list[Scored]
    skipped: list[Skipped]
