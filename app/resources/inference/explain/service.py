"""Answer a request for explanations."""

import numpy as np

from app.access.caller import Caller
from app.formats.warnings import sentences
from app.platform.errors import TooLarge
from app.registry.service import Service
from app.resources.inference.explain.schemas import (
    ExplainRequest,
    Explanations,
    FeatureContribution,
    RowExplanation,
    SourceContribution,
)
from app.resources.inference.explain.subject import load_subject, pinned
from app.resources.inference.predicting import read_rows
from core.data.schema import Feature, Value
from core.explain.explainer import MOST_ROWS, Explainer, Explanation
from core.methods.results import SourceUse
from core.numerics.arrays import Floats
from core.predictors.model import Model


def explain_rows(service: Service, caller: Caller, reference: str, request: ExplainRequest) -> Explanations:
    subject = load_subject(service, caller, reference)
    served, uses = service.models.load(caller, pinned(subject.info)), subject.info["sources"]
    batch = read_rows(served, request)
    x, model = batch.x, served.model
    served.limits.check_answer(len(x), (len(model.features) + len(uses) + 3) * model.target.width)
    explainer = Explainer(model, subject.profile, len(uses), subject.dates)
    if len(x) > (most := explainer.affordable_rows(x)):
        raise TooLarge(
            f"These {len(x):,} rows are too much to explain at once: send the first {most:,}. "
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
    features, origins = explanation.features, explanation.origins
    order = _largest_first(features)
    listed = order[:top]
    outputs = explanation.outputs
    shown = RowExplanation(
        label=model.classes[outputs.argmax()] if model.classes else float(outputs[0]),
        probabilities=outputs.tolist() if model.classes else [],
        sources=[
            SourceContribution(
                name=uses[place].name,
                version=uses[place].version,
                contribution=origins[place].tolist(),
                rule=explanation.rules.get(place),
            )
            for place in _largest_first(origins[:-1])
        ],
        task=origins[-1].tolist(),
        features=[
            FeatureContribution(name=model.features[column].name, contribution=features[column].tolist())
            for column in listed
        ],
        other_features=features[order[len(listed) :]].sum(axis=0).tolist(),
        standard_error=explanation.error,
    )
    return shown if model.classes else shown | {"value": float(outputs[0])}


def _largest_first(contributions: Floats) -> list[int]:
    order: list[int] = np.argsort(-np.abs(contributions).sum(axis=1), kind="stable").tolist()
    return order
