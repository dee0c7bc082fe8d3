"""Request and response schemas of the prediction routes."""

from typing import Annotated, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from app.formats.options import Scalar
from app.web.answers import ModelAnswer
from app.web.uploads import Horizon, TableUpload
from core.data.schema import Value
from core.evaluation.drift import ColumnDrift
from core.evaluation.operating_point import OperatingPoint

DEFAULT_LEVEL = 0.9

Matrix = list[list[float]]
Ids = Annotated[list[Value | None], Field(description="Present if the rows have the `id` column.")]
Aimed = Annotated[
    OperatingPoint,
    Field(
        description="The threshold for `sensitivity` or `specificity`, with the rates expected on new rows."
    ),
]


class Decisions(TableUpload):
    positive: Scalar | None = Field(None, description="A class to predict whenever it reaches `threshold`.")
    threshold: float | None = Field(None, ge=0, le=1, description="For `positive`. The default is 0.5.")
    sensitivity: float | None = Field(
        None, gt=0, lt=1, description="In place of `threshold`: the share of `positive` rows to find."
    )
    specificity: float | None = Field(
        None, gt=0, lt=1, description="In place of `threshold`: the share of other rows to rule out."
    )
    level: float | None = Field(
        None,
        gt=0,
        le=0.9999,
        description="For regression: the coverage of the intervals. The default is 0.9.",
    )


DECISIONS = "positive", "threshold", "sensitivity", "specificity", "level", "extrapolate"


class PredictRequest(Decisions):
    margins: bool = Field(False, description="Add the raw decision values of `cdv` or `cdv-cvm`.")


class SourcePredictRequest(TableUpload):
    horizon: Horizon = Field(None, description="For a Cox model: the time by which to give the risk.")


class Prediction(ModelAnswer):
    ids: NotRequired[Ids]
    classes: list[Value]
    labels: list[Value]
    probabilities: Annotated[Matrix, Field(description="For each row, in the order of `classes`.")]
    margins: NotRequired[
        Annotated[Matrix, Field(description="One for each class. Two classes have only the second's.")]
    ]
    operating_point: NotRequired[Aimed]


class QuantityPrediction(ModelAnswer):
    ids: NotRequired[Ids]
    values: list[float]
    intervals: Annotated[Matrix | None, Field(description="Each row's two ends. Null with too few labels.")]
    level: Annotated[float, Field(description="How often an interval should contain the true value.")]


class SourcePrediction(ModelAnswer):
    """`model` is the source's name. There are `values` for regression, and the other fields for classes."""

    classes: NotRequired[list[Value]]
    labels: NotRequired[list[Value]]
    probabilities: NotRequired[Matrix]
    values: NotRequired[list[float]]


class SiteDrift(TypedDict):
    site: Value
    rows: int
    task_rows: int
    drifted: Annotated[list[str], Field(description="Adjusted for the numbers of sites and columns.")]


class Drift(ModelAnswer):
    rows: int
    task_rows: int
    false_alarms: Annotated[
        float, Field(description="The highest chance of an alarm if nothing has changed.")
    ]
    drifted: list[str]
    features: list[ColumnDrift]
    sites: NotRequired[
        Annotated[list[SiteDrift], Field(description="A fleet's sites with 10 rows or more, drifted first.")]
    ]
