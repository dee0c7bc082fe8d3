"""The route that explains predictions, and its schemas."""

from dataclasses import dataclass
from typing import Annotated, NotRequired

import numpy as np
from pydantic import Field
from typing_extensions import TypedDict

from app.access.caller import Caller
from app.access.policy import PREDICT
from app.demo import examples
from app.formats.warnings import sentences
from app.platform.errors import TooLarge
from app.registry.service import Service
from app.resources.inference.explain.subject import load_subject, pinned
from app.resources.inference.predicting import reader_for
from app.web.answers import ModelAnswer
from app.web.openapi import Accepts
from app.web.parameters import ModelReference
from app.web.routing import Router
from app.web.uploads import TableUpload
from core.data.schema import Feature, Value
from core.explain.explainer import MOST_ROWS, Explainer, Explanation
from core.explain.rules import LeafRule
from core.methods.results import SourceUse
from core.numerics.arrays import Floats
from core.predictors.model import Model

SECTION = "Explanations"
router = Router("/v1/models", SECTION, PREDICT)

Contribution = Annotated[list[float], Field(description="What it adds to each probability, or to the value.")]


class ExplainRequest(TableUpload):
    top: int | None = Field(None, ge=0, description="List only this many features for each row.")


@dataclass(frozen=True)
class TreeRule(LeafRule):
    """A rule from a classification tree whose leaves have row counts."""

    agreeing: float
    rows: float


class SourceContribution(TypedDict):
    name: str
    version: int
    contribution: Contribution
    rule: Annotated[TreeRule | LeafRule | None, Field(description="Null if it has no tree that you may see.")]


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
    standard_error: Annotated[float, Field(description="The largest sampling error of any contribution.")]


class Explanations(ModelAnswer):
    classes: list[Value]
    baseline: Annotated[dict[str, Value | None], Field(description="A typical row of the task.")]
    base: Annotated[list[float], Field(description="The probabilities of `baseline`, or its value.")]
    explanations: list[RowExplanation]


_TABLE = Accepts(examples.PREDICT, files=["data"], csv_example=examples.UNLABELLED_CSV, in_query=["top"])


@router.post("/{name}/explain")
def explain(
    service: Service, caller: Caller, name: ModelReference, request: Annotated[ExplainRequest, _TABLE]
) -> Explanations:
    """Explain what each source and feature contributed.

    Break down how each row's prediction differs from a typical row's, and give the rule that it follows in
    each source's tree. The limit is 1,000 rows, and fewer for a large model.
    """
    subject = load_subject(service, caller, name)
    served, uses = service.models.load(caller, pinned(subject.info)), subject.info["sources"]
    batch = reader_for(served, request).read(request.table(), extrapolate=request.extrapolate)
    x, model = batch.x, served.model
    served.limits.check_answer(len(x), (len(model.features) + len(uses) + 3) * model.target.width)
    explainer = Explainer(model, subject.profile, len(uses), subject.dates)
    if len(x) > (most := explainer.affordable_rows(x)):
        raise TooLarge(
            f"These {len(x):,} rows are too many to explain at once: send the first {most:,}. "
            f"The limit is {MOST_ROWS:,} rows, and fewer for a large or wide model."
        )
    baseline = zip(model.features, subject.profile.baseline.tolist(), strict=True)
    explained = Explanations(
        model=served.name,
        version=served.version,
        classes=list(model.classes),
        baseline={feature.name: _value(feature, cell) for feature, cell in baseline},
        base=explainer.base.tolist(),
        explanations=[_shown(explanation, model, uses, request.top) for explanation in explainer.explain(x)],
        warnings=sentences(batch.warnings),
    )
    served.limits.check_text(explained)
    return explained


def _value(feature: Feature, cell: float) -> Value | None:
    if np.isnan(cell):
        return None
    return feature.categories[int(cell)] if feature.type == "category" else cell


def _shown(explanation: Explanation, model: Model, uses: list[SourceUse], top: int | None) -> RowExplanation:
    features, origins, outputs = explanation.features, explanation.origins.tolist(), explanation.outputs
    order, rules = _largest_first(features), explanation.rules
    shown = RowExplanation(
        label=model.classes[outputs.argmax()] if model.classes else float(outputs[0]),
        probabilities=outputs.tolist() if model.classes else [],
        sources=[
            {
                "name": uses[i].name,
                "version": uses[i].version,
                "contribution": origins[i],
                "rule": rules.get(i),
            }
            for i in _largest_first(explanation.origins[:-1])
        ],
        task=origins[-1],
        features=[
            {"name": model.features[i].name, "contribution": features[i].tolist()} for i in order[:top]
        ],
        other_features=features[order[len(order[:top]) :]].sum(axis=0).tolist(),
        standard_error=explanation.error,
    )
    return shown if model.classes else shown | {"value": float(outputs[0])}


def _largest_first(contributions: Floats) -> list[int]:
    return list(np.argsort(-np.abs(contributions).sum(axis=1), kind="stable").tolist())
