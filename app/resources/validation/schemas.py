"""Request and response schemas of the `evaluate` routes."""

from typing import Annotated, NotRequired

from pydantic import AfterValidator, Field, TypeAdapter
from typing_extensions import TypedDict

from app.formats.options import Names
from app.registry.names import Reference
from app.resources.inference.schemas import Aimed, Decisions
from app.web.answers import Warnings
from app.web.uploads import Horizon
from core.data.schema import Value
from core.evaluation.estimates import Estimate
from core.evaluation.validation import ClassFigures, QuantityFigures, RankFigures

_BESIDE = TypeAdapter(Annotated[list[Reference], Field(max_length=5)] | None)


class EvaluateRequest(Decisions):
    label: str | None = Field(None, description="The column of true labels, if it is not the stored one.")
    horizon: Horizon = Field(None, description="The `time` by which to measure a source's risk.")
    by: str | None = Field(None, description="A column of subgroups to measure. For a fleet, the site.")
    against: Reference | None = Field(None, description="A model to compare with, on the same rows.")
    against_source: Reference | None = Field(None, description="A source to compare with, unadapted.")
    beside: Annotated[Names, AfterValidator(_BESIDE.validate_python)] = Field(
        None, description="Up to five more sources to compare with, unadapted."
    )


class Evaluated(TypedDict):
    model: Annotated[str, Field(description="The name of the model, or of the source.")]
    version: int
    operating_point: NotRequired[Aimed]


class Summary(Evaluated):
    left_out: Annotated[int | None, Field(description="How many were training rows. Null if not checked.")]
    warnings: Warnings


class RankComparison(Evaluated, RankFigures):
    """Another model's figures. Each difference is the evaluated model's figure minus this one's."""

    auc_difference: Estimate | None
    confidence: float


class Comparison(RankComparison, ClassFigures):
    accuracy_difference: Estimate
    brier_difference: Estimate | None


class RankResults(RankFigures):
    rows: Annotated[int, Field(description="How many labelled rows were used.")]
    positive: Annotated[Value | None, Field(description="The class that counts as a case.")]
    cases: Annotated[int | None, Field(description="How many are positive, or had the event by the horizon.")]
    censored: NotRequired[Annotated[int, Field(description="How many were censored before the horizon.")]]
    against: NotRequired[Comparison | RankComparison]
    beside: NotRequired[list[Comparison | RankComparison]]


class RankGroup(RankResults):
    value: Annotated[Value | None, Field(description="Null for the rows that have none.")]


class ClassGroup(RankGroup, ClassFigures):
    """A subgroup that has every figure."""


class RankEvaluation(Summary, RankResults):
    classes: Annotated[list[Value], Field(description="The model's, then any others in the table.")]
    horizon: NotRequired[Annotated[float, Field(description="For a time to an event.")]]
    groups: NotRequired[list[ClassGroup | RankGroup]]


class Evaluation(RankEvaluation, ClassFigures):
    """The validation of predicted probabilities."""


class QuantityComparison(Evaluated, QuantityFigures):
    """Another model's figures. Each difference is the evaluated model's error minus this one's."""

    rmse_difference: Estimate | None
    mae_difference: Estimate | None
    confidence: float


class QuantityResults(QuantityFigures):
    rows: Annotated[int, Field(description="How many labelled rows were used.")]
    against: NotRequired[QuantityComparison]
    beside: NotRequired[list[QuantityComparison]]


class QuantityGroup(QuantityResults):
    value: Annotated[Value | None, Field(description="Null for the rows that have none.")]


class QuantityEvaluation(Summary, QuantityResults):
    level: float
    groups: NotRequired[list[QuantityGroup]]
