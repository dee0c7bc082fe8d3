"""Request and response schemas of the `evaluate` routes."""

from typing import Annotated, NotRequired

from pydantic import AfterValidator, Field, TypeAdapter
from typing_extensions import TypedDict

from app.formats.options import Names
from app.registry.names import Reference
from app.resources.inference.schemas import Aimed, Decisions
from app.web.answers import Warnings
from core.data.schema import Value
from core.evaluation.estimates import Interval
from core.evaluation.validation import (
    ClassDifferences,
    ClassFigures,
    QuantityDifferences,
    QuantityFigures,
    RankDifferences,
    RankFigures,
)

MOST_BESIDE = 5

_BESIDE = TypeAdapter(Annotated[list[Reference], Field(max_length=MOST_BESIDE)] | None)


class EvaluateRequest(Decisions):
    label: str | None = Field(None, description="The column of true labels, if it is not the stored one.")
    by: str | None = Field(
        None, description="A column whose values are subgroups, to measure one by one. For a fleet, the site."
    )
    against: Reference | None = Field(None, description="A model to compare with, on the same rows.")
    against_source: Reference | None = Field(None, description="Or a source, as it is.")
    beside: Annotated[Names, AfterValidator(_BESIDE.validate_python)] = Field(
        None, description=f"Up to {MOST_BESIDE} more sources to compare with, as they are."
    )


class Evaluated(TypedDict):
    model: Annotated[str, Field(description="The name of the model, or of the source.")]
    version: int
    operating_point: NotRequired[Aimed]


class Counted(TypedDict):
    rows: Annotated[int, Field(description="How many labelled rows were used.")]


class Summary(Evaluated):
    left_out: Annotated[
        int | None,
        Field(description="How many rows were left out as training rows. Null if they could not be checked."),
    ]
    warnings: Warnings


class Comparison(Evaluated, ClassFigures, ClassDifferences):
    """Another model's figures. Each difference is the evaluated model's figure less this one's."""

    confidence: float


class RankComparison(Evaluated, RankDifferences):
    """Another model's figures, where it or the evaluated one only ranks rows."""

    auc: float | None
    auc_interval: Interval | None
    confidence: float


class Compared(Counted):
    positive: Annotated[Value | None, Field(description="The class that counts as a case.")]
    against: NotRequired[Comparison | RankComparison]
    beside: NotRequired[list[Comparison | RankComparison]]


class ClassGroup(Compared, ClassFigures):
    value: Annotated[Value | None, Field(description="Null for the rows that have none.")]


class Evaluation(Summary, Compared, ClassFigures):
    classes: Annotated[list[Value], Field(description="The model's, then any others that were met.")]
    groups: NotRequired[list[ClassGroup]]


class RankGroup(Compared, RankFigures):
    value: Value | None


class RankEvaluation(Summary, Compared, RankFigures):
    """Of a source whose link is `rank`."""

    classes: list[Value]
    groups: NotRequired[list[RankGroup]]


class QuantityComparison(Evaluated, QuantityFigures, QuantityDifferences):
    """Another model's figures. Each difference is the evaluated model's error less this one's."""

    confidence: float


class QuantityResults(Counted, QuantityFigures):
    against: NotRequired[QuantityComparison]
    beside: NotRequired[list[QuantityComparison]]


class QuantityGroup(QuantityResults):
    value: Annotated[Value | None, Field(description="Null for the rows that have none.")]


class QuantityEvaluation(Summary, QuantityResults):
    level: float
    groups: NotRequired[list[QuantityGroup]]
