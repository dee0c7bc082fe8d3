"""The record of a source's model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from core.data.follow_up import Baseline
from core.data.schema import UNMATCHED, Feature, Value
from core.data.target import Classes, Events, Target, move_outputs
from core.numerics.arrays import Floats, Ints
from core.predictors.model import Model
from core.predictors.parts import Chain, Linear, Part, Sum
from core.predictors.scores import Blank, InverseLink
from core.sources.ensemble import TreeEnsemble
from core.sources.linear import LinearScore
from core.trees.graft import Mapping, identity_mapping
from core.trees.nodes import Forest

AnyMember = TreeEnsemble | LinearScore
ModelKind = Literal["tree", "forest", "boosted", "linear", "mean"]


@dataclass(frozen=True, eq=False)
class SourceModel:
    """A model that another site trained: the weighted mean of its members' predictions. Most have one member.

    `rows` is the size of its training set, if the site gave it. With `outputs`, the members have classes of
    their own, and their class k is added to the class `outputs[k]`, or left out if that is UNMATCHED.
    """

    features: tuple[Feature, ...]
    target: Target
    members: tuple[AnyMember, ...]
    rows: float | None = None
    outputs: tuple[int, ...] | None = None
    surrogate: float | None = None
    """If it was fitted to another model's predictions, its mean difference from them on held-out rows."""
    baseline: Baseline | None = None
    """For a time to an event, where a member's sum is a log hazard ratio and its link is `cloglog`."""

    @classmethod
    def of(
        cls, features: tuple[Feature, ...], target: Target, *members: AnyMember, **fields: Any
    ) -> "SourceModel":
        """Build a newly imported model. This is where trees are found to be a forest, or not."""
        classes = len(fields.get("outputs") or target.classes)
        members = tuple(m.imported(classes) if isinstance(m, TreeEnsemble) else m for m in members)
        if fields.get("rows") is None and len(members) == 1 and isinstance(members[0], TreeEnsemble):
            fields["rows"] = members[0].counted_rows
        return cls(features, target, members, **fields)

    @property
    def classes(self) -> tuple[Value, ...]:
        return self.target.classes

    @property
    def kind(self) -> ModelKind:
        if len(self.members) > 1:
            return "mean"
        if not isinstance(trees := self.members[0], TreeEnsemble):
            return "linear"
        if len(trees.nodes.roots) == 1:
            return "tree"
        return "forest" if trees.is_forest or trees.combine == "mean" else "boosted"

    @property
    def trees(self) -> TreeEnsemble | None:
        """The tree ensemble, if that is the whole model, with a value for every score at every node."""
        return self._only.expanded if isinstance(self._only, TreeEnsemble) else None

    @property
    def linear(self) -> LinearScore | None:
        """The linear score, if that is the whole model."""
        return self._only if isinstance(self._only, LinearScore) else None

    @property
    def _only(self) -> AnyMember | None:
        is_whole = len(self.members) == 1 and self.outputs is None and self._missing_values is None
        return self.members[0] if is_whole else None

    @cached_property
    def _missing_values(self) -> Floats | None:
        """For each feature, the number that counts as missing, or NaN. None if no feature has one."""
        numbers = [feature.missing_value for feature in self.features]
        return None if numbers.count(None) == len(numbers) else np.array(numbers, np.float64)

    @cached_property
    def forest(self) -> Forest | None:
        """Its trees, if it predicts the mean of their leaves. Thresholds are for float64 values."""
        trees = self.trees
        if trees is None or not trees.is_forest:
            return None
        return Forest(trees.exact_nodes, trees.as_mean(len(self.classes)).values)

    @cached_property
    def node_rows(self) -> Floats | None:
        """About how many training rows reached each node of `trees`, if that is known."""
        return self.trees.node_rows(self.rows) if self.trees else None

    @property
    def nbytes(self) -> int:
        return sum(member.nbytes for member in self.members)

    @cached_property
    def used_features(self) -> Ints:
        """The int32 indices of the features that it reads, in order."""
        first, *others = (member.used_features for member in self.members)
        return np.unique(np.concatenate([first, *others])) if others else first

    @property
    def landmarks(self) -> tuple[Ints, Floats]:
        """Pairs of a feature and a number in that feature's unit: thresholds, centres and typical values."""
        typical = np.array([feature.typical for feature in self.features], np.float64)
        pairs = [(np.arange(len(typical), dtype=np.int32), typical), *(m.landmarks for m in self.members)]
        return np.concatenate([pair[0] for pair in pairs]), np.concatenate([pair[1] for pair in pairs])

    def under(self, features: tuple[Feature, ...], target: Target | None = None) -> "SourceModel":
        """The same model, with other names for its features or its classes."""
        return replace(self, features=features, target=target or self.target)

    def at(self, horizon: float) -> "SourceModel":
        """A model of a time to an event, as one that predicts the risk by this horizon."""
        return replace(self, target=Events(horizon=horizon))

    def map_members(
        self, trees: Callable[[TreeEnsemble], AnyMember], linear: Callable[[LinearScore], AnyMember]
    ) -> "SourceModel":
        """Change each member with the function for its kind."""
        changed = (trees(one) if isinstance(one, TreeEnsemble) else linear(one) for one in self.members)
        return replace(self, members=tuple(changed))

    def merge_classes(self, classes: tuple[Value, ...], places: Sequence[int]) -> "SourceModel":
        """The model with its class k added to `classes[places[k]]`, or left out if that is UNMATCHED."""
        outputs = [[*places, UNMATCHED][place] for place in self.outputs or range(len(places))]
        return replace(self, target=Classes(classes), outputs=tuple(outputs))

    def predictor(self, mapping: Mapping, typical: Floats) -> Part:
        """A function from rows in the mapping's second schema to the outputs of this model's target.

        `typical` has a typical number, or NaN, for each column of that schema.
        """
        classes, width = len(self.outputs or self.classes), self.target.width

        def predictor_of(member: AnyMember) -> Part:
            if isinstance(member, TreeEnsemble) and member.is_forest:
                return member.as_mean(classes).scorer(self.features, mapping, typical)
            scorer = member.scorer(self.features, mapping, typical)
            steps = scorer.parts if isinstance(scorer, Chain) else (scorer,)
            if self.baseline and isinstance(self.target, Events):
                steps += (
                    Linear(np.ones((1, 1)), np.log(self.baseline(self.target.horizon).clip(1e-300))[None]),
                )
            return Chain((*steps, InverseLink(member.link, classes, member.calibration)))

        part, *others = map(predictor_of, self.members)
        if others:
            total = sum(member.weight for member in self.members)
            part = Sum(
                (part, *others), tuple(m.weight / total for m in self.members), np.zeros(classes or width)
            )
        if self._missing_values is not None:
            numbers, present = np.full(len(typical), np.nan), mapping.columns >= 0
            numbers[mapping.columns[present]] = self._missing_values[present]
            part = Chain((Blank(numbers), *(part.parts if isinstance(part, Chain) else [part])))
        if self.outputs is None:
            return part
        moves = Linear(move_outputs(np.eye(classes), np.array(self.outputs), width), np.zeros(width))
        return Chain((part, moves, InverseLink("identity", width)))

    def predict(self, x: Floats) -> Floats:
        """(rows, outputs), for `x` under its own features."""
        return self._own_model.predict(x)

    @cached_property
    def _own_model(self) -> Model:
        predictor = self.predictor(identity_mapping(self.features), np.full(len(self.features), np.nan))
        return Model(self.features, self.target, predictor)
