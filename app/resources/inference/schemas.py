"""Request and response schemas of the prediction routes."""

from typing import Annotated, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from app.formats.options import Scalar
from app.web.answers import Warnings
from app.web.uploads import TableUpload
from core.data.schema import Value
from core.evaluation.drift import Change
from core.evaluation.operating_point import OperatingPoint

DEFAULT_LEVEL = 0.9

Ids = Annotated[list[Value | None], Field(description="If the rows have the `id` column.")]
Aimed = Annotated[
    OperatingPoint,
    Field(description="The threshold for `sensitivity` or `specificity`, and what to expect on new rows."),
]


class Decisions(TableUpload):
    positive: Scalar | None = Field(None, description="A class to say whenever it reaches `threshold`.")
    threshold: float | None = Field(None, ge=0, le=1, description="For `positive`. The default is 0.5.")
    sensitivity: float | None = Field(
        None, gt=0, lt=1, description="In place of `threshold`: the share of `positive` rows to find."
    )
    specificity: float | None = Field(
        None, gt=0, lt=1, description="In place of `threshold`: the share of the other rows to clear."
    )
    level: float | None = Field(
        None,
        gt=0,
        le=0.9999,
        description="For a quantity: how often its intervals should hold. The default is 0.9.",
    )


DECISIONS = (
    *(name for name in Decisions.model_fields if name not in TableUpload.model_fields),
    "extrapolate",
)


class PredictRequest(Decisions):
    margins: bool = Field(False, description="Add the raw decision values of `cdv` or `cdv-cvm`.")


class Prediction(TypedDict):
    model: str
    version: int
    ids: NotRequired[Ids]
    classes: list[Value]
    labels: list[Value]
    probabilities: Annotated[list[list[float]], Field(description="For each row, in the order of `classes`.")]
    margins: NotRequired[
        Annotated[
            list[list[float]],
            Field(description="For two classes one value, positive for the second; otherwise one per class."),
        ]
    ]
    operating_point: NotRequired[Aimed]
    warnings: Warnings


class QuantityPrediction(TypedDict):
    model: str
    version: int
    ids: NotRequired[Ids]
    values: list[float]
    intervals: Annotated[
        list[list[float]] | None,
        Field(description="For each row, the lower and the upper end. Null with too few labels for `level`."),
    ]
    level: Annotated[float, Field(description="How often an interval should hold the true value.")]
    warnings: Warnings


class SourcePrediction(TypedDict):
    """`classes`, `labels` and `probabilities`; or, for a quantity, `values`."""

    model: Annotated[str, Field(description="The source's name.")]
    version: int
    classes: NotRequired[list[Value]]
    labels: NotRequired[list[Value]]
    probabilities: NotRequired[list[list[float]]]
    values: NotRequired[list[float]]
    warnings: Warnings


class ColumnDrift(TypedDict):
    name: str
    drifted: bool
    p_value: Annotated[float, Field(description="It allows for the number of columns.")]
    distance: Annotated[float, Field(description="The widest gap between the table's shares and the task's.")]
    change: Annotated[Change | None, Field(description="What was seen, if the column has drifted.")]
    out_of_range: Annotated[
        int, Field(description="How many of the table's rows lie outside the task's range.")
    ]
    missing: int
    unseen: Annotated[int, Field(description="How many have a category that the model does not know.")]


class SiteDrift(TypedDict):
    site: Value
    rows: int
    task_rows: int
    drifted: Annotated[list[str], Field(description="It allows for the number of sites, and of columns.")]


class Drift(TypedDict):
    model: str
    version: int
    rows: int
    task_rows: int
    false_alarms: Annotated[
        float, Field(description="At most this share of tables from the task's site have a drifted column.")
    ]
    drifted: list[str]
    features: list[ColumnDrift]
    sites: NotRequired[
        Annotated[
            list[SiteDrift],
            Field(description="For a fleet: the table's sites that had 10 rows or more, drifted ones first."),
        ]
    ]
    warnings: Warnings
