"""What a model's task has of the features that a source's model asks for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.resources.inference.explain.subject import ExplainedModel
from core.data.rows import match_features
from core.data.schema import UNMATCHED, Feature, name_key
from core.numerics.arrays import Flags


@dataclass(frozen=True)
class TaskColumn:
    """A source's feature, as the task has it."""

    name: str
    is_absent: bool
    is_mostly_empty: bool
    is_date: bool


class TaskColumns:
    """The features of a model, to match those of its sources with."""

    def __init__(self, subject: ExplainedModel) -> None:
        self._features = [Feature(feature.name, feature.type) for feature in subject.info["features"]]
        self._gaps = np.isnan(subject.profile.baseline)
        self._dates = set(map(name_key, subject.dates))

    def match(self, features: Sequence[Feature], usable: Flags | bool = True) -> list[TaskColumn]:
        places = np.where(usable, match_features(features, self._features), UNMATCHED).tolist()
        return [
            TaskColumn(
                feature.name,
                place == UNMATCHED,
                place != UNMATCHED and bool(self._gaps[place]),
                name_key(feature.name) in self._dates,
            )
            for feature, place in zip(features, places, strict=True)
        ]
