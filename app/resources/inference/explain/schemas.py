"""Request and response schemas of the `explain` route."""

from dataclasses import dataclass
from typing import Annotated, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from app.web.answers import Warnings
from app.web.uploads import TableUpload
from core.data.schema import Value
from core.explain.rules import LeafRule

Contribution = Annotated[
    list[float], Field(description="What it adds to each class's probability, or to the value.")
]


class ExplainRequest(TableUpload):
    top: int | None = Field(None, ge=0, description="List only this many features for each row.")


@dataclass(frozen=True)
class TreeRule(LeafRule):
    """The rule of a tree of classes whose leaves have counts."""

    agreeing: float
    rows: float


class SourceContribution(TypedDict):
    name: str
    version: int
    contribution: Contribution
    rule: Annotated[
        TreeRule | LeafRule | None,
        Field(description="If the model uses the source's tree, and you may see it."),
    ]


class FeatureContribution(TypedDict):
    name: str
    contribution: Contribution


class RowExplanation(TypedDict):
    """The prediction is `base` + `sources` + `task`, and also `base` + `features` + `other_features`."""

    label: Annotated[Value, Field(description="The likeliest class, or the value.")]
    probabilities: Annotated[list[float], Field(description="Empty for a quantity.")]
    value: NotRequired[Annotated[float, Field(description="The estimate of a quantity.")]]
    sources: Annotated[list[SourceContribution], Field(description="The largest first.")]
    task: Annotated[list[float], Field(description="The contribution of the task's own rows.")]
    features: Annotated[list[FeatureContribution], Field(description="The largest first.")]
    other_features: Annotated[list[float], Field(description="The sum of those that `top` left out.")]
    standard_error: Annotated[
        float, Field(description="The largest of any contribution, from sampling. 0 if all are exact.")
    ]


class Explanations(TypedDict):
    model: str
    version: int
    classes: list[Value]
    baseline: Annotated[dict[str, Value | None], Field(description="A typical row of the task.")]
    base: Annotated[list[float], Field(description="The probabilities of `baseline`, or its value.")]
    explanations: list[RowExplanation]
    warnings: Warnings
