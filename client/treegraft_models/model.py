"""A model as its reader describes it, before the builder has validated it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from treegraft_models.columns import Input
from treegraft_models.scores import Json, Score
from treegraft_models.trees import Cell

Note = tuple[str, Json]
"""The code and the values of a warning. The service has the text."""


@dataclass(frozen=True)
class Model:
    """The weighted mean of `scores`. A model of a quantity has no `classes`."""

    features: list[Json]
    classes: Sequence[Cell] | None
    scores: Sequence[Score]
    header: Json = field(default_factory=dict)
    """Other keys of its document, such as `rows`."""
    notes: Sequence[Note] = ()
    inputs: Sequence[Input] = ()
    """All that the original takes, whether it uses them or not."""

    @classmethod
    def of(
        cls,
        inputs: Sequence[Input],
        classes: Sequence[Cell] | None,
        scores: Sequence[Score],
        notes: Sequence[Note] = (),
    ) -> "Model":
        """Call this last, since reading a model can add categories to its inputs."""
        linear = any(score.terms for score in scores)
        features = [_feature(source, linear) for source in inputs if source.used]
        rows = scores[0].rows if len(scores) == 1 else None
        return cls(features, classes, scores, {"rows": rows} if rows else {}, notes, inputs)


def _feature(source: Input, linear: bool) -> Json:
    if source.categories is not None:
        return {"name": source.name, "type": "category", "categories": list(source.categories)}
    facts = {key: value for key, value in source.facts.items() if linear or key != "typical"}
    return {"name": source.name, "type": "number"} | facts
